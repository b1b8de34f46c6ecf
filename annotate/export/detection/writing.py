"""Writing a detection dataset in any of its formats, with its list of objects and its card."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from annotate.export.card import sheet_of
from annotate.export.crops import Crops
from annotate.export.detection.contents import Contents, Part, nothing_to_export, within
from annotate.export.detection.images import NO_FRAME, image_path, write_images
from annotate.export.detection.sequences import SEQUENCES_FILE, boxes_path, rvt_dataset, write_boxes, write_sequences
from annotate.export.detection.summary import DetectionSummary
from annotate.project import Project
from ncars_tools.datasets.catalog import DESCRIPTION_FILE, OBJECTS_FILE, SPLITS, Catalog
from ncars_tools.datasets.manifest import encode_table
from ncars_tools.datasets.output import CARD_FILE, SHEET_FILE, Output
from ncars_tools.datasets.writing import Written, write_records

log = logging.getLogger(__name__)

# Each format, and whether it holds sequences of events. Those have a validation split, and list no samples.
FORMATS = {"gen1": True, "rvt": True, "boxes": False, "yolo": False, "coco": False}

_NO_BOX = "in a sequence that has no box to give"
_SEQUENCES_NOTE = (
    f"Each sequence starts at time 0, and {SEQUENCES_FILE} says where in its recording. An instant with no box is "
    "either empty or not labelled."
)


def write_detection(output: Output, project: Project, contents: Contents, format: str, out: Path) -> DetectionSummary:
    """Write `contents` as the dataset that will be called `out`."""
    if not any(len(part.rows) for part in contents.parts):
        raise nothing_to_export(project, contents.left_out)
    stems, notes = _file_stems(contents.selection.names), []
    if format == "boxes":
        parts = write_boxes(output, project, contents, stems)
    elif format in ("yolo", "coco"):
        parts = write_images(output, project, contents, stems, format)
    else:
        rvt = rvt_dataset(contents) if format == "rvt" else None
        parts, notes = write_sequences(output, project, contents, stems, rvt), [_SEQUENCES_NOTE]
        if rvt:
            notes.append(
                f"This is for RVT's --dataset {rvt.name}: its classes alone ({', '.join(rvt.classes)}), and boxes "
                f"carried to {1e6 / rvt.label_step_us:.0f} instants a second."
            )
            if any(part.recording.sensor_wh != rvt.sensor_wh for part in parts):
                notes.append(
                    "A smaller sensor lies in the top left corner of its {} x {} pixels.".format(*rvt.sensor_wh)
                )

    left_out = contents.left_out + _lost(contents.parts, parts, format)
    samples = _samples(project, contents, [] if FORMATS[format] else parts, stems, format)
    written = Written.of(out, samples.description.classes, samples.rows)
    summary = DetectionSummary.of(written, contents, parts, left_out, notes)
    if not summary.objects:
        raise nothing_to_export(project, left_out)
    output.write(OBJECTS_FILE, encode_table(summary.objects))
    output.write(CARD_FILE, summary.card(contents, format))
    if samples.rows:
        write_records(output, samples)
        output.write(SHEET_FILE, sheet_of(samples))
    else:
        output.write(DESCRIPTION_FILE, samples.description.to_json().encode())
    for split in SPLITS:
        if not summary.instants[split] and (split != "validation" or FORMATS[format]):
            log.warning(
                "The %s split is empty: it needs judged instants at which no object of another split is in view. "
                "Review more, or label another recording.",
                split,
            )
    return summary


def _samples(project: Project, contents: Contents, parts: list[Part], stems: dict[str, str], format: str) -> Catalog:
    """The samples at the instants that go out, each with the path of the image or the box file that it is in."""
    part_at = {(part.recording.name, t_us): part for part in parts for t_us in part.instants.tolist()}
    chosen, paths = [], []
    for outcome in contents.selection.outcomes:
        name, t_us = outcome.sample.recording, outcome.sample.box_us
        if outcome.state in contents.states and (part := part_at.get((name, t_us))):
            chosen.append((outcome, part.stretch.split))
            paths.append(boxes_path(part, stems[name]) if format == "boxes" else image_path(part, stems[name], t_us))
    catalog = Crops(project, replace(contents.selection, chosen=chosen)).catalog
    # Copies, since drawing the contact sheet fills in the rows that it reads.
    return replace(catalog, rows=[row | {"path": path} for row, path in zip(catalog.rows, paths, strict=True)])


def _lost(wanted: list[Part], written: list[Part], format: str) -> Counter[str]:
    """How many instants the format could not hold."""
    if format in ("yolo", "coco"):
        return Counter({NO_FRAME: sum(len(a.instants) - len(b.instants) for a, b in zip(wanted, written, strict=True))})
    spans_us = defaultdict(list)
    for part in written:
        spans_us[part.recording.name].append(part.stretch[:2])
    return Counter({_NO_BOX: sum(int((~within(p.instants, spans_us[p.recording.name])).sum()) for p in wanted)})


def _file_stems(names: Iterable[str]) -> dict[str, str]:
    """The recordings' names, changed only where a file system could not hold one or tell it from another."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", name)
        while stem.casefold() in map(str.casefold, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems
