"""What can be wrong with a dataset: labels, duplicates, broken rules, and a size that gives the label away."""

from features.checks.duplicates import find_duplicates
from features.checks.findings import check_dataset
from features.checks.rules import violations
from features.checks.sizes import crop_sizes, size_only_accuracy
from features.checks.suspects import describe, suspicion, suspicion_from

__all__ = [
    "check_dataset",
    "crop_sizes",
    "describe",
    "find_duplicates",
    "size_only_accuracy",
    "suspicion",
    "suspicion_from",
    "violations",
]
