"""From a format's columns to blocks of the event array. This is the part of reading that runs on threads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ncars_tools.events import EVENT_DTYPE, MAX_COORDINATE, Events
from ncars_tools.parallel import core_count, ordered_map
from ncars_tools.streams.source import CHUNK, CUT_SHORT, JUMP_US, Block, Columns, Indexed, Packets

Item = TypeVar("Item")
Result = TypeVar("Result")

_UNTHREADED_BLOCKS = 4
_MOST_THREADS = 4  # more only queue for memory and the GIL


def read_blocks(records: Indexed | Packets, dropped: Counter[str], out: Events | None = None) -> Iterator[Block]:
    """Blocks of `CHUNK` events, and a shorter last one. Indexed ones are written into `out`, if it is given."""
    if not isinstance(records, Indexed):
        yield from _read_ahead(_blocks_of(records(dropped)))
        return

    def read(start: int) -> Block:
        stop = min(start + CHUNK, records.length)
        events = np.empty(stop - start, EVENT_DTYPE) if out is None else out[start:stop]
        if records.fill is None:
            return pack(records.rows(start, stop), stop / records.length, events)
        step_us, width, height = records.fill(start, events)
        return Block(events, step_us <= JUMP_US, (width, height), stop / records.length)

    starts = range(0, records.length, CHUNK)
    yield from map(read, starts[:1])  # on this thread: most files need no other, and a compiled loop loads once
    if len(starts) > 1:
        yield from on_threads(read, starts[1:])
    dropped[CUT_SHORT] += records.cut_short


def on_threads(decode: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    return ordered_map(decode, items, jobs=min(core_count(), _MOST_THREADS))


def pack(columns: Columns, progress: float = 0, out: Events | None = None) -> Block:
    """Make a block of one or more records. The checks run here, while the columns are contiguous and in the cache."""
    t, x, y, p = columns.t, _as_pixels(columns.x), _as_pixels(columns.y), columns.p
    events = np.empty(len(t), EVENT_DTYPE) if out is None else out
    events["t"], events["x"], events["y"] = t, x, y
    events["p"] = (p if p.dtype == bool else p > 0).view(np.int8)
    steady = not (t[1:] < t[:-1]).any() and (int(t[-1]) - int(t[0]) <= JUMP_US or 0 <= np.diff(t).max() <= JUMP_US)
    return Block(events, steady, (int(x.view(np.uint16).max()) + 1, int(y.view(np.uint16).max()) + 1), progress)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """In a file of more than a few blocks, one thread decodes ahead while this one cleans and the caller works."""
    for number, block in enumerate(blocks):
        yield block
        if number == _UNTHREADED_BLOCKS:
            for later in ordered_map(lambda _: next(blocks, None), repeat(None), jobs=1):
                if later is None:
                    return
                yield later


def _as_pixels(column: NDArray[Any]) -> NDArray[np.int16]:
    if column.dtype == np.int16 or column.dtype == np.uint16:
        return column.view(np.int16)
    if column.min() >= 0 and column.max() <= MAX_COORDINATE:
        return column.astype(np.int16)
    # A plain cast would fold a wild value back onto the sensor.
    return np.where((column >= 0) & (column <= MAX_COORDINATE), column, np.int16(-1)).astype(np.int16)


def _blocks_of(packets: Iterator[tuple[Columns, float] | Block]) -> Iterator[Block]:
    waiting: list[Columns] = []
    held = 0
    for packet in packets:
        if isinstance(packet, Block):
            yield packet
            continue
        columns, progress = packet
        waiting.append(columns)
        held += len(columns.t)
        while held >= CHUNK:
            # Only the last packet is cut, so that no event is copied twice.
            held -= CHUNK
            last = waiting.pop()
            cut = len(last.t) - held
            yield pack(_joined([*waiting, last.take(slice(cut))]), progress)
            waiting = [last.take(slice(cut, None))] if held else []
    if held:
        yield pack(_joined(waiting), 1.0)


def _joined(packets: list[Columns]) -> Columns:
    return packets[0] if len(packets) == 1 else Columns(*map(np.concatenate, zip(*packets, strict=True)))
