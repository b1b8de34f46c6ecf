"""The methods that are a feature extractor followed by a linear SVM."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.learning import parameters
from features.learning.batches import Batch, Rows, map_batches
from features.learning.streaming import feature_rows
from features.learning.svm import DEFAULT_COST, Linear, SvmTrainer
from features.method import Method, Weights, shaped
from ncars_tools.datasets.groups import validation_split
from ncars_tools.events import Events

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class SvmMethod(Method):
    """A subclass supplies `row_length` and `describe`.

    `cost` is the SVM's C times the mean squared distance of the rows from their mean. Left at None, it is tuned on
    20% of the training samples, by group, before the SVM is fitted again on them all.
    """

    cost: float | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None

    @property
    def row_length(self) -> int:
        raise NotImplementedError

    def describe(self, batch: Batch, out: Rows) -> None:
        """Write the features of one batch into `out`, which is zero."""
        raise NotImplementedError

    def transform(self, samples: Sequence[Events]) -> Rows:
        """The features that the SVM sees."""
        return map_batches(self.describe, samples, self.row_length, jobs=self.jobs, scheduler=self.scheduler)

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        targets, groups = self._encode(samples, labels, groups)
        trainer = self._trainer(samples, targets)
        self.cost_ = self._choose_cost(trainer, *validation_split(targets, groups, seed=self.seed))
        self.linear_ = trainer.fit(self.cost_)
        return self

    def decision_function(self, samples: Sequence[Events]) -> NDArray[Any]:
        self._require_fitted()
        scores = map_batches(self._score, samples, len(self.linear_.biases), jobs=self.jobs, scheduler=self.scheduler)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def weights(self) -> Weights:
        return {"weights": self.linear_.weights, "biases": self.linear_.biases, "cost": np.array([self.cost_])}

    def restore(self, weights: Weights) -> None:
        planes = len(self.classes_) if len(self.classes_) > 2 else 1
        self.linear_ = Linear(shaped(weights, "weights", planes, self.row_length), shaped(weights, "biases", planes))
        self.cost_ = float(weights["cost"][0])

    def details(self, samples: Sequence[Events]) -> dict[str, Any]:
        return {"features": self.row_length, "cost": self.cost_}

    def _trainer(self, samples: Sequence[Events], targets: NDArray[np.intp]) -> SvmTrainer:
        seed, name, length = parameters.whole("seed", self.seed, 0), self._features_name(), self.row_length
        rows = feature_rows(self.describe, samples, length, name=name, jobs=self.jobs, scheduler=self.scheduler)
        return SvmTrainer(rows, targets, seed=seed, jobs=self.jobs)

    def _features_name(self) -> str:
        """All that `describe` depends on, so that rows on disk serve other runs, costs and seeds."""
        settings = {name: value for name, value in self.settings().items() if name not in ("cost", "seed")}
        return f"{type(self).__name__} {settings}"

    def _choose_cost(self, trainer: SvmTrainer, train: NDArray[np.intp], held_out: NDArray[np.intp]) -> float:
        if self.cost is not None:
            return parameters.positive("cost", self.cost)
        if trainer.can_judge(held_out):
            return trainer.tune(train, held_out).cost
        log.info("There are too few objects or groups for a clean validation part, so the defaults are not tuned.")
        return DEFAULT_COST

    def _score(self, batch: Batch, out: Rows) -> None:
        rows = np.zeros((len(out), self.row_length), np.float32)
        self.describe(batch, rows)
        out[:] = self.linear_.scores(rows).reshape(out.shape)
