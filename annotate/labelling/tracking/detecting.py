"""The second stage: the detector looks at the frames that need it, here or on a cluster."""

import io
import logging
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np

from annotate.detectors import Detector, Found, Tuning, Weights, load_detector
from annotate.labelling.thresholds import Looks, Tracks
from annotate.project import Project, Recording
from annotate.project.pieces import StoredFrame
from annotate.scene import Objects, make_objects
from annotate.settings import FRAME_PERIOD_US, Settings
from ncars_tools.boxes import clip_boxes, iou, sizes
from ncars_tools.errors import ModelError
from ncars_tools.hardware import limit_threads
from ncars_tools.parallel import ordered_map

logger = logging.getLogger(__name__)

Detections = dict[int, Objects]  # by the time of each frame that the detector saw, in the sensor's pixels

_BATCH_FRAMES = 2  # larger batches no longer fit the processor's cache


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
    done, pieces = project.detected_pieces(recording.run.detections), project.frame_pieces(recording)
    work = ((number, [] if number in done else pieces.frames(number)) for number in numbers)
    # With the detector's own sure score, so that the user's can change without any new detection.
    detect = partial(_detect_piece, weights, tuning, weights.tuning.sure_score)
    for number, detections in ordered_map(detect, work, jobs=jobs, scheduler=scheduler):
        if number not in done:
            project.save_detections(recording.run.detections, number, _encode(detections))
        yield number


def saved_detections(project: Project, recording: Recording, number: int) -> Detections:
    """What the detector found in a piece."""
    with np.load(io.BytesIO(project.detections(recording.run.detections, number))) as arrays:
        times, values, names = arrays["t_us"], arrays["values"], arrays["names"]
        seen_us = arrays.get("seen_us", np.unique(times))  # version 1 did not list the frames
    found = make_objects(len(times), t_us=times, xyxy=values[:, :4], score=values[:, 4], name=names)
    return {t_us: found[times == t_us] for t_us in seen_us.tolist()}


def detect_frames(detector: Detector, frames: list[StoredFrame], tuning: Tuning, sure_score: float) -> Detections:
    """Look at every `stride`-th of some frames. With no stride, at a third of them and then where those disagree."""
    detections: Detections = {}

    def look(chosen: list[StoredFrame]) -> None:
        size = getattr(detector, "batch_frames", _BATCH_FRAMES)
        for first in range(0, len(chosen), size):
            detections.update(_detect(detector, chosen[first : first + size], len(detections), tuning))

    if tuning.stride:
        look(frames[:: tuning.stride])
        return detections
    # The piece before ended with a look, so this one's first frame can wait.
    regular, due_us = [], frames[0].t_us + FRAME_PERIOD_US
    for frame, following in pairwise(frames):
        if following.t_us > due_us:
            regular.append(frame)
            due_us = frame.t_us + Looks.interval_us
    look(regular := [*regular, frames[-1]])
    gaps = [
        (doubt(detections[a.t_us], detections[b.t_us], sure_score, a.sensor_wh[1]), between[-1])
        for a, b in pairwise(regular)
        if (between := [frame for frame in frames if a.t_us < frame.t_us < b.t_us])
    ]
    spare = max(ceil(round(Looks.most_share * len(frames), 6)) - len(regular), 0)
    look([frame for amount, frame in sorted(gaps, key=lambda gap: -gap[0])[:spare] if amount])
    return dict(sorted(detections.items()))


def doubt(before: Objects, after: Objects, sure_score: float, height: int) -> float:
    """How much two looks leave open: the summed score of the things that they do not both see surely in one place.

    Those are the things that appear, leave, move fast or are hard to make out.
    """
    total = 0.0
    for own, other in ((before, after), (after, before)):
        large = sizes(own["xyxy"]).min(axis=1) >= Looks.smallest_side * height
        own = own[large & (own["score"] >= Tracks.likely_share * sure_score)]
        agreed = (iou(own["xyxy"], other["xyxy"][other["score"] >= sure_score]) >= Looks.same_iou).any(axis=1)
        total += float(own["score"][~agreed | (own["score"] < sure_score)].sum())
    return total


def _names(weights: Weights, tuning: Tuning) -> list[str]:
    return list(load_detector(weights, tuning).names)


def _detect_piece(
    weights: Weights, tuning: Tuning, sure_score: float, piece: tuple[int, list[StoredFrame]]
) -> tuple[int, Detections]:
    number, changed = piece[0], [frame for frame in piece[1] if frame.changed]
    if not changed:
        return number, {}
    detector = load_detector(weights, tuning)
    with limit_threads(1):
        return number, detect_frames(detector, changed, tuning, sure_score)


def _detect(detector: Detector, frames: list[StoredFrame], count: int, tuning: Tuning) -> Iterator[tuple[int, Objects]]:
    """Every other look is in a mirror. The detector then errs in two ways, and pooling along a track cancels more."""
    mirrored = [(count + place) % 2 == 1 for place in range(len(frames))]
    pictures = [frame.picture()[:, :: -1 if flip else 1].copy() for frame, flip in zip(frames, mirrored, strict=True)]
    answers: list[Found] = detector(pictures, tuning.doubt_score)
    for frame, picture, flip, (xyxy, scores, names) in zip(frames, pictures, mirrored, answers, strict=True):
        xyxy = clip_boxes(xyxy * np.tile(np.divide(frame.sensor_wh, picture.shape[1::-1]), 2), frame.sensor_wh)
        if flip:
            xyxy[:, [0, 2]] = frame.sensor_wh[0] - xyxy[:, [2, 0]]
        words = [name.lower() for name in names]
        yield frame.t_us, make_objects(len(words), t_us=frame.t_us, xyxy=xyxy, score=scores, name=words)


def _encode(detections: Detections) -> bytes:
    found, content = np.concatenate([make_objects(0), *detections.values()]), io.BytesIO()
    columns = {
        "t_us": found["t_us"],
        "values": np.c_[found["xyxy"], found["score"]],
        "names": found["name"].astype(str),
    }
    np.savez_compressed(content, seen_us=np.array(list(detections), np.int64), **columns)
    return content.getvalue()
