"""`label`: every stage, for every recording that is not yet done."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

import cv2
import numpy as np

from annotate.detectors import Weights
from annotate.labelling.choices import adopt, wanted_settings, wanted_weights
from annotate.labelling.ingest.admitting import admit, forget
from annotate.labelling.ingest.drives import Drive, OpenDrive, open_drive
from annotate.labelling.ingest.intake import UnusableDrive, store
from annotate.labelling.sampling.proposing import propose
from annotate.labelling.tracking.detected_scene import detected_scene
from annotate.labelling.tracking.detecting import check_detector, detect_pieces
from annotate.labelling.tracking.given_scene import BOXES_NAME, given_scene
from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US
from annotate.settings import Settings
from ncars_tools.progress import progress

logger = logging.getLogger(__name__)

_DETECTED_MARGIN = 0.05


def label(
    drives: Iterable[Drive | str | PathLike[str]],
    project_folder: str | PathLike[str],
    *,
    detector: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    redo: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **sampling: Any,
) -> Project:
    """Propose samples from `drives`, and finish whatever an earlier run left. Returns the project.

    `settings` replaces the project's settings.toml, and keywords such as `dense=True` change single values of its
    sampling. `redo` allows proposals that nobody has reviewed to be replaced when settings or inputs have changed.
    """
    drives = [drives] if isinstance(drives, Drive | str | PathLike) else drives
    opened = [open_drive(drive if isinstance(drive, Drive) else Drive(drive)) for drive in drives]
    project = Project.open_or_create(project_folder) if opened else Project(project_folder)
    with project.exclusive("label again"), _one_opencv_thread():
        settings = wanted_settings(project, settings, sampling)
        needs_detector = any(drive.boxes is None for drive in opened) or project.fact("detector")
        weights = wanted_weights(project, detector) if needs_detector else None
        recorded = project.fact("detector") or {}
        if weights and (weights.sha256 != recorded.get("sha256") or settings.classes != project.settings.classes):
            check_detector(weights, settings, scheduler)
        adopt(project, settings, weights, redo)

        sources = {admit(project, drive, redo).name: drive for drive in opened}
        for recording in project.recordings():
            if recording.kind != "drive" or recording.stage == "done":
                continue
            if recording.stage == "started" and recording.name not in sources:
                logger.warning("%s is unfinished. To finish it, label %s again.", recording.name, recording.source)
            else:
                _label_one(project, recording, sources.get(recording.name), weights, jobs, scheduler)
    return project


@contextmanager
def _one_opencv_thread() -> Iterator[None]:
    """Our own threads already fill the cores. On frames this small, OpenCV's would spend much of their time waiting."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def _label_one(
    project: Project,
    recording: Recording,
    drive: OpenDrive | None,
    weights: Weights | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    reading = drive if recording.stage == "started" else None
    stored = project.pieces(recording).numbers()
    # A generator: the recording is decoded while the detector works on the pieces before.
    numbers = _store(project, recording, reading, jobs) if reading else iter(stored)
    tuning = weights.tuning.overridden_by(project.settings.detection) if weights else None
    detects = recording.details["boxes"] is None
    if weights and tuning and detects:
        numbers = detect_pieces(project, recording, numbers, weights, tuning, jobs, scheduler)
    with progress(None, recording.name, total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}") as bar:
        for done, number in enumerate(numbers, 1):
            bar.set_postfix_str(f"at {(number + 1) * PIECE_US // 1_000_000} s", refresh=False)
            bar.update((reading.source.progress if reading else done / len(stored)) - bar.n)

    recording = project.recording(recording.name)
    if tuning and detects:
        propose(project, recording, detected_scene(project, recording, tuning, jobs), _DETECTED_MARGIN, jobs)
    else:
        boxes = np.load(project.data_folder(recording) / BOXES_NAME)
        propose(project, recording, given_scene(boxes, recording, project.settings), 0, jobs)


def _store(project: Project, recording: Recording, drive: OpenDrive, jobs: int | None) -> Iterator[int]:
    try:
        yield from store(project, recording, drive, jobs)
    except UnusableDrive:
        forget(project, recording)
        raise
