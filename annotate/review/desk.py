"""Everything that a reviewer can do in the grids, as Python calls. The server is a thin layer over this."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal, get_args
from zlib import crc32

from annotate.objects.reviewed import NOT_AN_OBJECT, ObjectVerdict, SceneObject, Shown
from annotate.project import Project
from annotate.project.decisions import Ledger, Outcome
from annotate.project.edits import recordings_edited_by
from annotate.project.log import Action, Decision, Refusal, action_of_request, append_action, append_audit_samples
from annotate.review import cropping
from annotate.review.audit import MAX_AUDIT_SIZE, AuditReport, draw, report_audit
from annotate.review.queue.holds import HOLDS_FILE, Holds
from annotate.review.queue.objects import ObjectQueue, parse_object_id
from annotate.review.queue.ordering import Ordering
from annotate.review.queue.pages import LEAFED_VIEWS, ObjectView, Page, Query, SampleQueue
from annotate.review.queue.table import FLAG_BITS, SampleTable
from annotate.review.verdicts import CHANGED, Verdict, VerdictOnObject, check_answer, decisions_from, describe, stamp_of
from ncars_tools.protocol import BACKGROUND

if TYPE_CHECKING:
    from annotate.objects.editor import ObjectEditor

__all__ = ["Desk", "Query", "Verdict", "VerdictOnObject"]

OBJECT_VIEWS = get_args(ObjectView)


class Desk:
    """A project open for review, by any number of threads. It follows whatever other processes do to the project.

    A call that returns an `Action` has put it on disk, and one that raises a `Refusal` has saved nothing. `request`
    names a call, so that repeating it after a lost answer changes nothing more.

    Args:
        project: The project.
        keep_pages: Remember who holds which page in a file, for the next desk.
    """

    def __init__(self, project: Project, *, keep_pages: bool = False) -> None:
        self.project = project
        self.lock = threading.RLock()
        self.ledger = Ledger(project)
        self.table = SampleTable(self.ledger)
        self.ordering = Ordering(self.table, self.lock)
        self.sample_queue = SampleQueue(self.table, self.ordering)
        self.object_queue = ObjectQueue(self.table, self.ordering, lambda: self.objects)
        self.holds = Holds(project.folder / HOLDS_FILE if keep_pages else None)
        self.table.refresh()

    @cached_property
    def objects(self) -> "ObjectEditor":
        """Corrects, draws, splits and joins objects. Made when first needed, since it is slow to import."""
        from annotate.objects.editor import ObjectEditor

        return ObjectEditor(self.project, self.lock)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the ledger and the table still, and up to date."""
        with self.lock:
            self.table.refresh()
            yield

    def outcome(self, sample_id: str) -> Outcome:
        """How a sample stands."""
        if outcome := self.ledger.outcomes.get(sample_id):
            return outcome
        raise Refusal(f"The project has no sample {sample_id}. It may have been undone or labelled afresh.")

    def object(self, object_id: str) -> SceneObject | None:
        """How an object stands, with the verdict that its samples imply. None if there is no such object any more."""
        recording, number = parse_object_id(object_id)
        with self.lock:
            if recording not in (each.name for each in self.project.recordings()):
                return None
            outcomes = list(map(self.table.outcome, self.object_queue.sample_rows(recording, number).tolist()))
            return self.objects.scene(recording).object(number, outcomes)

    def stamp(self, name: str) -> str:
        """What a verdict on the sample or the object with this id has to name, to show that it is about its present."""
        with self.lock:
            if outcome := self.ledger.outcomes.get(name):
                audit = self.ledger.open_audit
                return stamp_of(outcome, audit.action.id if audit and name in audit.drawn else None)
            if not (found := self.object(name)):
                return ""
            outcomes = map(self.table.outcome, self.object_queue.sample_rows(*parse_object_id(name)).tolist())
            return f"{found.stamp} {crc32(repr(sorted(map(stamp_of, outcomes))).encode()):08x}"

    def flags(self, sample_ids: list[str]) -> list[tuple[str, ...]]:
        """Each sample's flags, the classifier's included."""
        flags = self.ordering.flags()[self.table.rows_of(sample_ids)].tolist()
        return [tuple(flag for flag, bit in FLAG_BITS.items() if bits & bit) if bits else () for bits in flags]

    def page(
        self,
        reviewer: str,
        query: Query | None = None,
        size: int = 48,
        passed: Sequence[str] = (),
        cursor: int = 0,
        *,
        tab: str | None = None,
        showing: Sequence[str] | None = None,
    ) -> Page:
        """A page of work, which other reviewers are then not given.

        Args:
            reviewer: Whose page it is.
            query: The view and its filters. By default, the samples to review.
            size: The most samples or objects that it may hold.
            passed: The ids of earlier pages that are still undecided.
            cursor: The `cursor` of the page before, in a view of finished work.
            tab: Tells apart the places where one reviewer works at once.
            showing: The ids that the reviewer holds besides. By default, the last page's worth of `passed`.
        """
        query = query or Query()
        with self.current():
            held = self.holds.of_others(reviewer)
            if query.view in OBJECT_VIEWS:
                page = self.object_queue.page(query, size, passed, held, cursor)
            else:
                page = self.sample_queue.page(reviewer, query, size, passed, held, cursor)
            holding = [*(passed[-size:] if showing is None else showing), *page.ids]
            self.holds.hold(reviewer, tab or reviewer, () if query.view in LEAFED_VIEWS else holding)
            return page

    def decide(
        self, reviewer: str, verdicts: Sequence[Verdict], *, whole_track: bool = False, request: str | None = None
    ) -> Action:
        """Record verdicts on samples, except on those that have gone, changed or been drawn for an audit since.

        With `whole_track`, the first verdict also goes to the other samples of its object, which count as not seen.
        It replaces the reviewer's own verdicts on them, and disputes those of other people. But an acceptance leaves
        the rejected ones rejected.
        """

        def write() -> int:
            decisions = self._flagged(decisions_from(self.table, verdicts, whole_track))
            audit = max(self.ledger.audits) if decisions[0].role == "audit" else None
            summary = f"{len(decisions)} answered in the audit" if audit else describe(self.ledger, reviewer, decisions)
            return append_action(self.project, reviewer, "decide", summary, decisions, target=audit, request=request)

        return self._once(request, write)

    def decide_objects(
        self, reviewer: str, verdicts: Sequence[VerdictOnObject], *, request: str | None = None
    ) -> Action:
        """Accept, reclassify or reject objects, except those that have gone or changed since they were shown.

        Rejecting one sets its samples aside, and accepting a doubtful one cuts samples from it.
        """
        with self.current():
            if repeated := action_of_request(self.project, request):
                return self.ledger.actions[repeated]
            current = []
            for verdict in verdicts:
                found = self.object(verdict.object_id)
                if found and verdict.stamp in (None, self.stamp(verdict.object_id)):
                    recording, number = parse_object_id(verdict.object_id)
                    # A sure object may keep a name that the settings do not list. A doubtful one needs a class.
                    names = self.objects.names(recording) + [found.name] * (not found.doubtful)
                    check_answer(verdict.label, verdict.reason, names)
                    reason = (verdict.reason or NOT_AN_OBJECT) if verdict.label is None else None
                    shown = Shown(recording, number, found.stamp)
                    current.append(ObjectVerdict(shown, verdict.label, reason, verdict.seen))
            if not current:
                raise Refusal(CHANGED)
            action = self.objects.judge(reviewer, current, request=request)
            self.table.refresh()
            return action

    def save_box(
        self,
        reviewer: str,
        sample_id: str,
        xyxy: Sequence[float],
        label: str,
        new_at_us: int | None = None,
        *,
        stamp: str | None = None,
        request: str | None = None,
    ) -> Action:
        """Save a box in place of a sample's; or, at `new_at_us` in the same recording, as a new one.

        A background's box is a crop box, and has to meet the rules. Any other is an object box of any size: a key
        frame of the sample's object, or the start of a new object. Samples are then cut from that object.
        """
        with self.current():
            if repeated := action_of_request(self.project, request):
                return self.ledger.actions[repeated]
            if new_at_us is None and stamp not in (None, self.stamp(sample_id)):
                raise Refusal(CHANGED)
            sample = cropping.place(self.table, self.outcome(sample_id).sample, label, new_at_us)

        def write_background() -> int:
            crop = cropping.background(self.table, self.objects.scene(sample.recording), sample, xyxy)
            if new_at_us is not None:
                self.project.add_samples([crop], drawn=True)
            decision = Decision.about(crop, "box" if new_at_us is None else "draw", BACKGROUND)
            summary = "background moved" if new_at_us is None else "background drawn"
            return append_action(self.project, reviewer, "decide", summary, [decision], request=request)

        if label == BACKGROUND:
            return self._once(request, write_background)
        if sample.track is not None and self.objects.scene(sample.recording).object(sample.track):
            shown = Shown(sample.recording, sample.track)
            action = self.objects.correct(reviewer, shown, sample.box_us, xyxy, request=request)
        else:
            action = self.objects.draw(reviewer, sample.recording, sample.box_us, xyxy, label, request=request)
        with self.current():
            return action

    def step(self, reviewer: str, kind: Literal["undo", "redo"], *, request: str | None = None) -> Action:
        """Undo or redo one of the reviewer's own actions, on samples or on objects, and return that action."""

        def write() -> int:
            if not action:
                raise Refusal(f"There is nothing to {kind}.")
            return append_action(self.project, reviewer, kind, action.summary, target=action.id, request=request)

        with self.current():
            action, is_new = self.ledger.next_to(kind, reviewer), not action_of_request(self.project, request)
            if action and is_new and kind == "redo" and self.ledger.is_overtaken(action):
                raise Refusal("Someone has judged some of those samples since, so this cannot be redone.")
            if not (action and recordings_edited_by(self.project, action.id)):
                return self.ledger.actions[self._once(request, write).target or 0]
            action = self.objects.step(reviewer, kind, request=request)
            self.table.refresh()
            return action

    def auditable(self) -> list[str]:
        """The samples that an audit begun now would speak for: all that nobody saw, even if they are accepted."""
        with self.current():
            return self.table.ids_where(self.table.untouched() | self.table.accepted_unseen())

    def start_audit(self, reviewer: str, size: int, *, seed: int | None = None, request: str | None = None) -> Action:
        """Draw `size` samples to be labelled blind. The seed defaults to the audit's number."""

        def write() -> int:
            if self.ledger.open_audit:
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
            if not (audit := self.ledger.open_audit):
                raise Refusal("No audit is open.")
            target = audit.action.id
            return append_action(self.project, reviewer, "abandon", "audit abandoned", target=target, request=request)

        return self._once(request, write)

    def audits(self) -> list[AuditReport]:
        with self.current():
            return [report_audit(self.project, audit) for audit in self.ledger.audits.values()]

    def rest(self) -> list[str]:
        """The unreviewed samples that the last finished audit speaks for. While another is open there are none."""
        with self.current():
            population = set(self.ledger.audits[audit].population) if (audit := self._last_finished_audit()) else ()
            return [each for each in self.table.ids_where(self.table.untouched()) if each in population]

    def accept_rest(self, reviewer: str, *, request: str | None = None) -> Action:
        """Accept the `rest` as proposed, and as not seen."""

        def write() -> int:
            if not (rest := [self.outcome(each).sample for each in self.rest()]):
                raise Refusal("The rest can be accepted only after a finished audit that could have drawn them.")
            decisions = self._flagged([Decision.about(each, "unseen", each.label) for each in rest])
            summary, audit = f"{len(rest):,} accepted unseen", self._last_finished_audit()
            return append_action(self.project, reviewer, "decide", summary, decisions, target=audit, request=request)

        return self._once(request, write)

    def _last_finished_audit(self) -> int | None:
        if self.ledger.open_audit:
            return None
        reports = zip(self.ledger.audits, self.audits(), strict=True)
        return max((number for number, report in reports if report.rate is not None), default=None)

    def _once(self, request: str | None, write: Callable[[], int]) -> Action:
        with self.current():  # catching up comes first, so that the project is locked only briefly
            with self.project.transaction(), self.current():
                action = action_of_request(self.project, request) or write()
            # The ledger learns of the action only by reading it back, after the commit.
            self.table.refresh()
            return self.ledger.actions[action]

    def _flagged(self, decisions: list[Decision]) -> list[Decision]:
        flags = self.flags([each.sample_id for each in decisions])
        return [each._replace(flags=own) if own else each for each, own in zip(decisions, flags, strict=True)]
