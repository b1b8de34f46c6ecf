"""The reasons to look at a sample early."""

from collections.abc import Callable
from functools import cache

from annotate.project.records import Sample
from annotate.project.store import Project
from ncars_tools.protocol import BACKGROUND

TOUCHED = "touches a new box"
DISAGREES = "classifier disagrees"
REASONS = (
    TOUCHED,
    DISAGREES,
    "vehicle nearby",
    "low score",
    "unsteady score",
    "stale gray",
    "few events",
    "hot pixels",
)


def hint_flagger(project: Project) -> Callable[[Sample], tuple[str, ...]]:
    """A function that gives the reasons which a sample's own hints raise."""

    @cache
    def limits(name: str, label: str) -> tuple[float, float]:
        settings = project.settings_of(name)
        detector = next((each.run.detector for each in project.recordings() if each.name == name), None)
        sure_score = settings.sure_score_of(label, (detector or {}).get("sure_score", 0.5))
        # Detectors' scores differ in scale, so "low" is the bottom quarter of the range that counts as sure.
        return sure_score + (1 - sure_score) / 4, 1.2 * settings.protocol_of(label).min_events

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
        )
        return tuple(reason for reason, holds in zip(REASONS[2:], raised, strict=True) if holds) if any(raised) else ()

    return flags
