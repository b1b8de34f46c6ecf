"""Algorithm 1 of Sironi et al. (2018) as it is written: each event rescans the events stored in its cell."""

import numpy as np
from numba import njit


def literal_hats(
    events, canvas_wh=(120, 100), cell_size=10, radius=3, tau_us=1e9, window_us=100_000,
    cross_cells=False, count_ties=False, count_self=False, divisor="cell",
):  # fmt: skip
    t, x, y = (events[field].astype(np.int64) for field in "txy")
    p = (events["p"] > 0).astype(np.int64)
    across, down = (-(-side // cell_size) for side in canvas_wh)
    cells = y // cell_size * across + x // cell_size
    units = np.zeros_like(cells) if cross_cells else cells
    sums, counts = _scan(
        t, x, y, p, cells, units, across * down, radius, float(tau_us), window_us,
        count_ties, count_self, divisor == "neighbours",
    )  # fmt: skip
    divisors = {"cell": counts.sum(axis=1, keepdims=True), "polarity": counts, "neighbours": np.ones_like(counts)}
    return (sums / np.maximum(divisors[divisor], 1)[:, :, None, None]).ravel()


@njit(cache=True)
def _scan(t, x, y, p, cells, units, cell_count, radius, tau_us, window_us, count_ties, count_self, by_neighbours):
    side = 2 * radius + 1
    sums, counts = np.zeros((cell_count, 2, side, side)), np.zeros((cell_count, 2))
    memory, stored = np.empty((cell_count, len(t)), np.int32), np.zeros(cell_count, np.int64)
    surface = np.empty((side, side))
    for i in range(len(t)):
        surface[:] = 0
        surface[radius, radius] = neighbours = int(count_self)
        for j in memory[units[i], : stored[units[i]]]:
            dx, dy, age_us = x[j] - x[i], y[j] - y[i], t[i] - t[j]
            near = p[j] == p[i] and abs(dx) <= radius and abs(dy) <= radius
            if near and age_us <= window_us and (age_us > 0 or count_ties):
                surface[dy + radius, dx + radius] += np.exp(-age_us / tau_us)
                neighbours += 1
        share = 1 / max(neighbours, 1) if by_neighbours else 1.0
        for dy in range(side):
            for dx in range(side):
                sums[cells[i], p[i], dy, dx] += share * surface[dy, dx]
        memory[units[i], stored[units[i]]] = i
        stored[units[i]] += 1
        counts[cells[i], p[i]] += 1
    return sums, counts
