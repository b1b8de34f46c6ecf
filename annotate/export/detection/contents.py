"""Which instants a detection dataset holds, with which boxes, and in which split.

A detector learns from the absence of a box as much as from a box. So an instant goes out with all its objects or not
at all, and only if none of them is in doubt.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from annotate.export.selection import Selection, requested_assignments
from annotate.export.splits import Stretch, make_split
from annotate.objects.reviewed import CANNOT_TELL, WRONG_BOX, ReviewedScene, SceneObject, read_scene
from annotate.objects.tracks import make_track, merged
from annotate.project import Project, Recording
from annotate.project.decisions import Outcome, outcomes
from annotate.project.edits import ObjectEdit
from annotate.scene import Role
from ncars_tools.boxes import areas, clip_boxes, iou
from ncars_tools.errors import ProjectError
from ncars_tools.protocol import BACKGROUND

UNJUDGED = "with an object that nobody has judged"
UNSEEN = "with no object, that nobody has marked as complete"
DOUBTED = "with a box that review doubts or misses"
REPEATED = "that another recording has too"
BETWEEN = "between the splits, or showing an object of another split"

# `kind` is the place of the box's class in `Contents.classes`.
ROW_DTYPE = np.dtype([("t_us", np.int64), ("xyxy", float, 4), ("kind", int), ("score", float), ("track", np.int64)])
Rows = NDArray[np.void]

_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Part:
    """A stretch of a recording that is in one split, with the `instants` that go out and their boxes, `rows`."""

    recording: Recording
    stretch: Stretch
    instants: NDArray[np.int64]
    rows: Rows

    def between(self, start_us: int, end_us: int) -> "Part":
        times = (self.instants, self.rows["t_us"])  # NumPy would copy this column for every search
        instants, rows = (slice(bisect_left(each, start_us), bisect_left(each, end_us)) for each in times)
        stretch = self.stretch._replace(start_us=start_us, end_us=end_us)
        return Part(self.recording, stretch, self.instants[instants], self.rows[rows])


@dataclass(frozen=True)
class Contents:
    """What a detection dataset holds.

    Attributes:
        parts: Its stretches. `rows` of each are in the order of time.
        classes: The project's classes, and then the things that give no samples, such as buses.
        scenes: By recording, the scene that the boxes come from.
        objects: By recording and track, the objects that have boxes.
        left_out: How many other instants there are, by reason.
        selection: The recordings and their split. It has chosen no samples.
        states: Those of the samples that may be listed.
    """

    parts: list[Part]
    classes: list[str]
    scenes: dict[str, ReviewedScene]
    objects: dict[str, dict[int, SceneObject]]
    left_out: Counter[str]
    selection: Selection
    states: tuple[str, ...]


def select_contents(
    project: Project, include_unreviewed: bool, train: Sequence[str], test: Sequence[str], validation: bool
) -> Contents:
    """The instants and the boxes to export. With `validation`, a part of train becomes a third split."""
    everything, requested = outcomes(project), requested_assignments(project, train, test)
    recordings = {each.name: each for each in project.recordings()}
    if not recordings:
        raise ProjectError(
            f"{project.folder} has no recording, so no boxes to export. Use --format ncars, hdf5 or text."
        )
    scenes = {name: read_scene(project, each, everything) for name, each in recordings.items()}
    objects, instants, left_out = {}, {}, Counter[str]()
    for name, scene in scenes.items():
        found = scene.objects()
        objects[name] = _with_cropped_boxes(found, scene)
        kept = scene.proposed.scene.instants
        for reason, held_us in _held_back(recordings[name], scene, found, objects[name], include_unreviewed):
            left_out[reason] += int((held := np.isin(kept, held_us)).sum())
            kept = kept[~held]
        instants[name] = kept
    names = {name for name, kept in instants.items() if len(kept)}
    if not names:
        raise nothing_to_export(project, left_out)

    # A split is for good, so early in a review it is planned on all that review may yet reach.
    is_early = 2 * sum(map(len, instants.values())) < sum(len(scenes[name].proposed.scene.instants) for name in names)
    split = make_split(project, everything, (recordings.keys() if is_early else names) | requested.keys(), requested)
    label_of = project.settings.label_of
    words = {each.name for own in objects.values() for each in own.values()}
    classes = list(dict.fromkeys([*project.settings.classes, *project.settings.avoid]))
    classes += sorted({word for word in words if not label_of(word)} - {*classes})
    kinds = {word: classes.index(label_of(word) or word) for word in words}

    parts, stretches = [], split.stretches(validation)
    for name in filter(names.__contains__, recordings):
        rows = _rows(objects[name].values(), kinds, recordings[name])
        whole = Part(recordings[name], Stretch(0, 0, ""), instants[name], rows[np.isin(rows["t_us"], instants[name])])
        own = [replace(whole, stretch=each).between(*each[:2]) for each in stretches.get(name, ())]
        left_out[BETWEEN] += len(whole.instants) - sum(len(part.instants) for part in own)
        parts += [part for part in own if len(part.instants)]
    used = {name: each for name, each in recordings.items() if name in names | requested.keys()}
    selection = Selection(everything, [], Counter(), used, [], split)
    states = ("accepted", "unreviewed") if include_unreviewed else ("accepted",)
    return Contents(parts, classes, scenes, objects, +left_out, selection, states)


def nothing_to_export(project: Project, left_out: Counter[str]) -> ProjectError:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items() if number)
    remedy = " Judge the objects with `ncars review`, or add --include-unreviewed." * bool(left_out[UNJUDGED])
    return ProjectError(f"{project.folder} has no boxes to export. Its instants are: {reasons or 'none'}.{remedy}")


def _with_cropped_boxes(found: list[SceneObject], scene: ReviewedScene) -> dict[int, SceneObject]:
    """The objects that have boxes. Version 1 kept a box that a person moved or drew only as a crop, which serves."""
    objects = {each.number: each for each in found if each.state != "rejected" and not each.doubtful}
    numbers = count(max([scene.proposed.first_free - 1, *scene.edited]) + 1)
    for outcome in _vehicles(scene):
        sample, box = outcome.sample, make_track(outcome.sample.box_us, outcome.sample.xyxy)
        if outcome.box == "proposed" or sample.track in scene.edited:
            continue
        box["key"] = True
        if sample.track in objects:
            own = objects[sample.track]
            objects[own.number] = replace(own, edit=replace(own.edit, boxes=merged(box, own.boxes)))
        elif not _has_box(scene, outcome):
            number, edit = next(numbers), ObjectEdit("", "accepted", sample.label, None, None, box, box[:0])
            objects[number] = SceneObject(number, edit, implied=True)
    return objects


def _held_back(
    recording: Recording,
    scene: ReviewedScene,
    found: list[SceneObject],
    objects: dict[int, SceneObject],
    include_unreviewed: bool,
) -> Iterator[tuple[str, NDArray[np.int64]]]:
    """Each reason to leave instants out, with the instants that it holds for."""
    instants = scene.proposed.scene.instants
    yield REPEATED, instants[within(instants, recording.details.get("repeats_us", {}).values())]
    yield DOUBTED, _instants_of(each for each in found if each.reason in (CANNOT_TELL, WRONG_BOX))
    # A sample that was turned down may have a bad box, unless a person has since accepted the object itself.
    turned_down = [
        outcome
        for number, each in objects.items()
        if each.implied or each.state == "unjudged"
        for outcome in scene.outcomes.get(number, ())
        if outcome.state in ("rejected", "disputed") or outcome.sample.label == BACKGROUND
    ]
    unboxed = [
        each for each in _vehicles(scene) if each.box == "proposed" and each.relabelled and not _has_box(scene, each)
    ]
    yield DOUBTED, np.array([each.sample.box_us for each in (*turned_down, *unboxed)], np.int64)
    if not include_unreviewed:
        yield UNJUDGED, _instants_of(each for each in objects.values() if each.state == "unjudged")
        judged = _instants_of([*objects.values(), *(each for each in found if each.state == "rejected")])
        yield UNSEEN, instants[~np.isin(instants, judged) & ~within(instants, scene.complete_us)]


def within(instants: NDArray[np.int64], spans_us: Iterable[Sequence[int]]) -> NDArray[np.bool_]:
    """Which of the sorted instants lie in any of the half-open spans."""
    inside = np.zeros(len(instants), bool)
    for span in spans_us:
        inside[slice(*np.searchsorted(instants, span))] = True
    return inside


def _vehicles(scene: ReviewedScene) -> Iterator[Outcome]:
    accepted = (each for own in scene.outcomes.values() for each in own if each.state == "accepted")
    return (each for each in accepted if each.sample.label != BACKGROUND)


def _has_box(scene: ReviewedScene, outcome: Outcome) -> bool:
    here = scene.between(outcome.sample.box_us, outcome.sample.box_us).objects
    return bool((iou(outcome.sample.xyxy, here["xyxy"][here["role"] == Role.SURE]) >= _SAME_OBJECT_IOU).any())


def _instants_of(objects: Iterable[SceneObject]) -> NDArray[np.int64]:
    return np.concatenate([np.empty(0, np.int64), *(each.shown["t_us"] for each in objects)])


def _rows(objects: Iterable[SceneObject], kinds: dict[str, int], recording: Recording) -> Rows:
    """A box that a person has accepted has the score 1."""
    parts = [np.empty(0, ROW_DTYPE)]
    for each in objects:
        parts.append(own := np.empty(len(boxes := each.shown), ROW_DTYPE))
        own["t_us"], own["xyxy"], own["kind"], own["track"] = (
            boxes["t_us"],
            boxes["xyxy"],
            kinds[each.name],
            each.number,
        )
        own["score"] = 1 if each.state == "accepted" else boxes["score"]
    rows = np.concatenate(parts)
    rows["xyxy"] = clip_boxes(rows["xyxy"], recording.sensor_wh)
    rows = rows[areas(rows["xyxy"]) > 0]
    return rows[np.argsort(rows["t_us"], kind="stable")]


def rows_at(part: Part, t_us: int, longest_step_us: int) -> Rows | None:
    """The boxes at any time: those of the nearer instant, each moved towards its place at the other.

    None unless the time is an instant, or lies between two that are at most `longest_step_us` apart.
    """
    place = int(np.searchsorted(part.instants, t_us))
    around = part.instants[max(place - 1, 0) : place + 1].tolist()
    if t_us in around:
        return part.between(t_us, t_us + 1).rows
    if len(around) < 2 or not around[0] < t_us < around[1] <= around[0] + longest_step_us:
        return None
    near_us, far_us = sorted(around, key=lambda each: abs(each - t_us))
    near, far = part.between(near_us, near_us + 1).rows.copy(), part.between(far_us, far_us + 1).rows
    _, own, other = np.intersect1d(near["track"], far["track"], return_indices=True)
    near["xyxy"][own] += (far["xyxy"][other] - near["xyxy"][own]) * (t_us - near_us) / (far_us - near_us)
    near["t_us"] = t_us
    return near
