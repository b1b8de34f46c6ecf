"""The two classifiers on spiking Gabor filters that the HATS paper compares with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from features.comparisons.gabor import REFRACTORY_MS, GaborLayers
from features.learning import parameters
from features.learning.batches import Batch, Rows, describe_batches, map_batches
from features.learning.svm_method import SvmMethod
from features.method import Method, Weights, as_decision, shaped
from ncars_tools.events import Events
from ncars_tools.progress import progress

_PUBLISHED = {"threshold": 150, "leak_per_ms": 25, "denoise_ms": 10, "placement": "origin"}
_PRESETS = {"nmnist": _PUBLISHED}
_CLASS_LEAK_PER_MS = 1


@dataclass(eq=False, repr=False)
class GaborSnn(GaborLayers, SvmMethod):
    """A linear SVM on the square roots of C1's spike counts. The HATS paper gives no details, so they are ours."""

    presets = _PRESETS
    lengths = ("pool",)

    @property
    def row_length(self) -> int:
        return self.neurons

    def describe(self, batch: Batch, out: Rows) -> None:
        self.count_spikes(batch, out)
        np.sqrt(out, out=out)


@dataclass(eq=False, repr=False)
class HFirst(GaborLayers, Method):
    """H-First (Orchard et al. 2015): one spiking neuron a class (S2), weighted by that class's C1 spikes in training.

    The class that fires most wins. The original counts a tie or silence as an error; here the total input decides.
    """

    presets = _PRESETS
    lengths = ("pool",)

    class_threshold: float = 150
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        targets, _ = self._encode(samples, labels, groups)
        parameters.positive("class_threshold", self.class_threshold)
        totals, done = np.zeros((self.neurons, len(self.classes_)), np.float32), 0
        counted = progress(samples, "Features", unit=" samples", delay=1)
        for rows in describe_batches(
            self.count_spikes, counted, self.neurons, jobs=self.jobs, scheduler=self.scheduler
        ):
            totals += rows.T @ np.eye(len(self.classes_), dtype=np.float32)[targets[done : done + len(rows)]]
            done += len(rows)
        totals *= 100 / np.maximum(np.linalg.norm(totals, axis=0), 1)
        self.synapses_ = np.where(totals < 1, np.float32(-1), totals.round(1))
        return self

    def decision_function(self, samples: Sequence[Events]) -> NDArray[Any]:
        self._require_fitted()
        votes = map_batches(self._vote, samples, len(self.classes_), jobs=self.jobs, scheduler=self.scheduler)
        return as_decision(votes)

    def weights(self) -> Weights:
        return {"synapses": self.synapses_}

    def restore(self, weights: Weights) -> None:
        self.synapses_ = shaped(weights, "synapses", self.neurons, len(self.classes_))

    def _vote(self, batch: Batch, out: Rows) -> None:
        _vote(*self.spikes(batch), self.synapses_, parameters.positive("class_threshold", self.class_threshold), out)


@njit(cache=True, nogil=True)
def _vote(spikes: NDArray[Any], offsets: NDArray[Any], synapses: Rows, threshold: float, out: Rows) -> None:
    """Each class's share of the spikes. Its total input, squeezed to less than one spike, breaks ties."""
    classes = synapses.shape[1]
    for index in range(len(out)):
        potentials, inputs, fired = np.zeros(classes), np.zeros(classes), np.zeros(classes)
        updated_ms, fired_ms = 0, -REFRACTORY_MS - 1
        for position in range(offsets[index], offsets[index + 1]):
            now_ms, neuron = spikes[position, 0], spikes[position, 1]
            leak, winner = (now_ms - updated_ms) * _CLASS_LEAK_PER_MS, 0
            for label in range(classes):
                inputs[label] += synapses[neuron, label]
                if now_ms - fired_ms > REFRACTORY_MS:
                    potentials[label] += synapses[neuron, label] - min(max(potentials[label], -leak), leak)
                    winner = label if potentials[label] > potentials[winner] else winner
            updated_ms = now_ms
            if potentials[winner] > threshold:
                potentials[:], fired_ms = 0, now_ms
                fired[winner] += 1
        out[index] = (fired + inputs / (np.abs(inputs).sum() + 1) / 2) / (fired.sum() + 1)
