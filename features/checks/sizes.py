"""How much of the label a crop's size gives away."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ncars_tools.errors import DatasetError
from ncars_tools.events import Events, extent


def recorded_size(row: Mapping[str, str]) -> tuple[int, int] | None:
    """The crop box's width and height in a line of samples.csv, if it has them."""
    width, height = row.get("width", ""), row.get("height", "")
    return (int(width), int(height)) if width.isdecimal() and height.isdecimal() else None


def crop_sizes(samples: Sequence[Events], rows: Sequence[Mapping[str, str]]) -> NDArray[np.int64]:
    """Width and height of each sample: as `Dataset.rows` records them, or else the extent of its events."""
    sizes = [recorded_size(row) or extent(events) for events, row in zip(samples, rows, strict=True)]
    return np.array(sizes, np.int64).reshape(-1, 2)


def size_only_accuracy(
    train_sizes: ArrayLike, train_labels: ArrayLike, test_sizes: ArrayLike, test_labels: ArrayLike
) -> float:
    """Test accuracy of gradient-boosted trees that see only `sizes`: a row a sample, width and height first."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    train_labels, test_labels = np.asarray(train_labels), np.asarray(test_labels)
    if not len(train_labels) or not len(test_labels):
        raise DatasetError("The size-only baseline needs samples in both the training and the test split.")
    classes = np.unique(train_labels)
    if len(classes) == 1:
        return float(np.mean(test_labels == classes[0]))
    leaf = int(np.clip(len(train_labels) // 10, 1, 20))
    trees = HistGradientBoostingClassifier(min_samples_leaf=leaf, early_stopping=False, random_state=0)
    with threadpool_limits(1):  # on three columns, threads cost more than they save
        return float(trees.fit(_with_ratio(train_sizes), train_labels).score(_with_ratio(test_sizes), test_labels))


def _with_ratio(sizes: Any) -> NDArray[np.float64]:
    columns = np.asarray(sizes, np.float64).reshape(len(sizes), -1)
    return np.column_stack([columns, columns[:, :1] / np.maximum(columns[:, 1:2], 1)])
