"""Every check, run on a dataset."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.checks.duplicates import THUMBNAIL_LENGTH, digest, find_near_duplicates, same_digests, thumbnail
from features.checks.rules import violation
from features.checks.shortcuts import COLUMNS, find_shortcuts, recorded_size, revealing_columns, sample_statistics
from features.checks.suspects import describe, suspicion_from
from ncars_tools.datasets import Dataset


@dataclass(frozen=True)
class _Survey:
    """What one reading of the samples leaves for the checks: a little for each, and never its events."""

    statistics: NDArray[np.float64]
    thumbnails: NDArray[np.float32]
    digests: list[Hashable]
    violations: dict[str, str]


def check_dataset(
    path: str | os.PathLike[str], *, seed: int = 0, jobs: int | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    """What `ncars check --json` writes. A figure that the dataset cannot give is None.

    Args:
        path: the dataset, in any layout.
        seed: decides the folds in which labels are judged.
        jobs, scheduler: the threads to compute features on, or the address of a dask scheduler that does.
    """
    from features.learning.streaming import dataset_samples  # loads numba, which the card does without

    dataset = Dataset(path, split=None)
    paths, labels = dataset.paths, dataset.labels
    test = np.array(dataset.splits) == "test"

    survey = _survey(dataset)
    shortcuts = find_shortcuts(survey.statistics, labels, test, dataset.groups)
    copies, broken = same_digests(survey.digests), survey.violations
    alike = find_near_duplicates(lambda index: dataset[index][0], survey.thumbnails, test, dataset.groups)
    del survey
    rows = describe(dataset_samples(dataset), jobs=jobs, scheduler=scheduler)
    scores = suspicion_from(rows, labels, dataset.groups, seed=seed)
    order = np.argsort(-scores, kind="stable")

    def differing(column: Any) -> list[list[str]]:
        return [[paths[index] for index in same] for same in copies if len({column[index] for index in same}) > 1]

    return {
        "samples": len(paths),
        "test_samples": int(test.sum()),
        "shortcut_accuracy": shortcuts and shortcuts.accuracy,
        "shortcut_culprit": shortcuts and shortcuts.culprit,
        "shortcut_by_statistic": shortcuts and shortcuts.by_statistic,
        "shortcut_scored_on": shortcuts and shortcuts.scored_on,
        "size_only_accuracy": shortcuts and shortcuts.by_statistic["size"],
        "majority_accuracy": shortcuts and shortcuts.majority,
        "revealing_columns": revealing_columns(dataset.rows),
        "duplicates": differing(paths),
        "duplicates_across_splits": differing(dataset.splits),
        "duplicates_across_classes": differing(labels),
        "near_duplicates": [
            {"test": paths[pair.test], "train": paths[pair.train], "likeness": round(pair.likeness, 2)}
            for pair in alike
        ],
        "violations": broken if dataset.protocol else None,
        "suspects": [paths[index] for index in order],
        "suspicion": scores[order].round(4).tolist(),
    }


def _survey(dataset: Dataset) -> _Survey:
    count = len(dataset)
    survey = _Survey(np.empty((count, len(COLUMNS))), np.empty((count, THUMBNAIL_LENGTH), np.float32), [], {})
    for index, (events, row) in enumerate(zip(dataset.stream("Checking"), dataset.rows, strict=True)):
        survey.statistics[index] = sample_statistics(events, recorded_size(row))
        survey.thumbnails[index] = thumbnail(events)
        survey.digests.append(digest(events))
        if dataset.protocol and (reason := violation(events, row, dataset.protocol)):
            survey.violations[row["path"]] = reason
    return survey
