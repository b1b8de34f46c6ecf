"""The first rough match, from no guess at all: when an excerpt of the video was filmed, and how it lies on the sensor.

Both pictures are cut into coarse cells, and each cell's changes make a time series. At the right clock offset, a cell
of the sensor correlates best with the cell of the video that shows the same place, however the camera is turned or
mirrored. At a wrong offset those best partners are scattered. So the offset is the one at which the most of them
agree on one rotation, scale and shift.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.gray.camera.changes import Changes, EventSums, Excerpt, band_pass, log_brightness
from ncars_tools.gray.camera.geometry import Geometry, Points, Size, Warp, pixel_grid, plain_mapping

CELLS_A_SIDE = 26  # on the sensor; a side is the square root of the area
LEAST_STEPS = 12

_VIDEO_CELLS_A_SIDE = (80, 50, 32, 20, 12)  # for a view from three times wider than the sensor's to half as wide
_PROBES = 128
_LEADING_PROBES = 24  # each two of the best correlated propose a mapping
_AGREE_WITHIN_CELLS = 1.2
_LEAST_VOTES = 11
_DECISIVE_VOTES = 30
_TICKS_A_TRY = 3  # the votes fall off over several steps of the video, so not every offset need be tried
_TRIES_A_BATCH = 128
_MOST_GUESSES = 4
_LEAST_MOTION = 0.01  # in log brightness


@dataclass(frozen=True)
class Guess:
    """A rough match: the events' clock is `offset_us` ahead of the video's.

    `sign` is -1 if the events' polarity is the wrong way round, as some cameras and converters store it.
    """

    offset_us: float
    geometry: Geometry
    sign: int


class _Vote(NamedTuple):
    """The support for the best mapping at one offset, each probe's place in both pictures, and which agree."""

    votes: float
    offset_us: float
    video_shares: Points
    sensor_cells: Points
    agree: NDArray[np.bool_]
    sign: int


class Timeline:
    """The coarse changes of a whole recording over steps of `step_us`, one beginning at every tick.

    Attributes:
        tries: How many offsets have been tried with an unknown geometry, which takes milliseconds each.
    """

    def __init__(self, sums: EventSums, sensor_wh: Size, video_wh: Size, step_us: float) -> None:
        self.sums, self.sensor_wh, self._video_wh = sums, sensor_wh, video_wh
        self.tries = 0
        starts_us = np.arange(sums.first_us, max(sums.last_us - step_us, sums.first_us) + 1, sums.tick_us)
        self._first_middle_us = sums.first_us + step_us / 2
        self._patterns = np.empty((len(starts_us), np.prod(sums.size_wh)), np.float32)
        busy = np.zeros(self._patterns.shape[1])
        for tick, start_us in enumerate(starts_us.tolist()):
            change = sums.between(start_us, start_us + step_us)
            self._patterns[tick] = _pattern(change)
            busy += np.abs(change).ravel()
        active = np.flatnonzero(busy >= 0.15 * np.percentile(busy, 90))
        self._probes = active[np.unique(np.linspace(0, len(active) - 1, _PROBES).astype(int))]
        self._probe_xy = pixel_grid(sums.size_wh)[self._probes]

    def guesses(self, excerpt: Excerpt, near_us: float, within_us: float = np.inf) -> Iterator[Guess]:
        """Rough matches with any geometry. Offsets are tried outwards from `near_us`, up to `within_us` away."""
        offsets_us = self._offsets(excerpt, near_us, within_us)[::_TICKS_A_TRY]
        offsets_us = offsets_us[np.argsort(np.abs(offsets_us - near_us))]
        levels = _video_levels(excerpt) if len(offsets_us) else []
        tick_us, votes, given_us = self.sums.tick_us, list[_Vote](), list[float]()
        for start in range(0, len(offsets_us), _TRIES_A_BATCH):
            batch = offsets_us[start : start + _TRIES_A_BATCH].tolist()
            votes += [vote for us in batch if (vote := self._vote(excerpt, levels, us)).votes >= _LEAST_VOTES]
            self.tries += len(batch)
            enough = _DECISIVE_VOTES if start + len(batch) < len(offsets_us) else _LEAST_VOTES
            for vote in sorted((vote for vote in votes if vote.votes >= enough), key=_support, reverse=True):
                if len(given_us) < _MOST_GUESSES and all(abs(vote.offset_us - us) > 12 * tick_us for us in given_us):
                    given_us.append(vote.offset_us)
                    yield self._climb(excerpt, levels, vote)

    def _climb(self, excerpt: Excerpt, levels: list["_Level"], vote: _Vote) -> Guess:
        """Driving forwards, a later time looks much like a closer view, so the votes peak over a broad range."""
        while True:
            around_us = vote.offset_us + self.sums.tick_us * np.array([-4, -2, -1, 1, 2, 4])
            best = max((self._vote(excerpt, levels, offset_us) for offset_us in around_us.tolist()), key=_support)
            if best.votes <= vote.votes:
                break
            vote = best
        video, agree = vote.video_shares * self._video_wh - 0.5, vote.agree
        terms = np.c_[video, np.ones(len(video))]
        for _ in range(5):  # if the video was resized to another shape, only a band of it has agreed so far
            misses = terms @ np.linalg.lstsq(terms[agree], vote.sensor_cells[agree])[0] - vote.sensor_cells
            agree = vote.agree | (np.hypot(*misses.T) < 1.5 * _AGREE_WITHIN_CELLS)
        mapping = plain_mapping(video[agree], (vote.sensor_cells[agree] + 0.5) * self.sums.cell - 0.5)
        return Guess(vote.offset_us, Geometry(self._video_wh, self.sensor_wh, mapping), vote.sign)

    def guess_clock(
        self, excerpt: Excerpt, geometry: Geometry, near_us: float, within_us: float = np.inf
    ) -> Guess | None:
        """The best rough match with a known geometry. None if the excerpt cannot overlap the recording."""
        warp = Warp(geometry, self.sums.size_wh, self.sums.cell)
        offsets_us = self._offsets(excerpt, near_us, within_us)
        if not len(offsets_us):
            return None
        changes = np.diff([log_brightness(warp(image)) for image in excerpt.images], axis=0)
        patterns = np.array([_pattern(change) for change in changes]) * warp.reach.ravel()
        ticks, inside = self._ticks(excerpt, offsets_us)
        first = ticks.min()
        products = self._patterns[first : ticks.max() + 1] @ patterns.T
        scores = (products[ticks - first, np.arange(len(patterns))] * inside).sum(axis=1) / np.sqrt(inside.sum(axis=1))
        best = np.argmax(np.abs(scores))
        return Guess(float(offsets_us[best]), geometry, 1 if scores[best] >= 0 else -1)

    def _offsets(self, excerpt: Excerpt, near_us: float, within_us: float) -> NDArray[np.float64]:
        """The offsets that leave enough of the excerpt within the recording."""
        middles_us = excerpt.middles_us
        spare = min(LEAST_STEPS, len(middles_us) // 2)
        low_us, high_us = self.sums.first_us - middles_us[-1 - spare], self.sums.last_us - middles_us[spare]
        near_us = min(max(near_us, low_us), high_us)
        offsets_us = np.arange(max(low_us, near_us - within_us), min(high_us, near_us + within_us), self.sums.tick_us)
        return offsets_us[self._ticks(excerpt, offsets_us)[1].any(axis=1)]

    def _ticks(self, excerpt: Excerpt, offsets_us: Any) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """For each offset, the tick of each step of the excerpt, and whether the recording has it."""
        times_us = np.add.outer(offsets_us, excerpt.middles_us) - self._first_middle_us
        ticks = np.rint(times_us / self.sums.tick_us).astype(np.int64)
        return ticks.clip(0, len(self._patterns) - 1), (ticks >= 0) & (ticks < len(self._patterns))

    def _vote(self, excerpt: Excerpt, levels: list["_Level"], offset_us: float) -> _Vote:
        ticks, inside = self._ticks(excerpt, offset_us)
        best = _Vote(0.0, offset_us, self._probe_xy[:0], self._probe_xy[:0], np.zeros(0, bool), 1)
        if inside.sum() < 2:
            return best
        series = _standardised(self._patterns[ticks[inside]][:, self._probes]).T
        steps = np.flatnonzero(inside)
        for level in levels:
            correlations = series @ level.series[steps[0] : steps[-1] + 1]
            for sign, partners in ((1, correlations.argmax(axis=1)), (-1, correlations.argmin(axis=1))):
                strengths = sign * correlations[np.arange(len(partners)), partners]
                order = np.argsort(-strengths)
                video, sensor = level.cells_xy[partners[order]], self._probe_xy[order]
                agree = _largest_consensus(video.view(complex)[:, 0], sensor.view(complex)[:, 0])
                # The strength settles ties between neighbouring offsets.
                votes = float((0.5 + strengths[order][agree]).sum())
                if votes > best.votes:
                    best = _Vote(votes, offset_us, (video + 0.5) / level.size_wh, sensor, agree, sign)
        return best


def has_motion(excerpt: Excerpt) -> bool:
    """Whether anything moves in the excerpt. A change of exposure alone does not count."""
    logs = [cv2.resize(log_brightness(image), (48, 32), interpolation=cv2.INTER_AREA) for image in excerpt.images[::2]]
    moved = [np.percentile(np.abs(band_pass(change, 0.7, 2)), 99.5) for change in np.diff(logs, axis=0)]
    return bool(np.percentile(moved, 85) > _LEAST_MOTION)


def _support(vote: _Vote) -> float:
    return vote.votes


@dataclass(frozen=True)
class _Level:
    """The video in cells of one size: a series for each cell that changes at all."""

    size_wh: Size
    cells_xy: Points
    series: Changes


def _video_levels(excerpt: Excerpt) -> list[_Level]:
    height, width = excerpt.images[0].shape
    sizes = [
        (max(round(cells * (width / height) ** 0.5), 2), max(round(cells * (height / width) ** 0.5), 2))
        for cells in _VIDEO_CELLS_A_SIDE
    ]
    logs = [cv2.resize(log_brightness(image), sizes[0], interpolation=cv2.INTER_AREA) for image in excerpt.images]
    levels = []
    for size in sizes:
        changes = np.array([cv2.resize(change, size, interpolation=cv2.INTER_AREA) for change in np.diff(logs, axis=0)])
        busy = np.abs(changes).mean(axis=0).ravel()
        active = busy >= 0.1 * np.percentile(busy, 90)
        series = _standardised(np.array([_pattern(change) for change in changes])[:, active])
        levels.append(_Level(size, pixel_grid(size)[active], np.ascontiguousarray(series)))
    return levels


def _pattern(change: Changes) -> Changes:
    """A step's changes with the large ones subdued and the whole of length 1, so that no jolt or lamp decides alone."""
    detail = band_pass(change, 0.7, 2).ravel()
    pattern = np.copysign(np.sqrt(np.abs(detail)), detail)
    return pattern / (np.linalg.norm(pattern) + np.float32(1e-9))


def _standardised(series: NDArray[Any]) -> NDArray[Any]:
    centred = series - series.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + np.float32(1e-9))


@njit(cache=True, nogil=True)
def _square(vector: complex) -> float:
    return vector.real**2 + vector.imag**2


@njit(cache=True, nogil=True)
def _largest_consensus(video: Any, sensor: Any) -> NDArray[np.bool_]:
    """Which pairs of points, given as complex numbers, agree on one similarity with a scale near 1."""
    best, agree = np.zeros(len(video), np.bool_), np.zeros(len(video), np.bool_)
    most = 0
    for points in (video, np.conj(video)):
        for i in range(min(_LEADING_PROBES, len(video))):
            for j in range(i):
                from_video, from_sensor = points[i] - points[j], sensor[i] - sensor[j]
                if _square(from_sensor) < 16 or not 0.4 < _square(from_video) / _square(from_sensor) < 2.7:
                    continue
                turn, count = from_sensor / from_video, 0
                for k in range(len(video)):
                    miss = (points[k] - points[i]) * turn + sensor[i] - sensor[k]
                    agree[k] = _square(miss) < _AGREE_WITHIN_CELLS**2
                    count += agree[k]
                if count > most:
                    most, best, agree = count, agree, best
    return best
