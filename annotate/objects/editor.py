"""Everything that a person can do to objects, as Python calls."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from annotate.objects import changes
from annotate.objects.following import follow
from annotate.objects.recutting import put_back, recut, warm_up
from annotate.objects.reviewed import (
    NOT_AN_OBJECT,
    REASONS,
    ObjectVerdict,
    Proposed,
    ReviewedScene,
    SceneObject,
    Shown,
    review_scene,
    with_implied_verdict,
)
from annotate.objects.tracks import at_instants
from annotate.project import Project, Recording
from annotate.project.decisions import Ledger, Outcome
from annotate.project.edits import (
    Edits,
    ObjectEdit,
    StretchMark,
    TrackBoxes,
    append_edits,
    append_overwritten,
    last_action,
    read_edits,
    read_overwritten,
    recordings_edited_by,
    tracked_samples,
)
from annotate.project.log import Action, Decision, Refusal, action_of_request, append_action, read_actions
from annotate.scene import MOVER_NAME
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import clip_boxes, sizes

_SMALLEST_SIDE = 2
_NAMELESS = ("", MOVER_NAME)


@dataclass
class _Change:
    """What an action does, by recording."""

    summary: str
    objects: dict[str, list[ObjectEdit]]
    marks: dict[str, list[StretchMark]] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)


class _Reading(NamedTuple):
    last_action: int
    edits: Edits
    scene: ReviewedScene


class ObjectEditor:
    """A project's objects, open for correction by any number of threads.

    Each call that returns an `Action` has put it on disk, in one transaction with the samples that are cut afresh. It
    raises a `Refusal` if it saves nothing. `request` names a call, so that repeating it changes nothing more. Instants
    are those of the recording's scene, and boxes are in the sensor's pixels.
    """

    def __init__(self, project: Project, lock: "threading.RLock | None" = None) -> None:
        self.project = project
        self._lock = lock or threading.RLock()
        self._forget()

    def scene(self, name: str) -> ReviewedScene:
        """A recording's scene as it now stands, without the verdicts that its samples imply."""
        return self._read(name).scene

    def objects_between(self, name: str, first_us: int, last_us: int, doubtful: bool = True) -> list[SceneObject]:
        """The objects that have a box in a span, both ends included, with the verdicts that their samples imply."""
        with self._lock:
            scene, outcomes = self.scene(name), defaultdict(list)
            if not (found := scene.objects_between(first_us, last_us, doubtful)):
                return []
            self._ledger.refresh()
            times = np.concatenate([each.boxes["t_us"] for each in found])
            for outcome in self._outcomes_between(name, int(times.min()), int(times.max())):
                outcomes[outcome.sample.track].append(outcome)
            return [with_implied_verdict(each, outcomes[each.number]) for each in found]

    def prepare(self, name: str) -> None:
        """Do now what would make the first edit of a recording slow."""
        warm_up(self.project, self.project.recording(name), self.scene(name))
        with self._lock:
            self._ledger.refresh()

    def names(self, recording: str) -> list[str]:
        """What an object can be called: the classes, then the things that give no samples."""
        settings = self.project.settings_of(recording)
        return list(dict.fromkeys([*settings.classes, *settings.avoid]))

    def judge(self, reviewer: str, verdicts: Sequence[ObjectVerdict], *, request: str | None = None) -> Action:
        """Accept, reclassify or reject objects, with all their boxes and samples. A doubtful one is promoted."""

        def change() -> _Change:
            objects, counts = defaultdict(list), dict.fromkeys(("accepted", "reclassified", "rejected"), 0)
            for shown, name, reason, _ in {each.shown[:2]: each for each in verdicts}.values():
                found = self._find(shown)
                if reason is not None and reason not in REASONS:
                    raise Refusal(f"{reason!r} is no reason. The reasons are: {', '.join(REASONS)}.")
                edit = replace(found.edit, state="rejected", reason=reason) if reason else changes.accepted(found)
                if name and name != (self.project.settings_of(shown.recording).label_of(edit.name) or edit.name):
                    edit = replace(edit, name=self._checked_name(shown.recording, name))
                counts["rejected" if reason else "accepted" if edit.name == found.name else "reclassified"] += 1
                objects[shown.recording].append(edit)
            summary = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
            return _Change(f"objects: {summary}", objects, seen={each for verdict in verdicts for each in verdict.seen})

        return self._save(reviewer, change, request)

    def delete(self, reviewer: str, shown: Shown, *, request: str | None = None) -> Action:
        """Reject something that is no object."""
        return self.judge(reviewer, [ObjectVerdict(shown, reason=NOT_AN_OBJECT)], request=request)

    def correct(
        self, reviewer: str, shown: Shown, t_us: int, xyxy: Sequence[float], *, request: str | None = None
    ) -> Action:
        """Make a box a key frame that its neighbours follow, and accept the object. Beyond its ends, it grows."""

        def change() -> _Change:
            found, recording = self._find(shown), self.project.recording(shown.recording)
            box, scene = self._checked_box(recording, t_us, xyxy), self.scene(recording.name)
            followed = partial(follow, self.project, recording, t_us, box)
            edits = changes.corrected(scene, recording, found, t_us, box, followed)
            return _Change("box corrected", {recording.name: edits})

        return self._save(reviewer, change, request)

    def draw(
        self, reviewer: str, recording: str, t_us: int, xyxy: Sequence[float], name: str, *, request: str | None = None
    ) -> Action:
        """Add an object from one box of any size, which is followed forwards and backwards.

        It is joined with the objects that it turns out to be. `edited_by` gives its number.
        """
        # Before the project is locked, since this is the slow part.
        source = self.project.recording(recording)
        followed = follow(self.project, source, t_us, self._checked_box(source, t_us, xyxy))

        def change() -> _Change:
            edit = self._new_object(recording, self._checked_name(recording, name), followed)
            edits = changes.drawn(self.scene(recording), source, edit, t_us)
            return _Change(f"drawn: {name}, {len(edits[0].boxes):,} boxes", {recording: edits})

        return self._save(reviewer, change, request)

    def dismiss(
        self, reviewer: str, recording: str, boxes: TrackBoxes, reason: str, *, request: str | None = None
    ) -> Action:
        """Reject a thing that is no object of the scene, such as something that moved, so that it is on record."""

        def change() -> _Change:
            own = at_instants(boxes, self.scene(recording).proposed.scene.instants)
            if reason not in REASONS or not len(own):
                raise Refusal(f"Give a box at a labelled instant, and one of the reasons: {', '.join(REASONS)}.")
            own["sure"] = False
            edit = replace(self._new_object(recording, "", own), state="rejected", reason=reason)
            return _Change(f"dismissed: {reason}", {recording: [edit]})

        return self._save(reviewer, change, request)

    def split(self, reviewer: str, shown: Shown, t_us: int, *, request: str | None = None) -> Action:
        """Make the boxes from `t_us` on an object of their own. Both parts keep the verdict."""

        def change() -> _Change:
            edit = self._find(shown).edit
            later = edit.boxes["t_us"] >= t_us
            if later.all() or not later.any():
                raise Refusal("An object can be split only between two of its boxes.")
            new = self._new_object(shown.recording, edit.name, edit.boxes[later])
            second = replace(new, state=edit.state, reason=edit.reason, proposed_name=edit.proposed_name)
            return _Change("object split", {shown.recording: [replace(edit, boxes=edit.boxes[~later]), second]})

        return self._save(reviewer, change, request)

    def join(self, reviewer: str, shown: Shown, other: Shown, *, request: str | None = None) -> Action:
        """Make two objects one accepted object, of the first's class. A gap between them is filled."""

        def change() -> _Change:
            if shown.recording != other.recording or shown.number == other.number:
                raise Refusal("Only two different objects of one recording can be joined.")
            edits = changes.joined(self.scene(shown.recording), self._find(shown), self._find(other))
            return _Change("objects joined", {shown.recording: edits})

        return self._save(reviewer, change, request)

    def shorten(
        self,
        reviewer: str,
        shown: Shown,
        first_us: int | None = None,
        last_us: int | None = None,
        *,
        request: str | None = None,
    ) -> Action:
        """Let an object begin at `first_us` or end at `last_us`, and accept it.

        What is cut off becomes doubtful: it gives no sample and is not exported, and backgrounds still avoid it.
        """

        def change() -> _Change:
            edit = changes.shortened(self._find(shown), first_us, last_us)
            return _Change("object shortened", {shown.recording: [edit]})

        return self._save(reviewer, change, request)

    def mark_complete(
        self,
        reviewer: str,
        recording: str,
        start_us: int,
        end_us: int,
        complete: bool = True,
        *,
        request: str | None = None,
    ) -> Action:
        """Say that a half-open stretch has all its objects and no false ones, which accepts them; or take that back."""
        source = self.project.recording(recording)
        start_us, end_us = max(start_us, source.start_us), min(end_us, source.end_us)  # a later run may read more

        def change() -> _Change:
            if not len(self.scene(recording).between(start_us, end_us - 1).instants):
                raise Refusal("This stretch holds no labelled instant.")
            edits = [
                changes.accepted(each)
                for each in (self.objects_between(recording, start_us, end_us - 1, False) if complete else ())
                if each.state == "unjudged" and _is_sure_within(each.boxes, start_us, end_us)
            ]
            summary = f"{(end_us - start_us) / 1e6:,.1f} s marked {'complete' if complete else 'as not complete'}"
            summary += f", {len(edits):,} objects accepted" if edits else ""
            return _Change(summary, {recording: edits}, {recording: [StretchMark(start_us, end_us, complete)]})

        return self._save(reviewer, change, request)

    def step(
        self, reviewer: str, kind: Literal["undo", "redo"], *, expected: int | None = None, request: str | None = None
    ) -> Action:
        """Undo or redo the reviewer's last action, and return it. With `expected`, only if that is its id."""
        with self._transaction():
            if not (step := action_of_request(self.project, request)):
                self._ledger.refresh()
                if not (action := self._ledger.next_to(kind, reviewer)):
                    raise Refusal(f"There is nothing to {kind}.")
                if expected not in (None, action.id):
                    raise Refusal(
                        f"Another tab of yours has saved a step since: {action.summary}. Nothing was changed."
                    )
                before = self._before_step(action.id)
                step = append_action(self.project, reviewer, kind, action.summary, target=action.id, request=request)
                for name, scene in before.items():
                    recording, after = self.project.recording(name), self.scene(name)
                    if (rows := read_overwritten(self.project, action.id, recording)) is None:
                        rows = recut(self._ledger, recording, scene, after)
                    else:
                        rows = put_back(self._ledger, recording, after, rows)
                    append_overwritten(self.project, action.id, recording, rows)
            return self._action(self._action(step).target or 0)

    def _before_step(self, action: int) -> dict[str, ReviewedScene]:
        """The scenes that undoing or redoing an action will change, if no later edit builds on them."""
        scenes = {}
        for name in set(recordings_edited_by(self.project, action)) & set(self.project.names()):
            _, edits, scenes[name] = self._read(name)
            keys = {edit.key for edit in edits.objects if edit.action == action}
            if any(e.key in keys and e.action > action and e.action not in edits.undone for e in edits.objects):
                raise Refusal("Someone has changed that object since, so this step cannot be taken. Edit it instead.")
        return scenes

    def edited_by(self, action: Action) -> list[Shown]:
        """The objects that an action made or changed, the one that it was about first."""
        names = [name for name in recordings_edited_by(self.project, action.id) if name in self.project.names()]
        found = []
        for name in names:
            _, edits, scene = self._read(name)
            numbers = {edit.key: number for number, edit in scene.edited.items()}
            for key in (edit.key for edit in edits.objects if edit.action == action.id):
                number = numbers.get(key, scene.proposed.number_of(key))
                if number is not None and (each := scene.object(number)):
                    found.append(Shown(name, number, each.stamp))
        return found

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """The project's transaction. If it fails, the editor forgets what it read of it."""
        with self._lock:
            written = self.project.db.total_changes
            try:
                with self.project.transaction():
                    yield
            except BaseException:
                if self.project.db.total_changes != written:
                    self._forget()
                raise

    def _forget(self) -> None:
        # A ledger of its own, since it reads what a transaction has not yet committed.
        self._ledger = Ledger(self.project)
        self._readings: dict[str, _Reading] = {}

    def _read(self, name: str) -> _Reading:
        with self._lock:
            last, found, known = last_action(self.project), self.project.scene(name), self._readings.get(name)
            if known and known.scene.proposed.scene is not found:
                known = None
            if known is None or known.last_action != last:
                edits = read_edits(self.project, self.project.recording(name), known.edits if known else None)
                if known and edits == known.edits:
                    scene = known.scene
                else:
                    scene = review_scene(known.scene.proposed if known else Proposed(found), edits)
                known = self._readings[name] = _Reading(last, edits, scene)
            return known

    def _save(self, reviewer: str, make_change: Callable[[], _Change], request: str | None) -> Action:
        with self._transaction():
            if action := action_of_request(self.project, request):
                return self._action(action)
            change, overwritten = make_change(), {}
            decisions: list[Decision] = []
            if not change.objects:
                raise Refusal("No object was named.")
            for name, objects in change.objects.items():
                if any(edit.state == "accepted" and len(edit.boxes) and edit.name in _NAMELESS for edit in objects):
                    raise Refusal("This thing has no class yet. Give it one first.")
                _, edits, before = self._read(name)
                objects[:] = [replace(edit, id=0, action=0) for edit in objects]
                after = review_scene(before.proposed, replace(edits, objects=(*edits.objects, *objects)))
                overwritten[name] = recut(self._ledger, self.project.recording(name), before, after)
                decisions += self._verdicts_on_samples(name, after, change.seen)
            action = append_action(self.project, reviewer, "decide", change.summary, decisions, request=request)
            for name, objects in change.objects.items():
                append_edits(self.project, action, self.project.recording(name), objects, change.marks.get(name, ()))
                append_overwritten(self.project, action, self.project.recording(name), overwritten[name])
            return self._action(action)

    def _verdicts_on_samples(self, name: str, scene: ReviewedScene, seen: set[str]) -> Iterator[Decision]:
        """Accept the samples of the objects that are about to be saved as accepted, unless a person has seen them."""
        self._ledger.refresh()
        withheld, settings = set(self._ledger.withheld()), self.project.settings_of(name)
        for number, edit in scene.edited.items():
            if edit.action or edit.state != "accepted" or not len(edit.boxes):
                continue
            first_us, last_us = edit.boxes["t_us"][[0, -1]].tolist()
            for outcome in self._outcomes_between(name, first_us - FRAME_PERIOD_US, last_us + FRAME_PERIOD_US):
                sample = outcome.sample
                was_turned_down = outcome.carried and outcome.state != "accepted"  # a person rejected nearly this crop
                if sample.track == number and not (outcome.seen or was_turned_down or sample.sample_id in withheld):
                    role: Literal["opinion", "unseen"] = "opinion" if sample.sample_id in seen else "unseen"
                    yield Decision.about(sample, role, settings.label_of(edit.name), outcome.flags)

    def _outcomes_between(self, name: str, first_us: int, last_us: int) -> Iterator[Outcome]:
        return filter(None, map(self._ledger.outcomes.get, tracked_samples(self.project, name, first_us, last_us)))

    def _action(self, number: int) -> Action:
        return self._ledger.actions.get(number) or read_actions(self.project, after=number - 1)[0]

    def _find(self, shown: Shown) -> SceneObject:
        found = self.scene(shown.recording).object(shown.number)
        if found is None or shown.stamp not in (None, found.stamp):
            raise Refusal(f"Object {shown.number} has changed since it was shown. Nothing was saved.")
        return found

    def _new_object(self, recording: str, name: str, boxes: TrackBoxes) -> ObjectEdit:
        _, edits, scene = self._read(recording)
        return ObjectEdit(
            f"{scene.proposed.digest}+{len(edits.objects)}", "accepted", name, None, None, boxes, boxes[:0]
        )

    def _checked_name(self, recording: str, name: str) -> str:
        if name not in self.names(recording):
            raise Refusal(f"There is no class {name!r}. The project has: {', '.join(self.names(recording))}.")
        return name

    def _checked_box(self, recording: Recording, t_us: int, xyxy: Sequence[float]) -> list[float]:
        if t_us not in self.project.scene(recording.name).instants:
            raise Refusal(f"{t_us:,} us is not one of the instants at which {recording.name} is labelled.")
        box = clip_boxes(xyxy, recording.sensor_wh)
        if not sizes(box).min() >= _SMALLEST_SIDE:
            raise Refusal(f"A box must cover at least {_SMALLEST_SIDE} pixels of the sensor each way.")
        return box[0].tolist()


def _is_sure_within(boxes: TrackBoxes, start_us: int, end_us: int) -> bool:
    return bool((boxes["sure"] & (boxes["t_us"] >= start_us) & (boxes["t_us"] < end_us)).any())
