"""What the module of a format provides: its records as they are stored, and what its header says of them."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import Events

CHUNK = 1 << 18
JUMP_US = 100_000  # a step in time, either way, beyond which the clock is examined
CUT_SHORT = "cut short"
DAMAGED = "damaged packet"

Size = tuple[int, int]
# The time and the pixels of each frame, as they are stored: of any depth, and gray or in OpenCV's order of colours.
Frames = Callable[[], Iterator[tuple[int, NDArray[Any]]]]

_HEAD_BYTES = 1 << 20


class Columns(NamedTuple):
    """Records in file order: integer microseconds, pixels from the top left, and `p` positive for brighter."""

    t: NDArray[Any]
    x: NDArray[Any]
    y: NDArray[Any]
    p: NDArray[Any]

    def take(self, which: slice | NDArray[Any]) -> "Columns":
        return Columns(*(column[which] for column in self))


class Block(NamedTuple):
    """Events as stored, and the two facts that let cleaning pass over a sound block without reading it again."""

    events: Events
    steady: bool  # in order, with no step in time beyond `JUMP_US`
    extent_wh: Size  # negative coordinates count as very large
    progress: float


class Indexed(NamedTuple):
    """Records that can be read in any order, and so on several threads."""

    length: int
    rows: Callable[[int, int], Columns]
    cut_short: bool = False
    # A shortcut for `rows`: fill an event array with the records from some index on, and return their largest step in
    # time (one back counts as huge), their width and their height.
    fill: Callable[[int, Events], tuple[int, int, int]] | None = None

    @classmethod
    def of(cls, columns: Columns, cut_short: bool = False) -> "Indexed":
        return cls(len(columns.t), lambda start, stop: columns.take(slice(start, stop)), cut_short)


# Records that must be read in order. Yields packets of any size, each with the share of the file read so far, and
# adds what it has to leave out to the counter. A compiled decoder yields finished blocks instead.
Packets = Callable[[Counter[str]], Iterator[tuple[Columns, float]] | Iterator[Block]]


@dataclass(frozen=True)
class Source:
    format: str
    name: str
    files: tuple[Path, ...]
    events: Indexed | Packets
    sensor_wh: Size | None = None
    crossings: Indexed | Packets | None = None
    frames: Frames | None = None
    clock_bits: int = 64
    folder: Path | None = None  # of a recording that is a folder of parts
    is_whole_sensor: bool = False  # the events are no crop, though the file does not state their sensor's size
    clock_shift_us: int | None = None  # the time that the recorder's own tools call zero


class FileBytes:
    """The bytes of a file on disk or, given `data`, in memory, with the user's choices of how to read them.

    A small file is read only once. A format adds to `notes` a sentence for each thing that it has to assume.
    """

    def __init__(
        self, path: Path, data: bytes | None = None, time_unit: str | None = None, camera: str | None = None
    ) -> None:
        self.path, self.time_unit, self.camera = path, time_unit, camera
        self.on_disk = data is None
        self.notes: list[str] = []
        self.cameras: list[str] = []
        self.unit_varies = False  # whether the format leaves the unit of time open
        if data is None:
            with path.open("rb", buffering=0) as file:
                self.size = os.fstat(file.fileno()).st_size
                self.head = file.read(min(self.size, _HEAD_BYTES))
        else:
            self.size, self.head = len(data), data

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.head) if len(self.head) == self.size else self.path.open("rb")

    def choose_camera(self, names: Sequence[str]) -> int:
        """Which of the file's cameras to read: that asked for by name, part of a name or number, or else the first."""
        self.cameras = list(names)
        if self.camera is None:
            chosen = next((place for place, name in enumerate(names) if "left" in name.lower()), 0)
            if len(names) > 1:
                self.notes.append(
                    f"it holds {len(names)} cameras ({', '.join(names)}), and {names[chosen]} is read. "
                    "Choose another with --camera."
                )
        else:
            wanted = self.camera.strip("/").lower()
            places = (
                [place for place, name in enumerate(names) if name.strip("/").lower() == wanted]
                or [place for place in range(len(names)) if str(place) == wanted]
                or [place for place, name in enumerate(names) if wanted in name.lower()]
            )
            if len(places) != 1:
                raise FormatError(f"{self.path}: --camera {self.camera} must name one of {', '.join(names)}.")
            chosen = places[0]
        self.camera = names[chosen]
        return chosen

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
