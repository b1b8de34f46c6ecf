"""An export from start to end: choose and split the samples, write them, describe them, remember the split."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from filelock import FileLock

from annotate.export.card import write_card
from annotate.export.detection import write_detection
from annotate.export.frames import Frame, select_frames
from annotate.export.samples import catalog_of
from annotate.export.selection import Selection, select
from annotate.project import Project
from annotate.project.splits import save_assignments
from ncars_tools.datasets.catalog import Catalog, TimeUnit
from ncars_tools.datasets.output import Output, staged_output
from ncars_tools.datasets.writing import LAYOUTS, Written, check_format, is_single_file, write_layout, write_records

log = logging.getLogger(__name__)

FORMATS = (*LAYOUTS, "boxes", "yolo", "coco")


@dataclass(frozen=True)
class ExportSummary:
    """What was written, how it was split, and what was left out, by reason. `frames` is 0 in the sample layouts."""

    written: Written
    split_lines: list[str]
    left_out: Counter[str]
    frames: int
    boxes: int

    def lines(self) -> list[str]:
        lines = self.written.lines()
        if self.frames:
            lines[0] = f"Wrote {self.frames:,} frames with {self.boxes:,} boxes to {self.written.path}. Their samples:"
        lines += ["Split:", *(f"  {line}" for line in self.split_lines)]
        if self.left_out:
            lines += ["Left out:", *(f"  {count:,} {reason}" for reason, count in self.left_out.most_common())]
        return lines


def export(
    project: Project | str | PathLike[str],
    out: str | PathLike[str],
    format: str = "ncars",
    include_unreviewed: bool = False,
    *,
    train: Sequence[str] = (),
    test: Sequence[str] = (),
    time_unit: TimeUnit = "s",
    loader: str = "asynet",
) -> ExportSummary:
    """Write the accepted samples, with samples.csv, checksums and a dataset card, whole or not at all.

    `train` and `test` name recordings to put whole in that split, now and in later exports. `time_unit` and `loader`
    shape the text layout.
    """
    project = project if isinstance(project, Project) else Project(project)
    out = Path(out)
    check_format(format, FORMATS)
    # One export at a time, or two could each give a new recording a different split.
    with FileLock(project.folder / ".export.lock"):
        selection = select(project, include_unreviewed, train, test)
        frames: list[Frame] = []
        if format not in LAYOUTS:
            frames, selection = select_frames(project, selection, need_images=format != "boxes")
        with staged_output(out, is_single_file(out, format)) as output:
            catalog = catalog_of(project, selection)
            if frames:
                catalog = _write_frames(output, project, selection, catalog, frames, format)
            else:
                catalog = write_layout(output, catalog, format, time_unit, loader)
            write_card(output, project, selection, catalog, format)
            # Before the dataset appears, so that there is never one whose split the project has forgotten.
            save_assignments(project, selection.assignments)

    written = Written.of(out, catalog.description.classes, catalog.rows)
    _warn_of_gaps(written, selection)
    boxes = sum(len(frame.boxes) for frame in frames)
    return ExportSummary(written, selection.split_lines(), selection.left_out, len(frames), boxes)


def _write_frames(
    output: Output, project: Project, selection: Selection, catalog: Catalog, frames: list[Frame], format: str
) -> Catalog:
    """A sample's path is that of the image or the box file that its frame is in."""
    paths = write_detection(output, project, frames, format)
    path_of = {(frame.recording.name, frame.t_us): path for frame, path in zip(frames, paths, strict=True)}
    for row, (outcome, _) in zip(catalog.rows, selection.chosen, strict=True):
        row["path"] = path_of[outcome.sample.recording, outcome.sample.box_us]
    # Copies, since drawing the contact sheet fills in the rows that it reads.
    catalog = replace(catalog, rows=[row.copy() for row in catalog.rows])
    write_records(output, catalog)
    return catalog


def _warn_of_gaps(written: Written, selection: Selection) -> None:
    assignments = selection.assignments.values()
    for split in ("train", "test"):
        absent = [label for label in written.classes if not written.counts[split, label]]
        if written.size(split):
            if absent:
                log.warning("The %s split has no sample of %s.", split, ", ".join(absent))
        elif assignments and all(each.split == "train" and not (each.gap_us or each.by_user) for each in assignments):
            log.warning(
                "The test split is empty: at the first export there was too little to give both splits without sharing "
                "a track, so %s went whole into train. A recording added later can serve as test.",
                ", ".join(selection.assignments),
            )
        else:
            log.warning("The %s split is empty. Review more, or put a recording in it with --%s NAME.", split, split)
