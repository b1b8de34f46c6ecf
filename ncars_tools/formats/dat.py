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
from ncars_tools.events import Events
from ncars_tools.formats.dat_records import NEW, OLD, encode_records, record_table
from ncars_tools.streams.sensor import ATIS_WH, checked_size
from ncars_tools.streams.source import FileBytes, Size, Source, Table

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


def encode_dat(events: Events, sensor_wh: Size | None = None) -> bytes:
    """A version 2 file: a sample as in the N-CARS release or, given the sensor's size, a recording.

    Times are written as they are, modulo 2**32.
    """
    return (_RECORDING_HEADER % tuple(sensor_wh) if sensor_wh else _SAMPLE_HEADER) + encode_records(events)


@contextmanager
def dat_writer(path: Path, sensor_wh: Size) -> Iterator[Callable[[Events], object]]:
    """Yield a function that appends events to a recording, which appears once the block ends without error."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(_RECORDING_HEADER % tuple(sensor_wh))
        yield lambda events: file.write(encode_records(events))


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
        is_old = np.count_nonzero(words >> sum(OLD) + 1) <= len(words) // 4
        if not header and not is_old:
            raise FormatError(f"{file.path} has neither a DAT header nor DAT records. Check that it is an event file.")
        version = 0 if not header else 1 if is_old else 2
    if not 0 <= version <= 2:
        raise FormatError(f"{file.path} is DAT version {version}, but only 0 to 2 are known. Save it as version 2.")
    has_size = b"width" in fields and b"height" in fields
    sensor_wh = checked_size(fields[b"width"], fields[b"height"], file.path) if has_size else None
    sensor_wh = sensor_wh if header or not count else ATIS_WH
    return _Contents(version, sensor_wh, record_table(file, offset, NEW if version == 2 else OLD))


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
