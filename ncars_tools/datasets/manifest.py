"""samples.csv: a line for each sample, safe to open in a spreadsheet and readable after one has saved it."""

import csv
import io
import logging
import re

from ncars_tools.datasets.catalog import Row
from ncars_tools.datasets.groups import consecutive_runs, validation_split
from ncars_tools.errors import DatasetError
from ncars_tools.formats.tables import is_number, read_table

log = logging.getLogger(__name__)

MANIFEST_FILE = "samples.csv"

# The columns that we write. They are found however their titles are spelt; a user's own keep their titles.
_WHOLE_COLUMNS = {"track", "box_us", "start_us", "first_event_us", "x", "y", "width", "height", "events"}
_OUR_COLUMNS = {
    *("sample_id", "path", "label", "split", "recording", "group", "object", "matched_to", "source"),
    *("score", "review", "seen", "relabelled", *_WHOLE_COLUMNS),
}

# A spreadsheet runs such a cell as a formula, unless an apostrophe leads it.
_FORMULA = re.compile(r"(?!-[\d.]+$)'*\s*[=+\-@\t\r]")


def columns_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def encode_table(rows: list[Row]) -> bytes:
    """The rows as CSV, with no cell that a spreadsheet would run."""
    columns = columns_of(rows)
    text = io.StringIO()
    writer = csv.writer(text)
    for cells in [columns, *([row.get(column, "") for column in columns] for row in rows)]:
        writer.writerow([f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells])
    return text.getvalue().encode("utf-8", "surrogateescape")


def plain_cell(cell: str) -> str:
    """A cell without the apostrophe that `encode_table` gave it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def decode_rows(data: bytes, source: object) -> list[Row]:
    """The lines that list a sample. Raises `NoTitlesError` if the table lacks the columns `path` and `group`."""
    if b"\0" in data:
        raise DatasetError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    # A file's name need not be UTF-8, and goes through as it is.
    table = read_table(str(source), ("path", "group"), data.decode("utf-8-sig", "surrogateescape"))
    names = [
        key if key in _OUR_COLUMNS else plain_cell(title) for key, title in zip(table.keys, table.titles, strict=True)
    ]
    wholes = [(column, name) for column, name in enumerate(names) if name in _WHOLE_COLUMNS]
    rows = []
    for line in table.rows:
        row = {name: plain_cell(line.text(column)) for column, name in enumerate(names) if name}
        if row["path"] and row["group"]:
            for column, name in wholes:  # pandas writes 7.0 in a column with gaps, and a spreadsheet 200,000
                if row[name] and not row[name].isdecimal() and is_number(row[name]):
                    number = line.number(column, name, whole=name.endswith(("_us", "events")))
                    row[name] = str(int(number)) if number == int(number) else row[name]
            rows.append(row)
        elif row["path"] and line.width > 1:
            raise line.error(f"{row['path']} has no group. Fill it in, or delete the line.")
    return rows


def complete_rows(rows: list[Row], listed: dict[str, Row], source: object, test_share: float = 0.2) -> None:
    """Add the manifest's columns to rows made from the files, then whatever group or split is still missing.

    The files have the last word on label and split, so that moving one to another folder does what it seems to.
    """
    runs = consecutive_runs([(row["split"], row["label"]) for row in rows])
    for index, (row, run) in enumerate(zip(rows, runs, strict=True)):
        rows[index] = listed.get(row["path"], {}) | row
        if "group" not in rows[index]:
            rows[index]["group"] = f"{row['split'] or 'all'}/{row['label']}/{run}"
    if lost := listed.keys() - {row["path"] for row in rows}:
        if garbled := next((path for path in lost if re.search("[\udc80-\udcff]", path)), None):
            raise DatasetError(f"{source}: {MANIFEST_FILE} is not UTF-8 text at {garbled!a}. Save it as 'CSV UTF-8'.")
        log.warning("%s lacks %d files that its %s lists, such as %s.", source, len(lost), MANIFEST_FILE, min(lost))
    if not any(row["split"] for row in rows):
        log.info("%s has no test split. A fixed %.0f%% of it serves as one.", source, 100 * test_share)
        test = set(validation_split([row["label"] for row in rows], [row["group"] for row in rows], test_share)[1])
        for index, row in enumerate(rows):
            row["split"] = "test" if index in test else "train"
