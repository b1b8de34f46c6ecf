"""What the page is told besides its tiles, as JSON values."""

from collections.abc import Sequence
from dataclasses import asdict
from hashlib import sha256

import numpy as np

from annotate.objects.reviewed import REASONS
from annotate.project.edits import ObjectEdit, edits_by, recordings_edited_by
from annotate.project.flags import FLAGS
from annotate.project.log import Action, Decision, Refusal
from annotate.review import cropping
from annotate.review.audit import MAX_AUDIT_SIZE
from annotate.review.desk import OBJECT_VIEWS, Desk
from annotate.review.queue.objects import OBJECT_FLAGS, object_id
from annotate.review.queue.pages import Query, View
from annotate.review.queue.table import ACCEPTED, UNREVIEWED
from annotate.review.server.clips import sample_pictures, scene_pictures
from annotate.review.server.tiles import Json, sample_facts
from annotate.scene import Role
from ncars_tools.protocol import BACKGROUND

MAX_PAGE_SIZE = 96


def status(desk: Desk, reviewer: str, query: Query) -> Json:
    with desk.current():
        project, ledger, rows = desk.project, desk.ledger, desk.table.rows
        undo, redo, audit = ledger.next_to("undo", reviewer), ledger.next_to("redo", reviewer), ledger.open_audit
        views = desk.sample_queue.views(reviewer) | desk.object_queue.views()
        on_objects = query.view in OBJECT_VIEWS
        matching = desk.object_queue.matching(query) if on_objects else desk.sample_queue.matching(reviewer, query)
        recordings = project.recordings()
        avoided = (word for each in recordings for word in each.settings.avoid)
        return {
            "name": project.folder.resolve().name,
            "project": sha256(bytes(project.folder.resolve())).hexdigest()[:16],
            "revision": str(desk.table.revision),
            "labels": desk.table.labels,
            "classes": list(dict.fromkeys([*desk.table.labels, *avoided])),
            "recordings": sorted(project.names()),
            "has_scenes": bool(recordings),
            "flags": {"samples": FLAGS, "objects": OBJECT_FLAGS},
            "reasons": REASONS,
            "total": len(ledger.outcomes),
            "decided": int((rows["state"] > UNREVIEWED).sum()),
            "seen": int(rows["seen"].sum()),
            "matching": int(matching.sum()),
            "views": {view: int(members.sum()) for view, members in views.items()},
            "balance": {"accepted": desk.table.class_counts(ACCEPTED), "open": desk.table.class_counts(UNREVIEWED)},
            "undo": undo and undo.summary,
            "redo": redo and redo.summary,
            "audit": audit and audit.action.id,
            "closed_audit": max((number for number, each in ledger.audits.items() if each is not audit), default=0),
            "ordering": {"note": desk.ordering.note, "rankings": desk.ordering.rankings},
            "others": desk.holds.others(reviewer),
        }


def receipt(action: Action, verdicts: Sequence[Json] = ()) -> Json:
    """What was saved. `verdicts` names the tiles whose verdicts counted."""
    return {"action": action.id, "summary": action.summary, "verdicts": verdicts, "view": None, "cropped": []}


def sample_verdicts(action: Action) -> list[Json]:
    """An action's verdicts on samples that a person looked at, those of its page first."""
    given = [each for each in action.decisions if each.role in ("opinion", "audit", "revision", "ruling")]
    return [{"id": each.sample_id, "label": each.label, "reason": each.reason} for each in given[:MAX_PAGE_SIZE]]


def object_verdicts(desk: Desk, action: Action) -> list[Json]:
    """An action's verdicts on objects, whether or not it is undone. An edit of their boxes is none."""
    verdicts = []
    with desk.current():
        for name in sorted(set(recordings_edited_by(desk.project, action.id)) & set(desk.project.names())):
            scene, settings = desk.objects.scene(name), desk.project.settings_of(name)
            numbers = {edit.key: number for number, edit in scene.edited.items()}
            for edit in edits_by(desk.project, action.id, name):
                number = numbers.get(edit.key, scene.proposed.number_of(edit.key))
                if number is not None and (now := scene.object(number)) and _same_boxes(edit, now.edit):
                    label = None if edit.state == "rejected" else settings.label_of(edit.name) or edit.name
                    verdicts.append({"id": object_id(name, number), "label": label, "reason": edit.reason})
    return verdicts


def _same_boxes(a: ObjectEdit, b: ObjectEdit) -> bool:
    return np.array_equal(a.boxes["xyxy"], b.boxes["xyxy"]) and np.array_equal(a.boxes["key"], b.boxes["key"])


def box_receipt(desk: Desk, action: Action, near_us: int) -> Json:
    """With the sample nearest in time that the box gave, if it gave any."""
    with desk.current():
        given = [each for each in action.decisions if each.sample_id in desk.ledger.outcomes]
    nearest = sorted(given, key=lambda each: abs(each.box_us - near_us))[:1]
    return receipt(action) | {"cropped": [each.sample_id for each in nearest]}


def step_receipt(desk: Desk, reviewer: str, action: Action) -> Json:
    """With the verdicts that were undone or redone, and the view in which their tiles now are."""
    with desk.current():
        if recordings_edited_by(desk.project, action.id):
            verdicts = object_verdicts(desk, action)[:MAX_PAGE_SIZE]
            view = desk.object_queue.view_of(verdicts[0]["id"]) if verdicts else None
            return receipt(action, verdicts) | {"view": view}
        current = [each for each in action.decisions if each.sample_id in desk.ledger.outcomes]
        verdicts = sample_verdicts(action._replace(decisions=current))
        if (gone := len(action.decisions) - len(current)) and action.decisions[0].role != "draw":
            action = action._replace(summary=f"{action.summary}, but {gone:,} of those have been set aside since")
        return receipt(action, verdicts) | {"view": _view_of(desk, reviewer, current[0]) if verdicts else None}


def _view_of(desk: Desk, reviewer: str, decision: Decision) -> View:
    """Where a sample waits for the kind of verdict that this decision was."""
    views, row = desk.sample_queue.views(reviewer), desk.table.row_of[decision.sample_id]
    unknowing: tuple[View, ...] = ("second", "unseen") if decision.role == "opinion" else ()
    order: tuple[View, ...] = ("audit", "queue", "disputed", *unknowing, "carried", "accepted", "rejected")
    return next((view for view in order if views[view][row]), "queue")


def scene(desk: Desk, reviewer: str, view: View, sample_id: str, box_us: int) -> Json:
    """The whole sensor at an instant of a sample's recording, with the other samples and the objects there."""
    with desk.current():
        sample = desk.outcome(sample_id).sample
        if sample.imported:
            raise Refusal("An imported sample has no scene around it.")
        recording, audit = desk.project.recording(sample.recording), desk.ledger.open_audit
        is_blind = bool(audit and sample_id in audit.drawn)
        near = (
            []
            if is_blind
            else [each.sample.sample_id for each in cropping.samples_at(desk.table, recording.name, box_us)]
        )
        others = sample_facts(desk, reviewer, view, near)
        objects = (
            desk.objects.scene(recording.name).between(box_us, box_us).tracked_at(box_us)[: 0 if is_blind else None]
        )
    own = objects[objects["track"] == sample.track]["xyxy"].round().tolist()
    instants = cropping.instants_us(recording, sample.box_us)
    return scene_pictures(desk.project, recording, box_us) | {
        "size": recording.sensor_wh,
        "box_us": box_us,
        "instants": [instants.start, instants.stop - 1, instants.step],
        "own": own[0] if own else None,
        "samples": others,
        "objects": [{"xyxy": each["xyxy"].tolist(), "sure": bool(each["role"] == Role.SURE)} for each in objects],
    }


def preview(desk: Desk, sample_id: str, xyxy: Sequence[float], label: str, new_at_us: int | None) -> Json:
    """What saving a box would do, with the crop that it gives at its own instant."""
    with desk.current():
        revision, sample = (
            desk.table.revision,
            cropping.place(desk.table, desk.outcome(sample_id).sample, label, new_at_us),
        )
        if label == BACKGROUND:
            sample = cropping.background(desk.table, desk.objects.scene(sample.recording), sample, xyxy)
            note = f"Background: {cropping.size_text(sample.xyxy)}, {sample.events:,} events."
        else:
            effect = "a new object, followed both ways" if sample.track is None else "a key frame of its object"
            note = f"Saved as drawn, {cropping.size_text(xyxy)}: {effect}."
            try:
                sample = cropping.crop(desk.project, sample, xyxy)
            except Refusal as refusal:
                return {"note": f"{note}\nIt gives no sample here. {refusal}"}
            note += f"\nSamples are cut afresh. A crop here is {cropping.size_text(sample.xyxy)}."
    return {"note": note, "xyxy": sample.xyxy, "pictures": sample_pictures(desk.project, revision, sample)}


def audits(desk: Desk) -> Json:
    with desk.current():
        rest = desk.rest()
        return {
            "audits": [
                asdict(each) | {"rate": each.rate, "interval": each.interval, "line": each.line()}
                for each in desk.audits()
            ],
            "auditable": len(desk.auditable()),
            "max_size": MAX_AUDIT_SIZE,
            "rest": len(rest),
            "rest_flagged": sum(map(bool, desk.flags(rest))),
        }
