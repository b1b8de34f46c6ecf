"""A linear SVM that trains on rows in memory or on disk, a block at a time.

It minimises |w|^2 / 2 + C * sum(max(0, 1 - y (w.x + b))^2), one class against the rest, by dual coordinate descent
with shrinking (Hsieh et al. 2008), as liblinear does. liblinear needs all rows in memory, at 16 bytes a value.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from features.learning.batches import Rows
from features.learning.streaming import AnyRows, column_moments, row_blocks
from features.method import best_class
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

# C times the rows' mean squared distance from their mean, so that one ladder suits features of any scale.
COSTS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
DEFAULT_COST = 3.0

# A difference in `Trial.merit` that validation cannot tell from chance.
NOISE = 0.002

_MIN_HELD_OUT = 20
_TOLERANCE = 0.1
_MAX_PASSES = 200
_PASSES_BETWEEN_WHOLE_ONES = 20


@dataclass(frozen=True)
class Linear:
    """One row of `weights` and one bias a class, or a single one for two classes."""

    weights: NDArray[np.float32]
    biases: NDArray[np.float32]

    def scores(self, rows: Rows) -> NDArray[np.float32]:
        scores = _products(rows, self.weights) + self.biases
        return scores[:, 0] if len(self.biases) == 1 else scores


@dataclass(frozen=True)
class Trial:
    """`merit` is the held-out accuracy, or with two classes the AUC, which tells near-equal models apart better."""

    cost: float
    accuracy: float
    merit: float


class SvmTrainer:
    """Fits one set of rows at several costs, each fit starting from the one before. The rows are left as they are."""

    def __init__(self, rows: AnyRows, targets: NDArray[np.intp], *, seed: int = 0, jobs: int | None = None) -> None:
        self._rows, self._targets, self._seed, self._jobs = rows, targets, seed, jobs
        mean, self.variances = column_moments(rows)
        self._mean = mean.astype(np.float32)
        self._classes = [1] if targets.max() == 1 else list(range(targets.max() + 1))
        self._duals, self._spread = np.zeros((len(self._classes), len(rows))), 1.0
        self.weigh_columns(np.ones(rows.shape[1]))

    def weigh_columns(self, gains: NDArray[np.float64]) -> None:
        """From now on, fit as if each column were scaled by the root of its gain. A gain of 0 leaves it out."""
        spread = float(gains @ self.variances) or 1.0
        self._duals *= self._spread / spread
        self._gains, self._spread = gains.astype(np.float32), spread

    def fit(self, cost: float, subset: NDArray[np.intp] | None = None) -> Linear:
        indices = np.arange(len(self._rows)) if subset is None else subset
        planes = ordered_map(lambda plane: self._solve(plane, cost, indices), range(len(self._duals)), jobs=self._jobs)
        weights, biases = map(np.stack, zip(*planes, strict=True))
        return Linear(weights, (biases - weights @ self._mean).astype(np.float32))

    def can_judge(self, held_out: NDArray[np.intp]) -> bool:
        """Whether a score on these rows would be more than noise."""
        return len(held_out) >= _MIN_HELD_OUT and len(np.unique(self._targets[held_out])) > 1

    def judge(self, cost: float, train: NDArray[np.intp], held_out: NDArray[np.intp]) -> Trial:
        model, targets = self.fit(cost, train), self._targets[held_out]
        scores = np.concatenate([model.scores(block) for _, block in row_blocks(self._rows, held_out)])
        accuracy = float(np.mean(best_class(scores) == targets))
        return Trial(cost, accuracy, float(roc_auc_score(targets, scores)) if scores.ndim == 1 else accuracy)

    def tune(self, train: NDArray[np.intp], held_out: NDArray[np.intp]) -> Trial:
        """Climb the ladder of costs until two steps in a row bring no real gain.

        Among near-equals the cost closest to the default wins. Held-out groups resemble the training set more than
        new recordings do, so they flatter a high cost.
        """
        trials = []
        for cost in progress(COSTS, "Tuning the SVM"):
            trials.append(self.judge(cost, train, held_out))
            best = max(trial.merit for trial in trials)
            equals = [trial for trial in trials if trial.merit > best - NOISE]
            if cost > DEFAULT_COST and len(trials) - trials.index(equals[0]) > 2:
                break
        return min(equals, key=lambda trial: abs(np.log(trial.cost / DEFAULT_COST)))

    def _solve(self, plane: int, cost: float, subset: NDArray[np.intp]) -> tuple[NDArray[np.float32], float]:
        """The weights and bias of one class, for rows measured from their mean."""
        signs, duals = np.where(self._targets == self._classes[plane], 1.0, -1.0), self._duals[plane]
        rng, weights = np.random.default_rng(self._seed), np.zeros(self._rows.shape[1], np.float32)
        for indices, block in row_blocks(self._rows, subset[duals[subset] > 0]):
            _add_rows(weights, block, duals[indices] * signs[indices], self._mean, self._gains)
        bias = float(duals[subset] @ signs[subset]) * self._spread

        # A row that lies well beyond the margin is passed over, until the rest have settled.
        active, shrink_above, gradients = subset, np.inf, np.zeros(len(duals))
        columns, ridge = (self._mean, self._gains, self._spread), self._spread / (2 * cost)
        for passes in range(1, _MAX_PASSES):
            was_free = duals[active] > 0
            for indices, block in row_blocks(self._rows, rng.permutation(active)):
                bias = _descend(block, indices, signs, duals, gradients, weights, bias, *columns, ridge)
            found = gradients[active]
            moving = found[was_free | (found < 0)]
            highest, lowest = moving.max(initial=0), moving.min(initial=0)
            has_settled = highest - lowest <= _TOLERANCE
            if has_settled and len(active) == len(subset):
                break
            if has_settled or passes % _PASSES_BETWEEN_WHOLE_ONES == 0:
                active, shrink_above = subset, np.inf
            else:
                active, shrink_above = active[was_free | (found <= shrink_above)], highest or np.inf
        return weights, bias


@njit(cache=True, nogil=True, fastmath=True)
def _products(rows: Rows, weights: Rows) -> Rows:
    # Not BLAS: this runs inside worker threads, which should not each start more.
    out = np.empty((len(rows), len(weights)), np.float32)
    for row in range(len(rows)):
        for plane in range(len(weights)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                total += rows[row, column] * weights[plane, column]
            out[row, plane] = total
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _add_row(weights: Rows, row: Rows, factor: float, mean: Rows, gains: Rows) -> None:
    for column in range(len(row)):
        weights[column] += np.float32(factor) * gains[column] * (row[column] - mean[column])


@njit(cache=True, nogil=True)
def _add_rows(weights: Rows, block: Rows, factors: NDArray[np.float64], mean: Rows, gains: Rows) -> None:
    for place in range(len(block)):
        _add_row(weights, block[place], factors[place], mean, gains)


@njit(cache=True, nogil=True, fastmath=True)
def _descend(
    block: Rows,
    indices: NDArray[np.intp],
    signs: NDArray[np.float64],
    duals: NDArray[np.float64],
    gradients: NDArray[np.float64],
    weights: Rows,
    bias: float,
    mean: Rows,
    gains: Rows,
    spread: float,
    ridge: float,
) -> float:
    """Improve the dual of each row of a block, note the gradient that it had, and return the new bias.

    The bias is the weight of a constant column as long as a typical row.
    """
    for place in range(len(block)):
        row, index = block[place], indices[place]
        product = norm = np.float32(0)
        for column in range(len(row)):
            value = row[column] - mean[column]
            product += weights[column] * value
            norm += gains[column] * value * value
        gradients[index] = signs[index] * (product + bias) - 1 + ridge * duals[index]
        step = max(-gradients[index] / (norm + spread + ridge), -duals[index])
        if step != 0:
            duals[index] += step
            _add_row(weights, row, step * signs[index], mean, gains)
            bias += step * signs[index] * spread
    return bias
