"""The compiled search for the place whose row and event count come closest to a car's."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.boxes import Boxes
from ncars_tools.protocol import CropBox

# A count that is off by this share costs 1. That cost is squared: a classifier sees the events, but not the row.
_EVENTS_OFF = 0.07
_CLOSE_ENOUGH = 0.5
_NEAR_COPY_IOU = 0.4


@njit(cache=True, nogil=True)
def best_place(
    sums: NDArray[np.int32],
    instants: NDArray[np.int64],
    frames: NDArray[np.int64],
    xs: NDArray[np.int64],
    ys: NDArray[np.int64],
    row_costs: NDArray[np.float64],
    wanted: tuple[int, int, int, int, int],
    blocked: Boxes,
    starts: NDArray[np.int64],
    taken: NDArray[np.int64],
    tolerance: float,
) -> tuple[int, int, int]:
    """Frame and top left corner of the cheapest place below `tolerance`; the frame is -1 if there is none.

    `sums` has each frame's summed-area table. A place touches none of `blocked[starts[frame] : starts[frame + 1]]`,
    and is no near-copy of a row of `taken` (box, then time). `frames` are tried in turn until one is close enough.
    """
    width, height, events, min_events, step_us = wanted
    best, best_cost = (-1, 0, 0), tolerance
    nearest_rows = np.argsort(row_costs)
    for frame in frames:
        vehicles = blocked[starts[frame] : starts[frame + 1]]
        copies = taken[np.abs(taken[:, 4] - instants[frame]) < step_us]
        for row in nearest_rows:
            if row_costs[row] >= best_cost:
                break
            crop = (width, ys[row], ys[row] + height, events, min_events)
            x, cost = _best_in_row(sums[frame], xs, crop, vehicles, copies, best_cost - row_costs[row])
            if x >= 0:
                best, best_cost = (frame, x, ys[row]), row_costs[row] + cost
        if best_cost < _CLOSE_ENOUGH:
            break
    return best


@njit(cache=True, nogil=True)
def _best_in_row(
    sums: NDArray[np.int32],
    xs: NDArray[np.int64],
    crop: tuple[int, int, int, int, int],
    vehicles: Boxes,
    copies: NDArray[np.int64],
    tolerance: float,
) -> tuple[int, float]:
    width, y0, y1, events, min_events = crop
    # Most places are ruled out by their count alone, with no division.
    off = min(np.sqrt(tolerance) * _EVENTS_OFF / 2, 0.999)
    least, most = max(int(events * (1 - off) / (1 + off)), min_events), int(events * (1 + off) / (1 - off))
    best_x, best_cost, blocked_until = -1, tolerance, 0.0
    for x in xs:
        left, right, top, bottom = np.uint32(x), np.uint32(x + width), np.uint32(y0), np.uint32(y1)
        count = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
        if (count >= least) & (count <= most) & (x >= blocked_until):
            cost = (2 * (count - events) / ((count + events) * _EVENTS_OFF)) ** 2
            if cost < best_cost:
                vehicle = _first_overlap((x, y0, x + width, y1), vehicles, 0.0)
                if vehicle >= 0:
                    blocked_until = vehicles[vehicle, 2]
                elif _first_overlap((x, y0, x + width, y1), copies, _NEAR_COPY_IOU) < 0:
                    best_x, best_cost = x, cost
    return best_x, best_cost


@njit(cache=True, nogil=True)
def _first_overlap(box: CropBox, others: Boxes, most_iou: float) -> int:
    """The first of `others` that overlaps `box` by more than `most_iou`, or -1."""
    for i in range(len(others)):
        x0, y0, x1, y1 = others[i, 0], others[i, 1], others[i, 2], others[i, 3]
        width, height = min(box[2], x1) - max(box[0], x0), min(box[3], y1) - max(box[1], y0)
        if (width > 0) & (height > 0):
            both = (box[2] - box[0]) * (box[3] - box[1]) + (x1 - x0) * (y1 - y0)
            if width * height > most_iou * (both - width * height):
                return i
    return -1
