"""The compiled search for the place whose row and statistics come closest to a car's."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.labelling.sampling.windows import Sum, cell_statistics, cell_sum
from ncars_tools.boxes import Boxes
from ncars_tools.protocol import CropBox

_NEAR_COPY_IOU = 0.4


class Search(NamedTuple):
    """What is looked for. Places are top left corners, in cells: each of `columns` in each of `rows`.

    A place costs its row's `row_costs`, which ascend, plus the squared differences between its statistics and
    `wanted`, each in units of its `tolerances`.
    """

    width: int
    height: int
    wanted: tuple[float, float, float, float, float]
    tolerances: tuple[float, float, float, float, float]
    min_events: float
    columns: NDArray[np.int64]
    rows: NDArray[np.int64]
    row_costs: NDArray[np.float64]


@njit(cache=True, nogil=True)
def best_place(
    search: Search, sums: NDArray[np.float64], cell: int, noise: float, blocked: Boxes, taken: Boxes, most_cost: float
) -> tuple[float, int, int]:
    """The cost and the top left pixel of the cheapest place in one window; that is -1, -1 if none is below `most_cost`.

    A place touches none of `blocked`, is no near-copy of one of `taken`, and lies where the frame source reaches.
    """
    width, height, wanted, tolerances = search.width, search.height, search.wanted, search.tolerances
    across, down = max(round(width / cell), 1), max(round(height / cell), 1)
    scale, noise = width * height / (across * down * cell**2), noise * width * height
    best_cost, best_x, best_y = most_cost, -1, -1
    for place, row in enumerate(search.rows):
        if search.row_costs[place] >= best_cost:
            break
        # Most places are ruled out by their count alone, with no division.
        factor = np.exp(min(np.sqrt(best_cost - search.row_costs[place]) * tolerances[0], 20.0))
        least, most = (max(wanted[0] / factor, search.min_events) + noise) / scale, (wanted[0] * factor + noise) / scale
        blocked_until = 0.0
        for column in search.columns:
            count = cell_sum(sums, Sum.EVENTS.value, column, row, across, down)
            if (count < least) | (count > most) | (column * cell < blocked_until):
                continue
            x, y = column * cell, row * cell
            box = (x, y, x + width, y + height)
            found, cost = cell_statistics(sums, column, row, across, down, scale, noise), search.row_costs[place]
            for i in range(len(found)):
                difference = found[i] - wanted[i]
                cost += (difference / tolerances[i]) ** 2 / (found[i] * wanted[i] if i < 2 else 1.0)
            if cost >= best_cost or cell_sum(sums, Sum.UNSEEN.value, column, row, across, down) > 0:
                continue
            vehicle = _first_overlap(box, blocked, 0.0)
            if vehicle >= 0:
                blocked_until = blocked[vehicle, 2]
            elif _first_overlap(box, taken, _NEAR_COPY_IOU) < 0:
                best_cost, best_x, best_y = cost, x, y
    return best_cost, best_x, best_y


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
