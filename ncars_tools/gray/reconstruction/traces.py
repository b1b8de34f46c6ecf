"""The network's input: at every pixel, fading counts of the events before an instant and of those after it.

Such a count is called a trace. An event's weight in it fades with its distance in time from the instant, and also
with every event that the same pixel fires in between. So a trace means much the same at any speed, and neither a hot
pixel nor the drift of unequal thresholds can make it grow without bound.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.events import Events

Traces = NDArray[np.int8]  # rows, columns, channels

FADE_US = (12_000, 70_000, 400_000, 2_400_000)
FADE_EVENTS = (6, 6, 10, 40)
CHANNELS = 16  # past and future; brighter less darker, and both together; four rates of fading
UNIT = 14  # a trace of x is stored as UNIT * x / sqrt(1 + |x| / 2), which spends the byte on small values

_MOST_CELLS = 320_000
_TICK_BITS, _CELL_BITS = 11, 21
_CELL_MASK = (1 << _CELL_BITS - 1) - 1
_MULTIPLE = 16  # the network halves its picture four times


class Grid(NamedTuple):
    """The cells in which events are counted: squares of `binning` pixels each way, so that a large sensor costs
    no more than a small one."""

    sensor_wh: tuple[int, int]
    binning: int

    @classmethod
    def of(cls, sensor_wh: tuple[int, int]) -> "Grid":
        return cls(sensor_wh, ceil(sqrt(sensor_wh[0] * sensor_wh[1] / _MOST_CELLS)))

    @property
    def used(self) -> tuple[int, int]:
        """Rows and columns that hold pixels."""
        return ceil(self.sensor_wh[1] / self.binning), ceil(self.sensor_wh[0] / self.binning)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns, with the empty ones that the network needs at the bottom and the right."""
        rows, columns = (ceil(side / _MULTIPLE) * _MULTIPLE for side in self.used)
        return rows, columns


class Stretch(NamedTuple):
    """The events of a stretch of time at four bytes each: 11 bits of time, then the cell, then the polarity."""

    duration_us: int
    keys: NDArray[np.uint32]


def pack(chunks: Iterable[Events], start_us: int, end_us: int, grid: Grid) -> Stretch:
    """Pack time-sorted events that lie on the sensor, from `start_us` until before `end_us`."""
    columns = np.arange(grid.sensor_wh[0], dtype=np.uint32) // grid.binning
    rows = np.arange(grid.sensor_wh[1], dtype=np.uint32) // grid.binning * grid.shape[1]
    parts = [_pack(chunk, start_us, end_us - start_us, columns, rows) for chunk in chunks]
    return Stretch(end_us - start_us, np.concatenate([np.empty(0, np.uint32), *parts]))


def fired_cells(stretches: Iterable[Stretch], grid: Grid) -> NDArray[np.uint8]:
    """1 for each cell that has an event, and 0 for the others."""
    fired = np.zeros(grid.shape, np.uint8)
    for stretch in stretches:
        _mark(fired.ravel(), stretch.keys)
    return fired


class Tracer:
    """Goes through a recording's stretches in order, remembering the past."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._past = np.zeros((grid.shape[0] * grid.shape[1], CHANNELS // 2), np.float32)
        self._kept = np.tile(np.exp(-1 / np.array(FADE_EVENTS, np.float32) / grid.binning**2), 2)

    def advance(self, stretches: Sequence[Stretch], beyond: Sequence[Stretch] = ()) -> Iterator[Traces]:
        """Yield the traces at the end of each of `stretches`. Those `beyond` them serve only as their future."""
        future = np.zeros_like(self._past)
        for stretch in reversed(beyond):
            self._add(future, stretch, backwards=True)
        futures = [future]
        for stretch in reversed(stretches[1:]):
            futures.append(futures[-1].copy())
            self._add(futures[-1], stretch, backwards=True)
        for stretch in stretches:
            self._add(self._past, stretch, backwards=False)
            yield _combine(self._past, futures.pop()).reshape(*self._grid.shape, CHANNELS)

    def _add(self, state: NDArray[np.float32], stretch: Stretch, backwards: bool) -> None:
        fade, weights = _fading(stretch.duration_us, self._grid.binning, backwards)
        _add(state, stretch.keys, backwards, fade, weights, self._kept)


@lru_cache(maxsize=16)
def _fading(duration_us: int, binning: int, backwards: bool) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """What is left of a cell's traces after the stretch, and what an event adds to them, by its tick and polarity."""
    ticks = (np.arange(1 << _TICK_BITS) + 0.5) / (1 << _TICK_BITS)
    weights = np.exp(-np.outer(ticks if backwards else 1 - ticks, duration_us / np.array(FADE_US))) / binning**2
    weights = np.hstack([-weights, weights, weights, weights]).reshape(-1, CHANNELS // 2)
    fade = np.tile(np.exp(-duration_us / np.array(FADE_US)), 2)
    return np.where(fade > 1e-9, fade, 0).astype(np.float32), np.where(abs(weights) > 1e-9, weights, 0).astype(
        np.float32
    )


@njit(cache=True, nogil=True)
def _pack(events: Any, start_us: int, duration_us: int, columns: Any, rows: Any) -> Any:
    keys = np.empty(len(events), np.uint32)
    ticks_a_us = (1 << _TICK_BITS) / duration_us
    for i in range(len(events)):
        event = events[i]
        cell = rows[np.uint16(event.y)] + columns[np.uint16(event.x)]
        keys[i] = int((event.t - start_us) * ticks_a_us) << _CELL_BITS | cell << 1 | (event.p > 0)
    return keys


@njit(cache=True, nogil=True)
def _mark(fired: Any, keys: Any) -> None:
    for key in keys:
        fired[np.uint64(key >> 1 & _CELL_MASK)] = 1


@njit(cache=True, nogil=True, fastmath=True)
def _add(state: Any, keys: Any, backwards: bool, fade: Any, weights: Any, kept: Any) -> None:
    for cell in range(len(state)):
        for channel in range(CHANNELS // 2):
            value = state[cell, channel] * fade[channel]
            # Numbers near the smallest that a float holds are very slow on some processors.
            state[cell, channel] = value if abs(value) > np.float32(1e-6) else np.float32(0)
    for i in range(len(keys)):
        key = keys[np.uint64(len(keys) - 1 - i if backwards else i)]
        fired, row = np.uint64(key >> 1 & _CELL_MASK), np.uint64(key >> _CELL_BITS << 1 | key & 1)
        for channel in range(CHANNELS // 2):
            state[fired, channel] = state[fired, channel] * kept[channel] + weights[row, channel]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _combine(past: Any, future: Any) -> Any:
    """Join past and future, take out the sensor's leaning towards one polarity, and round to bytes."""
    # The leaning is measured where both polarities fire, which leaves out hot pixels and leak events.
    surplus, total = 0.0, 100.0
    for cell in range(len(past)):
        signed, both = past[cell, 3] + future[cell, 3], past[cell, 7] + future[cell, 7]
        weight = max(both - abs(signed) - np.float32(1), np.float32(0))
        surplus, total = surplus + weight * signed, total + weight * both
    leaning = np.float32(surplus / total)

    traces, values = (
        np.empty((len(past) // _MULTIPLE, _MULTIPLE * CHANNELS), np.int8),
        np.empty(_MULTIPLE * CHANNELS, np.float32),
    )
    for run in range(len(traces)):  # a few cells at a time, so that the roots are taken eight at once
        for i in range(_MULTIPLE):
            cell = run * _MULTIPLE + i
            for rate in range(4):
                values[i * CHANNELS + rate] = past[cell, rate] - leaning * past[cell, 4 + rate]
                values[i * CHANNELS + 4 + rate] = past[cell, 4 + rate]
                values[i * CHANNELS + 8 + rate] = future[cell, rate] - leaning * future[cell, 4 + rate]
                values[i * CHANNELS + 12 + rate] = future[cell, 4 + rate]
        for i in range(len(values)):
            value = np.float32(UNIT) * values[i] / np.sqrt(np.float32(1) + np.float32(0.5) * abs(values[i]))
            traces[run, i] = np.int32(min(max(np.rint(value), np.float32(-127)), np.float32(127)))
    return traces
