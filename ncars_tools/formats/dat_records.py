"""The records of a DAT file: a 32-bit time, then a word that holds x, y and the polarity from its lowest bit up."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ncars_tools.errors import FormatError
from ncars_tools.events import Events, as_events
from ncars_tools.streams.source import Columns, FileBytes, Table

# Loading numba takes longer than NumPy needs for a whole sample. From here on, a loop twice as fast is worth the wait.
COMPILED_FROM = 1 << 23


class Layout(NamedTuple):
    x_bits: int
    y_bits: int


OLD, NEW = Layout(9, 8), Layout(14, 14)


def record_table(file: FileBytes, offset: int, layout: Layout) -> Table:
    count, rest = divmod(file.size - offset, 8)

    def rows(start: int, stop: int) -> Columns:
        records = file.read(offset + 8 * start, stop - start, "<u8")
        x, y, p = _unpack(records.view("<u4")[1::2].copy(), *layout)
        return Columns(records.astype(np.uint32), x.astype(np.int16), y.astype(np.int16), p)

    def fill(start: int, out: Events) -> tuple[int, int, int]:
        records = file.read(offset + 8 * start, len(out), "<i8")
        records.flags.writeable = False  # as it is when it comes from memory, so that numba compiles once
        return _compiled_fill()(records, out, *layout)

    return Table(count, rows, rest > 0, fill if count >= COMPILED_FROM else None)


def encode_records(events: Events) -> bytes:
    events = as_events(events)
    x, y = events["x"].astype(np.uint32), events["y"].astype(np.uint32)
    if len(events) and ((x | y).max() >> NEW.x_bits or events["t"].min() < 0):
        raise FormatError(f"DAT holds x and y from 0 to {2**NEW.x_bits - 1} and no negative time. Shift the events.")
    records = np.empty((len(events), 2), "<u4")
    records[:, 0] = events["t"]
    records[:, 1] = x | y << NEW.x_bits | (events["p"] > 0).astype(np.uint32) << sum(NEW)
    return records.tobytes()


def _unpack(word: Any, x_bits: int, y_bits: int) -> tuple[Any, Any, Any]:
    """x, y and p, of an array of words under NumPy or of one word under numba."""
    return word & (1 << x_bits) - 1, word >> x_bits & (1 << y_bits) - 1, word & 1 << x_bits + y_bits != 0


def _fill(records: Any, out: Any, x_bits: int, y_bits: int) -> tuple[Any, int, int]:
    for i in range(len(records)):
        event = out[i]
        event.t = records[i] & 0xFFFFFFFF
        event.x, event.y, event.p = _unpack(records[i] >> 32, x_bits, y_bits)
    # Loops of their own, which unlike the one above can be vectorised.
    step, width, height = np.uint64(0), 0, 0
    for i in range(len(records)):
        x, y, _ = _unpack(records[i] >> 32, x_bits, y_bits)
        width, height = max(width, x + 1), max(height, y + 1)
    for i in range(len(records) - 1):
        step = max(step, np.uint64((records[i + 1] & 0xFFFFFFFF) - (records[i] & 0xFFFFFFFF)))
    return step, width, height


@cache
def _compiled_fill() -> Callable[..., tuple[int, int, int]]:
    from numba import njit
    from numba.extending import register_jitable

    register_jitable(_unpack)
    return njit(cache=True, nogil=True)(_fill)
