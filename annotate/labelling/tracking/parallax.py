"""Settling a second camera's boxes on the events.

The camera's geometry is right at one depth only. Nearer and farther things lie beside where it puts them, along the
line between the cameras. So each box is tried at every place on that line, and goes where the change from one frame to
the next is most like the events of that time.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US, StoredFrame
from annotate.scene import Objects
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import clip_boxes
from ncars_tools.gray.camera.changes import Changes, EventSummer, detail, log_brightness, working_cell
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

_LONGEST_STEP_US = 3 * FRAME_PERIOD_US
_INSET = 0.1  # of each side of a box, where the things behind the object show
_LEAST_CORRELATION = 0.25  # less is chance, and moves no box
_COST_OF_MOVING = 0.015  # correlation, for each cell by which a track's shift changes from one frame to the next
_AT_BORDER = 0.01  # of the sensor's width


def settle_on_events(project: Project, recording: Recording, objects: Objects, jobs: int | None = None) -> None:
    """Move the time-sorted boxes of a second camera, and no others, onto their events, and set their `misfit`."""
    shifts, cell = _shifts(recording), working_cell(recording.sensor_wh)
    if shifts is None or not len(objects):
        return
    times = np.ascontiguousarray(objects["t_us"])
    scores = np.full((len(objects), len(shifts)), np.nan, np.float32)

    def score_piece(number: int) -> None:
        for t_us, video, events in _changes(project, recording, number * PIECE_US, (number + 1) * PIECE_US):
            rows = slice(*np.searchsorted(times, (t_us, t_us + 1)))
            scores[rows] = _correlations(video, events, _insides(objects["xyxy"][rows], cell), shifts)

    numbers = np.unique(times // PIECE_US).tolist()
    for _ in progress(ordered_map(score_piece, numbers, jobs=jobs), "Settling", total=len(numbers), delay=1):
        pass
    order = np.argsort(objects["track"], kind="stable")
    chosen = steadiest_shifts(_evidence(scores[order]), objects["track"][order], _COST_OF_MOVING)[np.argsort(order)]
    objects["misfit"] = np.nan_to_num(1 - scores[np.arange(len(objects)), chosen]).clip(0, 1)
    objects["xyxy"] = _moved(objects["xyxy"], shifts[chosen] * cell, recording)


def settled_frame(project: Project, recording: Recording, t_us: int, xyxy: ArrayLike) -> NDArray[np.uint8] | None:
    """The gray frame nearest to `t_us`, moved so that within `xyxy` it shows the same place as the events."""
    frame, [shift] = project.frame(recording, t_us), _parallaxes(project, recording, t_us, np.reshape(xyxy, (1, 4)))
    if frame is None or not shift.any():
        return frame
    return cv2.warpAffine(frame, np.c_[np.eye(2), shift], recording.sensor_wh, borderMode=cv2.BORDER_REPLICATE)


def boxes_in_frame(project: Project, recording: Recording, t_us: int, xyxy: NDArray[Any]) -> NDArray[Any]:
    """Where boxes that lie on the events lie in the frame nearest to `t_us`."""
    shifts = _parallaxes(project, recording, t_us, xyxy)
    return _moved(xyxy, -shifts, recording) if shifts.any() else xyxy


def _parallaxes(project: Project, recording: Recording, t_us: int, xyxy: NDArray[Any]) -> NDArray[np.int64]:
    """For each box on the events, the shift in pixels that takes its content from the nearest frame to there."""
    shifts, cell, start_us = _shifts(recording), working_cell(recording.sensor_wh), t_us - FRAME_PERIOD_US // 2 + 1
    if shifts is not None and len(shifts) > 1 and len(xyxy):
        for _, video, events in _changes(project, recording, start_us, start_us + FRAME_PERIOD_US):
            return shifts[_evidence(_correlations(events, video, _insides(xyxy, cell), -shifts)).argmax(axis=1)] * cell
    return np.zeros((len(xyxy), 2), np.int64)


def _moved(xyxy: NDArray[Any], shifts: NDArray[np.int64], recording: Recording) -> NDArray[Any]:
    """An object that the picture's edge cuts off goes on beyond it, so that side of its box stays."""
    border = _AT_BORDER * recording.width
    is_cut = np.c_[xyxy[:, :2] < border, xyxy[:, 2:] > np.subtract(recording.sensor_wh, border)]
    moved = clip_boxes(xyxy + np.tile(shifts, 2) * ~is_cut, recording.sensor_wh)
    return np.where(np.all(moved[:, 2:] > moved[:, :2], axis=1, keepdims=True), moved, xyxy)


def _rig(recording: Recording) -> dict[str, Any]:
    return (recording.run.frame_source or {}).get("rig", {})


def _shifts(recording: Recording) -> NDArray[np.int64] | None:
    """The shifts to try, in cells, in order along the line and centred on zero. None without a second camera."""
    if not (rig := _rig(recording)):
        return None
    parallax = np.divide(rig["parallax"], working_cell(recording.sensor_wh))
    if not (reach := np.abs(parallax).max()):
        return np.zeros((1, 2), np.int64)
    # Cars come nearer than most of what the rig's parallax was measured on.
    farthest = min(round(2 * reach) + 5, 100)
    return np.outer(np.arange(-farthest, farthest + 1), parallax / reach).round().astype(np.int64)


def _changes(
    project: Project, recording: Recording, start_us: int, end_us: int
) -> Iterator[tuple[int, Changes, Changes]]:
    """For each frame of a span: its instant, and the video's and the events' changes in the steps to and from it."""
    pieces, cell = project.frame_pieces(recording), working_cell(recording.sensor_wh)
    numbers = range((start_us - _LONGEST_STEP_US) // PIECE_US, (end_us + _LONGEST_STEP_US) // PIECE_US + 1)
    pairs = pairwise(frame for number in numbers for frame in pieces.frames(number))
    steps = [(a, b) for a, b in pairs if start_us <= b.t_us and a.t_us < end_us and b.t_us - a.t_us <= _LONGEST_STEP_US]
    if not steps:
        return
    spans = [(a.taken_us, b.taken_us) for a, b in steps]
    summer = EventSummer(
        lambda: (project.events(recording, *span) for span in spans), recording.sensor_wh, cell, 10_000
    )
    frames = list({frame.t_us: frame for step in steps for frame in step}.values())
    logs, sign = _log_details(frames, cell), -1 if _rig(recording).get("reversed_polarity") else 1
    changes = [
        (logs[b.t_us] - logs[a.t_us], sign * detail(summer.sums(*span).between(*span)))
        for (a, b), span in zip(steps, spans, strict=True)
    ]
    for frame in frames:
        own = [
            change for change, step in zip(changes, steps, strict=True) if frame.t_us in (step[0].t_us, step[1].t_us)
        ]
        if start_us <= frame.t_us < end_us:
            yield frame.t_us, np.array([video for video, _ in own]), np.array([events for _, events in own])


def _log_details(frames: Sequence[StoredFrame], cell: int) -> dict[int, Changes]:
    size_wh = [-(-side // cell) for side in frames[0].sensor_wh]
    images = (cv2.resize(frame.image(), size_wh, interpolation=cv2.INTER_AREA) for frame in frames)
    return {frame.t_us: detail(log_brightness(image)) for frame, image in zip(frames, images, strict=True)}


def _insides(xyxy: NDArray[Any], cell: int) -> NDArray[np.int64]:
    inset = (xyxy[:, 2:] - xyxy[:, :2]) * _INSET
    return np.rint((xyxy + np.c_[inset, -inset]) / cell).astype(np.int64)


def _evidence(scores: NDArray[np.float32]) -> NDArray[np.floating]:
    """What speaks for each shift. Where nothing does, the middle one wins."""
    from_middle = np.abs(np.linspace(-1, 1, scores.shape[1], dtype=np.float32))
    return np.fmax(scores, _LEAST_CORRELATION) - 0.02 * from_middle


@njit(cache=True, nogil=True, fastmath=True)
def _correlations(fixed: Any, moving: Any, boxes: Any, shifts: Any) -> NDArray[np.float32]:
    """For each box of `fixed` and each shift, the correlation with the shifted box of `moving`."""
    scores = np.zeros((len(boxes), len(shifts)), np.float32)
    height, width = fixed.shape[1:]
    for i in range(len(boxes)):
        x0, y0, x1, y1 = boxes[i]
        for j in range(len(shifts)):
            dx, dy = shifts[j]
            left, right = max(x0, 0, -dx), min(x1, width, width - dx)
            top, bottom = max(y0, 0, -dy), min(y1, height, height - dy)
            if right <= left or 2 * (right - left) * (bottom - top) < (x1 - x0) * (y1 - y0):
                continue
            product = fixed_power = moving_power = np.float32(0)
            for step in range(len(fixed)):
                for y in range(top, bottom):
                    here, there = fixed[step, y, left:], moving[step, y + dy, left + dx :]
                    for x in range(np.uint64(right - left)):
                        product += here[x] * there[x]
                        fixed_power += here[x] * here[x]
                        moving_power += there[x] * there[x]
            scores[i, j] = product / np.sqrt(fixed_power * moving_power + 1e-12)
    return scores


@njit(cache=True, nogil=True)
def steadiest_shifts(evidence: Any, tracks: Any, cost: float) -> NDArray[np.int64]:
    """For rows in the order of track and time, the columns with the most evidence less `cost` for each column moved.

    This is Viterbi's algorithm. A row of track -1 stands alone.
    """
    totals, columns = evidence.copy(), np.arange(evidence.shape[1])
    goes_on = np.append((tracks[1:] == tracks[:-1]) & (tracks[1:] >= 0), False)
    for before in np.flatnonzero(goes_on):
        reached = totals[before] - totals[before].max()
        for column in range(1, len(columns)):
            reached[column] = max(reached[column], reached[column - 1] - cost)
        for column in range(len(columns) - 2, -1, -1):
            reached[column] = max(reached[column], reached[column + 1] - cost)
        totals[before + 1] += reached
    chosen = np.zeros(len(evidence) + 1, np.int64)
    for row in range(len(evidence) - 1, -1, -1):
        chosen[row] = np.argmax(totals[row] - goes_on[row] * cost * np.abs(columns - chosen[row + 1]))
    return chosen[:-1]
