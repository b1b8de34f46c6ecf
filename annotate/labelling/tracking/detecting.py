"""The second stage: the detector looks at the frames that changed, here or on a cluster."""

import io
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from annotate.detectors import Found, Tuning, Weights, load_detector
from annotate.project import Project, Recording
from annotate.project.pieces import StoredFrame
from annotate.settings import Settings
from ncars_tools.errors import ModelError
from ncars_tools.parallel import ordered_map

logger = logging.getLogger(__name__)

_BATCH_FRAMES = 2  # larger batches no longer fit the processor's cache

NOTHING = Found(np.empty((0, 4)), np.empty(0), [])


@dataclass(frozen=True)
class _Batch:
    piece: int
    frames: list[StoredFrame]


def check_detector(weights: Weights, settings: Settings, scheduler: str | None) -> None:
    """Load the detector where it will run, and refuse one that could never give a sample."""
    logger.info("Loading the detector %s.", weights.name)
    tuning = weights.tuning.overridden_by(settings.detection)
    (names,) = ordered_map(partial(_names, weights), [tuning], scheduler=scheduler)
    if unknown := set(settings.classes) - {settings.label_of(name) for name in names}:
        raise ModelError(
            f"{weights.name} has no word for the class {min(unknown)}. "
            f"Its words are {', '.join(dict.fromkeys(names))}. "
            "Name the right ones under [classes] in the project's settings.toml."
        )


def detect_pieces(
    project: Project,
    recording: Recording,
    numbers: Iterable[int],
    weights: Weights,
    tuning: Tuning,
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[int]:
    """Run the detector on each piece that it has not yet seen, save its answers, and yield the piece's number."""
    done = project.detected_pieces(recording.run.detections)

    def batches() -> Iterator[_Batch]:
        for number in numbers:
            frames = [] if number in done else project.frame_pieces(recording).frames(number)
            frames = [frame for frame in frames if frame.changed][:: tuning.stride]
            for first in range(0, max(len(frames), 1), _BATCH_FRAMES):
                yield _Batch(number, frames[first : first + _BATCH_FRAMES])

    answers = ordered_map(partial(_detect, weights, tuning), batches(), jobs=jobs, scheduler=scheduler)
    for number, parts in groupby(answers, key=lambda answer: answer[0]):
        found = {t_us: objects for _, part in parts for t_us, objects in part.items()}
        if number not in done:
            project.save_detections(recording.run.detections, number, _encode(found))
        yield number


def saved_detections(project: Project, recording: Recording, number: int) -> dict[int, Found]:
    """What the detector found in a piece, by the frame's time."""
    with np.load(io.BytesIO(project.detections(recording.run.detections, number))) as arrays:
        times, values, names = arrays["t_us"], arrays["values"].astype(float), arrays["names"]
    masks = {int(t_us): times == t_us for t_us in np.unique(times)}
    return {t_us: Found(values[mask, :4], values[mask, 4], names[mask].tolist()) for t_us, mask in masks.items()}


def _encode(found: dict[int, Found]) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(
        content,
        t_us=np.array([t_us for t_us, objects in found.items() for _ in objects.names], np.int64),
        values=np.vstack([np.c_[objects.xyxy, objects.scores] for objects in (NOTHING, *found.values())], dtype="f4"),
        names=np.array([name.lower() for objects in found.values() for name in objects.names], str),
    )
    return content.getvalue()


def _names(weights: Weights, tuning: Tuning) -> list[str]:
    return list(load_detector(weights, tuning).names)


def _detect(weights: Weights, tuning: Tuning, batch: _Batch) -> tuple[int, dict[int, Found]]:
    if not batch.frames:
        return batch.piece, {}
    from ncars_tools.hardware import limit_threads

    # Every other frame is mirrored. The detector then errs in two ways, and pooling along a track cancels more.
    images = [np.ascontiguousarray(frame.image()[:, :: (-1) ** place]) for place, frame in enumerate(batch.frames)]
    with limit_threads(1):
        found = load_detector(weights, tuning)(images, tuning.doubt_score)
    for objects in found[1::2]:
        objects.xyxy[:, [0, 2]] = images[0].shape[1] - objects.xyxy[:, [2, 0]]
    return batch.piece, {frame.t_us: objects for frame, objects in zip(batch.frames, found, strict=True)}
