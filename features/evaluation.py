"""Scoring a trained method."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from features.method import Method, best_class
from features.registry import method_name
from features.task import Task
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events, time_slice
from ncars_tools.progress import progress

LATENCIES_MS = tuple(range(10, 101, 10))

_Z = 1.959964
_DETAIL_SAMPLES = 256


@dataclass(frozen=True)
class Result:
    """`summary` is what `--json` writes. `targets` and the columns of `scores` follow the summary's `classes`."""

    summary: dict[str, Any]
    targets: NDArray[np.intp]
    scores: NDArray[Any]


def train(method: Method, task: Task) -> float:
    """Fit `method` on the task's training part, and return the seconds it took."""
    start = perf_counter()
    method.fit(task.train.samples, task.train.labels, task.train.groups)
    return perf_counter() - start


def evaluate(method: Method, task: Task, *, latency: bool = False) -> Result:
    """Score a trained method. With `latency`, also on the first 10, 20, ... 100 ms of each sample."""
    samples, count = task.scored.samples, len(method.classes_)
    classes, targets = _match_classes(method, task)
    method.decision_function(samples[:1])  # loads the compiled code, which the timing should not count
    start = perf_counter()
    scores = method.decision_function(samples)
    seconds = perf_counter() - start

    predicted = best_class(scores)
    summary = {
        "method": method_name(method),
        "scored_on": task.scored_on,
        "accuracy": float(np.mean(predicted == targets)),
        "accuracy_interval": accuracy_interval(predicted == targets, task.scored.groups),
        "auc": area_under_curve(targets, scores),
        "classes": classes,
        "confusion": np.bincount(targets * count + predicted, minlength=count**2).reshape(count, count).tolist(),
        "train_samples": len(task.train.samples),
        "scored_samples": len(samples),
        "ms_per_sample": 1e3 * seconds / len(samples),
        "events_per_second": sum(map(len, samples)) / seconds,
        "parameters": method.settings(),
        "details": method.details(samples[:: -(-len(samples) // _DETAIL_SAMPLES)]),
    }
    if latency:
        summary["accuracy_by_latency_ms"] = {
            ms: float(np.mean(best_class(method.decision_function([_first(one, ms) for one in samples])) == targets))
            for ms in progress(LATENCIES_MS, "Scoring early answers")
        }
    return Result(summary, targets, scores)


def accuracy_interval(correct: NDArray[np.bool_], groups: NDArray[Any]) -> list[float]:
    """Wilson's 95% interval, widened by as much as the mistakes cluster in groups: near-copies are not new evidence."""
    accuracy, count = float(correct.mean()), float(len(correct))
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], correct - accuracy)
    if len(residuals) > 1 and 0 < accuracy < 1:
        variance = (residuals**2).sum() * len(residuals) / (len(residuals) - 1) / count**2
        count /= max(variance / (accuracy * (1 - accuracy) / count), 1)
    centre = accuracy + _Z**2 / (2 * count)
    reach = _Z * np.sqrt(accuracy * (1 - accuracy) / count + _Z**2 / (4 * count**2))
    return np.clip(np.array([centre - reach, centre + reach]) / (1 + _Z**2 / count), 0, 1).tolist()


def area_under_curve(targets: NDArray[np.intp], scores: NDArray[Any]) -> float | None:
    """With many classes, the mean of each against the rest. None if the samples are all of one class."""
    problems = against_the_rest(targets, scores)
    return float(np.mean([roc_auc_score(*problem) for problem in problems])) if problems else None


def against_the_rest(targets: NDArray[np.intp], scores: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """The two-class problems behind the ROC curves: for each, who belongs and the score for belonging."""
    present = np.unique(targets)
    if len(present) < 2:
        return []
    return [(targets == 1, scores)] if scores.ndim == 1 else [(targets == one, scores[:, one]) for one in present]


def _match_classes(method: Method, task: Task) -> tuple[list[str], NDArray[np.intp]]:
    """The method's classes by name, and each scored sample's index into them. A saved model has names for labels."""
    names = task.dataset.classes
    classes = [label if isinstance(label, str) else names[label] for label in method.classes_.tolist()]
    asked = [names[label] for label in task.scored.labels]
    if unknown := sorted(set(asked) - set(classes)):
        raise DatasetError(f"The model was not trained on {', '.join(unknown)}. Train it on {task.dataset.path}.")
    return classes, np.array([classes.index(name) for name in asked], np.intp)


def _first(events: Events, duration_ms: int) -> Events:
    start_us = int(events["t"][0]) if len(events) else 0
    return time_slice(events, start_us, start_us + 1000 * duration_ms)
