"""HDF5 recordings, in which each tool has a layout of its own.

Events are a group with the datasets t, x, y and p (DSEC, RVT, event_utils) or one dataset (Metavision, MVSEC, v2e,
DDD20's exports). The sensor's size and any frames lie in their group, or in one above it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the Blosc and Zstandard filters)
import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.columns import Arrays, array_columns, array_titles, column_names, indexed_columns
from ncars_tools.streams.sensor import checked_size, frame_size
from ncars_tools.streams.source import FileBytes, Frames, Indexed, Size, Source
from ncars_tools.streams.units import MICROSECONDS, to_microseconds

_DEEPEST = 4
_MOST_EVENTS_A_BYTE = 100
_MOST_MEMBERS = 200  # a group with more holds one dataset for each frame, and no events
_ECF_FILTER = 0x8ECF
_FRAMES = re.compile(r"(image_raw|image|frame)s?", re.IGNORECASE)
_FRAME_TIMES = ("_ts", "s_ts", "_t", "_times", "_timestamps")


def open_source(file: FileBytes) -> Source:
    path = file.path
    with opened(path) as root:
        if "samples" in root or "spikes" in root:
            raise FormatError(f"{path} is a dataset, not a recording. Open it with `ncars check` or `ncars import`.")
        if "dvs/data" in root:
            from ncars_tools.formats import ddd

            return ddd.open_source(file)
        datasets = _chosen_stream(root, file)
        groups = _enclosing(datasets[0])
        offsets = (members(group).get("t_offset") for group in groups)
        offset_us = next((int(np.ravel(offset)[0]) for offset in offsets if offset is not None), None)
        events = _events(datasets, file, offset_us)
        sensor_wh = next(filter(None, (_stated_size(group, path) for group in groups)), None)
        frames, frames_wh = next(filter(None, (_frames(group, events, path) for group in groups)), (None, None))
    if frames_wh and not _holds(frames_wh, sensor_wh, events):
        file.notes.append("its frames of {} x {} pixels are not of this camera, and are left out.".format(*frames_wh))
        frames = frames_wh = None
    return Source(
        "HDF5",
        path.stem,
        (path,),
        events,
        sensor_wh or frames_wh,
        frames=frames,
        is_whole_sensor=offset_us is not None,
        clock_shift_us=offset_us,
    )


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except FormatError:
        raise
    except (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError) as error:
        raise FormatError(
            f"{path} cannot be read as HDF5 ({error}). It is cut short or damaged: copy it again from its source."
        ) from None


def members(group: h5py.Group, groups: bool = False) -> dict[str, Any]:
    """The datasets, or the groups, that are stored in `group`. Links to other files are not followed."""
    stored = {name: group[name] for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)}
    return {name: item for name, item in stored.items() if isinstance(item, h5py.Group if groups else h5py.Dataset)}


def _chosen_stream(root: h5py.File, file: FileBytes) -> list[h5py.Dataset]:
    streams = list(_streams(root))
    if not streams:
        raise FormatError(f"{file.path} holds no events. It needs datasets named t, x, y and p, or one named events.")
    names = [(datasets[0] if len(datasets) == 1 else datasets[0].parent).name for datasets in streams]
    datasets = streams[file.choose_camera([name.removesuffix("/events").strip("/") or "events" for name in names])]
    if len({len(dataset) for dataset in datasets}) > 1:
        raise FormatError(f"{file.path}: t, x, y and p differ in length. Save them again.")
    if len(datasets[0]) > _MOST_EVENTS_A_BYTE * file.size:
        raise FormatError(f"{file.path} claims {len(datasets[0]):,} events, far more than it can hold. Save it again.")
    return datasets


def _streams(group: h5py.Group, depth: int = 0) -> Iterator[list[h5py.Dataset]]:
    datasets = {name: dataset for name, dataset in members(group).items() if dataset.ndim}
    if names := column_names(datasets):
        yield [datasets[name] for name in names]
    for name, dataset in datasets.items():
        if column_names(dataset.dtype.names or ()) or ("event" in name.lower() and dataset.shape[1:] == (4,)):
            yield [dataset]
    if depth < _DEEPEST:
        for child in members(group, groups=True).values():
            yield from _streams(child, depth + 1) if len(child) <= _MOST_MEMBERS else ()


def _enclosing(item: Any) -> list[h5py.Group]:
    """The groups that hold a dataset, from its own up to the file's root."""
    return [] if item.name == "/" else [item.parent, *_enclosing(item.parent)]


def _events(datasets: list[h5py.Dataset], file: FileBytes, offset_us: int | None) -> Indexed:
    path, first, names = file.path, datasets[0], [dataset.name for dataset in datasets]
    filters = first.id.get_create_plist()
    is_ecf = any(filters.get_filter(place)[0] == _ECF_FILTER for place in range(filters.get_nfilters()))

    def rows(start: int, stop: int) -> Arrays:
        with opened(path) as root:
            if is_ecf:
                return _ecf_rows(root[names[0]], start, stop)
            arrays = [root[name][start:stop] for name in names]
        return array_columns(arrays[0]) if len(names) == 1 else [a[:, 0] if a.shape[1:] == (1,) else a for a in arrays]

    if len(names) == 1 and not is_ecf:
        titles = array_titles(first.dtype, first.shape, path)
    else:
        titles = ("t", "x", "y", "p") if is_ecf else [name.rpartition("/")[2] for name in names]
    is_microseconds = first.name == "/CD/events" or is_ecf or (offset_us is not None and first.dtype.kind in "iu")
    return indexed_columns(len(first), rows, titles, file, "us" if is_microseconds else None, offset_us or 0)


def _ecf_rows(dataset: h5py.Dataset, start: int, stop: int) -> Arrays:
    from ncars_tools.formats.ecf import decode_chunks

    size = dataset.chunks[0]
    first = start - start % size
    columns = decode_chunks(dataset.id.read_direct_chunk((row,))[1] for row in range(first, stop, size))
    if len(columns.t) < stop - first:
        raise ValueError("a chunk has too few events")
    return columns.take(slice(start - first, stop - first))


def _stated_size(group: h5py.Group, path: Path) -> Size | None:
    small = {name: dataset for name, dataset in members(group).items() if dataset.size in (1, 2)}
    for facts in (group.attrs, small):
        if "width" in facts and "height" in facts:
            return checked_size(int(np.ravel(facts["width"])[0]), int(np.ravel(facts["height"])[0]), path)
        if "sensor_resolution" in facts:
            height, width = np.ravel(facts["sensor_resolution"])[:2]
            return checked_size(width, height, path)
    geometry = re.search(r"(\d+)x(\d+)", str(group.attrs.get("geometry")))
    return checked_size(int(geometry[1]), int(geometry[2]), path) if geometry else None


def _frames(group: h5py.Group, events: Indexed, path: Path) -> tuple[Frames, Size] | None:
    """A stack of frames beside a dataset of their times or, as event_utils has it, a group of dated images."""
    datasets = members(group)
    for name, stack in datasets.items():
        if (stem := _FRAMES.fullmatch(name)) and stack.ndim >= 3 and len(stack):
            for times in (datasets.get(stem[1] + ending) for ending in _FRAME_TIMES):
                if times is not None and times.size == len(stack):
                    places = [(stack.name, index) for index in range(len(stack))]
                    return _timed(places, np.ravel(times), events, path), frame_size(stack.shape[1:], path)
    for name, folder in members(group, groups=True).items():
        if _FRAMES.fullmatch(name):
            images = [image for image in members(folder).values() if image.ndim >= 2 and "timestamp" in image.attrs]
            if images:
                times = np.ravel([image.attrs["timestamp"] for image in images])
                frames = _timed([(image.name, ()) for image in images], times, events, path)
                return frames, frame_size(images[0].shape, path)
    return None


def _timed(places: list[tuple[str, Any]], times: NDArray[Any], events: Indexed, path: Path) -> Frames:
    """The frames' unit of time may differ from the events': it is the one that puts them nearest to the events."""
    middle = events.length // 2
    events_us = float(events.rows(middle, middle + 1).t[0]) if events.length else 0
    unit = min(
        MICROSECONDS, key=lambda unit: abs(np.log((abs(times.mean()) * MICROSECONDS[unit] + 1) / (abs(events_us) + 1)))
    )
    times_us = to_microseconds(times, unit)

    def frames() -> Iterator[tuple[int, NDArray[Any]]]:
        with opened(path) as root:
            dataset = None
            for number in times_us.argsort(kind="stable"):
                name, index = places[number]
                # An open dataset keeps its last chunks, which hold the next frames too.
                dataset = dataset if dataset is not None and dataset.name == name else root[name]
                yield int(times_us[number]), dataset[index]

    return frames


def _holds(frames_wh: Size, sensor_wh: Size | None, events: Indexed) -> bool:
    """Whether frames of this size can be the sensor's own."""
    if sensor_wh or not events.length:
        return sensor_wh in (None, frames_wh)
    _, x, y, _ = events.rows(events.length // 2, min(events.length // 2 + 10_000, events.length))
    return bool(np.mean((x < frames_wh[0]) & (y < frames_wh[1])) >= 0.99)
