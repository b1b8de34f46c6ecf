"""A recording's gray frames, at multiples of the frame period on its own clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate
from ncars_tools.gray.exposures import NEVER, exposures, starting_polarity
from ncars_tools.gray.tone import ToneMap, fill_gaps

if TYPE_CHECKING:
    from ncars_tools.streams.event_file import EventFile


@dataclass(frozen=True)
class GrayFrame:
    """The scene at about `t_us`, which is a multiple of the frame period on the events' clock.

    Attributes:
        image: Gray levels, of the sensor's size.
        dated_us: The instant that each pixel's gray level describes.
        taken_us: When the picture was truly taken, within half a period of `t_us`. Left out, it is `t_us`.
        picture: What a detector should see, if that is not `image`: exactly the sensor's field of view, so that boxes
            map by scaling alone, in any resolution, gray or RGB.
        reach: Where the source sees anything, of the sensor's size. None means everywhere.
    """

    t_us: int
    image: NDArray[np.uint8]
    dated_us: NDArray[np.int64]
    taken_us: int = NEVER
    picture: NDArray[np.uint8] | None = None
    reach: NDArray[np.bool_] | None = None

    def __post_init__(self) -> None:
        if self.taken_us == NEVER:
            object.__setattr__(self, "taken_us", self.t_us)

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which pixels were measured. The others are filled in from their neighbours."""
        return self.dated_us != NEVER

    @property
    def age_us(self) -> NDArray[np.int64]:
        """How far from `t_us` each pixel was measured; huge where it never was."""
        return np.abs(self.t_us - self.dated_us)


def gray_frames(recording: "EventFile", period_us: int = 100_000) -> Iterator[GrayFrame]:
    """Stream the frames of a recording that has gray levels. While nothing changes, frames share their arrays."""
    if not recording.has_gray:
        raise FormatError(f"{recording.path} has no gray levels. Supply its _aps.dat file, or a video.")
    if recording.has_crossings:
        return _exposed_frames(recording, period_us)
    return nearest_frames(recording.frames(), period_us)


def _exposed_frames(recording: "EventFile", period_us: int) -> Iterator[GrayFrame]:
    crossings = recording.crossings()
    first_crossings, first_events = next(crossings, concatenate([])), next(recording.events(), concatenate([]))
    polarity = starting_polarity(first_events, first_crossings, recording.sensor_wh)
    tone_map, frame = ToneMap(period_us), None
    for state in exposures(chain([first_crossings], crossings), recording.sensor_wh, polarity, period_us):
        if frame and frame.dated_us is state.dated_us:
            frame = replace(frame, t_us=state.t_us, taken_us=state.t_us)
        else:
            valid = state.dated_us != NEVER
            frame = GrayFrame(state.t_us, fill_gaps(tone_map(state.duration_us, valid), valid), state.dated_us)
        yield frame


def nearest_frames(pictures: Iterable[tuple[int, NDArray[np.uint8]]], period_us: int) -> Iterator[GrayFrame]:
    """The picture nearest to each instant. One with none within half a period has no frame: its boxes would be off."""
    for number, near in groupby(pictures, key=lambda picture: (picture[0] + period_us // 2) // period_us):
        t_us = number * period_us
        taken_us, image = min(near, key=lambda picture: abs(picture[0] - t_us))
        yield GrayFrame(t_us, image, np.broadcast_to(np.int64(taken_us), image.shape), taken_us)
