"""Counting a recording's events, window by window and box by box. Hot pixels and noise are not real activity."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.project import Project, Recording, Sample, sample_id
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.events import Events
from ncars_tools.protocol import CropBox
from ncars_tools.streams.activity import hot_mask, is_bare_noise, noise_floor

_CELLS_ACROSS = 152  # sums are kept for cells, so that a large sensor costs no more to search than a small one
_TIME_STEPS = 32
_HOT_EVENTS = 10  # in one window
_BUSIEST_PIXELS = 5
_NOISIEST = 6  # the dark parts of a picture may have this many times the noise of its quietest


class Sum(IntEnum):
    """What is summed over a cell. `UNSEEN` counts the pixels that the frame source does not reach."""

    EVENTS = 0
    BRIGHTER = 1
    TIME = 2
    TIME_SQUARED = 3
    ACTIVE = 4
    UNSEEN = 5


class Statistics(NamedTuple):
    """What a classifier could tell from a crop without looking at it. Times are shares of the window."""

    events: float
    active_pixels: float
    brighter_share: float
    mean_time: float
    time_spread: float


@dataclass(frozen=True)
class Window:
    """The events of the window that is centred on `box_us`.

    Attributes:
        counts, signs, hot: For each pixel, its number of events, the sign of brighter less darker, and if it is hot.
        reach: Where the frame source sees anything. None means everywhere.
        sums: A summed-area table for each `Sum`, over square cells of `cell` pixels. Hot pixels are left out.
        noise: The events of each pixel that noise explains.
    """

    box_us: int
    counts: NDArray[np.integer]
    signs: NDArray[np.int8]
    hot: NDArray[np.bool_]
    reach: NDArray[np.bool_] | None
    sums: NDArray[np.float64]
    cell: int
    noise: float

    @classmethod
    def read(cls, project: Project, recording: Recording, box_us: int) -> "Window":
        protocol, cell = recording.settings.protocol, max(round(recording.width / _CELLS_ACROSS), 1)
        start_us, window_us = protocol.start_us(box_us), protocol.window_us
        pixels = np.zeros((recording.height, recording.width, Sum.ACTIVE), np.int32)
        _count(project.events(recording, start_us, start_us + window_us), start_us, _TIME_STEPS / window_us, pixels)
        counts = np.ascontiguousarray(pixels[..., Sum.EVENTS])
        counts = counts.astype(np.min_scalar_type(counts.max()))
        hot = hot_mask(counts, window_us, _HOT_EVENTS)
        # Given boxes do not depend on the frames.
        frame = project.frame_pieces(recording).nearest(box_us) if recording.run.detector else None
        reach = frame.reach() if frame else None
        sums, signs = _summed(pixels, hot, np.zeros_like(hot) if reach is None else ~reach, cell)
        return cls(box_us, counts, signs, hot, reach, sums, cell, noise_floor(counts * ~hot, signs))

    def real_events(self, xyxy: CropBox) -> float:
        """The events in a crop that come neither from hot pixels nor from noise."""
        inside = _slices(xyxy)
        events, noise = float(self.counts[inside].sum(where=~self.hot[inside])), self.noise * self.hot[inside].size
        return 0 if events < _NOISIEST * noise and is_bare_noise(self.signs[inside]) else events - noise

    def is_seen(self, xyxy: CropBox) -> bool:
        return self.reach is None or bool(self.reach[_slices(xyxy)].all())

    def statistics(self, xyxy: CropBox) -> Statistics:
        x0, y0, x1, y1 = xyxy
        across, down = (max(round(side / self.cell), 1) for side in (x1 - x0, y1 - y0))
        column = min(round(x0 / self.cell), self.sums.shape[2] - 1 - across)
        row = min(round(y0 / self.cell), self.sums.shape[1] - 1 - down)
        pixels = (x1 - x0) * (y1 - y0)
        scale = pixels / (across * down * self.cell**2)
        return Statistics(*cell_statistics(self.sums, column, row, across, down, scale, self.noise * pixels))


@dataclass(frozen=True)
class Windows:
    """Those windows of one piece of a recording that backgrounds may come from, by their instants."""

    project: Project
    recording: Recording
    number: int
    by_instant: dict[int, Window]
    _last: dict[int, Window] = field(default_factory=dict)

    @classmethod
    def read(cls, project: Project, recording: Recording, number: int, instants: NDArray[np.int64]) -> "Windows":
        # Boxes from a file can come much faster than frames do.
        instants = instants[np.unique(instants // FRAME_PERIOD_US, return_index=True)[1]]
        windows = [Window.read(project, recording, box_us) for box_us in instants.tolist()]
        # A moving camera stirs even the quietest parts of the sensor, so the quietest window comes closest.
        noise = min((window.noise for window in windows), default=0)
        project.frame_pieces(recording).frames(number)  # read ahead on this thread, for `_stale_share`
        return cls(project, recording, number, {each.box_us: replace(each, noise=noise) for each in windows})

    def at(self, box_us: int) -> Window:
        """The window of any instant."""
        if box_us not in self.by_instant and box_us not in self._last:
            self._last.clear()
            window = Window.read(self.project, self.recording, box_us)
            self._last[box_us] = replace(window, noise=min(each.noise for each in (window, *self.by_instant.values())))
        return self.by_instant.get(box_us) or self._last[box_us]

    def sample(self, label: str, box_us: int, xyxy: CropBox, track: int | None = None, **known: float | None) -> Sample:
        """The sample of a crop box, with the measures that its events and gray pixels give."""
        counts = np.sort(self.at(box_us).counts[_slices(xyxy)], axis=None, kind="stable")
        events = int(counts.sum())
        known["hot_share"] = counts[-_BUSIEST_PIXELS:].sum() / max(events, 1)
        known["stale"] = self._stale_share(box_us, xyxy)
        name, protocol = self.recording.name, self.recording.settings.protocol
        window_us = protocol.start_us(box_us), protocol.start_us(box_us) + protocol.window_us
        place = (name, label, self.recording.group_at(box_us), track, box_us, *window_us, events, xyxy)
        rounded = {key: None if value is None else round(float(value), 3) for key, value in known.items()}
        return Sample(sample_id(name, *window_us, *xyxy, events), *place, **rounded)  # type: ignore[arg-type]

    def _stale_share(self, box_us: int, xyxy: CropBox) -> float | None:
        frame = self.project.frame_pieces(self.recording).nearest(box_us)
        if frame is None:
            return None
        x0, y0, x1, y1 = (
            int(edge) for edge in np.multiply(xyxy, frame.stale.shape[::-1] * 2) / (self.recording.sensor_wh * 2)
        )
        return cv2.mean(frame.stale[y0 : y1 + 1, x0 : x1 + 1])[0] / 255


def _slices(xyxy: CropBox) -> tuple[slice, slice]:
    return slice(xyxy[1], xyxy[3]), slice(xyxy[0], xyxy[2])


@njit(cache=True, nogil=True)
def _count(events: Events, start_us: int, steps_per_us: float, pixels: NDArray[np.int32]) -> None:
    for event in events:
        y, x, step = np.uint16(event["y"]), np.uint16(event["x"]), np.int32((event["t"] - start_us) * steps_per_us)
        pixels[y, x, Sum.EVENTS.value] += 1
        pixels[y, x, Sum.BRIGHTER.value] += event["p"]
        pixels[y, x, Sum.TIME.value] += step
        pixels[y, x, Sum.TIME_SQUARED.value] += step * step


@njit(cache=True, nogil=True)
def _summed(
    pixels: NDArray[np.int32], hot: NDArray[np.bool_], unseen: NDArray[np.bool_], cell: int
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    height, width = hot.shape
    rows, columns = -(-height // cell), -(-width // cell)
    sums, signs = np.zeros((Sum.UNSEEN.value + 1, rows + 1, columns + 1)), np.empty(hot.shape, np.int8)
    for y in range(height):
        row = y // cell + 1
        events = brighter = time = squares = active = missing = 0  # of this row, up to the current cell
        for column in range(columns):
            for x in range(column * cell, min((column + 1) * cell, width)):
                real = np.int32(not hot[y, x])
                count, on = real * pixels[y, x, Sum.EVENTS.value], real * pixels[y, x, Sum.BRIGHTER.value]
                signs[y, x] = (2 * on > count) - (2 * on < count)
                events, brighter, active, missing = (
                    events + count,
                    brighter + on,
                    active + (count > 0),
                    missing + unseen[y, x],
                )
                time += real * pixels[y, x, Sum.TIME.value]
                squares += real * pixels[y, x, Sum.TIME_SQUARED.value]
            for kind, total in enumerate((events, brighter, time, squares, active, missing)):
                sums[kind, row, column + 1] += total
    for table in sums:
        for row in range(rows):
            for column in range(columns + 1):
                table[row + 1, column] += table[row, column]
    return sums, signs


@njit(cache=True, nogil=True)
def cell_sum(sums: NDArray[np.float64], kind: int, column: int, row: int, across: int, down: int) -> float:
    left, right, top, bottom = np.uint32(column), np.uint32(column + across), np.uint32(row), np.uint32(row + down)
    return sums[kind, bottom, right] - sums[kind, bottom, left] - sums[kind, top, right] + sums[kind, top, left]


@njit(cache=True, nogil=True)
def cell_statistics(
    sums: NDArray[np.float64], column: int, row: int, across: int, down: int, scale: float, noise: float
) -> tuple[float, float, float, float, float]:
    """The `Statistics` of a block of cells. Its counts are multiplied by `scale`, and `noise` events are taken off."""
    events = max(cell_sum(sums, Sum.EVENTS.value, column, row, across, down), 1)
    mean = cell_sum(sums, Sum.TIME.value, column, row, across, down) / events
    variance = cell_sum(sums, Sum.TIME_SQUARED.value, column, row, across, down) / events - mean**2
    return (
        max(events * scale - noise, 1.0),
        max(cell_sum(sums, Sum.ACTIVE.value, column, row, across, down) * scale, 1.0),
        cell_sum(sums, Sum.BRIGHTER.value, column, row, across, down) / events,
        mean / _TIME_STEPS,
        max(variance, 0.0) ** 0.5 / _TIME_STEPS,
    )
