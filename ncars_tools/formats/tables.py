"""Small text tables, as programs write them and as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from ncars_tools.errors import FormatError

HEADER_WITHIN = 50  # lines; titles and notes may stand above it

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+(1[1-9])")  # how a spreadsheet shortens a long number


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(self.cells[0])

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self.path}, line {self.line}: {problem}")

    def text(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int, name: str, whole: bool = False) -> Decimal:
        """The cell's exact value. In a column of `whole` numbers, 200,000 and 200.000 have thousands marks."""
        cell = re.sub(r"\s", " ", self.text(column)).replace("\N{MINUS SIGN}", "-").removeprefix("'")
        if _ROUNDED.fullmatch(cell):
            raise self.error(f"a spreadsheet has rounded {name} to {cell}. Format the column as whole numbers.")
        plain = cell.replace(",", ".")
        if grouped := _GROUPED.fullmatch(cell):
            mark = grouped[1]
            if mark in "' " or grouped[2] or grouped[3] or (whole and mark == ","):
                plain = cell.replace(mark, "").replace(",", ".")
            elif whole:
                raise self.error(f"{name} is {cell}, which can be read in two ways. Save it with no thousands mark.")
        if not _NUMBER.fullmatch(plain):
            raise self.error(f"{name} must be a number, but it is {cell[:40]!r}. Correct or delete the row.")
        return Decimal(plain)


def read_text(path: Path) -> str:
    if not path.is_file():
        raise FormatError(f"{path}: no such file. Check the path.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise FormatError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return text


def split_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    """The rows that are not empty, with their cells stripped."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(path, reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise FormatError(f"{path}, line {reader.line_num}: {error}. Look for a quote that is not closed.") from None
    return [row for row in rows if any(row.cells)]


def check_widths(rows: list[Row], header: Row) -> None:
    """Refuse a row that an unquoted comma, such as a decimal one, has shifted."""
    if long := next((row for row in rows if any(row.cells[len(header.cells) :])), None):
        raise long.error("it has more cells than the header. Put quotes around cells that hold commas.")


def column_key(title: str) -> str:
    """`T (µs)` and `t_us` both become `t_us`."""
    return "_".join(words(title)).replace("\N{GREEK SMALL LETTER MU}", "u")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower())
