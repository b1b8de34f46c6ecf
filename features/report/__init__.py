"""Results for people: one self-contained HTML file that compares evaluated methods, and a table for a paper."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from features.evaluation import Result, evaluate_size_alone
from features.method import class_scores
from features.report.tables import table_cells, write_table
from features.task import Task
from ncars_tools.atomic import atomic_file

__all__ = ["write_report", "write_table"]

_MISTAKES = 16
_MAX_TABLE_CLASSES = 12


def write_report(path: str | os.PathLike[str], task: Task, results: Sequence[Result]) -> None:
    """Write an HTML file with the scores, curves and worst mistakes of `results`, which were all scored on `task`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from features.report import charts
    from ncars_tools.drawing import BACKDROP, BRIGHTER, DARKER

    size_alone = evaluate_size_alone(task)
    titles, *rows = table_cells([result.summary for result in [*results, size_alone] if result])
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    html = pages.get_template("report.html").render(
        task=task,
        titles=titles,
        rows=rows,
        shortcuts=task.shortcuts(),
        methods=[_section(task, result) for result in results],
        roc=charts.roc_curves(results),
        latency=charts.latency_curves(results, size_alone.summary["accuracy"] if size_alone else None),
        brighter=BRIGHTER,
        darker=DARKER,
        backdrop=BACKDROP,
    )
    with atomic_file(Path(path)) as partial:
        partial.write_text(html, encoding="utf-8", errors="replace")


def _section(task: Task, result: Result) -> dict[str, Any]:
    from features.report import charts

    classes, confusion = result.summary["classes"], np.array(result.summary["confusion"])
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    predicted, margins = result.answers[0], np.zeros(len(result.targets))
    if result.scores is not None:
        scores = class_scores(result.scores)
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
