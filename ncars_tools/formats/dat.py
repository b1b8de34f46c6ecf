"""Prophesee and Chronocam DAT, versions 0 to 2. An ATIS recording is a pair, `NAME_td.dat` and `NAME_aps.dat`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.events import Events, as_events
from ncars_tools.formats.event_file import EventFile
from ncars_tools.formats.sensor import ATIS_WH, checked_size
from ncars_tools.formats.source import Columns, FileBytes, Size, Source, Table

# That of the N-CARS release. Its date is kept, so that the same events always give the same bytes.
_RELEASE_HEADER = b"% Data file containing N9Chronocam7Event2dE events.\n% Version 2\n% Date 2017-10-31 11:29:21\n"
_TYPE_AND_SIZE = b"\x00\x08"
_TRIGGER_TYPE = 14

_EXPOSURE_ROLE = {"td": "aps", "cd": "em"}
_CHANGE_ROLE = {exposure: change for change, exposure in _EXPOSURE_ROLE.items()}
_NAME = re.compile(r"(.*?)(?:_(td|cd|aps|em))?(?:\.dat)?", re.IGNORECASE | re.DOTALL)

# A file with no header may begin with "%" by chance, but its first record always holds a zero byte.
_BEGINS_WITH_TEXT = re.compile(rb"%[^\x00-\x08]{7}")
_HEADER = re.compile(rb"(?:%[^\n]*\n)*")
_FIELD = re.compile(rb"^%[ \t]*(version|width|height)[ \t:=]+(-?\d{1,30})", re.IGNORECASE | re.MULTILINE)


class _Layout(NamedTuple):
    """Widths of the fields in a record's second word. The polarity bit follows them."""

    x_bits: int
    y_bits: int


_OLD, _NEW = _Layout(9, 8), _Layout(14, 14)


class _Contents(NamedTuple):
    version: int
    sensor_wh: Size | None
    table: Table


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


def decode_dat(data: bytes, name: str = "DAT data") -> Events:
    """The cleaned events of a DAT file in memory. `name` is for messages."""
    return EventFile(open_source(FileBytes(Path(name), data))).read()


def encode_dat(events: Events, sensor_wh: Size | None = None) -> bytes:
    """A version 2 file as in the N-CARS release, which states no size. Times are written as they are, modulo 2**32."""
    return _header(sensor_wh) + _records(events)


@contextmanager
def dat_writer(path: Path, sensor_wh: Size | None = None) -> Iterator[Callable[[Events], object]]:
    """Yield a function that appends events to a version 2 file, which appears once the block ends without error."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(_header(sensor_wh))
        yield lambda events: file.write(_records(events))


def _header(sensor_wh: Size | None) -> bytes:
    size = b"%% Width %d\n%% Height %d\n" % tuple(sensor_wh) if sensor_wh else b""
    return _RELEASE_HEADER + size + _TYPE_AND_SIZE


def _records(events: Events) -> bytes:
    events = as_events(events)
    x, y = events["x"].astype(np.uint32), events["y"].astype(np.uint32)
    if len(events) and ((x | y).max() >> _NEW.x_bits or events["t"].min() < 0):
        raise FormatError(f"DAT holds x and y from 0 to {2**_NEW.x_bits - 1} and no negative time. Shift the events.")
    records = np.empty((len(events), 2), "<u4")
    records[:, 0] = events["t"]
    records[:, 1] = x | y << _NEW.x_bits | (events["p"] > 0).astype(np.uint32) << sum(_NEW)
    return records.tobytes()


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
    count, rest = divmod(file.size - offset, 8)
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
    x_bits, y_bits = _NEW if version == 2 else _OLD

    def rows(start: int, stop: int) -> Columns:
        records = file.read(offset + 8 * start, stop - start, "<u8")
        t, word = records.astype(np.uint32), records.view("<u4")[1::2].copy()
        x = word.astype(np.uint16)
        x &= (1 << x_bits) - 1
        word >>= x_bits
        y = word.astype(np.uint16)
        p = (y & 1 << y_bits).astype(bool)
        y &= (1 << y_bits) - 1
        return Columns(t, x, y, p)

    has_size = b"width" in fields and b"height" in fields
    sensor_wh = checked_size(fields[b"width"], fields[b"height"], file.path) if has_size else None
    sensor_wh = sensor_wh if header or not count else ATIS_WH
    return _Contents(version, sensor_wh, Table(count, rows, rest > 0))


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
