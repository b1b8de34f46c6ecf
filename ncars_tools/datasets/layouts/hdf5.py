"""The hdf5 layout: one compressed file in which sample `i` is `events[offsets[i]:offsets[i + 1]]`.

Beside those two it has `labels`, the columns of samples.csv under `samples/`, and the description as an attribute.
"""

import io
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

from ncars_tools.datasets.catalog import SPLITS, Catalog, Description, PerProcess, Row
from ncars_tools.datasets.manifest import columns_of
from ncars_tools.errors import DatasetError
from ncars_tools.events import EVENT_DTYPE, Events, concatenate

# Half an average N-CARS sample: a read unpacks little that it does not need, and the chunks still pack well.
_CHUNK_EVENTS = 2048
_BLOCK_EVENTS = 128 * _CHUNK_EVENTS
_PACKING = hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.BITSHUFFLE)
_EVENT_TYPE = h5py.h5t.py_create(EVENT_DTYPE)
_MEMBERS = {"events", "offsets", "labels", "samples", "files"}
_MAX_SAMPLES = 20_000_000
_MAX_SAMPLE_EVENTS = 500_000_000


def read_hdf5(path: Path) -> Catalog:
    with reading(path), open_file(path) as file:
        description = Description.from_json(file.attrs.get("description", "null"), path)
        if description is None:
            raise DatasetError(f"{path} is HDF5, but not a dataset that ncars-tools wrote. `ncars info` reads events.")
        if max(column.size for column in (file["offsets"], *file["samples"].values())) > _MAX_SAMPLES:
            raise ValueError("it claims too many samples")
        offsets = file["offsets"][:].astype(np.int64)
        columns = {name: map(_decode, column[:].tolist()) for name, column in file["samples"].items()}
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        counts = np.diff(offsets)
        if (
            file["events"].dtype != EVENT_DTYPE
            or len(counts) != len(rows)
            or not 0 <= counts.min() <= counts.max() <= _MAX_SAMPLE_EVENTS
            or (offsets[0], offsets[-1]) != (0, len(file["events"]))
            or not all(row["label"] in description.classes and row["split"] in SPLITS for row in rows)
            or not {"path", "group"} <= columns.keys()
        ):
            raise ValueError("its tables disagree")
    return Catalog(description, rows, _Reader(path, PerProcess(_OpenEvents, path), offsets))


def write_hdf5(path: Path, catalog: Catalog, samples: Iterable[Events]) -> None:
    """Write the catalogue with these as its samples. Its rows are read only after the last of them."""
    with _writing(path, "w") as (file, disk):
        events = file.create_dataset(
            "events", (0,), EVENT_DTYPE, maxshape=(None,), chunks=(_CHUNK_EVENTS,), fletcher32=True, **_PACKING
        )
        offsets = [0]
        for block in _blocks(samples, offsets):
            events.resize((len(events) + len(block),))
            events[len(events) - len(block) :] = block
            disk.check()
        label_of = {name: label for label, name in enumerate(catalog.description.classes)}
        file.attrs["description"] = np.bytes_(catalog.description.to_json())
        _write_column(file, "offsets", np.array(offsets, np.int64))
        _write_column(file, "labels", np.array([label_of[row["label"]] for row in catalog.rows], np.int32))
        _write_rows(file.create_group("samples", track_order=True), catalog.rows)


def attach_files(path: Path, files: dict[str, bytes]) -> None:
    """Keep under `files/` what would lie beside the dataset if it were a folder."""
    with _writing(path, "r+") as (file, _):
        group = file.create_group("files")  # one made by the way would record the time
        for name, content in files.items():
            group[name] = np.frombuffer(content, np.uint8)


def is_as_written(path: Path) -> bool:
    """Whether this is a dataset of ours to which nothing has been added."""
    try:
        with open_file(path) as file:
            ours = Description.from_json(file.attrs.get("description", "null"), path) is not None
            return ours and set(file) <= _MEMBERS and len(file.attrs) == 1
    except (OSError, DatasetError):
        return False


def open_file(path: Path) -> h5py.File:
    # No lock, which network file systems often refuse. No chunk cache, which only slows shuffled reading.
    return h5py.File(path, locking=False, rdcc_nbytes=0)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what h5py raises on a bad file into a message."""
    try:
        yield
    except (DatasetError, PermissionError):
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> DatasetError:
    return DatasetError(f"{path} is damaged or incomplete: {error}. Copy it or write it again.")


class _OpenEvents:
    """Reads through h5py's low-level calls, since slicing a compound dataset costs as much as unpacking it.

    The selections are made once: a Ctrl-C that comes while h5py disposes of one is lost.
    """

    def __init__(self, path: Path) -> None:
        self._events = open_file(path)["events"].id
        self._in_file, self._in_memory = self._events.get_space(), self._events.get_space()
        self._lock = threading.Lock()

    def read(self, start: int, end: int) -> Events:
        events = np.empty(end - start, EVENT_DTYPE)
        with self._lock:
            self._in_file.select_hyperslab((start,), events.shape)
            self._in_memory.set_extent_simple(events.shape)
            self._events.read(self._in_memory, self._in_file, events, _EVENT_TYPE)
        return events


@dataclass(frozen=True)
class _Reader:
    path: Path
    events: PerProcess[_OpenEvents]
    offsets: NDArray[np.int64]

    def __call__(self, index: int) -> Events:
        try:
            return self.events.get().read(*self.offsets[index : index + 2].tolist())
        except OSError as error:
            raise _damaged(self.path, error) from None


def _blocks(samples: Iterable[Events], offsets: list[int]) -> Iterator[Events]:
    """Join the samples into whole chunks, so that none is packed twice, and note where each sample ends."""
    pending: list[Events] = []
    written = 0
    for events in samples:
        pending.append(events)
        offsets.append(offsets[-1] + len(events))
        if offsets[-1] - written >= _BLOCK_EVENTS:
            joined = concatenate(pending)
            whole = len(joined) - len(joined) % _CHUNK_EVENTS
            yield joined[:whole]
            pending, written = [joined[whole:]], written + whole
    yield concatenate(pending)


def _write_rows(group: h5py.Group, rows: list[Row]) -> None:
    for name in columns_of(rows):
        cells = np.array([row.get(name, "").encode("utf-8", "surrogateescape") for row in rows])
        # A column that a user added to samples.csv may have any name, but HDF5 takes some for paths.
        _write_column(group, name.replace("/", "_") if name.strip(".") else f"_{name}", cells)


def _write_column(group: h5py.Group, name: str, values: NDArray[Any]) -> None:
    group.create_dataset(name, data=values, compression="gzip", compression_opts=1, fletcher32=True)


def _decode(cell: bytes) -> str:
    return cell.decode("utf-8", "surrogateescape")


class _Disk(io.FileIO):
    """Hides a failed write from HDF5, which cannot close a file after one and may crash, until `check` raises it.

    Ctrl-C waits likewise, since HDF5 would take it for a failed write if it came during one.
    """

    error: BaseException | None = None

    def interrupt(self, *_: Any) -> None:
        self.error = KeyboardInterrupt()

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error


@contextmanager
def _writing(path: Path, mode: str) -> Iterator[tuple[h5py.File, _Disk]]:
    with _Disk(path, "w+" if mode == "w" else mode) as disk:
        is_interruptible = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        try:
            if is_interruptible:
                signal.signal(signal.SIGINT, disk.interrupt)
            # From HDF5 1.10 on, the file's own structure has checksums too.
            with h5py.File(disk, mode, libver=("v110", "v110"), rdcc_nbytes=0) as file:
                yield file, disk
        finally:
            if is_interruptible:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            disk.check()
