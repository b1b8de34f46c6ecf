"""Scoring answers, whoever gave them: a baseline, a user's classifier, a saved model or a file of predictions."""

import os
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import has_fit_parameter

from features.checks.shortcuts import size_only_answers
from features.learning.streaming import LazySamples
from features.method import Method, as_decision, best_class
from features.predictions import class_numbers, read_predictions
from features.registry import METHODS, method_name, parameter_names
from features.saved import save_model
from features.statistics import accuracy_interval, holm, paired_p_value
from features.task import Task, Truth
from ncars_tools.errors import DatasetError, ModelError
from ncars_tools.events import Events, time_slice
from ncars_tools.progress import progress
from ncars_tools.protocol import Protocol

_LATENCY_STEPS = 10
_DETAIL_SAMPLES = 256
_MEAN_OVER_SEEDS = ("auc", "train_seconds", "ms_per_sample", "events_per_second")


@dataclass(frozen=True)
class Result:
    """One method's answers, and their scores.

    Attributes:
        summary: What `--json` writes.
        targets: Each scored sample's true class, as an index into the summary's `classes`.
        scores: The first run's `decision_function`, in the order of those classes, or None if it gave none.
        answers: The index of the class answered, with a row for each run (seed).
    """

    summary: dict[str, Any]
    targets: NDArray[np.intp]
    scores: NDArray[Any] | None
    answers: NDArray[np.intp]


def train(method: Any, task: Task) -> float:
    """Fit a classifier on the task's training part, with its groups if it takes them. Returns the seconds it took."""
    start, groups = perf_counter(), {"groups": task.train.groups} if has_fit_parameter(method, "groups") else {}
    method.fit(task.train.samples, task.train.labels.copy(), **groups)
    return perf_counter() - start


def evaluate(method: Any, task: Task, *, latency: bool = False, name: str | None = None) -> Result:
    """Score a trained classifier.

    Args:
        method: A baseline, or anything with `predict`. It has an AUC if it has `decision_function` or `predict_proba`.
        task: What to score it on. Classes are matched by name, if the method has names for labels.
        latency: Also score it on the first tenth, two tenths and so on of the dataset's window.
        name: What to call it in the result.
    """
    samples, name = task.scored.samples, name or method_name(method)
    labels = np.asarray(getattr(method, "classes_", np.unique(task.train.labels))).tolist()
    classes = _class_names(labels, task, name)
    try:
        _answer(method, samples[:1], labels)  # loads compiled code, which the timing should not count
        start = perf_counter()
        answers, scores = _answer(method, samples, labels)
        seconds = perf_counter() - start
    except DatasetError as error:
        too_large = (task.scored.extents_wh > getattr(method, "canvas_wh", np.inf)).any(axis=1)
        if too_large.any():
            raise DatasetError(f"{name} cannot score {task.scored.paths[too_large.argmax()]}. {error}") from None
        raise
    result = _result(name, task, classes, answers[None], _other_scores(method, samples) if scores is None else scores)
    result.summary.update(
        train_samples=len(task.train.labels),
        ms_per_sample=1e3 * seconds / len(samples),
        events_per_second=int(task.scored.event_counts.sum()) / seconds,
    )
    if isinstance(method, Method):
        some = samples[:: -(-len(samples) // _DETAIL_SAMPLES)]
        result.summary.update(parameters=method.settings(), details=method.details(some))
    if latency:
        window_ms = (task.dataset.protocol or Protocol()).window_us / 1000
        steps_ms = np.unique(np.ceil(window_ms * np.arange(1, _LATENCY_STEPS + 1) / _LATENCY_STEPS).astype(int))
        result.summary["accuracy_by_latency_ms"] = {
            ms: float(np.mean(_answer(method, _beginnings(samples, ms), labels)[0] == result.targets))
            for ms in progress(steps_ms.tolist(), "Scoring early answers")
        }
    return result


def train_and_evaluate(
    name: str,
    task: Task,
    parameters: Mapping[str, Any] | None = None,
    *,
    seeds: Sequence[int] = (0,),
    latency: bool = False,
    save: str | os.PathLike[str] | None = None,
) -> Result:
    """Train and score a method once for each seed. The result has the means, and their standard deviations.

    Args:
        name, parameters: As for `make_method`.
        task: What to train and score on. It is the same for every seed.
        seeds: Each is given to the parameters called `seed` or `random_state`. For a class that is no baseline, it
            also seeds the global generators of Python, NumPy and PyTorch.
        latency: As for `evaluate`. Like the confusion matrix and the details, it is that of the first seed.
        save: Where to save the first seed's model.
    """
    runs: list[Result] = []
    seeded = [key for key in parameter_names(name) if key.rpartition("__")[2] in ("seed", "random_state")]
    for seed in seeds:
        if name not in METHODS:
            _seed_global_generators(seed)
        method = task.method(name, **dict.fromkeys(seeded, seed) | dict(parameters or {}))
        seconds = train(method, task)
        if save and not runs:
            save_model(method, save, task.dataset.classes)
        runs.append(evaluate(method, task, latency=latency and not runs, name=name))
        runs[-1].summary["train_seconds"] = seconds

    first, answers = runs[0], np.concatenate([run.answers for run in runs])
    summary = first.summary | _accuracies(answers, first.summary["classes"], task) | {"seeds": list(seeds)}
    for key in _MEAN_OVER_SEEDS:
        if summary[key] is not None:
            summary[key] = float(np.mean([run.summary[key] for run in runs]))
    return Result(summary, first.targets, first.scores, answers)


def evaluate_predictions(path: str | os.PathLike[str], task: Task, *, name: str | None = None) -> Result:
    """Score a predictions file: a CSV with the columns `path` and `label`, and perhaps `score_CLASS` for each class."""
    answers, scores = read_predictions(path, task)
    return _result(name or Path(path).name, task, task.dataset.classes, answers[None], scores)


def evaluate_size_alone(task: Task) -> Result | None:
    """The score of boosted trees that see only each crop's size, or None if the task has nothing to train on."""
    if not len(task.train.labels):
        return None
    answers = size_only_answers(task.train.sizes_wh, task.train.labels, task.scored.sizes_wh)
    return _result("crop size alone", task, task.dataset.classes, answers[None], None)


def compare(results: Sequence[Result], task: Task) -> None:
    """Test each pair of results, and list the outcomes under `comparisons` in both summaries.

    Each has `against`, the `difference` in accuracy, the `p_value` of `paired_p_value`, and `p_value_holm`, which
    allows for the number of pairs. With verdicts, `corrected` gets comparisons of its own.
    """
    views = [(task.truth, [result.summary for result in results])]
    if task.corrected:
        views.append((task.corrected, [result.summary["corrected"] for result in results]))
    pairs = list(combinations(range(len(results)), 2))
    for truth, summaries in views:
        correct = [_correct(result.answers, result.summary["classes"], task, truth) for result in results]
        p_values = [paired_p_value(correct[one], correct[other], truth.groups) for one, other in pairs]
        for summary in summaries:
            summary["comparisons"] = []
        for pair, p_value, raised in zip(pairs, p_values, holm(p_values), strict=True):
            for one, other in (pair, pair[::-1]):
                difference = float(correct[one].mean() - correct[other].mean())
                against = {"against": results[other].summary["method"], "difference": difference}
                summaries[one]["comparisons"].append(against | {"p_value": p_value, "p_value_holm": raised})


def area_under_curve(targets: NDArray[np.intp], scores: NDArray[Any] | None) -> float | None:
    """With many classes, the mean of each against the rest. None if the samples are all of one class."""
    problems = against_the_rest(targets, scores)
    return float(np.mean([roc_auc_score(*problem) for problem in problems])) if problems else None


def against_the_rest(targets: NDArray[np.intp], scores: NDArray[Any] | None) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """The two-class problems behind the ROC curves: for each, who belongs and the score for belonging."""
    present = np.unique(targets)
    if scores is None or len(present) < 2:
        return []
    return [(targets == 1, scores)] if scores.ndim == 1 else [(targets == one, scores[:, one]) for one in present]


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _result(name: str, task: Task, classes: list[str], answers: NDArray[np.intp], scores: Any) -> Result:
    targets, count = _places_in(classes, task)[task.scored.labels], len(classes)
    shape = (len(targets),) if count == 2 else (len(targets), count)
    if scores is not None and not (scores.shape == shape and np.isfinite(scores).all()):
        raise ModelError(f"{name} must give each sample a finite score for each of its {count} classes.")
    summary = {
        "method": name,
        "scored_on": task.scored_on,
        "scored_samples": len(targets),
        **_accuracies(answers, classes, task),
        "auc": area_under_curve(targets, scores),
        "classes": classes,
        "confusion": np.bincount(targets * count + answers[0], minlength=count**2).reshape(count, count).tolist(),
    }
    return Result(summary, targets, scores, answers)


def _accuracies(answers: NDArray[np.intp], classes: list[str], task: Task) -> dict[str, Any]:
    """Plain and size-balanced accuracy, and with verdicts the same again under `corrected`."""

    def against(truth: Truth) -> dict[str, Any]:
        correct = _correct(answers, classes, task, truth)
        figures = _figures("accuracy", correct, truth.groups, None)
        if truth.size_weights is None:
            return figures | {"size_balanced_accuracy": None, "size_balanced_accuracy_interval": None}
        return figures | _figures("size_balanced_accuracy", correct, truth.groups, truth.size_weights)

    if task.corrected is None:
        return against(task.truth)
    return against(task.truth) | {"corrected": against(task.corrected) | {"scored_samples": len(task.corrected.places)}}


def _figures(key: str, correct: NDArray[np.bool_], groups: NDArray[Any], weights: Any) -> dict[str, Any]:
    by_seed = np.average(correct, axis=1, weights=weights)
    figures = {key: float(by_seed.mean()), f"{key}_interval": accuracy_interval(correct.mean(axis=0), groups, weights)}
    if len(by_seed) > 1:
        figures |= {f"{key}_sd": float(by_seed.std(ddof=1)), f"{key}_by_seed": by_seed.tolist()}
    return figures


def _correct(answers: NDArray[np.intp], classes: list[str], task: Task, truth: Truth) -> NDArray[np.bool_]:
    return answers[:, truth.places] == _places_in(classes, task)[truth.labels]


def _places_in(classes: list[str], task: Task) -> NDArray[np.intp]:
    """For each of the dataset's labels, the place of its class in `classes`, or -1."""
    places = map(class_numbers(classes), task.dataset.classes)
    return np.array([-1 if place is None else place for place in places], np.intp)


def _class_names(labels: list[Any], task: Task, name: str) -> list[str]:
    """A method's classes by name. A saved model has names for labels."""
    names = dict(enumerate(task.dataset.classes))
    classes = [label if isinstance(label, str) else names.get(label, str(label)) for label in labels]
    places = _places_in(classes, task)
    if unknown := [names[label] for label in np.unique(task.scored.labels) if places[label] < 0]:
        raise DatasetError(
            f"{name} was not trained on {', '.join(unknown)}, but on {', '.join(classes)}. "
            f"Train it on {task.dataset.path}, or give the classes the same names."
        )
    return classes


def _answer(method: Any, samples: LazySamples, labels: list[Any]) -> tuple[NDArray[np.intp], NDArray[Any] | None]:
    """The place in `labels` of each answer, and the scores if they come at no further cost."""
    if isinstance(method, Method):
        scores = method.decision_function(samples)
        return best_class(scores), scores
    answers, place_of = np.asarray(method.predict(samples)), {label: place for place, label in enumerate(labels)}
    if answers.shape != (len(samples),) or not set(answers.tolist()) <= place_of.keys():
        raise ModelError(
            f"{type(method).__name__}.predict must give one of the labels {labels} for each sample. "
            f"For {len(samples)} it gave the shape {answers.shape}, beginning {answers.ravel()[:3].tolist()}."
        )
    return np.array([place_of[answer] for answer in answers.tolist()], np.intp), None


def _other_scores(method: Any, samples: LazySamples) -> NDArray[Any] | None:
    for name in ("decision_function", "predict_proba"):
        if hasattr(method, name):
            scores = np.asarray(getattr(method, name)(samples), np.float64)
            return as_decision(scores) if scores.ndim == 2 else scores
    return None


def _beginnings(samples: LazySamples, duration_ms: int) -> LazySamples:
    def read(index: int) -> Events:
        events = samples[index]
        start_us = int(events["t"][0]) if len(events) else 0
        return time_slice(events, start_us, start_us + 1000 * duration_ms)

    return LazySamples(read, range(len(samples)))
