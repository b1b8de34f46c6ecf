"""The first two layers of H-First (Orchard et al. 2015): spiking Gabor filters (S1) and their pooling (C1).

As in the author's code, potentials are integers and time runs in whole milliseconds.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.learning import parameters
from features.learning.batches import Batch, Rows
from features.learning.placement import PLACEMENTS, place
from features.learning.vectors import NEURON_LANES, leak_and_add
from ncars_tools.events import Events

ORIENTATIONS = 12
REFRACTORY_MS = 5

_SIDE = 7
_NEVER = -(2**40)


@dataclass(eq=False, repr=False)
class GaborLayers:
    """Settings of S1 and C1. The published ones, for N-MNIST, leave a sparse N-CARS sample all but silent.

    Args:
        threshold: An S1 neuron fires above this. Its weights have length 100.
        leak_per_ms: How fast its potential returns to zero.
        denoise_ms: Drop an event unless a neighbouring pixel had one this recently; 0 keeps all.
        pool: Side of a C1 cell.
        placement: As for `HATS`.
    """

    canvas_wh: tuple[int, int] = (120, 100)
    threshold: int = 60
    leak_per_ms: int = 1
    denoise_ms: int = 0
    pool: int = 4
    placement: str = "centre"

    @property
    def neurons(self) -> int:
        """C1 neurons, ordered by cell (row-major) and orientation."""
        pool = parameters.whole("pool", self.pool, 1, parameters.MAX_CANVAS_SIDE)
        width, height = parameters.canvas(self.canvas_wh)
        return -(-width // pool) * -(-height // pool) * ORIENTATIONS

    def spikes(self, batch: Batch) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """C1's spikes as rows (millisecond, neuron), and the offset of each sample's first."""
        canvas_wh = parameters.canvas(self.canvas_wh)
        place(batch, canvas_wh, parameters.one_of("placement", self.placement, PLACEMENTS))
        return _spikes(
            batch.events,
            batch.offsets,
            *canvas_wh,
            gabor_filters(),
            parameters.whole("threshold", self.threshold, 1, 10_000),
            parameters.whole("leak_per_ms", self.leak_per_ms, 0, 10_000),
            parameters.whole("denoise_ms", self.denoise_ms, 0, 10**6),
            parameters.whole("pool", self.pool, 1, parameters.MAX_CANVAS_SIDE),
        )

    def count_spikes(self, batch: Batch, out: Rows) -> None:
        spikes, offsets = self.spikes(batch)
        for row, own in zip(out, np.split(spikes[:, 1], offsets[1:-1]), strict=True):
            row[:] = np.bincount(own, minlength=len(row))


@cache
def gabor_filters() -> NDArray[np.int32]:
    """(dy, dx, orientation): zero mean, length 100, rounded."""
    y, x = np.mgrid[:_SIDE, :_SIDE][..., None] - _SIDE // 2
    angles = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS
    across, along = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    filters = np.exp(-(across**2 + 0.09 * along**2) / (2 * 2.8**2)) * np.cos(2 * np.pi * across / 5)
    filters -= filters.mean(axis=(0, 1))
    filters *= 100 / np.linalg.norm(filters, axis=(0, 1))
    return np.pad(filters.round().astype(np.int32), ((0, 0), (0, 0), (0, NEURON_LANES - ORIENTATIONS)))


@njit(cache=True, nogil=True, error_model="numpy")
def _spikes(
    events: Events,
    offsets: NDArray[Any],
    width: int,
    height: int,
    filters: NDArray[np.int32],
    threshold: int,
    leak_per_ms: int,
    denoise_ms: int,
    pool: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    across = -(-width // pool)
    potentials, weights = np.empty(2 * height * width * NEURON_LANES, np.int32), filters.ravel()
    updated_ms, fired_ms = np.empty(2 * height * width, np.int64), np.empty(2 * height * width, np.int64)
    seen_ms, passed_ms = np.empty((height + 2, width + 2), np.int64), np.empty((-(-height // pool), across), np.int64)
    spikes, starts = [(0, 0)][:0], np.zeros(len(offsets), np.int64)
    for index in range(len(offsets) - 1):
        potentials[:], updated_ms[:], fired_ms[:], seen_ms[:], passed_ms[:] = 0, 0, _NEVER, _NEVER, _NEVER
        for event in events[offsets[index] : offsets[index + 1]]:
            now_ms = (event["t"] - events[offsets[index]]["t"] + 500) // 1000
            x0, y0, p = event["x"], event["y"], int(event["p"] > 0)
            if denoise_ms and _is_alone(seen_ms, x0, y0, now_ms, denoise_ms):
                continue
            for y in range(max(y0 - _SIDE // 2, 0), min(y0 + _SIDE // 2 + 1, height)):
                for x in range(max(x0 - _SIDE // 2, 0), min(x0 + _SIDE // 2 + 1, width)):
                    pixel = np.uintp((p * height + y) * width + x)
                    if now_ms - fired_ms[pixel] <= REFRACTORY_MS:
                        continue
                    leak = min((now_ms - updated_ms[pixel]) * leak_per_ms, 2**30)
                    updated_ms[pixel] = now_ms
                    first = np.intp(pixel) * NEURON_LANES
                    offset = ((y - y0 + _SIDE // 2) * _SIDE + x - x0 + _SIDE // 2) * NEURON_LANES
                    highest = leak_and_add(potentials, first, weights, offset, np.int32(leak))
                    if highest <= threshold:
                        continue
                    winner = 0
                    for orientation in range(ORIENTATIONS - 1, -1, -1):
                        winner = orientation if potentials[np.uintp(first + orientation)] == highest else winner
                        potentials[np.uintp(first + orientation)] = 0
                    fired_ms[pixel] = now_ms
                    if now_ms - passed_ms[y // pool, x // pool] > REFRACTORY_MS:
                        passed_ms[y // pool, x // pool] = now_ms
                        spikes.append((now_ms, (y // pool * across + x // pool) * ORIENTATIONS + winner))
        starts[index + 1] = len(spikes)
    return np.array(spikes).reshape((-1, 2)) if len(spikes) else np.empty((0, 2), np.int64), starts


@njit(cache=True, nogil=True)
def _is_alone(seen_ms: NDArray[np.int64], x: int, y: int, now_ms: int, denoise_ms: int) -> bool:
    seen_ms[y + 1, x + 1] = _NEVER
    latest_ms = _NEVER
    for dy in range(3):
        for dx in range(3):
            latest_ms = max(latest_ms, seen_ms[y + dy, x + dx])
    seen_ms[y + 1, x + 1] = now_ms
    return now_ms - latest_ms > denoise_ms
