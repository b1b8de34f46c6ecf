"""NumPy .npz files, alone or as the numbered parts of one recording.

A file holds the arrays t, x, y and p, or one array of events. They are read a chunk at a time, which `numpy.load`
cannot do.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.npy import BAD_HEADER, read_header
from ncars_tools.streams.columns import PROBE_ROWS, Arrays, array_columns, array_titles, column_names, find_meaning
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import CHUNK, Columns, FileBytes, Indexed, Size, Source

_UNNAMED = ["arr_0", "arr_1", "arr_2", "arr_3"]  # what `numpy.savez` calls arrays that are given no names


class _Array(NamedTuple):
    """An array in the archive, with its stream at the first element."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype[Any]

    def read(self, count: int) -> NDArray[Any]:
        return np.frombuffer(self.stream.read(count * self.dtype.itemsize), self.dtype, count)


class _Contents(NamedTuple):
    titles: Sequence[str]
    length: int
    chunks: Iterator[Arrays]
    sensor_wh: Size | None


def open_source(file: FileBytes, parts: Sequence[Path] = ()) -> Source:
    """`parts` are all the files of a recording in a folder, in order, of which `file` is the first."""

    def opened(number: int) -> Any:
        return _contents(parts[number].open("rb") if number else file.open(), parts[number] if number else file.path)

    count = len(parts) or 1
    pieces: list[Arrays] = []
    for number in range(count):
        with opened(number) as contents:
            pieces.append(next(contents.chunks))
        if (rows := sum(len(piece[0]) for piece in pieces)) >= PROBE_ROWS:
            break
    share = len(pieces) / count * min(CHUNK / max(contents.length, 1), 1)
    probe = [np.concatenate(column) for column in zip(*pieces, strict=True)]
    meaning = find_meaning(
        [column[:PROBE_ROWS] for column in probe], contents.titles, share * min(PROBE_ROWS / max(rows, 1), 1), file
    )

    def packets(_: Counter[str]) -> Iterator[tuple[Columns, float]]:
        middle_us = None
        for number in range(count):
            with opened(number) as part:
                for place, chunk in enumerate(part.chunks):
                    columns = meaning(chunk)
                    if not len(columns.t):
                        continue
                    if not place and middle_us is not None and np.median(columns.t[:9]) < middle_us:
                        raise FormatError(
                            f"{parts[number]} begins before the file before it ends, so the folder is not one "
                            "recording in parts. Name the files themselves."
                        )
                    middle_us = columns.t[len(columns.t) // 2]
                    yield columns, (number + min((place + 1) * CHUNK / part.length, 1)) / count

    folder = file.path.parent if parts else None
    events = Indexed.of(meaning(probe)) if count == 1 and contents.length <= CHUNK else packets
    name = folder.resolve().name if folder else file.path.stem
    return Source("NumPy .npz", name, tuple(parts) or (file.path,), events, contents.sensor_wh, folder=folder)


@contextmanager
def _contents(stream: IO[bytes], path: Path) -> Iterator[_Contents]:
    try:
        with stream, ZipFile(stream) as archive, ExitStack() as streams:
            yield _find_events(archive, streams, path)
    except FormatError:
        raise
    except (BadZipFile, EOFError, zlib.error, *BAD_HEADER) as error:
        raise FormatError(
            f"{path} is cut short, damaged or not plain NumPy arrays ({error}). Save it again with numpy.savez."
        ) from None


def _find_events(archive: ZipFile, streams: ExitStack, path: Path) -> _Contents:
    def array(name: str) -> _Array:
        stream = streams.enter_context(archive.open(f"{name}.npy"))
        return _Array(stream, *read_header(stream))

    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    size = None
    if "width" in names and "height" in names:
        size = checked_size(array("width").read(1)[0], array("height").read(1)[0], path)
    titles: Sequence[str] = column_names(names) or ()
    if titles or names == _UNNAMED:
        columns = [array(name) for name in titles or names]
        length = prod(columns[0].shape)
        if any(prod(column.shape) != length for column in columns):
            raise FormatError(f"{path}: t, x, y and p differ in length. Save them again.")
        return _Contents(titles, length, ([column.read(rows) for column in columns] for rows in _counts(length)), size)

    name = next((name for name in names if "event" in name.lower() or len(names) == 1), None)
    if name is None:
        raise FormatError(
            f"{path} holds {', '.join(names) or 'no arrays'}. Events need t, x, y and p, or one named events."
        )
    table = array(name)
    if len(table.shape) == 2 and table.shape[0] == 4 < table.shape[1]:
        table = table._replace(shape=table.shape[::-1], is_by_column=not table.is_by_column)
    titles = array_titles(table.dtype, table.shape, path)
    length, width = table.shape[0], table.shape[1:]
    if not table.is_by_column:
        tables = (table.read(rows * prod(width)).reshape(rows, *width) for rows in _counts(length))
        return _Contents(titles, length, map(array_columns, tables), size)
    columns = [array(name) for _ in range(width[0])]
    for place, column in enumerate(columns):
        column.stream.seek(place * length * column.dtype.itemsize, 1)
    return _Contents(titles, length, ([column.read(rows) for column in columns] for rows in _counts(length)), size)


def _counts(length: int) -> Iterator[int]:
    """The rows of each chunk. An empty array has one chunk too, which shows its columns."""
    return (min(CHUNK, length - start) for start in range(0, length or 1, CHUNK))
