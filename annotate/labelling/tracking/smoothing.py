"""Pooling a track's detections, forwards and backwards in time, into a box and a score for each of its frames."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.boxes import Boxes

_BOX_MEMORY = 0.75
_SCORE_MEMORY = 0.9
_SCORE_PRIOR = 0.5  # a lone detection, however confident, pools to at most 2/3
_MISS_MASS = 0.1  # a miss says little: detectors lose plain cars for many frames on end
_BORDER = 1.5
_BORDER_WEIGHT = 0.1


@njit(cache=True, nogil=True)
def carry(box: NDArray[np.float64], scale: NDArray[np.float64], shift: NDArray[np.float64], limits: Boxes) -> None:
    """Move a box in place. An edge on the sensor's border stays there, since the object goes on beyond it."""
    for edge in range(4):
        if not _on_border(box, edge, limits):
            box[edge] = min(max(scale[edge] * box[edge] + shift[edge], 0), limits[edge])


@njit(cache=True, nogil=True)
def _on_border(box: NDArray[np.float64], edge: int, limits: Boxes) -> bool:
    return box[edge] < _BORDER if edge < 2 else box[edge] > limits[edge] - _BORDER


@njit(cache=True, nogil=True)
def smooth(
    seen: Boxes,
    scores: NDArray[np.float64],
    scale: NDArray[np.float64],
    shift: NDArray[np.float64],
    likeness: NDArray[np.float64],
    limits: Boxes,
    stride: int,
) -> tuple[Boxes, NDArray[np.float64]]:
    """Each frame's box and pooled score. Row `i` of the moves leads from frame `i - 1` to `i`; a miss scores 0.

    Every detection is carried along the moves to every frame, and counts for less with each step, the more so where
    the object changed its look. `limits` is the sensor's width, height, width, height, and the detector saw every
    `stride`-th frame.
    """
    count = len(scores)
    edge_sums, edge_weights = np.zeros((count, 4)), np.zeros((count, 4))
    evidence, mass = np.zeros(count), np.zeros(count)
    for forwards in (True, False):
        box, weights, carried_evidence, carried_mass = np.zeros(4), np.zeros(4), 0.0, 0.0
        for step in range(count):
            i = step if forwards else count - 1 - step
            if step:
                move = i if forwards else i + 1
                if forwards:
                    carry(box, scale[move], shift[move], limits)
                else:
                    carry(box, 1 / scale[move], -shift[move] / scale[move], limits)
                weights *= _BOX_MEMORY * max(likeness[move], 0.1)
                carried_evidence *= _SCORE_MEMORY * likeness[move]
                carried_mass *= _SCORE_MEMORY * likeness[move]
            # Both directions pass through frame i, so each takes half of its detection.
            for edge in range(4):
                weight = scores[i] ** 2 * (_BORDER_WEIGHT if _on_border(seen[i], edge, limits) else 1.0)
                edge_sums[i, edge] += weights[edge] * box[edge] + weight / 2 * seen[i, edge]
                edge_weights[i, edge] += weights[edge] + weight / 2
                if weight:
                    weights[edge] += weight
                    box[edge] += (seen[i, edge] - box[edge]) * weight / weights[edge]
            evidence[i] += carried_evidence + scores[i] ** 2 / 2
            mass[i] += carried_mass + max(scores[i], _MISS_MASS / stride) / 2
            carried_evidence += scores[i] ** 2
            carried_mass += max(scores[i], _MISS_MASS / stride)
    return edge_sums / edge_weights, evidence / (mass + _SCORE_PRIOR / stride)
