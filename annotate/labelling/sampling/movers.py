"""Unexplained moving things. Before a camera that stands still, whatever moves may be a vehicle that has no box.

A moving camera stirs the whole picture, so there the events cannot tell, and only the detector's doubts can.
"""

from itertools import count

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.labelling.sampling.windows import Sum, Window, Windows
from annotate.labelling.thresholds import Movers
from annotate.labelling.tracking.linking import link
from annotate.scene import MOVER_NAME, Objects, Role, Scene, by_instant, make_objects
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import Boxes, areas, as_boxes, clip_boxes, intersections
from ncars_tools.formats.boxes import UNLABELLED

_PATCH = 3  # cells of a window's sums, each way: about a fiftieth of the sensor's width
_NOISE_DEVIATIONS = 3
_SPREAD = np.ones((5, 5), np.uint8)


def moving_things(windows: Windows, scene: Scene) -> dict[int, Boxes]:
    """For each instant, the boxes around all that moves if the camera stands still, except people and the like."""
    stirred = {box_us: _stirred(window) for box_us, window in windows.by_instant.items()}
    spreads = {box_us: cv2.dilate(patches, _SPREAD).mean() for box_us, patches in stirred.items()}
    usual, things = np.median([*spreads.values()] or [1]), {}
    for box_us, patches in stirred.items():
        side = windows.by_instant[box_us].cell * _PATCH
        near = scene.between(box_us - FRAME_PERIOD_US, box_us + FRAME_PERIOD_US)
        still = min(usual, spreads[box_us]) < Movers.still_spread
        if still or _is_quiet_elsewhere(patches, near["xyxy"][near["role"] == Role.SURE] / side):
            boxes = clip_boxes(_blobs(patches) * side, windows.recording.sensor_wh)
            things[box_us] = boxes[~_explained(boxes, near["xyxy"][near["role"] == Role.OTHER])]
    return things


def unexplained(things: dict[int, Boxes], scene: Scene, min_side: float) -> Objects:
    """Those of the moving things that no object explains, as tracks that the review can offer."""
    parts = [make_objects(0)]
    for box_us, boxes in sorted(things.items()):
        known = scene.between(box_us, box_us)
        known = known[(known["role"] <= Role.DOUBTFUL) | (known["name"] == UNLABELLED)]
        boxes = boxes[~_explained(boxes, known["xyxy"]) & (areas(boxes) >= min_side**2)]
        parts.append(make_objects(len(boxes), t_us=box_us, xyxy=boxes, name=MOVER_NAME, role=Role.MOVER))
    return _tracked(np.concatenate(parts))


def with_movers(scene: Scene, movers: Objects) -> Scene:
    """The scene with these movers in place of its own. Their tracks are numbered after its objects'."""
    objects = scene.objects[scene.objects["role"] != Role.MOVER]
    first_track, objects = objects["track"].max(initial=-1) + 1, np.concatenate([objects, movers])
    objects["track"][len(objects) - len(movers) :] += first_track
    return Scene(scene.instants, objects[np.argsort(objects["t_us"], kind="stable")])


def _stirred(window: Window) -> NDArray[np.uint8]:
    """Which patches have more active pixels than noise gives, by as many as an edge across them would add."""
    corners = window.sums[Sum.ACTIVE, ::_PATCH, ::_PATCH]
    side = window.cell * _PATCH
    by_noise = side**2 * -np.expm1(-window.noise)
    least = by_noise + _NOISE_DEVIATIONS * by_noise**0.5 + side * 2 / 3
    return (np.diff(np.diff(corners, axis=0), axis=1) >= least).view(np.uint8)


def _is_quiet_elsewhere(patches: NDArray[np.uint8], vehicles: Boxes) -> bool:
    """Whether little stirs outside the vehicles, as in heavy traffic."""
    outside = np.ones_like(patches)
    for x0, y0, x1, y1 in np.maximum(vehicles + (-1, -1, 2, 2), 0).astype(int).tolist():  # noqa: RUF005
        outside[y0:y1, x0:x1] = 0
    return (cv2.dilate(patches & outside, _SPREAD) & outside).sum() < Movers.still_spread_elsewhere * outside.sum()


def _blobs(patches: NDArray[np.uint8]) -> Boxes:
    """The box of each group of stirred patches, but for specks and long thin lines."""
    _, _, measures, _ = cv2.connectedComponentsWithStats(patches)
    left, top, width, height, size = measures[1:].T
    length = np.maximum(width, height)
    kept = (size >= Movers.least_patches) & ((length <= Movers.longest_thin) | (size >= 2 * length))
    return as_boxes(np.c_[left, top, left + width, top + height][kept])


def _explained(boxes: Boxes, known: Boxes) -> NDArray[np.bool_]:
    """Which boxes lie mostly in a known one, or hold most of one: a fast car's events trail far behind it."""
    own, theirs = areas(boxes)[:, None], areas(known)
    wanted = np.maximum(Movers.explained_share * np.minimum(own, theirs), own / Movers.longest_trail)
    return np.count_nonzero(intersections(boxes, known) >= wanted, axis=1) > 0


def _tracked(movers: Objects) -> Objects:
    fresh, earlier = count(), make_objects(0)
    for instant in by_instant(movers):
        earlier = earlier[earlier["t_us"] >= instant["t_us"][0] - 2 * FRAME_PERIOD_US]
        old, new = link(earlier["xyxy"], instant["xyxy"])
        instant["track"][new] = earlier["track"][old]
        for place in np.flatnonzero(instant["track"] < 0):
            instant["track"][place] = next(fresh)
        earlier = np.concatenate([np.delete(earlier, old), instant])
    _, places, lengths = np.unique(movers["track"], return_inverse=True, return_counts=True)
    return movers[lengths[places] >= Movers.least_instants]
