"""`label`: every stage, for every recording that needs a run."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import cv2

from annotate.detectors import Detector, Weights
from annotate.labelling.ingest.drives import Drive, open_drive
from annotate.labelling.ingest.repeats import find_repeats
from annotate.labelling.ingest.storing import UnusableDrive, store_boxes, store_events, store_frames, stored_boxes
from annotate.labelling.lending import is_own, lend_backgrounds
from annotate.labelling.planning import (
    Plan,
    adopt,
    plan_runs,
    same_events,
    same_frames,
    show_settings,
    wanted_settings,
    wanted_weights,
)
from annotate.labelling.sampling.movers import with_movers
from annotate.labelling.sampling.proposing import Proposals, propose
from annotate.labelling.tracking.detected_scene import detected_scene
from annotate.labelling.tracking.detecting import check_detector, detect_pieces
from annotate.labelling.tracking.given_scene import given_scene
from annotate.objects.recutting import staying_test
from annotate.objects.reviewed import read_scene
from annotate.project import Project, Recording
from annotate.project.carrying import Carried, replace_proposals
from annotate.project.decisions import Ledger
from annotate.project.pieces import PIECE_US
from annotate.project.splits import forget_planned_split
from annotate.project.store import Entry
from annotate.scene import Scene
from annotate.settings import Settings
from ncars_tools.progress import progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """A finished run that is not yet in the project. `entry.recording` still has the run that it will supersede."""

    entry: Entry
    recording: Recording
    scene: Scene
    proposals: Proposals


def label(
    drives: Iterable[Drive | str | PathLike[str]],
    project_folder: str | PathLike[str],
    *,
    detector: str | PathLike[str] | Detector | None = None,
    device: str | None = None,
    settings: Settings | None = None,
    redo: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **sampling: Any,
) -> Project:
    """Propose samples from recordings, finish whatever an earlier call left, and rebuild what is damaged.

    Args:
        drives: Event files, or a `Drive` for each that comes with boxes, frames or a range of time. May be empty.
        project_folder: The project, which is made if it does not exist.
        detector: A hub name, a .pt file, a model folder or a `Detector` of your own. By default, the one that the
            project has used so far.
        device: Where the detector runs, such as "cpu", "cuda:1" or "mps". By default an NVIDIA GPU if there is one.
        settings: Takes the place of the project's settings.toml.
        redo: Where settings, detector or inputs have changed, propose the samples again. Verdicts carry over, and if
            it fails nothing has changed. Without it, such a change is refused.
        jobs: The number of threads; by default one for each core.
        scheduler: The address of a dask scheduler whose workers run the detector.
        sampling: Single values of `Sampling` to change, such as `dense=True`.

    Returns:
        The open project.
    """
    drives = [drives] if isinstance(drives, Drive | str | PathLike) else drives
    opened = [open_drive(drive if isinstance(drive, Drive) else Drive(drive)) for drive in drives]
    project = Project.open_or_create(project_folder) if opened else Project(project_folder)
    with project.exclusive("label again"), _one_opencv_thread():
        settings = wanted_settings(project, settings, **sampling)
        detected = [
            each.recording.run.detector for each in project.entries() if each.recording and each.stage != "removed"
        ]
        needs_detector = any(drive.boxes is None for drive in opened) or any(detected)
        weights = replace(wanted_weights(project, detector), device=device) if needs_detector else None
        plans = plan_runs(project, opened, settings, weights, redo)
        recorded = project.fact("detector") or {}
        if weights and (weights.sha256 != recorded.get("sha256") or settings.classes != project.settings.classes):
            check_detector(weights, settings, scheduler)

        # A redo enters the project all at once. Otherwise each recording does when it is done, and review can begin.
        is_redo = any(plan.is_redo for plan in plans)
        if not is_redo:
            adopt(project, settings, weights)
            show_settings(project)
        ledger, carried = Ledger(project), Carried()
        results: list[Result] = []
        for plan in plans:
            if result := _run(project, plan, _latest(project, results), weights, jobs, scheduler):
                results.append(result)
            if not is_redo:
                carried += commit(ledger, results)
                results = []
        results += freed_stretches(project, _latest(project, results), results, jobs)
        with project.transaction():
            adopt(project, settings, weights)
            carried += commit(ledger, results)
        show_settings(project)
        carried += lend_backgrounds(ledger, jobs)
        project.discard_folders(
            folder for plan in plans if plan.entry.recording for folder in plan.entry.recording.run.folders
        )
    if is_redo or carried.kept:
        logger.info("%s", carried.line())
    return project


def commit(ledger: Ledger, results: list[Result]) -> Carried:
    """Make these runs the current ones, and carry the verdicts over."""
    project, carried = ledger.project, Carried()
    for result in results:
        before, recording = result.entry.recording, result.recording
        recording = replace(recording, details=recording.details | result.proposals.details)
        with project.transaction():
            if before and not same_events(before, recording):
                forget_planned_split(project, recording.name)
            project.save_entry(result.entry._replace(stage="done", recording=recording))
            project.save_scene(recording.name, with_movers(result.scene, result.proposals.movers))
            # The movers take numbers that edited objects had while the samples were being cut.
            reviewed = read_scene(project, recording)
            numbers = reviewed.numbers_for(read_scene(project, recording, scene=result.scene))
            samples = [
                replace(e, track=numbers[e.track]) if e.track in numbers else e for e in result.proposals.samples
            ]
            allows = staying_test(ledger, recording, reviewed, samples)
            carried += replace_proposals(ledger, recording, reviewed.scene, samples, allows=allows, among=is_own)
    return carried


def freed_stretches(project: Project, latest: list[Recording], results: list[Result], jobs: int | None) -> list[Result]:
    """New runs for the recordings that repeated a stretch which the other recording no longer has."""
    done, entries = {each.recording.name: each for each in results}, {each.name: each for each in project.entries()}
    freed, untouched = [], {each.name for each in latest} - done.keys()
    for place, recording in enumerate(latest):
        repeats_us = recording.details.get("repeats_us", {})
        if repeats_us.keys() - untouched and (now_us := find_repeats(project, recording, latest)) != repeats_us:
            name, details = recording.name, recording.details | {"repeats_us": now_us}
            latest[place] = recording = replace(recording, run=replace(recording.run, id=None), details=details)
            entry, scene = (
                (done[name].entry, done[name].scene) if name in done else (entries[name], project.scene(name))
            )
            freed.append(Result(entry, recording, scene, _proposals(project, recording, scene, jobs)))
    return freed


def _proposals(project: Project, recording: Recording, scene: Scene, jobs: int | None) -> Proposals:
    """Samples are cut from the objects as people have corrected them."""
    return propose(project, recording, read_scene(project, recording, scene=scene).scene, jobs)


def _latest(project: Project, results: list[Result]) -> list[Recording]:
    """The project's recordings as they will be once `results` are in it."""
    recordings = [*project.recordings(), *(result.recording for result in results)]
    return list({recording.name: recording for recording in recordings}.values())


@contextmanager
def _one_opencv_thread() -> Iterator[None]:
    """Our own threads already fill the cores. On frames this small, OpenCV's would spend much of their time waiting."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def _run(
    project: Project,
    plan: Plan,
    others: list[Recording],
    weights: Weights | None,
    jobs: int | None,
    scheduler: str | None,
) -> Result | None:
    """Take a recording through the stages. None if its samples are already those that the plan asks for."""
    entry, is_new = plan.entry, plan.entry.stage != "done"
    if not (plan.drive or plan.changes or is_new):
        return None
    if is_new and not entry.recording:
        if project.last_had_other_events(plan.wanted):  # before it was removed
            forget_planned_split(project, entry.name)
        project.save_entry(entry._replace(stage="started"))
    recording = _reusing_stored(project, plan)
    tuning = weights.tuning.overridden_by(recording.settings.detection) if weights else None
    try:
        if plan.drive:
            recording = store_events(project, recording, plan.drive, jobs)
            store_boxes(project, recording, plan.drive)
        # A generator: frames are made while the detector works on the pieces before.
        numbers = store_frames(project, recording, plan.drive, jobs)
        if weights and tuning and recording.run.detector and (plan.changes or is_new):
            numbers = detect_pieces(project, recording, numbers, weights, tuning, jobs, scheduler)
        total = len(project.event_pieces(recording).numbers())
        for _ in progress(numbers, recording.name, total=total, unit="s", unit_scale=PIECE_US / 1e6):
            pass
    except UnusableDrive:
        if is_new and not entry.recording:
            project.forget_entry(entry.name)
        project.discard_folders(recording.run.folders)
        raise
    recording = replace(recording, details=recording.details | {"gray_us": project.frame_pieces(recording).span_us()})

    if not (plan.changes or is_new):
        assert entry.recording
        mended = recording.run.folders != entry.recording.run.folders
        project.save_entry(entry._replace(recording=recording if mended else entry.recording))
        return None
    if is_new:
        project.save_entry(entry._replace(stage="stored", recording=recording))
    recording = replace(recording, details=recording.details | {"repeats_us": find_repeats(project, recording, others)})
    if tuning and recording.run.detector:
        scene = detected_scene(project, recording, tuning, jobs)
    else:
        scene = given_scene(stored_boxes(project, recording), recording, recording.settings)
    return Result(entry, recording, scene, _proposals(project, recording, scene, jobs))


def _reusing_stored(project: Project, plan: Plan) -> Recording:
    """The plan's recording, reading from the folders of the run before where those hold the same, and are whole."""
    before, recording, run = plan.entry.recording, plan.wanted, plan.wanted.run
    if before is None or plan.drive is None:
        return recording
    if not same_events(before, recording):
        return recording
    if project.is_whole(before.run.events_folder):
        run = replace(run, events_folder=before.run.events_folder)
    if before.run.frames_folder and same_frames(before.run, run) and project.is_whole(before.run.frames_folder):
        run = replace(run, frames_folder=before.run.frames_folder)
    return replace(before, source=recording.source, run=run)
