"""A recording's change events and its frames, in HDF5 pieces of two seconds that are each written once.

Piece `n` starts at `n * PIECE_US` on the recording's clock. A piece of events holds `events`, a 64-bit word each (16
bits each of time step, x, y and polarity), and `slots`, the index of the first event of every 10 ms. A time step counts
from the event before, or from the start of the slot. A piece of frames holds JPEG files laid end to end in `jpeg`; one
of no length repeats the frame before it. A piece of version 1 holds both.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Self

import cv2
import h5py
import hdf5plugin
import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.project.checksums import CheckedFolder
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.events import EVENT_DTYPE, Events, time_slice

PIECE_VERSION = 2
PIECE_US = 2_000_000

_SLOT_US = 10_000
_CHUNK_EVENTS = 32_768
_WORDS_AT_ONCE = 8 * _CHUNK_EVENTS  # whole chunks, or HDF5 would compress the last one twice
_COMPRESSION = hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.BITSHUFFLE)  # most of a word's bits are always zero
_JPEG_QUALITY = 85


@dataclass(frozen=True)
class StoredFrame:
    """A frame's picture as JPEG, and a coarse map (0 to 255) of how much of it is missing or old.

    The picture shows the sensor's field of view at any resolution, and was taken at `taken_us`. A frame that has not
    `changed` shows the same picture as the one before it. `reach_png` is empty if the source sees the whole sensor.
    """

    t_us: int
    taken_us: int
    sensor_wh: tuple[int, int]
    jpeg: bytes
    stale: NDArray[np.uint8]
    changed: bool = True
    reach_png: bytes = b""

    @classmethod
    def encode(
        cls,
        t_us: int,
        picture: NDArray[np.uint8],
        stale: NDArray[np.uint8],
        *,
        taken_us: int | None = None,
        sensor_wh: tuple[int, int] | None = None,
        reach: NDArray[np.bool_] | None = None,
    ) -> Self:
        """A frame from a gray or RGB picture. By default it was taken at `t_us`, and has the sensor's size."""
        ordered = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", ordered, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].tobytes()
        png = b"" if reach is None or reach.all() else cv2.imencode(".png", reach.view(np.uint8))[1].tobytes()
        size_wh = sensor_wh or (picture.shape[1], picture.shape[0])
        return cls(t_us, t_us if taken_us is None else taken_us, size_wh, jpeg, stale, reach_png=png)

    def picture(self) -> NDArray[np.uint8]:
        """What a detector should see: gray or RGB, in the source's own resolution."""
        picture = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_UNCHANGED)
        return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)

    def image(self) -> NDArray[np.uint8]:
        """Gray levels, of the sensor's size."""
        image = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        if image.shape[::-1] == self.sensor_wh:
            return image
        method = cv2.INTER_AREA if image.shape[1] > self.sensor_wh[0] else cv2.INTER_LINEAR
        return cv2.resize(image, self.sensor_wh, interpolation=method)

    def reach(self) -> NDArray[np.bool_] | None:
        """Where the source sees anything, of the sensor's size. None means everywhere."""
        if not self.reach_png:
            return None
        return cv2.imdecode(np.frombuffer(self.reach_png, np.uint8), cv2.IMREAD_GRAYSCALE) > 0


class _Pieces:
    """The pieces in a folder. A stretch of time that has none is a silence, since a lost piece keeps its checksum."""

    def __init__(self, folder: CheckedFolder) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        return sorted(int(name.removesuffix(".h5")) for name in self.folder.checksums if name.endswith(".h5"))

    def _holds(self, number: int) -> bool:
        return _file_name(number) in self.folder.checksums

    def _open(self, number: int) -> h5py.File:
        # A piece never changes, and network file systems often refuse HDF5's lock.
        return h5py.File(self.folder.checked(_file_name(number)), locking=False)

    def save(self, number: int, content: io.BytesIO) -> None:
        self.folder.write(_file_name(number), content.getbuffer())


def _new_piece(content: io.BytesIO) -> h5py.File:
    """A piece is built in memory: HDF5 does not recover from a full disk, and a plain write does."""
    # With no chunk cache, compression happens in the write, where the GIL is released.
    file = h5py.File(content, "w", rdcc_nbytes=0)
    file.attrs["version"] = PIECE_VERSION
    return file


def _file_name(number: int) -> str:
    return f"{number:06d}.h5"


class EventPieces(_Pieces):
    def write(self, number: int, chunks: Iterable[Events]) -> None:
        self.save(number, self.encode(number, chunks))

    @staticmethod
    def encode(number: int, chunks: Iterable[Events]) -> io.BytesIO:
        """A piece's content, from time-sorted chunks of events that lie within it.

        They are compressed as they come, since two seconds of a large sensor can be a gigabyte.
        """
        counts, last_us = np.zeros(PIECE_US // _SLOT_US + 1, np.int64), number * PIECE_US
        words, waiting = np.empty(_WORDS_AT_ONCE, np.uint64), 0
        with _new_piece(content := io.BytesIO()) as file:
            stored = file.create_dataset(
                "events", (0,), "u8", maxshape=(None,), chunks=(_CHUNK_EVENTS,), **_COMPRESSION
            )

            def append(count: int) -> None:
                stored.resize((len(stored) + count,))
                stored[len(stored) - count :] = words[:count]

            for chunk in chunks:
                while len(chunk):
                    part, chunk = chunk[: len(words) - waiting], chunk[len(words) - waiting :]
                    last_us = _pack(part, number * PIECE_US, last_us, words[waiting:], counts[1:])
                    waiting = (waiting + len(part)) % len(words)
                    if not waiting:
                        append(len(words))
            append(waiting)
            file["slots"] = counts.cumsum()
        return content

    def events(self, start_us: int, end_us: int) -> Events:
        """The events of a half-open window. Time outside the recording has none."""
        numbers = range(start_us // PIECE_US, (end_us - 1) // PIECE_US + 1)
        parts = [self._slots(number, start_us, end_us) for number in numbers if self._holds(number)]
        events, done = np.empty(sum(len(words) for words, _, _ in parts), EVENT_DTYPE), 0
        for words, slots, first_us in parts:
            _unpack(words, slots, first_us, events[done:])
            done += len(words)
        return time_slice(events, start_us, end_us)

    def _slots(self, number: int, start_us: int, end_us: int) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
        """The words of a piece's slots that a window touches, where each slot begins in them, and the first's time."""
        first = max(start_us - number * PIECE_US, 0) // _SLOT_US
        last = (end_us - 1 - number * PIECE_US) // _SLOT_US
        with self._open(number) as file:
            slots = file["slots"][first : last + 2]
            words = file["events"][slots[0] : slots[-1]]
        return words.view(np.int64), slots - slots[0], number * PIECE_US + first * _SLOT_US


class FramePieces(_Pieces):
    def __init__(self, folder: CheckedFolder, sensor_wh: tuple[int, int]) -> None:
        super().__init__(folder)
        self.sensor_wh = sensor_wh
        self._recent_frames = lru_cache(64)(self._read_frames)

    def write(self, number: int, frames: Sequence[StoredFrame]) -> None:
        with _new_piece(content := io.BytesIO()) as file:
            file["frame_us"] = np.array([frame.t_us for frame in frames], np.int64)
            file["taken_us"] = np.array([frame.taken_us for frame in frames], np.int64)
            file["changed"] = np.array([frame.changed for frame in frames], np.uint8)
            file["stale"] = np.array([frame.stale for frame in frames], np.uint8)
            jpegs = [frame.jpeg if frame.changed or frame is frames[0] else b"" for frame in frames]
            for name, contents in (("jpeg", jpegs), ("reach", [frame.reach_png for frame in frames])):
                file[f"{name}_ends"] = np.cumsum([0, *map(len, contents)])
                file[name] = np.frombuffer(b"".join(contents), np.uint8)
        self.save(number, content)

    def frames(self, number: int) -> list[StoredFrame]:
        """The frames of a piece."""
        return self._recent_frames(number) if self._holds(number) else []

    def nearest(self, t_us: int) -> StoredFrame | None:
        """The frame nearest to `t_us`, if there is one within half a period."""
        nearest_us = (t_us + FRAME_PERIOD_US // 2) // FRAME_PERIOD_US * FRAME_PERIOD_US
        return next((frame for frame in self.frames(nearest_us // PIECE_US) if frame.t_us == nearest_us), None)

    def span_us(self) -> list[int]:
        """The instants of the first and the last frame, or nothing if there is none."""
        numbers = [number for number in self.numbers()[:1] + self.numbers()[-1:] if self.frames(number)]
        return [self.frames(numbers[0])[0].t_us, self.frames(numbers[-1])[-1].t_us] if numbers else []

    def _read_frames(self, number: int) -> list[StoredFrame]:
        with self._open(number) as file:
            times, changed, stale = file["frame_us"][:].tolist(), file["changed"][:].tolist(), file["stale"][:]
            jpegs = _split_files(file, "jpeg")
            if file.attrs["version"] == 1:
                taken, reaches = times, [b""] * len(times)
            else:
                taken, reaches = file["taken_us"][:].tolist(), _split_files(file, "reach")
        for place in range(1, len(jpegs)):
            jpegs[place] = jpegs[place] or jpegs[place - 1]
        columns = zip(times, taken, jpegs, stale, map(bool, changed), reaches, strict=True)
        return [StoredFrame(t_us, taken_us, self.sensor_wh, *rest) for t_us, taken_us, *rest in columns]


def _split_files(file: h5py.File, name: str) -> list[bytes]:
    content = file[name][:].tobytes()
    return [content[start:end] for start, end in pairwise(file[f"{name}_ends"][:].tolist())]


@njit(cache=True, nogil=True)
def _pack(events: Events, start_us: int, last_us: int, words: NDArray[np.uint64], counts: NDArray[np.int64]) -> int:
    for i, event in enumerate(events):
        slot = (event["t"] - start_us) // _SLOT_US
        step = event["t"] - max(last_us, start_us + slot * _SLOT_US)
        words[i] = step | np.int64(event["x"]) << 16 | np.int64(event["y"]) << 32 | np.int64(event["p"]) << 48
        counts[slot] += 1
        last_us = event["t"]
    return last_us


@njit(cache=True, nogil=True)
def _unpack(words: NDArray[np.int64], slots: NDArray[np.int64], start_us: int, events: Events) -> None:
    for slot in range(len(slots) - 1):
        t = start_us + slot * _SLOT_US
        for i in range(slots[slot], slots[slot + 1]):
            word, event = words[i], events[i]
            t += word & 0xFFFF
            event["t"], event["x"], event["y"], event["p"] = t, word >> 16 & 0xFFFF, word >> 32 & 0xFFFF, word >> 48
