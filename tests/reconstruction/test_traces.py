"""The network's input against its definition, and a recording's way through it."""

import numpy as np
import pytest

from ncars_tools.events import concatenate, make_events, time_slice
from ncars_tools.gray.reconstruction.stream import stream_traces
from ncars_tools.gray.reconstruction.traces import FADE_EVENTS, FADE_US, UNIT, Grid


def scattered(count, start_us, end_us, size_wh=(9, 7), seed=0):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(start_us, end_us, count))
    return make_events(times, *(rng.integers(0, side, count) for side in size_wh), rng.random(count) < 0.65)


def literal_traces(events, t_us, grid):
    sums = np.zeros((*grid.shape, 2, 2, 4))  # past or future, signed or not, rate
    for side, nearest_first in enumerate((events[events["t"] < t_us][::-1], events[events["t"] >= t_us])):
        between = np.zeros(grid.shape)
        for t, x, y, p in nearest_first.tolist():
            cell = y // grid.binning, x // grid.binning
            weight = np.exp(-abs(t - t_us) / np.array(FADE_US) - between[cell] / np.array(FADE_EVENTS))
            sums[cell][side] += np.outer([2 * p - 1, 1], weight) / grid.binning**2
            between[cell] += 1 / grid.binning**2
    signed, both = np.moveaxis(sums[..., 3].sum(axis=2), 2, 0)
    weight = np.maximum(both - abs(signed) - 1, 0)
    sums[..., 0, :] -= (weight * signed).sum() / ((weight * both).sum() + 100) * sums[..., 1, :]
    return (UNIT * sums / np.sqrt(1 + abs(sums) / 2)).reshape(*grid.shape, 16)


@pytest.mark.parametrize(
    ("binning", "period_us", "start_us"), [(1, 100_000, 0), (2, 70_001, -(10**6)), (1, 500_000, 10**15)]
)
def test_traces_are_as_defined_however_the_events_are_chunked(binning, period_us, start_us):
    events, grid = scattered(1500, start_us, start_us + 1_500_000), Grid((9, 7), binning)
    found = [
        (t_us, traces) for times, traces in stream_traces(np.array_split(events, 7), grid, period_us) for t_us in times
    ]
    first, last = (int(t_us) // period_us + 1 for t_us in events["t"][[0, -1]])
    assert [t_us for t_us, _ in found] == [number * period_us for number in range(first, last + 1)]
    for t_us, traces in found[::4]:
        assert np.abs(traces - literal_traces(events, t_us, grid)).max() < 0.7


@pytest.mark.parametrize("noise", [0, 8000])
def test_a_pause_is_cut_out_of_time(noise):
    grid, before, after = Grid((64, 64), 1), scattered(900, 0, 1_000_000), scattered(900, 1_000_000, 2_000_000, seed=1)
    unbroken = list(stream_traces([before, after], grid, 100_000))
    after["t"] += 20_000_000
    paused = list(stream_traces([before, scattered(noise, 1_000_000, 21_000_000, (64, 64)), after], grid, 100_000))
    assert [t_us for times, _ in paused for t_us in times] == list(range(100_000, 22_000_001, 100_000))
    assert all(np.array_equal(a, b) for (_, a), (_, b) in zip(unbroken, paused, strict=True))


def test_a_jump_of_the_clock_by_years_costs_nothing():
    chunks = [scattered(900, 0, 500_000), scattered(900, 10**15, 10**15 + 500_000)]
    assert len(list(stream_traces(chunks, Grid((9, 7), 1), 100_000))) == 10


def test_only_a_few_seconds_are_read_ahead():
    events, read = scattered(20_000, 0, 20_000_000), []

    def chunks():
        for second in range(20):
            read.append(second)
            yield time_slice(events, second * 10**6, (second + 1) * 10**6)

    next(stream_traces(chunks(), Grid((9, 7), 1), 100_000))
    assert 3 <= len(read) <= 5
    assert not list(stream_traces([concatenate([])], Grid((9, 7), 1), 100_000))
