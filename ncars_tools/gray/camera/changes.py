"""What both cameras measure: the change in log brightness from one instant to another.

For a video it is the difference of two frames' logarithms. For an event camera it is the sum of the polarities.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.events import EventCursor, Events
from ncars_tools.gray.camera.geometry import Image, Size

Changes = NDArray[np.float32]

# The offset keeps the noise of dark pixels from counting as large changes.
_LOG_OF_LEVEL = np.log(np.arange(256, dtype=np.float32) + 40)
_MOST_WORKING_CELLS = 480
_MOST_EVENTS_A_TICK = 8  # of one pixel, so that a hot one counts no more than a strong edge


@dataclass(frozen=True)
class Excerpt:
    """Some frames of the video, in gray and perhaps shrunk, with their numbers and their times on its own clock."""

    numbers: NDArray[np.int64]
    times_us: NDArray[np.float64]
    images: list[Image]

    @property
    def step_us(self) -> float:
        return float(self.times_us[-1] - self.times_us[0]) / (len(self.times_us) - 1)

    @property
    def middles_us(self) -> NDArray[np.float64]:
        """The middle of each step from one frame to the next."""
        return (self.times_us[1:] + self.times_us[:-1]) / 2

    def halves(self) -> "list[Excerpt]":
        ranges = slice(len(self.images) // 2 + 1), slice(len(self.images) // 2, None)
        return [Excerpt(self.numbers[own], self.times_us[own], self.images[own]) for own in ranges]


@dataclass(frozen=True)
class EventSums:
    """The running sum of the polarities in each square cell of `cell` pixels, at every `tick_us` from `first_us`."""

    first_us: int
    tick_us: int
    cell: int
    sums: list[Changes]

    @property
    def last_us(self) -> int:
        return self.first_us + self.tick_us * (len(self.sums) - 1)

    @property
    def size_wh(self) -> Size:
        return self.sums[0].shape[1], self.sums[0].shape[0]

    def at(self, t_us: float) -> Changes:
        place = min(max((t_us - self.first_us) / self.tick_us, 0), len(self.sums) - 1)
        tick, share = int(place), place % 1
        return cv2.addWeighted(self.sums[tick], 1 - share, self.sums[tick + (share > 0)], share, 0)

    def between(self, start_us: float, end_us: float) -> Changes:
        return self.at(end_us) - self.at(start_us)


class EventSummer:
    """Sums stretches of a recording. Going back by more than `memory_us` reads it again from the start.

    Args:
        read: Gives the recording's events from the start, in chunks.
    """

    def __init__(
        self, read: Callable[[], Iterable[Events]], sensor_wh: Size, cell: int, tick_us: int, memory_us: int = 0
    ) -> None:
        self._read, self._cell, self._tick_us, self._memory_us = read, cell, tick_us, memory_us
        self._cell_of = np.arange(max(sensor_wh), dtype=np.uint16) // cell
        self._zeros = np.zeros([-(-side // cell) for side in sensor_wh[::-1]], np.float32)
        self._pixels = np.zeros((*sensor_wh[::-1], 4), np.int16)
        self._cursor = EventCursor(read())
        self.first_us = self._cursor.next_us
        self._held_us, self._held = self.first_us or 0, [self._zeros]

    def sums(self, start_us: float, end_us: float) -> EventSums:
        """Sums that span these times, as far as the recording does."""
        tick_us = self._tick_us
        start_us = max(start_us, self.first_us or 0)
        keep_us = max(int(start_us) - self._memory_us, self.first_us or 0)
        if start_us < self._held_us:
            self._cursor, self._held, self._pixels[:] = EventCursor(self._read()), [], 0
        else:
            drop = max((keep_us - self._held_us) // tick_us, 0)
            self._held_us, self._held = self._held_us + drop * tick_us, self._held[drop:]
        if not self._held:
            self._held_us, self._held = keep_us, [self._zeros]
            for _ in self._cursor.until(keep_us):
                pass
        t_us = self._held_us + tick_us * (len(self._held) - 1)
        while t_us < end_us and self._cursor.next_us is not None:
            t_us, total = t_us + tick_us, self._held[-1]
            if self._cursor.next_us < t_us:
                total = total.copy()
            for chunk in self._cursor.until(t_us):
                _add_events(chunk, t_us // tick_us % 2**15, self._cell_of, self._pixels, total)
            self._held.append(total)
        return EventSums(self._held_us, tick_us, self._cell, self._held.copy())


def working_cell(sensor_wh: Size) -> int:
    """The side, in pixels, of the cells on which fine comparisons work: a pixel, unless the sensor is large."""
    return -(-max(sensor_wh) // _MOST_WORKING_CELLS)


def log_brightness(image: Image) -> Changes:
    return cv2.LUT(image, _LOG_OF_LEVEL)


def band_pass(change: Changes, fine: float, coarse: float) -> Changes:
    """Keep detail between two sizes. Finer is mostly noise, and coarser is exposure control and flicker."""
    width = 2 * round(1.7 * coarse) + 1
    return cv2.GaussianBlur(change, (0, 0), fine) - cv2.blur(change, (width, width))


def detail(change: Changes) -> Changes:
    """What fine comparisons look at, on working cells."""
    return band_pass(change, 1, 4)


@njit(cache=True, nogil=True)
def _add_events(events: Any, tick: int, cell_of: Any, pixels: Any, total: Any) -> None:
    """`pixels` has each pixel's latest tick, its count of events in that tick, and its latest polarity.

    An event that reverses its pixel's last one counts twice. By then the light has come back through the part of a
    threshold that it had overshot, which no event reports. Counting it once would make the events lag the video.
    """
    for event in events:
        x, y, sign = np.uint16(event["x"]), np.uint16(event["y"]), 2 * event["p"] - 1
        if x < pixels.shape[1] and y < pixels.shape[0]:
            count = min(pixels[y, x, 1] * (pixels[y, x, 0] == tick), _MOST_EVENTS_A_TICK)
            total[cell_of[y], cell_of[x]] += (count < _MOST_EVENTS_A_TICK) * (1.5 * sign - 0.5 * pixels[y, x, 2])
            pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2] = tick, count + 1, sign
