"""Following a match along the whole video, to measure the clock's drift and to notice where the match is lost.

The video is compared with the events at checkpoints of about a second. Checkpoints on one straight line of clock
readings make a run. A step in the readings means dropped frames or a gap between files, and begins a new run.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from ncars_tools.gray.camera.changes import EventSummer, Excerpt
from ncars_tools.gray.camera.fitting import LEAST_MATCHES, USUAL_DRIFT, Clock, Slip, slip
from ncars_tools.gray.camera.geometry import Geometry
from ncars_tools.gray.camera.matching import Matcher, Matches
from ncars_tools.gray.camera.search import Timeline

LEAST_SHARE = 0.25  # of the busy tiles, that must agree
MARGIN_STEPS = 4
JUMP_STEPS = 20  # a clock that slips by more is found by a new search

_MOST_MOVED = 2.0  # working cells; more is a bump
_LEAST_JUMP_STEPS = 0.15
_SIGNIFICANT = 25  # the fall in chi-square that justifies one more unknown


@dataclass(frozen=True)
class Checkpoint:
    """What was found at one excerpt. With no `reading`, the match is lost there, or it is too quiet to tell.

    Attributes:
        numbers: The excerpt's frames.
        video_us: Its middle, on the video's clock.
        reading: The events' clock less the video's, and the standard error of that, in microseconds.
    """

    numbers: NDArray[np.int64]
    video_us: float
    matches: Matches
    reading: tuple[float, float] | None
    is_quiet: bool

    @property
    def middle_frame(self) -> int:
        return int(self.numbers[len(self.numbers) // 2])


@dataclass(frozen=True)
class Anchor:
    """A match that has passed the test on one excerpt.

    Attributes:
        sign: -1 if the events' polarity is reversed.
        least_activity: Tiles of the events with less than this were left out.
        share: How many of the others agreed.
        is_as_given: Whether the geometry was known before, and is to be kept.
    """

    geometry: Geometry
    clock: Clock
    sign: int
    least_activity: float
    share: float
    is_as_given: bool = False


class Follower:
    """Checks excerpts, in order, against an anchor that lies somewhere among them."""

    def __init__(self, summer: EventSummer, timeline: Timeline, anchor: Anchor) -> None:
        self._summer, self._timeline, self._clock = summer, timeline, anchor.clock
        self._matcher = Matcher(anchor.geometry, anchor.sign)
        self._least_activity, self._least_share = anchor.least_activity, max(LEAST_SHARE, 0.6 * anchor.share)

    def check(self, excerpt: Excerpt) -> Checkpoint:
        middle_us = float(excerpt.middles_us.mean())
        expected = self._clock
        matches, clock, found = self._settle(excerpt, expected)
        is_quiet = len(matches) < 3 * LEAST_MATCHES
        if found is None and not is_quiet:
            near_us = expected(middle_us) - middle_us
            guess = self._timeline.guess_clock(excerpt, self._matcher.geometry, near_us, JUMP_STEPS * excerpt.step_us)
            if guess and abs(guess.offset_us - near_us) > excerpt.step_us:
                matches, clock, found = self._settle(excerpt, expected.later(guess.offset_us - near_us))
        if found is None:
            return Checkpoint(excerpt.numbers, middle_us, matches, None, is_quiet)
        self._clock = clock
        return Checkpoint(excerpt.numbers, middle_us, matches, (clock(middle_us) - middle_us, found.error_us), is_quiet)

    def _settle(self, excerpt: Excerpt, clock: Clock) -> tuple[Matches, Clock, Slip | None]:
        """Match, and correct the clock, until the correction is small. The slip is None if the match is lost."""
        start_us, end_us = clock(excerpt.times_us[[0, -1]]) + MARGIN_STEPS * excerpt.step_us * np.array([-1, 1])
        sums, changes = self._summer.sums(start_us, end_us), self._matcher.video_steps(excerpt)
        for _ in range(4):
            matches = self._matcher.match(excerpt, changes, sums, clock(excerpt.times_us))
            matches = matches[matches.activity > self._least_activity]
            if (found := slip(matches, self._matcher.geometry, clock)) is None:
                break
            clock = clock.later(found.late_us)
            if abs(found.late_us) < 0.1 * excerpt.step_us:
                holds = found.agreeing >= self._least_share * len(matches) and found.moved <= _MOST_MOVED
                return matches, clock, found if holds else None
        return matches, clock, None


def clock_runs(checkpoints: list[Checkpoint], step_us: float) -> list[list[Checkpoint]]:
    """Divide the checkpoints that have a reading wherever the clock jumps."""
    read = [each for each in checkpoints if each.reading]
    if not read:
        return []
    offsets_us, errors_us = np.array([each.reading for each in read]).T
    times_us = np.array([each.video_us for each in read])
    cuts = clock_jumps(times_us, offsets_us, np.hypot(errors_us, 0.02 * step_us), _LEAST_JUMP_STEPS * step_us)
    return [read[start:stop] for start, stop in pairwise([0, *cuts, len(read)])]


def clock_jumps(
    times_us: NDArray[np.float64], offsets_us: NDArray[np.float64], errors_us: NDArray[np.float64], least_us: float
) -> list[int]:
    """The indices at which readings of a steadily drifting clock jump by `least_us` or more.

    Cuts are added one at a time while they explain enough, and those that later ones make idle are taken out again.
    """
    weights = errors_us**-2

    def misfit(cuts: list[int]) -> tuple[float, NDArray[np.float64]]:
        runs = np.searchsorted(sorted(cuts), np.arange(len(weights)), "right")
        mean_t, mean_o = (np.bincount(runs, weights * v) / np.bincount(runs, weights) for v in (times_us, offsets_us))
        t, o = times_us - mean_t[runs], offsets_us - mean_o[runs]
        tt, to, oo = weights @ (t * t), weights @ (t * o), weights @ (o * o)
        usual, any_drift = to / (tt + USUAL_DRIFT**-2), to / (tt + 1)
        cost, drift = min((oo - usual * to, usual), (oo - any_drift * to + _SIGNIFICANT, any_drift))
        return float(cost) + _SIGNIFICANT * len(cuts), np.abs(np.diff(mean_o - drift * mean_t))

    cuts: list[int] = []
    while True:
        changed = [sorted(set(cuts) ^ {index}) for index in range(1, len(weights))]
        best = min([cuts, *changed], key=lambda each: misfit(each)[0])
        if best is cuts:
            break
        cuts = best
    while cuts and (sizes := misfit(cuts)[1]).min() < least_us:
        del cuts[int(np.argmin(sizes))]
    return cuts


def frames_of(run: list[Checkpoint], checkpoints: list[Checkpoint], parts: list[range], checked: range) -> list[range]:
    """The frames for which a run vouches. `parts` are the frames of each file, and the checkpoints lie in `checked`.

    A match may have been lost anywhere after the middle of the last checkpoint that held, unless its file ends first.
    """
    judged = [each for each in checkpoints if each.reading or not each.is_quiet]
    members = {id(each) for each in run}
    groups = [list(group) for _, group in groupby(judged, key=lambda each: id(each) in members)]
    spans = []
    for number, group in enumerate(groups):
        if id(group[0]) in members:
            before, after = groups[number - 1] if number else [], groups[number + 1] if number + 1 < len(groups) else []
            first, last = group[0].middle_frame, group[-1].middle_frame + 1
            part = next(part for part in parts if first in part)
            if part.start in checked and not (before and before[-1].middle_frame in part):
                first = part.start
            elif len(before) == 1 and number > 1:  # a wiper or a passing truck: the same clock holds on both sides
                first = int(before[0].numbers[-1])
            part = next(part for part in parts if last - 1 in part)
            if part[-1] in checked and not (after and after[0].middle_frame in part):
                last = part.stop
            elif len(after) == 1 and number + 2 < len(groups):
                last = int(after[0].numbers[0])
            spans.append(range(first, last))
    return spans
