"""HOTS (Lagorce et al. 2017): a hierarchy of time surfaces, with a linear SVM as in the HATS paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, sqrt
from typing import Any, Self
from zlib import crc32

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from features.learning import parameters
from features.learning.batches import Batch, Rows, pack, require_fit
from features.learning.svm_method import SvmMethod
from features.learning.vectors import LANES, add_scaled
from features.method import Weights, shaped
from ncars_tools.events import Events
from ncars_tools.progress import progress

_TEACHING_SAMPLES = 400
_TEACHING_EVENTS = 2_000_000
_TEACHING_SURFACES = 20_000
_MAX_EXPONENT = 30.0  # float32 reaches e^88; the origin of time moves up well before that

Prototypes = NDArray[np.float32]  # (prototype, channel, dy, dx)


@dataclass(eq=False, repr=False)
class Hots(SvmMethod):
    """Each layer gives an event the index of the prototype nearest to its time surface, as its channel in the next.

    `radius`, `tau_us` and `prototypes` are the first layer's. From layer to layer the radius and the prototypes
    double and tau grows tenfold. The features are the last layer's shares of events, in `cells` x `cells` parts of
    the sample; the paper has one. Surfaces and prototypes are scaled to length 1.
    """

    presets = {"shd": {"cells": 16}}  # noqa: RUF012
    times = ("tau_us",)

    canvas_wh: tuple[int, int] = (120, 100)
    layers: int = 3
    radius: int = 2
    tau_us: float = 5e3
    prototypes: int = 4
    cells: int = 4

    @property
    def row_length(self) -> int:
        return self._shapes()[-1][0] * parameters.whole("cells", self.cells, 1, 64) ** 2

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self._encode(samples, labels, groups)
        rng = np.random.default_rng(parameters.whole("seed", self.seed, 0))
        teaching = rng.permutation(len(samples))[:_TEACHING_SAMPLES]
        batch = pack([samples[index][: _TEACHING_EVENTS // len(teaching)].copy() for index in teaching])
        channels = self._polarities(batch)
        self.prototypes_: list[Prototypes] = []
        for layer, shape in enumerate(progress(self._shapes(), "Learning prototypes")):
            tau_us = self.tau_us * 10.0**layer
            chosen = rng.random(len(channels)) * len(channels) < _TEACHING_SURFACES
            surfaces = _surfaces(*batch, channels, chosen, shape[1], shape[2] // 2, tau_us)
            learnt = _learn(_unit(surfaces), rng.permutation(len(surfaces)), shape[0])
            self.prototypes_.append(_unit(learnt).reshape(shape))
            assign(batch, channels, self.prototypes_[-1], tau_us)
        return super().fit(samples, labels, groups)

    def describe(self, batch: Batch, out: Rows) -> None:
        channels = self._polarities(batch)
        for layer, prototypes in enumerate(self.prototypes_):
            assign(batch, channels, prototypes, self.tau_us * 10.0**layer)
        _histograms(*batch, channels, int(self.cells), out)
        np.sqrt(out, out=out)

    def weights(self) -> Weights:
        return super().weights() | {f"layer{layer}": values for layer, values in enumerate(self.prototypes_)}

    def restore(self, weights: Weights) -> None:
        self.prototypes_ = [shaped(weights, f"layer{layer}", *shape) for layer, shape in enumerate(self._shapes())]
        super().restore(weights)

    def _features_name(self) -> str:
        return f"{super()._features_name()} {[crc32(values.tobytes()) for values in self.prototypes_]}"

    def _polarities(self, batch: Batch) -> NDArray[np.int16]:
        require_fit(batch, parameters.canvas(self.canvas_wh))
        return (batch.events["p"] > 0).astype(np.int16)

    def _shapes(self) -> list[tuple[int, int, int, int]]:
        parameters.positive("tau_us", self.tau_us)
        growth = [2**layer for layer in range(parameters.whole("layers", self.layers, 1, 4))]
        counts = [2, *(parameters.whole("prototypes", self.prototypes, 2, 64 // growth[-1]) * by for by in growth)]
        sides = [2 * parameters.whole("radius", self.radius, 1, 16 // growth[-1]) * by + 1 for by in growth]
        return [(counts[layer + 1], counts[layer], side, side) for layer, side in enumerate(sides)]


def assign(batch: Batch, channels: NDArray[np.int16], prototypes: Prototypes, tau_us: float) -> None:
    """Replace each event's channel by the prototype nearest to its time surface.

    Among prototypes of length 1, that is the one with the largest dot product. Rather than take the products anew,
    each pixel keeps them, and an event adds its change to the pixels in reach: less work by the number of channels.
    """
    count, channel_count, side, _ = prototypes.shape
    stamps = np.zeros((channel_count, side, -(-side * count // LANES) * LANES), np.float32)
    stamps[..., : side * count] = prototypes[..., ::-1, ::-1].transpose(1, 2, 3, 0).reshape(channel_count, side, -1)
    _assign(*batch, channels, stamps, count, tau_us)


def _unit(rows: Rows) -> Rows:
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows


@njit(cache=True, nogil=True)
def _assign(
    events: Events,
    offsets: NDArray[Any],
    sizes: NDArray[Any],
    channels: NDArray[np.int16],
    stamps: NDArray[np.float32],
    count: int,
    tau_us: float,
) -> None:
    (channel_count, side, length), stamp = stamps.shape, stamps.ravel()
    for index in range(len(sizes)):
        width, height = sizes[index, 0], sizes[index, 1]
        stride = width * count + length
        products = np.zeros((height + side) * stride, np.float32)
        gains = np.zeros(height * width * channel_count, np.float32)
        origin_us = events[offsets[index]]["t"] if width else 0
        for position in range(offsets[index], offsets[index + 1]):
            event, channel = events[position], channels[position]
            if (event["t"] - origin_us) / tau_us > _MAX_EXPONENT:
                _fade(products, exp((origin_us - event["t"]) / tau_us))
                _fade(gains, exp((origin_us - event["t"]) / tau_us))
                origin_us = event["t"]
            gain = np.float32(exp((event["t"] - origin_us) / tau_us))
            pixel = (event["y"] * width + event["x"]) * channel_count + channel
            change, gains[pixel] = gain - gains[pixel], gain
            corner = event["y"] * stride + event["x"] * count
            for dy in range(side):
                for dx in range(0, length, LANES):
                    add_scaled(products, corner + dy * stride + dx, stamp, (channel * side + dy) * length + dx, change)
            centre, winner, best = corner + side // 2 * (stride + count), 0, np.float32(-np.inf)
            for prototype in range(count):
                nearness = products[np.uintp(centre + prototype)]
                winner, best = (prototype if nearness > best else winner), max(best, nearness)
            channels[position] = winner


@njit(cache=True, nogil=True)
def _fade(values: NDArray[np.float32], factor: float) -> None:
    for index in range(len(values)):
        faded = values[index] * factor
        values[index] = faded if abs(faded) > 1e-20 else 0  # subnormal numbers are slow


@njit(cache=True, nogil=True)
def _surfaces(
    events: Events,
    offsets: NDArray[Any],
    sizes: NDArray[Any],
    channels: NDArray[np.int16],
    chosen: NDArray[np.bool_],
    channel_count: int,
    radius: int,
    tau_us: float,
) -> Rows:
    """The time surfaces of the chosen events, each (channel, dy, dx), flat."""
    side, row = 2 * radius + 1, 0
    out = np.zeros((chosen.sum(), channel_count * side * side), np.float32)
    for index in range(len(sizes)):
        last_us = np.full((channel_count, sizes[index, 1] + side, sizes[index, 0] + side), -np.inf)
        for position in range(offsets[index], offsets[index + 1]):
            x, y = events[position]["x"], events[position]["y"]
            now_us = events[position]["t"] - events[offsets[index]]["t"]
            last_us[channels[position], y + radius, x + radius] = now_us
            if chosen[position]:
                for column, then_us in enumerate(last_us[:, y : y + side, x : x + side].flat):
                    out[row, column] = exp((then_us - now_us) / tau_us) if then_us > now_us - 20 * tau_us else 0
                row += 1
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _learn(surfaces: Rows, order: NDArray[Any], count: int) -> Rows:
    """The paper's online clustering of surfaces of length 1, started from the first in `order`."""
    prototypes, wins = np.zeros((count, surfaces.shape[1]), np.float32), np.zeros(count)
    for step, row in enumerate(order):
        surface = surfaces[row]
        if step < count:
            fresh = prototypes[step]
            fresh += surface  # assigning to a slice would cost numba seconds to compile
            continue
        winner, least = 0, np.float32(1e30)
        for prototype in range(count):
            distance = np.float32(0)
            for column in range(len(surface)):
                distance += (prototypes[prototype, column] - surface[column]) ** 2
            if distance < least:
                winner, least = prototype, distance
        nearest = prototypes[winner]
        cosine = (nearest * surface).sum() / sqrt((nearest * nearest).sum())
        nearest += np.float32(0.01 / (1 + wins[winner] / 20_000)) * (surface - np.float32(cosine) * nearest)
        wins[winner] += 1
    return prototypes


@njit(cache=True, nogil=True)
def _histograms(
    events: Events, offsets: NDArray[Any], sizes: NDArray[Any], channels: NDArray[np.int16], cells: int, out: Rows
) -> None:
    for index in range(len(sizes)):
        counts = np.zeros((cells, cells, out.shape[1] // cells**2))
        for position in range(offsets[index], offsets[index + 1]):
            x, y = events[position]["x"], events[position]["y"]
            counts[y * cells // sizes[index, 1], x * cells // sizes[index, 0], channels[position]] += 1
        for column, count in enumerate(counts.ravel()):
            out[index, column] = count / max(offsets[index + 1] - offsets[index], 1)
