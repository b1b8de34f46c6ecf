"""A dataset as the baselines meet it: samples to train on, and samples to be scored on."""

import logging
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.checks import crop_sizes, size_only_accuracy
from features.learning.batches import extents
from features.learning.parameters import MAX_CANVAS_SIDE
from features.method import Method
from features.registry import make_method
from ncars_tools.datasets import Dataset
from ncars_tools.datasets.catalog import natural_order
from ncars_tools.datasets.groups import validation_split
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    samples: list[Events]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    paths: list[str]
    rows: list[dict[str, str]]


@dataclass(frozen=True)
class Task:
    """`scored` is the test split, or with `scored_on` "validation" a part of the training split."""

    dataset: Dataset
    train: Part
    scored: Part
    scored_on: str
    canvas_wh: tuple[int, int]

    def method(self, name: str, **parameters: Any) -> Method:
        """The untrained method `name`, with this dataset's preset and a canvas that holds every sample."""
        return make_method(name, self.dataset, **{"canvas_wh": self.canvas_wh, **parameters})

    def size_only_accuracy(self) -> float:
        train, scored = (crop_sizes(part.samples, part.rows) for part in (self.train, self.scored))
        return size_only_accuracy(train, self.train.labels, scored, self.scored.labels)


def load_task(path: str | os.PathLike[str], *, validation: bool = False, seed: int = 0) -> Task:
    """Read a dataset into memory. Its own validation split, if it has one, is trained on unless it is to be scored."""
    dataset = Dataset(path, split=None)
    # Training depends on the order of samples and groups, which must therefore not depend on the layout.
    order = np.array(sorted(range(len(dataset)), key=lambda index: _rank(dataset.rows[index])), np.intp)
    number_of = {group: number for number, group in enumerate(dict.fromkeys(dataset.groups[order].tolist()))}
    groups = np.array([number_of[group] for group in dataset.groups.tolist()], np.int64)
    splits = np.array(dataset.splits)[order]
    train, scored = order[splits != "test"], order[splits == "test"]
    if validation and "validation" in dataset.splits:
        train, scored = order[splits == "train"], order[splits == "validation"]
    elif validation and len(train):
        train, scored = (train[part] for part in validation_split(dataset.labels[train], groups[train], seed=seed))
    scored_on = "validation" if validation else "test"
    _check_classes(path, dataset, train, scored, scored_on)

    samples = dataset.load()
    if empty := sum(not len(events) for events in samples):
        log.warning("%d of the samples in %s have no events. They are trained on and scored as they are.", empty, path)

    def part(indices: NDArray[np.intp]) -> Part:
        events, paths, rows = (
            [column[index] for index in indices] for column in (samples, dataset.paths, dataset.rows)
        )
        return Part(events, dataset.labels[indices], groups[indices], paths, rows)

    return Task(dataset, part(train), part(scored), scored_on, _canvas_for(dataset, samples))


def _canvas_for(dataset: Dataset, samples: list[Events]) -> tuple[int, int]:
    sizes, usual = extents(samples), dataset.canvas_wh
    width, height = np.maximum(sizes.max(axis=0), usual or 1).tolist()
    worst = (sizes - (usual or 0)).max(axis=1).argmax()
    culprit = f"{dataset.paths[worst]} spans {sizes[worst, 0]} x {sizes[worst, 1]} pixels"
    if max(width, height) > MAX_CANVAS_SIDE:
        raise DatasetError(f"{culprit}, and a side can be {MAX_CANVAS_SIDE} at most. Crop it or leave it out.")
    if usual and (width, height) != tuple(usual):
        log.warning("%s, more than the usual %d x %d. The canvas is %d x %d.", culprit, *usual, width, height)
    return width, height


def _rank(row: dict[str, str]) -> tuple[bool, str]:
    """Samples cut from drives are known by their id, and converted ones by their original's path."""
    name = row["sample_id"] if row.get("box_us") and "sample_id" in row else row.get("source") or row["path"]
    return row["split"] == "test", natural_order(name)


def _check_classes(path: object, dataset: Dataset, train: NDArray[Any], scored: NDArray[Any], scored_on: str) -> None:
    more = "Add samples, for instance by labelling more recordings, and export again."
    trained, asked = (set(dataset.labels[indices].tolist()) for indices in (train, scored))

    def names(labels: set[int]) -> str:
        return ", ".join(dataset.classes[label] for label in sorted(labels))

    if not trained:
        raise DatasetError(f"{path} has no training samples. {more}")
    if len(trained) < 2 or asked - trained:
        missing = names(set(range(len(dataset.classes))) - trained) or "a second class"
        raise DatasetError(f"{path} has no training samples of {missing}. {more}")
    if not asked:
        raise DatasetError(f"{path} has too few recordings or time blocks for a {scored_on} split. {more}")
    if trained - asked:
        log.warning("The %s split has no %s, so the score says nothing about them.", scored_on, names(trained - asked))
