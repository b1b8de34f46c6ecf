"""The steps after the clock that every format passes through: keep what is on the sensor, and sort by time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from ncars_tools.errors import FormatError
from ncars_tools.events import Events, concatenate, select, time_slice
from ncars_tools.streams.source import CHUNK, Block, Size

OUTSIDE = "outside the sensor"
TOO_LATE = "too far out of order"

_MOST_HELD = 3 * CHUNK
_STRAYS_ALWAYS_ALLOWED = 100


def on_sensor(
    blocks: Iterable[Block], limit_for: Callable[[Size], Size], path: Path, dropped: Counter[str]
) -> Iterator[Block]:
    """Leave out stray coordinates. `limit_for` gives the size to hold a block of some extent against."""
    seen = 0
    for block in blocks:
        events = block.events
        seen += len(events)
        width, height = limit_for(block.extent_wh)
        if block.extent_wh[0] > width or block.extent_wh[1] > height:
            inside = (events["x"].view(np.uint16) < width) & (events["y"].view(np.uint16) < height)
            block = block._replace(events=select(events, inside))
            dropped[OUTSIDE] += len(events) - len(block.events)
            if dropped[OUTSIDE] > _STRAYS_ALWAYS_ALLOWED + seen // 10:
                raise FormatError(
                    f"{path}: {dropped[OUTSIDE]:,} of the first {seen:,} events lie outside a sensor of {width} x "
                    f"{height} pixels. Check that the size and version in its header, and any frames, belong to it."
                )
        yield block


def in_order(blocks: Iterable[Block], dropped: Counter[str]) -> Iterator[Events]:
    """Sort by time, stably. A block is held back until the next shows how much of it is final."""
    held: Events | None = None
    released_us: int | None = None
    for events, steady, _, _ in blocks:
        if not steady:
            events = _sorted(events)
        if held is not None and len(events):
            final = max(bisect_right(held["t"], events["t"][0]), len(held) - _MOST_HELD)
            if final:
                released_us = int(held["t"][final - 1])
                yield held[:final]
            if released_us is not None and events["t"][0] < released_us:
                in_time = time_slice(events, released_us, int(events["t"][-1]) + 1)
                dropped[TOO_LATE] += len(events) - len(in_time)
                events = in_time
            if final < len(held):
                events = _sorted(concatenate([held[final:], events]))
        if len(events):
            held = events
    if held is not None:
        yield held


def _sorted(events: Events) -> Events:
    t = np.ascontiguousarray(events["t"])
    return select(events, t.argsort(kind="stable")) if (t[1:] < t[:-1]).any() else events
