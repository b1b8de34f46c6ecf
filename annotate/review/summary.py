"""What a review has done so far, in figures: for `ncars status` and the dataset card."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from annotate.project import Project
from annotate.project.decisions import Ledger, read_ledger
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
    """Counts of samples. A rejected sample counts once under each reason it was flagged for."""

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
    rejected_by_reason: dict[str, int]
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
            "Rejected, by reason flagged": _counts(self.rejected_by_reason),
            "Reviewers": ", ".join(f"{name} ({count:,})" for name, count in self.reviewers.items()),
            "Agreement": "; ".join(agreement.line() for agreement in self.agreements),
            **{f"Audit {number}": audit.line() for number, audit in enumerate(self.audits, 1)},
        }
        return [f"{title}: {text}" for title, text in lines.items() if text]


def review_summary(project: Project) -> ReviewSummary:
    ledger = read_ledger(project)
    outcomes = ledger.outcomes.values()
    states = Counter(outcome.state for outcome in outcomes)
    boxes = Counter(outcome.box for outcome in outcomes)
    reasons = Counter(flag for each in outcomes if each.state == "rejected" for flag in each.flags or [NOT_FLAGGED])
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
        rejected_by_reason=dict(reasons.most_common()),
        reviewers=dict(Counter(name for each in outcomes if each.seen for name in each.reviewers).most_common()),
        agreements=_agreements(ledger),
        audits=tuple(map(report_audit, ledger.audits.values())),
    )


def cohens_kappa(pairs: list[tuple[str | None, str | None]]) -> float | None:
    first, second = Counter(pair[0] for pair in pairs), Counter(pair[1] for pair in pairs)
    observed = sum(a == b for a, b in pairs) / len(pairs)
    by_chance = sum(count * second[verdict] for verdict, count in first.items()) / len(pairs) ** 2
    return None if by_chance == 1 else (observed - by_chance) / (1 - by_chance)


def _agreements(ledger: Ledger) -> tuple[Agreement, ...]:
    pairs = defaultdict(list)
    for sample_id, outcome in ledger.outcomes.items():
        if len(outcome.reviewers) > 1:
            independent = {
                action.reviewer: decision.label
                for action, decision in ledger.history(sample_id)
                if decision.role in ("opinion", "audit") and decision.xyxy == outcome.sample.xyxy
            }
            for a, b in combinations(sorted(independent), 2):
                pairs[a, b].append((independent[a], independent[b]))
    return tuple(
        Agreement(names, len(verdicts), sum(a == b for a, b in verdicts), cohens_kappa(verdicts))
        for names, verdicts in sorted(pairs.items())
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
