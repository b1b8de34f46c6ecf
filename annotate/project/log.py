"""The append-only log of what people did: its records, and how they are written and read."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from annotate.project.records import Sample
from annotate.project.store import Project
from ncars_tools.errors import ProjectError
from ncars_tools.protocol import CropBox

Kind = Literal["decide", "undo", "redo", "audit", "abandon", "carry"]
Role = Literal["opinion", "audit", "revision", "ruling", "unseen", "box", "draw", "reopen", "carried"]


class Refusal(ProjectError):
    """What a reviewer asked for goes against the rules or has been overtaken. Nothing was written."""


class Decision(NamedTuple):
    """What was said of one crop. `label` is None for a rejection, which may have a `reason`.

    `role` says how it came about:

    opinion    without knowing what anyone else had said
    audit      likewise, and without the proposed label
    revision   knowing how the sample stood
    ruling     to settle a disagreement
    unseen     along with its object, or with the rest after an audit
    box, draw  on moving the crop box, or on drawing a new one
    reopen     no verdict: a new box touches this background, so it goes back to the queue
    carried    said of a crop that differed a little, before a later run replaced it
    """

    sample_id: str
    role: Role
    label: str | None
    flags: tuple[str, ...]
    recording: str
    box_us: int
    events: int
    xyxy: CropBox
    reason: str | None = None

    @classmethod
    def about(
        cls, sample: Sample, role: Role, label: str | None, flags: tuple[str, ...] = (), reason: str | None = None
    ) -> "Decision":
        place = sample.recording, sample.box_us, sample.events, sample.xyxy
        return cls(sample.sample_id, role, label, flags, *place, reason)


class Action(NamedTuple):
    """One key press or click: the unit of saving and of undoing."""

    id: int
    reviewer: str
    kind: Kind
    summary: str
    target: int | None
    at: str
    decisions: list[Decision]


def append_action(
    project: Project,
    reviewer: str,
    kind: Kind,
    summary: str,
    decisions: Iterable[Decision] = (),
    *,
    target: int | None = None,
    request: str | None = None,
) -> int:
    """Add an action and return its id."""
    with project.transaction() as db:
        action = db.execute(
            "INSERT INTO actions (reviewer, kind, summary, target, request) VALUES (?, ?, ?, ?, ?)",
            (reviewer, kind, summary, target, request),
        ).lastrowid
        assert action is not None
        rows = ((action, *each[:3], ";".join(each.flags), *each[4:7], *each.xyxy, each.reason) for each in decisions)
        db.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return action


def read_actions(project: Project, after: int) -> list[Action]:
    """The actions whose id is above `after`, in order."""
    query = "SELECT id, reviewer, kind, summary, target, at FROM actions WHERE id > ? ORDER BY id"
    actions = {row[0]: Action._make((*row, [])) for row in project.query(query, (after,))}
    if actions:
        query = "SELECT * FROM decisions WHERE action BETWEEN ? AND ? ORDER BY action, rowid"
        for row in project.query(query, (min(actions), max(actions))):
            flags = tuple(row[4].split(";")) if row[4] else ()
            actions[row[0]].decisions.append(Decision._make((*row[1:4], flags, *row[5:8], row[8:12], row[12])))
    return list(actions.values())


def action_of_request(project: Project, request: str | None) -> int | None:
    rows = project.query("SELECT id FROM actions WHERE request = ?", (request,))
    return rows[0][0] if rows else None


def append_audit_samples(project: Project, audit: int, population: Iterable[str], drawn: Mapping[str, str]) -> None:
    draws = {sample_id: draw for draw, sample_id in enumerate(drawn)}
    with project.transaction() as db:
        rows = ((audit, each, draws.get(each), drawn.get(each)) for each in sorted(population))
        db.executemany("INSERT INTO audit_samples VALUES (?, ?, ?, ?)", rows)
        project.record(f"runs of audit {audit}", {each.name: each.run.id for each in project.recordings()})


def unchanged_since_audit(project: Project, audit: int) -> set[str]:
    """The recordings that have been neither labelled again nor removed since an audit was drawn."""
    runs = project.fact(f"runs of audit {audit}") or {}
    return {each.name for each in project.recordings() if runs.get(each.name) == each.run.id}


def read_audit_samples(project: Project, audit: int) -> tuple[list[str], dict[str, str]]:
    """An audit's population, and the samples drawn from it with their labels then, in the order of the draw."""
    rows = project.query("SELECT draw, sample_id, label FROM audit_samples WHERE action = ?", (audit,))
    return [row[1] for row in rows], dict(row[1:] for row in sorted(row for row in rows if row[0] is not None))
