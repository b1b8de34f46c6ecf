"""What a review has done so far, in figures: for `ncars status` and the dataset card."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from annotate.project import Project
from annotate.project.decisions import Ledger, Outcome, read_ledger
from annotate.project.edits import ObjectEdit, read_edits
from annotate.review.audit import AuditReport, report_audit

NOT_FLAGGED = "not flagged"


@dataclass(frozen=True)
class Agreement:
    """Two reviewers' independent verdicts on the same crops. `kappa` is Cohen's; None if all were one and the same."""

    reviewers: tuple[str, str]
    shared: int
    agreed: int
    kappa: float | None

    def line(self) -> str:
        kappa = "" if self.kappa is None else f", kappa {self.kappa:.2f}"
        pair = " and ".join(self.reviewers)
        return f"{pair} agree on {self.agreed:,} of {self.shared:,} ({self.agreed / self.shared:.1%}{kappa})"


@dataclass(frozen=True)
class ReviewSummary:
    """Counts of the current samples, which leave out the answers of an audit while it is open.

    A rejected sample counts once under each of its flags, and under the reason that a reviewer gave, if any.
    `objects` counts those that were judged as objects, by what became of them.
    """

    total: int
    accepted: int
    rejected: int
    disputed: int
    unreviewed: int
    seen: int
    accepted_unseen: int
    relabelled: int
    moved: int
    drawn: int
    carried: int
    rejected_by_flag: dict[str, int]
    rejected_by_reason: dict[str, int]
    objects: dict[str, int]
    reviewers: dict[str, int]
    agreements: tuple[Agreement, ...]
    audits: tuple[AuditReport, ...]

    @property
    def share_seen(self) -> float:
        return self.seen / max(self.total, 1)

    def lines(self) -> list[str]:
        states = {name: getattr(self, name) for name in ("accepted", "rejected", "disputed", "unreviewed")}
        unseen = f"; {self.accepted_unseen:,} accepted unseen" if self.accepted_unseen else ""
        changes = {"relabelled": self.relabelled, "with the box moved": self.moved, "newly drawn": self.drawn}
        lines = {
            "Review": _counts(states) or "no samples",
            "Seen by a person": f"{self.seen:,} of {self.total:,} ({self.share_seen:.1%}){unseen}",
            "Corrected": _counts(changes),
            "Carried over from replaced crops, and not seen since": f"{self.carried:,}" if self.carried else "",
            "Rejected, by flag": _counts(self.rejected_by_flag),
            "Rejected, by reason": _counts(self.rejected_by_reason),
            "Objects": _counts(self.objects),
            "Reviewers": ", ".join(f"{name} ({count:,})" for name, count in self.reviewers.items()),
            "Agreement": "; ".join(agreement.line() for agreement in self.agreements),
            **{f"Audit {number}": audit.line() for number, audit in enumerate(self.audits, 1)},
        }
        return [f"{title}: {text}" for title, text in lines.items() if text]


def review_summary(project: Project) -> ReviewSummary:
    """What the review of a project has done so far."""
    ledger = read_ledger(project)
    outcomes = (ledger.outcomes | ledger.before_audit()).values()
    states = Counter(outcome.state for outcome in outcomes)
    boxes = Counter(outcome.box for outcome in outcomes)
    flags = Counter(flag for each in outcomes if each.state == "rejected" for flag in each.flags or [NOT_FLAGGED])
    return ReviewSummary(
        total=len(outcomes),
        accepted=states["accepted"],
        rejected=states["rejected"],
        disputed=states["disputed"],
        unreviewed=states["unreviewed"],
        seen=sum(outcome.seen for outcome in outcomes),
        accepted_unseen=sum(outcome.state == "accepted" and not outcome.seen for outcome in outcomes),
        relabelled=sum(outcome.relabelled for outcome in outcomes),
        moved=boxes["moved"],
        drawn=boxes["drawn"],
        carried=sum(outcome.carried for outcome in outcomes),
        rejected_by_flag=dict(flags.most_common()),
        rejected_by_reason=dict(Counter(each.reason for each in outcomes if each.reason).most_common()),
        objects=_object_counts(project),
        reviewers=dict(Counter(name for each in outcomes if each.seen for name in each.reviewers).most_common()),
        agreements=_agreements(ledger),
        audits=tuple(report_audit(project, audit) for audit in ledger.audits.values()),
    )


def cohens_kappa(pairs: list[tuple[str | None, str | None]]) -> float | None:
    first, second = Counter(pair[0] for pair in pairs), Counter(pair[1] for pair in pairs)
    observed = sum(a == b for a, b in pairs) / len(pairs)
    by_chance = sum(count * second[verdict] for verdict, count in first.items()) / len(pairs) ** 2
    return None if by_chance == 1 else (observed - by_chance) / (1 - by_chance)


def _object_counts(project: Project) -> dict[str, int]:
    def fate(edit: ObjectEdit) -> str:
        if edit.state == "rejected":
            return f"rejected ({edit.reason})"
        return (
            "drawn" if edit.proposed_name is None else "accepted" if edit.name == edit.proposed_name else "reclassified"
        )

    counts: Counter[str] = Counter()
    for recording in project.recordings():
        edits = read_edits(project, recording)
        latest = {edit.key: edit for edit in edits.objects if edit.action not in edits.undone}
        counts.update(fate(edit) for edit in latest.values() if edit.state != "unjudged" and len(edit.boxes))
    return dict(sorted(counts.items()))


def _independent_verdicts(ledger: Ledger, outcome: Outcome) -> dict[str, str | None]:
    """Saving a second opinion shows whether it agrees, so it counts as first given, even if it is then undone."""
    verdicts: dict[str, str | None] = {}
    for action, decision, is_undone in ledger.all_said(outcome.sample.sample_id):
        if decision.role in ("opinion", "audit") and decision.xyxy == outcome.sample.xyxy:
            if verdicts.keys() - {action.reviewer}:
                verdicts.setdefault(action.reviewer, decision.label)
            elif not is_undone:
                verdicts[action.reviewer] = decision.label
    return verdicts


def _agreements(ledger: Ledger) -> tuple[Agreement, ...]:
    pairs = defaultdict(list)
    for outcome in ledger.outcomes.values():
        if len(outcome.reviewers) > 1:
            independent = _independent_verdicts(ledger, outcome)
            for a, b in combinations(sorted(independent), 2):
                pairs[a, b].append((independent[a], independent[b]))
    return tuple(
        Agreement(names, len(verdicts), sum(a == b for a, b in verdicts), cohens_kappa(verdicts))
        for names, verdicts in sorted(pairs.items())
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
