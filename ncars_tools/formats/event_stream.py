"""Event Stream 2 (.es), of a DVS or an ATIS.

faery reads these too, but gives up at one stray coordinate and says nothing of a last event cut short.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from ncars_tools.errors import FormatError
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import CHUNK, CUT_SHORT, Columns, FileBytes, Source

_SIGNATURE = b"Event Stream"
_HEADER = struct.Struct("<12s3BBHH")
_DVS, _ATIS = 1, 2
_OTHER_TYPES = {0: "generic data", 3: "display events", 4: "colour events"}
_EVENT_BYTES = 5


def open_source(file: FileBytes) -> Source:
    path = file.path
    if not file.head.startswith(_SIGNATURE):
        raise FormatError(f"{path} does not begin as an Event Stream file does. Check that it is one, and whole.")
    _, major, _, _, kind, width, height = _HEADER.unpack_from(file.head[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if (kind in (_DVS, _ATIS) and file.size < _HEADER.size) or file.size < _HEADER.size - 4:
        raise FormatError(f"{path} is cut short inside its header. Copy it again from its source.")
    if major != 2:
        raise FormatError(f"{path} is Event Stream version {major}, but only 2 is known. Convert it to version 2.")
    if kind not in (_DVS, _ATIS):
        raise FormatError(
            f"{path} is a stream of {_OTHER_TYPES.get(kind, f'type {kind}')} and holds no camera events. "
            "Give a stream of type DVS or ATIS."
        )
    sensor_wh = checked_size(width, height, path)

    def packets(of_crossings: bool, dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        offset, t_us = _HEADER.size, 0
        while offset < file.size:
            data = file.read(offset, min(CHUNK * _EVENT_BYTES, file.size - offset))
            data.flags.writeable = False  # as it is when it comes from memory, so that numba compiles once
            columns = Columns(*(np.empty(CHUNK, dtype) for dtype in (np.int64, np.uint16, np.uint16, np.bool_)))
            count, used, t_us = _decode(data, kind == _ATIS, of_crossings, t_us, height, *columns)
            if not used:
                dropped[CUT_SHORT] += not of_crossings
                return
            offset += used
            yield columns.take(slice(count)), offset / file.size

    crossings = partial(packets, True) if kind == _ATIS else None
    name = f"Event Stream ({'ATIS' if kind == _ATIS else 'DVS'})"
    return Source(name, path.stem, (path,), partial(packets, False), sensor_wh, crossings)


@njit(cache=True, nogil=True)
def _decode(
    data: Any, is_atis: bool, of_crossings: bool, t_us: int, height: int, t: Any, x: Any, y: Any, p: Any
) -> tuple[int, int, int]:
    """Fill the columns with one kind of event. Return their count, the bytes used and the time reached."""
    # The top values of a lead byte are not events: the first is a reset, and the others only add time.
    time_shift = 2 if is_atis else 1
    reset, overflow_us = 256 - (1 << time_shift), 255 >> time_shift
    count = at = 0
    while at < len(data):
        lead: Any = np.int64(data[at])
        if lead >= reset:
            t_us += (lead - reset) * overflow_us
            at += 1
        elif at + _EVENT_BYTES > len(data):
            break
        else:
            t_us += lead >> time_shift
            t[count], p[count] = t_us, lead >> (time_shift - 1) & 1
            x[count] = data[at + 1] | data[at + 2] << 8
            y[count] = height - 1 - np.int64(data[at + 3] | data[at + 4] << 8)  # rows are stored from the bottom
            count += (is_atis and lead & 1 == 1) == of_crossings
            at += _EVENT_BYTES
    return count, at, t_us
