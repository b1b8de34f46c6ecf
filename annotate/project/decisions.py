"""How each sample stands once the log of decisions is replayed over the proposals."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from annotate.project.flags import FLAGS, TOUCHED, flagger
from annotate.project.log import Action, Decision, read_actions, read_audit_samples
from annotate.project.records import Sample
from annotate.project.samples import changes_since
from annotate.project.store import Project

State = Literal["unreviewed", "accepted", "rejected", "disputed"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """A sample with its label and box as they now stand. A rejected or disputed one keeps its proposed label.

    Attributes:
        seen: A person judged this very crop.
        flags: The signs that it may be wrong.
        verdicts: The standing ones, as (reviewer, label or None).
        box: Whether a person moved or drew the crop box.
        carried: Its verdict was given on another crop, which a later run replaced with this one.
        reason: Why it was rejected, if a reviewer said.
    """

    sample: Sample
    state: State = "unreviewed"
    seen: bool = False
    relabelled: bool = False
    flags: tuple[str, ...] = ()
    verdicts: tuple[tuple[str, str | None], ...] = ()
    reviewers: tuple[str, ...] = ()
    box: Literal["proposed", "moved", "drawn"] = "proposed"
    carried: bool = False
    reason: str | None = None


@dataclass
class Audit:
    """A blind audit. `population` is every sample that it could have drawn.

    By sample id, `drawn` holds the labels that it hid, and `answers` what was said without them. It waits only for
    answers on samples that are `current`, and for none once it is `abandoned` or `superseded` by the next audit.
    """

    action: Action
    population: list[str]
    drawn: dict[str, str]
    current: Container[str]
    answers: dict[str, Decision] = field(default_factory=dict)
    abandoned: bool = False
    superseded: bool = False

    def waiting(self) -> list[str]:
        """The samples that lack an answer, in the order drawn."""
        if self.abandoned or self.superseded or len(self.answers) == len(self.drawn):
            return []
        return [each for each in self.drawn if each not in self.answers and each in self.current]

    @property
    def state(self) -> Literal["open", "finished", "abandoned"]:
        return "abandoned" if self.abandoned else "open" if self.waiting() else "finished"


class Ledger:
    """The log as replayed so far. `refresh` catches up with whatever any process has added since."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.proposals: dict[str, Sample] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.actions: dict[int, Action] = {}
        self.audits: dict[int, Audit] = {}
        self._history: defaultdict[str, list[tuple[Action, Decision]]] = defaultdict(list)
        self._undone: set[int] = set()
        self._stacks: defaultdict[tuple[str, str], list[Action]] = defaultdict(list)
        self._samples_read = 0
        self._flags_of = flagger(project)

    def refresh(self) -> list[str]:
        """Read what is new, and return the ids of the samples that came, went or changed."""
        # Actions first: whatever sample they name is then sure to be read too.
        actions = read_actions(self.project, after=next(reversed(self.actions), 0))
        changed = self._read_proposals()
        for action in actions:
            changed += self._replay(action)
        changed = list(dict.fromkeys(changed))
        for sample_id in changed:
            if (sample := self.proposals.get(sample_id)) and (outcome := self.outcome_of(sample)):
                self.outcomes[sample_id] = outcome
            else:
                self.outcomes.pop(sample_id, None)
        return changed

    def history(self, sample_id: str) -> Iterator[tuple[Action, Decision]]:
        """The decisions on a sample that are not undone, oldest first."""
        return (entry for entry in self._history.get(sample_id, ()) if entry[0].id not in self._undone)

    def next_to(self, kind: Literal["undo", "redo"], reviewer: str) -> Action | None:
        """The action that a reviewer's undo or redo would reach. The answers of a closed audit are final."""
        for action in reversed(self._stacks.get((kind, reviewer), ())):
            answers_audit = any(each.role == "audit" for each in action.decisions[:1])
            if not answers_audit or self.audits[action.target or 0].state == "open":
                return action
        return None

    def is_overtaken(self, action: Action) -> bool:
        """Whether someone else has decided on an undone action's samples since the undo. A redo would hide that."""
        undo = next(each for each in reversed(self.actions.values()) if (each.kind, each.target) == ("undo", action.id))
        later = (other for decision in action.decisions for other, _ in self.history(decision.sample_id))
        return any(other.id > undo.id for other in later)

    @property
    def latest_audit(self) -> Audit | None:
        return next(reversed(self.audits.values()), None)

    @property
    def open_audit(self) -> Audit | None:
        audit = self.latest_audit
        return audit if audit and audit.state == "open" else None

    def withheld(self) -> list[str]:
        """The samples that wait for an answer in the open audit, in the order drawn."""
        return self.latest_audit.waiting() if self.latest_audit else []

    def before_audit(self) -> dict[str, Outcome]:
        """How the samples that the open audit has answers for would stand without them.

        Whatever is counted for people to see uses these, or the counts would tell the errors found so far.
        """
        if not (audit := self.open_audit):
            return {}
        return {
            each: self._outcome(each, (entry for entry in self.history(each) if entry[0].target != audit.action.id))
            for each in audit.answers
            if each in self.outcomes
        }

    def outcome_after(self, reviewer: str, decision: Decision) -> Outcome:
        """How a current sample would stand after one more decision."""
        coming = Action(0, reviewer, "decide", "", None, "", [decision])
        return self._outcome(decision.sample_id, [*self.history(decision.sample_id), (coming, decision)])

    def all_said(self, sample_id: str) -> Iterator[tuple[Action, Decision, bool]]:
        """Every decision on a sample, oldest first, and whether it is undone."""
        return ((*entry, entry[0].id in self._undone) for entry in self._history.get(sample_id, ()))

    def is_in_log(self, sample_id: str) -> bool:
        return sample_id in self._history

    def outcome_of(self, sample: Sample) -> Outcome | None:
        """How a sample stands, also one that is no longer current. None if it was drawn, and that was undone."""
        if sample.sample_id not in self._history:
            return Outcome(sample, flags=self._flags_of(sample))
        first_action, first = self._history[sample.sample_id][0]
        if first.role == "draw" and first_action.id in self._undone:
            return None
        return _replayed(sample, self._flags_of(sample), self.history(sample.sample_id))

    def _outcome(self, sample_id: str, history: Iterable[tuple[Action, Decision]]) -> Outcome:
        sample = self.proposals[sample_id]
        return _replayed(sample, self._flags_of(sample), history)

    def _read_proposals(self) -> list[str]:
        changes, self._samples_read = changes_since(self.project, self._samples_read)
        if changes:
            self._flags_of = flagger(self.project)
        for sample_id, sample in changes.items():
            if sample:
                self.proposals[sample_id] = sample
            else:
                self.proposals.pop(sample_id, None)
        return list(changes)

    def _replay(self, action: Action) -> list[str]:
        self.actions[action.id] = action
        undo, redo = self._stacks["undo", action.reviewer], self._stacks["redo", action.reviewer]
        if action.kind == "audit":
            if earlier := self.latest_audit:
                earlier.superseded = True
            self.audits[action.id] = Audit(action, *read_audit_samples(self.project, action.id), self.outcomes)
        elif action.kind == "abandon":
            self.audits[action.target or 0].abandoned = True
        elif action.kind in ("decide", "carry"):
            if action.kind == "decide":
                undo.append(action)
                redo.clear()
            for decision in action.decisions:
                self._history[decision.sample_id].append((action, decision))
        else:
            source, destination = (undo, redo) if action.kind == "undo" else (redo, undo)
            action = self.actions[action.target or 0]
            source.remove(action)
            destination.append(action)
            self._undone ^= {action.id}

        for decision in action.decisions:
            if decision.role == "audit":
                answers = self.audits[action.target or 0].answers
                answers.pop(decision.sample_id, None)
                for other, answer in self.history(decision.sample_id):
                    if answer.role == "audit" and other.target == action.target:
                        answers.setdefault(decision.sample_id, answer)
        return [decision.sample_id for decision in action.decisions]


def _replayed(sample: Sample, own_flags: tuple[str, ...], history: Iterable[tuple[Action, Decision]]) -> Outcome:
    flags, seen, carried, reason = set(own_flags), False, False, None
    box: Literal["proposed", "moved", "drawn"] = "proposed"
    verdicts: dict[str, str | None] = {}
    reviewers: dict[str, None] = {}
    for action, decision in history:
        reviewer = action.reviewer
        if decision.role == "reopen":
            verdicts, reviewers, seen, carried = {}, {}, False, False
            flags.add(TOUCHED)
            continue
        if decision.role in ("box", "draw"):
            sample = replace(sample, xyxy=decision.xyxy, events=decision.events)
            box = "drawn" if box == "drawn" or decision.role == "draw" else "moved"
            seen = False
        elif decision.xyxy != sample.xyxy or (decision.role == "unseen" and (seen or TOUCHED in flags)):
            continue  # said of a box that has since been undone, or outweighed by a closer look
        carried = decision.role == "carried" and not seen
        reason = decision.reason if decision.label is None else reason
        if decision.role == "carried":  # these come first, and several reviewers' stand side by side
            verdicts[reviewer], reviewers[reviewer] = decision.label, None
            continue
        if not seen:
            verdicts, reviewers = {}, {}
        elif decision.role == "ruling":
            verdicts = {}
        verdicts[reviewer], reviewers[reviewer], seen = decision.label, None, decision.role != "unseen"
        flags.update(decision.flags)

    labels = set(verdicts.values())
    state: State = "unreviewed" if not labels else "disputed" if len(labels) > 1 else "rejected"
    relabelled = False
    if len(labels) == 1 and (label := labels.pop()) is not None:
        state, relabelled = "accepted", label != sample.label
        sample = replace(sample, label=label) if relabelled else sample
    raised, standing = tuple(sorted(flags, key=FLAGS.index)), tuple(verdicts.items())
    reason = reason if state == "rejected" else None
    return Outcome(sample, state, seen, relabelled, raised, standing, tuple(reviewers), box, carried, reason)


def read_ledger(project: Project) -> Ledger:
    ledger = Ledger(project)
    ledger.refresh()
    return ledger


def outcomes(project: Project) -> list[Outcome]:
    """One outcome for each sample: the proposals in their order, with the samples that people drew."""
    return list(read_ledger(project).outcomes.values())


def class_names(project: Project) -> tuple[str, ...]:
    """The labels that a sample of this project can be given, by number."""
    known = [each.classes for each in project.imports().values()]
    known += [project.settings.labels] * bool(project.recordings() or not known)
    return tuple(dict.fromkeys(name for names in known for name in names))
