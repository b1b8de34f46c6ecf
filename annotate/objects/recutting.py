"""Cutting the samples of edited objects afresh, and leaving all others alone."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from annotate.objects.reviewed import ReviewedScene, SceneObject
from annotate.project import Project, Recording, Sample
from annotate.project.carrying import replace_proposals
from annotate.project.decisions import Ledger
from annotate.project.pieces import PIECE_US
from annotate.project.samples import SampleRow, rows_of, write_rows
from annotate.scene import Role, Scene
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import intersections, iou
from ncars_tools.protocol import BACKGROUND

_MARGIN_US = 500_000  # backgrounds are looked for this far before and after an object, too
_INSTANTS_SEARCHED = 16
_WARM_UP_US = 120_000_000
_SHOWS_IOU = 0.3
_STILL_FITS_IOU = 0.6


def recut(ledger: Ledger, recording: Recording, before: ReviewedScene, after: ReviewedScene) -> list[SampleRow]:
    """Bring a recording's samples from one state of its scene to another, and return the rows as they were before."""
    spans = []
    for number in after.differences(before):
        old, new = before.object(number), after.object(number)
        if _as_sampled(old) != _as_sampled(new):
            times = np.concatenate([each.boxes["t_us"] for each in (old, new) if each])
            spans.append((int(times.min()) - _MARGIN_US, int(times.max()) + _MARGIN_US + 1, {number}))
    overwritten = []
    for start_us, end_us, changed in _united(spans):
        rows = rows_of(ledger.project, recording.name, (start_us, end_us))
        _recut_span(ledger, recording, after, changed, (start_us, end_us), rows)
        overwritten += _differing(rows, rows_of(ledger.project, recording.name, (start_us, end_us)))
    return overwritten


def put_back(ledger: Ledger, recording: Recording, reviewed: ReviewedScene, rows: list[SampleRow]) -> list[SampleRow]:
    """Make samples what they once were, and return the rows as they were before.

    Cutting afresh would give other backgrounds than a person had in front of them.
    """
    if not rows:
        return []
    instants, is_clear = [row.sample.box_us for row in rows], staying_test(ledger, recording, reviewed, ())
    # Someone else may have drawn an object on a background since.
    rows = [row for row in rows if not row.current or row.sample.label != BACKGROUND or is_clear(row.sample)]
    overwritten = _differing(rows_of(ledger.project, recording.name, (min(instants), max(instants) + 1)), rows)
    write_rows(ledger.project, rows)
    return overwritten


def _differing(old: list[SampleRow], new: list[SampleRow]) -> list[SampleRow]:
    """The old rows of those new ones that differ from them. One that did not exist counts as not current."""
    was = {row.sample.sample_id: row for row in old}
    pairs = ((was.get(row.sample.sample_id, row._replace(current=False)), row) for row in new)
    return [earlier for earlier, row in pairs if earlier != row]


def warm_up(project: Project, recording: Recording, reviewed: ReviewedScene) -> None:
    """Cut a few samples and throw them away, which loads the compiled code."""
    from annotate.labelling.sampling.proposing import propose

    for sample, *_ in rows_of(project, recording.name, (recording.start_us, recording.start_us + _WARM_UP_US))[:1]:
        propose(project, recording, _thinned(reviewed.between(sample.box_us - PIECE_US, sample.box_us + PIECE_US)), 1)


def staying_test(
    ledger: Ledger, recording: Recording, reviewed: ReviewedScene, proposals: Iterable[Sample]
) -> Callable[[Sample], bool]:
    """Tells whether a judged sample may stay beside new proposals, given what people have made of the objects.

    A background must be clear of the edited objects. A sample of an edited object stays if it is proposed again, or
    if a person saw it and it still shows that object's box and class.
    """
    crops = {(each.crop, each.label) for each in proposals}

    def may_stay(sample: Sample) -> bool:
        if not reviewed.edited or (sample.crop, sample.label) in crops:
            return True
        near = reviewed.between(*_around(sample)).objects
        near = near[[number in reviewed.edited for number in near["track"].tolist()]]
        if sample.label == BACKGROUND:
            return not intersections(sample.xyxy, near["xyxy"][near["role"] == Role.SURE]).any()
        overlaps = iou(sample.xyxy, near["xyxy"])[0] * (near["t_us"] == sample.box_us)
        if overlaps.max(initial=0) < _SHOWS_IOU:
            return not reviewed.was_taken_from(sample.box_us, sample.xyxy)
        best, outcome = near[overlaps.argmax()], ledger.outcome_of(sample)
        fits = overlaps.max() >= _STILL_FITS_IOU and recording.settings.label_of(best["name"]) == sample.label
        return bool(fits and best["role"] == Role.SURE and outcome and outcome.seen)

    return may_stay


def _as_sampled(found: SceneObject | None) -> tuple[str, bytes, bytes] | None:
    """All of an object that its samples depend on."""
    if found is None or found.state == "rejected" or found.doubtful:
        return None
    return found.name, found.shown["t_us"].tobytes(), found.shown["xyxy"].tobytes()


def _united(spans: Iterable[tuple[int, int, set[int]]]) -> list[tuple[int, int, set[int]]]:
    united: list[tuple[int, int, set[int]]] = []
    for start_us, end_us, numbers in sorted(spans, key=lambda span: span[0]):
        if united and start_us < united[-1][1]:
            start_us, earlier_end_us, earlier = united.pop()
            end_us, numbers = max(end_us, earlier_end_us), numbers | earlier
        united.append((start_us, end_us, numbers))
    return united


def _recut_span(
    ledger: Ledger,
    recording: Recording,
    after: ReviewedScene,
    numbers: set[int],
    span_us: tuple[int, int],
    rows: list[SampleRow],
) -> None:
    from annotate.labelling.sampling.proposing import propose  # labelling itself needs `staying_test`

    ledger.refresh()
    scene, samples = after.between(span_us[0], span_us[1] - 1), [row.sample for row in rows if row.current]
    own = np.isin(scene.objects["track"], list(numbers)) & (scene.objects["role"] == Role.SURE)
    edited = Scene(scene.instants, scene.objects[own])
    touched = {each.sample_id for each in samples if each.track is None and _touches(each, edited)}
    backgrounds = [each for each in samples if each.label == BACKGROUND and each.sample_id not in touched]
    cut_before = [each for each in samples if each.track in numbers]
    partners = list(_most_alike(cut_before, [each for each in backgrounds if not each.matched_to]))
    spare = {each.sample_id for each in partners if not any(ledger.history(each.sample_id))}
    staying = [each for each in backgrounds if each.sample_id not in spare]

    proposals = []
    if own.any():
        proposals = propose(ledger.project, recording, _thinned(scene), 1, tracks=numbers, taken=staying).samples
    # A background that was judged stays, and a new one makes way for it, so that the classes stay balanced.
    judged = [each for each in partners if each.sample_id not in spare]
    needless = set(_most_alike(judged, [each for each in proposals if each.label == BACKGROUND]))
    proposals = [each for each in proposals if each not in needless]
    crops, concerned = {each.crop for each in proposals}, touched | spare
    replace_proposals(
        ledger,
        recording,
        scene,
        proposals,
        allows=staying_test(ledger, recording, after, proposals),
        span_us=span_us,
        among=lambda sample: sample.track in numbers or sample.sample_id in concerned or sample.crop in crops,
    )


def _thinned(scene: Scene) -> Scene:
    """The scene with fewer instants to look for backgrounds at, since a person is waiting. Each piece keeps one."""
    per_piece = max(_INSTANTS_SEARCHED // len(np.unique(scene.instants // PIECE_US)), 1)
    return Scene(scene.instants[np.unique(scene.instants * per_piece // PIECE_US, return_index=True)[1]], scene.objects)


def _around(sample: Sample) -> tuple[int, int]:
    """Objects move during a window, so their boxes of the frames before and after count too."""
    reach_us = max((sample.end_us - sample.start_us) // 2, FRAME_PERIOD_US)
    return sample.box_us - reach_us, sample.box_us + reach_us


def _touches(sample: Sample, scene: Scene) -> bool:
    return bool(intersections(sample.xyxy, scene.between(*_around(sample))["xyxy"]).any())


def _most_alike(samples: list[Sample], backgrounds: list[Sample]) -> Iterator[Sample]:
    """For each sample another of the backgrounds: the one most like it in size and in events."""
    left = list(backgrounds)
    for sample in samples[: len(left)]:
        unlike = [(math.dist(each.size_wh, sample.size_wh), abs(each.events - sample.events)) for each in left]
        yield left.pop(unlike.index(min(unlike)))
