"""Verdicts on samples, as a verdicts file holds them and as a project's log takes them in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from annotate.project import Project, Sample
from annotate.project.decisions import Ledger, Outcome, class_names
from annotate.project.flags import TOUCHED
from annotate.project.log import Action, Decision, append_action
from ncars_tools.datasets.catalog import Row
from ncars_tools.datasets.verdicts import Verdict, find_samples
from ncars_tools.errors import ProjectError

TAKEN = "taken over"
KNOWN = "known already, or outweighed by a closer look here"
NOT_HERE = "about something that the project does not have"
_OTHER_CROP = "about another crop than the project has"

_IMPORTED = "Imported"  # how the summary of an action begins that brought verdicts in


@dataclass(frozen=True)
class Intake:
    """Writes what comes from the file at `path` to a project's log, and keeps its `ledger` up to date."""

    ledger: Ledger
    path: Path

    def action(self, reviewer: str, count: int, decisions: Sequence[Decision] = ()) -> int:
        """Add an action that no undo reaches, since it was not taken here."""
        summary = f"{_IMPORTED} {count:,} from {self.path.name}".encode(errors="replace").decode()
        action = append_action(self.ledger.project, reviewer, "carry", summary, decisions)
        self.ledger.refresh()
        return action

    def append(self, decisions: list[tuple[str, Decision]]) -> None:
        """Add decisions, each under its reviewer's name."""
        by_reviewer = defaultdict(list)
        for reviewer, decision in decisions:
            by_reviewer[reviewer].append(decision)
        for reviewer, own in by_reviewer.items():
            self.action(reviewer, len(own), own)

    @staticmethod
    def brought(action: Action) -> bool:
        return action.kind == "carry" and action.summary.startswith(_IMPORTED)

    def name_for(self, verdict: Verdict, outcome: Outcome) -> str | None:
        """The reviewer to log a verdict under, or None if it adds nothing.

        It replaces an earlier import of theirs, but never a verdict that was given here under the same name.
        """
        if not verdict.seen and (outcome.seen or TOUCHED in outcome.flags):
            return None
        namesake = f"{verdict.reviewer} (imported)"
        said_here: list[str | None] = []
        brought_in: list[str | None] = []
        for action, decision in self.ledger.history(outcome.sample.sample_id):
            is_theirs = action.reviewer in (verdict.reviewer, namesake) and decision.role != "reopen"
            is_as_close = decision.role not in ("unseen", "carried") or not verdict.seen
            if is_theirs and is_as_close and decision.xyxy == outcome.sample.xyxy:
                (brought_in if self.brought(action) else said_here).append(decision.label)
        if verdict.label in (brought_in[-1:] or said_here):
            return None
        return namesake if said_here else verdict.reviewer

    def disputed(self) -> set[str]:
        return {key for key, outcome in self.ledger.outcomes.items() if outcome.state == "disputed"}


def sample_verdicts(project: Project, judged: list[Outcome]) -> Iterator[Verdict]:
    """The standing verdicts on these samples."""
    proposed = {sample.sample_id: sample.label for sample in project.samples()}
    for outcome, row in zip(judged, _rows(project, [each.sample for each in judged]), strict=True):
        sample = outcome.sample
        names = Verdict(None, "", sample.sample_id, row["source"] or row["path"], proposed.get(sample.sample_id, ""))
        about = replace(names, seen=outcome.seen, recording=sample.recording, events=sample.events, box=outcome.box)
        if not sample.imported:
            about = replace(about, box_us=sample.box_us, xyxy=sample.xyxy)
        yield from (replace(about, label=label, reviewer=reviewer) for reviewer, label in outcome.verdicts)


def take_samples(intake: Intake, verdicts: list[Verdict]) -> Counter[str]:
    """Add the verdicts, and count them by what became of them."""
    ledger, project = intake.ledger, intake.ledger.project
    verdicts = _with_known_labels(verdicts, project, intake.path)
    # Boxes first: a verdict counts only for the crop that it was given on.
    intake.append(list(_boxes(project, ledger, verdicts)))
    counts, taken = Counter[str](), []
    for verdict, outcome in zip(verdicts, _find(project, ledger, verdicts), strict=True):
        if outcome is None:
            counts[NOT_HERE] += 1
        elif not _is_about(verdict, outcome.sample):
            counts[_OTHER_CROP] += 1
        elif reviewer := intake.name_for(verdict, outcome):
            counts[TAKEN] += 1
            taken.append(
                (reviewer, Decision.about(outcome.sample, "opinion" if verdict.seen else "carried", verdict.label))
            )
        else:
            counts[KNOWN] += 1
    intake.append(taken)
    return counts


def _rows(project: Project, samples: list[Sample]) -> list[Row]:
    """What each sample is known by elsewhere. An imported one has the path that it had in the very first dataset."""
    from ncars_tools.datasets.layouts.hdf5 import read_hdf5

    sources = {name: read_hdf5(project.imported_file(name)).rows for name in project.imports()}
    rows = [{} if each.position is None else sources[each.recording][each.position] for each in samples]
    return [
        {"sample_id": sample.sample_id, "path": row.get("path", ""), "source": row.get("source", "")}
        for sample, row in zip(samples, rows, strict=True)
    ]


def _with_known_labels(verdicts: list[Verdict], project: Project, path: Path) -> list[Verdict]:
    names = {name.casefold(): name for name in class_names(project)}
    if unknown := {each.label for each in verdicts if each.label and each.label.casefold() not in names}:
        raise ProjectError(
            f"{path} has the class {min(unknown)!r}, but {project.folder} has only {', '.join(names.values())}. "
            "Add the class to the project's settings, or correct the file."
        )
    return [replace(each, label=each.label and names[each.label.casefold()]) for each in verdicts]


def _find(project: Project, ledger: Ledger, verdicts: list[Verdict]) -> list[Outcome | None]:
    """Each verdict's sample: by its id or path or, since a recording's name is in the id, by its very crop."""
    held = list(ledger.outcomes.values())
    by_crop = {(each.sample.box_us, each.sample.xyxy, each.sample.events): each for each in held}
    places = find_samples(verdicts, _rows(project, [each.sample for each in held]))
    return [
        by_crop.get((verdict.box_us, verdict.xyxy, verdict.events)) if place is None else held[place]  # type: ignore[arg-type]
        for verdict, place in zip(verdicts, places, strict=True)
    ]


def _is_about(verdict: Verdict, sample: Sample) -> bool:
    same_box = sample.imported or verdict.xyxy in (None, sample.xyxy)
    return same_box and verdict.events in (None, sample.events)


def _boxes(project: Project, ledger: Ledger, verdicts: list[Verdict]) -> Iterator[tuple[str, Decision]]:
    """The boxes that were moved or drawn over there. A sample that a person has looked at here keeps its box."""
    recordings, done = {each.name: each for each in project.recordings()}, set()
    changed = [each for each in verdicts if each.box != "proposed"]
    for verdict, outcome in zip(changed, _find(project, ledger, changed), strict=True):
        if verdict.xyxy is None or verdict.box_us is None or verdict.sample_id in done:
            continue
        if outcome and not (outcome.seen or outcome.sample.imported or _is_about(verdict, outcome.sample)):
            sample = replace(outcome.sample, xyxy=verdict.xyxy)
        elif (
            not outcome
            and verdict.box == "drawn"
            and verdict.label
            and not ledger.is_in_log(verdict.sample_id)
            and verdict.recording in recordings
        ):
            recording = recordings[verdict.recording]
            protocol = recording.settings.protocol_of(verdict.label)
            start_us, group = protocol.start_us(verdict.box_us), recording.group_at(verdict.box_us)
            window = (verdict.box_us, start_us, start_us + protocol.window_us)
            sample = Sample(verdict.sample_id, recording.name, verdict.label, group, None, *window, 0, verdict.xyxy)
        else:
            continue
        # The count of events shows that the box lies on the same recording, and keeps to the same window.
        sample = replace(sample, events=len(project.sample_events(sample)))
        if sample.events == verdict.events:
            done.add(verdict.sample_id)
            if outcome is None:
                project.add_samples([sample], drawn=True)
            yield verdict.reviewer, Decision.about(sample, "box" if outcome else "draw", verdict.label)
