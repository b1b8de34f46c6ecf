"""People's verdicts on their way out of a project, and into another copy of it."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from annotate.export.verdicts.objects import object_rows, take_objects
from annotate.export.verdicts.samples import NOT_HERE, Intake, sample_verdicts, take_samples
from annotate.project import Project
from annotate.project.decisions import read_ledger
from ncars_tools.atomic import atomic_file
from ncars_tools.datasets.verdicts import encode_verdicts, read_verdicts, read_verdicts_file
from ncars_tools.errors import DatasetError, NcarsError, ProjectError


@dataclass(frozen=True)
class WrittenVerdicts:
    """Where a verdicts file was written, its samples by state, and how many objects it holds."""

    path: Path
    states: Counter[str]
    objects: int

    def lines(self) -> list[str]:
        held = f"{self.states.total():,} samples" + f" and {self.objects:,} objects" * bool(self.objects)
        states = (f"  {count:,} samples {state}" for state, count in self.states.most_common())
        return [f"Wrote the verdicts on {held} to {self.path}", *states]


@dataclass(frozen=True)
class ImportedVerdicts:
    """How many verdicts on samples and on objects went each way, and how many samples they made disputed."""

    samples: Counter[str]
    objects: Counter[str]
    disputed: int

    def lines(self) -> list[str]:
        lines = []
        for kind, counts in (("objects", self.objects), ("samples", self.samples)):
            if counts:
                lines += [f"Verdicts on {kind}:", *(f"  {count:,} {way}" for way, count in counts.most_common())]
        return [*lines, f"Samples that became disputed: {self.disputed:,}"]


def export_verdicts(project: Project, out: Path, replace: bool) -> WrittenVerdicts:
    """Write every standing verdict to the file `out`. An earlier file that differs is kept unless `replace`."""
    ledger = read_ledger(project)
    judged, objects = [outcome for outcome in ledger.outcomes.values() if outcome.verdicts], list(object_rows(ledger))
    if not judged and not objects:
        raise ProjectError(f"{project.folder} has no verdicts yet. Give some with `ncars review`.")
    content = encode_verdicts(sample_verdicts(project, judged), objects)
    is_no_loss = out.is_file() and out.stat().st_size <= len(content) and out.read_bytes() in (b"", content)
    if out.exists() and not is_no_loss:
        try:
            read_verdicts(out)
        except NcarsError:
            raise DatasetError(f"{out} exists and is no verdicts file, so it would be lost. Name a new file.") from None
        if not replace:
            raise DatasetError(f"{out} holds other verdicts. Name a new file to keep both, or add --replace.")
    with atomic_file(out) as partial:
        partial.write_bytes(content)
    keys = {(row["recording"], row["object"]) for row in objects if row["about"] == "object"}
    return WrittenVerdicts(out, Counter(outcome.state for outcome in judged), len(keys))


def import_verdicts(path: str | PathLike[str], project: Project | str | PathLike[str]) -> ImportedVerdicts:
    """Add the verdicts of a file to a project, all or none. Where they disagree with its own, samples are disputed.

    Args:
        path: the file, as `export(..., format="verdicts")` writes it. Importing it again changes nothing.
        project: a project that holds the samples, or its folder.
    """
    project = project if isinstance(project, Project) else Project(project)
    verdicts, other_lines = read_verdicts_file(path)
    with project.transaction():
        intake = Intake(read_ledger(project), Path(path))
        disputed_before = intake.disputed()
        # Objects first, since their samples are cut afresh.
        objects = take_objects(intake, other_lines)
        samples = take_samples(intake, verdicts)
        if set(objects + samples) <= {NOT_HERE}:
            raise ProjectError(
                f"{path} has no verdict on any sample of {project.folder}. First label the same recordings with the "
                "same settings, or import the same dataset."
            )
        return ImportedVerdicts(samples, objects, len(intake.disputed() - disputed_before))
