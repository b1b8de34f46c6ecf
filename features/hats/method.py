"""HATS with a linear SVM: as the paper has it, and tuned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.hats.transformer import HATS, HatsOptions
from features.hats.views import describe_views, view
from features.learning import parameters
from features.learning.batches import Batch, Rows, pack
from features.learning.placement import mirror
from features.learning.streaming import LazySamples
from features.learning.svm import DEFAULT_COST, NOISE, Linear, SvmTrainer
from features.learning.svm_method import SvmMethod
from features.method import Weights
from ncars_tools.datasets.groups import validation_split
from ncars_tools.events import Events
from ncars_tools.progress import progress

_LEAST_VARIANCE = 1e-9  # a descriptor that hardly varies holds rounding errors, which must not be blown up

# docs/methods.md gives the source of each.
_PRESETS: dict[str, dict[str, Any]] = {
    "nmnist": {"cell_size": 5, "radius": 2, "tau_us": 1e11, "windows": 3},
    "ncaltech101": {"cell_size": 15, "radius": 3},
    "mnist-dvs": {"cell_size": 12, "radius": 3},
    "cifar10-dvs": {"cell_size": 12, "radius": 4, "tau_us": 2e5, "window_us": 10_000},
    "dvs-gesture": {"cell_size": 16, "radius": 3, "tau_us": 5e4},
    "shd": {"cell_size": 20, "radius": 1, "tau_us": 2e4, "windows": 8},
}


@dataclass(eq=False, repr=False)
class HatsSvm(HatsOptions, SvmMethod):
    """The paper's classifier. It takes every option of `HATS`."""

    presets = _PRESETS
    lengths, times = ("cell_size",), ("window_us",)


@dataclass(eq=False, repr=False)
class TunedHatsSvm(SvmMethod):
    """One linear SVM on several HATS descriptors of each sample, which are scaled to weigh the same.

    Validation picks which descriptors to add to the first, whether to train on mirror images too, and the cost.
    The parameters are those of the first descriptor.
    """

    presets = _PRESETS
    lengths, times = ("cell_size",), ("window_us",)

    canvas_wh: tuple[int, int] = (120, 100)
    cell_size: int = 10
    radius: int = 1
    tau_us: float = 1e9
    window_us: int = 100_000
    windows: int = 1

    @property
    def row_length(self) -> int:
        return sum(hats.row_length for hats in self._chosen())

    def describe(self, batch: Batch, out: Rows) -> None:
        describe_views(self._chosen(), batch, out)

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        targets, groups = self._encode(samples, labels, groups)
        train, held_out = validation_split(targets, groups, seed=self.seed)
        count, candidates = len(samples), self._candidates()
        self.views_ = list(candidates)
        with_mirror_images = LazySamples(partial(_sample_or_mirror_image, samples), range(2 * count))
        trainer = self._trainer(with_mirror_images, np.tile(targets, 2))
        view_of_column = np.repeat(self.views_, [hats.row_length for hats in candidates.values()])
        self.views_, merit = self._pick_views(trainer, view_of_column, train, held_out)
        _weigh_views(trainer, view_of_column, self.views_)

        both = np.concatenate([train, train + count])
        self.mirror_ = trainer.can_judge(held_out) and trainer.judge(DEFAULT_COST, both, held_out).merit > merit - NOISE
        self.cost_ = self._choose_cost(trainer, both if self.mirror_ else train, held_out)
        linear = trainer.fit(self.cost_, np.arange(count * (2 if self.mirror_ else 1)))
        self.linear_ = Linear(linear.weights.compress(np.isin(view_of_column, self.views_), axis=1), linear.biases)
        return self

    def weights(self) -> Weights:
        views = np.array([name in self.views_ for name in self._candidates()])
        return {**super().weights(), "views": views, "mirror": np.array([self.mirror_])}

    def restore(self, weights: Weights) -> None:
        self.views_ = [name for name, used in zip(self._candidates(), weights["views"], strict=True) if used]
        self.mirror_ = bool(weights["mirror"][0])
        super().restore(weights)

    def details(self, samples: Sequence[Events]) -> dict[str, Any]:
        return {**super().details(samples), "descriptors": self.views_, "mirror_images": self.mirror_}

    def _pick_views(
        self, trainer: SvmTrainer, view_of_column: NDArray[np.str_], train: NDArray[np.intp], held_out: NDArray[np.intp]
    ) -> tuple[list[str], float]:
        """Each descriptor usually helps, so one is left out only if validation is clearly against it."""
        chosen: list[str] = []
        merit = 0.0
        if not trainer.can_judge(held_out):
            return self.views_, merit
        for name in progress(self.views_, "Choosing descriptors"):
            _weigh_views(trainer, view_of_column, [*chosen, name])
            if (tried := trainer.judge(DEFAULT_COST, train, held_out).merit) > merit - NOISE:
                chosen, merit = [*chosen, name], tried
        return chosen, merit

    def _chosen(self) -> list[HATS]:
        candidates = self._candidates()
        return [candidates[name] for name in self.views_]

    def _candidates(self) -> dict[str, HATS]:
        width, height = parameters.canvas(self.canvas_wh)
        side = max(width, height)
        on_canvas = partial(view, canvas_wh=(width, height), window_us=self.window_us)
        stretched = partial(view, placement="stretch", window_us=self.window_us, divisor="neighbours", block_cells=8)
        return {
            "centred": on_canvas(
                placement="centre",
                cell_size=self.cell_size,
                radius=self.radius,
                tau_us=self.tau_us,
                windows=self.windows,
            ),
            "texture": on_canvas(cell_size=side, radius=7),
            "motion": on_canvas(cell_size=side, radius=5, tau_us=5e3, block_cells=1),
            "local motion": on_canvas(placement="centre", cell_size=-(-side // 3), tau_us=5e3),
            "layout": stretched(canvas_wh=(32, min(height, 24)), cell_size=8, radius=5),
            "outline": stretched(canvas_wh=(24, min(height, 24)), cell_size=4),
        }


def _sample_or_mirror_image(samples: Sequence[Events], index: int) -> Events:
    if index < len(samples):
        return samples[index]
    batch = pack([samples[index - len(samples)]])
    mirror(*batch)
    return batch.events


def _weigh_views(trainer: SvmTrainer, view_of_column: NDArray[np.str_], names: list[str]) -> None:
    """Train on these descriptors alone, each scaled to a total variance of 1."""
    gains = np.zeros(len(view_of_column))
    for name in names:
        columns = view_of_column == name
        gains[columns] = 1 / max(trainer.variances[columns].sum(), _LEAST_VARIANCE)
    trainer.weigh_columns(gains)
