"""A whole recording as traces, in flat memory: cut into stretches, rid of its pauses, and read a little ahead."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil, sqrt

from ncars_tools.events import EventCursor, Events
from ncars_tools.gray.reconstruction.traces import Grid, Stretch, Tracer, Traces, fired_cells, pack

_LONGEST_STRETCH_US = 200_000
_PAUSE_US = 500_000
_TILE = 8
_MOST_NOISY_CELLS = 24  # of a tile, which is noise of about 1 Hz
_CHANCE_DEVIATIONS = 5
_BATCH = 10  # stretches that share one pass over their future
_AHEAD_US = 2_000_000
_MOST_AHEAD_STRETCHES, _MOST_AHEAD_EVENTS = 50, 8_000_000


@dataclass
class _Step:
    """A stretch. Its traces stand for the instants from its end until before `until_us`, where a pause follows."""

    stretch: Stretch
    end_us: int
    until_us: int


def stream_traces(chunks: Iterable[Events], grid: Grid, period_us: int) -> Iterator[tuple[range, Traces]]:
    """Yield traces, each with the multiples of `period_us` that it stands for: one, or many in a pause."""
    steps, tracer = _steps(EventCursor(chunks), grid, period_us), Tracer(grid)
    ahead: deque[_Step] = deque()
    while True:
        while not _sees_far_enough([step.stretch for step in islice(ahead, _BATCH, None)]) and (
            step := next(steps, None)
        ):
            ahead.append(step)
        if not ahead:
            return
        batch = [ahead.popleft() for _ in range(min(_BATCH, len(ahead)))]
        traces = tracer.advance([step.stretch for step in batch], [step.stretch for step in ahead])
        for step, each in zip(batch, traces, strict=True):
            if times_us := range(step.end_us + -step.end_us % period_us, step.until_us, period_us):
                yield times_us, each


def _sees_far_enough(future: list[Stretch]) -> bool:
    return (
        sum(stretch.duration_us for stretch in future) >= _AHEAD_US
        or sum(len(stretch.keys) for stretch in future) >= _MOST_AHEAD_EVENTS
        or len(future) >= _MOST_AHEAD_STRETCHES
    )


def _steps(cursor: EventCursor, grid: Grid, period_us: int) -> Iterator[_Step]:
    """The recording's stretches, without those of its pauses. Traces then do not fade while nothing moves."""
    if cursor.next_us is None:
        return
    parts = ceil(period_us / _LONGEST_STRETCH_US)
    length = ceil(_PAUSE_US * parts / period_us)
    number = cursor.next_us * parts // period_us
    held: list[_Step] = []
    while (next_us := cursor.next_us) is not None:
        number += max(next_us * parts // period_us - number, 0) // length * length
        block: list[_Step] = []
        while len(block) < length and cursor.next_us is not None:
            start_us, end_us, number = number * period_us // parts, (number + 1) * period_us // parts, number + 1
            block.append(_Step(pack(cursor.until(end_us), start_us, end_us, grid), end_us, end_us + 1))
        if not held or not _is_pause([step.stretch for step in block], grid):
            if held:
                held[-1].until_us = block[0].end_us
            yield from held
            held = block
    held[-1].until_us = end_us + period_us
    yield from held


def _is_pause(stretches: list[Stretch], grid: Grid) -> bool:
    """Whether the cells that fired are few, and strewn as evenly as noise strews them."""
    rows, columns = grid.shape
    tiles = fired_cells(stretches, grid).reshape(rows // _TILE, _TILE, columns).sum(axis=1, dtype="u1")
    tiles = tiles.reshape(rows // _TILE, -1, _TILE).sum(axis=2)
    mean = tiles.sum() * _TILE**2 / (grid.used[0] * grid.used[1])
    return bool(mean <= _MOST_NOISY_CELLS and tiles.max() <= mean + _CHANCE_DEVIATIONS * sqrt(mean) + 3)
