"""What the module of a format provides: its records as they are stored, and what its header says of them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import Events

CHUNK = 1 << 18
CUT_SHORT = "cut short"

Size = tuple[int, int]
Frames = Callable[[], Iterator[tuple[int, NDArray[np.uint8]]]]

_HEAD_BYTES = 1 << 20


class Columns(NamedTuple):
    """Records in file order: integer microseconds, pixels from the top left, and `p` positive for brighter."""

    t: NDArray[Any]
    x: NDArray[Any]
    y: NDArray[Any]
    p: NDArray[Any]

    def take(self, which: slice | NDArray[Any]) -> "Columns":
        return Columns(*(column[which] for column in self))


class Table(NamedTuple):
    """Records that can be read in any order, and so on several threads."""

    length: int
    rows: Callable[[int, int], Columns]
    cut_short: bool = False
    # A shortcut for `rows`: fill an event array with the records from some index on, and return their largest step in
    # time (one back counts as huge), their width and their height.
    fill: Callable[[int, Events], tuple[int, int, int]] | None = None

    @classmethod
    def of(cls, columns: Columns, cut_short: bool = False) -> "Table":
        return cls(len(columns.t), lambda start, stop: columns.take(slice(start, stop)), cut_short)


# Records that must be read in order. Yields packets of any size, each with the share of the file read so far, and
# adds what it has to leave out to the counter.
Packets = Callable[[Counter[str]], Iterator[tuple[Columns, float]]]


@dataclass(frozen=True)
class Source:
    format: str
    name: str
    files: tuple[Path, ...]
    events: Table | Packets
    sensor_wh: Size | None = None
    crossings: Table | Packets | None = None
    frames: Frames | None = None
    clock_bits: int = 64


class FileBytes:
    """The bytes of a file on disk or, given `data`, in memory. A small file is read only once."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        self.on_disk = data is None
        if data is None:
            with path.open("rb", buffering=0) as file:
                self.size = os.fstat(file.fileno()).st_size
                self.head = file.read(min(self.size, _HEAD_BYTES))
        else:
            self.size, self.head = len(data), data

    def read(self, offset: int, count: int, dtype: Any = np.uint8) -> NDArray[Any]:
        """`count` items that begin `offset` bytes into the file."""
        if offset + count * np.dtype(dtype).itemsize <= len(self.head):
            return np.frombuffer(self.head, dtype, count, offset)
        items = np.empty(count, dtype)
        with self.path.open("rb") as file:
            file.seek(offset)
            if file.readinto(items.view(np.uint8).data) != items.nbytes:
                raise FormatError(f"{self.path} became shorter while it was read. Wait until it is complete.")
        return items

    def records(self, offset: int, dtype: Any, dropped: Counter[str]) -> Iterator[tuple[NDArray[Any], float]]:
        """The fixed-size records from `offset` to the end, in chunks, each with the share read so far."""
        size = np.dtype(dtype).itemsize
        count, rest = divmod(self.size - offset, size)
        for start in range(0, count, CHUNK):
            stop = min(start + CHUNK, count)
            yield self.read(offset + start * size, stop - start, dtype), stop / count
        dropped[CUT_SHORT] += rest > 0
