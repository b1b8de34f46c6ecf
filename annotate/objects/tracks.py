"""Arithmetic on the boxes of one object."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotate.project.edits import TRACK_DTYPE, TrackBoxes
from annotate.project.log import Refusal
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import Boxes, areas, as_boxes, clip_boxes, sizes

# A detector errs in the same way for a while, so a correction fades over this long where no other key frame holds it.
_FADE_US = 2_000_000
_LONGEST_BRIDGE_US = 60_000_000


def make_track(t_us: ArrayLike, xyxy: ArrayLike, score: ArrayLike = 1.0, sure: ArrayLike = True) -> TrackBoxes:
    boxes = np.zeros(np.size(t_us), TRACK_DTYPE)
    boxes["t_us"], boxes["xyxy"], boxes["score"], boxes["sure"] = t_us, as_boxes(xyxy), score, sure
    return boxes


def interpolate(boxes: TrackBoxes, t_us: ArrayLike) -> Boxes:
    """Where an object is at any instants. Before its first box and after its last, it stays where it was."""
    return np.stack([np.interp(np.atleast_1d(t_us), boxes["t_us"], edge) for edge in boxes["xyxy"].T], axis=1)


def at_instants(boxes: TrackBoxes, instants: NDArray[np.int64]) -> TrackBoxes:
    """An object's boxes at those of the sorted `instants` that lie within half a frame of one of its own."""
    if not len(boxes):
        return boxes
    own, reach_us = boxes["t_us"], FRAME_PERIOD_US // 2
    instants = instants[slice(*np.searchsorted(instants, (own[0] - reach_us, own[-1] + reach_us + 1)))]
    nearest = np.interp(instants, own, np.arange(len(own))).round().astype(int)
    near = np.abs(own[nearest] - instants) <= reach_us
    moved = boxes[nearest[near]]
    moved["key"] &= moved["t_us"] == instants[near]
    moved["t_us"], moved["xyxy"] = instants[near], interpolate(boxes, instants[near])
    return moved


def merged(first: TrackBoxes, second: TrackBoxes) -> TrackBoxes:
    """The boxes of both. At an instant that they share, a key frame wins, then a sure box, then the first's."""
    both = np.concatenate([first, second])
    both = both[np.lexsort((~both["sure"], ~both["key"], both["t_us"]))]
    return both[np.unique(both["t_us"], return_index=True)[1]]


def bridged(boxes: TrackBoxes, instants: NDArray[np.int64], first_us: int, last_us: int) -> TrackBoxes:
    """An object that is sure at every instant from `first_us` to `last_us`, and goes straight where it had no box."""
    if last_us - first_us > _LONGEST_BRIDGE_US:
        raise Refusal(f"That would fill a gap of over {_LONGEST_BRIDGE_US // 10**6} s. Keep them as two objects.")
    instants = instants[slice(*np.searchsorted(instants, (first_us, last_us + 1)))]
    missing = np.setdiff1d(instants, boxes["t_us"])
    boxes = merged(boxes, make_track(missing, interpolate(boxes, missing)))
    boxes["sure"] |= (boxes["t_us"] >= first_us) & (boxes["t_us"] <= last_us)
    return boxes


def with_key_frame(boxes: TrackBoxes, t_us: int, xyxy: ArrayLike, sensor_wh: tuple[int, int]) -> TrackBoxes:
    """An object whose box at one of its instants is `xyxy`, and whose neighbouring boxes follow.

    They keep their own motion, and take on the correction as a share of their size. It fades towards the key frames
    before and after, which stay as they are.
    """
    boxes, times = boxes.copy(), boxes["t_us"]
    place, keys_us = int(np.searchsorted(times, t_us)), times[boxes["key"]]
    before_us = max(keys_us[keys_us < t_us], default=t_us - _FADE_US)
    after_us = min(keys_us[keys_us > t_us], default=t_us + _FADE_US)
    weights = np.interp(times, (before_us, t_us, after_us), (0, 1, 0))
    old = boxes["xyxy"].astype(float)
    sides = np.tile(sizes(old), 2).clip(min=1)
    change = (as_boxes(xyxy)[0] - old[place]) / sides[place] * sides
    # An edge on the sensor's border is not the object's own, so it follows only a key frame that moves it off there.
    on_border = (old < 1) | (old > np.array(sensor_wh * 2) - 1)
    boxes["xyxy"] = clip_boxes(old + weights[:, None] * change * (~on_border | on_border[place]), sensor_wh)
    boxes[place] = (t_us, xyxy, 1.0, True, True)
    return boxes[areas(boxes["xyxy"]) > 0]


def overlaps(first: TrackBoxes, second: TrackBoxes) -> NDArray[np.float64]:
    """Intersection over union of two objects' boxes at each instant that they share."""
    _, rows, columns = np.intersect1d(first["t_us"], second["t_us"], assume_unique=True, return_indices=True)
    a, b = first["xyxy"][rows], second["xyxy"][columns]
    shared = areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)
