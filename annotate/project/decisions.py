"""How each sample stands once the log of decisions is replayed over the proposals."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from annotate.project.flags import REASONS, TOUCHED, hint_flagger
from annotate.project.log import Action, Decision, read_actions, read_audit_samples
from annotate.project.records import Sample
from annotate.project.samples import changes_since
from annotate.project.store import Project

State = Literal["unreviewed", "accepted", "rejected", "disputed"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """A sample with its label and box as they now stand. A rejected or disputed one keeps its proposed label.

    `seen` says that a person judged this very crop, `flags` are the reasons it was flagged for, and `verdicts` are
    the standing ones as (reviewer, label or None). `box` tells a detector's box from one a person moved or drew.
    """

    sample: Sample
    state: State = "unreviewed"
    seen: bool = False
    relabelled: bool = False
    flags: tuple[str, ...] = ()
    verdicts: tuple[tuple[str, str | None], ...] = ()
    reviewers: tuple[str, ...] = ()
    box: Literal["proposed", "moved", "drawn"] = "proposed"


@dataclass
class Audit:
    """A blind audit. `population` is every sample that it could have drawn.

    By sample id, `drawn` holds the labels that it hid, and `answers` what was said without them.
    """

    action: Action
    population: list[str]
    drawn: dict[str, str]
    answers: dict[str, str | None] = field(default_factory=dict)
    abandoned: bool = False

    @property
    def state(self) -> Literal["open", "finished", "abandoned"]:
        return "abandoned" if self.abandoned else "finished" if len(self.answers) == len(self.drawn) else "open"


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
        self._hint_flags = hint_flagger(project)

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

    @property
    def latest_audit(self) -> Audit | None:
        return next(reversed(self.audits.values()), None)

    def withheld(self) -> list[str]:
        """The samples that wait for an answer in the open audit, in the order drawn."""
        audit = self.latest_audit
        return [each for each in audit.drawn if each not in audit.answers] if audit and audit.state == "open" else []

    def is_in_log(self, sample_id: str) -> bool:
        return sample_id in self._history

    def outcome_of(self, sample: Sample) -> Outcome | None:
        """How a sample stands, also one that is no longer current. None if it was drawn, and that was undone."""
        if sample.sample_id not in self._history:
            return Outcome(sample, flags=self._hint_flags(sample))
        history = [(action.reviewer, decision) for action, decision in self.history(sample.sample_id)]
        first_action, first = self._history[sample.sample_id][0]
        if first.role == "draw" and first_action.id in self._undone:
            return None
        return _outcome(sample, self._hint_flags(sample), history)

    def _read_proposals(self) -> list[str]:
        changes, self._samples_read = changes_since(self.project, self._samples_read)
        if changes:
            self._hint_flags = hint_flagger(self.project)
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
            self.audits[action.id] = Audit(action, *read_audit_samples(self.project, action.id))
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
                        answers.setdefault(decision.sample_id, answer.label)
        return [decision.sample_id for decision in action.decisions]


def _outcome(sample: Sample, hint_flags: tuple[str, ...], history: list[tuple[str, Decision]]) -> Outcome:
    flags, seen = set(hint_flags), False
    box: Literal["proposed", "moved", "drawn"] = "proposed"
    verdicts: dict[str, str | None] = {}
    reviewers: dict[str, None] = {}
    for reviewer, decision in history:
        if decision.role == "reopen":
            verdicts, reviewers, seen = {}, {}, False
            flags.add(TOUCHED)
            continue
        if decision.role in ("box", "draw"):
            sample = replace(sample, xyxy=decision.xyxy, events=decision.events)
            box = "drawn" if box == "drawn" or decision.role == "draw" else "moved"
            seen = False
        elif decision.xyxy != sample.xyxy or (decision.role == "unseen" and (seen or TOUCHED in flags)):
            continue  # said of a box that has since been undone, or outweighed by a closer look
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
    reasons = tuple(sorted(flags, key=REASONS.index))
    return Outcome(sample, state, seen, relabelled, reasons, tuple(verdicts.items()), tuple(reviewers), box)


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
