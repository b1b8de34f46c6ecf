"""The `dts-snn` baseline: the authors' network, trained with their recipe or with ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from features.dts.network import DtsNetwork
from features.dts.neurons import Neurons
from features.dts.settings import MAX_VALUES, SurfaceSettings
from features.dts.surfaces import Grid
from features.learning import parameters
from features.learning.augmentation import Augmentation
from features.learning.batches import Batch, pack, require_fit, unpack
from features.learning.network_method import NetworkMethod
from features.learning.placement import place
from features.learning.streaming import dataset_samples
from features.method import durations_us, surveyed
from ncars_tools.errors import SettingsError
from ncars_tools.events import Events
from ncars_tools.muon import Muon

_RATE_TO_LOGIT = 10
_WEIGHT_DECAY = 0.05
_SMOOTHING_CELLS = 0.6
# The few cell weights settle early, and their gradient costs more than all the rest of a step.
_CELL_WEIGHT_CHANCE = 0.1
_SHORTEST_WINDOW_US = 1000
_TIMES = ("step_us", "tau1_us", "tau2_us", "tau_m_us", "tau_s_us")


@dataclass(eq=False, repr=False, kw_only=True)
class DtsSnn(NetworkMethod, SurfaceSettings):
    """`SurfaceSettings` describes the parameters of the surfaces, and `NetworkMethod` those of training.

    Args:
        hidden: Neurons in the hidden layer.
        tau_m_us, tau_s_us: Time constants of the membrane and the synapses.
        threshold: The potential above which a neuron fires, and half the width of the boxcar gradient.
        centre: Move each sample to the centre of the canvas.
        recipe: "ours", or "authors": their initial weights, loss and constant Adam, with no augmentation, centring
            or mirror image.
    """

    augmentation = Augmentation(shorten=0.3, drop=0.5, noise=0.1, erase=0.2, zoom=0.1, shift=0.05)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "dvs-gesture": {
            **dict(zip(_TIMES, (5_000, 50_000, 100_000, 60_000, 20_000), strict=True)),
            **{"steps": 300, "radius": 3, "cell_size": 16, "batch_size": 16},
        },
        "shd": {
            **dict(zip(_TIMES, (1_000, 20_000, 40_000, 40_000, 20_000), strict=True)),
            **{"steps": 500, "radius": 1, "cell_size": 20, "batch_size": 256, "hidden": 128, "polarities": 1},
        },
    }

    lengths, times = ("cell_size",), _TIMES

    epochs: int = 30
    batch_size: int = 128
    hidden: int = 400
    tau_m_us: float = 12_000
    tau_s_us: float = 4_000
    threshold: float = 0.05
    centre: bool = True
    recipe: str = "ours"

    @classmethod
    def for_dataset(cls, dataset: Any) -> dict[str, Any]:
        """The authors' settings for their three datasets. For any other, N-CARS's are scaled to its samples."""
        chosen = super().for_dataset(dataset)
        chosen["centre"] = bool(dataset.protocol) or dataset.preset in ("ncars", "ncaltech101")
        if dataset.preset in (*cls.presets, "ncars") or dataset.protocol:
            return chosen
        if len(dataset):
            # One digit is enough, and gives round times that do not change with a few samples more or less.
            duration_us = float(f"{np.median(durations_us(dataset_samples(dataset))):.1g}")
            chosen |= cls._times_for(max(duration_us, _SHORTEST_WINDOW_US))
        if dataset.canvas_wh:
            chosen["cell_size"] = max(round(max(dataset.canvas_wh) / 12), 3)
        return chosen

    def operations_per_step(self) -> int:
        """The paper's count: Eq. 9 for the surfaces, plus one for each synapse, as if every neuron fired."""
        grid = self.grid()
        surfaces = 2 * prod(grid.cell_shape) * grid.size
        return surfaces + int(self.hidden) * (grid.size + len(self.classes_))

    def details(self, samples: Sequence[Events]) -> dict[str, Any]:
        facts = {**super().details(samples), "operations_per_step": self.operations_per_step()}
        if some := [samples[i] for i in surveyed(len(samples))]:
            network: Any = self.network_
            facts["synaptic_operations_per_step"] = round(network.synaptic_operations(self._arrange(pack(some))))
        return facts

    @property
    def _ours(self) -> bool:
        return parameters.one_of("recipe", self.recipe, ("ours", "authors")) == "ours"

    def _build(self, classes: int) -> DtsNetwork:
        parameters.flag("centre", self.centre)
        grid, decays = self.grid(), (self._decay("tau_m_us"), self._decay("tau_s_us"))
        if self.tau_s_us >= self.tau_m_us:
            raise SettingsError(f"tau_s_us must be below tau_m_us, but they are {self.tau_s_us} and {self.tau_m_us}.")
        gain, threshold = self.tau_m_us / (self.tau_m_us - self.tau_s_us), self.threshold
        neurons = Neurons(*map(np.float32, (*decays, gain, parameters.positive("threshold", threshold))))
        hidden = parameters.whole("hidden", self.hidden, 1, MAX_VALUES // max(grid.size, grid.steps))
        network = DtsNetwork(grid, neurons, hidden, classes)
        if self._ours:
            nn.init.ones_(network.cell_weights)  # weights of either sign cancel, and most input neurons stay silent
            network.output_weights.data *= 0.4  # keeps the output potentials inside the boxcar for more of the time
        return network

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        cell, hidden, output = self.network_.parameters()
        if not self._ours:
            return [torch.optim.Adam([cell, hidden, output], 1e-3, fused=True)]
        return [
            torch.optim.Adam([cell], 1e-2),
            Muon([hidden], 0.02, _WEIGHT_DECAY, partial(_balance, self.grid())),
            torch.optim.AdamW([output], 4e-4, weight_decay=_WEIGHT_DECAY),
        ]

    def _arrange(self, batch: Batch) -> list[Events]:
        require_fit(batch, self.canvas_wh)
        place(batch, parameters.canvas(self.canvas_wh), "centre" if self.centre and self._ours else "origin")
        return unpack(batch)

    def _augment(self, sample: Events, rng: np.random.Generator) -> Events:
        return super()._augment(sample, rng) if self._ours else sample

    def _forward(self, samples: list[Events], rng: np.random.Generator | None) -> Tensor:
        skip = rng and self._ours and rng.random() >= _CELL_WEIGHT_CHANCE
        return self.network_(samples, hold_cell_weights=bool(skip))

    def _loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self._ours:
            return super()._loss(_RATE_TO_LOGIT * scores, targets)
        return nn.functional.mse_loss(scores, nn.functional.one_hot(targets, scores.shape[1]).float())

    def _anneals(self) -> bool:
        return self._ours

    def _views(self) -> Sequence[bool]:
        return super()._views() if self._ours else (False,)


def _balance(grid: Grid, update: Tensor) -> Tensor:
    """Whiten an update of the hidden weights over a patch's offsets, and blur it over neighbouring cells.

    The offsets of a patch rise and fall together, and the shape is in their differences; what is learnt at one cell
    is likely to hold at the next.
    """
    by_offset = update.reshape(grid.size // (grid.rows * grid.columns), -1)
    by_offset = by_offset / (by_offset.norm() + 1e-20)
    power, directions = torch.linalg.eigh(by_offset @ by_offset.T)
    whiten = directions * (power.clamp(min=0) + 1e-5 * power[-1] + 1e-20) ** -0.4 @ directions.T
    cells = _blur(grid.columns) @ (whiten @ by_offset).reshape(-1, grid.columns, update.shape[1])
    return (_blur(grid.rows) @ cells.reshape(len(by_offset), grid.rows, -1)).reshape(update.shape)


def _blur(length: int) -> Tensor:
    distance = torch.arange(length)[:, None] - torch.arange(length)
    return torch.exp(-0.5 * (distance / _SMOOTHING_CELLS) ** 2)
