"""A dataset as the baselines meet it: samples to train on, and samples to be scored on."""

import logging
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.checks.shortcuts import Shortcuts, find_shortcuts, recorded_size, trivial_statistics
from features.learning.batches import Batch, Rows, map_batches
from features.learning.parameters import MAX_CANVAS_SIDE
from features.learning.streaming import LazySamples, dataset_samples
from features.registry import make_method
from features.statistics import size_balancing_weights
from ncars_tools.datasets import Dataset
from ncars_tools.datasets.catalog import natural_order
from ncars_tools.datasets.groups import Indices, kept_apart, validation_split
from ncars_tools.datasets.verdicts import Corrections, apply_verdicts
from ncars_tools.errors import DatasetError, SettingsError

log = logging.getLogger(__name__)

_ADD_SAMPLES = "Add samples, for instance by labelling more recordings, and export again."


@dataclass(frozen=True)
class Part:
    """Some of a dataset's samples, which are read when they are asked for. Every field has an entry for each."""

    samples: LazySamples
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    paths: list[str]
    rows: list[dict[str, str]]
    extents_wh: NDArray[np.int64]
    event_counts: NDArray[np.int64]

    @cached_property
    def sizes_wh(self) -> NDArray[np.int64]:
        """Each crop's size as samples.csv has it, or else the extent of its events."""
        sizes = [recorded_size(row) or extent for row, extent in zip(self.rows, self.extents_wh, strict=True)]
        return np.array(sizes, np.int64).reshape(-1, 2)


@dataclass(frozen=True)
class Truth:
    """What answers are held against: the places of the scored samples that count, and for those their labels, groups
    and the weights under which size says nothing (None if the classes have too few sizes in common)."""

    places: Indices
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    size_weights: NDArray[np.float64] | None


@dataclass(frozen=True)
class Task:
    """What `load_task` gives.

    Attributes:
        train: What to train on, with any verdicts applied.
        scored: What to answer for, with the dataset's own labels.
        scored_on: "test", "validation" or "all".
        truth, corrected: The scored samples' labels as the dataset has them, and as the verdicts, if any, do.
    """

    dataset: Dataset
    train: Part
    scored: Part
    scored_on: str
    canvas_wh: tuple[int, int]
    truth: Truth
    corrected: Truth | None = None

    def method(self, name: str, **parameters: Any) -> Any:
        """The untrained method `name`, with the settings that suit this dataset and a canvas that holds it."""
        return make_method(name, self.dataset, **parameters)

    def shortcuts(self) -> Shortcuts | None:
        """What trivial statistics of the samples predict. It reads every sample."""
        parts = (self.train, self.scored)
        statistics = np.concatenate([trivial_statistics(part.samples, part.rows) for part in parts])
        labels, groups = (np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "groups"))
        return find_shortcuts(statistics, labels, np.arange(len(labels)) >= len(self.train.labels), groups)


def load_task(
    path: str | os.PathLike[str],
    *,
    validation: bool = False,
    seed: int = 0,
    verdicts: str | os.PathLike[str] | None = None,
    train_samples: int | None = None,
    training: bool = True,
    all_splits: bool = False,
) -> Task:
    """Open a dataset for training and scoring. Its own validation split is trained on unless it is to be scored.

    Args:
        path: The dataset, in any layout.
        validation: Score its validation split, or else a fifth of its training split, and not its test split.
        seed: Decides that fifth, and which `train_samples` are drawn.
        verdicts: A verdicts file, whose corrections are trained on and scored against as well.
        train_samples: Train on only this many, drawn at random with each class keeping its share.
        training: With False the dataset needs no training split, as for scoring a saved model or predictions.
        all_splits: Score every sample. Nothing is left to train on.
    """
    if all_splits and (training or validation):
        raise SettingsError("--all-splits leaves nothing to train on. It goes with --model or --predictions alone.")
    dataset = Dataset(path, split=None)
    # Training depends on the order of samples and groups, which must therefore not depend on the layout.
    order = np.array(sorted(range(len(dataset)), key=lambda index: _rank(dataset.rows[index])), np.intp)
    number_of = {group: number for number, group in enumerate(dict.fromkeys(dataset.groups[order].tolist()))}
    groups = np.array([number_of[group] for group in dataset.groups.tolist()], np.int64)
    scored_on = "all" if all_splits else "validation" if validation else "test"
    train, scored = _divide(dataset, order, groups, scored_on, seed)

    corrections = _corrections(dataset, verdicts) if verdicts else None
    train_labels = corrections.labels if corrections else dataset.labels
    train = train[corrections.kept[train]] if corrections else train
    train = _draw(train, train_labels[train], train_samples, seed) if train_samples else train
    _check_classes(dataset, train_labels[train] if training else None, dataset.labels[scored], scored_on)

    samples, used = dataset_samples(dataset), np.concatenate([train, scored])
    measures = np.zeros((len(dataset), 3), np.int64)
    measures[used] = map_batches(_measure, samples[used], 3, jobs=1, title="Reading")
    if empty := np.count_nonzero(measures[used, 2] == 0):
        log.warning("%d of the samples in %s have no events. They are trained on and scored as they are.", empty, path)
    dataset.canvas_wh = canvas_wh = _canvas_for(dataset, measures[:, :2])

    def part(indices: Indices, labels: NDArray[np.int64]) -> Part:
        paths, rows = [dataset.paths[index] for index in indices], [dataset.rows[index] for index in indices]
        extents, counts = measures[indices, :2], measures[indices, 2]
        return Part(samples[indices], labels[indices], groups[indices], paths, rows, extents, counts)

    asked = part(scored, dataset.labels)
    truth = _truth(asked, asked.labels, np.ones(len(scored), bool))
    corrected = _truth(asked, corrections.labels[scored], corrections.kept[scored]) if corrections else None
    if corrected and not len(corrected.places):
        raise DatasetError(f"{verdicts} rejects every sample that would be scored. Leave it out.")
    return Task(dataset, part(train, train_labels), asked, scored_on, canvas_wh, truth, corrected)


def _divide(
    dataset: Dataset, order: Indices, groups: NDArray[np.int64], scored_on: str, seed: int
) -> tuple[Indices, Indices]:
    """The samples to train on, and those to score."""
    splits = np.array(dataset.splits, str)[order]
    if scored_on == "all":
        return order[:0], order
    if scored_on == "test":
        return order[splits != "test"], order[splits == "test"]
    pool, held_out = order[splits != "test"], splits[splits != "test"] == "validation"
    if not held_out.any():
        held_out[validation_split(dataset.labels[pool], groups[pool], seed=seed)[1]] = True
    kept = kept_apart([dataset.rows[index] for index in pool], held_out)
    if lost := np.count_nonzero(~kept):
        log.info("%d samples are left out, so that validation shares no group and no object with training.", lost)
    return pool[kept & ~held_out], pool[kept & held_out]


def _corrections(dataset: Dataset, verdicts: str | os.PathLike[str]) -> Corrections:
    corrections = apply_verdicts(dataset, verdicts)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in corrections.counts.items())
    log.info("Verdicts: %s. Training takes the corrected labels, and answers are scored against both.", counts)
    return corrections


def _draw(indices: Indices, labels: NDArray[np.int64], count: int, seed: int) -> Indices:
    """`count` of the indices, in their order. Each class keeps its share, and is drawn at least once."""
    rng, turn = np.random.default_rng(seed), np.empty(len(indices))
    for label in np.unique(labels):
        members = np.count_nonzero(labels == label)
        turn[labels == label] = rng.permutation(members) / members
    return indices[np.sort(np.argsort(turn, kind="stable")[:count])]


def _measure(batch: Batch, out: Rows) -> None:
    out[:, :2], out[:, 2] = batch.sizes, np.diff(batch.offsets)


def _truth(scored: Part, labels: NDArray[np.int64], kept: NDArray[np.bool_]) -> Truth:
    weights = size_balancing_weights(scored.sizes_wh[kept], labels[kept])
    return Truth(np.flatnonzero(kept), labels[kept], scored.groups[kept], weights)


def _canvas_for(dataset: Dataset, sizes: NDArray[np.int64]) -> tuple[int, int]:
    usual = dataset.canvas_wh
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


def _check_classes(dataset: Dataset, train: NDArray[Any] | None, scored: NDArray[Any], scored_on: str) -> None:
    """`train` and `scored` are labels. There are none of the first if nothing is to be trained."""
    path, asked = dataset.path, set(scored.tolist())
    trained = asked if train is None else set(train.tolist())

    def names(labels: set[int]) -> str:
        return ", ".join(dataset.classes[label] for label in sorted(labels))

    if train is None and not asked:
        raise DatasetError(f"{path} has no {scored_on} samples. To score all that it has, add --all-splits.")
    if not trained:
        raise DatasetError(
            f"{path} has no training samples. Score it with --model or --predictions. Or: {_ADD_SAMPLES}"
        )
    if train is not None and (len(trained) < 2 or asked - trained):
        missing = names(set(range(len(dataset.classes))) - trained) or "a second class"
        raise DatasetError(f"{path} has no training samples of {missing}. {_ADD_SAMPLES}")
    if not asked:
        raise DatasetError(f"{path} has too few objects or time blocks for a {scored_on} split. {_ADD_SAMPLES}")
    if trained - asked:
        log.warning("The %s split has no %s, so the score says nothing about them.", scored_on, names(trained - asked))
