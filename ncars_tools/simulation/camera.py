"""A pinhole camera that paints flat convex polygons. World axes are x right, y up and z ahead, in metres."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ncars_tools.streams.sensor import ATIS_WH

FOCAL_PX = 320.0
SUBROWS = 3  # edges are smoothed exactly along a row, and by supersampling across rows

_NEAR_M = 0.5
_MOST_CORNERS = 16


class Mesh:
    """Polygons in the order of painting. One with a normal is seen only from that side."""

    def __init__(self) -> None:
        self._polygons: list[tuple[NDArray[np.float64], float, ArrayLike]] = []

    def add(self, corners: ArrayLike, shade: float, normal: ArrayLike = (0, 0, 0)) -> None:
        self._polygons.append((np.asarray(corners, float), min(max(shade, 0), 255), normal))

    def placed(
        self, xz: ArrayLike, heading: float = 0, velocity_xz: ArrayLike = (0, 0), name: str = "", layer: int = 2
    ) -> "Thing":
        """Stand the mesh at `xz` at time 0, its z axis turned by `heading` radians to the right."""
        cos, sin = np.cos(heading), np.sin(heading)
        turn = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        corners, shades, normals = zip(*self._polygons, strict=True)
        starts = np.cumsum([0, *map(len, corners)])
        geometry = (np.concatenate(corners) @ turn, starts, np.array(normals, float) @ turn)
        (x, z), (speed_x, speed_z) = np.asarray(xz).tolist(), np.asarray(velocity_xz).tolist()
        return Thing(geometry, np.array(shades, np.float32), x, z, speed_x, speed_z, name, layer)


@dataclass(frozen=True, eq=False)
class Thing:
    geometry: tuple[NDArray[Any], ...]
    shades: NDArray[np.float32]
    x: float
    z: float
    speed_x: float
    speed_z: float
    name: str  # empty for scenery, which gets no box
    layer: int  # 0 the ground, 1 walls, 2 all that stands before them


@dataclass(frozen=True)
class Camera:
    """The camera at one instant. It looks along z, at the image point `centre_xy`, which shakes with the car."""

    seconds: float
    position: tuple[float, float, float]
    centre_xy: tuple[float, float]

    def offset(self, thing: Thing) -> tuple[float, float, float]:
        x, y, z = self.position
        return thing.x + thing.speed_x * self.seconds - x, -y, thing.z + thing.speed_z * self.seconds - z

    def far_to_near(self, things: Iterable[Thing]) -> list[Thing]:
        return sorted(things, key=lambda thing: (thing.layer, -self.offset(thing)[2] if thing.layer else 0))

    def paint(self, canvas: NDArray[np.float32], thing: Thing, shade: float | None = None) -> tuple[float, ...]:
        """Paint a thing, all in one `shade` if that is given, and return its box."""
        shades = thing.shades if shade is None else np.full_like(thing.shades, shade)
        return _paint(canvas, *thing.geometry, shades, *self.offset(thing), *self.centre_xy)


def new_canvas() -> NDArray[np.float32]:
    return np.zeros((ATIS_WH[1] * SUBROWS, ATIS_WH[0]), np.float32)


@njit(cache=True, nogil=True)
def _paint(
    canvas: Any,
    corners: Any,
    starts: Any,
    normals: Any,
    shades: Any,
    dx: float,
    dy: float,
    dz: float,
    cx: float,
    cy: float,
) -> tuple[float, float, float, float]:
    rows, width = canvas.shape
    u, v = np.empty(_MOST_CORNERS + 1), np.empty(_MOST_CORNERS + 1)
    left, right = np.empty(rows), np.empty(rows)
    x0, y0, x1, y1 = float(width), float(rows), 0.0, 0.0
    for polygon in range(len(shades)):
        first, end = starts[polygon], starts[polygon + 1]
        x, y, z = corners[first, 0] + dx, corners[first, 1] + dy, corners[first, 2] + dz
        if normals[polygon, 0] * x + normals[polygon, 1] * y + normals[polygon, 2] * z > 0:
            continue

        count = 0
        for i in range(first, end):
            j = i + 1 if i + 1 < end else first
            x, y, z, next_z = corners[i, 0] + dx, corners[i, 1] + dy, corners[i, 2] + dz, corners[j, 2] + dz
            if z >= _NEAR_M:
                u[count], v[count] = cx + FOCAL_PX * x / z, (cy - FOCAL_PX * y / z) * SUBROWS
                count += 1
            if (z >= _NEAR_M) != (next_z >= _NEAR_M):
                share = (_NEAR_M - z) / (next_z - z)
                x, y = x + share * (corners[j, 0] - corners[i, 0]), y + share * (corners[j, 1] - corners[i, 1])
                u[count], v[count] = cx + FOCAL_PX * x / _NEAR_M, (cy - FOCAL_PX * y / _NEAR_M) * SUBROWS
                count += 1

        top, bottom, is_left, is_right = rows, 0, True, True
        for i in range(count):
            top, bottom = min(top, _row(v[i], rows)), max(bottom, _row(v[i], rows))
            is_left, is_right = is_left and u[i] <= 0, is_right and u[i] >= width
        if is_left or is_right:
            continue
        for row in range(top, bottom):
            left[row], right[row] = width, 0
        for i in range(count):
            j = i + 1 if i + 1 < count else 0
            if v[i] != v[j]:
                slope = (u[j] - u[i]) / (v[j] - v[i])
                for row in range(_row(min(v[i], v[j]), rows), _row(max(v[i], v[j]), rows)):
                    x = min(max(u[i] + slope * (row + 0.5 - v[i]), 0.0), float(width))
                    left[row], right[row] = min(left[row], x), max(right[row], x)

        for row in range(top, bottom):
            if left[row] < right[row]:
                _fill(canvas, row, left[row], right[row], shades[polygon])
                x0, y0, x1, y1 = min(x0, left[row]), min(y0, row), max(x1, right[row]), max(y1, row + 1)
    return x0, y0 / SUBROWS, x1, y1 / SUBROWS


@njit(cache=True, nogil=True)
def _row(v: float, rows: int) -> int:
    return int(min(max(v + 0.5, 0.0), rows))


@njit(cache=True, nogil=True, inline="always")
def _fill(canvas: Any, row: int, left: float, right: float, shade: float) -> None:
    first, last = int(left), min(int(right), canvas.shape[1] - 1)
    canvas[row, first] += (shade - canvas[row, first]) * (min(right, first + 1) - left)
    if last > first:
        for column in range(np.uint64(first + 1), np.uint64(last)):  # unsigned, or the loop is not vectorised
            canvas[row, column] = shade
        canvas[row, last] += (shade - canvas[row, last]) * (right - last)
