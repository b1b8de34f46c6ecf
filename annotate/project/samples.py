"""Reading and writing the table of samples."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from annotate.project.database import Database
from annotate.project.records import Sample
from ncars_tools.errors import ProjectError

_FIELDS = [each.name for each in fields(Sample) if each.name != "xyxy"]
_COLUMNS = ", ".join(f'"{name}"' for name in _FIELDS) + ", x0, y0, x1, y1"
_XYXY_PLACE = [each.name for each in fields(Sample)].index("xyxy")


class SampleRow(NamedTuple):
    """A sample as the table has it. One that is not `current` was left behind by a later run."""

    sample: Sample
    current: bool = True
    drawn: bool = False


def proposals(database: Database, filters: Mapping[str, object]) -> list[Sample]:
    """The current samples that nobody drew, and whose fields have the values in `filters`."""
    if unknown := set(filters) - set(_FIELDS):
        raise ProjectError(f"Samples cannot be filtered by {min(unknown)}. Use one of: {', '.join(_FIELDS)}.")
    clauses = "".join(f' AND "{name}" IS ?' for name in filters)
    query = f"SELECT {_COLUMNS} FROM samples WHERE current AND NOT drawn{clauses} ORDER BY id"
    # NumPy's integers would be compared as bytes, and match nothing.
    values = [value.item() if hasattr(value, "item") else value for value in filters.values()]
    return [_sample(row) for row in database.query(query, values)]


def proposal_counts(database: Database) -> Counter[tuple[str, str]]:
    """How many current proposals each pair of recording and label has."""
    rows = database.query("SELECT recording, label, count(*) FROM samples WHERE current AND NOT drawn GROUP BY 1, 2")
    return Counter({(name, label): count for name, label, count in rows})


def rows_of(database: Database, recording: str, span_us: tuple[int, int] | None = None) -> list[SampleRow]:
    """Every sample that a recording has ever had, oldest first; or those whose instant lies in a half-open span."""
    query = f"SELECT current, drawn, {_COLUMNS} FROM samples WHERE recording = ? AND box_us >= ? AND box_us < ?"
    rows = database.query(f"{query} ORDER BY id", (recording, *(span_us or (-(2**63), 2**63 - 1))))
    return [SampleRow(_sample(row[2:]), bool(row[0]), bool(row[1])) for row in rows]


def imported_ids(database: Database) -> set[str]:
    """An imported export keeps its ids, which the recording that it was cut from would give to its own samples too."""
    return {name for (name,) in database.query("SELECT sample_id FROM samples WHERE position IS NOT NULL")}


def changes_since(database: Database, mark: int) -> tuple[dict[str, Sample | None], int]:
    """The samples that came or changed since `mark`, with None for those that went, and the mark to ask with next."""
    [(last,)] = database.query("SELECT coalesce(max(id), 0) FROM samples")
    if last == mark:
        return {}, mark
    query = f"SELECT {_COLUMNS}, current FROM samples WHERE id > ? AND id <= ? AND (current OR ?) ORDER BY id"
    rows = database.query(query, (mark, last, mark > 0))
    return {row[0]: _sample(row[:-1]) if row[-1] else None for row in rows}, last


def write_rows(database: Database, rows: Iterable[SampleRow]) -> None:
    """Add samples, or replace those with the same id."""
    values = attrgetter(*_FIELDS)
    marks = ", ".join("?" * (len(_FIELDS) + 6))
    with database.transaction() as db:
        db.executemany(
            f"INSERT OR REPLACE INTO samples (current, drawn, {_COLUMNS}) VALUES ({marks})",
            ((current, drawn, *values(sample), *map(int, sample.xyxy)) for sample, current, drawn in rows),
        )


def _sample(row: tuple[Any, ...]) -> Sample:
    return Sample(*row[:_XYXY_PLACE], row[-4:], *row[_XYXY_PLACE:-4])  # type: ignore
