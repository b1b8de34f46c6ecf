"""AEDAT 2.0, as jAER and v2e write it: a big-endian address and time for each event, and for each pixel of a frame."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.source import CHUNK, Columns, FileBytes, Size, Source


class Chip(NamedTuple):
    """A sensor, and how its addresses hold a change event. They count pixels from the bottom right."""

    size: Size
    x_shift: int
    y_shift: int
    pixel_mask: int
    p_bit: int
    brighter: int  # the value of that bit
    not_a_change: int


_DVS128 = Chip((128, 128), 1, 8, 0x7F, 1, 0, 1 << 15)
_DVS640 = Chip((640, 480), 1, 11, 0x3FF, 1, 1, 1 << 31)
_DAVIS = [
    Chip(size, 12, 22, 0x3FF, 1 << 11, 1 << 11, 1 << 31 | 1 << 10) for size in ((240, 180), (346, 260), (640, 480))
]
_CHIPS = {b"dvs128": _DVS128, b"tmpdiff128": _DVS128, b"dvs640": _DVS640} | {b"davis%d" % c.size[0]: c for c in _DAVIS}
_CHIP_LINE = re.compile(rb"^# ?(?:aechip|source \d+):.*?(" + b"|".join(_CHIPS) + rb")", re.MULTILINE)
# A DAVIS record can begin with "#" too, but is not text for long.
_HEADER = re.compile(rb"(?:#[^\x00-\x08\n]{7,}\n|#[ -~]{0,5}\r?\n(?=#))*")
_SURVEY_RECORDS = 8 * CHUNK
# A DAVIS reads each pixel of a frame twice, and the light is the difference.
_READ_KIND, _RESET_READ, _SIGNAL_READ = 1 << 31 | 3 << 10, 1 << 31, 1 << 31 | 1 << 10


class _Readout(NamedTuple):
    """One pass of one kind of read over the sensor."""

    addresses: NDArray[np.uint32]
    first_record: int
    t_us: int  # its middle, on the 32-bit clock


def open_source(file: FileBytes) -> Source:
    path = file.path
    signature = re.match(rb"#!AER-DAT(\d\.\d)\r?\n", file.head)
    header = _HEADER.match(file.head)
    if not (signature and header and signature[1] == b"2.0"):
        found = f"is AEDAT {signature[1].decode()}" if signature else "has no AEDAT header"
        raise FormatError(f"{path} {found}, and only versions 2.0, 3.1 and 4 are read. Convert it with jAER or DV.")
    offset, chip = header.end(), named_chip(header[0])
    addresses = np.empty(0, np.uint32)
    if chip is None or chip in _DAVIS:
        addresses = file.read(offset, 2 * min((file.size - offset) // 8, _SURVEY_RECORDS), ">u4")[::2].astype(np.uint32)
    if chip is None:
        chip = _chip_by_addresses(addresses)
        if chip != _DVS128:
            file.notes.append(
                "its header names no chip, and its addresses fit one of {} x {} pixels.".format(*chip.size)
            )
    has_frames = chip in _DAVIS and np.count_nonzero(addresses & _READ_KIND == _SIGNAL_READ) > chip.size[0]
    frames = partial(_frames, file, offset, chip) if has_frames else None
    packets = partial(_packets, file, offset, chip)
    return Source("AEDAT 2.0", path.stem, (path,), packets, chip.size, frames=frames, clock_bits=32)


def named_chip(header: bytes) -> Chip | None:
    line = _CHIP_LINE.search(header.lower())
    return _CHIPS[line[1]] if line else None


def _chip_by_addresses(addresses: NDArray[np.uint32]) -> Chip:
    if np.count_nonzero(addresses >> 16) <= len(addresses) // 10:
        return _DVS128
    # A DAVIS leaves the lowest bits of a change event empty, where a DVS640 has x.
    if np.count_nonzero((addresses >> 31 == 0) & (addresses & 0x3FF > 0)) > len(addresses) // 2:
        return _DVS640
    pixels = addresses[(addresses & _DAVIS[0].not_a_change == 0) | (addresses & _READ_KIND == _SIGNAL_READ)]
    x, y = pixels >> 12 & 0x3FF, pixels >> 22 & 0x1FF
    strays = [np.count_nonzero((x >= chip.size[0]) | (y >= chip.size[1])) for chip in _DAVIS]
    return next((chip for chip, count in zip(_DAVIS, strays, strict=True) if count <= 1 + len(x) // 1000), _DAVIS[-1])


def _records(file: FileBytes, offset: int, dropped: Counter[str]) -> Iterator[tuple[NDArray[Any], NDArray[Any], float]]:
    for records, progress in file.records(offset, ">u8", dropped):
        addresses, t = records.view(">u4").reshape(-1, 2).T
        yield addresses.astype(np.uint32), t.astype(np.uint32), progress


def _pixels(addresses: NDArray[Any], chip: Chip) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    x = (addresses >> chip.x_shift).astype(np.int16) & chip.pixel_mask
    y = (addresses >> chip.y_shift).astype(np.int16) & min(chip.pixel_mask, 0x1FF)
    return chip.size[0] - 1 - x, chip.size[1] - 1 - y


def _packets(file: FileBytes, offset: int, chip: Chip, dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
    for addresses, t, progress in _records(file, offset, dropped):
        if not (is_change := addresses & chip.not_a_change == 0).all():
            addresses, t = addresses[is_change], t[is_change]
        yield Columns(t, *_pixels(addresses, chip), addresses & chip.p_bit == chip.brighter), progress


def _frames(file: FileBytes, offset: int, chip: Chip) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Each signal read, taken from the reset read before it. A frame that lacks some of either is left out."""
    resets = _readouts(file, offset, chip, _RESET_READ)
    reset, upcoming = None, next(resets, None)
    last_us = int(file.read(offset + 4, 1, ">u4")[0])
    for signal in _readouts(file, offset, chip, _SIGNAL_READ):
        while upcoming and upcoming.first_record < signal.first_record:
            reset, upcoming = upcoming, next(resets, None)
        if reset and len(reset.addresses) == len(signal.addresses) > chip.size[0]:
            image = np.zeros(chip.size[::-1], np.int16)
            for readout, sign in ((reset, 1), (signal, -1)):
                x, y = _pixels(readout.addresses, chip)
                image[y.clip(0), x.clip(0)] += sign * (readout.addresses & 0x3FF).astype(np.int16)
            # The exposure lies between the two reads.
            last_us += _step_us(last_us, reset.t_us) + _step_us(reset.t_us, signal.t_us) // 2
            yield last_us, image


def _readouts(file: FileBytes, offset: int, chip: Chip, kind: int) -> Iterator[_Readout]:
    """A readout goes from pixel to pixel and from line to line, so where both x and y jump, the next has begun."""
    held = np.empty((3, 0), np.int64)  # the address, time and number of each record

    def readout(records: NDArray[np.int64]) -> _Readout:
        addresses, t, numbers = records
        return _Readout(addresses.astype(np.uint32), int(numbers[0]), int(t[0]) + _step_us(int(t[0]), int(t[-1])) // 2)

    for number, (addresses, t, _) in enumerate(_records(file, offset, Counter())):
        places = np.flatnonzero(addresses & _READ_KIND == kind)
        held = np.hstack([held[:, -2 * CHUNK :], np.stack([addresses[places], t[places], places + number * CHUNK])])
        x, y = _pixels(held[0], chip)
        *whole, held = np.split(held, np.flatnonzero((abs(np.diff(x)) > 1) & (abs(np.diff(y)) > 1)) + 1, axis=1)
        yield from map(readout, whole)
    if held.size:
        yield readout(held)


def _step_us(start_us: int, end_us: int) -> int:
    """The shorter way around the 32-bit clock."""
    return (end_us - start_us + 2**31) % 2**32 - 2**31
