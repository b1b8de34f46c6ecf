"""MATLAB files with the structs of Garrick Orchard's ATIS code: `TD`, and `EM` if there are exposures."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.columns import column_names, indexed_columns
from ncars_tools.streams.source import FileBytes, Indexed, Source

_STRUCTS = ("TD", "EM")


def open_source(file: FileBytes) -> Source:
    path = file.path
    structs = _load_hdf5(path) if file.head.startswith(b"MATLAB 7.3") else _load(path)
    if "TD" not in structs:
        raise FormatError(f"{path} holds no struct TD. Save TD and EM, each with the fields x, y, ts and p.")
    columns = {name: _columns(structs[name], name, path) for name in _STRUCTS if name in structs}
    # MATLAB counts pixels from 1. A file written from Python may not, and then has more zeros than a stray or two.
    zeros = sum(np.count_nonzero(axis == 0) for struct in columns.values() for axis in struct[1:3])
    origin = int(zeros <= 2 + len(columns["TD"][0]) // 100_000)
    events = _indexed(columns["TD"], origin, file)
    crossings = _indexed(columns["EM"], origin, file) if "EM" in columns and len(columns["EM"][0]) else None
    is_32_bit = all(t.dtype == np.uint32 for t, *_ in columns.values())
    return Source("MATLAB", path.stem, (path,), events, None, crossings, clock_bits=32 if is_32_bit else 64)


def _load(path: Path) -> dict[str, Any]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        with path.open("rb") as file:
            return loadmat(file, variable_names=_STRUCTS, simplify_cells=True)
    except (MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
        raise FormatError(f"{path} is cut short, damaged or not a MATLAB file ({error}). Save it again.") from None


def _load_hdf5(path: Path) -> dict[str, Any]:
    from ncars_tools.formats.hdf5 import members, opened

    with opened(path) as file:
        structs = {name: members(group) for name, group in members(file, groups=True).items() if name in _STRUCTS}
        return {
            name: {key: [] if field.attrs.get("MATLAB_empty") else field[()] for key, field in fields.items()}
            for name, fields in structs.items()
        }


def _columns(struct: Any, name: str, path: Path) -> list[NDArray[Any]]:
    fields = column_names(struct) if isinstance(struct, Mapping) else None
    columns = [np.ravel(struct[field]) for field in fields or ()]
    if len({len(column) for column in columns}) != 1 or any(column.dtype.kind not in "biuf" for column in columns):
        raise FormatError(f"{path}: {name} must be a struct whose fields x, y, ts and p are numbers of one length.")
    return columns


def _indexed(columns: list[NDArray[Any]], origin: int, file: FileBytes) -> Indexed:
    def rows(start: int, stop: int) -> list[NDArray[Any]]:
        t, x, y, p = (column[start:stop] for column in columns)
        return [t, x - np.int32(origin), y - np.int32(origin), p]

    return indexed_columns(len(columns[0]), rows, ("t", "x", "y", "p"), file)
