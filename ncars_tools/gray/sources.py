"""Frame sources: whatever gives a recording its pictures, on the events' clock and in the sensor's field of view."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from ncars_tools.errors import FormatError
from ncars_tools.gray.frames import GrayFrame, gray_frames
from ncars_tools.streams.event_file import EventFile

PathArgument = str | PathLike[str]


class FrameSource(ABC):
    """The pictures of one recording. Opening a source is cheap: any real work waits until frames are asked for.

    Attributes:
        kind: "exposures" (an ATIS), "recorded" (frames that are aligned with the events already), "camera" (a second
            camera, which has to be aligned) or "reconstruction" (from the events alone).
        files: The files that are read besides the recording's own.
        jobs: How many threads may make frames. None, until it is set, means one for each core.
    """

    kind: str
    jobs: int | None = None
    files: tuple[Path, ...] = ()

    def __init__(self, recording: EventFile) -> None:
        self.recording = recording

    @property
    def sensor_wh(self) -> tuple[int, int]:
        """The size of the frames' `image`. Aligned frames tell the sensor's size where the recording does not."""
        return self.recording.sensor_wh

    def describe(self) -> dict[str, Any]:
        """What the project and the dataset card record of this source, as JSON. It differs if the frames would."""
        return {"kind": self.kind}

    @abstractmethod
    def frames(
        self, period_us: int = 100_000, start_us: int | None = None, end_us: int | None = None
    ) -> Iterator[GrayFrame]:
        """Stream the frames at multiples of `period_us`, from `start_us` to before `end_us`.

        An instant for which the source has no picture has no frame.
        """


class OwnFrames(FrameSource):
    """The gray levels that the event camera recorded itself: an ATIS's exposures, or a DAVIS's frames."""

    def __init__(self, recording: EventFile) -> None:
        super().__init__(recording)
        self.kind = "exposures" if recording.has_crossings else "recorded"

    def frames(
        self, period_us: int = 100_000, start_us: int | None = None, end_us: int | None = None
    ) -> Iterator[GrayFrame]:
        return between(gray_frames(self.recording, period_us), start_us, end_us)


def frame_source(
    recording: EventFile,
    frames: PathArgument | Sequence[PathArgument] | None = None,
    timestamps: PathArgument | None = None,
    rig: PathArgument | None = None,
) -> FrameSource:
    """Choose where the pictures of a recording come from.

    Args:
        recording: An open event file.
        frames: A video, its parts in order, or an image folder. It takes the place of the recording's own gray levels.
        timestamps: A text file with the time of each of those frames, on the events' clock.
        rig: A file that `ncars align` wrote, with the geometry of the camera that took the frames.
    """
    if frames is None:
        if timestamps is not None or rig is not None:
            raise FormatError(
                f"{recording.path}: --timestamps and --rig describe a second camera. Give its video or image folder "
                "with --frames."
            )
        if recording.has_gray:
            return OwnFrames(recording)
        from ncars_tools.gray.reconstruction.source import announced_reconstruction

        return announced_reconstruction(recording)
    from ncars_tools.gray.camera.source import CameraFrames

    return CameraFrames(recording, frames, timestamps, rig)


def between(frames: Iterable[GrayFrame], start_us: int | None, end_us: int | None) -> Iterator[GrayFrame]:
    """The frames from `start_us` to before `end_us`. Reading stops at the end."""
    later = dropwhile(lambda frame: start_us is not None and frame.t_us < start_us, frames)
    return takewhile(lambda frame: end_us is None or frame.t_us < end_us, later)
