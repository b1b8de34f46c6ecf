"""What can be wrong with a dataset: labels, duplicates, broken rules, and shortcuts that give the label away."""

from features.checks.findings import check_dataset
from features.checks.shortcuts import Shortcuts, find_shortcuts, revealing_columns, trivial_statistics
from features.checks.suspects import describe, suspicion, suspicion_from

__all__ = [
    "Shortcuts",
    "check_dataset",
    "describe",
    "find_shortcuts",
    "revealing_columns",
    "suspicion",
    "suspicion_from",
    "trivial_statistics",
]
