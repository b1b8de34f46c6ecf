"""The third stage: a recording's detections become its scene."""

from collections.abc import Iterator
from functools import cache
from itertools import compress

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.detectors import Found, Tuning
from annotate.labelling.tracking.detecting import NOTHING, saved_detections
from annotate.labelling.tracking.linking import Step, distinct, track_objects
from annotate.labelling.tracking.motion import motions
from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US
from annotate.scene import Objects, Role, Scene, by_instant, make_objects, role_of
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import Boxes, areas, clip_boxes, intersections
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

_LONGEST_STEP_US = 3 * FRAME_PERIOD_US
_CAR_WORDS = ("car", "cars", "van")
_CAR_RATIO = 1.5  # width to height of a car seen from a corner, as one parked behind another is
# Shares of the sure score.
_CERTAIN_SHARE = 1.15
_LIKELY_SHARE = 0.7
_HELD_SHARE = 0.4


def detected_scene(project: Project, recording: Recording, tuning: Tuning, jobs: int | None) -> Scene:
    """Track the saved detections, and judge each track in each frame."""
    role = cache(lambda name: role_of(name, recording.settings))
    pieces = project.frame_pieces(recording)

    def read_piece(detected: tuple[int, dict[int, Found]]) -> tuple[list[Step], Objects, list[tuple[int, bool]]]:
        number, found = detected
        frames, earlier = pieces.frames(number), pieces.frames(number - 1)[-1:]
        moving = [(a, b) for a, b in zip(earlier + frames, frames[not earlier :], strict=False) if b.changed]
        flows = motions([frame.image() for frame in (*(a for a, _ in moving[:1]), *(b for _, b in moving))])
        flow_at = {
            b.t_us: flow for (a, b), flow in zip(moving, flows, strict=True) if b.t_us - a.t_us <= _LONGEST_STEP_US
        }
        steps, loose = [], [make_objects(0)]
        for frame in (frame for frame in frames if frame.changed):
            xyxy, scores, names = found.get(frame.t_us, NOTHING)
            roles = np.array([role(name) for name in names], object)
            tracked, other = roles == Role.SURE, (roles == Role.OTHER) & (scores >= _LIKELY_SHARE * tuning.sure_score)
            steps.append(
                Step(
                    frame.t_us,
                    flow_at.get(frame.t_us),
                    Found(xyxy[tracked], scores[tracked], [*compress(names, tracked)]),
                )
            )
            rows = make_objects(len(names), t_us=frame.t_us, xyxy=xyxy, score=scores, name="")
            rows["role"] = np.where(other, Role.OTHER, Role.HINT)
            loose.append(rows[tracked | other | (roles == Role.HINT)])
        return steps, np.concatenate(loose), [(frame.t_us, frame.changed) for frame in frames]

    parts, instants = [make_objects(0)], []

    def steps() -> Iterator[Step]:
        numbers = pieces.numbers()
        # Loaded on this thread: in Python 3.11, np.load can fail on two at once.
        detected = ((number, saved_detections(project, recording, number)) for number in numbers)
        read = ordered_map(read_piece, detected, jobs=jobs)
        for piece_steps, loose, frames in progress(
            read, "Tracking", total=len(numbers), unit="s", unit_scale=PIECE_US / 1e6
        ):
            parts.append(loose)
            instants.extend(frames)
            yield from piece_steps

    for number, track in enumerate(track_objects(steps(), recording.sensor_wh, tuning)):
        sure_score = recording.settings.sure_score_of(recording.settings.label_of(track.name), tuning.sure_score)
        roles = np.where(sure_frames(track.scores, sure_score), Role.SURE, Role.DOUBTFUL)
        known = {"t_us": track.t_us, "xyxy": track.xyxy, "score": track.scores, "score_spread": track.score_spread}
        rows = make_objects(len(roles), name=track.name, role=roles, track=number, **known)
        parts.append(rows[track.scores >= tuning.doubt_score])
    objects = np.concatenate(parts)
    parts.clear()
    objects = objects[np.argsort(objects["t_us"], kind="stable")]
    for frame in by_instant(objects):
        _settle(frame, tuning, recording.sensor_wh)
    for mask in recording.settings.sampling.masks:
        masked = intersections(objects["xyxy"], mask)[:, 0] > areas(objects["xyxy"]) / 2
        objects["role"][masked] = Role.HINT
    return _repeat_where_unchanged(objects, instants)


def sure_frames(scores: NDArray[np.float64], sure_score: float) -> NDArray[np.bool_]:
    """Where a track is sure. One that is certain at some point stays sure, both ways, until its score all but fades."""
    held = scores >= _HELD_SHARE * sure_score
    stretch = np.cumsum(~held)
    return (scores >= sure_score) | (held & np.isin(stretch, stretch[scores >= _CERTAIN_SHARE * sure_score]))


def _settle(frame: Objects, tuning: Tuning, sensor_wh: tuple[int, int]) -> None:
    """Let one track stand for each object in a frame, and give half-hidden cars their whole box."""
    tracked = np.flatnonzero(frame["role"] <= Role.DOUBTFUL)
    first = distinct(frame["xyxy"][tracked], (frame["score"].astype(float) - frame["role"])[tracked])
    frame["role"][tracked[~first]] = Role.HINT
    solid = tracked[
        first & ((frame["score"] >= _LIKELY_SHARE * tuning.sure_score) | (frame["role"] == Role.SURE))[tracked]
    ]
    is_car = np.array([name in _CAR_WORDS for name in frame["name"][solid]], bool)
    frame["xyxy"][solid] = clip_boxes(complete_hidden(frame["xyxy"][solid].astype(float), is_car), sensor_wh)


@njit(cache=True, nogil=True)
def complete_hidden(boxes: Boxes, is_car: NDArray[np.bool_]) -> Boxes:
    """Widen the box of a car that goes on behind a nearer vehicle. Detectors draw only the part that shows.

    A vehicle is nearer if it stands lower in the picture. A car hidden on both sides, or on neither, is left alone.
    """
    whole = boxes.copy()
    for i in np.flatnonzero(is_car):
        x0, y0, x1, y1 = boxes[i]
        width, height = x1 - x0, y1 - y0
        missing = min(_CAR_RATIO * height, 2 * width) - width
        left = right = False
        for near in boxes:
            if near[3] > y1 + 0.05 * height and near[1] < y0 + 0.5 * height:
                right |= x0 < near[0] < x1 + 0.1 * width and near[2] > x1 + 0.3 * width
                left |= x0 - 0.1 * width < near[2] < x1 and near[0] < x0 - 0.3 * width
        if missing > 0 and left != right:
            whole[i, 0], whole[i, 2] = x0 - missing * left, x1 + missing * right
    return whole


def _repeat_where_unchanged(objects: Objects, instants: list[tuple[int, bool]]) -> Scene:
    times, changed = np.array(instants, np.int64).reshape(-1, 2).T
    shown_us = np.maximum.accumulate(np.where(changed, times, np.iinfo(np.int64).min))
    starts, ends = (np.searchsorted(objects["t_us"], shown_us, side) for side in ("left", "right"))
    counts = ends - starts
    repeated = objects[np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)]
    repeated["t_us"] = np.repeat(times, counts)
    return Scene(times, repeated)
