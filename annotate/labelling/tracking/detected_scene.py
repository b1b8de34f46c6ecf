"""The third stage: a recording's detections become its scene."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.detectors import Tuning
from annotate.labelling.thresholds import Reconstructions, Tracks
from annotate.labelling.tracking.detecting import Detections, saved_detections
from annotate.labelling.tracking.linking import Step, Track, distinct, track_objects
from annotate.labelling.tracking.motion import motions
from annotate.labelling.tracking.parallax import settle_on_events
from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US, StoredFrame
from annotate.scene import Objects, Role, Scene, by_instant, make_objects, role_of
from ncars_tools.boxes import Boxes, areas, clip_boxes, intersections
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

FRAME_DTYPE = np.dtype([("t_us", np.int64), ("taken_us", np.int64), ("changed", bool)])

_CAR_WORDS = ("car", "cars", "van")  # the things whose shape `complete_hidden` knows


def detected_scene(project: Project, recording: Recording, tuning: Tuning, jobs: int | None) -> Scene:
    """Track the saved detections, and judge each track in each frame."""
    settings, pieces = recording.settings, project.frame_pieces(recording)
    role = cache(lambda name: role_of(name, settings))
    is_reconstructed = (recording.run.frame_source or {}).get("kind") == "reconstruction"

    def read_piece(detected: tuple[int, Detections]) -> tuple[list[Step], list[Objects], list[StoredFrame]]:
        number, detections = detected
        tracked, loose, frames = {}, [], pieces.frames(number)
        for t_us, found in detections.items():
            roles = np.array([role(name) for name in found["name"]], object)
            found["role"] = np.where(roles == Role.SURE, Role.SURE, Role.HINT)
            tracked[t_us] = found[roles == Role.SURE]
            if is_reconstructed:
                image = next(frame for frame in frames if frame.t_us == t_us).image()
                tracked[t_us] = on_reconstruction(found[roles != Role.OTHER], image, tuning.sure_score)
            found["role"] = np.where(roles == Role.OTHER, Role.OTHER, Role.HINT)
            # Backgrounds avoid any trace of a vehicle, and what has no role where it is likely.
            likely = found["score"] >= Tracks.likely_share * tuning.sure_score
            loose.append(found[(roles == Role.SURE) | (roles == Role.HINT) | likely])
        return _steps(pieces.frames(number - 1)[-1:], frames, tracked), loose, frames

    parts, times = [make_objects(0)], list[tuple[int, int, bool]]()

    def steps() -> Iterator[Step]:
        numbers = pieces.numbers()
        # Loaded on this thread: in Python 3.11, np.load can fail on two at once.
        detected = ((number, saved_detections(project, recording, number)) for number in numbers)
        read = ordered_map(read_piece, detected, jobs=jobs)
        bar = progress(read, "Tracking", total=len(numbers), unit="s", unit_scale=PIECE_US / 1e6)
        for piece_steps, loose, frames in bar:
            parts.extend(loose)
            times.extend((frame.t_us, frame.taken_us, frame.changed) for frame in frames)
            yield from piece_steps

    lowest = min([tuning.sure_score, *settings.class_scores.values()])
    for number, track in enumerate(track_objects(steps(), recording.sensor_wh, Tracks.birth_share * lowest)):
        rows = track.objects
        sure = sure_frames(track, settings.sure_score_of(settings.label_of(rows["name"][0]), tuning.sure_score))
        rows["role"], rows["track"] = np.where(sure, Role.SURE, Role.DOUBTFUL), number
        parts.append(rows[rows["score"] >= tuning.doubt_score])
    objects = np.concatenate(parts)
    parts.clear()
    objects = objects[np.argsort(objects["t_us"], kind="stable")]
    settle_on_events(project, recording, objects, jobs)
    for frame in by_instant(objects):
        _settle(frame, tuning, recording.sensor_wh)
    for mask in settings.sampling.masks:
        objects["role"][intersections(objects["xyxy"], mask)[:, 0] > areas(objects["xyxy"]) / 2] = Role.HINT
    return at_instants(objects, np.array(times, FRAME_DTYPE), recording.sensor_wh)


def on_reconstruction(found: Objects, image: NDArray[np.uint8], sure_score: float) -> Objects:
    """The detections to track in a reconstructed frame, with scores that mean what they do on real gray levels.

    Before a fixed camera only what moves is drawn. On that blank ground a detector seldom sees a car that is not
    there, but doubts those that are, or calls them boats and kites. Such words therefore support the tracks that
    others name. In a full picture it is the other way: the detector takes half-drawn things for cars.
    """
    flat = (abs(image[::4, ::4] - np.median(image[::4, ::4])) < Reconstructions.blank_levels).mean()
    power = Reconstructions.blank_power if flat > Reconstructions.blank_share else Reconstructions.full_power
    found = found[(found["role"] == Role.SURE) | (found["score"] >= Tracks.likely_share * sure_score)]
    found["score"] **= power
    return found


def _steps(earlier: Sequence[StoredFrame], frames: Sequence[StoredFrame], tracked: Detections) -> list[Step]:
    """A step for each changed frame. `earlier` holds the frame before them, if there is one."""
    pairs = zip(chain(earlier, frames), frames[not earlier :], strict=False)
    moving = [(a, b) for a, b in pairs if b.changed]
    flows = motions([frame.image() for frame in (*(a for a, _ in moving[:1]), *(b for _, b in moving))])
    followed = zip(moving, flows, strict=True)
    flow_at = {b.t_us: flow for (a, b), flow in followed if b.t_us - a.t_us <= Tracks.longest_step_us}
    return [Step(frame.t_us, flow_at.get(frame.t_us), tracked.get(frame.t_us)) for frame in frames if frame.changed]


def sure_frames(track: Track, sure_score: float) -> NDArray[np.bool_]:
    """Where a track is sure. One that is certain at some point stays sure, both ways, until its score all but fades."""
    scores = track.objects["score"]
    held = scores >= Tracks.held_share * sure_score
    stretch = np.cumsum(~held)
    emphatic = held & (track.detected > sure_score + Tracks.emphatic_share * (1 - sure_score))
    repeated = np.bincount(stretch, emphatic)[stretch] >= Tracks.emphatic_count
    certain = scores >= np.where(repeated, Tracks.near_share, Tracks.certain_share) * sure_score
    return (scores >= sure_score) | (held & np.isin(stretch, stretch[certain]))


def _settle(frame: Objects, tuning: Tuning, sensor_wh: tuple[int, int]) -> None:
    """Let one track stand for each object in a frame, and give half-hidden cars their whole box."""
    tracked = np.flatnonzero(frame["role"] <= Role.DOUBTFUL)
    first = distinct(frame["xyxy"][tracked], (frame["score"].astype(float) - frame["role"])[tracked])
    frame["role"][tracked[~first]] = Role.HINT
    likely = (frame["score"] >= Tracks.likely_share * tuning.sure_score) | (frame["role"] == Role.SURE)
    solid = tracked[first & likely[tracked]]
    is_car = np.array([name in _CAR_WORDS for name in frame["name"][solid]], bool)
    whole = complete_hidden(frame["xyxy"][solid].astype(float), is_car, Tracks.car_ratio)
    frame["xyxy"][solid] = clip_boxes(whole, sensor_wh)


@njit(cache=True, nogil=True)
def complete_hidden(boxes: Boxes, is_car: NDArray[np.bool_], ratio: float) -> Boxes:
    """Widen the box of a car that goes on behind a nearer vehicle to `ratio`. Detectors draw only the part that shows.

    A vehicle is nearer if it stands lower in the picture. A car hidden on both sides, or on neither, is left alone.
    """
    whole = boxes.copy()
    for i in np.flatnonzero(is_car):
        x0, y0, x1, y1 = boxes[i]
        width, height = x1 - x0, y1 - y0
        missing = min(ratio * height, 2 * width) - width
        left = right = False
        for near_x0, near_y0, near_x1, near_y1 in boxes:
            if near_y1 > y1 + 0.05 * height and near_y0 < y0 + 0.5 * height:
                right |= x0 < near_x0 < x1 + 0.1 * width and near_x1 > x1 + 0.3 * width
                left |= x0 - 0.1 * width < near_x1 < x1 and near_x0 < x0 - 0.3 * width
        if missing > 0 and left != right:
            whole[i, 0], whole[i, 2] = x0 - missing * left, x1 + missing * right
    return whole


def at_instants(objects: Objects, frames: NDArray[np.void], sensor_wh: tuple[int, int]) -> Scene:
    """The scene at the instant of each frame, from the time-sorted `objects` of the changed ones.

    A picture is seldom taken at the very instant, so each box moves on at its track's pace. An unchanged frame repeats
    the objects of the one before.
    """
    times = np.ascontiguousarray(frames["t_us"])
    if np.any(frames["taken_us"] != times):
        taken_us = frames["taken_us"][np.searchsorted(times, objects["t_us"])]
        order = np.argsort(objects["track"], kind="stable")
        tracks, boxes, taken_us = objects["track"][order], objects["xyxy"][order], taken_us[order]
        linked = (np.diff(tracks) == 0) & (tracks[1:] >= 0)
        paces = np.diff(boxes, axis=0) / np.maximum(np.diff(taken_us), 1)[:, None]
        # The step on the instant's side of the picture, or at a track's end the other one.
        before, after = np.arange(len(order)) - 1, np.arange(len(order))
        linked, paces = np.append(linked, False), np.vstack([paces * linked[:, None], np.zeros(4)])
        ahead_us = objects["t_us"][order] - taken_us
        step = np.where(np.where(ahead_us > 0, linked[after], ~linked[before]), after, before)
        objects["xyxy"][order] = clip_boxes(boxes + paces[step] * ahead_us[:, None], sensor_wh)
    shown_us = np.maximum.accumulate(np.where(frames["changed"], times, np.iinfo(np.int64).min))
    starts, ends = (np.searchsorted(objects["t_us"], shown_us, side) for side in ("left", "right"))
    counts = ends - starts
    repeated = objects[np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)]
    repeated["t_us"] = np.repeat(times, counts)
    return Scene(times, repeated)
