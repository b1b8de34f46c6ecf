"""The whole protocol on drawn streets: simulate, label, export and score."""

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from annotate.export import ExportSummary, export
from annotate.labelling import label
from annotate.project import Project
from features.evaluation import Result, evaluate, train
from features.task import load_task
from ncars_tools.atomic import atomic_file
from ncars_tools.drawing import BACKDROP, contact_sheet, draw_boxes, draw_events
from ncars_tools.errors import ProjectError
from ncars_tools.parallel import ordered_map
from ncars_tools.protocol import BACKGROUND
from ncars_tools.simulation import simulate_street

logger = logging.getLogger(__name__)

_DRIVES = 3
_SHEET_COLUMNS = 5
_BACKGROUND_BOX = (204, 121, 167)


@dataclass(frozen=True)
class Demo:
    project: Project
    dataset: Path
    exported: ExportSummary
    score: Result
    picture: Path


def run_demo(
    folder: str | PathLike[str],
    seconds: float = 12,
    detector: str | PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Demo:
    """Make three synthetic drives of `seconds` each in `folder`, and take them through every stage but the review."""
    folder = Path(folder)
    logger.info("1/4 Simulating an ATIS on %d drawn streets, %g s each.", _DRIVES, seconds)

    def simulate(number: int) -> Path:
        stem = folder / "drives" / f"synthetic_street_{number}_{seconds:g}s"
        path = stem.with_name(f"{stem.name}_td.dat")
        made = all(stem.with_name(stem.name + part).exists() for part in ("_td.dat", "_aps.dat", "_boxes.csv"))
        return path if made else simulate_street(stem, seconds, number)

    drives = list(ordered_map(simulate, range(_DRIVES * seed + 1, _DRIVES * (seed + 1) + 1), jobs=jobs))
    logger.info("2/4 Proposing samples.")
    project = label(drives, folder / "project", detector=detector, jobs=jobs)
    if not project.samples():
        raise ProjectError("The detector found no cars in the drawn streets. Try --detector facebook/detr-resnet-50.")
    with atomic_file(folder / "overview.png") as partial:
        Image.fromarray(overview(project)).save(partial)
    logger.info("3/4 Exporting them, unreviewed.")
    exported = export(project, folder / "dataset", include_unreviewed=True)
    logger.info("4/4 Scoring the export with HATS.")
    task = load_task(folder / "dataset", seed=seed)
    method = task.method("hats", seed=seed, jobs=jobs)
    train(method, task)
    return Demo(project, folder / "dataset", exported, evaluate(method, task), folder / "overview.png")


def overview(project: Project) -> NDArray[np.uint8]:
    """The instant with the most samples, as gray levels and as events with its crop boxes, beside some samples."""
    samples = project.samples()
    instants, counts = np.unique(
        [(sample.box_us) for sample in samples if sample.recording == samples[0].recording], return_counts=True
    )
    recording, box_us = project.recording(samples[0].recording), int(instants[counts.argmax()])
    shown = project.samples("recording = ? AND box_us = ?", recording.name, box_us)
    events = project.events(recording, shown[0].start_us, shown[0].start_us + project.settings.protocol.window_us)
    panels = []
    for picture in (project.frame(recording, box_us), draw_events(events, recording.sensor_wh)):
        if picture is not None:
            picture = draw_boxes(picture, [sample.xyxy for sample in shown if sample.label != BACKGROUND])
            panels.append(draw_boxes(picture, [s.xyxy for s in shown if s.label == BACKGROUND], colour=_BACKGROUND_BOX))

    chosen = []
    for name in reversed(project.settings.labels):
        of_class = [sample for sample in samples if sample.label == name and sample.size_wh[1] >= 45] or samples
        chosen += [of_class[place] for place in np.linspace(0, len(of_class) - 1, _SHEET_COLUMNS, dtype=int)]
    sheet = contact_sheet([*map(project.sample_events, chosen)], [sample.label for sample in chosen], _SHEET_COLUMNS)
    panels.append(sheet)
    picture = np.full((max(map(len, panels)), sum(panel.shape[1] for panel in panels), 3), BACKDROP, np.uint8)
    left = 0
    for panel in panels:
        top = (len(picture) - len(panel)) // 2
        picture[top : top + len(panel), left : left + panel.shape[1]] = panel
        left += panel.shape[1]
    return picture
