"""From a path to an open event file: find the recording, and tell its format."""

import logging
import re
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path

from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.events import Events
from ncars_tools.formats.dat import is_exposure_file
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.source import FileBytes, Source
from ncars_tools.streams.units import check_unit

logger = logging.getLogger(__name__)

PathArgument = str | PathLike[str]

# Each module defines `open_source(FileBytes) -> Source`, and is imported when a file needs it.
_MODULE_BY_SIGNATURE = {
    b"Event Stream": "event_stream",
    b"#!AER-DAT4": "aedat4",
    b"#!AER-DAT3.1": "aedat3",
    b"#!AER-DAT": "aedat2",
    b"\x89HDF": "hdf5",
    b"\x93NUMPY": "npy",
    b"MATLAB ": "matlab",
    b"#ROSBAG": "ros",
    b"rosbag2_bagfile_information": "ros",
}
_BINARY_MODULES = {
    ".dat": "dat",
    ".es": "event_stream",
    ".val": "val",
    ".mat": "matlab",
    ".aedat4": "aedat4",
    ".aedat": "aedat2",
    ".aedat2": "aedat2",
    ".raw": "evt",
    ".bin": "nmnist",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".npy": "npy",
    ".npz": "npz",
    ".bag": "ros",
    ".mcap": "ros",
    ".db3": "ros",
}
SUFFIXES = tuple(_BINARY_MODULES)
# Many other files end like these, so in a folder they count as events only where nothing else does.
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".txt.gz", ".csv.gz")
IN_MEMORY_SUFFIXES = (".dat", ".bin", ".npy", ".npz", *TEXT_SUFFIXES)

_MODULE_BY_SUFFIX = _BINARY_MODULES | dict.fromkeys((".txt", ".csv", ".tsv", ".gz", ".zip"), "text")
_KNOWN = ", ".join(_MODULE_BY_SUFFIX)
_COMPANION = re.compile(r"\..*|.*_bbox|tracks|rectify_maps?|.*_gt", re.IGNORECASE)


def read_events(path: PathArgument, *, time_unit: str | None = None, camera: str | int | None = None) -> Events:
    """All change events of a file in any format, cleaned and sorted by time. What was dropped is logged.

    The arguments are those of `open_events`.
    """
    return _read(open_events(path, time_unit=time_unit, camera=camera))


def decode_events(data: bytes | None, name: str, time_unit: str | None = None) -> Events:
    """`read_events` for one of a dataset's many samples, and so with no notices.

    `data` is its content, if its name ends in one of `IN_MEMORY_SUFFIXES`. Otherwise it is read from the file `name`.
    """
    return _read(open_sample(data, name, time_unit))


def open_sample(data: bytes | None, name: str, time_unit: str | None = None) -> EventFile:
    file = FileBytes(Path(name), data, time_unit)
    return EventFile(_source(file), file)


def open_events(path: PathArgument, *, time_unit: str | None = None, camera: str | int | None = None) -> EventFile:
    """Open a recording without decoding it yet. Whatever has to be assumed about it is logged.

    Args:
        path: An event file, or a folder with one recording in it: one file, a ROS 2 bag, or numbered .npz parts.
        time_unit: "s", "ms", "us" or "ns", for a format that does not fix it: text, NumPy, HDF5 and MATLAB. By default
            it is that of a column's title, or else the one that fits the events.
        camera: Which to read of a file's several cameras: its name, a part of its name, or its number from 0.
    """
    check_unit(time_unit)
    parts = [Path(path)] if Path(path).is_file() else _recording_in(Path(path))
    file = FileBytes(parts[0], None, time_unit, None if camera is None else str(camera))
    if len(parts) > 1:
        from ncars_tools.formats import npz

        source = npz.open_source(file, parts)
    else:
        source = _source(file)
    if camera is not None and not file.cameras:
        raise SettingsError(f"{path} is {source.format}, which holds one camera. Leave out --camera.")
    if time_unit not in (None, "us") and not file.unit_varies:
        raise SettingsError(f"{path} is {source.format}, which states its own unit of time. Leave out --time-unit.")
    recording = EventFile(source, file)
    for note in recording.notes:
        logger.info("%s: %s", recording.path, note)
    return recording


def describe_dropped(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())


def _read(file: EventFile) -> Events:
    events = file.read()
    if dropped := file.dropped:
        logger.warning("%s: records dropped: %s", file.path, describe_dropped(dropped))
    return events


def _source(file: FileBytes) -> Source:
    signed = (module for signature, module in _MODULE_BY_SIGNATURE.items() if file.head.startswith(signature))
    module = next(signed, None) or _MODULE_BY_SUFFIX.get(file.path.suffix.lower())
    if module is None:
        raise FormatError(
            f"{file.path} is not an event file of a known format ({_KNOWN}). Load it with its maker's software, and "
            "save its t, x, y and p as the columns of a CSV file, or with numpy.savez."
        )
    return import_module(f"ncars_tools.formats.{module}").open_source(file)


def _recording_in(folder: Path) -> list[Path]:
    """The file of the recording in a folder, or its parts in order."""
    if not folder.is_dir():
        for suffix in ("_td.dat", "_TD.DAT"):
            if (named := Path(f"{folder}{suffix}")).is_file():
                return [named]
        raise FormatError(f"{folder}: no such file. Check the path.")
    paths = [path for path in sorted(folder.iterdir()) if not _COMPANION.fullmatch(path.stem)]
    files = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if (folder / "metadata.yaml").is_file() and any(path.suffix in (".mcap", ".db3", ".zstd") for path in paths):
        return [folder / "metadata.yaml"]
    parts = [path for path in files if re.fullmatch(r"\D*\d+\.npz", path.name, re.IGNORECASE)]
    if len(parts) > 1 and len({re.sub(r"\d", "", path.name) for path in parts}) == 1:
        return sorted(parts, key=lambda path: int(re.sub(r"\D", "", path.name)))
    texts = [path for path in paths if path.name.lower().endswith(TEXT_SUFFIXES)]
    recordings = [path for path in files if not is_exposure_file(path)] or files
    recordings = recordings or [path for path in texts if "event" in path.name.lower()] or texts
    if not recordings:
        raise FormatError(f"{folder} is a folder with no event file in it. Give a file: {_KNOWN}.")
    if len(recordings) > 1:
        names = ", ".join(path.name for path in recordings[:3]) + (", ..." if len(recordings) > 3 else "")
        raise FormatError(f"{folder} holds {len(recordings):,} event files ({names}). Name the files themselves.")
    return recordings
