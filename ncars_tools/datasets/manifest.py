"""samples.csv: a line for each sample, safe to open in a spreadsheet and readable after one has saved it."""

import csv
import io
import re

from ncars_tools.datasets.catalog import Row
from ncars_tools.errors import DatasetError

MANIFEST_FILE = "samples.csv"

# A spreadsheet runs such a cell as a formula, unless an apostrophe leads it.
_FORMULA = re.compile(r"(?!-[\d.]+$)'*\s*[=+\-@\t\r]")


def encode_manifest(rows: list[Row]) -> bytes:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    for cells in [columns, *([row.get(column, "") for column in columns] for row in rows)]:
        writer.writerow([f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells])
    return text.getvalue().encode("utf-8", "surrogateescape")


def decode_manifest(data: bytes, source: object) -> dict[str, Row]:
    """The rows by path. A table without the columns `path` and `group` is not a manifest, and gives none."""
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
    rows = (dict(zip(lines[0], line, strict=False)) for line in lines[1:])
    return {row["path"]: row for row in rows if "path" in row and row.get("group")}
