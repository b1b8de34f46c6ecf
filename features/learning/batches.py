"""Samples made ready for compiled code: checked, packed into batches, and placed on a canvas."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.learning import parameters
from ncars_tools.errors import DatasetError, FormatError
from ncars_tools.events import Events, as_events, concatenate
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

Rows = NDArray[np.float32]

_BATCH_SAMPLES = 64
_BATCH_EVENTS = 1 << 19
_SHOW_PROGRESS_AFTER_S = 1


class Batch(NamedTuple):
    """Time-sorted samples end to end: sample i is `events[offsets[i] : offsets[i + 1]]`. `sizes` are their extents."""

    events: Events
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]

    def copy(self) -> "Batch":
        return self._replace(events=concatenate([self.events]))


Describe = Callable[[Batch, Rows], None]


def pack(samples: Sequence[Events]) -> Batch:
    """A copy of the samples as one batch. Negative coordinates are refused."""
    dtype = getattr(samples[0], "dtype", None) if len(samples) else None
    if dtype is not None and dtype.names and all(_is_column_of(sample, dtype) for sample in samples):
        record = np.dtype((np.void, dtype.itemsize))  # another library's layout is converted once, not once a sample
        events = as_events(np.concatenate([sample.view(record) for sample in samples]).view(dtype))
    else:
        events = concatenate(as_events(sample) for sample in samples)
    offsets = np.cumsum([0, *map(len, samples)], dtype=np.int64)
    sizes, lowest, unsorted = _survey(events, offsets)
    if lowest < 0:
        raise DatasetError(f"A sample has an event at coordinate {lowest}. Coordinates count from 0 at the top left.")
    for index in np.flatnonzero(unsorted):
        sample = events[offsets[index] : offsets[index + 1]]
        sample[:] = sample[np.argsort(sample["t"], kind="stable")]
    return Batch(events, offsets, sizes)


def require_fit(batch: Batch, canvas_wh: Sequence[int]) -> None:
    """Refuse events off the canvas. Compiled code relies on this and checks no bounds itself."""
    if (too_large := (batch.sizes > canvas_wh).any(axis=1)).any():
        width, height = batch.sizes[too_large][0]
        raise DatasetError(
            f"A sample spans {width} x {height} pixels, more than the canvas of {canvas_wh[0]} x {canvas_wh[1]}. "
            "Crop it, or train with a larger canvas_wh."
        )


def checked(events: Events, canvas_wh: Sequence[int]) -> Events:
    """One sample as a time-sorted event array on the canvas."""
    batch = pack([events])
    require_fit(batch, canvas_wh)
    return batch.events


def map_batches(
    describe: Describe,
    samples: Iterable[Events],
    row_length: int,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    title: str = "Features",
) -> Rows:
    """One row a sample, which `describe(batch, zeros)` fills in.

    The batches run on `jobs` threads, or on the cluster of `scheduler`. Only a few are in memory at a time.
    """
    if isinstance(samples, np.ndarray) and samples.dtype.names and samples.ndim == 1:
        raise FormatError("Expected a list of samples, but this is one event array. Pass [events].")
    samples = samples if isinstance(samples, Sized) else list(samples)
    jobs = None if jobs is None else parameters.whole("jobs", jobs, 1)
    try:
        out = np.zeros((count := len(samples), row_length), np.float32)
    except MemoryError:
        raise DatasetError(f"{count:,} rows of {row_length:,} values do not fit in memory. Use larger cells.") from None
    if count == 1 and not scheduler:
        describe(pack(list(samples)), out)
        return out
    with progress(None, title, total=count, unit=" samples", delay=_SHOW_PROGRESS_AFTER_S) as bar:
        done = 0
        # Threads write straight into the result; a cluster's workers have to send their rows back.
        into = None if scheduler else out
        for rows in describe_batches(describe, samples, row_length, jobs=jobs, scheduler=scheduler, out=into):
            if scheduler:
                out[done : done + len(rows)] = rows
            done += len(rows)
            bar.update(len(rows))
    return out


def describe_batches(
    describe: Describe,
    samples: Iterable[Events],
    row_length: int,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: Rows | None = None,
) -> Iterator[Rows]:
    """The rows of `map_batches`, a batch at a time. Given `out`, which is zero, they are stretches of it."""
    jobs = None if jobs is None else parameters.whole("jobs", jobs, 1)
    work = ((batch, out if out is None else out[start : start + len(batch)]) for start, batch in _batches(samples))
    return ordered_map(partial(_describe, describe, row_length), work, jobs=jobs, scheduler=scheduler)


def _describe(describe: Describe, row_length: int, work: tuple[list[Events], Rows | None]) -> Rows:
    samples, rows = work
    rows = np.zeros((len(samples), row_length), np.float32) if rows is None else rows
    describe(pack(samples), rows)
    return rows


def _batches(samples: Iterable[Events]) -> Iterator[tuple[int, list[Events]]]:
    """The samples of each batch, after the index of its first."""
    start = events = 0
    batch: list[Events] = []
    for sample in samples:
        batch.append(sample)
        events += getattr(sample, "size", 0)
        if len(batch) == _BATCH_SAMPLES or events >= _BATCH_EVENTS:
            yield start, batch
            start, events, batch = start + len(batch), 0, []
    if batch:
        yield start, batch


def _is_column_of(sample: Any, dtype: np.dtype[Any]) -> bool:
    return isinstance(sample, np.ndarray) and sample.dtype == dtype and sample.ndim == 1


@njit(cache=True, nogil=True)
def _survey(events: Events, offsets: NDArray[np.int64]) -> tuple[NDArray[np.int64], int, NDArray[np.bool_]]:
    count = len(offsets) - 1
    sizes, unsorted, lowest = np.zeros((count, 2), np.int64), np.zeros(count, np.bool_), 0
    for index in range(count):
        right, bottom, previous_us, backwards = -1, -1, np.iinfo(np.int64).min, False
        for event in events[offsets[index] : offsets[index + 1]]:
            right, bottom = max(right, event["x"]), max(bottom, event["y"])
            lowest = min(lowest, event["x"], event["y"])
            backwards |= event["t"] < previous_us
            previous_us = event["t"]
        sizes[index, 0], sizes[index, 1], unsorted[index] = right + 1, bottom + 1, backwards
    return sizes, lowest, unsorted


def unpack(batch: Batch) -> list[Events]:
    """Views of a batch's samples, each changed to start at time 0 and to have polarities of 0 and 1 only."""
    _restart(batch)
    return [batch.events[start:end] for start, end in pairwise(batch.offsets)]


@njit(cache=True, nogil=True)
def _restart(batch: Batch) -> None:
    for index in range(len(batch.sizes)):
        sample = batch.events[batch.offsets[index] : batch.offsets[index + 1]]
        first_us = sample[0]["t"] if len(sample) else 0
        for event in sample:
            event["t"] -= first_us
            event["p"] = event["p"] > 0
