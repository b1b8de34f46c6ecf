"""Flags: signs that a sample may be wrong, and so is worth an early look."""

from collections.abc import Callable
from functools import cache

from annotate.project.records import Sample
from annotate.project.store import Project
from ncars_tools.protocol import BACKGROUND

TOUCHED = "touches a new box"
DISAGREES = "classifier disagrees"
LOW_SCORE = "low score"
FLAGS = (
    TOUCHED,
    DISAGREES,
    "vehicle nearby",
    LOW_SCORE,
    "unsteady score",
    "stale gray",
    "few events",
    "hot pixels",
    "box off its events",
)


def sure_score(project: Project, recording: str, label: str | None) -> float:
    """The score from which a recording's detector counts as sure of a class."""
    detector = next((each.run.detector for each in project.recordings() if each.name == recording), None)
    return project.settings_of(recording).sure_score_of(label, (detector or {}).get("sure_score", 0.5))


def flagger(project: Project) -> Callable[[Sample], tuple[str, ...]]:
    """A function that gives the flags which a sample's own measures raise."""

    @cache
    def limits(name: str, label: str) -> tuple[float, float]:
        sure = sure_score(project, name, label)
        # Detectors' scores differ in scale, so "low" is the bottom quarter of the range that counts as sure.
        return sure + (1 - sure) / 4, 1.2 * project.settings_of(name).protocol_of(label).min_events

    def flags(sample: Sample) -> tuple[str, ...]:
        low_score, few_events = limits(sample.recording, sample.label)
        detected = sample.label != BACKGROUND and sample.score is not None
        raised = (
            sample.vehicle_gap is not None and sample.vehicle_gap < 4,
            detected and (sample.score or 0) < low_score,
            detected and (sample.score_spread or 0) > 0.15,
            (sample.stale or 0) > 0.5,
            sample.events < few_events,
            (sample.hot_share or 0) > 0.25,
            (sample.misfit or 0) > 0.7,
        )
        return tuple(flag for flag, holds in zip(FLAGS[2:], raised, strict=True) if holds) if any(raised) else ()

    return flags
