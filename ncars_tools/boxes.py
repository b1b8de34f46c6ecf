"""Arithmetic on half-open boxes `xyxy`, one to a row."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.float64]


def as_boxes(xyxy: ArrayLike) -> Boxes:
    """One box, many or none as an (n, 4) array."""
    return np.asarray(xyxy, np.float64).reshape(-1, 4)


def sizes(xyxy: ArrayLike) -> NDArray[np.float64]:
    """Width and height of each box, (n, 2)."""
    boxes = as_boxes(xyxy)
    return np.maximum(boxes[:, 2:] - boxes[:, :2], 0)


def areas(xyxy: ArrayLike) -> NDArray[np.float64]:
    widths, heights = sizes(xyxy).T
    return widths * heights


def clip_boxes(xyxy: ArrayLike, sensor_wh: tuple[int, int]) -> Boxes:
    return np.clip(as_boxes(xyxy), 0, sensor_wh * 2)


def intersections(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Area shared by each box of `a` (rows) with each box of `b` (columns)."""
    # Edges first: NumPy is slow along a last axis of length 2.
    rows, columns = as_boxes(a).T[:, :, None], np.ascontiguousarray(as_boxes(b).T)[:, None]
    widths, heights = np.maximum(np.minimum(rows[2:], columns[2:]) - np.maximum(rows[:2], columns[:2]), 0)
    return widths * heights


def iou(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of each box of `a` (rows) with each box of `b` (columns)."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)
