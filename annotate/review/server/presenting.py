"""What the page is told, as JSON values. Whatever a blind judgement must not know is left out here."""

from dataclasses import asdict
from typing import Any

from annotate.project.flags import REASONS
from annotate.project.log import Action
from annotate.review.audit import MAX_AUDIT_SIZE
from annotate.review.cropping import instants_us, samples_near
from annotate.review.desk import Desk
from annotate.review.queue.pages import View
from annotate.review.queue.table import ACCEPTED, UNREVIEWED
from annotate.review.server.clips import sample_pictures, scene_pictures
from annotate.scene import Role

MAX_PAGE_SIZE = 96

_NEIGHBOURS = 2

Json = dict[str, Any]


def status(desk: Desk, reviewer: str) -> Json:
    with desk.current():
        desk.pages.heard_from(reviewer)
        undo, redo = desk.ledger.next_to("undo", reviewer), desk.ledger.next_to("redo", reviewer)
        audit, imports = desk.ledger.latest_audit, desk.project.imports()
        return {
            "name": desk.project.folder.resolve().name,
            "labels": list(desk.table.labels),
            "recordings": {name: "dataset" if name in imports else "drive" for name in sorted(desk.project.names())},
            "reasons": REASONS,
            "total": len(desk.ledger.outcomes),
            "decided": int((desk.table.rows["state"] > UNREVIEWED).sum()),
            "seen": int(desk.table.rows["seen"].sum()),
            "views": {view: int(members.sum()) for view, members in desk.pages.views(reviewer).items()},
            "classes": {"accepted": desk.table.class_counts(ACCEPTED), "open": desk.table.class_counts(UNREVIEWED)},
            "undo": undo and undo.summary,
            "redo": redo and redo.summary,
            "audit_size": len(audit.drawn) if audit else 0,
            "ordering": {"note": desk.ordering.note, "lessons": desk.ordering.lessons},
            "others": desk.pages.others(reviewer),
        }


def receipt(action: Action) -> Json:
    """What an action was, with the verdicts on the samples that were in view."""
    shown = [each for each in action.decisions if each.role not in ("unseen", "reopen")][:MAX_PAGE_SIZE]
    return {
        "summary": action.summary,
        "verdicts": [{"id": each.sample_id, "label": each.label, "role": each.role} for each in shown],
    }


def tiles(desk: Desk, reviewer: str, view: View, sample_ids: list[str]) -> list[Json]:
    with desk.current():
        sample_ids = [each for each in sample_ids if each in desk.ledger.outcomes]
        samples = [desk.outcome(each).sample for each in sample_ids]
        described = _facts(desk, reviewer, view, sample_ids)
    for facts, sample in zip(described, samples, strict=True):
        desk.give_way()
        facts |= sample_pictures(desk.project, sample)
    return described


def _facts(desk: Desk, reviewer: str, view: View, sample_ids: list[str]) -> list[Json]:
    withheld, described = set(desk.ledger.withheld()), []
    for sample_id, reasons in zip(sample_ids, desk.reasons(sample_ids), strict=True):
        outcome = desk.outcome(sample_id)
        sample = outcome.sample
        facts: Json = {"id": sample_id, "xyxy": sample.xyxy, "events": sample.events, "drive": sample.position is None}
        facts |= {
            "state": "blind",
            "label": None,
            "track": None,
            "reasons": (),
            "verdicts": (),
            "box_us": sample.box_us,
        }
        if sample_id not in withheld:
            facts |= {"recording": sample.recording, "path": sample.path, "score": sample.score, "reasons": reasons}
            facts |= {"state": outcome.state, "label": sample.label, "track": sample.track}
            if view == "second" and reviewer not in outcome.reviewers:
                facts |= {"state": "unreviewed", "label": desk.ledger.proposals[sample_id].label}
            elif view == "unseen" and not outcome.seen:
                facts |= {"state": "unreviewed"}
            else:
                facts |= {"verdicts": outcome.verdicts, "seen": outcome.seen}
        described.append(facts)
    return described


def neighbours(desk: Desk, reviewer: str, view: View, sample_id: str) -> list[Json]:
    """A sample and the nearest others of its track. An imported one has its group's files, which often are a track."""
    with desk.current():
        sample, row = desk.outcome(sample_id).sample, desk.table.row_of[sample_id]
        if sample.position is None:
            track = [desk.table.ids[each] for each in desk.table.track_rows(row)]
            track.sort(key=lambda each: desk.outcome(each).sample.box_us)
        else:
            beside = desk.table.ids[max(row - 2 * _NEIGHBOURS, 0) : row + 2 * _NEIGHBOURS + 1]
            track = [each for each in beside if (it := desk.ledger.proposals.get(each)) and it.group == sample.group]
        withheld = set(desk.ledger.withheld())
        track = [sample_id] if sample_id in withheld else [each for each in track if each not in withheld]
    first = max(min(track.index(sample_id) - _NEIGHBOURS, len(track) - 2 * _NEIGHBOURS - 1), 0)
    return tiles(desk, reviewer, view, track[first : first + 2 * _NEIGHBOURS + 1])


def scene(desk: Desk, reviewer: str, view: View, sample_id: str, box_us: int) -> Json:
    """The whole sensor at an instant of a sample's drive, with the other samples and the vehicles there."""
    with desk.current():
        sample, withheld = desk.outcome(sample_id).sample, set(desk.ledger.withheld())
        recording = desk.project.recording(sample.recording)
        near = [each.sample.sample_id for each in samples_near(desk.table, sample.recording, box_us)]
        blind = sample_id in withheld
        others = [] if blind else _facts(desk, reviewer, view, [each for each in near if each not in withheld])
    vehicles = desk.project.scene(recording.name).tracked_at(box_us)[: 0 if blind else None]
    instants = instants_us(recording, recording.settings.protocol, sample.box_us)
    return scene_pictures(desk.project, sample, box_us) | {
        "size": recording.sensor_wh,
        "box_us": box_us,
        "instants": [instants.start, instants.stop - 1, instants.step],
        "samples": others,
        "vehicles": [{"xyxy": each["xyxy"].tolist(), "sure": bool(each["role"] == Role.SURE)} for each in vehicles],
    }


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
            "rest_flagged": sum(map(bool, desk.reasons(rest))),
        }
