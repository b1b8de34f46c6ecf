"""Everything that a reviewer can do, as Python calls. The server is a thin layer over this."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from annotate.project import Project, Sample
from annotate.project.decisions import Ledger, Outcome
from annotate.project.log import (
    Action,
    Decision,
    Refusal,
    Role,
    action_of_request,
    append_action,
    append_audit_samples,
    read_actions,
)
from annotate.review.audit import MAX_AUDIT_SIZE, AuditReport, draw, report_audit
from annotate.review.cropping import blank_sample, recrop, touched_backgrounds
from annotate.review.queue.ordering import Ordering
from annotate.review.queue.pages import Page, Pages, Selection
from annotate.review.queue.table import FLAG_BITS, Table
from ncars_tools.protocol import CropBox

Shown = Literal["blind", "unreviewed", "accepted", "rejected", "disputed"]

_ROLES: dict[Shown, Role] = {
    "blind": "audit",
    "unreviewed": "opinion",
    "accepted": "revision",
    "rejected": "revision",
    "disputed": "ruling",
}


@dataclass(frozen=True)
class Verdict:
    """A sample's label, or None to reject it. `shown` is the state, and `xyxy` the box, that the reviewer saw."""

    sample_id: str
    label: str | None
    shown: Shown = "unreviewed"
    xyxy: CropBox | None = None


class Desk:
    """A project open for review, by any number of threads. A call that returns an `Action` has put it on disk.

    `request` names a call, so that repeating it after a lost answer changes nothing more.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.ledger = Ledger(project)
        self.table = Table(self.ledger)
        self._lock = threading.RLock()
        self.ordering = Ordering(self.table, self._lock)
        self.pages = Pages(self.table, self.ordering)
        self.table.refresh()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the ledger and the table still, and up to date."""
        with self._lock:
            self.table.refresh()
            yield

    def give_way(self) -> None:
        """Wait for a save in another thread, which would otherwise queue for the GIL after every row it writes."""
        with self._lock:
            pass

    def outcome(self, sample_id: str) -> Outcome:
        if outcome := self.ledger.outcomes.get(sample_id):
            return outcome
        raise Refusal(f"The project has no sample {sample_id}. It may have been undone or labelled afresh.")

    def reasons(self, sample_ids: list[str]) -> list[tuple[str, ...]]:
        """Why each sample is flagged, the classifier's view included."""
        flags = self.ordering.flags()[self.table.rows_of(sample_ids)].tolist()
        return [tuple(reason for reason, bit in FLAG_BITS.items() if bits & bit) if bits else () for bits in flags]

    def page(
        self,
        reviewer: str,
        selection: Selection | None = None,
        size: int = 48,
        passed: Sequence[str] = (),
        cursor: int = 0,
    ) -> Page:
        with self.current():
            return self.pages.next_page(reviewer, selection or Selection(), size, list(passed), cursor)

    def decide(
        self,
        reviewer: str,
        verdicts: Sequence[Verdict],
        *,
        whole_track: bool = False,
        request: str | None = None,
        catch_up: bool = True,
    ) -> Action:
        """Record verdicts, but none on a sample whose box has moved, or that an audit has taken, since it was shown.

        With `whole_track`, the first verdict also goes to the unreviewed rest of its track, which counts as unseen.
        Without `catch_up` it returns as soon as they are on disk, and the ledger lags until the next `current`.
        """

        def write() -> int:
            withheld = set(self.ledger.withheld())
            entries: dict[str, tuple[Role, str | None]] = {}
            for verdict in verdicts:
                self._check_label(verdict.label)
                outcome = self.ledger.outcomes.get(verdict.sample_id)
                blind = verdict.shown == "blind"
                if outcome and verdict.xyxy in (None, outcome.sample.xyxy) and blind == (verdict.sample_id in withheld):
                    entries[verdict.sample_id] = _ROLES[verdict.shown], verdict.label
            if not entries:
                raise Refusal("Someone else has changed these samples since they were shown. Nothing was saved.")
            audited = {role == "audit" for role, _ in entries.values()}
            if True in audited and (whole_track or False in audited):
                raise Refusal("An audit's samples are answered one by one, apart from all others.")
            if whole_track and (first := verdicts[0]).sample_id in entries:
                track = self.table.track_rows(self.table.row_of[first.sample_id])
                for row in track[self.table.untouched()[track]]:
                    if (other := self.table.ids[row]) not in withheld:
                        entries.setdefault(other, ("unseen", first.label))
            decisions = self._decisions(entries)
            audit = max(self.ledger.audits) if True in audited else None
            summary = f"{len(decisions)} answered in the audit" if audit else self._describe(decisions)
            return append_action(self.project, reviewer, "decide", summary, decisions, target=audit, request=request)

        return self._once(request, write, catch_up)

    def crop(self, sample_id: str, xyxy: Sequence[float], label: str, new_at_us: int | None = None) -> Sample:
        """What `save_box` would make of a box. Raises a `Refusal` that names the rule it breaks."""
        with self.current():
            self._check_label(label)
            if sample_id in self.ledger.withheld():
                raise Refusal("A sample in the audit is judged as it is.")
            sample = self.outcome(sample_id).sample
            if new_at_us is not None and sample.position is None:
                sample = blank_sample(self.ledger, sample, new_at_us)
            return recrop(self.table, sample, xyxy, label)

    def save_box(
        self,
        reviewer: str,
        sample_id: str,
        xyxy: Sequence[float],
        label: str,
        new_at_us: int | None = None,
        *,
        request: str | None = None,
    ) -> Action:
        """Move a sample's box and accept it; or, at `new_at_us` in the same recording, add a sample."""

        def write() -> int:
            sample = self.crop(sample_id, xyxy, label, new_at_us)
            moved = new_at_us is None
            own = Decision.about(
                sample, "box" if moved else "draw", label, self.reasons([sample_id])[0] if moved else ()
            )
            reopened = [Decision.about(other, "reopen", None) for other in touched_backgrounds(self.table, sample)]
            if not moved:
                self.project.add_samples([sample], drawn=True)
            summary = "box moved" if moved else "box drawn"
            summary += f", {len(reopened)} back in the queue" if reopened else ""
            return append_action(self.project, reviewer, "decide", summary, [own, *reopened], request=request)

        return self._once(request, write)

    def step(self, reviewer: str, kind: Literal["undo", "redo"], *, request: str | None = None) -> Action:
        """Undo or redo one of the reviewer's own actions, and return that action."""

        def write() -> int:
            if not (action := self.ledger.next_to(kind, reviewer)):
                raise Refusal(f"There is nothing to {kind}.")
            return append_action(self.project, reviewer, kind, action.summary, target=action.id, request=request)

        return self.ledger.actions[self._once(request, write).target or 0]

    def auditable(self) -> list[str]:
        """The samples that an audit begun now would speak for: all that nobody saw, even if they are accepted."""
        with self.current():
            return self.table.ids_where(self.table.untouched() | self.table.accepted_unseen())

    def start_audit(self, reviewer: str, size: int, *, seed: int | None = None, request: str | None = None) -> Action:
        """Draw `size` samples to be labelled blind. The seed defaults to the audit's number."""

        def write() -> int:
            if self.ledger.withheld():
                raise Refusal("An audit is open already. Finish it or abandon it first.")
            population = self.auditable()
            most = min(len(population), MAX_AUDIT_SIZE)
            if not 1 <= size <= most:
                raise Refusal(
                    f"An audit can draw from 1 to {most:,} samples." if most else "No sample is left to audit."
                )
            drawn = draw(population, size, len(self.ledger.audits) + 1 if seed is None else seed)
            audit = append_action(self.project, reviewer, "audit", f"audit of {size:,} begun", request=request)
            labels = {each: self.outcome(each).sample.label for each in drawn}
            append_audit_samples(self.project, audit, population, labels)
            return audit

        return self._once(request, write)

    def abandon_audit(self, reviewer: str, *, request: str | None = None) -> Action:
        """Close the open audit with no estimate. It stays on record, and its answers stay as decisions."""

        def write() -> int:
            if not self.ledger.withheld():
                raise Refusal("No audit is open.")
            audit = max(self.ledger.audits)
            return append_action(self.project, reviewer, "abandon", "audit abandoned", target=audit, request=request)

        return self._once(request, write)

    def audits(self) -> list[AuditReport]:
        with self.current():
            return list(map(report_audit, self.ledger.audits.values()))

    def rest(self) -> list[str]:
        """The unreviewed samples that the latest audit speaks for, if it is finished. Later arrivals are not."""
        with self.current():
            audit = self.ledger.latest_audit
            if not audit or audit.state != "finished":
                return []
            population = set(audit.population)
            return [each for each in self.table.ids_where(self.table.untouched()) if each in population]

    def accept_rest(self, reviewer: str, *, request: str | None = None) -> Action:
        def write() -> int:
            if not (rest := self.rest()):
                raise Refusal("The rest can be accepted only after a finished audit that could have drawn them.")
            decisions = self._decisions({each: ("unseen", self.outcome(each).sample.label) for each in rest})
            summary, audit = f"{len(rest):,} accepted unseen", max(self.ledger.audits)
            return append_action(self.project, reviewer, "decide", summary, decisions, target=audit, request=request)

        return self._once(request, write)

    def _once(self, request: str | None, write: Callable[[], int], catch_up: bool = True) -> Action:
        with self._lock:
            with self.project.transaction(), self.current():
                action = action_of_request(self.project, request) or write()
            # The ledger learns of the action only by reading it back, after the commit.
            if catch_up:
                self.table.refresh()
            return self.ledger.actions.get(action) or read_actions(self.project, after=action - 1)[0]

    def _check_label(self, label: str | None) -> None:
        if label is not None and label not in self.table.labels:
            raise Refusal(f"There is no label {label!r}. The project has: {', '.join(self.table.labels)}.")

    def _decisions(self, entries: dict[str, tuple[Role, str | None]]) -> list[Decision]:
        pairs = zip(entries.items(), self.reasons(list(entries)), strict=True)
        return [Decision.about(self.outcome(each).sample, *entry, flags) for (each, entry), flags in pairs]

    def _describe(self, decisions: list[Decision]) -> str:
        rejected = sum(each.label is None for each in decisions)
        accepted = sum(each.label == self.ledger.proposals[each.sample_id].label for each in decisions)
        counts = {"accepted": accepted, "relabelled": len(decisions) - accepted - rejected, "rejected": rejected}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
