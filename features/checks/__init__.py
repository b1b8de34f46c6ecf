"""What can be wrong with a dataset: labels, duplicates, broken rules, and shortcuts that give the label away."""

from features.checks.duplicates import find_duplicates
from features.checks.findings import check_dataset
from features.checks.rules import violations
from features.checks.shortcuts import (
    Shortcuts,
    crop_sizes,
    find_shortcuts,
    revealing_columns,
    size_only_accuracy,
    trivial_statistics,
)
from features.checks.suspects import describe, suspicion, suspicion_from

__all__ = [
    "Shortcuts",
    "check_dataset",
    "crop_sizes",
    "describe",
    "find_duplicates",
    "find_shortcuts",
    "revealing_columns",
    "size_only_accuracy",
    "suspicion",
    "suspicion_from",
    "trivial_statistics",
    "violations",
]
