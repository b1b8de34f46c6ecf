"""HDF5 recordings: a group with the datasets t, x, y and p (as in DSEC), or one dataset of events (as in MVSEC)."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the Blosc and Zstandard filters)
import numpy as np

from ncars_tools.errors import FormatError
from ncars_tools.formats.arrays import array_table, column_names, column_table
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import FileBytes, Size, Source

logger = logging.getLogger(__name__)

_DEEPEST = 4
_MOST_EVENTS_A_BYTE = 100


def open_source(file: FileBytes) -> Source:
    path = file.path
    with opened(path) as root:
        if "samples" in root or "spikes" in root:
            raise FormatError(f"{path} is a dataset, not a recording. Open it with `ncars check` or `ncars import`.")
        streams = list(_streams(root))
        if not streams:
            raise FormatError(f"{path} holds no events. It needs datasets named t, x, y and p, or one named events.")
        datasets = streams[0]
        if len(streams) > 1:
            logger.warning("%s holds %d event streams; reading that of %s", path, len(streams), datasets[0].name)
        if len({len(dataset) for dataset in datasets}) > 1:
            raise FormatError(f"{path}: t, x, y and p differ in length. Save them again.")
        if len(datasets[0]) > _MOST_EVENTS_A_BYTE * file.size:
            raise FormatError(f"{path} claims {len(datasets[0]):,} events, far more than it can hold. Save it again.")
        names, length = [dataset.name for dataset in datasets], len(datasets[0])
        offset_us = int(np.ravel(root["t_offset"])[0]) if "t_offset" in members(root) else 0
        sensor_wh = _stated_size(datasets[0].parent.attrs, path) or _stated_size(root.attrs, path)

    def rows(start: int, stop: int) -> list[Any]:
        with opened(path) as root:
            return [root[name][start:stop] for name in names]

    if len(names) == 1:
        table = array_table(length, lambda start, stop: rows(start, stop)[0], path, offset_us)
    else:
        table = column_table(length, rows, path, offset_us)
    return Source("HDF5", path.stem, (path,), table, sensor_wh)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except FormatError:
        raise
    except (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError) as error:
        raise FormatError(
            f"{path} cannot be read as HDF5 ({error}). It is cut short or damaged, or needs a compression plugin, "
            "as Metavision's files do: convert those to DAT or RAW."
        ) from None


def members(group: h5py.Group, groups: bool = False) -> dict[str, Any]:
    """The datasets, or the groups, that are stored in `group`. Links to other files are not followed."""
    stored = {name: group[name] for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)}
    return {name: item for name, item in stored.items() if isinstance(item, h5py.Group if groups else h5py.Dataset)}


def _streams(group: h5py.Group, depth: int = 0) -> Iterator[list[h5py.Dataset]]:
    datasets = {name: dataset for name, dataset in members(group).items() if dataset.ndim}
    if names := column_names(datasets):
        yield [datasets[name] for name in names]
    for name, dataset in datasets.items():
        if column_names(dataset.dtype.names or ()) or (name.lower() == "events" and dataset.shape[1:] == (4,)):
            yield [dataset]
    if depth < _DEEPEST:
        for child in members(group, groups=True).values():
            yield from _streams(child, depth + 1)


def _stated_size(attributes: Any, path: Path) -> Size | None:
    if "width" in attributes and "height" in attributes:
        return checked_size(int(attributes["width"]), int(attributes["height"]), path)
    return None
