"""The whole protocol on drawn streets: simulate, label, export and score."""

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from PIL import Image

from annotate.export import ExportSummary, export
from annotate.labelling import label
from annotate.overview import overview
from annotate.project import Project
from features.evaluation import Result, evaluate, train
from features.task import load_task
from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ProjectError
from ncars_tools.parallel import ordered_map
from ncars_tools.simulation import Atis, Pixel, simulate_street

logger = logging.getLogger(__name__)

_DRIVES = 3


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
    """Make three synthetic drives, the last with no gray levels, and take them through every stage but the review.

    Args:
        folder: Where the drives, the project, the dataset and a picture go.
        seconds: The length of each drive.
        detector: As for `label`.
        seed: Chooses the streets.
        jobs: The number of threads; by default one for each core.
    """
    folder = Path(folder)
    logger.info("1/4 Simulating %d drives of %g s: two with an ATIS, and one with events only.", _DRIVES, seconds)

    def simulate(number: int) -> Path:
        has_gray = number % _DRIVES != 0
        stem = folder / "drives" / f"synthetic_street_{number}_{seconds:g}s{'' if has_gray else '_events_only'}"
        path = stem.with_name(f"{stem.name}_td.dat")
        if path.exists() and stem.with_name(f"{stem.name}_boxes.csv").exists():  # the boxes are written last
            return path
        return simulate_street(stem, seconds, number, (Atis if has_gray else Pixel).realistic(seed=number))

    drives = list(ordered_map(simulate, range(_DRIVES * seed + 1, _DRIVES * (seed + 1) + 1), jobs=jobs))
    logger.info("2/4 Proposing samples.")
    project = label(drives, folder / "project", detector=detector, jobs=jobs)
    if not project.samples():
        raise ProjectError("The detector found no cars in the drawn streets. Try --detector facebook/detr-resnet-50.")
    with atomic_file(folder / "overview.png") as partial:
        Image.fromarray(overview(project)).save(partial)
    logger.info("3/4 Exporting them, unreviewed.")
    exported = export(project, folder / "dataset", include_unreviewed=True, replace=True)
    logger.info("4/4 Scoring the export with HATS.")
    task = load_task(folder / "dataset", seed=seed)
    method = task.method("hats-tuned", seed=seed, jobs=jobs)
    train(method, task)
    return Demo(project, folder / "dataset", exported, evaluate(method, task), folder / "overview.png")
