"""The compiled search for a background, against trying every place."""

from itertools import product

import numpy as np
import pytest

from annotate.labelling.sampling.placing import best_place
from ncars_tools.boxes import intersections, iou


@pytest.mark.parametrize("seed", range(25))
def test_the_place_found_is_the_cheapest_that_is_free(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.uniform(0, 2, (6, 8)).repeat(8, 0).repeat(8, 1))
    sums = np.pad(counts.cumsum(0).cumsum(1), (1, 0)).astype(np.int32)[None]
    corners = rng.uniform(0, 50, (3, 2))
    vehicles, copies = np.c_[corners, corners + rng.uniform(2, 14, (3, 2))], np.array([[20, 12, 32, 22, 0]])
    xs, ys, events, tolerance = np.arange(1, 53, 2), np.arange(0, 39, 2), rng.integers(60, 260), rng.choice([3, 1e9])
    row_costs = np.abs(ys - 12) / 7

    costs = {}
    for x, (y, row_cost) in product(xs, zip(ys, row_costs, strict=True)):
        box, count = (x, y, x + 12, y + 10), counts[y : y + 10, x : x + 12].sum()
        cost = row_cost + (2 * (count - events) / (count + events) / 0.07) ** 2
        if count >= 80 and cost < tolerance and not intersections(box, vehicles).any():
            costs |= {(x, y): cost} if iou(box, copies[:, :4]).max() <= 0.4 else {}

    only_frame, wanted = np.array([0]), (12, 10, int(events), 80, 100)
    frame, x, y = best_place(
        sums, only_frame, only_frame, xs, ys, row_costs, wanted, vehicles, np.array([0, 3]), copies, tolerance
    )
    assert (frame == 0) == bool(costs)
    assert costs.get((x, y)) == pytest.approx(min(costs.values(), default=None))
