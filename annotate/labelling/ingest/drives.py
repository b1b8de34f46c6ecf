"""A recording to label, with what goes with it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.events import EventCursor
from ncars_tools.formats.boxes import BoxTable, read_boxes
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import open_events, open_recording

_FOREVER_US = 2**62


@dataclass(frozen=True)
class Drive:
    """A recording to label, and what goes with it.

    `from_s` and `to_s` are on the recording's own clock. `boxes` is a file that takes the detector's place. `frames`
    is a pixel-aligned video or image folder for a file without gray levels, and `timestamps` has its frames' times.
    """

    path: str | PathLike[str]
    from_s: float | None = None
    to_s: float | None = None
    boxes: str | PathLike[str] | None = None
    frames: str | PathLike[str] | None = None
    timestamps: str | PathLike[str] | None = None


@dataclass(frozen=True)
class OpenDrive:
    source: EventFile
    boxes: BoxTable | None
    start_us: int
    end_us: int


def open_drive(drive: Drive) -> OpenDrive:
    """Find what can be wrong with a drive before any work is done."""
    source = (open_events if drive.boxes else open_recording)(
        drive.path, *(Path(each) if each else None for each in (drive.frames, drive.timestamps))
    )
    if not all(abs(seconds or 0) < _FOREVER_US / 1e6 for seconds in (drive.from_s, drive.to_s)):
        raise SettingsError("--from and --to must be times in seconds.")
    start_us = -_FOREVER_US if drive.from_s is None else round(drive.from_s * 1e6)
    end_us = _FOREVER_US if drive.to_s is None else round(drive.to_s * 1e6)
    first_us = EventCursor(source.events()).next_us
    if first_us is None:
        raise FormatError(f"{source.path} holds no events, so there is nothing to label. Leave it out.")
    if source.has_crossings and not drive.boxes and EventCursor(source.crossings()).next_us is None:
        raise FormatError(f"{source.files[-1]} holds no exposures, so no gray frame can be made. Supply --frames.")
    if end_us <= max(start_us, first_us):
        raise SettingsError(
            f"--to must be later than --from, and than the first event of {source.path} at {first_us / 1e6:.3f} s. "
            "Both are on the recording's own clock, which `ncars info` shows."
        )
    return OpenDrive(source, read_boxes(drive.boxes, source.sensor_wh) if drive.boxes else None, start_us, end_us)
