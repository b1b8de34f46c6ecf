"""Boxes that came with a recording, tested against its events: their scale, their unit of time and their clock.

An object's box holds more events than its surroundings. That contrast is highest when the boxes are on the right clock.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.boxes import areas, clip_boxes, iou, sizes
from ncars_tools.errors import FormatError
from ncars_tools.events import EventCursor
from ncars_tools.formats.boxes import UNLABELLED, BoxFile, BoxTable, read_box_file
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.source import Size
from ncars_tools.streams.units import MICROSECONDS

logger = logging.getLogger(__name__)

_TESTED_US = 12_000_000  # of the recording, from its first box
_REACH_US = 3_000_000  # how far from there a better clock is looked for
_BIN_US, _WINDOW_BINS = 25_000, 4
_MOST_CELLS = 80  # along the longer side of the sensor
_MOST_BOXES, _FEWEST_BOXES = 600, 10
_MOST_EVENTS, _SAMPLED_HZ = 50_000_000, 500_000  # a busy sensor shows enough in a short stretch, and in a sample
_MARGIN = 0.35  # the surroundings of a box, as a share of its sides
# In a busy street, boxes have a contrast of about 0.15 on the right clock, and half that on a wrong one.
_CLEAR_CONTRAST, _LEAST_GAIN, _SURE_CONTRAST = 0.1, 0.04, 0.45
_CHANCE = 0.8  # divided by the root of the number of boxes, the gain that some shift has by luck
_LABEL_STEPS_US, _USUAL_STEP_US, _SHORTEST_STEP_US = (2000, 3_000_000), 100_000, 500  # between labelled instants
_MOST_OUTLASTED = 30  # times by which boxes may outlast their recording; the units are a factor of 1000 apart
_SAME_PLACE_IOU, _QUIET_SHARE = 0.6, 0.25
_LATEST_FIRST_BOX_US = 60_000_000  # on a clock that starts with the recording


@dataclass(frozen=True)
class _Reading:
    """One way to put the boxes on the events' clock, and how well they then sit on the events."""

    shift_us: int
    # For each further shift, in steps of a bin with none in the middle, the contrast of each box that was tested.
    # It is NaN where a box falls outside the recording.
    contrasts: NDArray[np.float64]
    # In the same way, whether a box is quiet at its own time and busy at the other, when its place has a box too.
    waiting: NDArray[np.bool_]
    early: float  # the share of boxes before the first event

    @property
    def own(self) -> NDArray[np.float64]:
        own = self.contrasts[len(self.contrasts) // 2]
        return own[~np.isnan(own)]

    @property
    def contrast(self) -> float:
        return float(self.own.mean()) if len(self.own) else -np.inf

    @property
    def gains(self) -> "np.ma.MaskedArray[Any, Any]":
        """What each box gains by each further shift. A car that waits and then moves off gains nothing."""
        return np.ma.masked_invalid((self.contrasts - self.contrasts[len(self.contrasts) // 2]) * ~self.waiting)


def boxes_on(
    recording: EventFile,
    path: str | PathLike[str],
    classes: str | Sequence[str] | None = None,
    shift_s: float | None = None,
    sensor_wh: Size | None = None,
) -> BoxTable:
    """The boxes of a file, on the clock of a recording's events. Boxes that do not sit on them are refused.

    Args:
        recording: An open event file.
        path: A .npy or CSV file, as for `read_boxes`.
        classes: What class numbers mean, as for `read_boxes`.
        shift_s: Seconds to add to the boxes' times. With it, even 0, they are not tested against the events.
        sensor_wh: The sensor's size, if frames tell it better than the recording does.
    """
    path, sensor_wh = Path(path), sensor_wh or recording.sensor_wh
    file = read_box_file(path, sensor_wh, classes)
    first_us = EventCursor(recording.events()).next_us
    if not len(file.boxes) or first_us is None:
        return file.timed(file.unit or "us")
    _check_scale(file.boxes, sensor_wh, path)
    unit = _likely_unit(file, recording, path, strict=shift_s is None)
    if file.unit is None and unit != "us":
        logger.info("%s: it states no unit of time, and its times fit %s", path, unit)
    if shift_s is not None:
        if not abs(shift_s) < 2**62 / 1e6:
            raise FormatError(f"{path}: --box-shift must be a time in seconds.")
        return file.timed(unit, round(shift_s * 1e6))

    def reading(shift_us: int) -> _Reading:
        boxes = file.timed(unit, shift_us)
        early = float(np.mean(boxes["t_us"] < first_us - 2 * _BIN_US * _WINDOW_BINS))
        return _Reading(shift_us, *_contrasts(recording, boxes, first_us, sensor_wh), early)

    best = reading(0)
    # Boxes are often made with the recorder's own tools, or else on a clock that starts with the recording.
    is_known_clock = recording.clock_shift_us is not None
    zero_us = first_us if recording.clock_shift_us is None else recording.clock_shift_us
    if zero_us >= _BIN_US and (best.early or (zero_us < _LATEST_FIRST_BOX_US and best.contrast < _SURE_CONTRAST)):
        other = reading(zero_us)
        best = other if _is_better(other, best, is_known_clock) else best
    boxes = file.timed(unit, best.shift_us)
    _check_clock(best, boxes, recording, first_us, path)
    if best.shift_us:
        logger.info(
            "%s: its times count from the start of the recording, so %.6f s is added to put the boxes on the events. "
            "--box-shift says otherwise.",
            path,
            best.shift_us / 1e6,
        )
    return boxes


def _check_scale(boxes: BoxTable, sensor_wh: Size, path: Path) -> None:
    seen = areas(clip_boxes(boxes["xyxy"], sensor_wh))
    if len(boxes) >= _FEWEST_BOXES and np.mean(seen == 0) > 0.25:
        right, bottom = boxes["xyxy"][:, 2:].max(axis=0)
        raise FormatError(
            f"{path}: {np.mean(seen == 0):.0%} of its boxes lie outside the sensor's {sensor_wh[0]} x {sensor_wh[1]} "
            f"pixels, as far as {right:.0f} x {bottom:.0f}. They are of another picture: scale them to the sensor."
        )


def _likely_unit(file: BoxFile, recording: EventFile, path: Path, strict: bool) -> str:
    """The unit in the title or, with none, the one in which the boxes come at a rate that someone would label."""
    instants = np.unique(file.times)
    usual = file.unit or ("s" if (instants % 1).any() else "us")
    if len(instants) < 5:
        return usual
    mean_us = float(instants[-1] - instants[0]) / (len(instants) - 1) * MICROSECONDS[usual]
    if file.unit and strict and mean_us < _SHORTEST_STEP_US:
        raise FormatError(
            f"{path}: read as {usual}, its boxes come {1e6 / mean_us:,.0f} times a second. Correct the unit in the "
            "title of its times, such as t_ms, or give --box-shift 0 if that is so."
        )
    # Pauses in the labelling lengthen the mean step, and objects with instants of their own shorten the median.
    median_us = float(np.median(np.diff(instants))) * MICROSECONDS[usual]
    if file.unit or (mean_us >= _LABEL_STEPS_US[0] and median_us <= _LABEL_STEPS_US[1]):
        return usual
    step = median_us / MICROSECONDS[usual]
    likely = min(MICROSECONDS, key=lambda unit: abs(np.log(step * MICROSECONDS[unit] / _USUAL_STEP_US)))
    # Some do label a thousand times a second, or once a minute. The recording's length tells.
    finer, coarser = sorted((usual, likely), key=MICROSECONDS.__getitem__)
    least_us = float(instants[-1] - instants[0]) * MICROSECONDS[coarser] / _MOST_OUTLASTED
    first_us = EventCursor(recording.events()).next_us or 0
    lasts = any(len(chunk) and chunk["t"][-1] - first_us >= least_us for chunk in recording.events())
    return coarser if lasts else finer


def _is_better(other: _Reading, best: _Reading, is_known_clock: bool) -> bool:
    """A clock that is known to be in use needs less evidence than one that only might be."""
    if is_known_clock and len(other.own):
        return other.contrast > best.contrast + (-_LEAST_GAIN if other.early < best.early else _LEAST_GAIN)
    gain = max(_LEAST_GAIN, _CHANCE / max(len(other.own), 1) ** 0.5)
    if len(other.own) < _FEWEST_BOXES or other.contrast <= max(best.contrast + gain, _CLEAR_CONTRAST):
        return False
    # The boxes of a whole drive, given with one of its files, may lie on something busy at any time. That is no fit.
    return len(best.own) < _FEWEST_BOXES or other.gains.mean() < min(best.gains.mean(), -_LEAST_GAIN / 2)


def _check_clock(reading: _Reading, boxes: BoxTable, recording: EventFile, first_us: int, path: Path) -> None:
    if not len(reading.own):
        raise FormatError(
            f"{path}: its boxes lie from {boxes['t_us'][0] / 1e6:.3f} to {boxes['t_us'][-1] / 1e6:.3f} s, where "
            f"{recording.path.name}, which begins at {first_us / 1e6:.3f} s, has no events. Put both on one clock, "
            "or say how many seconds to add to the boxes with --box-shift."
        )
    middle = len(reading.contrasts) // 2
    gains = reading.gains
    counts = gains.count(axis=1)
    gain = np.where(counts >= max(_FEWEST_BOXES, counts[middle] / 2), gains.mean(axis=1).filled(0), 0)
    by_chance = np.maximum(_LEAST_GAIN, _CHANCE / np.sqrt(counts.clip(1)))
    peak = int((gain / by_chance).argmax())
    is_clear = gain[peak] > max(by_chance[peak], reading.contrast / 2)
    if is_clear and abs(peak - middle) >= _WINDOW_BINS and np.nanmean(reading.contrasts[peak]) > _CLEAR_CONTRAST:
        shift_s = (reading.shift_us + (peak - middle) * _BIN_US) / 1e6
        raise FormatError(
            f"{path}: its boxes do not sit on the events of {recording.path.name}, but they would about {shift_s:+.2f} "
            f"s from their times. Give the shift, such as --box-shift {shift_s:.2f}, or --box-shift 0 if they are "
            "right as they are. `ncars render --boxes` takes it too, and shows the result."
        )


def _contrasts(
    recording: EventFile, boxes: BoxTable, first_us: int, sensor_wh: Size
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """From -1 to 1: how much denser the events are in a box than around it, for each shift (rows) and box (columns).

    With them comes `_Reading.waiting`.
    """
    half_us, reach = _BIN_US * _WINDOW_BINS // 2, _REACH_US // _BIN_US
    boxes = boxes[(boxes["t_us"] >= first_us - half_us) & (areas(clip_boxes(boxes["xyxy"], sensor_wh)) > 0)]
    if (is_named := boxes["name"] != UNLABELLED).any():
        boxes = boxes[is_named]
    if not len(boxes):
        return np.empty((2 * reach + 1, 0)), np.empty((2 * reach + 1, 0), bool)
    labelled = boxes[boxes["t_us"] < boxes["t_us"][0] + _TESTED_US + _REACH_US]
    boxes = boxes[boxes["t_us"] < boxes["t_us"][0] + _TESTED_US]
    boxes = boxes[:: -(-len(boxes) // _MOST_BOXES)]
    start_us = int(boxes["t_us"][0]) - _REACH_US - half_us
    cell = -(-max(sensor_wh) // _MOST_CELLS)
    sums, last_us = _summed_events(recording, start_us, int(boxes["t_us"][-1]) + _REACH_US + half_us, cell, sensor_wh)
    shifts = np.arange(2 * reach + 1)[:, None]
    bins = (boxes["t_us"] - boxes["t_us"][0] + _BIN_US // 2) // _BIN_US + shifts

    def within(xyxy: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The events in each box at each shift, and its area in cells."""
        x0, y0, x1, y1 = np.rint(clip_boxes(xyxy, sensor_wh) / cell).astype(int).T
        before, after = (
            sums[at, y1, x1] - sums[at, y0, x1] - sums[at, y1, x0] + sums[at, y0, x0]
            for at in (bins, bins + _WINDOW_BINS)
        )
        return after - before, (x1 - x0) * (y1 - y0)

    # An object's edge makes most of its events, so half a cell beyond the box counts as inside.
    grow = np.array([-1, -1, 1, 1])
    inner = boxes["xyxy"] + grow * cell / 2
    (inside, area), (outside, outer_area) = within(inner), within(inner + grow * np.tile(sizes(inner), 2) * _MARGIN)
    around = (outside - inside) * area / np.maximum(outer_area - area, 1)
    contrasts = (inside - around) / (inside + around + 10)
    times_us = boxes["t_us"] + (shifts - reach) * _BIN_US
    is_recorded = (times_us >= first_us - half_us) & (times_us <= last_us + half_us)
    waiting = (inside[reach] < _QUIET_SHARE * inside) & _occupied(boxes, times_us, labelled)
    return np.where(is_recorded, contrasts, np.nan), waiting


def _occupied(boxes: BoxTable, times_us: NDArray[np.int64], labelled: BoxTable) -> NDArray[np.bool_]:
    """Whether each box's place holds a box at each of its `times_us`, by the next labelled instant beyond that time."""
    instants, starts = np.unique(labelled["t_us"], return_index=True)
    later, earlier = np.searchsorted(instants, times_us), np.searchsorted(instants, times_us, "right") - 1
    places = np.where(times_us > boxes["t_us"], later, earlier).clip(0, len(instants) - 1)
    overlaps = [np.maximum.reduceat(iou(box, labelled["xyxy"])[0], starts) for box in boxes["xyxy"]]
    return np.take_along_axis(np.transpose(overlaps), places, axis=0) >= _SAME_PLACE_IOU


def _summed_events(
    recording: EventFile, start_us: int, end_us: int, cell: int, sensor_wh: Size
) -> tuple[NDArray[np.float64], int]:
    """The number of events before each bin of time, row and column of cells, and the time of the last one read."""
    shape = ((end_us - start_us) // _BIN_US + 3, sensor_wh[1] // cell + 2, sensor_wh[0] // cell + 2)
    counts, last_us = np.zeros(shape), 0
    cursor = EventCursor(recording.events())
    for chunk in cursor.until(start_us):
        last_us = int(chunk["t"][-1])
    read = 0
    for chunk in cursor.until(end_us):
        if (read := read + len(chunk)) > _MOST_EVENTS and last_us > start_us + _REACH_US + 1_000_000:
            break
        last_us = int(chunk["t"][-1])
        stride = 1 + len(chunk) * 10**6 // (_SAMPLED_HZ * max(last_us - int(chunk["t"][0]), 1000))
        t, x, y = (chunk[field][::stride] for field in "txy")
        places = np.ravel_multi_index(((t - start_us) // _BIN_US + 1, y // cell + 1, x // cell + 1), shape, "clip")
        np.add.at(counts.ravel(), places, float(stride))
    for axis in range(3):
        counts.cumsum(axis, out=counts)
    return counts, last_us if read > _MOST_EVENTS else cursor.next_us or last_us
