"""People's verdicts on their way out of a project, and into another copy of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from annotate.project import Project, Sample
from annotate.project.decisions import Ledger, Outcome, class_names, outcomes, read_ledger
from annotate.project.flags import TOUCHED
from annotate.project.log import Decision, append_action
from ncars_tools.atomic import atomic_file
from ncars_tools.datasets.catalog import Row
from ncars_tools.datasets.verdicts import Verdict, encode_verdicts, find_samples, read_verdicts
from ncars_tools.errors import DatasetError, NcarsError, ProjectError

_IMPORTED = "Imported"  # how the summary of an action begins that brought verdicts in
_TAKEN = "taken over"
_KNOWN = "known already, or outweighed by a closer look here"
_OTHER_CROP = "about another crop than the project has"
_NO_SAMPLE = "about no sample of the project"


@dataclass(frozen=True)
class WrittenVerdicts:
    """Where a verdicts file was written, and its samples by state."""

    path: Path
    states: Counter[str]

    def lines(self) -> list[str]:
        states = ", ".join(f"{count:,} {state}" for state, count in self.states.most_common())
        return [f"Wrote the verdicts on {self.states.total():,} samples to {self.path}: {states}."]


@dataclass(frozen=True)
class ImportedVerdicts:
    """How many verdicts went each way, and how many samples they made disputed."""

    counts: Counter[str]
    disputed: int

    def lines(self) -> list[str]:
        lines = [f"Of {self.counts.total():,} verdicts:", *(f"  {n:,} {way}" for way, n in self.counts.most_common())]
        return [*lines, f"{self.disputed:,} samples became disputed."]


def export_verdicts(project: Project, out: Path, replace: bool) -> WrittenVerdicts:
    """Write every standing verdict to the file `out`. An earlier file that differs is kept unless `replace`."""
    judged = [outcome for outcome in outcomes(project) if outcome.verdicts]
    if not judged:
        raise ProjectError(f"{project.folder} has no verdicts yet. Give some with `ncars review`.")
    proposed = {sample.sample_id: sample.label for sample in project.samples()}
    rows = _rows(project, [outcome.sample for outcome in judged])
    content = encode_verdicts(
        verdict for outcome, row in zip(judged, rows, strict=True) for verdict in _verdicts(outcome, row, proposed)
    )
    out = out.expanduser()
    if out.exists() and not (
        out.is_file() and out.stat().st_size in (0, len(content)) and out.read_bytes() in (b"", content)
    ):
        try:
            read_verdicts(out)
        except NcarsError:
            raise DatasetError(f"{out} exists and is no verdicts file, so it would be lost. Name a new file.") from None
        if not replace:
            raise DatasetError(f"{out} holds other verdicts. Name a new file to keep both, or add --replace.")
    with atomic_file(out) as partial:
        partial.write_bytes(content)
    return WrittenVerdicts(out, Counter(outcome.state for outcome in judged))


def import_verdicts(path: str | PathLike[str], project: Project | str | PathLike[str]) -> ImportedVerdicts:
    """Add the verdicts of a file to a project, all or none. Where they disagree with its own, a sample is disputed.

    Args:
        path: the file, as `export(..., format="verdicts")` writes it. Importing it again changes nothing.
        project: a project that holds the samples, or its folder.
    """
    project = project if isinstance(project, Project) else Project(project)
    verdicts = _with_known_labels(read_verdicts(path), project, Path(path))
    with project.transaction():
        ledger = read_ledger(project)
        disputed_before = {key for key, outcome in ledger.outcomes.items() if outcome.state == "disputed"}
        counts: Counter[str] = Counter()
        # Boxes first: a verdict counts only for the crop that it was given on.
        _append(project, path, list(_boxes(project, ledger, verdicts)))
        ledger.refresh()
        taken = []
        for verdict, outcome in zip(verdicts, _find(project, ledger, verdicts), strict=True):
            if outcome is None:
                counts[_NO_SAMPLE] += 1
            elif not _is_about(verdict, outcome.sample):
                counts[_OTHER_CROP] += 1
            elif reviewer := _name_to_take_it_under(verdict, outcome, ledger):
                counts[_TAKEN] += 1
                taken.append(
                    (reviewer, Decision.about(outcome.sample, "opinion" if verdict.seen else "carried", verdict.label))
                )
            else:
                counts[_KNOWN] += 1
        if counts[_NO_SAMPLE] == len(verdicts):
            raise ProjectError(
                f"{path} has no verdict on any sample of {project.folder}. First label the same recordings with the "
                "same settings, or import the same dataset."
            )
        _append(project, path, taken)
        ledger.refresh()
    disputed = {key for key, outcome in ledger.outcomes.items() if outcome.state == "disputed"}
    return ImportedVerdicts(+counts, len(disputed - disputed_before))


def _rows(project: Project, samples: list[Sample]) -> list[Row]:
    """What each sample is known by elsewhere. An imported one has the path that it had in the very first dataset."""
    from ncars_tools.datasets.layouts.hdf5 import read_hdf5

    sources = {name: read_hdf5(project.imported_file(name)).rows for name in project.imports()}
    rows = [{} if each.position is None else sources[each.recording][each.position] for each in samples]
    return [
        {"sample_id": sample.sample_id, "path": row.get("path", ""), "source": row.get("source", "")}
        for sample, row in zip(samples, rows, strict=True)
    ]


def _verdicts(outcome: Outcome, row: Row, proposed: dict[str, str]) -> Iterator[Verdict]:
    sample, path = outcome.sample, row["source"] or row["path"]
    crop = (None, None) if sample.imported else (sample.box_us, sample.xyxy)
    for reviewer, label in outcome.verdicts:
        said = (label, reviewer, sample.sample_id, path, proposed.get(sample.sample_id, ""), outcome.seen)
        yield Verdict(*said, sample.recording, *crop, sample.events, outcome.box)


def _with_known_labels(verdicts: list[Verdict], project: Project, path: Path) -> list[Verdict]:
    names = {name.casefold(): name for name in class_names(project)}
    if unknown := {each.label for each in verdicts if each.label and each.label.casefold() not in names}:
        raise ProjectError(
            f"{path} has the class {min(unknown)!r}, but {project.folder} has only {', '.join(names.values())}. "
            "Add the class to the project's settings, or correct the file."
        )
    return [
        replace(each, label=each.label and names[each.label.casefold()], reviewer=each.reviewer or path.stem)
        for each in verdicts
    ]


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


def _name_to_take_it_under(verdict: Verdict, outcome: Outcome, ledger: Ledger) -> str | None:
    """None if the verdict adds nothing. It never replaces one that was given here, even under the same name."""
    if not verdict.seen and (outcome.seen or TOUCHED in outcome.flags):
        return None
    namesake = f"{verdict.reviewer} (imported)"
    said_here, brought_in = [], []
    for action, decision in ledger.history(outcome.sample.sample_id):
        is_as_close = decision.role not in ("unseen", "carried") or not verdict.seen
        if (
            action.reviewer in (verdict.reviewer, namesake)
            and decision.xyxy == outcome.sample.xyxy
            and is_as_close
            and decision.role != "reopen"
        ):
            (brought_in if action.summary.startswith(_IMPORTED) else said_here).append(decision.label)
    if verdict.label in brought_in[-1:] or (verdict.label in said_here and not brought_in):
        return None
    return namesake if said_here else verdict.reviewer


def _append(project: Project, path: str | PathLike[str], decisions: list[tuple[str, Decision]]) -> None:
    by_reviewer = defaultdict(list)
    for reviewer, decision in decisions:
        by_reviewer[reviewer].append(decision)
    name = Path(path).name.encode(errors="replace").decode()
    for reviewer, own in by_reviewer.items():
        append_action(project, reviewer, "carry", f"{_IMPORTED} {len(own):,} from {name}", own)
