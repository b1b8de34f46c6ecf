"""AEDAT 2.0 and 3.1, of a DVS128 or a DAVIS. Only change events are read."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.source import CHUNK, CUT_SHORT, Columns, FileBytes, Size, Source

_DVS128_WH = (128, 128)
_CHIPS = {
    b"dvs128": _DVS128_WH,
    b"tmpdiff128": _DVS128_WH,
    b"davis240": (240, 180),
    b"davis346": (346, 260),
    b"davis640": (640, 480),
}
_CHIP_LINE = re.compile(rb"^# ?(?:aechip|source \d+):.*?(" + b"|".join(_CHIPS) + rb")", re.MULTILINE)
# A DAVIS record can begin with "#" too, but is not text for long.
_HEADER_2 = re.compile(rb"(?:#[^\x00-\x08\n]{7,}\n|#[ -~]{0,5}\r?\n(?=#))*")
_HEADER_3 = re.compile(rb"#!END-HEADER\r?\n")
_PACKET_HEADER = struct.Struct("<hh6i")
_POLARITY_PACKET = 1
_NOT_A_CHANGE_DVS128, _NOT_A_CHANGE_DAVIS = 1 << 15, 1 << 31 | 1 << 10


def open_source(file: FileBytes) -> Source:
    path = file.path
    signature = re.match(rb"#!AER-DAT(\d\.\d)\r?\n", file.head)
    version = signature[1].decode() if signature else None
    if version not in ("2.0", "3.1"):
        found = f"is AEDAT {version}" if version else "has no AEDAT header"
        raise FormatError(f"{path} {found}, and only versions 2.0, 3.1 and 4 are read. Convert it with jAER or DV.")
    header = _HEADER_2.match(file.head) if version == "2.0" else _HEADER_3.search(file.head)
    if header is None:
        raise FormatError(f"{path} is cut short inside its header. Copy it again from its source.")
    chip = _CHIP_LINE.search(file.head[: header.end()].lower())
    sensor_wh = _CHIPS[chip[1]] if chip else None
    if version == "3.1":
        return Source("AEDAT 3.1", path.stem, (path,), partial(_packets_3, file, header.end()), sensor_wh)
    sensor_wh = sensor_wh or _chip_by_addresses(file, header.end())
    packets = partial(_packets_2, file, header.end(), sensor_wh)
    return Source("AEDAT 2.0", path.stem, (path,), packets, sensor_wh, clock_bits=32)


def _chip_by_addresses(file: FileBytes, offset: int) -> Size:
    addresses = file.read(offset, 2 * min((file.size - offset) // 8, CHUNK), ">u4")[::2]
    if np.count_nonzero(addresses >> 16) <= len(addresses) // 2:
        return _DVS128_WH
    changes = addresses[addresses & _NOT_A_CHANGE_DAVIS == 0]
    x, y = changes >> 12 & 0x3FF, changes >> 22
    fitting = (wh for wh in _CHIPS.values() if np.count_nonzero((x >= wh[0]) | (y >= wh[1])) <= 1 + len(x) // 1000)
    return next((wh for wh in fitting if wh != _DVS128_WH), _CHIPS[b"davis640"])


def _packets_2(file: FileBytes, offset: int, sensor_wh: Size, dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
    for records, progress in file.records(offset, ">u8", dropped):
        t, address = records.astype(np.uint32), (records >> 32).astype(np.uint32)
        if sensor_wh == _DVS128_WH:
            x, y, p, other = address >> 1 & 0x7F, address >> 8 & 0x7F, address & 1 == 0, address & _NOT_A_CHANGE_DVS128
        else:
            x, y, p, other = address >> 12 & 0x3FF, address >> 22, address & 1 << 11 > 0, address & _NOT_A_CHANGE_DAVIS
        # Addresses count from the bottom right.
        columns = Columns(t, sensor_wh[0] - 1 - x.astype(np.int16), sensor_wh[1] - 1 - y.astype(np.int16), p)
        yield columns.take(other == 0) if other.any() else columns, progress


def _packets_3(file: FileBytes, offset: int, dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
    while offset < file.size:
        # Packets are small, so many are taken from one read and decoded together.
        data = file.read(offset, min(8 * CHUNK, file.size - offset))
        at, bodies, overflows = 0, [], []
        while at + _PACKET_HEADER.size <= len(data):
            kind, _, size, _, overflow, capacity, number, _ = _PACKET_HEADER.unpack_from(data.data, at)
            if size <= 0 or not 0 <= number <= capacity or (kind == _POLARITY_PACKET and size != 8):
                raise FormatError(f"{file.path} is damaged at byte {offset + at:,}. Copy it again from its source.")
            at += _PACKET_HEADER.size
            if kind == _POLARITY_PACKET:
                length = 8 * min(number, (file.size - offset - at) // 8)
                bodies.append(data[at : at + length] if at + length <= len(data) else file.read(offset + at, length))
                overflows.append(overflow)
            at += size * capacity
        offset += at
        if bodies:
            yield _polarity_events(bodies, overflows), min(offset / file.size, 1)
        if not at or offset > file.size:
            dropped[CUT_SHORT] += 1
            return


def _polarity_events(bodies: list[NDArray[Any]], overflows: list[int]) -> Columns:
    word, t = np.concatenate(bodies).view("<u4").reshape(-1, 2).T
    t = t + np.repeat(np.array(overflows, np.int64) << 31, [len(body) // 8 for body in bodies])
    columns = Columns(t, (word >> 17).astype(np.int16), (word >> 2 & 0x7FFF).astype(np.int16), word & 2 > 0)
    is_valid = word & 1 > 0
    return columns if is_valid.all() else columns.take(is_valid)
