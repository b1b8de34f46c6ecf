"""Putting a new run's proposals in place of the old ones, with all that people have decided.

A sample that somebody judged stays as it is for as long as it meets the rules, and new proposals make way for it. One
that no longer meets them is set aside, and hands its verdicts to a proposal that differs only a little. It is not
forgotten: if the rules change back, it returns.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotate.project.decisions import Ledger, Outcome
from annotate.project.log import Decision, append_action
from annotate.project.records import Recording, Sample, sample_id
from annotate.project.samples import SampleRow, imported_ids, rows_of, write_rows
from annotate.scene import Role, Scene
from ncars_tools.boxes import iou
from ncars_tools.protocol import BACKGROUND, CropBox

# Two crops whose windows mostly coincide show the same thing from this overlap on. A rejection reaches further than
# an acceptance, since wrongly leaving a sample out does less harm than wrongly letting one in.
_SAME_IOU = 0.7
_SAME_AS_REJECTED_IOU = 0.4
_SAME_OBJECT_IOU = 0.4
_NEARBY_US = 500_000  # a vehicle that the detector missed in one frame was there just before and after it too
_CLOCK_JITTER_US = 1_000


@dataclass(frozen=True)
class Carried:
    """What became of the judged samples, and how many samples wait in the queue that were not there before."""

    kept: int = 0
    carried: int = 0
    set_aside: int = 0
    queued: int = 0

    def __add__(self, other: "Carried") -> "Carried":
        return Carried(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def line(self) -> str:
        return (
            f"Of the reviewed samples, {self.kept:,} stay as they are, {self.carried:,} changed a little and keep "
            f"their verdict as not seen, and {self.set_aside:,} no longer meet the rules and are set aside. "
            f"{self.queued:,} new samples wait for review."
        )


def replace_proposals(
    ledger: Ledger,
    recording: Recording,
    scene: Scene,
    proposals: Sequence[Sample],
    *,
    allows: Callable[[Sample], bool] = lambda sample: True,
    span_us: tuple[int, int] | None = None,
    among: Callable[[Sample], bool] = lambda sample: True,
) -> Carried:
    """Make `proposals` a recording's samples, in one transaction.

    Args:
        ledger: The project's ledger. It is brought up to date first, and lags behind afterwards.
        recording: The recording, with the run that made the proposals.
        scene: The scene that they were cut from. Samples that stay get their objects' numbers in it.
        proposals: The new samples.
        allows: A further test, besides the settings' rules, of whether a judged sample may stay. It is given the sample
            with the label and the box that review gave it.
        span_us, among: Only the samples whose instant lies in this half-open span, and for which `among` holds, are
            replaced. By default all are.
    """
    project = ledger.project
    with project.transaction():
        ledger.refresh()
        rows = [row for row in rows_of(project, recording.name, span_us) if among(row.sample)]
        withheld = set(ledger.withheld())
        judged = []
        for row in rows:
            if ledger.is_in_log(row.sample.sample_id) or row.sample.sample_id in withheld:
                outcome = ledger.outcome_of(row.sample)
                if outcome and (outcome.verdicts or outcome.box != "proposed" or row.sample.sample_id in withheld):
                    judged.append(_Judged(row, outcome, _track_in(scene, outcome.sample)))
        judged_ids = {each.sample.sample_id for each in judged}
        if project.has_had_other_events(recording):
            judged = [
                each for each in judged if len(project.sample_events(each.sample, recording)) == each.sample.events
            ]
        staying = _staying([each for each in judged if meets_rules(each.sample, recording) and allows(each.sample)])
        stay_ids = {each.sample.sample_id for each in staying}
        leaving = [each for each in judged if each.sample.sample_id not in stay_ids]

        fresh = _without_spare_backgrounds(_making_way(proposals, staying, recording), proposals, staying)
        fresh = _with_ids(fresh, rows, judged_ids | imported_ids(project))
        verdicts, heirs = _inherited(fresh, leaving, recording)
        for sample, rejection in _of_rejected_objects(fresh, rows, judged, scene):
            verdicts.setdefault(sample.sample_id, rejection)

        current = [SampleRow(sample) for sample in fresh]
        for each in staying:
            group = recording.group_at(each.sample.box_us)
            current.append(SampleRow(replace(each.row.sample, track=each.track, group=group), True, each.row.drawn))
        current.sort(key=lambda row: (row.sample.box_us, row.sample.xyxy))
        current_ids = {row.sample.sample_id for row in current}
        gone = [row._replace(current=False) for row in rows if row.current and row.sample.sample_id not in current_ids]
        write_rows(project, gone + current)

        by_reviewer = defaultdict(list)
        for sample in fresh:
            for reviewer, label in verdicts.get(sample.sample_id, ()):
                by_reviewer[reviewer].append(Decision.about(sample, "carried", label))
        for reviewer, decisions in by_reviewer.items():
            append_action(project, reviewer, "carry", f"{len(decisions):,} carried over", decisions)

    waited = {row.sample.sample_id for row in rows if row.current}
    return Carried(
        kept=sum(bool(each.outcome.verdicts) for each in staying),
        carried=len(verdicts),
        set_aside=len(waited & judged_ids - stay_ids - heirs),
        queued=sum(sample.sample_id not in verdicts and sample.sample_id not in waited for sample in fresh),
    )


def meets_rules(sample: Sample, recording: Recording) -> bool:
    """Whether a sample is one that the settings of a recording's run allow."""
    settings, window_us = recording.settings, sample.end_us - sample.start_us
    slack_us = window_us // 20  # a person may draw on a frame whose window begins just before the first event
    return (
        sample.label in settings.labels
        and window_us == settings.protocol.window_us
        and recording.start_us - slack_us <= sample.start_us <= recording.end_us + slack_us - window_us
        and not recording.repeats(sample.box_us, settings.protocol)
        and not any(_overlap(sample.xyxy, mask) for mask in settings.sampling.masks)
        and any(not rules.violation(*sample.size_wh, sample.events) for rules in settings.protocols_of(sample.label))
    )


@dataclass(frozen=True)
class _Judged:
    """A sample as it was proposed (`row`) and as review left it (`outcome`), with its object in the new scene."""

    row: SampleRow
    outcome: Outcome
    track: int | None

    @property
    def sample(self) -> Sample:
        return self.outcome.sample

    @property
    def is_rejected(self) -> bool:
        return any(label is None for _, label in self.outcome.verdicts)

    def likeness(self, other: Sample) -> float:
        """The overlap of the two crops if they show the same thing, and otherwise 0."""
        own = self.sample
        shared_us = min(own.end_us, other.end_us) - max(own.start_us, other.start_us)
        shorter_us, longer_us = sorted((own.end_us - own.start_us, other.end_us - other.start_us))
        if shared_us < (shorter_us / 2 if self.is_rejected else _SAME_IOU * longer_us):
            return 0
        overlap = max(_overlap(own.xyxy, other.xyxy), _overlap(self.row.sample.xyxy, other.xyxy))
        return overlap if overlap >= (_SAME_AS_REJECTED_IOU if self.is_rejected else _SAME_IOU) else 0


class _Timeline:
    """Judged samples, found by their instant."""

    def __init__(self, judged: Iterable[_Judged] = ()) -> None:
        self._slots: defaultdict[int, list[_Judged]] = defaultdict(list)
        for each in judged:
            self.add(each)

    def add(self, judged: _Judged) -> None:
        self._slots[judged.sample.box_us // _NEARBY_US].append(judged)

    def near(self, box_us: int, reach_us: int) -> Iterator[_Judged]:
        for slot in range((box_us - reach_us) // _NEARBY_US, (box_us + reach_us) // _NEARBY_US + 1):
            yield from (each for each in self._slots.get(slot, ()) if abs(each.sample.box_us - box_us) <= reach_us)

    def like(self, sample: Sample) -> list[_Judged]:
        """Those that show the same thing as `sample`, the most alike first."""
        near = self.near(sample.box_us, (sample.end_us - sample.start_us) // 2)
        alike = [(likeness, each) for each in near if (likeness := each.likeness(sample))]
        return [each for _, each in sorted(alike, key=lambda pair: -pair[0])]


def _overlap(a: CropBox, b: CropBox) -> float:
    """`iou` for one pair of boxes, where NumPy would cost fifty times as much."""
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def _track_in(scene: Scene, sample: Sample) -> int | None:
    """The object of the scene that a crop shows. Each run numbers its objects afresh."""
    if sample.label == BACKGROUND and sample.track is None:
        return None
    objects = scene.between(sample.start_us, sample.end_us - 1)
    objects = objects[objects["role"] <= Role.DOUBTFUL]
    overlaps = iou(sample.xyxy, objects["xyxy"])[0]
    return int(objects["track"][overlaps.argmax()]) if np.any(overlaps >= _SAME_OBJECT_IOU) else None


def _staying(allowed: list[_Judged]) -> list[_Judged]:
    """Of the judged samples that meet the rules, all but the second of two that one redo made from the other.

    What a person saw comes before what only inherited a verdict, and otherwise the current before the earlier.
    """
    if all(each.row.current for each in allowed):
        return allowed
    staying, timeline = [], _Timeline()
    newest_first = allowed[::-1]
    for each in sorted(newest_first, key=lambda each: (not each.outcome.seen, not each.row.current)):
        twins = timeline.like(each.sample)
        if not any(not (twin.row.current and each.row.current) for twin in twins):
            staying.append(each)
            timeline.add(each)
    return staying


def _making_way(proposals: Sequence[Sample], staying: list[_Judged], recording: Recording) -> list[Sample]:
    """The proposals that neither repeat a sample that stays nor, as backgrounds, touch a vehicle the scene lacks."""
    if not staying:
        return list(proposals)
    timeline, step_us = _Timeline(staying), recording.settings.step_us - _CLOCK_JITTER_US
    crops = {each.row.sample.crop for each in staying}

    def is_needed(sample: Sample) -> bool:
        if sample.crop in crops or timeline.like(sample):
            return False
        if sample.label == BACKGROUND:
            missed = (each for each in timeline.near(sample.box_us, _NEARBY_US) if each.track is None)
            near = (each.sample for each in missed if not each.is_rejected)
            return not any(each.label != BACKGROUND and _overlap(each.xyxy, sample.xyxy) for each in near)
        return sample.track is None or all(each.track != sample.track for each in timeline.near(sample.box_us, step_us))

    return list(filter(is_needed, proposals))


def _without_spare_backgrounds(
    fresh: list[Sample], proposals: Sequence[Sample], staying: list[_Judged]
) -> list[Sample]:
    """Each background that stays takes the place of the new one nearest in size, so that the classes stay balanced."""

    def surplus(samples: Iterable[Sample]) -> int:
        return sum(1 if sample.label == BACKGROUND else -1 for sample in samples)

    def size(sample: Sample) -> tuple[int, int]:
        return sample.size_wh[0] * sample.size_wh[1], sample.events

    old = [each.row.sample for each in staying if not each.row.drawn]
    spare = surplus([*fresh, *old]) - surplus(proposals)
    proposed = {sample.crop for sample in proposals}
    backgrounds = sorted((sample for sample in fresh if sample.label == BACKGROUND), key=size)
    dropped: set[object] = set()
    for sample in old:
        if sample.label == BACKGROUND and sample.crop not in proposed and backgrounds and len(dropped) < spare:
            place = min(bisect_left(backgrounds, size(sample), key=size), len(backgrounds) - 1)
            dropped.add(backgrounds.pop(place).crop)
    return [sample for sample in fresh if sample.crop not in dropped]


def _with_ids(fresh: list[Sample], rows: list[SampleRow], taken: set[str]) -> list[Sample]:
    """A crop that was proposed before keeps its id, unless that is an import's or has outdated verdicts."""
    earlier = {row.sample.crop: row.sample.sample_id for row in rows if row.sample.sample_id not in taken}
    named = []
    for sample in fresh:
        name = earlier.get(sample.crop, sample.sample_id)
        while name in taken:
            name = sample_id(name)
        named.append(sample if name == sample.sample_id else replace(sample, sample_id=name))
    return named


Verdicts = tuple[tuple[str, str | None], ...]


def _inherited(
    fresh: list[Sample], leaving: list[_Judged], recording: Recording
) -> tuple[dict[str, Verdicts], set[str]]:
    """The verdicts that new samples take over, by their id, and the ids of the samples that they take them from."""
    timeline, labels = _Timeline(leaving), (None, *recording.settings.labels)
    verdicts, sources = {}, set()
    for sample in fresh if leaving else ():
        for each in timeline.like(sample):
            if each.outcome.verdicts and all(label in labels for _, label in each.outcome.verdicts):
                verdicts[sample.sample_id] = each.outcome.verdicts
                sources.add(each.sample.sample_id)
                break
    return verdicts, sources


def _of_rejected_objects(
    fresh: list[Sample], rows: list[SampleRow], judged: list[_Judged], scene: Scene
) -> Iterator[tuple[Sample, Verdicts]]:
    """The new samples of objects whose every sample was rejected, each with that rejection."""
    rejections = {each.track: each.outcome.verdicts for each in judged if each.outcome.state == "rejected"}
    rejections.pop(None, None)
    if not rejections:
        return
    rejected = {each.sample.sample_id for each in judged if each.outcome.state == "rejected"}
    others = Counter(_track_in(scene, row.sample) for row in rows if row.sample.sample_id not in rejected)
    for sample in fresh:
        if sample.track in rejections and not others[sample.track]:
            yield sample, rejections[sample.track]
