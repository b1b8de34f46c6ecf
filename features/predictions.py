"""A table of answers that were made anywhere: the columns `path` and `label`, and perhaps a score for each class."""

import logging
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.method import as_decision
from features.task import Task
from ncars_tools.datasets import Dataset
from ncars_tools.datasets.manifest import plain_cell
from ncars_tools.errors import DatasetError
from ncars_tools.formats.tables import Row, TextTable, column_key, read_table

log = logging.getLogger(__name__)

_SCORE_TITLES = ("score_{}", "{}", "{}_score", "p_{}", "prob_{}", "probability_{}", "logit_{}")
_NAMED = 5


def read_predictions(path: str | os.PathLike[str], task: Task) -> tuple[NDArray[np.intp], NDArray[Any] | None]:
    """The label given to each of the task's scored samples and, if the file has them, the scores.

    Those are in the shape of a `decision_function`. Missing, repeated and unknown samples are refused by name.
    """
    path = Path(path).expanduser()
    table = read_table(path, ("path", "label"))
    rows, label_column = _in_order(table, task, path), table.keys.index("label")
    label_of = class_numbers(task.dataset.classes)

    def label(row: Row) -> int:
        name = plain_cell(row.text(label_column))
        if (number := label_of(name)) is None:
            raise row.error(f"the label must be one of {_some(task.dataset.classes)}, but it is {name[:40]!r}.")
        return number

    return np.array([label(row) for row in rows], np.intp), _scores(table, rows, task.dataset.classes, path)


def class_numbers(classes: Sequence[str]) -> Any:
    """A function from a class's name to its place in `classes`, or None. Case counts only where it has to."""
    exact = {name: number for number, name in enumerate(classes)}
    loose = {_composed(name).casefold(): number for name, number in exact.items()}
    return lambda name: exact.get(name, loose.get(_composed(name).casefold()))


def _in_order(table: TextTable, task: Task, path: Path) -> list[Row]:
    """The row of each scored sample."""
    column, known = table.keys.index("path"), set(map(_composed, task.dataset.paths))
    named = [(_relative(plain_cell(row.text(column)), task.dataset, known), row) for row in table.rows]
    named = [(name, row) for name, row in named if name in known or not row.is_comment]
    row_of, wanted = dict(named), list(map(_composed, task.scored.paths))
    faults = {
        f"Not in {task.dataset.path}": [name for name in row_of if name not in known],
        "Answered more than once": [name for name, n in Counter(name for name, _ in named).items() if n > 1],
        "No answer": [name for name in wanted if name not in row_of],
    }
    if found := [f"{fault}: {_some(names)}." for fault, names in faults.items() if names]:
        remedy = (
            f"Give one row to each {task.scored_on} sample, with its path as in Dataset.paths, such as {wanted[0]}."
        )
        raise DatasetError(" ".join([f"{path}:", *found, remedy]))
    if others := sorted(row_of.keys() - set(wanted)):
        log.info("%s: %d answers are for other splits and are not scored, such as %s.", path, len(others), others[0])
    return [row_of[name] for name in wanted]


def _relative(cell: str, dataset: Dataset, known: Collection[str]) -> str:
    """A path as `Dataset.paths` has it, also if it was written on Windows or with the dataset's folder before it."""
    if (name := _composed(cell)) in known:
        return name
    name = name.replace("\\", "/").removeprefix("./")
    below_folder = f"/{name}".rpartition(f"/{_composed(dataset.path.name)}/")[2]
    return below_folder if name not in known and below_folder in known else name


def _scores(table: TextTable, rows: list[Row], classes: list[str], path: Path) -> NDArray[Any] | None:
    free = {key: column for column, key in enumerate(table.keys) if key not in ("path", "label")}
    titles = [[form.format(column_key(name)) for form in _SCORE_TITLES] for name in classes]
    columns = [next((free[title] for title in forms if title in free), None) for forms in titles]
    values = {
        label: np.array([_number(row, column, table.titles[column]) for row in rows])
        for label, column in enumerate(columns)
        if column is not None
    }
    if len(values) == len(classes):
        return as_decision(np.column_stack(list(values.values())))
    if len(classes) == 2 and values:  # one score ranks the samples as well as two would
        return values[1] if 1 in values else -values[0]
    if values or "score" in free:
        log.warning("%s has no AUC, which needs the columns %s.", path, _some([forms[0] for forms in titles]))
    return None


def _number(row: Row, column: int, title: str) -> float:
    with suppress(ValueError):  # a probability can be 1e-300, far beyond what a spreadsheet's number is allowed
        if math.isfinite(value := float(row.text(column))):
            return value
    return float(row.number(column, title))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # macOS stores an accent apart from its letter


def _some(names: Sequence[str]) -> str:
    listed = ", ".join(name or "(an empty cell)" for name in names[:_NAMED])
    return listed + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
