"""Verdicts on objects, and the stretches in which none is missing, as further lines of a verdicts file.

An object goes with all its boxes, since a person may have drawn or corrected them. They are packed into cells, over
several lines where a spreadsheet's cell would not hold them.
"""

import re
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any, get_args

import numpy as np

from annotate.export.verdicts.samples import KNOWN, NOT_HERE, TAKEN, Intake
from annotate.objects.recutting import recut
from annotate.objects.reviewed import ReviewedScene, SceneObject, read_scene, review_scene
from annotate.objects.tracks import overlaps
from annotate.project import Recording
from annotate.project.decisions import Ledger
from annotate.project.edits import TRACK_DTYPE, ObjectEdit, State, StretchMark, TrackBoxes, append_edits, read_edits
from annotate.project.log import Decision
from ncars_tools.datasets.catalog import Row
from ncars_tools.datasets.verdicts import Line, Verdict

_BOXES_IN_A_CELL = 500
_SAME_OBJECT_IOU = 0.5
_DISPUTED = "at odds with the verdict here, which stays until the samples' disputes are settled"
_KEPT = "not taken, since the object was rejected or corrected otherwise here"


def object_rows(ledger: Ledger) -> Iterator[Row]:
    project = ledger.project
    for recording in project.recordings():
        edits = read_edits(project, recording)
        if not edits.objects and not edits.marks:
            continue
        scene, place = (
            read_scene(project, recording),
            {"recording": recording.name, "fingerprint": f"f{recording.fingerprint}"},
        )
        for edit in scene.edited.values():
            said = {"verdict": edit.state, "label": edit.name, "proposed": edit.proposed_name or ""}
            said |= {
                "reviewer": ledger.actions[edit.action].reviewer,
                "object": f"o{edit.key}",
                "reason": edit.reason or "",
            }
            for start in range(0, max(len(edit.boxes), len(edit.replaces), 1), _BOXES_IN_A_CELL):
                boxes, replaces = (
                    _packed(each[start : start + _BOXES_IN_A_CELL]) for each in (edit.boxes, edit.replaces)
                )
                yield {
                    "about": "object",
                    **place,
                    **said,
                    "boxes": boxes,
                    "replaces": "same" if replaces == boxes else replaces,
                }
        for start_us, end_us in scene.complete_us:
            marks = (
                mark for mark in edits.marks if start_us <= mark.start_us < end_us and mark.action not in edits.undone
            )
            reviewer = ledger.actions[max((mark.action for mark in marks), default=edits.marks[-1].action)].reviewer
            span = {"start_us": str(start_us), "end_us": str(end_us)}
            yield {"about": "stretch", **place, "verdict": "complete", "reviewer": reviewer, **span}


def take_objects(intake: Intake, lines: list[Line]) -> Counter[str]:
    """Add what the lines say of objects, and count the objects by what became of them."""
    recordings = {f"f{each.fingerprint}": each for each in intake.ledger.project.recordings()}
    by_recording = defaultdict(list)
    for line in lines:
        by_recording[line.text("fingerprint")].append(line)
    counts: Counter[str] = Counter()
    for fingerprint, own in by_recording.items():
        theirs = list(_edits(own))
        if recording := recordings.get(fingerprint):
            counts += (found := _take_edits(intake, recording, theirs))
            if not found[_DISPUTED] and not found[_KEPT]:
                _take_stretches(intake, recording, [line for line in own if line.text("about") == "stretch"])
        else:
            counts[NOT_HERE] += len(theirs)
    return +counts


def _take_edits(intake: Intake, recording: Recording, theirs: list[tuple[str, ObjectEdit]]) -> Counter[str]:
    project = intake.ledger.project
    scene, edits = read_scene(project, recording, intake.ledger.outcomes.values()), read_edits(project, recording)
    known, counts, taken, objections = set(map(_content, edits.objects)), Counter[str](), defaultdict(list), []
    for reviewer, edit in theirs:
        ours = _counterpart(scene, edit)
        way = KNOWN if _content(edit) in known else _what_becomes_of(edit, reviewer, ours, scene, intake, recording)
        counts[way] += 1
        if way == TAKEN:
            taken[reviewer].append(replace(edit, key=_key_here(edit, ours)))
        elif way == _DISPUTED and ours:
            for outcome in scene.outcomes.get(ours.number, ()):
                verdict = Verdict(_label(edit, recording), reviewer, seen=outcome.seen)
                if name := intake.name_for(verdict, outcome):
                    role: Any = "opinion" if outcome.seen else "carried"  # either stands beside what was said here
                    objections.append((name, Decision.about(outcome.sample, role, verdict.label)))
    intake.append(objections)
    for reviewer, own in taken.items():
        edits = read_edits(project, recording)
        before, after = (
            review_scene(scene.proposed, each) for each in (edits, replace(edits, objects=(*edits.objects, *own)))
        )
        recut(intake.ledger, recording, before, after)
        append_edits(project, intake.action(reviewer, len(own)), recording, own)
    return counts


def _what_becomes_of(
    edit: ObjectEdit,
    reviewer: str,
    ours: SceneObject | None,
    scene: ReviewedScene,
    intake: Intake,
    recording: Recording,
) -> str:
    """An edit is taken unless that would undo what a person said or drew here."""
    if ours is None:
        return TAKEN
    action = intake.ledger.actions.get(ours.edit.action)
    if action and intake.brought(action) and action.reviewer == reviewer:
        return TAKEN
    labels = {each.sample.label for each in scene.outcomes.get(ours.number, ()) if each.state == "accepted"}
    if edit.state != "unjudged" and len(edit.boxes) and labels - {_label(edit, recording)}:
        return _DISPUTED if ours.state != "rejected" else _KEPT
    if ours.state == "unjudged" and not action:
        return TAKEN
    agrees = ours.state == "unjudged" or (ours.state, _label(ours.edit, recording)) == (
        edit.state,
        _label(edit, recording),
    )
    return TAKEN if agrees and np.array_equal(ours.boxes["xyxy"], ours.edit.replaces["xyxy"]) else _KEPT


def _counterpart(scene: ReviewedScene, edit: ObjectEdit) -> SceneObject | None:
    """The object here that an edit is about: the track that it was made from, or else the one that lies on it."""
    if (number := scene.proposed.number_of(edit.key)) is not None and (found := scene.object(number)):
        return found
    boxes = edit.boxes if len(edit.boxes) else edit.replaces
    near = scene.objects_between(*boxes["t_us"][[0, -1]]) if len(boxes) else []
    fits = [(np.median(shared), each) for each in near if len(shared := overlaps(boxes, each.boxes))]
    fit, best = max(fits, key=lambda pair: pair[0], default=(0, None))
    return best if fit >= _SAME_OBJECT_IOU else None


def _key_here(edit: ObjectEdit, ours: SceneObject | None) -> str:
    """Each copy of a project numbers its new objects alike, so one from elsewhere gets a key of its own."""
    if ours and ours.edit.action:
        return ours.edit.key
    return f"{edit.key}-{sha256(edit.boxes.tobytes()).hexdigest()[:8]}" if "+" in edit.key else edit.key


def _take_stretches(intake: Intake, recording: Recording, lines: list[Line]) -> None:
    complete_us = read_scene(intake.ledger.project, recording).complete_us
    for line in lines:
        start_us, end_us = line.whole("start_us") or 0, line.whole("end_us") or 0
        if start_us < end_us and not any(first <= start_us and end_us <= end for first, end in complete_us):
            action = intake.action(line.reviewer, 1)
            append_edits(intake.ledger.project, action, recording, marks=[StretchMark(start_us, end_us)])


def _label(edit: ObjectEdit, recording: Recording) -> str | None:
    """What an edit says of the object's samples."""
    return None if edit.state == "rejected" else recording.settings.label_of(edit.name)


def _content(edit: ObjectEdit) -> tuple[str, str, bytes, bytes]:
    return edit.state, edit.name, edit.boxes.tobytes(), edit.replaces.tobytes()


def _packed(boxes: TrackBoxes) -> str:
    return b64encode(boxes.tobytes()).decode()


def _edits(lines: list[Line]) -> Iterator[tuple[str, ObjectEdit]]:
    """Each object, with its reviewer."""
    by_key = defaultdict(list)
    for line in (line for line in lines if line.text("about") == "object"):
        by_key[line.text("object").removeprefix("o")].append(line)
    for key, (first, *_) in by_key.items():
        state: Any = first.text("verdict").lower()
        cells = [(line.text("boxes"), line.text("replaces")) for line in by_key[key]]
        try:
            boxes, replaces = map(
                _unpacked, zip(*((own, own if other == "same" else other) for own, other in cells), strict=True)
            )
        except ValueError:
            raise first.row.error("its boxes are damaged. Export the verdicts again.") from None
        if state not in get_args(State) or not re.fullmatch(r"\w+(/\d+|\+[\w-]+)", key):
            raise first.row.error("it names no object, or has no verdict on it. Export the verdicts again.")
        proposed, reason = first.text("proposed") or None, first.text("reason") or None
        yield first.reviewer, ObjectEdit(key, state, first.text("label"), proposed, reason, boxes, replaces)


def _unpacked(cells: tuple[str, ...]) -> TrackBoxes:
    boxes = np.sort(
        np.frombuffer(b"".join(b64decode(cell, validate=True) for cell in cells), TRACK_DTYPE), order="t_us"
    )
    if not np.isfinite(boxes["xyxy"]).all() or not np.diff(boxes["t_us"]).all():
        raise ValueError
    return boxes
