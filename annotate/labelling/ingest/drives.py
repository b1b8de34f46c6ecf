"""A recording to label, with what goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.events import EventCursor
from ncars_tools.formats.boxes import BoxTable, read_boxes
from ncars_tools.gray.sources import FrameSource, PathArgument, frame_source
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import open_events

_FOREVER_US = 2**62


@dataclass(frozen=True)
class Drive:
    """A recording to label, and what goes with it.

    Attributes:
        path: The event file.
        from_s, to_s: The stretch to label, on the recording's own clock.
        boxes: A file of boxes that takes the detector's place.
        frames: A second camera's video, its parts in order, or an image folder.
        timestamps: A file with the time of each of those frames.
        rig: A file that `ncars align` wrote, with that camera's geometry.
    """

    path: PathArgument
    from_s: float | None = None
    to_s: float | None = None
    boxes: PathArgument | None = None
    frames: PathArgument | Sequence[PathArgument] | None = None
    timestamps: PathArgument | None = None
    rig: PathArgument | None = None


@dataclass(frozen=True)
class OpenDrive:
    """`reading` holds, as JSON values, all that was asked and that changes which events are stored."""

    source: EventFile
    frames: FrameSource | None
    boxes: BoxTable | None
    boxes_name: str
    sensor_wh: tuple[int, int]
    reading: dict[str, Any]


def open_drive(drive: Drive) -> OpenDrive:
    """Find what can be wrong with a drive before any work is done."""
    source = open_events(drive.path)
    # Given boxes need no pictures, so none are reconstructed for them.
    has_frames = not drive.boxes or source.has_gray or drive.frames or drive.timestamps or drive.rig
    frames = frame_source(source, drive.frames, drive.timestamps, drive.rig) if has_frames else None
    if not all(abs(seconds or 0) < _FOREVER_US / 1e6 for seconds in (drive.from_s, drive.to_s)):
        raise SettingsError("--from and --to must be times in seconds.")
    start_us = -_FOREVER_US if drive.from_s is None else round(drive.from_s * 1e6)
    end_us = _FOREVER_US if drive.to_s is None else round(drive.to_s * 1e6)
    first_us = EventCursor(source.events()).next_us
    if first_us is None:
        raise FormatError(f"{source.path} holds no events, so there is nothing to label. Leave it out.")
    if frames and frames.kind == "exposures" and not drive.boxes and EventCursor(source.crossings()).next_us is None:
        raise FormatError(f"{source.files[-1]} holds no exposures, so no gray frame can be made. Supply --frames.")
    if end_us <= max(start_us, first_us):
        raise SettingsError(
            f"--to must be later than --from, and than the first event of {source.path} at {first_us / 1e6:.3f} s. "
            "Both are on the recording's own clock, which `ncars info` shows."
        )
    sensor_wh = (frames or source).sensor_wh
    boxes = read_boxes(drive.boxes, sensor_wh) if drive.boxes else None
    return OpenDrive(source, frames, boxes, Path(drive.boxes or "").name, sensor_wh, {"range_us": [start_us, end_us]})
