"""Telling real activity from hot pixels and noise.

Light that moves across a sensor reaches neighbouring pixels together. A hot pixel fires far more often than those
around it, and noise fires each pixel by itself. Neither rule needs to know the camera.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ncars_tools.events import EventCursor, Events

_STRETCH_US = 2_000_000  # pixels are judged anew in each stretch, since they heat up and cool down
_HOT_RATIO = 5  # a hot pixel fires this many times as often as most pixels around it
_HOT_EVENTS = 20
_HOT_HZ = 20
_RADIUS = 2
_HOT_NEIGHBOURS = 8  # hot pixels come in clusters, up to 3 x 3, and in lines
_NOISE_CELLS = 12  # along each side of the sensor
_QUIET_SHARE = 0.2
_LEAST_CORRELATION = 0.08
_CHANCE_DEVIATIONS = 4


@dataclass(frozen=True)
class HotPixels:
    """`mask` is true, by row and column, for each pixel that was hot at some time. They fired `events` while hot."""

    mask: NDArray[np.bool_]
    events: int

    @property
    def xy(self) -> NDArray[np.intp]:
        """Their columns and rows, (n, 2)."""
        return np.argwhere(self.mask)[:, ::-1]


def find_hot_pixels(chunks: Iterable[Events], sensor_wh: tuple[int, int]) -> HotPixels:
    """The hot pixels of time-sorted chunks of events, in flat memory. For one array, pass `[events]`."""
    mask, fired = np.zeros(sensor_wh[::-1], bool), 0
    cursor = EventCursor(chunks)
    while (start_us := cursor.next_us) is not None:
        counts, last_us = np.zeros(mask.shape, np.int64), start_us
        for part in cursor.until(start_us + _STRETCH_US):
            np.add.at(counts.ravel(), part["y"].astype(np.intp) * sensor_wh[0] + part["x"], 1)
            last_us = int(part["t"][-1])
        hot = hot_mask(counts, last_us - start_us)
        mask |= hot
        fired += int(counts[hot].sum())
    return HotPixels(mask, fired)


def hot_mask(counts: NDArray[np.integer], duration_us: int, least_events: int = _HOT_EVENTS) -> NDArray[np.bool_]:
    """Which pixels are hot, given each one's number of events in `duration_us`. None has under `least_events`."""
    padded = np.pad(counts, _RADIUS, "reflect" if min(counts.shape) else "constant")
    rows, columns = np.divmod(
        np.flatnonzero(counts >= max(least_events, _HOT_HZ * duration_us // 10**6)), counts.shape[1]
    )
    corners, limits = rows * padded.shape[1] + columns, counts[rows, columns] // _HOT_RATIO
    as_busy = np.full(len(rows), -1, np.int8)  # the pixel itself is among those counted
    for down, right in product(range(2 * _RADIUS + 1), repeat=2):
        as_busy += padded.ravel()[down * padded.shape[1] + right :][corners] >= limits
    mask = np.zeros(counts.shape, bool)
    mask[rows, columns] = as_busy <= _HOT_NEIGHBOURS
    return mask


def noise_floor(counts: NDArray[np.integer], balance: NDArray[np.integer] | None = None) -> float:
    """The events a pixel that noise explains: what the quietest parts of the sensor have, if they show nothing.

    `counts` has each pixel's number of events, and `balance` its brighter events less its darker ones. Without
    that, the quietest parts are taken to show nothing.
    """
    balance = np.zeros_like(counts) if balance is None else balance
    height, width = (max(side // _NOISE_CELLS, 1) for side in counts.shape)
    rows, columns = counts.shape[0] // height, counts.shape[1] // width
    counts, balance = (
        each[: rows * height, : columns * width].reshape(rows, height, columns, width) for each in (counts, balance)
    )
    totals = counts.sum(axis=1, dtype=np.int32).sum(axis=2)
    quiet = np.argsort(totals, axis=None, kind="stable")[: max(int(_QUIET_SHARE * totals.size), 1)]
    if not is_bare_noise(balance[quiet // columns, :, quiet % columns].reshape(-1, width)):
        return 0
    return float(totals.flat[quiet].mean()) / (height * width)


def is_bare_noise(balance: NDArray[np.integer]) -> bool:
    """Whether a region shows nothing, given each pixel's brighter events less its darker ones.

    Moving edges and textures tie the signs of nearby pixels together, along one direction at least. Noise does not, at
    any rate.
    """
    signs = np.sign(balance).astype(np.float32)
    signs -= signs.mean()
    shifted = ((each[lag:], each[:-lag]) for each in (signs, signs.T) for lag in (1, 2))
    dependence = max(abs(float(np.einsum("ij,ij", a, b))) for a, b in shifted)
    by_chance = max(_LEAST_CORRELATION, _CHANCE_DEVIATIONS / signs.size**0.5) * float(np.einsum("ij,ij", signs, signs))
    return dependence <= by_chance + _CHANCE_DEVIATIONS
