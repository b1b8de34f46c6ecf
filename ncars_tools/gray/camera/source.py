"""The frame source that reads a video or an image folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import AlignmentError, FormatError, SettingsError
from ncars_tools.events import concatenate, extent
from ncars_tools.gray.camera.alignment import TooLittleToCompareError, find_rig, fingerprint
from ncars_tools.gray.camera.footage import Footage, in_words
from ncars_tools.gray.camera.geometry import Geometry, Image, Size, Warp
from ncars_tools.gray.camera.rig import Rig, Stretch, read_rig
from ncars_tools.gray.frames import GrayFrame
from ncars_tools.gray.sources import FrameSource, PathArgument
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import open_events
from ncars_tools.streams.sensor import checked_size

logger = logging.getLogger(__name__)

_SAME_CLOCK_US = 25_000  # a given time may mark either end of the exposure
_LONGEST_PICTURE_SIDE = 1333  # detectors shrink anything larger
_BORDER_LEVEL = 10
_BORDER_FRAMES = 5
_BLANK_LEVEL = 128


class CameraFrames(FrameSource):
    """A second camera's frames, redrawn on the sensor. The arguments are those of `frame_source` and `align`.

    Frames of the sensor's size that come with timestamps are taken as aligned, once the events bear that out.
    """

    def __init__(
        self,
        recording: EventFile,
        frames: PathArgument | Sequence[PathArgument],
        timestamps: PathArgument | None = None,
        rig: PathArgument | Rig | None = None,
        fps: float | None = None,
    ) -> None:
        super().__init__(recording)
        paths = [Path(frames)] if isinstance(frames, str | PathLike) else [Path(part) for part in frames]
        if not paths or (fps is not None and not 0.1 <= fps <= 1e5):
            raise SettingsError("A second camera needs a video or an image folder, and any --fps must be positive.")
        self.footage, self._fps = Footage(paths, Path(timestamps) if timestamps else None), fps
        self.files = self.footage.files
        self._given = rig if rig is None or isinstance(rig, Rig) else read_rig(rig)
        self.kind = "camera"
        size_wh, first_us = self.footage.size_wh, self.footage.first_us
        if self._given:
            self._check_sizes(self._given.geometry, "The rig" if isinstance(rig, Rig) else str(rig))
        elif first_us is not None and self._could_be_sensor(size_wh):
            same = Geometry(size_wh, checked_size(*size_wh, self.footage.path), np.eye(3))
            self.kind, self._given = "recorded", Rig(same, (Stretch(0, self.footage.count, first_us, 0, same),))

    @property
    def sensor_wh(self) -> Size:
        return self._given.geometry.sensor_wh if self._given else self.recording.sensor_wh

    @cached_property
    def rig(self) -> Rig:
        """The clock and the geometry. The first use aligns the camera, unless the rig was made for this very drive."""
        given, footage = self._given, self.footage
        if given and given.made_for:
            if given.stretches and given.made_for == fingerprint(self.recording, footage):
                return given
            given = replace(given, stretches=())
        try:
            found = find_rig(self.recording, footage, given, self._fps)
        except AlignmentError as error:
            if not given or not given.stretches:
                raise
            if self.kind == "recorded":
                if not isinstance(error, TooLittleToCompareError):
                    raise
                self._check_overlap(given.stretches[0])
            logger.warning("%s could not be checked against the events, and is taken as aligned.", footage.path)
            return given
        if found.reversed_polarity:
            logger.warning(
                "%s: its polarity is reversed. Brighter events go with a darker picture.", self.recording.path
            )
        return self._keeping_what_holds(found, given) if given else found

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "frames": self.footage.path.name, "rig": self.rig.as_dict()}

    def frames(
        self, period_us: int = 100_000, start_us: int | None = None, end_us: int | None = None
    ) -> Iterator[GrayFrame]:
        chosen = self.nearest_frames(period_us)
        chosen = chosen[(chosen["t_us"] >= (-(2**63) if start_us is None else start_us))]
        return self.frames_of(chosen if end_us is None else chosen[chosen["t_us"] < end_us])

    def nearest_frames(self, period_us: int) -> NDArray[np.void]:
        """For each multiple of the period that has a frame within half a period: `t_us`, and that frame's `number`,
        `stretch` and `taken_us`."""
        times_us = self.footage.times_at(self.rig.fps)
        table = np.zeros(len(times_us), [(name, np.int64) for name in ("t_us", "number", "stretch", "taken_us")])
        table["number"], table["stretch"] = np.arange(len(table)), -1
        for index, stretch in enumerate(self.rig.stretches):
            own = slice(stretch.first_frame, stretch.end_frame)
            table["stretch"][own], table["taken_us"][own] = index, np.rint(stretch.events_us(times_us[own]))
        table = table[table["stretch"] >= 0]
        # Where two files overlap, the later one's repeats are dropped.
        table = table[table["taken_us"] == np.maximum.accumulate(table["taken_us"])]
        table["t_us"] = (table["taken_us"] + period_us // 2) // period_us * period_us
        table = table[np.lexsort((np.abs(table["taken_us"] - table["t_us"]), table["t_us"]))]
        return table[np.unique(table["t_us"], return_index=True)[1]]

    def frames_of(self, chosen: NDArray[np.void]) -> Iterator[GrayFrame]:
        """The frames for some rows of `nearest_frames`."""
        pictures = zip(chosen.tolist(), self.footage.read(chosen["number"], colour=True), strict=True)
        for stretch, own in groupby(pictures, key=lambda each: each[0][2]):
            view = _SensorView(self.rig.stretches[stretch].geometry, self._filmed)
            for (t_us, _, _, taken_us), picture in own:
                yield view.frame(t_us, taken_us, picture)

    @cached_property
    def _filmed(self) -> Image:
        """255 where the video shows anything, and 0 in the black margins that a letterbox or a warp leaves."""
        numbers = np.unique(np.linspace(0, self.footage.count - 1, _BORDER_FRAMES).astype(int))
        black = (np.maximum.reduce(list(self.footage.read(numbers))) <= _BORDER_LEVEL).astype(np.uint8)
        _, regions = cv2.connectedComponents(black)
        margins = np.isin(regions, np.r_[regions[0], regions[-1], regions[:, 0], regions[:, -1]]) & (black > 0)
        # Frames that are given as aligned and are largely black show a dark scene.
        margins &= self.kind == "camera" or margins.mean() < 0.25
        return np.where(margins, 0, 255).astype(np.uint8)

    def _could_be_sensor(self, size_wh: Size) -> bool:
        """A recording that does not state its size may not have reached the sensor's edges."""
        sensor_wh = self.recording.sensor_wh
        if size_wh == sensor_wh or not self.recording.size_is_inferred:
            return size_wh == sensor_wh
        reached = extent(next(self.recording.events(), concatenate([])))
        return all(
            seen <= side <= 1.25 * max(most, seen) for seen, side, most in zip(reached, size_wh, sensor_wh, strict=True)
        )

    def _check_sizes(self, geometry: Geometry, name: str) -> None:
        if geometry.video_wh != self.footage.size_wh or not self._could_be_sensor(geometry.sensor_wh):
            raise FormatError(
                f"{name} is for a video of {in_words(geometry.video_wh)} and a sensor of {in_words(geometry.sensor_wh)}"
                f" pixels, but these have {in_words(self.footage.size_wh)} and {in_words(self.recording.sensor_wh)}. "
                "Leave --rig out to align them afresh."
            )

    def _check_overlap(self, stretch: Stretch) -> None:
        first_us, last_us = stretch.events_us(self.footage.times_us[[0, -1]])
        for chunk in self.recording.events():
            if chunk["t"][0] > last_us:
                break
            if chunk["t"][-1] >= first_us:
                return
        raise FormatError(
            f"{self.files[-1]} puts the frames at {first_us / 1e6:.3f} to {last_us / 1e6:.3f} s, where "
            f"{self.recording.path.name} has no events. Put both on one clock."
        )

    def _keeping_what_holds(self, found: Rig, given: Rig) -> Rig:
        """Keep the given clock where the events bear it out, and say what of the given rig they do not."""
        name, times_us = self.footage.path, self.footage.times_at(found.fps)
        if (geometry := found.stretches[0].geometry).homography is not given.geometry.homography:
            pixels = geometry.distance(given.geometry, geometry.shared_points[0])
            logger.warning("%s lies up to %.0f pixels from where it was said to, and was aligned afresh.", name, pixels)
        if len(given.stretches) != 1:
            return found
        stated, stretches, worst_us = given.stretches[0], [], 0.0
        for stretch in found.stretches:
            ends_us = times_us[[stretch.first_frame, stretch.end_frame - 1]]
            late_us = max(stretch.events_us(ends_us) - stated.events_us(ends_us), key=abs)
            if abs(late_us) < _SAME_CLOCK_US:
                stretch = replace(stretch, offset_us=stated.offset_us, drift_ppm=stated.drift_ppm)
            stretches.append(stretch)
            worst_us = max(worst_us, late_us, key=abs)
        if abs(worst_us) >= _SAME_CLOCK_US:
            logger.warning("%s: its given times are off by %+.0f ms, and were corrected.", name, -worst_us / 1e3)
        return replace(found, stretches=tuple(stretches))


class _SensorView:
    """Turns the video's RGB pictures into frames, for one geometry."""

    def __init__(self, geometry: Geometry, filmed: Image) -> None:
        self._sensor_wh = geometry.sensor_wh
        zoom = max(min(geometry.magnification, _LONGEST_PICTURE_SIDE / max(self._sensor_wh)), 1)
        width, height = (round(side * zoom) for side in self._sensor_wh)
        self._warp = Warp(geometry, (width, height), np.divide(self._sensor_wh, (width, height)))
        self._blank = ~self._warp.reach | (self._warp(filmed) < 128)
        reach = cv2.resize(self._blank.view(np.uint8), self._sensor_wh, interpolation=cv2.INTER_AREA) == 0
        self._reach = None if reach.all() else reach

    def frame(self, t_us: int, taken_us: int, filmed: Image) -> GrayFrame:
        picture = self._warp(filmed)
        if self._reach is not None:
            picture[self._blank] = _BLANK_LEVEL
        image = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), self._sensor_wh, interpolation=cv2.INTER_AREA)
        is_plain = picture.shape[:2] == image.shape and np.array_equal(picture[..., 0], picture[..., 2])
        dated_us = np.broadcast_to(np.int64(taken_us), image.shape)
        return GrayFrame(t_us, image, dated_us, taken_us, None if is_plain else picture, self._reach)


def align(
    recording: PathArgument | EventFile,
    frames: PathArgument | Sequence[PathArgument],
    *,
    timestamps: PathArgument | None = None,
    rig: PathArgument | Rig | None = None,
    fps: float | None = None,
) -> Rig:
    """Find a second camera's clock and geometry from the data alone. Raises `AlignmentError` if they do not match.

    Args:
        recording: An event file.
        frames: A video, its parts in order, a folder of such parts, or an image folder.
        timestamps: A text file with the time of each frame, on any clock.
        rig: A rig whose geometry is kept if it still holds, so that only the clock is found.
        fps: The rate at which the frames were taken. For images, the common rates are tried.
    """
    recording = recording if isinstance(recording, EventFile) else open_events(recording)
    return CameraFrames(recording, frames, timestamps, rig, fps).rig
