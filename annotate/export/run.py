"""An export from start to end: choose and split the samples, write them, describe them, remember the release."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

from filelock import FileLock

from annotate.export import detection
from annotate.export.card import write_card
from annotate.export.crops import Crops
from annotate.export.selection import Selection, select
from annotate.export.verdicts import WrittenVerdicts, export_verdicts
from annotate.project import Project
from annotate.project import splits as memory
from features.checks.shortcuts import Shortcuts
from ncars_tools.datasets.catalog import TimeUnit
from ncars_tools.datasets.output import staged_output
from ncars_tools.datasets.writing import LAYOUTS, Written, check_format, is_single_file, write_layout

log = logging.getLogger(__name__)

FORMATS = (*LAYOUTS, *detection.FORMATS)

Location = str | PathLike[str]


@dataclass(frozen=True)
class ExportSummary:
    """What was written, how it was split, and what was left out, by reason.

    `shortcuts` is None where it cannot be measured.
    """

    written: Written
    split_lines: list[str]
    left_out: Counter[str]
    shortcuts: Shortcuts | None

    def lines(self) -> list[str]:
        lines = self.written.lines()
        lines += ["Split:", *(f"  {line}" for line in self.split_lines)]
        if self.left_out:
            lines += ["Left out:", *(f"  {count:,} {reason}" for reason, count in self.left_out.most_common())]
        return [*lines, self.shortcuts.sentence()] if self.shortcuts else lines


@overload
def export(  # type: ignore[overload-overlap]
    project: Project | Location, out: Location, format: Literal["verdicts"], *, replace: bool = False
) -> WrittenVerdicts: ...


@overload
def export(
    project: Project | Location,
    out: Location,
    format: Literal["gen1", "rvt", "boxes", "yolo", "coco"],
    include_unreviewed: bool = ...,
    **options: Any,
) -> detection.DetectionSummary: ...


@overload
def export(
    project: Project | Location, out: Location, format: str = ..., include_unreviewed: bool = ..., **options: Any
) -> ExportSummary: ...


def export(  # type: ignore[misc]
    project: Project | Location,
    out: Location,
    format: str = "ncars",
    include_unreviewed: bool = False,
    *,
    train: Sequence[str] = (),
    test: Sequence[str] = (),
    time_unit: TimeUnit = "s",
    loader: str = "asynet",
    replace: bool = False,
) -> ExportSummary | detection.DetectionSummary | WrittenVerdicts:
    """Write the accepted samples or objects, with a list of them, checksums and a dataset card, whole or not at all.

    Args:
        project: the project, or its folder.
        out: the folder to write. For "hdf5" it may be a file whose name ends in `.h5`, and for "verdicts" it is a file.
        format: one of `FORMATS`, or "verdicts" for people's decisions alone.
        include_unreviewed: also write the samples or the objects that nobody has decided on.
        train, test: recordings to put whole in that split, now and in later exports.
        time_unit, loader: shape the text layout, as for `convert`.
        replace: write over an earlier export at `out` even if its contents change.
    """
    project = project if isinstance(project, Project) else Project(project)
    out = Path(out).expanduser()
    check_format(format, (*FORMATS, "verdicts"))
    if format == "verdicts":
        return export_verdicts(project, out, replace)
    # One export at a time, or two could each give a new recording a different split.
    with FileLock(project.folder / ".export.lock") if project.writable else nullcontext():
        if format in detection.FORMATS:
            contents = detection.select_contents(project, include_unreviewed, train, test, detection.FORMATS[format])
            with staged_output(
                out, False, replace, lambda: _remember(project, contents.selection, format, [])
            ) as output:
                return detection.write_detection(output, project, contents, format, out)
        selection = select(project, include_unreviewed, train, test)
        crops = Crops(project, selection)
        to_remember: list[memory.FileName] = []

        # Before the dataset appears, so that there is never one whose splits and names the project has forgotten.
        with staged_output(
            out, is_single_file(out, format), replace, lambda: _remember(project, selection, format, to_remember)
        ) as output:
            names, to_remember = crops.file_names(format, out, include_unreviewed)
            catalog = write_layout(output, crops.catalog, format, time_unit, loader, names)
            shortcuts = crops.shortcuts()
            write_card(output, project, selection, catalog, format, shortcuts)

    written = Written.of(out, catalog.description.classes, catalog.rows)
    _warn_of_gaps(written, selection)
    return ExportSummary(written, selection.split.lines(selection.names), selection.left_out, shortcuts)


def _remember(project: Project, selection: Selection, layout: str, names: list[memory.FileName]) -> None:
    assignments = {name: each for name, each in selection.split.assignments.items() if name in selection.names}
    if project.writable:
        with project.transaction():
            memory.save_assignments(project, assignments)
            memory.save_exported_splits(project, {each.sample.sample_id: split for each, split in selection.chosen})
            memory.save_file_names(project, layout, names)
    elif not (
        assignments.items() <= memory.load_assignments(project).items()
        and {*names} <= {*memory.load_file_names(project, layout)}
    ):
        log.warning(
            "%s is read-only, so it cannot remember this export. Once it has changed, a later export may have other "
            "splits and file names.",
            project.folder,
        )


def _warn_of_gaps(written: Written, selection: Selection) -> None:
    assignments = {name: each for name, each in selection.split.assignments.items() if name in selection.names}
    for split in ("train", "test"):
        absent = [label for label in written.classes if not written.counts[split, label]]
        if written.size(split):
            if absent:
                log.warning("The %s split has no sample of %s.", split, ", ".join(absent))
        elif assignments and all(
            each.split == "train" and not (each.gap_us or each.by_user) for each in assignments.values()
        ):
            log.warning(
                "The test split is empty: at the first export there was too little to give both splits without sharing "
                "an object, so %s went whole into train. A recording added later can serve as test.",
                ", ".join(assignments),
            )
        else:
            log.warning("The %s split is empty. Review more, or put a recording in it with --%s NAME.", split, split)
    for sentence in selection.imbalances():
        log.warning("%s", sentence)
