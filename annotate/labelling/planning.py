"""Settling what a call of `label` has to do: which settings and detector it uses, and which recordings need a run."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike
from typing import Any

import numpy as np
import xxhash

from annotate.detectors import Detector, Weights, find_weights
from annotate.labelling.ingest.drives import OpenDrive
from annotate.labelling.ingest.identity import fingerprint_of, identify
from annotate.labelling.ingest.storing import stored_boxes
from annotate.project import Project, Recording, Run
from annotate.project.store import SETTINGS_NAME, Entry
from annotate.settings import SIZE_LIMITS, Settings, read_settings, write_settings
from ncars_tools.boxes import sizes
from ncars_tools.errors import ModelError, ProjectError, SettingsError

logger = logging.getLogger(__name__)

_GRAY_OF_VERSION_1 = {"kind": "gray levels"}


@dataclass(frozen=True)
class Plan:
    """The run that a recording should have. `entry.recording` has the one it had before, if any.

    `changes` says in words how the two differ. Without a `drive`, the run works from what the project has stored.
    """

    entry: Entry
    wanted: Recording
    drive: OpenDrive | None
    changes: list[str]

    @property
    def is_redo(self) -> bool:
        return self.entry.stage == "done" and bool(self.changes)


def wanted_settings(project: Project, settings: Settings | None = None, **sampling: Any) -> Settings:
    """The given settings, else those of the project's file, with single `sampling` values changed."""
    path = project.folder / SETTINGS_NAME
    settings = settings or (read_settings(path) if path.exists() else project.settings)
    # Size limits did not grow with the sensor in version 1, and must not begin to in a project of that version.
    fixed = SIZE_LIMITS if project.fact("limits_do_not_scale") else settings.fixed_limits
    return replace(settings, sampling=replace(settings.sampling, **sampling), fixed_limits=fixed)


def wanted_weights(project: Project, name: str | PathLike[str] | Detector | None) -> Weights:
    """The named detector, else the one that the project has used so far, else the default."""
    recorded = project.fact("detector")
    if not recorded or (name and str(name) != recorded["name"]):
        return find_weights(name)
    try:
        return find_weights(recorded["name"], recorded["revision"])
    except ModelError as error:
        raise ModelError(f"{project.folder} was labelled with {recorded['name']}, and keeps to it. {error}") from error


def adopt(project: Project, settings: Settings, weights: Weights | None) -> None:
    """Record the settings and the detector as the project's own."""
    with project.transaction():
        project.record_settings(settings)
        if weights:
            project.record("detector", _identity(weights, settings))


def show_settings(project: Project) -> None:
    """Put the project's settings into its settings.toml. A file that says the same is left alone, with its comments."""
    path = project.folder / SETTINGS_NAME
    if not path.exists() or wanted_settings(project) != project.settings:
        write_settings(path, project.settings)


def plan_runs(
    project: Project, drives: Sequence[OpenDrive], settings: Settings, weights: Weights | None, redo: bool
) -> list[Plan]:
    """A plan for each of `drives` and each other recording of the project. Unless `redo`, a change is refused."""
    entries = {entry.name: entry for entry in project.entries()}
    given: dict[str, OpenDrive] = {}
    for drive in drives:
        entry = identify(drive.source, entries.values(), project.imports())
        if entry.name in given and _asked(given[entry.name]) != _asked(drive):
            raise SettingsError(
                f"{drive.source.path} is given twice, with another stretch, camera, boxes or frames. A project holds a "
                "recording once. Give it once, or save each part as a file of its own."
            )
        entries[entry.name], given[entry.name] = entry, drive
    _check_names(project, settings, list(entries))

    plans = []
    for name, entry in entries.items():
        if name in given:
            wanted = _from_file(entry, given[name], settings)
        elif entry.recording and entry.stage != "removed":
            wanted = entry.recording
        else:
            if entry.stage == "started":
                logger.warning("%s is unfinished. To finish it, label %s again.", name, entry.source)
            continue
        own = _own_settings(project, wanted, given.get(name), settings)
        wanted = _with_choices(wanted, entry.recording, own, weights)
        plans.append(Plan(entry, wanted, given.get(name), list(_changes(entry.recording, wanted))))

    if not redo and (changed := [plan for plan in plans if plan.is_redo]):
        changes = dict.fromkeys(change for plan in changed for change in plan.changes)
        replaced = any(
            plan.entry.recording and plan.entry.recording.fingerprint != plan.wanted.fingerprint for plan in changed
        )
        raise (ProjectError if replaced else SettingsError)(
            f"{project.folder} was labelled in another way: {'; '.join(changes)}. Put that back, or add --redo to "
            f"propose the samples again. Verdicts carry over.{' Give another drive another name.' * replaced}"
        )
    return plans


def _asked(drive: OpenDrive) -> tuple[object, ...]:
    return drive.reading, drive.boxes is not None and drive.boxes.tobytes(), drive.frames and drive.frames.files


def _check_names(project: Project, settings: Settings, names: list[str]) -> None:
    for dataset in project.imports().values():
        if lost := set(dataset.classes) & set(project.settings.labels) - set(settings.labels):
            raise SettingsError(
                f"{project.folder} holds the imported dataset {dataset.name}, so its class {min(lost)} must stay. "
                "Put it back, or take the dataset out with `ncars remove`."
            )
    for name in set(settings.recordings) - set(names):
        guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name, names, 1))
        logger.warning("[recordings.%s] in the settings has no effect: there is no such recording yet.%s", name, guess)


def _own_settings(project: Project, recording: Recording, drive: OpenDrive | None, settings: Settings) -> Settings:
    """The least sizes do not grow with the sensor past the user's own greatest, nor past all of the user's boxes."""
    plain = settings.for_recording(recording.name, recording.sensor_wh, growing=("max_width", "max_height"))
    try:
        grown = settings.for_recording(recording.name, recording.sensor_wh)
    except SettingsError:
        return plain
    if recording.run.boxes is None or grown == plain:
        return grown
    boxes = stored_boxes(project, recording) if drive is None or drive.boxes is None else drive.boxes
    of_a_class = np.isin(boxes["name"], [word for word in set(boxes["name"].tolist()) if settings.label_of(word)])
    least_wh = np.multiply((grown.protocol.min_width, grown.protocol.min_height), 1 - grown.protocol.near_miss)
    if not of_a_class.any() or (sizes(boxes["xyxy"][of_a_class]) >= least_wh).all(axis=1).any():
        return grown
    if drive:
        logger.info(
            "%s: every box is smaller than the %d x %d pixels that suit its sensor, so the least size stays %d x %d.",
            recording.name,
            *(getattr(each.protocol, key) for each in (grown, plain) for key in ("min_width", "min_height")),
        )
    return plain


def _from_file(entry: Entry, drive: OpenDrive, settings: Settings) -> Recording:
    """The recording as `drive` gives it. Bulk data is named by content, so a folder only ever holds one thing."""
    reading, fingerprint = _as_json(drive.reading), entry.fingerprint
    run = Run(settings, reading, f"events/{_key(fingerprint, reading)}")
    if entry.recording and _has_the_frames_of_version_1(entry.recording, drive):
        fingerprint = entry.recording.fingerprint
        run = replace(run, frame_source=_GRAY_OF_VERSION_1, frames_folder=f"frames/{_key(fingerprint, reading)}")
    elif drive.frames:
        described = drive.frames.describe() | (
            {"digest": fingerprint_of(drive.frames.files)} if drive.frames.files else {}
        )
        run = replace(
            run, frame_source=_as_json(described), frames_folder=f"frames/{_key(run.events_folder, described)}"
        )
    if drive.boxes is not None:
        digest = xxhash.xxh3_64_hexdigest(drive.boxes.tobytes())
        run = replace(run, boxes={"digest": digest, "folder": f"boxes/{digest}", "name": drive.boxes_name})
    return Recording(entry.name, entry.source, fingerprint, *drive.sensor_wh, run)


def _has_the_frames_of_version_1(before: Recording, drive: OpenDrive) -> bool:
    """Its fingerprint took in the events, the timestamps and the frames that were given, in that order."""
    if before.run.frame_source != _GRAY_OF_VERSION_1 or not drive.frames or drive.frames.kind != "recorded":
        return False
    files = drive.frames.files
    return bool(files) and fingerprint_of([drive.source.files[0], files[-1], *files[:-1]]) == before.fingerprint


def _with_choices(
    wanted: Recording, before: Recording | None, settings: Settings, weights: Weights | None
) -> Recording:
    run = replace(wanted.run, settings=settings, id=None)
    if run.boxes is None and weights:
        run = replace(run, detector=_identity(weights, settings))
        # The detector's saved answers do not depend on the score from which they are believed.
        way = (weights.sha256, vars(replace(settings.detection, sure_score=None)))
        run = replace(run, detections=_key(run.frames_folder, way))
        if before and before.run.detector and same_events(before, wanted) and same_frames(before.run, run):
            was = (before.run.detector["sha256"], vars(replace(before.settings.detection, sure_score=None)))
            run = replace(run, detections=before.run.detections) if was == way else run
    return replace(wanted, run=run)


def same_events(before: Recording, now: Recording) -> bool:
    return (before.fingerprint, before.run.reading) == (now.fingerprint, now.run.reading)


def same_frames(before: Run, now: Run) -> bool:
    """A run of version 1 says only that it had gray levels. They were the recording's own if its fingerprint holds."""
    own = now.frame_source in ({"kind": "exposures"}, {"kind": "recorded"})
    return before.frame_source == now.frame_source or (own and before.frame_source == _GRAY_OF_VERSION_1)


def _changes(before: Recording | None, now: Recording) -> Iterator[str]:
    if before is None:
        return
    if before.fingerprint != now.fingerprint:
        yield f"{now.source} has changed since it was labelled"
    elif before.run.reading["range_us"] != now.run.reading["range_us"]:
        yield f"{now.name} had another --from or --to"
    elif before.run.reading != now.run.reading:
        yield f"{now.name} was read with other options"
    if not same_frames(before.run, now.run):
        yield f"{now.name} had other frames, or another alignment"
    if (before.run.boxes or {}).get("digest") != (now.run.boxes or {}).get("digest"):
        yield f"{now.name} had other --boxes"
    was, detector = before.run.detector, now.run.detector
    if was and detector and was["sha256"] != detector["sha256"]:
        old, new = (f"{each['name']} ({each['sha256'][:8]})" for each in (was, detector))
        yield f"the detector was {old} and is now {new}"
    yield from before.settings.differences(now.settings)


def _identity(weights: Weights, settings: Settings) -> dict[str, Any]:
    sure_score = weights.tuning.overridden_by(settings.detection).sure_score
    return {"name": weights.name, "sha256": weights.sha256, "revision": weights.revision, "sure_score": sure_score}


def _as_json(value: dict[str, Any]) -> dict[str, Any]:
    """The value as the project will give it back, so that the two compare equal."""
    return json.loads(json.dumps(value))


def _key(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())
