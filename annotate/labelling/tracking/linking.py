"""Linking a detector's boxes into tracks, which also cover the frames that it missed or did not see."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from annotate.labelling.thresholds import Tracks
from annotate.labelling.tracking.motion import Motion
from annotate.labelling.tracking.smoothing import HISTORY_DTYPE, History, carry, smooth
from annotate.scene import Objects, Role, make_objects
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import Boxes, iou, sizes

# `trust` falls as the object's look changes between detections, and `strength` sums its recent scores.
_LIVE_DTYPE = np.dtype([("xyxy", float, 4), ("trust", float), ("missed", int), ("strength", float)])


class Step(NamedTuple):
    """A changed frame: the motion into it and back out of it (None after a break), and the detections in it.

    Those are None if the detector did not see the frame.
    """

    t_us: int
    motion: tuple[Motion, Motion] | None
    found: Objects | None


class Track(NamedTuple):
    """An object in consecutive changed frames, with its pooled score, and each frame's own score or 0."""

    objects: Objects
    detected: NDArray[np.float64]


@dataclass
class _OpenTrack:
    history: list[np.void]
    votes: Counter[str] = field(default_factory=Counter)


def link(a: Boxes, b: Boxes, worth: NDArray[np.float64] | float = 1.0) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of a box of `a` and one of `b` that overlap best, each box in at most one. `worth` weighs a pair."""
    overlaps = iou(a, b)
    overlaps = (overlaps >= Tracks.link_iou) * overlaps * worth
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    paired = overlaps[rows, columns] > 0
    return rows[paired], columns[paired]


def distinct(xyxy: Boxes, scores: NDArray[np.float64], same_iou: float = Tracks.same_iou) -> NDArray[np.bool_]:
    """Which boxes are not a second copy of one with a higher score."""
    return _suppress(iou(xyxy, xyxy) > same_iou, np.argsort(-scores, kind="stable"))


def merge_copies(found: Objects) -> Objects:
    """One detection for each thing. A detector that gives several divides its confidence among them."""
    if len(found) < 2:
        return found
    overlaps, scores = iou(found["xyxy"], found["xyxy"]), found["score"].astype(float)
    first = np.flatnonzero(_suppress(overlaps > Tracks.same_iou, np.argsort(-scores, kind="stable")))
    itself = np.arange(len(found)) == first[:, None]
    copies = (overlaps[first].argmax(axis=0) == np.arange(len(first))[:, None]) & (overlaps[first] > Tracks.same_iou)
    weights, merged = (copies | itself) * (scores**2 + 1e-9), found[first]
    merged["xyxy"] = weights @ found["xyxy"] / weights.sum(axis=1, keepdims=True)
    merged["score"] = 1 - np.prod(1 - np.where(itself, 1, Tracks.second_vote * copies) * scores, axis=1)
    return merged


def track_objects(steps: Iterable[Step], sensor_wh: tuple[int, int], birth_score: float) -> Iterator[Track]:
    """Yield each track as it ends. Only the last few frames' motion is held, however long the recording.

    A detection with the role HINT is a lookalike. It supports a track but cannot name it, and a track that other
    detections have not named with `birth_score` in all is dropped.
    """
    limits = np.array(sensor_wh * 2, float)
    tracks: list[_OpenTrack] = []
    live, nothing = np.empty(0, _LIVE_DTYPE), make_objects(0)
    recent: deque[Step] = deque(maxlen=Tracks.reach_frames + 1)

    def is_named(track: _OpenTrack) -> bool:
        return bool(track.votes) and track.votes.total() >= birth_score

    for step in steps:
        if step.motion is None:
            recent.clear()
        recent.append(step)
        rows, alive = _advance(live, step, limits)
        yield from (_finish(track, limits) for track in compress(tracks, ~alive) if is_named(track))
        tracks, live, rows = list(compress(tracks, alive)), live[alive], rows[alive]

        found = nothing if step.found is None else merge_copies(step.found)
        seen, scores = found["xyxy"].astype(float), found["score"].astype(float)
        # Strong tracks and confident detections pair first, or a stray track would steal from a good one.
        old, new = link(live["xyxy"], seen, np.outer(live["strength"], scores**2))
        rows["xyxy"][old], rows["score"][old] = seen[new], scores[new]
        gain = scores[new] / (scores[new] + live["trust"][old] / 2)
        live["xyxy"][old] += (seen[new] - live["xyxy"][old]) * gain[:, None]
        live["trust"][old], live["missed"][old] = 1, 0
        live["strength"][old] += scores[new] ** 2
        for track, row in zip(tracks, rows, strict=True):
            track.history.append(row)

        born = np.delete(np.arange(len(seen)), new)
        born = born[(scores[born] >= birth_score) & (scores[born] > 0)]
        if len(born):
            tracks += _trace_back(seen[born], scores[born], recent, limits)
        for place, detection in zip((*old, *range(len(live), len(tracks))), (*new, *born), strict=True):
            if found["role"][detection] != Role.HINT:
                tracks[place].votes[found["name"][detection]] += scores[detection]
        if len(born):
            live = np.append(live, np.array([(seen[i], 1, 0, scores[i] ** 2) for i in born], _LIVE_DTYPE))
    yield from (_finish(track, limits) for track in tracks if is_named(track))


def _advance(live: NDArray[np.void], step: Step, limits: Boxes) -> tuple[History, NDArray[np.bool_]]:
    """Move the live tracks into a frame. Returns the row that it adds to each history, and which tracks go on."""
    rows = np.zeros(len(live), HISTORY_DTYPE)
    if step.motion is None or not len(live):
        return rows, np.zeros(len(live), bool)
    boxes = live["xyxy"].copy()
    moves = step.motion[0].follow(boxes)
    rows["t_us"], rows["looked"] = step.t_us, step.found is not None
    rows["scale"], rows["shift"], rows["likeness"] = moves
    alive = _carried(boxes, moves.scale, moves.shift, limits) & distinct(boxes, live["strength"], Tracks.merged_iou)
    alive &= (live["trust"] > Tracks.lost_below) & (live["missed"] < Tracks.reach_frames)
    live["xyxy"] = boxes
    live["trust"] *= moves.likeness
    live["missed"] += 1
    live["strength"] *= Tracks.strength_memory
    return rows, alive


def _trace_back(seen: Boxes, scores: NDArray[np.float64], recent: deque[Step], limits: Boxes) -> list[_OpenTrack]:
    """Begin tracks for new objects, reaching back to where each came from: it was there before it was recognised."""
    rows = np.zeros((len(recent), len(seen)), HISTORY_DTYPE)
    rows["xyxy"][0], rows["score"][0] = seen, scores
    boxes, trust, lengths = seen.copy(), np.ones(len(seen)), np.zeros(len(seen), int)
    for back, step in zip(rows, reversed(recent), strict=True):
        back["t_us"], back["looked"] = step.t_us, step.found is not None
        lengths += trust > Tracks.lost_below
        if step.motion is None or not (trust > Tracks.lost_below).any():
            break
        scale, shift, likeness = step.motion[1].follow(boxes)
        back["scale"], back["shift"], back["likeness"] = 1 / scale, -shift / scale, likeness
        trust *= likeness * _carried(boxes, scale, shift, limits)
    return [_OpenTrack(list(rows[length - 1 :: -1, place])) for place, length in enumerate(lengths)]


def _finish(track: _OpenTrack, limits: Boxes) -> Track:
    history = np.frombuffer(bytearray(b"".join(map(np.void.tobytes, track.history))), HISTORY_DTYPE)
    # Where looks are rare, each must count for more, or no track of a slow video could become sure.
    step_us = np.median(np.diff(history["t_us"])) if len(history) > 1 else FRAME_PERIOD_US
    xyxy, pooled = smooth(history, limits, step_us / FRAME_PERIOD_US / history["looked"].mean())
    detected = history["score"]
    known = {"name": track.votes.most_common(1)[0][0], "score_spread": detected[detected > 0].std()}
    return Track(make_objects(len(history), t_us=history["t_us"], xyxy=xyxy, score=pooled, **known), detected)


def _carried(boxes: Boxes, scale: Boxes, shift: Boxes, limits: Boxes) -> NDArray[np.bool_]:
    """Move the boxes in place, and tell which are still on the sensor."""
    _carry_all(boxes, scale, shift, limits)
    return sizes(boxes).min(axis=1) >= Tracks.smallest_side


@njit(cache=True, nogil=True)
def _carry_all(boxes: Boxes, scale: Boxes, shift: Boxes, limits: Boxes) -> None:
    for i in range(len(boxes)):
        carry(boxes[i], scale[i], shift[i], limits)


@njit(cache=True, nogil=True)
def _suppress(same: NDArray[np.bool_], best_first: NDArray[np.intp]) -> NDArray[np.bool_]:
    kept = np.zeros(len(same), np.bool_)
    for i in best_first:
        kept[i] = not (same[i] & kept).any()
    return kept
