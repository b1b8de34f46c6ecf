"""Pooling a track's detections, forwards and backwards in time, into a box and a score for each of its frames."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.boxes import Boxes

# A row for each frame of a track: whether the detector `looked` at it, the detection (a miss scores 0), and the move
# that leads from the frame before into it.
HISTORY_DTYPE = np.dtype(
    [
        ("t_us", np.int64),
        ("xyxy", float, 4),
        ("score", float),
        ("scale", float, 4),
        ("shift", float, 4),
        ("likeness", float),
        ("looked", bool),
    ],
    align=True,
)
History = NDArray[np.void]

_BOX_MEMORY = 0.75  # what is left of a box's weight after one frame
_SCORE_MEMORY = 0.9
_SCORE_PRIOR = 0.5  # among looks at every frame, a lone detection pools to at most 2/3, however confident
_MOST_FRAMES_A_LOOK = 4  # beyond this, a lone detection would be believed outright
_MISS_MASS = 0.1  # a miss says little: detectors lose plain cars for many frames on end
_BORDER = 0.005  # of the sensor's width
_BORDER_WEIGHT = 0.1  # an edge that the border cuts off says little of where the object's is


@njit(cache=True, nogil=True)
def carry(box: NDArray[np.float64], scale: NDArray[np.float64], shift: NDArray[np.float64], limits: Boxes) -> None:
    """Move a box in place. An edge on the sensor's border stays there, since the object goes on beyond it."""
    for edge in range(4):
        if not _on_border(box, edge, limits):
            box[edge] = min(max(scale[edge] * box[edge] + shift[edge], 0), limits[edge])


@njit(cache=True, nogil=True)
def _on_border(box: NDArray[np.float64], edge: int, limits: Boxes) -> bool:
    return (box[edge] if edge < 2 else limits[edge] - box[edge]) < _BORDER * limits[0]


@njit(cache=True, nogil=True)
def smooth(history: History, limits: Boxes, frames_a_look: float) -> tuple[Boxes, NDArray[np.float64]]:
    """Each frame's box and pooled score.

    Every detection is carried along the moves to every frame, and counts for less with each step, the more so where
    the object changed its look. `limits` is the sensor's width, height, width, height. The detector looked once in
    `frames_a_look` periods of 100 ms.
    """
    count = len(history)
    edge_sums, edge_weights = np.zeros((count, 4)), np.zeros((count, 4))
    evidence, mass = np.zeros(count), np.zeros(count)
    for forwards in (True, False):
        box, weights, carried_evidence, carried_mass = np.zeros(4), np.zeros(4), 0.0, 0.0
        for step in range(count):
            i = step if forwards else count - 1 - step
            if step:
                move = history[i if forwards else i + 1]
                if forwards:
                    carry(box, move["scale"], move["shift"], limits)
                else:
                    carry(box, 1 / move["scale"], -move["shift"] / move["scale"], limits)
                weights *= _BOX_MEMORY * max(move["likeness"], 0.1)
                carried_evidence *= _SCORE_MEMORY * move["likeness"]
                carried_mass *= _SCORE_MEMORY * move["likeness"]
            # Both directions pass through frame i, so each takes half of its detection.
            seen, score = history[i]["xyxy"], history[i]["score"]
            for edge in range(4):
                weight = score**2 * (_BORDER_WEIGHT if _on_border(seen, edge, limits) else 1.0)
                edge_sums[i, edge] += weights[edge] * box[edge] + weight / 2 * seen[edge]
                edge_weights[i, edge] += weights[edge] + weight / 2
                if weight:
                    weights[edge] += weight
                    box[edge] += (seen[edge] - box[edge]) * weight / weights[edge]
            own_mass = max(score, _MISS_MASS * history[i]["looked"])
            evidence[i] += carried_evidence + score**2 / 2
            mass[i] += carried_mass + own_mass / 2
            carried_evidence += score**2
            carried_mass += own_mass
    return edge_sums / edge_weights, evidence / (mass + _SCORE_PRIOR / min(frames_a_look, _MOST_FRAMES_A_LOOK))
