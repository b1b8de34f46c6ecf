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
    return sizes(xyxy).prod(axis=1)


def clip_boxes(xyxy: ArrayLike, sensor_wh: tuple[int, int]) -> Boxes:
    return np.clip(as_boxes(xyxy), 0, sensor_wh * 2)


def intersections(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Area shared by each box of `a` (rows) with each box of `b` (columns)."""
    rows, columns = as_boxes(a)[:, None], as_boxes(b)[None]
    sides = np.minimum(rows[..., 2:], columns[..., 2:]) - np.maximum(rows[..., :2], columns[..., :2])
    return np.maximum(sides, 0).prod(axis=2)


def iou(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of each box of `a` (rows) with each box of `b` (columns)."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)
