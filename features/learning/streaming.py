"""Working on more samples than memory holds: events that are read when needed, and features that are kept on disk."""

import logging
import operator
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_128, xxh3_128_digest

from features.learning.batches import Describe, Rows, describe_batches, map_batches
from ncars_tools.datasets import Dataset
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events, as_events, concatenate
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

log = logging.getLogger(__name__)

VERSION = 1
EVENT_BYTES_IN_MEMORY = 128 << 20
ROW_BYTES_IN_MEMORY = 128 << 20
FOLDER_BYTES = 16 << 30

_BLOCK_BYTES = 4 << 20  # of rows read at once, which then are still in the processor's cache
_KEY_BYTES, _CHECKSUM_BYTES = 16, 8
_SAMPLES_PER_THREAD = 16


class LazySamples(Sequence[Events]):
    """Samples that are read when they are asked for: item `i` is `read(indices[i])`.

    A slice or an array of indices gives another such sequence. With `threaded`, iterating reads ahead on all cores.
    """

    def __init__(self, read: Callable[[int], Events], indices: Any, threaded: bool = False) -> None:
        self._read, self._indices, self._threaded = read, np.asarray(indices, np.intp), threaded

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice) or np.ndim(which):
            return LazySamples(self._read, self._indices[which], self._threaded)
        return self._read(int(self._indices[operator.index(which)]))

    def __iter__(self) -> Iterator[Events]:
        if not self._threaded:
            return map(self._read, self._indices.tolist())
        runs = np.array_split(self._indices, len(self) // _SAMPLES_PER_THREAD + 1)
        return (events for run in ordered_map(lambda run: [*map(self._read, run.tolist())], runs) for events in run)


def dataset_samples(dataset: Dataset) -> LazySamples:
    """A dataset's events. Those read first stay in memory, so a small dataset is read from its files only once."""
    kept: dict[int, Events] = {}
    room = EVENT_BYTES_IN_MEMORY

    def read(index: int) -> Events:
        nonlocal room
        if index not in kept:
            events = dataset[index][0]
            if events.nbytes > room:
                return events
            kept[index], room = events, room - events.nbytes
        return concatenate([kept[index]])  # a copy, in case the caller changes it

    return LazySamples(read, range(len(dataset)), dataset.slow_to_read)


class StoredRows:
    """Rows of features in a file. `rows[which]`, for a slice, a mask or indices, reads those into an array."""

    def __init__(self, file: "_RowFile", offsets: NDArray[np.int64]) -> None:
        self._file, self._offsets = file, offsets
        self.shape = (len(offsets), file.row_length)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: Any) -> Rows:
        return self._file.read(self._offsets[which])


AnyRows = Rows | StoredRows


def row_blocks(rows: AnyRows, indices: NDArray[np.intp] | None = None) -> Iterator[tuple[NDArray[np.intp], Rows]]:
    """Go through those rows, or all, a few megabytes at a time. Yields their indices and a copy of their values."""
    indices = np.arange(len(rows)) if indices is None else indices
    step = max(_BLOCK_BYTES // (4 * rows.shape[1]), 1)
    for start in range(0, len(indices), step):
        yield indices[start : start + step], rows[indices[start : start + step]]


def column_moments(rows: AnyRows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and the variance of each column."""
    origin = rows[:1][0]  # measured from a row, a constant column has a variance of exactly 0
    sums, squares = np.zeros((2, rows.shape[1]))
    for _, block in row_blocks(rows):
        block -= origin
        sums += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    return origin + sums / len(rows), np.maximum(squares / len(rows) - (sums / len(rows)) ** 2, 0)


def feature_rows(
    describe: Describe,
    samples: Sequence[Events],
    row_length: int,
    *,
    name: str,
    folder: Path | None = None,
    keys: Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> AnyRows:
    """What `map_batches` gives, but kept on disk, where a later call finds the rows that it would compute again.

    Args:
        describe, samples, row_length, jobs, scheduler: As for `map_batches`. A row must depend on its sample alone.
        name: Says what `describe` computes, with every setting that changes it.
        folder: Where to keep the rows. By default a small set stays in memory, and a large one goes to `cache_folder`.
        keys: A text for each sample that changes whenever its events do. A sample whose row is stored is then not
            even read. By default the events themselves are the key.
    """
    size = 4 * row_length * len(samples)
    if not size or (folder is None and size <= ROW_BYTES_IN_MEMORY):
        return map_batches(describe, samples, row_length, jobs=jobs, scheduler=scheduler)
    if folder is None:
        folder = cache_folder()
        log.info("Keeping %.1f GB of features in %s, which is safe to delete.", size / 1e9, folder)
    path = folder / f"{xxh3_128(f'{name} {row_length}'.encode()).hexdigest()}.v{VERSION}.rows"
    file = _RowFile(path, row_length)
    # The code behind `name` may have changed since the file was written. One row computed afresh shows that.
    if offset := file.find(_key(keys[0] if keys else samples[0])):
        fresh = map_batches(describe, [samples[0]], row_length)
        if not np.allclose(file.read(np.array([offset])), fresh, atol=1e-5, equal_nan=True):
            file = file.replaced()

    wanted: list[bytes] = []
    offset_of: dict[bytes, int | None] = {}
    waiting: deque[bytes] = deque()

    def missing() -> Iterator[Events]:
        for index, source in enumerate(progress(keys or samples, "Features", unit=" samples", delay=1)):
            wanted.append(key := _key(source))
            if key not in offset_of:
                offset_of[key] = file.find(key)
                if offset_of[key] is None:
                    waiting.append(key)
                    yield samples[index] if keys else source

    for rows in describe_batches(describe, missing(), row_length, jobs=jobs, scheduler=scheduler):
        offset_of.update(file.append([waiting.popleft() for _ in rows], rows))
    return StoredRows(file, np.array([offset_of[key] for key in wanted], np.int64))


def cache_folder() -> Path:
    """Where large sets of features are kept: `NCARS_CACHE`, or else the user's cache folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ncars-tools")
    return Path(os.environ.get("NCARS_CACHE") or usual).expanduser() / "features"


def _key(source: str | Events) -> bytes:
    return xxh3_128_digest(source.encode() if isinstance(source, str) else as_events(source).view(np.uint8).data)


class _RowFile:
    """Records of a key, a row and a checksum of both. They are only ever added, by any number of processes.

    The file is read and not mapped, since mapped pages count as a process's memory.
    """

    def __init__(self, path: Path, row_length: int) -> None:
        self.path, self.row_length = path, row_length
        self._record_bytes = _KEY_BYTES + 4 * row_length + _CHECKSUM_BYTES
        self._position_lock = threading.Lock()
        self._append_lock: AbstractContextManager[Any] = FileLock(path.with_name("rows.lock"))
        self._file: FileIO
        try:
            _make_room(path.parent)
            path.touch()
            self._file = FileIO(path, "r+")
        except OSError as error:
            log.warning("%s cannot be written to (%s), so features are not kept.", path.parent, error.strerror)
            self._file, self._append_lock = tempfile.TemporaryFile(buffering=0), nullcontext()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        starts = range(0, self._file.seek(0, os.SEEK_END) - self._record_bytes + 1, self._record_bytes)
        self._start_of = {self._bytes(start, _KEY_BYTES): start for start in starts}

    def replaced(self) -> "_RowFile":
        self._file.close()
        self.path.unlink(missing_ok=True)
        return _RowFile(self.path, self.row_length)

    def find(self, key: bytes) -> int | None:
        """Where the key's row lies, if it is stored and whole."""
        if key not in self._start_of:
            return None
        record = self._bytes(self._start_of[key], self._record_bytes)
        is_whole = xxh3_64_digest(record[:-_CHECKSUM_BYTES]) == record[-_CHECKSUM_BYTES:]
        return self._start_of[key] + _KEY_BYTES if is_whole else None

    def append(self, keys: list[bytes], rows: Rows) -> dict[bytes, int]:
        """Store rows, and return where each key's lies."""
        contents = (key + row.tobytes() for key, row in zip(keys, rows, strict=True))
        records = memoryview(b"".join(part for content in contents for part in (content, xxh3_64_digest(content))))
        try:
            with self._append_lock:
                end = self._file.seek(0, os.SEEK_END)
                start = self._file.seek(end - end % self._record_bytes)  # over what a killed process left unfinished
                while records:
                    records = records[self._file.write(records) :]
        except OSError as error:
            remedy = "Free some space there, or set NCARS_CACHE to a folder on a larger disk."
            raise DatasetError(f"Features cannot be kept in {self.path.parent}: {error.strerror}. {remedy}") from None
        return {key: start + place * self._record_bytes + _KEY_BYTES for place, key in enumerate(keys)}

    def read(self, offsets: NDArray[np.int64]) -> Rows:
        rows = np.empty((len(offsets), self.row_length), np.float32)
        with self._position_lock:
            for offset, row in zip(offsets.tolist(), rows, strict=True):
                self._file.seek(offset)
                if self._file.readinto(row.data) != row.nbytes:
                    raise DatasetError(f"{self.path} was cut short while in use. Run the command again.")
        return rows

    def _bytes(self, start: int, count: int) -> bytes:
        self._file.seek(start)
        return self._file.read(count)


def _make_room(folder: Path) -> None:
    """Delete the files of rows that were used longest ago, until the rest are within `FOLDER_BYTES`."""
    folder.mkdir(parents=True, exist_ok=True)
    total = 0
    with suppress(FileNotFoundError, PermissionError):  # another process is doing the same, or has the file open
        for path in sorted(folder.glob("*.v*.rows"), key=lambda path: -path.stat().st_mtime):
            if (total := total + path.stat().st_size) > FOLDER_BYTES:
                path.unlink()
