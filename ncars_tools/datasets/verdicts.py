"""The verdicts file: what people decided about samples, as a small CSV with no events in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ncars_tools.datasets.catalog import Row, split_named
from ncars_tools.datasets.dataset import Dataset
from ncars_tools.datasets.manifest import encode_table, plain_cell
from ncars_tools.errors import DatasetError
from ncars_tools.formats import tables
from ncars_tools.protocol import CropBox

VERSION = 1

_NEEDED = ("verdict", "label")
_BOX = ("x", "y", "width", "height")
_YES, _NO = ("1", "1.0", "true", "yes", ""), ("0", "0.0", "false", "no")


@dataclass(frozen=True, slots=True)
class Verdict:
    """What one person said of one sample.

    Attributes:
        label: the class that they gave it, or None if they rejected it.
        reviewer: who they are.
        sample_id, path: the sample's id and, if it was imported, its path in the original. One of them is enough.
        proposed: the label that it had before review.
        seen: whether they judged this very crop, and not its whole track or what an audit vouched for.
        recording, box_us, xyxy, events: the crop that was judged, where known.
        box: "proposed", or else whether a person "moved" the crop box or the sample was "drawn" by one.
    """

    label: str | None
    reviewer: str = ""
    sample_id: str = ""
    path: str = ""
    proposed: str = ""
    seen: bool = True
    recording: str = ""
    box_us: int | None = None
    xyxy: CropBox | None = None
    events: int | None = None
    box: str = "proposed"


@dataclass(frozen=True)
class Corrections:
    """A dataset's samples after verdicts, with a value for each sample in each array.

    Attributes:
        labels: the labels, by number.
        kept: False for a sample that was rejected, disputed, or given a class that the dataset lacks.
        judged: whether there was a verdict on it.
        counts: the judged samples by "confirmed", "relabelled", "rejected" and "disputed".
    """

    labels: NDArray[np.int64]
    kept: NDArray[np.bool_]
    judged: NDArray[np.bool_]
    counts: Counter[str]


@dataclass(frozen=True)
class Line:
    """A line of a verdicts file, whose cells are asked for by their column's key."""

    row: tables.Row
    columns: dict[str, int]

    @property
    def reviewer(self) -> str:
        """A file that names nobody speaks under its own name."""
        return self.text("reviewer") or Path(str(self.row.source)).stem

    def text(self, name: str) -> str:
        return plain_cell(self.row.text(self.columns[name])) if name in self.columns else ""

    def whole(self, name: str) -> int | None:
        number = self.row.number(self.columns[name], name, whole=True) if self.text(name) else None
        if number is not None and abs(number) >= 2**62:
            raise self.row.error(f"{name} is too large. Correct or delete the row.")
        return None if number is None else int(number)


def encode_verdicts(verdicts: Iterable[Verdict], other_rows: Iterable[Row] = ()) -> bytes:
    """The file's content. `other_rows` are not about samples, and say in the column `about` what they are about."""
    rows = [*map(_as_row, verdicts), *other_rows]
    return encode_table(
        [dict.fromkeys(("sample_id", "path", *_NEEDED), "") | row | {"version": str(VERSION)} for row in rows]
    )


def read_verdicts(path: str | PathLike[str]) -> list[Verdict]:
    """The verdicts on samples in a file. It needs the columns `verdict` and `label`, and `sample_id` or `path`."""
    return read_verdicts_file(path)[0]


def read_verdicts_file(path: str | PathLike[str]) -> tuple[list[Verdict], list[Line]]:
    """The verdicts on samples, and the lines that are about something else, which only a project can use."""
    path = Path(path).expanduser()
    try:
        table = tables.read_table(path, lambda keys: {*_NEEDED} <= {*keys} and bool({"sample_id", "path"} & {*keys}))
    except tables.NoTitlesError:
        raise DatasetError(
            f"{path} is no verdicts file: it lacks the columns verdict, label, and sample_id or path. "
            "Write one with `ncars export --format verdicts`."
        ) from None
    columns = {key: column for column, key in enumerate(table.keys)}
    verdicts, others = [], []
    for line in (Line(row, columns) for row in table.rows if not (row.is_comment and row.width == 1)):
        if (line.whole("version") or VERSION) > VERSION:
            raise line.row.error("it was written by a newer ncars-tools. Upgrade to read it.")
        if line.text("about").lower() in ("", "sample"):
            verdicts.append(_from_line(line))
        else:
            others.append(line)
    return verdicts, others


def apply_verdicts(dataset: Dataset, path: str | PathLike[str]) -> Corrections:
    """The labels of `dataset` as the verdicts file at `path` corrects them. The dataset itself is not changed."""
    verdicts = read_verdicts(path)
    said: dict[int, set[str | None]] = defaultdict(set)
    for verdict, index in zip(verdicts, find_samples(verdicts, dataset.rows), strict=True):
        if index is not None:
            said[index].add(verdict.label and verdict.label.casefold())
    if not said:
        raise DatasetError(f"{path} has no verdict on any sample of {dataset.path}. Give the dataset it was made for.")
    number_of = {name.casefold(): number for number, name in enumerate(dataset.classes)}
    found = Corrections(dataset.labels.copy(), np.ones(len(dataset), bool), np.zeros(len(dataset), bool), Counter())
    for index, (label, *others) in said.items():
        found.judged[index] = True
        if others or label is None or label not in number_of:
            found.kept[index] = False
            found.counts["disputed" if others else "rejected"] += 1
        else:
            found.counts["confirmed" if number_of[label] == found.labels[index] else "relabelled"] += 1
            found.labels[index] = number_of[label]
    return found


def find_samples(verdicts: Sequence[Verdict], rows: Sequence[Mapping[str, str]]) -> list[int | None]:
    """For each verdict, the place of its sample among `rows`, which are like `Dataset.rows`; or None.

    A sample is found by its id, by its path, or by what is left of its path however the dataset was unpacked.
    """
    places: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for index, row in enumerate(rows):
        for key in _keys(row.get("sample_id", ""), row.get("source") or row["path"]):
            places[key].add(index)
        places["path", row["path"]].add(index)

    def place(verdict: Verdict) -> int | None:
        matches = (places.get(key, ()) for key in _keys(verdict.sample_id, verdict.path))
        return next((min(found) for found in matches if len(found) == 1), None)

    return [place(verdict) for verdict in verdicts]


def _keys(sample_id: str, path: str) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = [("id", sample_id)] if sample_id else []
    if path := path.replace("\\", "/"):
        parts = path.casefold().split("/")
        split = next(filter(None, map(split_named, reversed(parts[:-1]))), "")
        keys += [("path", path), ("tail", split, *[part for part in parts if not split_named(part)][-2:])]
    return keys


def _as_row(verdict: Verdict) -> Row:
    x0, y0, x1, y1 = verdict.xyxy or (0, 0, 0, 0)
    box = dict(zip(_BOX, (x0, y0, x1 - x0, y1 - y0) if verdict.xyxy else (None,) * 4, strict=True))
    cells = {
        "sample_id": verdict.sample_id,
        "path": verdict.path,
        "verdict": "rejected" if verdict.label is None else "accepted",
        "label": verdict.label,
        "proposed": verdict.proposed,
        "reviewer": verdict.reviewer,
        "seen": int(verdict.seen),
        "recording": verdict.recording,
        "box_us": verdict.box_us,
        **box,
        "events": verdict.events,
        "box": verdict.box,
        "about": "sample",
    }
    return {column: "" if cell is None else str(cell) for column, cell in cells.items()}


def _from_line(line: Line) -> Verdict:
    row, text, whole = line.row, line.text, line.whole
    if text("seen").lower() not in _YES + _NO:
        raise row.error(f"seen must be 1 or 0, but it is {text('seen')[:40]!r}.")
    if (verdict := text("verdict").lower()) not in ("accepted", "rejected"):
        raise row.error(f"the verdict must be accepted or rejected, but it is {verdict[:40]!r}.")
    if verdict == "accepted" and not text("label"):
        raise row.error("an accepted sample needs its label. Fill it in.")
    if not (text("sample_id") or text("path")):
        raise row.error("it names no sample. Fill in its sample_id or its path.")
    box = [side for side in map(whole, _BOX) if side is not None]
    if len(box) == len(_BOX) and min(box[2:]) < 1:
        raise row.error("its width and height must be at least 1.")
    return Verdict(
        text("label") if verdict == "accepted" else None,
        line.reviewer,
        text("sample_id").lower(),
        text("path"),
        text("proposed"),
        text("seen").lower() in _YES,
        text("recording"),
        whole("box_us"),
        (box[0], box[1], box[0] + box[2], box[1] + box[3]) if len(box) == len(_BOX) else None,
        whole("events"),
        text("box").lower() or "proposed",
    )
