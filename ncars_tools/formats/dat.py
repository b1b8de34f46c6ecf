"""Prophesee and Chronocam DAT, versions 0 to 2. An ATIS recording is a pair, `NAME_td.dat` and `NAME_aps.dat`.

A record is a 32-bit time, then a word that holds x, y and the polarity from its lowest bit up.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.events import Events, as_events
from ncars_tools.streams.sensor import ATIS_WH, checked_size
from ncars_tools.streams.source import Columns, FileBytes, Indexed, Size, Source

# Each ends with the type and the size of a record. A sample keeps the release's date, so that its bytes are repeatable.
_SAMPLE_HEADER = b"% Data file containing N9Chronocam7Event2dE events.\n% Version 2\n% Date 2017-10-31 11:29:21\n\0\x08"
_RECORDING_HEADER = b"%% Data file containing CD events.\n%% Version 2\n%% Width %d\n%% Height %d\n\x0c\x08"
_TRIGGER_TYPE = 14

_EXPOSURE_ROLE = {"td": "aps", "cd": "em"}
_CHANGE_ROLE = {exposure: change for change, exposure in _EXPOSURE_ROLE.items()}
_NAME = re.compile(r"(.*?)(?:_(td|cd|aps|em))?(?:\.dat)?", re.IGNORECASE | re.DOTALL)

# A file with no header may begin with "%" by chance, but its first record always holds a zero byte.
_BEGINS_WITH_TEXT = re.compile(rb"%[^\x00-\x08]{7}")
_HEADER = re.compile(rb"(?:%[^\n]*\n)*")
_FIELD = re.compile(rb"^%[ \t]*(version|width|height)[ \t:=]+(-?\d{1,30})", re.IGNORECASE | re.MULTILINE)

# Loading numba takes longer than NumPy needs for a whole sample. A long drive is worth the wait for a loop that is
# over twice as fast.
COMPILED_FROM = 1 << 23


class _Layout(NamedTuple):
    x_bits: int
    y_bits: int


_OLD, _NEW = _Layout(9, 8), _Layout(14, 14)


class _Contents(NamedTuple):
    version: int
    sensor_wh: Size | None
    records: Indexed


def open_source(file: FileBytes) -> Source:
    name, role = _name_and_role(file.path)
    if role in _CHANGE_ROLE and file.on_disk:
        changes = _partner(file.path, name, _CHANGE_ROLE[role])
        if changes is None:
            raise FormatError(
                f"{file.path} holds only exposure measurements. Put its change events, "
                f"{name}_{_CHANGE_ROLE[role]}.dat, beside it."
            )
        return open_source(FileBytes(changes))
    version, sensor_wh, events = _parse(file)
    files: tuple[Path, ...] = (file.path,)
    crossings = None
    if file.on_disk and (exposures := _partner(file.path, name, _EXPOSURE_ROLE.get(role, "aps"))):
        _, exposures_wh, crossings = _parse(FileBytes(exposures))
        if sensor_wh and exposures_wh and sensor_wh != exposures_wh:
            raise FormatError(f"{file.path} and {exposures.name} state different sensor sizes. Give a matching pair.")
        files, sensor_wh = (file.path, exposures), sensor_wh or exposures_wh
    return Source(f"DAT {version}", name, files, events, sensor_wh, crossings, clock_bits=32)


def is_exposure_file(path: Path) -> bool:
    return path.suffix.lower() == ".dat" and _name_and_role(path)[1] in _CHANGE_ROLE


def encode_dat(events: Events, sensor_wh: Size | None = None) -> bytes:
    """A version 2 file: a sample as in the N-CARS release or, given the sensor's size, a recording.

    Times are written as they are, modulo 2**32.
    """
    return (_RECORDING_HEADER % tuple(sensor_wh) if sensor_wh else _SAMPLE_HEADER) + _encode_records(events)


@contextmanager
def dat_writer(path: Path, sensor_wh: Size) -> Iterator[Callable[[Events], object]]:
    """Yield a function that appends events to a recording, which appears once the block ends without error."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(_RECORDING_HEADER % tuple(sensor_wh))
        yield lambda events: file.write(_encode_records(events))


def _name_and_role(path: Path) -> tuple[str, str]:
    match = _NAME.fullmatch(path.name)
    return (match[1] or path.stem, (match[2] or "").lower()) if match else (path.stem, "")


def _partner(path: Path, name: str, role: str) -> Path | None:
    # Spellings are tried rather than the folder listed: a dataset's folder holds thousands of files.
    stem = str(path).removesuffix(path.name) + name
    for ending in (f"_{role}.dat", f"_{role.upper()}.DAT", f"_{role.upper()}.dat", f"_{role}.DAT"):
        if os.access(stem + ending, os.F_OK):
            return Path(stem + ending)
    return None


def _parse(file: FileBytes) -> _Contents:
    header = _HEADER.match(file.head) if _BEGINS_WITH_TEXT.match(file.head) else None
    fields = {key.lower(): int(value) for key, value in _FIELD.findall(header[0])} if header else {}
    offset = _records_offset(file, header[0]) if header else 0
    count = (file.size - offset) // 8
    version = fields.get(b"version")
    if version is None:
        # Writers disagree on what no version means. The old layout leaves the top of the word empty.
        words = file.read(offset, 2 * min(count, 4096), "<u4")[1::2]
        is_old = np.count_nonzero(words >> sum(_OLD) + 1) <= len(words) // 4
        if not header and not is_old:
            raise FormatError(f"{file.path} has neither a DAT header nor DAT records. Check that it is an event file.")
        version = 0 if not header else 1 if is_old else 2
    if not 0 <= version <= 2:
        raise FormatError(f"{file.path} is DAT version {version}, but only 0 to 2 are known. Save it as version 2.")
    has_size = b"width" in fields and b"height" in fields
    sensor_wh = checked_size(fields[b"width"], fields[b"height"], file.path) if has_size else None
    sensor_wh = sensor_wh if header or not count else ATIS_WH
    return _Contents(version, sensor_wh, _records(file, offset, _NEW if version == 2 else _OLD))


def _records_offset(file: FileBytes, header: bytes) -> int:
    type_and_size = file.head[len(header) : len(header) + 2]
    if type_and_size.startswith(b"%"):
        raise FormatError(f"{file.path} is cut short inside its header. Copy it again from its source.")
    if re.search(rb"^% (evt |format EVT)", header, re.MULTILINE) and type_and_size[1:] != b"\x08":
        raise FormatError(f"{file.path} is a Prophesee RAW file, not DAT. Rename it to end in .raw.")
    if len(type_and_size) == 2 and (type_and_size[0] == _TRIGGER_TYPE or type_and_size[1] != 8):
        raise FormatError(
            f"{file.path} holds records of type {type_and_size[0]} and {type_and_size[1]} bytes, which are not "
            "camera events. Give the recording's _td.dat or _cd.dat file."
        )
    return len(header) + len(type_and_size)


def _records(file: FileBytes, offset: int, layout: _Layout) -> Indexed:
    count, rest = divmod(file.size - offset, 8)

    def rows(start: int, stop: int) -> Columns:
        records = file.read(offset + 8 * start, stop - start, "<u8")
        x, y, p = _unpack(records.view("<u4")[1::2].copy(), *layout)
        return Columns(records.astype(np.uint32), x.astype(np.int16), y.astype(np.int16), p)

    def fill(start: int, out: Events) -> tuple[int, int, int]:
        records = file.read(offset + 8 * start, len(out), "<i8")
        records.flags.writeable = False  # as it is when it comes from memory, so that numba compiles once
        return _compiled_fill()(records, out, *layout)

    return Indexed(count, rows, rest > 0, fill if count >= COMPILED_FROM else None)


def _encode_records(events: Events) -> bytes:
    events = as_events(events)
    x, y = events["x"].astype(np.uint32), events["y"].astype(np.uint32)
    if len(events) and ((x | y).max() >> _NEW.x_bits or events["t"].min() < 0):
        raise FormatError(f"DAT holds x and y from 0 to {2**_NEW.x_bits - 1} and no negative time. Shift the events.")
    records = np.empty((len(events), 2), "<u4")
    records[:, 0] = events["t"]
    records[:, 1] = x | y << _NEW.x_bits | (events["p"] > 0).astype(np.uint32) << sum(_NEW)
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
