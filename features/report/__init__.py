"""One self-contained HTML file that compares evaluated methods."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from features.evaluation import Result
from features.method import best_class, class_scores
from features.report import charts
from features.task import Task
from ncars_tools.atomic import atomic_file
from ncars_tools.drawing import BACKDROP, BRIGHTER, DARKER

_MISTAKES = 16
_MAX_TABLE_CLASSES = 12


def write_report(path: str | os.PathLike[str], task: Task, results: Sequence[Result]) -> None:
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    html = pages.get_template("report.html").render(
        task=task,
        size_only=(size_only := task.size_only_accuracy()),
        majority=np.bincount(task.scored.labels).max() / len(task.scored.labels),
        methods=[_section(task, result) for result in results],
        roc=charts.roc_curves(results),
        latency=charts.latency_curves(results, size_only),
        brighter=BRIGHTER,
        darker=DARKER,
        backdrop=BACKDROP,
    )
    with atomic_file(Path(path)) as partial:
        partial.write_text(html, encoding="utf-8", errors="replace")


def _section(task: Task, result: Result) -> dict[str, Any]:
    classes, confusion = result.summary["classes"], np.array(result.summary["confusion"])
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    scores, predicted = class_scores(result.scores), best_class(result.scores)
    margins = scores.max(axis=1) - scores[np.arange(len(scores)), result.targets]
    wrong = np.flatnonzero(predicted != result.targets)
    mistakes = [
        {
            "picture": charts.sample_picture(task.scored.samples[index]),
            "path": task.scored.paths[index],
            "truth": classes[result.targets[index]],
            "answer": classes[predicted[index]],
        }
        for index in wrong[np.argsort(-margins[wrong], kind="stable")[:_MISTAKES]]
    ]
    heat_map = charts.heat_map(shares) if len(classes) > _MAX_TABLE_CLASSES else None
    return {**result.summary, "shares": shares, "heat_map": heat_map, "mistakes": mistakes, "wrong": len(wrong)}
