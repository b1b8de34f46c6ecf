"""The statistics behind a score: intervals, a paired test, and the weighting under which size says nothing.

Samples of one group are near-copies, so a group and not a sample is the unit of evidence throughout.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.tree import DecisionTreeClassifier

_Z = 1.959964
_CELL_SAMPLES_PER_CLASS = 5
_FEWEST_BALANCED_SAMPLES = 10


def accuracy_interval(correct: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None) -> list[float]:
    """Wilson's 95% interval, widened by as much as the mistakes cluster in groups.

    Args:
        correct: For each sample whether its answer was right, or in what share of the runs.
        groups: Each sample's group.
        weights: How much each counts; by default all the same.
    """
    correct = np.asarray(correct, np.float64)
    shares = np.ones(len(correct)) if weights is None else np.asarray(weights, np.float64)
    counted = shares > 0
    correct, shares, groups = correct[counted], shares[counted] / shares.sum(), np.asarray(groups)[counted]
    accuracy, count = float(np.average(correct, weights=shares)), 1 / (shares @ shares)
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], shares * (correct - accuracy))
    if len(residuals) > 1 and 0 < accuracy < 1:
        variance = residuals @ residuals * len(residuals) / (len(residuals) - 1)
        count /= max(variance / (accuracy * (1 - accuracy) / count), 1)
    centre = accuracy + _Z**2 / (2 * count)
    reach = _Z * np.sqrt(max(accuracy * (1 - accuracy), 0) / count + _Z**2 / (4 * count**2))
    return np.clip(np.array([centre - reach, centre + reach]) / (1 + _Z**2 / count), 0, 1).tolist()


def paired_p_value(first: ArrayLike, second: ArrayLike, groups: ArrayLike) -> float:
    """The chance of a difference in accuracy this large, either way, between two methods that are equally good.

    If they were, it would be a toss of a coin which of them does better in a group. This is the exact distribution
    over those tosses. With each sample its own group, it is McNemar's exact test.

    Args:
        first, second: Whether each answer was right, with a row for each run (seed) and a column for each sample.
        groups: Each sample's group.
    """
    first, second = np.atleast_2d(first), np.atleast_2d(second)
    leads = first.sum(axis=0) * len(second) - second.sum(axis=0) * len(first)  # whole numbers, for any runs
    leads = np.bincount(np.unique(groups, return_inverse=True)[1], leads).astype(np.int64)
    leads //= max(np.gcd.reduce(leads), 1)
    chances = np.ones(1)  # of each sum of the leads that go to the first method
    for lead in np.sort(np.abs(leads[leads != 0])):
        chances = (np.pad(chances, (0, lead)) + np.pad(chances, (lead, 0))) / 2
    behind = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    return min(2 * float(chances[: behind + 1].sum()), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values of several tests, raised by Holm's method so that they hold for all the tests at once."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return raised.clip(max=1)[np.argsort(order)].tolist()


def size_balancing_weights(sizes_wh: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64] | None:
    """A weight for each sample, such that every class weighs the same among crops of like size and shape.

    A decision tree on width, height and their ratio cuts the crops into small cells, wherever that tells the classes
    apart. In a cell each class gets the weight of the rarest, so a cell that lacks a class counts for nothing. The
    result is None if that leaves next to nothing, or if there is only one class.
    """
    classes, targets = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        return None
    columns = np.column_stack([sizes_wh, sizes_wh[:, 0] / np.maximum(sizes_wh[:, 1], 1)])
    tree = DecisionTreeClassifier(min_samples_leaf=_CELL_SAMPLES_PER_CLASS * len(classes), random_state=0)
    cells = tree.fit(columns, targets).apply(columns)
    counts = np.zeros((cells.max() + 1, len(classes)))
    np.add.at(counts, (cells, targets), 1)
    weights = counts.min(axis=1)[cells] / counts[cells, targets]
    return weights if weights.sum() >= _FEWEST_BALANCED_SAMPLES else None
