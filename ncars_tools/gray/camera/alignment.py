"""Aligning a second camera with an event camera, from the data alone.

An excerpt of the video is searched for in the events (`search`), the rough match is refined and put to the test
(`matching`, `fitting`), and the result is followed along the whole video (`following`). Where it is lost, the
search begins again.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from math import ceil

import numpy as np
import xxhash
from numpy.typing import NDArray

from ncars_tools.errors import AlignmentError
from ncars_tools.gray.camera.changes import EventSummer, EventSums, Excerpt, working_cell
from ncars_tools.gray.camera.fitting import Clock, Fit, fit
from ncars_tools.gray.camera.following import (
    JUMP_STEPS,
    LEAST_SHARE,
    MARGIN_STEPS,
    Anchor,
    Follower,
    clock_runs,
    frames_of,
)
from ncars_tools.gray.camera.footage import Footage, frame_period_us
from ncars_tools.gray.camera.geometry import Geometry, Size
from ncars_tools.gray.camera.matching import Matcher, Matches
from ncars_tools.gray.camera.rig import Rig, Stretch
from ncars_tools.gray.camera.search import CELLS_A_SIDE, LEAST_STEPS, Guess, Timeline, has_motion
from ncars_tools.progress import progress
from ncars_tools.streams.event_file import EventFile

logger = logging.getLogger(__name__)

_STEP_US = 100_000  # between the frames that are compared; less in a recording too short for 50 such steps
_ANCHOR_STEPS = 60
_CHECKPOINT_STEPS = 10
_MOST_STEPS_APART = 100
_CHECKPOINTS = 30
_LONGEST_US = 4 * 3600 * 10**6
_MOST_TRIES, _MOST_TRIES_AFRESH = 40_000, 3000
_MOST_SEARCHES = 12
_COMMON_FPS = (30, 10, 25, 20, 15, 60, 50, 12, 5, 40, 100, 120, 160, 200, 7.5)
_LEAST_COVERAGE = 0.1
_LEAST_OVERLAP_US = 2_000_000
# For each round of refining. Wrong matches between like streets reach about 0.4, and right ones over 0.9.
_LEAST_TRUST, _FULL_TRUST = (0.35, 0.5, 0.6, 0.65, 0.65, 0.65), 0.85
_BUSY_SHARE = 0.25  # of the activity in the busiest tiles
# In working cells. The errors are standard errors.
_SAME_GEOMETRY, _DOUBTFUL_ERROR, _USELESS_ERROR = 2.0, 1.0, 6.0
_DOUBTFUL_CLOCK_ERROR_US, _USELESS_CLOCK_ERROR_US = 3300, 20_000


class TooLittleToCompareError(AlignmentError):
    """The scene is too still, or the recording or the video is too short, to tell whether they belong together."""


def find_rig(recording: EventFile, footage: Footage, given: Rig | None = None, fps: float | None = None) -> Rig:
    """Find the clock and the geometry. Those of `given` are tried first, and its geometry is kept if it holds."""
    sensor_wh = given.geometry.sensor_wh if given else recording.sensor_wh
    coarse = _coarse_sums(recording, sensor_wh)
    fps = fps or (given.fps if given and not footage.has_rate else None)
    rates = [fps] if fps or footage.has_rate else _COMMON_FPS
    moves = False
    for rate in rates:
        aligner = _Aligner(recording, footage, coarse, sensor_wh, rate)
        if rig := aligner.align(given, _MOST_TRIES // min(len(rates), 4)):
            return rig
        moves |= aligner.saw_motion
    if not moves:
        raise TooLittleToCompareError(
            f"{footage.path} cannot be aligned with {recording.path}: the scene is too still, or the video too short. "
            "Both cameras must see a few seconds of the same motion. Record while driving, or pan the rig at the start."
        )
    rate_remedy = " If the images were not taken at a common rate, give it with `ncars align --fps`." * (len(rates) > 1)
    raise AlignmentError(
        f"{footage.path} does not match {recording.path} at any time, turn or scale. Check that it is the video of "
        f"this drive, that both ran together for a few seconds of motion, and that their views overlap.{rate_remedy}"
    )


def fingerprint(recording: EventFile, footage: Footage) -> str:
    """Tells this pair from any other, whatever the files are called."""
    digest = xxhash.xxh3_64(footage.times_us.tobytes())
    digest.update(next(recording.events(), np.empty(0))[:1000].tobytes())
    for path in (recording.files[0], footage.files[0], footage.files[-1]):
        with path.open("rb") as file:
            digest.update(file.read(1 << 20) + str(path.stat().st_size).encode())
    return digest.hexdigest()


def _coarse_sums(recording: EventFile, sensor_wh: Size) -> EventSums:
    cell = max(round(np.sqrt(np.prod(sensor_wh)) / CELLS_A_SIDE), 1)
    summer = EventSummer(lambda: recording.events_with_bar("Reading events"), sensor_wh, cell, _STEP_US // 2)
    if summer.first_us is None:
        raise TooLittleToCompareError(f"{recording.path} holds no events, so there is nothing to align a video with.")
    sums = summer.sums(summer.first_us, summer.first_us + _LONGEST_US)
    if sums.last_us - sums.first_us >= _LONGEST_US:
        raise AlignmentError(f"{recording.path} spans over 4 hours, or its clock jumps. Cut it into shorter files.")
    if (tick_us := (sums.last_us - sums.first_us) // 100) < sums.tick_us:
        sums = EventSummer(recording.events, sensor_wh, cell, tick_us).sums(sums.first_us, sums.last_us)
    return sums


class _Aligner:
    """Aligns footage whose frames have the times that it states, or come at the rate `fps`."""

    def __init__(
        self, recording: EventFile, footage: Footage, coarse: EventSums, sensor_wh: Size, fps: float | None
    ) -> None:
        self._recording, self._footage, self._fps, self._cell = recording, footage, fps, working_cell(sensor_wh)
        self._times_us = footage.times_at(fps)
        period_us = frame_period_us(self._times_us)
        self._step_us = period_us * max(round(2 * coarse.tick_us / period_us), 1)
        self._timeline = Timeline(coarse, sensor_wh, footage.size_wh, self._step_us)
        memory_us = round((JUMP_STEPS + MARGIN_STEPS) * self._step_us)
        self._summer = EventSummer(recording.events, sensor_wh, self._cell, ceil(self._step_us / 4), memory_us)
        self._parts = [range(*ends) for ends in pairwise([*footage.part_starts, footage.count])]
        self._shrink = max(int(np.sqrt(np.prod(footage.size_wh) / np.prod(sensor_wh)) * self._cell / 2.5), 1)
        self.saw_motion = False

    def align(self, given: Rig | None, most_tries: int) -> Rig | None:
        whole = range(self._footage.count)
        near_us = given.first_frame_us if given else None
        anchor = self._find(whole, given.geometry if given else None, near_us, most_tries)
        if anchor is None or not (followed := self._follow(anchor, whole)):
            return None
        stretches, result = followed
        searched: set[range] = set()
        while len(searched) < _MOST_SEARCHES and (gaps := [g for g in self._gaps(stretches) if g not in searched]):
            searched.add(gap := gaps[0])
            nearest = min(stretches, key=lambda each: abs(each.end_frame - gap.start))
            again = self._find(gap, nearest.geometry, nearest.offset_us, _MOST_TRIES_AFRESH)
            if again and (followed := self._follow(again, gap)) and self._is_usable(followed[1]):
                stretches = sorted(stretches + followed[0], key=lambda each: each.first_frame)
        self._judge(result, stretches)
        self._report(stretches)
        match, made_for = round(float(result.agreeing.mean()), 2), fingerprint(self._recording, self._footage)
        kept = tuple(map(self._within_recording, stretches))
        return Rig(kept[-1].geometry, kept, self._fps, match, made_for, reversed_polarity=anchor.sign < 0)

    def _find(self, frames: range, known: Geometry | None, near_us: float | None, most_tries: int) -> Anchor | None:
        """Search for excerpts of these frames, first with the `known` geometry and then with any."""
        timeline = self._timeline
        windows = [
            steps[start : start + _ANCHOR_STEPS + 1]
            for steps in self._steps(frames)
            if len(steps) > LEAST_STEPS
            for start in _spaced(len(steps) - _ANCHOR_STEPS - 1, 0.75 * _ANCHOR_STEPS)
        ]
        windows = [windows[i] for i in _spread_order(len(windows))]
        if near_us is not None:
            windows.sort(key=lambda numbers: self._share_recorded(Clock(near_us), numbers) < 0.5)
        expected_us = timeline.sums.first_us if near_us is None else near_us
        last_try = timeline.tries + most_tries
        for numbers in progress(windows, "Searching", unit="excerpt", delay=2):
            if timeline.tries > last_try:
                break
            if not has_motion(excerpt := next(self._excerpts([numbers]))):
                continue
            self.saw_motion |= timeline.sums.last_us - timeline.sums.first_us > LEAST_STEPS * self._step_us
            # Where little moves, a known geometry may be all that tells a shift from a delay, so it is first kept.
            as_known = timeline.guess_clock(excerpt, known, expected_us) if known else None
            if as_known and (
                anchor := self._test(excerpt, as_known, known, True) or self._test(excerpt, as_known, known)
            ):
                return anchor
            for guess in timeline.guesses(excerpt, expected_us, most_tries * timeline.sums.tick_us):
                if anchor := self._test(excerpt, guess, known):
                    return anchor
        return None

    def _test(self, excerpt: Excerpt, guess: Guess, known: Geometry | None, keep: bool = False) -> Anchor | None:
        """Refine a guess, or with `keep` only its clock, and accept it if the events then agree with the video.

        A geometry that comes out all but the same as the `known` one gives way to that.
        """
        geometry, clock = guess.geometry, Clock(guess.offset_us)
        ends_us, margin_us = excerpt.times_us[[0, -1]], MARGIN_STEPS * self._step_us
        sums = self._summer.sums(clock(ends_us[0]) - margin_us, clock(ends_us[1]) + margin_us)
        for attempt, least_trust in enumerate(_LEAST_TRUST):
            if geometry.coverage < _LEAST_COVERAGE / 4:
                return None
            matcher = Matcher(geometry, guess.sign)
            matches = matcher.match(excerpt, matcher.video_steps(excerpt), sums, clock(excerpt.times_us))
            least_activity = _BUSY_SHARE * np.percentile(matches.activity, 97) if len(matches) else 0
            matches = matches[matches.activity > least_activity]
            result = fit(matches, geometry, clock, keep_geometry=keep)
            if not attempt and result and result.trust < _FULL_TRUST and len(excerpt.images) > 2 * LEAST_STEPS:
                # Frames may have been dropped, or the camera bumped, within this very excerpt.
                for half in excerpt.halves():
                    own = matches[np.isin(matches.video_us, half.middles_us)]
                    if (better := fit(own, geometry, clock, keep_geometry=keep)) and better.trust > result.trust + 0.15:
                        excerpt, result, ends_us = half, better, half.times_us[[0, -1]]
            if result is None or result.trust < least_trust:
                return None
            moved_us = np.abs(result.clocks[0](ends_us) - clock(ends_us)).max()
            geometry, clock = result.geometry, result.clocks[0]
            if attempt and moved_us < self._step_us * (0.025 if attempt + 1 < len(_LEAST_TRUST) else 0.15):
                if result.trust < (_FULL_TRUST if keep else _LEAST_TRUST[-1]) or result.agreeing.mean() < LEAST_SHARE:
                    return None
                share, seen_xy = float(result.agreeing.mean()), matches.video_xy[result.agreeing]
                if known and geometry.distance(known, seen_xy) < _SAME_GEOMETRY * self._cell:
                    kept = known if any(known.parallax_xy) else replace(known, parallax_xy=geometry.parallax_xy)
                    return Anchor(kept, clock, guess.sign, least_activity, share, is_as_given=True)
                return Anchor(geometry, clock, guess.sign, least_activity, share)
        return None

    def _follow(self, anchor: Anchor, frames: range) -> tuple[list[Stretch], Fit] | None:
        """The stretches of these frames over which the anchor's geometry holds, and the fit to all of them."""
        geometry, clock = anchor.geometry, anchor.clock
        windows = self._checkpoints([steps[self._is_recorded(clock, steps)] for steps in self._steps(frames)])
        follower = Follower(self._summer, self._timeline, anchor)
        excerpts = progress(self._excerpts(windows), "Following", total=len(windows), unit="checkpoint", delay=2)
        checkpoints = [follower.check(excerpt) for excerpt in excerpts]
        runs = clock_runs(checkpoints, self._step_us)
        # One checkpoint alone cannot tell a jump from its own mistake, or from a jump within it.
        runs = [run for run in runs if len(run) > 1 or len(runs) == 1]
        if not runs:
            return None
        matches = Matches.joined([each.matches for run in runs for each in run])
        numbers = np.repeat(np.arange(len(runs)), [sum(len(each.matches) for each in run) for run in runs])
        result = fit(matches, geometry, clock, numbers, keep_geometry=anchor.is_as_given)
        if result is None:
            return None
        geometry = geometry if anchor.is_as_given else result.geometry
        stretches = [
            Stretch(span.start, span.stop, round(clock.offset_us), round((clock.rate - 1) * 1e6, 2), geometry)
            for run, clock in zip(runs, result.clocks, strict=True)
            for span in frames_of(run, checkpoints, self._parts, frames)
        ]
        return sorted(stretches, key=lambda each: each.first_frame), result

    def _checkpoints(self, parts: list[NDArray[np.int64]]) -> list[NDArray[np.int64]]:
        """The frames of each checkpoint, from the steps of each file. A short video is covered throughout."""
        apart = np.clip(sum(map(len, parts)) / _CHECKPOINTS, _CHECKPOINT_STEPS, _MOST_STEPS_APART)
        windows = []
        for steps in (steps for steps in parts if len(steps) > _CHECKPOINT_STEPS // 2):
            starts = _spaced(len(steps) - _CHECKPOINT_STEPS - 1, apart)
            # To begin just after a keyframe saves decoding the frames before, which can be seconds of them.
            cheap = np.searchsorted(steps, self._footage.keyframes)
            for number, start in enumerate(starts[1:-1], 1):
                nearest = int(cheap[np.argmin(np.abs(cheap - start))])
                starts[number] = nearest if abs(nearest - start) < (apart - _CHECKPOINT_STEPS) / 2 else start
            windows += [steps[start : start + _CHECKPOINT_STEPS + 1] for start in sorted(set(starts))]
        return windows

    def _steps(self, frames: range) -> list[NDArray[np.int64]]:
        """For each file, those of the frames that lie about a step apart."""
        chosen = []
        for part in self._parts:
            if own := range(max(part.start, frames.start), min(part.stop, frames.stop)):
                steps = (self._times_us[own.start : own.stop] - self._times_us[own.start]) / self._step_us
                slack = frame_period_us(self._times_us[own.start : own.stop]) / self._step_us / 2
                chosen.append(own.start + np.unique(np.floor(steps + slack), return_index=True)[1])
        return chosen

    def _excerpts(self, windows: list[NDArray[np.int64]]) -> Iterator[Excerpt]:
        """Windows are in order and may overlap. Each frame is decoded once."""
        numbers = np.unique(np.concatenate(windows)) if windows else np.empty(0, int)
        images = zip(numbers.tolist(), self._footage.read(numbers, shrink=self._shrink), strict=True)
        held: dict[int, NDArray[np.uint8]] = {}
        for window in windows:
            held = {number: image for number, image in held.items() if number >= window[0]}
            held |= islice(images, sum(number not in held for number in window.tolist()))
            yield Excerpt(window, self._times_us[window], [held[number] for number in window.tolist()])

    def _is_recorded(self, clock: Clock, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        times_us, sums = clock(self._times_us[numbers]), self._timeline.sums
        return (times_us >= sums.first_us) & (times_us <= sums.last_us)

    def _share_recorded(self, clock: Clock, numbers: NDArray[np.int64]) -> float:
        return float(self._is_recorded(clock, numbers).mean())

    def _within_recording(self, stretch: Stretch) -> Stretch:
        """The stretch without the frames, perhaps minutes of them, from well before or after the events."""
        sums, times_us = self._timeline.sums, stretch.events_us(self._times_us)
        first, end = np.searchsorted(times_us, (sums.first_us - _STEP_US, sums.last_us + _STEP_US)).tolist()
        return replace(stretch, first_frame=max(first, stretch.first_frame), end_frame=min(end, stretch.end_frame))

    def _gaps(self, stretches: list[Stretch]) -> list[range]:
        """The frames around the stretches, where there are enough of them, and of events without video, to search."""
        ends = [0, *(end for each in stretches for end in (each.first_frame, each.end_frame)), self._footage.count]
        gaps = zip(map(range, ends[::2], ends[1::2]), self._uncovered_us(stretches), strict=True)
        least = 2 * _CHECKPOINT_STEPS
        return [
            gap
            for gap, (start_us, end_us) in gaps
            if min(sum(map(len, self._steps(gap))), (end_us - start_us) / self._step_us) > least
        ]

    def _uncovered_us(self, stretches: list[Stretch]) -> NDArray[np.float64]:
        """The start and the end of the recording's time before, between and after the stretches."""
        first_us, last_us = self._timeline.sums.first_us, self._timeline.sums.last_us
        spans_us = [each.events_us(self._times_us[[each.first_frame, each.end_frame - 1]]) for each in stretches]
        return np.clip([first_us, *np.ravel(spans_us), last_us], first_us, last_us).reshape(-1, 2)

    def _is_usable(self, result: Fit) -> bool:
        return result.pixel_error < _USELESS_ERROR * self._cell and result.clock_error_us < _USELESS_CLOCK_ERROR_US

    def _judge(self, result: Fit, stretches: list[Stretch]) -> None:
        pair, sums = f"{self._footage.path} matches {self._recording.path}", self._timeline.sums
        length_us = sums.last_us - sums.first_us
        overlap_us = length_us - np.diff(self._uncovered_us(stretches)).sum()
        if overlap_us < min(_LEAST_OVERLAP_US, self._times_us[-1] / 2, length_us / 2):
            raise AlignmentError(
                f"{pair} for only {overlap_us / 1e6:.1f} s, which is too little overlap to rely on. It may be the "
                "video of the recording before or after. Give the one that ran with this recording."
            )
        if (coverage := result.geometry.coverage) < _LEAST_COVERAGE:
            raise AlignmentError(
                f"{pair}, but overlaps only {coverage:.0%} of the sensor. Point the two cameras the same way, or give "
                "the video a wider lens."
            )
        if not self._is_usable(result):
            raise TooLittleToCompareError(
                f"{pair}, but too little of the picture moves to tell exactly where and when. Align a recording in "
                "which the whole rig moves, and give its rig file with --rig."
            )
        if result.pixel_error > _DOUBTFUL_ERROR * self._cell or result.clock_error_us > _DOUBTFUL_CLOCK_ERROR_US:
            logger.warning(
                "%s, but little of the picture moves, so it may be off by %.0f ms and, where nothing moved, by %.1f "
                "pixels. A longer recording in which the whole rig moves gives a better file for --rig.",
                pair,
                3 * result.clock_error_us / 1e3,
                3 * result.pixel_error,
            )

    def _report(self, stretches: list[Stretch]) -> None:
        """Say where the match was lost, and which of the recording has no aligned video."""
        name, uncovered_s = self._footage.path, self._uncovered_us(stretches) / 1e6
        for (before, after), again_s in zip(pairwise(stretches), uncovered_s[1:-1, 1], strict=True):
            video_us = self._times_us[after.first_frame]
            jump_ms = (after.events_us(video_us) - before.events_us(video_us)) / 1e3
            if after.geometry.homography is not before.geometry.homography:
                logger.warning("%s: the camera moved before %.1f s, and was aligned afresh.", name, again_s)
            elif abs(jump_ms) >= 1:
                logger.warning("%s: its clock jumps by %+.0f ms before %.1f s.", name, jump_ms, again_s)
        least_s = 3 * self._step_us / 1e6
        if missing := ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in uncovered_s if end - start > least_s):
            logger.warning("%s has no matching video for %s, which is left out.", self._recording.path, missing)


def _spaced(last: int, apart: float) -> list[int]:
    """Whole numbers from 0 to `last`, evenly spaced and at most `apart` apart."""
    return np.linspace(0, max(last, 0), ceil(max(last, 0) / apart) + 1).round().astype(int).tolist()


def _spread_order(count: int) -> list[int]:
    """The numbers below `count`, from the middle, in an order that soon has some from everywhere."""
    return np.argsort(np.argsort((0.5 + 0.618034 * np.arange(count)) % 1)).tolist()
