"""Verdicts, and the check that each is about what its reviewer saw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from zlib import crc32

from annotate.objects.reviewed import REASONS
from annotate.project.decisions import Ledger, Outcome
from annotate.project.flags import TOUCHED
from annotate.project.log import Decision, Refusal, Role
from annotate.review.queue.table import SampleTable

ShownAs = Literal["blind", "unreviewed", "accepted", "rejected", "disputed"]

CHANGED = "What was shown has changed since, by someone else's hand or in another tab. Nothing was saved."

_ROLES: dict[ShownAs, Role] = {
    "blind": "audit",
    "unreviewed": "opinion",
    "accepted": "revision",
    "rejected": "revision",
    "disputed": "ruling",
}


@dataclass(frozen=True)
class Verdict:
    """What a reviewer says of a sample.

    Attributes:
        sample_id: The sample.
        label: Its label, or None to reject it.
        shown: The state in which the reviewer saw it. A verdict on a "disputed" sample settles the dispute.
        stamp: What `Desk.stamp` gave when it was shown. If the sample has changed since, the verdict does not count.
        reason: Why it is rejected: one of `annotate.objects.reviewed.REASONS`, or None.
    """

    sample_id: str
    label: str | None
    shown: ShownAs = "unreviewed"
    stamp: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class VerdictOnObject:
    """What a reviewer says of an object, with all its boxes and samples.

    Attributes:
        object_id: The object, as a page of objects names it.
        label: Its class, or None to reject it.
        stamp, reason: As for a `Verdict`. A rejection's reason is "not an object" unless another is given.
        seen: The ids of its samples that were on the screen. The others are recorded as not seen.
    """

    object_id: str
    label: str | None
    stamp: str | None = None
    reason: str | None = None
    seen: tuple[str, ...] = ()


def stamp_of(outcome: Outcome, audit: int | None = None) -> str:
    """A short text that changes whenever a sample's crop or its standing does, or an `audit` begins to withhold it."""
    standing = outcome.sample.label, outcome.verdicts, outcome.seen, outcome.reason, TOUCHED in outcome.flags
    return f"{crc32(repr((outcome.sample.crop, audit or standing)).encode()):08x}"


def check_answer(label: str | None, reason: str | None, labels: Sequence[str]) -> None:
    if label is not None and label not in labels:
        raise Refusal(f"There is no label {label!r}. The project has: {', '.join(labels)}.")
    if reason is not None and (label is not None or reason not in REASONS):
        raise Refusal(f"Only a rejection has a reason, and it is one of: {', '.join(REASONS)}.")


def decisions_from(table: SampleTable, verdicts: Sequence[Verdict], whole_track: bool) -> list[Decision]:
    """The decisions that verdicts amount to, as yet without flags. `Desk.decide` gives the rules."""
    ledger, decisions = table.ledger, {}
    audit, waiting = ledger.open_audit, set(ledger.withheld())
    drawn = audit.drawn if audit else {}
    for verdict in verdicts:
        check_answer(verdict.label, verdict.reason, table.labels)
        outcome, is_blind = ledger.outcomes.get(verdict.sample_id), verdict.shown == "blind"
        if not outcome or not (verdict.sample_id in waiting if is_blind else verdict.sample_id not in drawn):
            continue
        if verdict.stamp is not None:
            is_current = verdict.stamp == stamp_of(outcome, audit.action.id if audit and is_blind else None)
        else:  # any look would replace a rejection that came with the rest of an object, so it has to know of it
            is_current = not (verdict.shown == "unreviewed" and outcome.state == "rejected" and not outcome.seen)
        if is_current:
            role = _ROLES[verdict.shown]
            decisions[verdict.sample_id] = Decision.about(outcome.sample, role, verdict.label, (), verdict.reason)
    if not decisions or (whole_track and verdicts[0].sample_id not in decisions):
        raise Refusal(CHANGED)
    audited = {each.role == "audit" for each in decisions.values()}
    if True in audited and (whole_track or False in audited):
        raise Refusal("An audit's samples are answered one by one, apart from all others.")

    first, named = verdicts[0], {each.sample_id for each in verdicts}
    for row in table.track_rows(table.row_of[first.sample_id]).tolist() if whole_track else ():
        outcome = table.outcome(row)
        if table.ids[row] in named or table.ids[row] in drawn or _agrees(outcome, first.label):
            continue
        # Accepting an object says nothing for a crop of it that was rejected, or that needs a second look.
        is_in_doubt = outcome.state in ("rejected", "disputed") or TOUCHED in outcome.flags
        if first.label is None or not is_in_doubt:
            role = "revision" if outcome.seen else "unseen"
            decisions[table.ids[row]] = Decision.about(outcome.sample, role, first.label, (), first.reason)
    return list(decisions.values())


def describe(ledger: Ledger, reviewer: str, decisions: Sequence[Decision]) -> str:
    """What will become of the samples, which is not always what the verdicts say: one may meet another's."""
    counts, overruled = Counter[str](), 0
    for decision in decisions:
        before = ledger.outcomes[decision.sample_id]
        if before.verdicts and ledger.outcome_after(reviewer, decision).state == "disputed":
            counts["disputed"] += 1
            continue
        is_as_proposed = decision.label == ledger.proposals[decision.sample_id].label
        counts["accepted" if is_as_proposed else "rejected" if decision.label is None else "relabelled"] += 1
        overruled += bool(before.verdicts) and not _agrees(before, decision.label)
    text = ", ".join(f"{counts[e]:,} {e}" for e in ("accepted", "relabelled", "rejected", "disputed") if counts[e])
    return f"{text} ({overruled:,} in place of an earlier verdict)" if overruled else text


def _agrees(outcome: Outcome, label: str | None) -> bool:
    return {each for _, each in outcome.verdicts} == {label}
