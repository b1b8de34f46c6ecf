"""The scene as review left it: a pure function of what was proposed, what people did to it, and their verdicts."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotate.objects.tracks import at_instants, make_track
from annotate.project import Project, Recording
from annotate.project.decisions import Outcome
from annotate.project.edits import Edits, ObjectEdit, State, StretchMark, TrackBoxes, read_edits
from annotate.scene import Objects, Role, Scene, make_objects
from ncars_tools.boxes import iou
from ncars_tools.protocol import BACKGROUND

NOT_AN_OBJECT, DUPLICATE, WRONG_BOX, CANNOT_TELL = REASONS = ("not an object", "duplicate", "wrong box", "cannot tell")

_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One object, with all its boxes.

    Attributes:
        number: Its track number in the scene and in its samples. Another detector numbers the objects afresh.
        edit: Its class, boxes and verdict. For one that nobody has touched, this is what was proposed.
        implied: Its verdict was given on its samples, not on the object.
    """

    number: int
    edit: ObjectEdit
    implied: bool = False

    @property
    def state(self) -> State:
        return self.edit.state

    @property
    def name(self) -> str:
        return self.edit.name

    @property
    def reason(self) -> str | None:
        return self.edit.reason

    @property
    def boxes(self) -> TrackBoxes:
        return self.edit.boxes

    @property
    def drawn(self) -> bool:
        return self.edit.proposed_name is None

    @property
    def reclassified(self) -> bool:
        return self.edit.proposed_name not in (None, self.edit.name)

    @property
    def doubtful(self) -> bool:
        """There is too little evidence for it to give a sample, or to be exported, until a person accepts it."""
        return not self.boxes["sure"].any()

    @property
    def shown(self) -> TrackBoxes:
        """The boxes that a verdict is about: the sure ones, or all of a doubtful object's."""
        return self.boxes if self.doubtful else self.boxes[self.boxes["sure"]]

    @property
    def stamp(self) -> str:
        """Changes whenever the object is edited, so that a verdict can say what it was given on."""
        return f"{self.edit.key}@{self.edit.id}"


class Shown(NamedTuple):
    """An object as a person saw it. With its `stamp`, nothing is saved if the object has changed since."""

    recording: str
    number: int
    stamp: str | None = None


class ObjectVerdict(NamedTuple):
    """Accepts an object, as a `name` if that is given; or rejects it, if a `reason` is.

    `seen` are the ids of its samples that were on the screen. The others get the verdict as not seen.
    """

    shown: Shown
    name: str | None = None
    reason: str | None = None
    seen: tuple[str, ...] = ()


class _Placed(NamedTuple):
    """An edited object's `boxes` at a scene's instants, with their ends, and the scene's `rows` that give way to it."""

    boxes: TrackBoxes
    span_us: list[int]
    rows: NDArray[np.intp]


class Proposed:
    """A run's scene, indexed by track. It takes a moment to make, and serves every version of the reviewed scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        tracks = scene.objects["track"]
        rows = np.flatnonzero(np.isin(scene.objects["role"], (Role.SURE, Role.DOUBTFUL, Role.MOVER)) & (tracks >= 0))
        rows = rows[np.argsort(tracks[rows], kind="stable")]
        numbers, starts = np.unique(tracks[rows], return_index=True)
        self.rows_of: dict[int, NDArray[np.intp]] = dict(
            zip(numbers.tolist(), np.split(rows, starts[1:]), strict=False)
        )
        self.first_free = int(tracks.max(initial=-1)) + 1
        columns = (scene.objects[key][rows].tobytes() for key in ("t_us", "xyxy", "track", "role"))
        self.digest = sha256(b"".join(columns)).hexdigest()[:12]
        self._placed: dict[ObjectEdit, _Placed] = {}

    def number_of(self, key: str) -> int | None:
        """The track that an object was made from, if it is one of this very scene's."""
        digest, _, number = key.partition("/")
        return int(number) if digest == self.digest else None

    def key_of(self, number: int) -> str:
        return f"{self.digest}/{number}"

    def place(self, edit: ObjectEdit) -> _Placed:
        if edit not in self._placed:
            boxes, rows = edit.boxes, np.empty(0, np.intp)
            if (number := self.number_of(edit.key)) is not None:
                rows = self.rows_of.get(number, rows)
                rows = rows[np.isin(self.times[rows], edit.replaces["t_us"])]
            elif not edit.key.startswith(f"{self.digest}+"):  # one that was made on this scene named its doubles then
                boxes, replaces = (at_instants(each, self.scene.instants) for each in (edit.boxes, edit.replaces))
                rows = np.array([*self._rows_like(replaces), *self._rows_like(boxes)], np.intp)
            self._placed[edit] = _Placed(boxes, boxes["t_us"][[0, -1]].tolist() if len(boxes) else [], rows)
        return self._placed[edit]

    def _rows_like(self, boxes: TrackBoxes) -> Iterator[int]:
        for t_us, xyxy in zip(boxes["t_us"].tolist(), boxes["xyxy"], strict=True):
            first, end = np.searchsorted(self.times, (t_us, t_us + 1))
            here = self.scene.objects[first:end]
            overlaps = iou(xyxy, here["xyxy"])[0] * ((here["role"] <= Role.DOUBTFUL) | (here["role"] == Role.MOVER))
            if overlaps.max(initial=0) >= _SAME_OBJECT_IOU:
                yield first + overlaps.argmax()

    @cached_property
    def times(self) -> NDArray[np.int64]:
        return np.ascontiguousarray(self.scene.objects["t_us"])


@dataclass(frozen=True, eq=False)
class ReviewedScene:
    """A recording's objects as they now stand. `review_scene` makes it.

    Attributes:
        proposed: What the run found.
        edited: The last edit of each object that has one, by the object's number.
        complete_us: The half-open stretches in which a person found no object missing.
        outcomes: How the samples stand, by their object's number.
    """

    proposed: Proposed
    edited: dict[int, ObjectEdit]
    complete_us: list[tuple[int, int]]
    outcomes: dict[int | None, list[Outcome]] = field(default_factory=dict)

    def object(self, number: int, outcomes: list[Outcome] | None = None) -> SceneObject | None:
        """The object with this number, if there is one. The `outcomes` of its samples stand in for the scene's own."""
        if edit := self.edited.get(number):
            boxes = self.proposed.place(edit).boxes
            edit = edit if boxes is edit.boxes else replace(edit, boxes=boxes)
        elif len(rows := self._rows_left(number)):
            objects = self.proposed.scene.objects[rows]
            boxes = make_track(objects["t_us"], objects["xyxy"], objects["score"], objects["role"] == Role.SURE)
            name = objects["name"][boxes["sure"].argmax()]
            edit = ObjectEdit(self.proposed.key_of(number), "unjudged", name, name, None, boxes, boxes)
        if edit is None or not len(edit.boxes):
            return None
        return with_implied_verdict(SceneObject(number, edit), outcomes or self.outcomes.get(number, []))

    def objects(self) -> list[SceneObject]:
        """Every object, the doubtful and the rejected ones too, by number."""
        return [each for number in sorted({*self.proposed.rows_of, *self.edited}) if (each := self.object(number))]

    def objects_between(self, first_us: int, last_us: int, doubtful: bool = True) -> list[SceneObject]:
        """The objects that have a box in a span, both ends included.

        Without `doubtful`, the proposed ones need a sure box there, which leaves out most.
        """
        rows = self.proposed.scene.objects[slice(*np.searchsorted(self.proposed.times, (first_us, last_us + 1)))]
        numbers = rows["track"] if doubtful else rows["track"][rows["role"] == Role.SURE]
        found = filter(None, map(self.object, np.union1d(numbers, self._edited_between(first_us, last_us)).tolist()))
        return [each for each in found if bisect_left(t := each.boxes["t_us"], first_us) < bisect_right(t, last_us)]

    def between(self, first_us: int, last_us: int) -> Scene:
        """A stretch of the scene, both ends included. A rejected object is only a hint, which backgrounds avoid."""
        scene = self.proposed.scene
        rows = slice(*np.searchsorted(self.proposed.times, (first_us, last_us + 1)))
        parts = [scene.objects[rows][~self._replaced[rows]]]
        for number in self._edited_between(first_us, last_us).tolist():
            objects = self._as_rows(number)
            parts.append(objects[(objects["t_us"] >= first_us) & (objects["t_us"] <= last_us)])
        objects = np.concatenate(parts)
        instants = scene.instants[slice(*np.searchsorted(scene.instants, (first_us, last_us + 1)))]
        return Scene(instants, objects[np.argsort(objects["t_us"], kind="stable")])

    @cached_property
    def scene(self) -> Scene:
        """The whole scene, which samples are cut from."""
        return self.between(-(2**62), 2**62) if self.edited else self.proposed.scene

    def numbers_for(self, other: "ReviewedScene") -> dict[int, int]:
        """The number here of each edited object, by its number where the same edits lie on another run's scene."""
        own = {edit.key: number for number, edit in self.edited.items()}
        return {number: own[edit.key] for number, edit in other.edited.items()}

    def differences(self, other: "ReviewedScene") -> set[int]:
        """The numbers of the objects that may differ in another state of the same run's scene."""
        numbers = {e for e in self.edited.keys() | other.edited.keys() if self.edited.get(e) is not other.edited.get(e)}
        # Taking back an edit that was made on an earlier run's scene uncovers objects of this run.
        for edit in [each for number in numbers for scene in (self, other) if (each := scene.edited.get(number))]:
            numbers.update(self.proposed.scene.objects["track"][self.proposed.place(edit).rows].tolist())
        return numbers

    def was_taken_from(self, t_us: int, xyxy: ArrayLike) -> bool:
        """Whether a box was proposed in this place, and an edited object has since taken it over."""
        rows = slice(*np.searchsorted(self.proposed.times, (t_us, t_us + 1)))
        taken = self.proposed.scene.objects["xyxy"][rows][self._replaced[rows]]
        return bool((iou(xyxy, taken) >= _SAME_OBJECT_IOU).any())

    def _edited_between(self, first_us: int, last_us: int) -> NDArray[np.int64]:
        numbers, firsts_us, lasts_us = self._extents
        return numbers[(firsts_us <= last_us) & (lasts_us >= first_us)]

    def _rows_left(self, number: int) -> NDArray[np.intp]:
        rows = self.proposed.rows_of.get(number, np.empty(0, np.intp))
        return rows[~self._replaced[rows]]

    def _as_rows(self, number: int) -> Objects:
        edit = self.edited[number]
        boxes = self.proposed.place(edit).boxes
        role = Role.HINT if edit.state == "rejected" else np.where(boxes["sure"], Role.SURE, Role.DOUBTFUL)
        columns = {key: boxes[key] for key in ("t_us", "xyxy")}
        columns["score"] = np.where(boxes["sure"] & (edit.state == "accepted"), 1, boxes["score"])  # a person vouches
        return make_objects(len(boxes), name=edit.name, role=role, track=number, **columns)

    @cached_property
    def _replaced(self) -> NDArray[np.bool_]:
        replaced = np.zeros(len(self.proposed.scene.objects), bool)
        if self.edited:
            replaced[np.concatenate([self.proposed.place(edit).rows for edit in self.edited.values()])] = True
        return replaced

    @cached_property
    def _extents(self) -> NDArray[np.int64]:
        """Three rows: the numbers of the edited objects that have boxes, their first instants and their last."""
        rows = [(number, *span) for number, edit in self.edited.items() if (span := self.proposed.place(edit).span_us)]
        return np.array(rows, np.int64).reshape(-1, 3).T


def review_scene(proposed: Proposed, edits: Edits, outcomes: Iterable[Outcome] = ()) -> ReviewedScene:
    """The scene as review left it.

    An edited object stands as it was last saved. The proposed boxes that it was made from give way to it, and so do
    those of a later run that lie on it. What that run found beyond it is an object that nobody has judged.

    Args:
        proposed: What the recording's run found.
        edits: What people did to its objects.
        outcomes: How its samples stand. They change no box, but imply verdicts on objects that have none.
    """
    numbers: dict[str, int] = {}
    edited, next_number = {}, proposed.first_free
    for edit in edits.objects:
        if edit.key not in numbers:
            # An undone object uses up its number too, so that no other's changes.
            if (number := proposed.number_of(edit.key)) is None:
                number, next_number = next_number, next_number + 1
            numbers[edit.key] = number
        if edit.action not in edits.undone:
            edited[numbers[edit.key]] = edit
    by_object = defaultdict(list)
    for outcome in outcomes:
        by_object[outcome.sample.track].append(outcome)
    marks = (mark for mark in edits.marks if mark.action not in edits.undone)
    return ReviewedScene(proposed, edited, _complete_stretches(marks), dict(by_object))


def read_scene(
    project: Project, recording: Recording, outcomes: Iterable[Outcome] = (), scene: Scene | None = None
) -> ReviewedScene:
    """A recording's reviewed scene.

    Args:
        project, recording: Whose scene it is.
        outcomes: How the project's samples stand, if their verdicts are to count for their objects.
        scene: What a new run found, in place of the current run's scene.
    """
    own = (outcome for outcome in outcomes if outcome.sample.recording == recording.name)
    return review_scene(Proposed(scene or project.scene(recording.name)), read_edits(project, recording), own)


def with_implied_verdict(found: SceneObject, outcomes: list[Outcome]) -> SceneObject:
    """An object whose samples all have a verdict, at least one of them from a person who saw it, is judged too."""
    judged = all(each.state in ("accepted", "rejected") for each in outcomes) and any(each.seen for each in outcomes)
    if found.state != "unjudged" or not judged:
        return found
    kept = [each for each in outcomes if each.state == "accepted" and each.sample.label != BACKGROUND]
    if not kept:
        return SceneObject(found.number, replace(found.edit, state="rejected", reason=NOT_AN_OBJECT), implied=True)
    names = [each.sample.label if each.relabelled else found.name for each in kept]
    edit = replace(found.edit, state="accepted", name=max(names, key=names.count))
    return SceneObject(found.number, edit, implied=True)


def _complete_stretches(marks: Iterable[StretchMark]) -> list[tuple[int, int]]:
    stretches: list[tuple[int, int]] = []
    for start_us, end_us, complete, _ in marks:
        before = [(start, min(end, start_us)) for start, end in stretches if start < start_us]
        after = [(max(start, end_us), end) for start, end in stretches if end > end_us]
        if complete:
            start_us = before.pop()[0] if before and before[-1][1] == start_us else start_us
            end_us = after.pop(0)[1] if after and after[0][0] == end_us else end_us
            before.append((start_us, end_us))
        stretches = before + after
    return stretches
