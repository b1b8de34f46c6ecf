"""The compiled search for a background, against trying every place."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from annotate.labelling.sampling.placing import Search, best_place
from annotate.labelling.sampling.windows import Window
from annotate.settings import Settings
from ncars_tools.boxes import as_boxes, intersections, iou
from ncars_tools.events import crop, make_events

TOLERANCES = (0.08, 0.06, 0.05, 0.025, 0.012)


def literal_statistics(events):
    times = events["t"] * 32 // 100_000 / 32
    return len(events), len(set(events[["x", "y"]].tolist())), events["p"].mean(), times.mean(), times.std()


@pytest.mark.parametrize("seed", range(10))
def test_the_place_found_is_the_cheapest_that_is_free(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.uniform(0.2, 2, (6, 38)).repeat(8, 0).repeat(8, 1))
    y, x = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 304)
    events = make_events(rng.integers(0, 100_000, len(x)), x, y, rng.integers(0, 2, len(x)))
    recording = SimpleNamespace(width=304, height=48, settings=Settings(), run=SimpleNamespace(detector=None))
    window = Window.read(SimpleNamespace(events=lambda *_: events), recording, 50_000)
    corners = rng.uniform(0, 50, (3, 2))
    vehicles, copies = np.c_[corners, corners + rng.uniform(2, 14, (3, 2))], as_boxes([20, 12, 32, 22])
    wanted = tuple(map(float, literal_statistics(crop(events, (200, 10, 212, 20)))))
    columns, rows, most_cost = np.arange(20), np.array([6, 7, 4, 9, 1, 15]), rng.choice([8, 1e9])
    row_costs = np.abs(rows - 6) / 4

    costs = {}
    for x, (y, row_cost) in product(2 * columns, zip(2 * rows, row_costs, strict=True)):
        box = (x, y, x + 12, y + 10)
        found = np.array(literal_statistics(crop(events, box)))
        units = np.multiply(TOLERANCES, [*np.sqrt(found * wanted)[:2], 1, 1, 1])
        cost = row_cost + (((found - wanted) / units) ** 2).sum()
        if found[0] >= 80 and cost < most_cost and not intersections(box, vehicles).any():
            costs |= {(x, y): cost} if iou(box, copies).max() <= 0.4 else {}

    search = Search(12, 10, wanted, TOLERANCES, 80.0, columns, rows, row_costs)
    cost, x, y = best_place(search, window.sums, window.cell, 0.0, vehicles, copies, float(most_cost))
    assert (x, y) == min(costs, key=costs.get, default=(-1, -1))
    assert cost == pytest.approx(min(costs.values(), default=most_cost))
