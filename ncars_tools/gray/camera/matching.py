"""Fine matches: where each tile of the events lies in the video, given a rough geometry and clock."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.gray.camera.changes import Changes, EventSums, Excerpt, detail, log_brightness, working_cell
from ncars_tools.gray.camera.geometry import Geometry, Points, Warp, pixel_grid

# Lengths are in working cells.
_TILE = 24
_SEARCH = 20
_MARGIN = _SEARCH + 12
_LEAST_VIDEO_CHANGE = 0.004  # in log brightness; a compressed video of a still scene stays below


@dataclass(frozen=True)
class Matches:
    """Tiles of the events, each over one step of the video, with their matches, as parallel arrays.

    Attributes:
        video_us: The middle of the step, on the video's clock.
        events_us: The time on the events' clock that it was compared with.
        video_xy: The place in the video that looks most like the tile.
        sensor_xy: The centre of the tile.
        velocity_xy: How fast the tile's content moves on the sensor, in pixels a second.
        precision: The inverse of the match's covariance, (n, 2, 2). Along a straight edge it is nearly zero.
        correlation: How alike the two are at that place. It is 0 where the video shows no change.
        activity: How much change the events show.
    """

    video_us: NDArray[np.float64]
    events_us: NDArray[np.float64]
    video_xy: Points
    sensor_xy: Points
    velocity_xy: Points
    precision: NDArray[np.float64]
    correlation: NDArray[np.float64]
    activity: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.video_us)

    def __getitem__(self, which: Any) -> "Matches":
        return Matches(*(getattr(self, column.name)[which] for column in fields(self)))

    @classmethod
    def joined(cls, parts: "list[Matches]") -> "Matches":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))


class VideoStep(NamedTuple):
    """From one frame to the next, on the working grid: the change in log brightness, and the optical flow."""

    change: Changes
    flow: Changes


class Matcher:
    """Matches excerpts to events, starting from one geometry. `sign` is -1 if their polarity is reversed."""

    def __init__(self, geometry: Geometry, sign: int) -> None:
        self._sign = sign
        self.geometry, self._cell = geometry, working_cell(geometry.sensor_wh)
        width, height = (-(-side // self._cell) for side in geometry.sensor_wh)
        self._warp = Warp(geometry, (width, height), self._cell)
        self._flow_finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        columns, rows = max(width // _TILE, 1), max(height // _TILE, 1)
        centres = (pixel_grid((columns, rows), (width / columns, height / rows)) / 2).round().astype(np.int64) * 2
        reached = cv2.blur(self._warp.reach.astype(np.float32), (_TILE, _TILE))
        self._centres = centres[reached[centres[:, 1] % height, centres[:, 0] % width] > 0.9]

    def video_steps(self, excerpt: Excerpt) -> list[VideoStep]:
        images = [self._warp(image) for image in excerpt.images]
        logs = [_padded(detail(log_brightness(image)) * self._warp.reach) for image in images]
        # The flow gives velocities with far less noise than the events could, and noise in them biases the clock.
        flows = [_padded(self._flow_finder.calc(before, after, None)) for before, after in pairwise(images)]
        return [VideoStep(after - before, flow) for (before, after), flow in zip(pairwise(logs), flows, strict=True)]

    def match(
        self, excerpt: Excerpt, video: list[VideoStep], sums: EventSums, times_us: NDArray[np.float64]
    ) -> Matches:
        """Match an excerpt, with its `video_steps`, whose frames are taken to be at `times_us` of the events."""
        centres, tables = self._centres + _MARGIN, []
        for (change, flow), (start_us, end_us) in zip(video, pairwise(times_us), strict=True):
            events = _padded(detail(sums.between(start_us, end_us)) * self._sign)
            shifts = _best_shifts(_halved(change), _halved(events), centres // 2, 0 * centres, 8, _SEARCH // 2)
            shifts = _best_shifts(change, events, centres, 2 * shifts, _TILE // 2, 2)
            tables.append(_refined(change, events, flow, centres, shifts, _TILE // 2))
        shift, velocity, precision, rest = np.split(np.concatenate(tables), (2, 4, 8), axis=1)
        correlation, video_change, event_change = rest.T
        steps = np.repeat(np.arange(len(video)), len(centres))
        recorded = ((times_us[:-1] >= sums.first_us) & (times_us[1:] <= sums.last_us))[steps]
        places = np.tile(self._centres, (len(video), 1)) * self._cell - 0.5
        video_xy = self.geometry.to_video(places + shift * self._cell)
        return Matches(
            excerpt.middles_us[steps],
            (times_us[1:] + times_us[:-1])[steps] / 2,
            video_xy,
            places,
            velocity * self._cell * 1e6 / np.diff(times_us)[steps, None],
            precision.reshape(-1, 2, 2) / self._cell**2,
            correlation * (video_change > _LEAST_VIDEO_CHANGE),
            event_change,
        )[recorded & np.isfinite(video_xy).all(axis=1)]


def _padded(picture: Changes) -> Changes:
    return cv2.copyMakeBorder(picture, *[_MARGIN] * 4, cv2.BORDER_CONSTANT)


def _halved(picture: Changes) -> Changes:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@njit(cache=True, nogil=True, fastmath=True)
def _best_shifts(video: Any, events: Any, centres: Any, starts: Any, half: int, radius: int) -> NDArray[np.int64]:
    """For each tile of `events`, the whole shift within `radius` of its start at which `video` correlates best."""
    best, side = starts.copy(), 2 * half
    tile, rows = np.empty(side * side, np.float32), np.empty((side + 2 * radius) * side, np.float32)
    for i in range(len(centres)):
        left, top = centres[i, 0] - half, centres[i, 1] - half
        for y in range(side):
            for x in range(side):
                tile[y * side + x] = events[top + y, left + x]
        highest = 0.0
        for dx in range(-radius, radius + 1):
            # The columns are copied out, so that each shift down them is one long contiguous product.
            for y in range(side + 2 * radius):
                row = video[top + starts[i, 1] - radius + y, left + starts[i, 0] + dx :]
                for x in range(np.uint64(side)):
                    rows[np.uint64(y * side) + x] = row[x]
            for dy in range(-radius, radius + 1):
                shifted = rows[(dy + radius) * side :]
                product, power = np.float32(0), np.float32(1e-9)
                for k in range(np.uint64(side * side)):
                    product += tile[k] * shifted[k]
                    power += shifted[k] * shifted[k]
                # The slight pull to the middle keeps a tile from sliding along a straight edge.
                score = product / np.sqrt(power) * (1 - 0.01 * np.sqrt(dx * dx + dy * dy))
                if score > highest:
                    highest, best[i, 0], best[i, 1] = score, starts[i, 0] + dx, starts[i, 1] + dy
    return best


@njit(cache=True, nogil=True, fastmath=True)
def _refined(video: Any, events: Any, flow: Any, centres: Any, shifts: Any, half: int) -> NDArray[np.float64]:
    """One step of Lucas and Kanade's method from each whole shift.

    A row has the shift (2), the flow across edges (2), the precision (4), the correlation and each change's size.
    """
    table = np.zeros((len(centres), 11))
    for i in range(len(centres)):
        vv = ee = ve = xx = xy = yy = xv = yv = xe = ye = xs = ys = 0.0
        for y in range(centres[i, 1] - half, centres[i, 1] + half):
            row = y + shifts[i, 1]
            for x in range(centres[i, 0] - half, centres[i, 0] + half):
                column = x + shifts[i, 0]
                v, e = video[row, column], events[y, x]
                gx = (video[row, column + 1] - video[row, column - 1]) / 2
                gy = (video[row + 1, column] - video[row - 1, column]) / 2
                s = gx * flow[row, column, 0] + gy * flow[row, column, 1]
                vv, ee, ve, xx, xy, yy = vv + v * v, ee + e * e, ve + v * e, xx + gx * gx, xy + gx * gy, yy + gy * gy
                xv, yv, xe, ye, xs, ys = xv + gx * v, yv + gy * v, xe + gx * e, ye + gy * e, xs + gx * s, ys + gy * s
        table[i, 9], table[i, 10] = np.sqrt(vv) / (2 * half), np.sqrt(ee) / (2 * half)
        if ve <= 1e-9 or xx + yy <= 1e-12:
            continue
        gain, damping = ve / vv, 0.01 * (xx + yy)
        a, d = xx + damping, yy + damping
        scale = 1 / (gain * (a * d - xy * xy))
        rx, ry = xe - gain * xv, ye - gain * yv
        table[i, 0] = shifts[i, 0] + min(max(scale * (d * rx - xy * ry), -1.0), 1.0)
        table[i, 1] = shifts[i, 1] + min(max(scale * (a * ry - xy * rx), -1.0), 1.0)
        table[i, 2], table[i, 3] = gain * scale * (d * xs - xy * ys), gain * scale * (a * ys - xy * xs)
        # After the blur, a tile holds about one independent measurement in each 16 cells.
        weight = gain * gain * half * half / 4 / max(ee - gain * ve, 0.05 * ee)
        table[i, 4], table[i, 5], table[i, 6], table[i, 7] = weight * xx, weight * xy, weight * xy, weight * yy
        table[i, 8] = ve / np.sqrt(vv * ee)
    return table
