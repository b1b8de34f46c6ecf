"""A drive's change events and gray frames, in HDF5 pieces of two seconds that are each written once.

A piece holds `events`, a 64-bit word each (16 bits each of time step, x, y and polarity), and `slots`, the index of
the first event of every 10 ms. A time step counts from the event before, or from the start of the slot. The frames
are JPEG files laid end to end in `jpeg`; one of no length repeats the frame before it.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Self

import cv2
import h5py
import hdf5plugin
import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.settings import FRAME_PERIOD_US
from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ProjectError
from ncars_tools.events import EVENT_DTYPE, Events, time_slice

PIECE_VERSION = 1
PIECE_US = 2_000_000

_SLOT_US = 10_000
_CHUNK_EVENTS = 32_768
_COMPRESSION = hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.BITSHUFFLE)  # most of a word's bits are always zero
_JPEG_QUALITY = 85
_FRAME_ARRAYS = ("frame_us", "changed", "jpeg_ends", "jpeg", "stale")


@dataclass(frozen=True)
class StoredFrame:
    """A gray frame as JPEG, and a coarse map (0 to 255) of how much of it is missing or old.

    A frame that has not `changed` shows the same picture as the one before it.
    """

    t_us: int
    jpeg: bytes
    stale: NDArray[np.uint8]
    changed: bool = True

    @classmethod
    def encode(cls, t_us: int, image: NDArray[np.uint8], stale: NDArray[np.uint8], changed: bool = True) -> Self:
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].tobytes()
        return cls(t_us, jpeg, stale, changed)

    def image(self) -> NDArray[np.uint8]:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


class Pieces:
    """The pieces in a folder. Piece `n` starts at `n * PIECE_US` on the recording's clock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._recent_frames = lru_cache(64)(self._read_frames)

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06d}.h5"

    def write(self, number: int, chunks: Sequence[Events], frames: Sequence[StoredFrame]) -> None:
        """Write a piece from time-sorted chunks of events that lie within it."""
        words = np.empty(sum(map(len, chunks)), np.uint64)
        counts = np.zeros(PIECE_US // _SLOT_US + 1, np.int64)
        done, last_us = 0, number * PIECE_US
        for chunk in chunks:
            last_us = _pack(chunk, number * PIECE_US, last_us, words[done:], counts[1:])
            done += len(chunk)
        jpegs = [frame.jpeg if frame.changed or frame is frames[0] else b"" for frame in frames]
        # Built in memory: HDF5 does not recover from a full disk, and a plain write does.
        content = io.BytesIO()
        # With no chunk cache, compression happens in the write, where the GIL is released.
        with h5py.File(content, "w", rdcc_nbytes=0) as file:
            file.attrs["version"] = PIECE_VERSION
            packing = {"chunks": (min(done, _CHUNK_EVENTS),), **_COMPRESSION} if done else {}
            file.create_dataset("events", data=words, **packing)
            file["slots"] = counts.cumsum()
            file["frame_us"] = np.array([frame.t_us for frame in frames], np.int64)
            file["changed"] = np.array([frame.changed for frame in frames], np.uint8)
            file["jpeg_ends"] = np.cumsum([0, *map(len, jpegs)])
            file["jpeg"] = np.frombuffer(b"".join(jpegs), np.uint8)
            file["stale"] = np.array([frame.stale for frame in frames], np.uint8)
        with atomic_file(self.path(number)) as partial:
            partial.write_bytes(content.getbuffer())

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

    def frames(self, number: int) -> list[StoredFrame]:
        """The frames of a piece."""
        return self._recent_frames(number) if self._holds(number) else []

    def stored_frame(self, t_us: int) -> StoredFrame | None:
        """The frame nearest to `t_us`, if there is one within half a period."""
        nearest_us = (t_us + FRAME_PERIOD_US // 2) // FRAME_PERIOD_US * FRAME_PERIOD_US
        return next((frame for frame in self.frames(nearest_us // PIECE_US) if frame.t_us == nearest_us), None)

    def frame(self, t_us: int) -> NDArray[np.uint8] | None:
        stored = self.stored_frame(t_us)
        return stored.image() if stored else None

    def numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("[!.]*.h5"))

    def finish(self) -> None:
        """List the pieces, so that one that goes missing is not taken for a silence."""
        with atomic_file(self.folder / "pieces.txt") as partial:
            partial.write_text("".join(f"{number}\n" for number in self.numbers()), "ascii")

    def _holds(self, number: int) -> bool:
        return self.path(number).exists() or str(number) in (self.folder / "pieces.txt").read_text("ascii").split()

    def _read_frames(self, number: int) -> list[StoredFrame]:
        with self._open(number) as file:
            times, changed, ends, jpeg, stale = (file[name][:] for name in _FRAME_ARRAYS)
        files = [jpeg[start:end].tobytes() for start, end in pairwise(ends)]
        for place in range(1, len(files)):
            files[place] = files[place] or files[place - 1]
        return [StoredFrame(*frame) for frame in zip(times.tolist(), files, stale, map(bool, changed), strict=True)]

    @contextmanager
    def _open(self, number: int) -> Iterator[h5py.File]:
        try:
            # A piece never changes, and network file systems often refuse HDF5's lock.
            with h5py.File(self.path(number), locking=False) as file:
                yield file
        except (OSError, KeyError) as error:
            raise ProjectError(f"{self.path(number)} is missing or damaged. Restore it from a copy.") from error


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
