"""A linear SVM that trains on float32 rows where they lie.

It minimises |w|^2 / 2 + C * sum(max(0, 1 - y (w.x + b))^2), one class against the rest, by dual coordinate descent
with shrinking (Hsieh et al. 2008), as liblinear does. liblinear would first copy the rows at 16 bytes a value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from features.learning.batches import Rows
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
    """Fits one set of rows at several costs, each fit starting from the one before. It centres `rows` in place."""

    def __init__(self, rows: Rows, targets: NDArray[np.intp], *, seed: int = 0, jobs: int | None = None) -> None:
        self._rows, self._targets, self._seed, self._jobs = rows, targets, seed, jobs
        self._mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        rows -= self._mean
        self._norms = np.einsum("ij,ij->i", rows, rows).astype(np.float64)
        self._spread = float(self._norms.mean()) or 1.0
        self._classes = [1] if targets.max() == 1 else list(range(targets.max() + 1))
        self._duals = np.zeros((len(self._classes), len(rows)))

    def fit(self, cost: float, subset: NDArray[np.intp] | None = None) -> Linear:
        model = self._fit_centred(cost, np.arange(len(self._rows)) if subset is None else subset)
        return Linear(model.weights, model.biases - model.weights @ self._mean)

    def can_judge(self, held_out: NDArray[np.intp]) -> bool:
        """Whether a score on these rows would be more than noise."""
        return len(held_out) >= _MIN_HELD_OUT and len(np.unique(self._targets[held_out])) > 1

    def judge(self, cost: float, train: NDArray[np.intp], held_out: NDArray[np.intp]) -> Trial:
        scores, targets = self._fit_centred(cost, train).scores(self._rows)[held_out], self._targets[held_out]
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

    def _fit_centred(self, cost: float, subset: NDArray[np.intp]) -> Linear:
        def solve(index: int) -> tuple[NDArray[np.float32], float]:
            signs = np.where(self._targets == self._classes[index], 1.0, -1.0)
            order = np.array(subset, np.int64)
            rng = np.random.default_rng(self._seed)
            return _descend(self._rows, self._norms, signs, order, self._duals[index], cost, self._spread, rng)

        weights, biases = zip(*ordered_map(solve, range(len(self._classes)), jobs=self._jobs), strict=True)
        return Linear(np.stack(weights), np.array(biases, np.float32))


def spread(rows: Rows) -> float:
    """The rows' mean squared distance from their mean, or 1 if they are all the same."""
    mean = rows.mean(axis=0, dtype=np.float64)
    squares = np.einsum("ij,ij->", rows, rows, dtype=np.float64) / len(rows)
    return float(squares - mean @ mean) if squares - mean @ mean > 1e-9 * squares else 1.0


@njit(cache=True, nogil=True, fastmath=True)
def _dot(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    total = np.float32(0)
    for index in range(len(a)):
        total += a[index] * b[index]
    return float(total)


@njit(cache=True, nogil=True, fastmath=True)
def _add(weights: NDArray[np.float32], row: NDArray[np.float32], scale: float) -> None:
    for index in range(len(row)):
        weights[index] += np.float32(scale) * row[index]


@njit(cache=True, nogil=True)
def _products(rows: Rows, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    # Not BLAS: this runs inside worker threads, which should not each start more.
    out = np.empty((len(rows), len(weights)), np.float32)
    for row in range(len(rows)):
        for column in range(len(weights)):
            out[row, column] = _dot(rows[row], weights[column])
    return out


@njit(cache=True, nogil=True)
def _descend(
    rows: Rows,
    norms: NDArray[np.float64],
    signs: NDArray[np.float64],
    order: NDArray[np.int64],
    duals: NDArray[np.float64],
    cost: float,
    spread: float,
    rng: Any,
) -> tuple[NDArray[np.float32], float]:
    """Improve `duals` for the rows in `order`. The bias is the weight of a constant column as long as a typical row."""
    ridge = spread / (2 * cost)
    weights, bias = np.zeros(rows.shape[1], np.float32), 0.0
    for row in order:
        if duals[row]:
            _add(weights, rows[row], duals[row] * signs[row])
            bias += duals[row] * signs[row] * spread

    active, shrink_above = len(order), np.inf
    for _ in range(_MAX_PASSES):
        highest, lowest, position = 0.0, 0.0, 0
        while position < active:
            pick = position + int(rng.random() * (active - position))
            row = order[pick]
            order[pick], order[position] = order[position], row
            gradient = signs[row] * (_dot(rows[row], weights) + bias) - 1 + ridge * duals[row]
            if duals[row] == 0 and gradient > shrink_above:
                active -= 1
                order[position], order[active] = order[active], row
                continue
            position += 1
            if duals[row] > 0 or gradient < 0:
                highest, lowest = max(highest, gradient), min(lowest, gradient)
                step = max(-gradient / (norms[row] + spread + ridge), -duals[row])
                duals[row] += step
                _add(weights, rows[row], step * signs[row])
                bias += step * signs[row] * spread
        if highest - lowest > _TOLERANCE:
            shrink_above = highest if highest > 0 else np.inf
        elif active == len(order):
            break
        else:
            active, shrink_above = len(order), np.inf
    return weights, bias
