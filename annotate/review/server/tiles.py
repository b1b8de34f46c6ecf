"""Samples and objects as the page's tiles. Whatever a blind judgement must not know is left out here."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from annotate.objects.reviewed import NOT_AN_OBJECT, SceneObject
from annotate.project.flags import TOUCHED
from annotate.project.log import Refusal
from annotate.review.desk import OBJECT_VIEWS, Desk
from annotate.review.queue.objects import parse_object_id
from annotate.review.queue.pages import View
from annotate.review.queue.table import ACCEPTED, REJECTED
from annotate.review.server.clips import can_reconstruct, object_pictures, reconstructed_crop, sample_pictures
from annotate.review.verdicts import stamp_of

Json = dict[str, Any]

_NEIGHBOURS = 2
_NO_CLUE = dict.fromkeys(("label", "standing", "reason", "recording", "path", "track", "score"))
_NO_VERDICT = {"state": "unreviewed", "needs": "look", "reason": None, "verdicts": (), "seen": False}


def tiles(desk: Desk, reviewer: str, view: View, ids: Sequence[str]) -> list[Json]:
    """The tiles of those `ids` that the view can show."""
    with desk.current(), desk.project.steady():
        revision = desk.table.revision
        if view in OBJECT_VIEWS:
            described = [_object_tile(desk, each, found) for each in ids if (found := desk.object(each))]
        else:
            described = [
                (facts, partial(sample_pictures, desk.project, revision, desk.outcome(facts["id"]).sample))
                for facts in sample_facts(desk, reviewer, view, ids)
            ]
    # Pictures take the longest, so they are made once the desk is free again.
    with desk.project.steady():
        return [facts | pictures() for facts, pictures in described]


def sample_facts(desk: Desk, reviewer: str, view: View, ids: Sequence[str]) -> list[Json]:
    """Tiles without their pictures. The audit shows only samples that wait for its answer, and no other view does."""
    audit = desk.ledger.open_audit
    if view == "audit":
        waiting = set(desk.ledger.withheld())
        ids = [each for each in ids if each in waiting]
    else:
        ids = [each for each in ids if each in desk.ledger.outcomes and not (audit and each in audit.drawn)]
    described = []
    for sample_id, flags in zip(ids, desk.flags(ids), strict=True):
        outcome = desk.outcome(sample_id)
        sample, state = outcome.sample, outcome.state
        facts: Json = {"kind": "sample", "id": sample_id, "xyxy": sample.xyxy, "events": sample.events}
        facts |= {"imported": sample.imported, "reconstructible": can_reconstruct(sample), "box_us": sample.box_us}
        if audit and view == "audit":
            blind = {"state": "blind", "needs": "answer", "flags": (), "stamp": stamp_of(outcome, audit.action.id)}
            described.append(facts | _NO_CLUE | _NO_VERDICT | blind)
            continue
        facts |= {"recording": sample.recording, "path": sample.path, "track": sample.track, "score": sample.score}
        facts |= {"stamp": stamp_of(outcome), "flags": flags, "label": sample.label, "standing": sample.label}
        if view == "second" and outcome.seen and reviewer not in outcome.reviewers:
            facts |= _NO_VERDICT | dict.fromkeys(("label", "standing"), desk.ledger.proposals[sample_id].label)
        elif state == "unreviewed":
            facts |= _NO_VERDICT | {"needs": "answer" if TOUCHED in flags else "look"}
        elif view == "unseen" and state == "accepted" and not outcome.seen:
            facts |= _NO_VERDICT
        else:
            needs = "answer" if state == "disputed" else "look" if view == "carried" and outcome.carried else "nothing"
            facts |= {"state": state, "needs": needs, "verdicts": outcome.verdicts, "seen": outcome.seen}
            facts |= {"reason": outcome.reason, "standing": None if state == "rejected" else sample.label}
        described.append(facts)
    return described


def neighbours(desk: Desk, reviewer: str, view: View, sample_id: str) -> Json:
    """A sample and the nearest others of its object. An imported one has its group's files, which often are one."""
    with desk.current():
        sample, row = desk.outcome(sample_id).sample, desk.table.row_of[sample_id]
        if view == "audit":
            ids = [sample_id]
        elif sample.imported:
            beside = desk.table.ids[max(row - 2 * _NEIGHBOURS, 0) : row + 2 * _NEIGHBOURS + 1]
            ids = [each for each in beside if (it := desk.ledger.proposals.get(each)) and it.group == sample.group]
        else:
            rows = desk.table.track_rows(row)
            ids = [desk.table.ids[each] for each in rows[np.argsort(desk.table.rows["box_us"][rows])]]
        ids = [facts["id"] for facts in sample_facts(desk, reviewer, view, ids)]
    first = max(min(_place_of(sample_id, ids) - _NEIGHBOURS, len(ids) - 2 * _NEIGHBOURS - 1), 0)
    found = tiles(desk, reviewer, view, ids[first : first + 2 * _NEIGHBOURS + 1])
    return {"tiles": found, "place": _place_of(sample_id, [each["id"] for each in found])}


def reconstructions(desk: Desk, ids: Sequence[str]) -> Json:
    """By id, the gray crops of imported samples."""
    with desk.current():
        samples = [desk.outcome(each).sample for each in ids if each in desk.ledger.outcomes]
    return {sample.sample_id: reconstructed_crop(desk.project, sample) for sample in samples}


def _place_of(sample_id: str, ids: list[str]) -> int:
    if sample_id not in ids:
        raise Refusal("This sample has left the view since it was shown.")
    return ids.index(sample_id)


def _object_tile(desk: Desk, name: str, found: SceneObject) -> tuple[Json, Callable[[], Json]]:
    recording, boxes = desk.project.recording(parse_object_id(name)[0]), found.shown
    label = recording.settings.label_of(found.name) or found.name
    rows = desk.object_queue.sample_rows(recording.name, found.number)
    views = desk.object_queue.views_of(recording, found)
    is_judged, is_out = found.state != "unjudged", found.state == "rejected" or found.doubtful
    action = desk.ledger.actions.get(found.edit.action) if is_judged and not found.implied else None
    states = desk.table.rows["state"][rows]
    facts: Json = {
        "kind": "object",
        "id": name,
        "stamp": desk.stamp(name),
        "state": found.state if is_judged else "unreviewed",
        "needs": "nothing" if is_judged else "look",
        "label": label,
        "standing": None if is_out else label,
        "reason": found.reason or (NOT_AN_OBJECT if is_out else None),
        "flags": () if is_judged else desk.object_queue.flags_of(name),
        "verdicts": [(action.reviewer if action else "by its samples", None if is_out else label)] * is_judged,
        "seen": True,
        "recording": recording.name,
        "track": found.number,
        "score": None if found.drawn else float(boxes["score"].mean()),
        "box_us": int(views.boxes["t_us"][0]),
        "span_us": boxes["t_us"][[0, -1]].tolist(),
        "boxes": len(boxes),
        "samples": len(rows),
        "accepted": int((states == ACCEPTED).sum()),
        "rejected": int((states == REJECTED).sum()),
    }
    facts["sample"] = views.sample and views.sample.sample_id
    return facts, lambda: object_pictures(desk.project, desk.table.revision, recording, views)
