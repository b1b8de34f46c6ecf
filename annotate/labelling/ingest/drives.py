"""A recording to label, with what goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.events import EventCursor
from ncars_tools.formats.boxes import BoxTable
from ncars_tools.gray.sources import FrameSource, PathArgument, frame_source
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.given_boxes import boxes_on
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
        box_classes: What the boxes' class numbers mean: a dataset's name, or the classes' names in order.
        box_shift_s: Seconds to add to the boxes' times. By default their clock is tested against the events.
        time_unit: "s", "ms", "us" or "ns", for an event file that does not state it.
        camera: Which of the file's several cameras to read.
    """

    path: PathArgument
    from_s: float | None = None
    to_s: float | None = None
    boxes: PathArgument | None = None
    frames: PathArgument | Sequence[PathArgument] | None = None
    timestamps: PathArgument | None = None
    rig: PathArgument | None = None
    box_classes: str | Sequence[str] | None = None
    box_shift_s: float | None = None
    time_unit: str | None = None
    camera: str | int | None = None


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
    source = open_events(drive.path, time_unit=drive.time_unit, camera=drive.camera)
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
    boxes = boxes_on(source, drive.boxes, drive.box_classes, drive.box_shift_s, sensor_wh) if drive.boxes else None
    reading: dict[str, Any] = {"range_us": [start_us, end_us]}
    reading |= {"time_unit": drive.time_unit} if drive.time_unit else {}
    reading |= {"camera": source.camera} if drive.camera is not None else {}
    return OpenDrive(source, frames, boxes, Path(drive.boxes or "").name, sensor_wh, reading)
