"""Every check, run on a dataset."""

import os
from typing import Any

import numpy as np

from features.checks.duplicates import find_duplicates
from features.checks.rules import violations
from features.checks.shortcuts import find_shortcuts, revealing_columns, trivial_statistics
from features.checks.suspects import describe, suspicion_from
from ncars_tools.datasets import Dataset


def check_dataset(
    path: str | os.PathLike[str], *, seed: int = 0, jobs: int | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    """What `ncars check --json` writes. A figure that the dataset cannot give is None."""
    dataset = Dataset(path, split=None)
    samples, paths, labels = dataset.load(), dataset.paths, dataset.labels
    test = np.array(dataset.splits) == "test"

    shortcuts = find_shortcuts(trivial_statistics(samples, dataset.rows), labels, test, dataset.groups)
    copies = find_duplicates(samples)
    broken = violations(samples, dataset.rows, dataset.protocol) if dataset.protocol else None
    rows = describe(samples, jobs=jobs, scheduler=scheduler)
    del samples
    scores = suspicion_from(rows, labels, dataset.groups, seed=seed)
    order = np.argsort(-scores, kind="stable")

    def differing(column: Any) -> list[list[str]]:
        return [[paths[index] for index in same] for same in copies if len({column[index] for index in same}) > 1]

    return {
        "samples": len(paths),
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
        "violations": None if broken is None else {paths[index]: reason for index, reason in broken.items()},
        "suspects": [paths[index] for index in order],
        "suspicion": scores[order].round(4).tolist(),
    }
