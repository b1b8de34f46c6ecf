"""Linking a detector's boxes into tracks, which also cover the frames where it missed."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from annotate.detectors import Found, Tuning
from annotate.labelling.tracking.motion import Motion
from annotate.labelling.tracking.smoothing import carry, smooth
from ncars_tools.boxes import Boxes, clip_boxes, iou

_LINK_IOU = 0.35
_SAME_OBJECT_IOU = 0.5
_MERGED_IOU = 0.6
_REACH_FRAMES = 15
_LOST_BELOW = 0.1  # product of the likenesses since the last detection
_SMALLEST_SIDE = 3
_BIRTH_SHARE = 0.5  # of the sure score; weaker detections only continue tracks
_STRENGTH_MEMORY = 0.7
_LIVE_DTYPE = np.dtype([("xyxy", float, 4), ("trust", float), ("missed", int), ("strength", float)])


@dataclass(frozen=True)
class Step:
    """A changed frame: the motion into it and back out of it (None after a break), and what the detector found."""

    t_us: int
    motion: tuple[Motion, Motion] | None
    found: Found


@dataclass(frozen=True)
class Track:
    """An object's box and pooled score in consecutive changed frames, and the detector's commonest word for it."""

    name: str
    t_us: NDArray[np.int64]
    xyxy: Boxes
    scores: NDArray[np.float64]
    score_spread: float


@dataclass
class _Trail:
    """A track being followed. A row is the time, the detection (box, score) and the move from the row before."""

    rows: list[NDArray[np.float64]]
    votes: Counter[str] = field(default_factory=Counter)


_TIME, _SEEN, _SCORE, _SCALE, _SHIFT, _LIKENESS, _COLUMNS = 0, slice(1, 5), 5, slice(6, 10), slice(10, 14), 14, 15


def link(a: Boxes, b: Boxes, worth: NDArray[np.float64] | float = 1.0) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of a box of `a` and one of `b` that overlap best, each box in at most one. `worth` weighs a pair."""
    overlaps = iou(a, b)
    overlaps = (overlaps >= _LINK_IOU) * overlaps * worth
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    paired = overlaps[rows, columns] > 0
    return rows[paired], columns[paired]


def distinct(xyxy: Boxes, scores: NDArray[np.float64], same_iou: float = _SAME_OBJECT_IOU) -> NDArray[np.bool_]:
    """Which boxes are not a second copy of one with a higher score."""
    return _suppress(iou(xyxy, xyxy) > same_iou, np.argsort(-scores, kind="stable"))


def track_objects(steps: Iterable[Step], sensor_wh: tuple[int, int], tuning: Tuning) -> Iterator[Track]:
    """Yield each track as it ends. Only the last few frames' motion is held, however long the recording."""
    limits = np.array(sensor_wh * 2, float)
    trails: list[_Trail] = []
    live = np.empty(0, _LIVE_DTYPE)
    history: deque[Step] = deque(maxlen=_REACH_FRAMES + 1)
    for step in steps:
        if step.motion is None:
            history.clear()
        history.append(step)
        rows, alive = _advance(live, step, limits)
        yield from (_finish(trail, limits, tuning.stride) for trail in compress(trails, ~alive))
        trails, live, rows = list(compress(trails, alive)), live[alive], rows[alive]

        seen = clip_boxes(step.found.xyxy, sensor_wh)
        kept = np.flatnonzero(distinct(seen, step.found.scores))
        seen, scores = seen[kept], step.found.scores[kept]
        # Strong tracks and confident detections pair first, or a stray track would steal from a good one.
        old, new = link(live["xyxy"], seen, np.outer(live["strength"], scores**2))
        rows[old, _SEEN], rows[old, _SCORE] = seen[new], scores[new]
        gain = scores[new] / (scores[new] + live["trust"][old] / 2)
        live["xyxy"][old] += (seen[new] - live["xyxy"][old]) * gain[:, None]
        live["trust"][old], live["missed"][old] = 1, 0
        live["strength"][old] += scores[new] ** 2
        for trail, row in zip(trails, rows, strict=True):
            trail.rows.append(row)

        born = np.delete(np.arange(len(seen)), new)
        born = born[scores[born] >= _BIRTH_SHARE * tuning.sure_score]
        if len(born):
            trails += _trace_back(seen[born], scores[born], history, limits)
        for place, detection in zip((*old, *range(len(live), len(trails))), (*new, *born), strict=True):
            trails[place].votes[step.found.names[kept[detection]]] += scores[detection]
        if len(born):
            live = np.append(live, np.array([(seen[i], 1, 0, scores[i] ** 2) for i in born], _LIVE_DTYPE))
    yield from (_finish(trail, limits, tuning.stride) for trail in trails)


def _advance(live: NDArray[np.void], step: Step, limits: Boxes) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Move the live tracks into a frame. Returns the row that it adds to each trail, and which tracks go on."""
    rows = np.zeros((len(live), _COLUMNS))
    if step.motion is None or not len(live):
        return rows, np.zeros(len(live), bool)
    boxes = live["xyxy"].copy()
    moves = step.motion[0].follow(boxes)
    rows[:, _TIME], rows[:, _SCALE], rows[:, _SHIFT], rows[:, _LIKENESS] = step.t_us, *moves
    alive = _carry_all(boxes, moves.scale, moves.shift, limits) & distinct(boxes, live["strength"], _MERGED_IOU)
    alive &= (live["trust"] > _LOST_BELOW) & (live["missed"] < _REACH_FRAMES)
    live["xyxy"] = boxes
    live["trust"] *= moves.likeness
    live["missed"] += 1
    live["strength"] *= _STRENGTH_MEMORY
    return rows, alive


def _trace_back(seen: Boxes, scores: NDArray[np.float64], history: deque[Step], limits: Boxes) -> list[_Trail]:
    """Begin trails for new objects, reaching back to where each came from: it was there before it was recognised."""
    rows = np.zeros((len(history), len(seen), _COLUMNS))
    rows[0, :, _SEEN], rows[0, :, _SCORE] = seen, scores
    boxes, trust, lengths = seen.copy(), np.ones(len(seen)), np.zeros(len(seen), int)
    for back, step in zip(rows, reversed(history), strict=True):
        back[:, _TIME] = step.t_us
        lengths += trust > _LOST_BELOW
        if step.motion is None or not (trust > _LOST_BELOW).any():
            break
        scale, shift, likeness = step.motion[1].follow(boxes)
        back[:, _SCALE], back[:, _SHIFT], back[:, _LIKENESS] = 1 / scale, -shift / scale, likeness
        trust *= likeness * _carry_all(boxes, scale, shift, limits)
    return [_Trail(list(rows[length - 1 :: -1, place])) for place, length in enumerate(lengths)]


def _finish(trail: _Trail, limits: Boxes, stride: int) -> Track:
    rows = np.array(trail.rows)
    columns = (np.ascontiguousarray(rows[:, part]) for part in (_SEEN, _SCORE, _SCALE, _SHIFT, _LIKENESS))
    xyxy, pooled = smooth(*columns, limits, stride)
    spread = float(rows[rows[:, _SCORE] > 0, _SCORE].std())
    return Track(trail.votes.most_common(1)[0][0], rows[:, _TIME].astype(np.int64), xyxy, pooled, spread)


@njit(cache=True, nogil=True)
def _carry_all(boxes: Boxes, scale: Boxes, shift: Boxes, limits: Boxes) -> NDArray[np.bool_]:
    """Move the boxes in place, and tell which are still on the sensor."""
    for i in range(len(boxes)):
        carry(boxes[i], scale[i], shift[i], limits)
    return np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]) >= _SMALLEST_SIDE


@njit(cache=True, nogil=True)
def _suppress(same: NDArray[np.bool_], best_first: NDArray[np.intp]) -> NDArray[np.bool_]:
    kept = np.zeros(len(same), np.bool_)
    for i in best_first:
        kept[i] = not (same[i] & kept).any()
    return kept
