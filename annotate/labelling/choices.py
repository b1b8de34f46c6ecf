"""Settling which settings and which detector a run uses. A project's proposals all come from the same ones."""

from dataclasses import replace
from os import PathLike
from typing import Any

from annotate.detectors import Weights, find_weights
from annotate.labelling.ingest.admitting import withdraw_proposals
from annotate.project import Project
from annotate.project.store import SETTINGS_NAME
from annotate.settings import Settings, read_settings, write_settings
from ncars_tools.errors import ModelError, SettingsError


def wanted_settings(project: Project, settings: Settings | None, sampling: dict[str, Any]) -> Settings:
    """The given settings, else those of the project's file, with single `sampling` values changed."""
    path = project.folder / SETTINGS_NAME
    settings = settings or (read_settings(path) if path.exists() else project.settings)
    return replace(settings, sampling=replace(settings.sampling, **sampling))


def wanted_weights(project: Project, name: str | PathLike[str] | None) -> Weights:
    """The named detector, else the one that the project has used so far, else the default."""
    recorded = project.fact("detector")
    if not recorded or (name and str(name) != recorded["name"]):
        return find_weights(name)
    try:
        return find_weights(recorded["name"], recorded["revision"])
    except ModelError as error:
        raise ModelError(f"{project.folder} was labelled with {recorded['name']}, and keeps to it. {error}") from error


def adopt(project: Project, settings: Settings, weights: Weights | None, redo: bool) -> None:
    """Record the settings and the detector. If earlier work used others, refuse, or with `redo` withdraw that work."""
    changes, recorded = project.settings.differences(settings), project.fact("detector")
    new_weights = weights and recorded and weights.sha256 != recorded["sha256"]
    if weights and new_weights:
        before, after = f"{recorded['name']} ({recorded['sha256'][:8]})", f"{weights.name} ({weights.sha256[:8]})"
        changes.append(f"the detector was {before} and is now {after}")
    recordings = project.recordings()
    if any(each.kind == "dataset" for each in recordings) and not set(project.settings.labels) <= set(settings.labels):
        raise SettingsError(f"{project.folder} holds an imported dataset whose classes must stay. Use a new project.")
    drives = [each for each in recordings if each.kind == "drive"]
    if changes and drives and not redo:
        raise SettingsError(
            f"{project.folder} was labelled with other settings: {'; '.join(changes)}. "
            "Put them back, add --redo to propose all its samples again, or use a new project."
        )
    # The sure score is the one setting of the detector that its saved answers do not depend on.
    was, now = (replace(each.detection, sure_score=None) for each in (project.settings, settings))
    with project.transaction():
        for recording in drives if changes else []:
            withdraw_proposals(project, recording, detections=bool(new_weights) or was != now)
        project.record_settings(settings)
        if weights:
            sure_score = weights.tuning.overridden_by(settings.detection).sure_score
            identity = {"name": weights.name, "sha256": weights.sha256, "revision": weights.revision}
            project.record("detector", identity | {"sure_score": sure_score})
    path = project.folder / SETTINGS_NAME
    # A file that already says the same is left alone, with the user's comments.
    if not path.exists() or read_settings(path) != settings:
        write_settings(path, settings)
