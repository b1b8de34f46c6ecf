"""From a path to an open event file: find the recording, tell its format, attach its frames."""

import logging
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path

from ncars_tools.errors import FormatError
from ncars_tools.events import Events
from ncars_tools.formats.dat import is_exposure_file
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import FileBytes, Source

logger = logging.getLogger(__name__)

PathArgument = str | PathLike[str]

# Each module defines `open_source(FileBytes) -> Source`, and is imported when a file needs it.
_MODULE_BY_SIGNATURE = {
    b"Event Stream": "event_stream",
    b"#!AER-DAT4": "aedat4",
    b"#!AER-DAT": "aedat",
    b"\x89HDF": "hdf5",
    b"\x93NUMPY": "npy",
    b"MATLAB ": "matlab",
}
_MODULE_BY_SUFFIX = {
    ".dat": "dat",
    ".es": "event_stream",
    ".val": "val",
    ".mat": "matlab",
    ".aedat4": "aedat4",
    ".aedat": "aedat",
    ".raw": "evt",
    ".bin": "nmnist",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".npy": "npy",
}
SUFFIXES = tuple(_MODULE_BY_SUFFIX)


def read_events(path: PathArgument) -> Events:
    """All change events of a file in any format, cleaned and sorted by time. What was dropped is logged."""
    return _read(open_events(path))


def decode_events(data: bytes, name: str) -> Events:
    """`read_events` for a DAT, .bin or AEDAT 2 or 3 file that is in memory, such as a member of a zip file."""
    return _read(EventFile(_source(FileBytes(Path(name), data))))


def open_events(
    path: PathArgument, frames: PathArgument | None = None, timestamps: PathArgument | None = None
) -> EventFile:
    """Open an event file, or the one recording in a folder, without decoding it yet.

    `frames` is a pixel-aligned video or image folder, and `timestamps` a text file with the time of each frame.
    """
    path = Path(path)
    if not path.is_file():
        path = _recording_in(path)
    source = _source(FileBytes(path))
    if frames is None and timestamps is None:
        return EventFile(source)
    if frames is None or timestamps is None:
        raise FormatError(
            f"{path}: frames and their times go together. Give both --frames, a video or an image folder, and "
            "--timestamps, a text file with one time for each frame, on the clock of the events."
        )
    from ncars_tools.gray.camera.footage import with_footage

    return EventFile(with_footage(source, Path(frames), Path(timestamps)))


def open_recording(
    path: PathArgument, frames: PathArgument | None = None, timestamps: PathArgument | None = None
) -> EventFile:
    """`open_events` for a file that must have gray levels, as labelling needs."""
    recording = open_events(path, frames, timestamps)
    if not recording.has_gray:
        exposures = f"Put its exposure file, {recording.name}_aps.dat, beside it. Or give"
        raise FormatError(
            f"{recording.path} holds change events but no gray levels. "
            f"{exposures if recording.format.startswith('DAT') else 'Give'} a pixel-aligned video or image folder "
            "with --frames, and the time of each frame with --timestamps."
        )
    checked_size(*recording.sensor_wh, recording.path)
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
        raise FormatError(f"{file.path} is not an event file of a known format. Give one of {', '.join(SUFFIXES)}.")
    return import_module(f"ncars_tools.formats.{module}").open_source(file)


def _recording_in(folder: Path) -> Path:
    if not folder.is_dir():
        for suffix in ("_td.dat", "_TD.DAT"):
            if (named := Path(f"{folder}{suffix}")).is_file():
                return named
        raise FormatError(f"{folder}: no such file. Check the path.")
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.stem.lower().endswith("_bbox")
    ]
    recordings = [path for path in files if not is_exposure_file(path)] or files
    if not recordings:
        raise FormatError(f"{folder} is a folder with no event file in it. Give a file: {', '.join(SUFFIXES)}.")
    if len(recordings) > 1:
        names = ", ".join(path.name for path in recordings[:3]) + (", ..." if len(recordings) > 3 else "")
        raise FormatError(f"{folder} holds {len(recordings):,} event files ({names}). Name the files themselves.")
    return recordings[0]
