"""How boxes move from one gray frame to the next, from dense optical flow."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.boxes import Boxes

_WORKING_WIDTH = 160
_GRID = 10
_INNER_SHARE = 0.8  # a box's rim is mostly what lies behind the object
_GRID_SHARES = 0.5 + _INNER_SHARE * ((np.arange(_GRID) + 0.5) / _GRID - 0.5)
_SCALE_PRIOR = 0.02
_FLAT_VARIANCE = 4.0


class Moves(NamedTuple):
    """For each box, `new = scale * old + shift` on each of its four edges, and how alike it looks after (0 to 1)."""

    scale: NDArray[np.float64]
    shift: NDArray[np.float64]
    likeness: NDArray[np.float64]


@dataclass(frozen=True)
class Motion:
    """The flow from one frame to another, on copies that are smaller by the factor `zoom`."""

    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    flow: NDArray[np.float32]
    zoom: float

    def follow(self, xyxy: Boxes) -> Moves:
        scale, shift, likeness = _fit_moves(self.before, self.after, self.flow, xyxy * self.zoom)
        return Moves(scale, shift / self.zoom, likeness)


def motions(images: list[NDArray[np.uint8]]) -> list[tuple[Motion, Motion]]:
    """The motion forwards and backwards between each frame and the next."""
    if len(images) < 2:
        return []
    zoom = 1 / max(round(images[0].shape[1] / _WORKING_WIDTH), 1)
    small = [cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) for image in images]
    finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    return [
        (Motion(a, b, finder.calc(a, b, None), zoom), Motion(b, a, finder.calc(b, a, None), zoom))
        for a, b in pairwise(small)
    ]


@njit(cache=True, nogil=True)
def _fit_moves(
    before: NDArray[np.uint8], after: NDArray[np.uint8], flow: NDArray[np.float32], boxes: Boxes
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    height, width = before.shape
    scale, shift, likeness = np.ones((len(boxes), 4)), np.zeros((len(boxes), 4)), np.zeros(len(boxes))
    points, moved, levels = np.empty((2, _GRID**2)), np.empty((2, _GRID**2)), np.empty((2, _GRID**2))
    for b, box in enumerate(boxes):
        for i in range(_GRID**2):
            x = box[0] + (box[2] - box[0]) * _GRID_SHARES[i % _GRID]
            y = box[1] + (box[3] - box[1]) * _GRID_SHARES[i // _GRID]
            row, column = min(max(int(y), 0), height - 1), min(max(int(x), 0), width - 1)
            points[0, i], points[1, i] = column + 0.5, row + 0.5
            moved[0, i], moved[1, i] = flow[row, column, 0], flow[row, column, 1]
            levels[0, i] = before[row, column]
        for axis in range(2):
            slope, offset = _robust_line(points[axis], moved[axis], box[axis + 2] - box[axis])
            scale[b, axis] = scale[b, axis + 2] = 1 + slope
            shift[b, axis] = shift[b, axis + 2] = offset
        seen = 0
        for i in range(_GRID**2):
            x, y = scale[b, 0] * points[0, i] + shift[b, 0], scale[b, 1] * points[1, i] + shift[b, 1]
            if 0 <= x < width and 0 <= y < height:
                levels[0, seen], levels[1, seen] = levels[0, i], after[int(y), int(x)]
                seen += 1
        if seen >= _GRID:
            likeness[b] = _correlation(levels[0, :seen], levels[1, :seen])
    return scale, shift, likeness


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _robust_line(position: NDArray[np.float64], step: NDArray[np.float64], side: float) -> tuple[float, float]:
    """Slope and offset of `step` against `position`. Points that move with something else count for little."""
    slope, offset = 0.0, float(np.median(step))
    for _ in range(3):
        total = x = y = xx = xy = 0.0
        for i in range(len(step)):
            weight = 1 / (1 + (step[i] - slope * position[i] - offset) ** 2)
            total += weight
            x, y = x + weight * position[i], y + weight * step[i]
            xx, xy = xx + weight * position[i] ** 2, xy + weight * position[i] * step[i]
        x, y = x / total, y / total
        slope = (xy / total - x * y) / (xx / total - x * x + (_SCALE_PRIOR * side) ** 2 + 1)
        slope = min(max(slope, -0.3), 0.4)
        offset = y - slope * x
    return slope, offset


@njit(cache=True, nogil=True, fastmath=True)
def _correlation(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    mean_a, mean_b = a.mean(), b.mean()
    ab = aa = bb = 0.0
    for i in range(len(a)):
        ab, aa, bb = ab + (a[i] - mean_a) * (b[i] - mean_b), aa + (a[i] - mean_a) ** 2, bb + (b[i] - mean_b) ** 2
    flat = _FLAT_VARIANCE * len(a)
    return max(ab / np.sqrt((aa + flat) * (bb + flat)), 0.0)
