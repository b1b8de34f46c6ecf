"""The frame sources that read a video or an image folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ncars_tools.errors import FormatError
from ncars_tools.gray.camera.footage import with_footage
from ncars_tools.gray.frames import GrayFrame, gray_frames
from ncars_tools.gray.sources import FrameSource, between
from ncars_tools.streams.event_file import EventFile


class AlignedFrames(FrameSource):
    """Frames that the user gives as aligned with the events, pixel for pixel, with the time of each."""

    kind = "recorded"

    def __init__(self, recording: EventFile, path: Path, timestamps: Path) -> None:
        super().__init__(recording)
        self._path = path
        self._joined = EventFile(with_footage(recording._source, path, timestamps))
        self.files = self._joined.files[1:]

    @property
    def sensor_wh(self) -> tuple[int, int]:
        return self._joined.sensor_wh

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "frames": self._path.name}

    def frames(
        self, period_us: int = 100_000, start_us: int | None = None, end_us: int | None = None
    ) -> Iterator[GrayFrame]:
        return between(gray_frames(self._joined, period_us), start_us, end_us)


def camera_source(recording: EventFile, paths: list[Path], timestamps: Path | None, rig: Path | None) -> FrameSource:
    if timestamps is None or rig is not None or len(paths) > 1:
        raise FormatError(f"{paths[0]}: give the time of each of its frames with --timestamps.")
    return AlignedFrames(recording, paths[0], timestamps)
