"""How much of the label a classifier gets without looking at what a sample shows.

A trivial statistic says nothing of shape. If a few of them predict the labels, a method can score well on the
dataset without having learnt to recognise anything.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ncars_tools.datasets.groups import group_folds
from ncars_tools.events import Events, extent
from ncars_tools.hardware import limit_threads

# The columns of `trivial_statistics`, under the name that a culprit is given.
STATISTICS = {
    "size": ("width", "height", "ratio"),
    "event count": ("events",),
    "active pixels": ("active_pixels", "events_per_active_pixel"),
    "polarity balance": ("brighter_share",),
    "timing": ("duration_us", "mean_time_us", "time_spread_us"),
}
COLUMNS = tuple(column for columns in STATISTICS.values() for column in columns)

_MARGIN = 0.1  # above always naming the commonest class; less than this is within the luck of a small test split
_FOLDS = 5
_MOST_TRAINED_ON = 30_000
_NAMING_COLUMNS = ("sample_id", "path", "label", "split", "source", "group")
_BOX_COLUMNS = ("x", "y", "width", "height")

Statistics = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Shortcuts:
    """What trivial statistics predict.

    Attributes:
        accuracy: that of boosted trees that see all the statistics, or one that clearly does better alone.
        majority: that of always naming the commonest class.
        by_statistic: that of each statistic alone.
        scored_on: "test", or "folds" where there was no test split with two classes.
    """

    accuracy: float
    majority: float
    by_statistic: dict[str, float]
    scored_on: str

    @property
    def culprit(self) -> str | None:
        """The statistic that predicts most, or None if together they do not beat the commonest class by much."""
        gives_away = self.accuracy > self.majority + _MARGIN
        return max(self.by_statistic, key=self.by_statistic.__getitem__) if gives_away else None

    def sentence(self) -> str:
        """The finding as `check`, the card and the report word it."""
        where = "of the test labels" if self.scored_on == "test" else "of the labels of groups that were held out"
        found = (
            f"Trivial statistics alone predict {self.accuracy:.1%} {where}, "
            f"where the commonest class is {self.majority:.1%}."
        )
        if self.culprit is None:
            return found
        return f"{found} They give the label away, above all {self.culprit} ({self.by_statistic[self.culprit]:.1%})."


def recorded_size(row: Mapping[str, str]) -> tuple[int, int] | None:
    """The crop box's width and height in a line of samples.csv, if it has them."""
    width, height = row.get("width", ""), row.get("height", "")
    return (int(width), int(height)) if width.isdecimal() and height.isdecimal() else None


def sample_statistics(events: Events, size_wh: tuple[int, int] | None = None) -> tuple[float, ...]:
    """One sample's values of `COLUMNS`. Without the crop box's `size_wh`, the extent of the events is its size."""
    width, height = size_wh or extent(events)
    size = (width, height, width / max(height, 1))
    if not (count := len(events)):
        return size + (0.0,) * (len(COLUMNS) - len(size))
    pixels = np.sort(events["y"].astype(np.int32) << 16 | events["x"])
    active = 1 + int(np.count_nonzero(pixels[1:] != pixels[:-1]))
    times = events["t"].astype(np.float64)
    times -= times.min()
    mean = times.sum() / count
    spread = max(np.einsum("i,i", times, times) / count - mean**2, 0) ** 0.5
    return (*size, count, active, count / active, np.count_nonzero(events["p"] > 0) / count, times.max(), mean, spread)


def trivial_statistics(samples: Iterable[Events], rows: Iterable[Mapping[str, str]]) -> Statistics:
    """A row of `COLUMNS` for each sample. `rows` are `Dataset.rows`. The samples may come one at a time."""
    values = [sample_statistics(events, recorded_size(row)) for events, row in zip(samples, rows, strict=True)]
    return np.array(values, np.float64).reshape(-1, len(COLUMNS))


def find_shortcuts(
    statistics: Statistics, labels: ArrayLike, is_test: ArrayLike, groups: ArrayLike | None = None
) -> Shortcuts | None:
    """Measure what the statistics predict. The result is None where no two classes can be trained on and scored.

    Args:
        statistics: the result of `trivial_statistics`.
        labels: each sample's class, as a number or a name.
        is_test: which samples to score; the others are trained on. If they are not of two classes, every sample is
            scored instead, in folds that divide no group.
        groups: each sample's group, for those folds.
    """
    targets = np.unique(labels, return_inverse=True)[1]
    if not (folds := _scored_folds(targets, is_test, groups)):
        return None

    def accuracy(names: Sequence[str]) -> float:
        return _accuracy(_boosted_trees, statistics[:, [COLUMNS.index(name) for name in names]], targets, folds)

    by_statistic = {statistic: accuracy(names) for statistic, names in STATISTICS.items()}
    scored_on = "test" if np.array_equal(np.any(folds, axis=0), is_test) and len(folds) == 1 else "folds"
    together, majority, best_alone = accuracy(COLUMNS), _majority(targets, folds), max(by_statistic.values())
    # The others can distract the trees from one statistic. But the best of five is also the luckiest, so it counts
    # only where its lead is beyond luck.
    is_clear = together > majority + _MARGIN or best_alone > majority + 2 * _MARGIN
    return Shortcuts(max(together, best_alone) if is_clear else together, majority, by_statistic, scored_on)


def revealing_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, float]:
    """The columns of samples.csv that give the label away, with the accuracy that a decision tree gets from each.

    The crop box's four columns are also tried together. Columns that name the sample or its class are not tried.
    """
    targets = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    folds = _scored_folds(targets, [row["split"] == "test" for row in rows], [row["group"] for row in rows])
    if not folds:
        return {}
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in _NAMING_COLUMNS]
    values = {name: _as_numbers([row.get(name, "") for row in rows]) for name in names}
    if set(_BOX_COLUMNS) <= values.keys():
        values[", ".join(_BOX_COLUMNS)] = np.hstack([values[name] for name in _BOX_COLUMNS])
    found = {name: _accuracy(_one_tree, column, targets, folds) for name, column in values.items()}
    least = _majority(targets, folds) + _MARGIN
    return {name: found[name] for name in sorted(found, key=lambda name: -found[name]) if found[name] > least}


def size_only_answers(train_sizes: ArrayLike, train_labels: ArrayLike, test_sizes: ArrayLike) -> NDArray[Any]:
    """The labels that boosted trees give to `test_sizes`, if they see only a crop's width and height."""
    sizes, labels = np.concatenate([train_sizes, test_sizes]).astype(np.float64), np.asarray(train_labels)
    with_ratio = np.column_stack([sizes, sizes[:, 0] / np.maximum(sizes[:, 1], 1)])
    return _answers(_boosted_trees, with_ratio[: len(labels)], labels, with_ratio[len(labels) :])


def _scored_folds(targets: NDArray[np.intp], is_test: ArrayLike, groups: ArrayLike | None) -> list[Mask]:
    """The sets of samples to score, each by a classifier trained on all the others."""

    def has_two_classes(which: Mask) -> bool:
        return len(np.unique(targets[which])) > 1

    is_test = np.asarray(is_test, bool)
    if has_two_classes(is_test) and has_two_classes(~is_test):
        return [is_test]
    if not has_two_classes(np.ones(len(targets), bool)):
        return []
    fold_of = group_folds(targets, groups, _FOLDS)
    return [fold_of == fold for fold in np.unique(fold_of) if has_two_classes(fold_of != fold)]


def _majority(targets: NDArray[np.intp], folds: list[Mask]) -> float:
    counts = np.bincount(targets[np.any(folds, axis=0)])
    return float(counts.max() / counts.sum())


def _accuracy(classifier: Callable[[int], Any], values: Statistics, targets: NDArray[Any], folds: list[Mask]) -> float:
    right = sum(
        np.count_nonzero(_answers(classifier, values[~scored], targets[~scored], values[scored]) == targets[scored])
        for scored in folds
    )
    return float(right / np.sum(folds))


def _answers(classifier: Callable[[int], Any], values: Statistics, targets: NDArray[Any], asked: Statistics) -> Any:
    chosen = np.sort(np.random.default_rng(0).permutation(len(targets))[:_MOST_TRAINED_ON])
    values, targets = values[chosen], targets[chosen]
    if len(np.unique(targets)) == 1:
        return np.repeat(targets[:1], len(asked))
    model = classifier(int(np.clip(len(targets) // 10, 1, 20)))
    with limit_threads(1):  # on so few columns, threads cost more than they save
        return model.fit(values, targets).predict(asked)


def _boosted_trees(leaf_samples: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=40, min_samples_leaf=leaf_samples, early_stopping=False, random_state=0
    )


def _one_tree(leaf_samples: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(max_depth=8, min_samples_leaf=min(leaf_samples, 5), random_state=0)


def _as_numbers(cells: list[str]) -> Statistics:
    """A column's cells by rank: as numbers where all are, and an empty cell far below them all."""
    try:
        keys: list[Any] = [float(cell or "-inf") for cell in cells]
    except ValueError:
        keys = cells
    ranks = np.unique(keys, return_inverse=True)[1]
    return np.where(list(map(bool, cells)), ranks, -2.0 * len(cells))[:, None]
