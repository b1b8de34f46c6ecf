"""samples.csv: a line for each sample, safe to open in a spreadsheet and readable after one has saved it."""

import csv
import io
import logging
import re

from ncars_tools.datasets.catalog import Row
from ncars_tools.datasets.groups import consecutive_runs, validation_split
from ncars_tools.errors import DatasetError

log = logging.getLogger(__name__)

MANIFEST_FILE = "samples.csv"

# A spreadsheet runs such a cell as a formula, unless an apostrophe leads it.
_FORMULA = re.compile(r"(?!-[\d.]+$)'*\s*[=+\-@\t\r]")


def columns_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def encode_manifest(rows: list[Row]) -> bytes:
    columns = columns_of(rows)
    text = io.StringIO()
    writer = csv.writer(text)
    for cells in [columns, *([row.get(column, "") for column in columns] for row in rows)]:
        writer.writerow([f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells])
    return text.getvalue().encode("utf-8", "surrogateescape")


def decode_manifest(data: bytes, source: object) -> dict[str, Row]:
    """The rows by path. A table without the columns `path` and `group` is not a manifest, and gives none."""
    return {row["path"]: row for row in decode_table(data, source) if "path" in row and row.get("group")}


def decode_table(data: bytes, source: object) -> list[Row]:
    text = data.decode("utf-8-sig", "surrogateescape")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        lines = [
            [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in line]
            for line in csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
        ]
    except csv.Error as error:
        raise DatasetError(f"{source} is not a readable table ({error}). Restore it or remove it.") from None
    if "\0" in text:
        raise DatasetError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return [dict(zip(lines[0], line, strict=False)) for line in lines[1:] if any(line)]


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
        log.warning("%s lacks %d files that its %s lists, such as %s.", source, len(lost), MANIFEST_FILE, min(lost))
    if not any(row["split"] for row in rows):
        log.info("%s has no test split. A fixed %.0f%% of it serves as one.", source, 100 * test_share)
        test = set(validation_split([row["label"] for row in rows], [row["group"] for row in rows], test_share)[1])
        for index, row in enumerate(rows):
            row["split"] = "test" if index in test else "train"
