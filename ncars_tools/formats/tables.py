"""Tables as text, as programs write them and as spreadsheets save them.

This is the one place that finds a delimiter and a row of titles. `read_table` gives a small table whole, row by row.
For a long table of numbers, `find_layout` says how to hand its lines to polars.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from os import PathLike
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from ncars_tools.errors import FormatError

TOP_LINES = 200  # how far to look for the titles; notes may stand above them

_DELIMITERS = "\t;|, "  # the comma and the space come last, since they also occur inside numbers
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+(1[1-9])")  # how a spreadsheet shortens a long number

# Says whether a row with these keys (see `column_key`) is the row of titles.
TitleTest = Callable[[list[str]], bool]


class NoTitlesError(FormatError):
    """A table lacks the titles that it needs."""


@dataclass(frozen=True)
class Row:
    source: object  # what a message calls the file
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "%", "//")) and not _SPREADSHEET_ERROR.fullmatch(self.cells[0])

    @property
    def width(self) -> int:
        """How many cells it has, not counting empty ones at its end."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self.source}, line {self.line}: {problem}")

    def text(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int, name: str, whole: bool = False) -> Decimal:
        """The cell's exact value. In a column of `whole` numbers, 200,000 and 200.000 have thousands marks."""
        cell = self.text(column)
        if cell.isascii() and cell.isdigit():
            return Decimal(cell)
        cell = _plain_signs(cell)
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


class Layout(NamedTuple):
    """How a table is written, as its first lines show."""

    delimiter: str  # a space stands for any run of spaces and tabs
    header: Row | None
    rows: list[Row]  # those below the titles or, with no titles, all


@dataclass(frozen=True)
class TextTable:
    titles: list[str]  # as they are written; none if the table has no titles
    rows: list[Row]  # without empty rows and repeats of the titles; `Row.is_comment` tells comments

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.titles]

    def records(self) -> list[dict[str, str]]:
        """Each row's cells by their column's key. A cell that a short row lacks is empty."""
        return [{key: row.text(column) for column, key in enumerate(self.keys) if key} for row in self.rows]


def read_table(
    path: str | PathLike[str],
    titles: Collection[str] | TitleTest,
    data: bytes | str | None = None,
    *,
    titles_optional: bool = False,
) -> TextTable:
    """Read a table with any delimiter, with its cells stripped. Notes and a `sep=` line may stand above the titles.

    Args:
        path: The file, or only its name in messages if `data` is given.
        titles: The keys that the row of titles must have (see `column_key`), or a test of a row's keys.
        data: The file's content, if it is in memory.
        titles_optional: Give all rows of a table that has no such titles, instead of raising `NoTitlesError`.
    """
    if data is None:
        if not Path(path).is_file():
            raise FormatError(f"{path}: no such file. Check the path.")
        data = Path(path).read_bytes()
    text = data if isinstance(data, str) else as_text(data, path)
    test = titles if callable(titles) else frozenset(titles).issubset
    delimiter, header, _ = find_layout(text, path, test, titles_optional)
    if header is None and not titles_optional:
        needed = "that name its columns" if callable(titles) else ", ".join(titles)
        raise NoTitlesError(f"{path} has no row with the titles {needed}. Add one above its first row.")
    rows = split_rows(text, delimiter, path)
    if header is None:
        return TextTable([], rows)
    rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
    if wide := next((row for row in rows if any(row.cells[len(header.cells) :]) and not row.is_comment), None):
        raise wide.error("it has more cells than the header. Put quotes around cells that hold commas.")
    return TextTable(header.cells, rows)


def find_layout(text: str, source: object, is_header: TitleTest, titles_optional: bool = True) -> Layout:
    """The delimiter is one that reveals the titles and, of those, the one that reveals the most numbers."""
    top = "".join(line for line, _ in zip(io.StringIO(text, newline=None), range(TOP_LINES), strict=False))
    layouts = []
    for delimiter in (mark for mark in _DELIMITERS if mark in top or mark == ";"):
        rows = split_rows(top, delimiter, source)
        width = median_high([row.width for row in rows if not row.is_comment] or [0])
        candidates = (_as_titles(row, delimiter, width) for row in rows if not all(map(is_number, row.cells)))
        header = next((row for row in candidates if is_header([column_key(cell) for cell in row.cells])), None)
        layouts.append(Layout(delimiter, header, [row for row in rows if not header or row.line > header.line]))

    def merit(layout: Layout) -> tuple[bool, int, bool]:
        header = layout.header
        rows = [row for row in layout.rows[-20:] if not header or row.width <= len(header.cells)]
        numbers = sum(is_number(cell) for row in rows if not row.is_comment for cell in row.cells)
        return titles_optional or header is not None, numbers, header is not None

    return max(layouts, key=merit)


def as_text(data: bytes, source: object) -> str:
    """Any other encoding is refused: read as the wrong one, a title such as `t (µs)` would lose its unit."""
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    raise FormatError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.")


def split_rows(text: str, delimiter: str, source: object, first_line: int = 1) -> list[Row]:
    """The rows that are not empty, with their cells stripped."""
    lines = io.StringIO(text.replace("\t", " ") if delimiter == " " else text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(source, first_line - 1 + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise FormatError(f"{source}, line {line}: {error}. Look for a quote that is not closed.") from None
    return [row for row in rows if any(row.cells)]


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(
        _NUMBER.fullmatch(_plain_signs(cell).replace(",", ".")) or _GROUPED.fullmatch(_plain_signs(cell))
    )


def column_key(title: str) -> str:
    """`T (µs)` and `t_us` both become `t_us`."""
    return "_".join(words(title)).replace("\N{GREEK SMALL LETTER MU}", "u")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower())


def _as_titles(row: Row, delimiter: str, width: int) -> Row:
    """A comment may hold titles, as `numpy.savetxt` writes them, if it has one for each of `width` columns."""
    if not row.is_comment or (delimiter != " " and len(row.cells) > 1):
        return row
    titles = re.findall(r"[^\s,#%]+(?: ?[(\[].*?[)\]])?", " ".join(row.cells).lstrip("/"))
    return Row(row.source, row.line, titles if len(titles) == width else [])


def _plain_signs(cell: str) -> str:
    return cell.removeprefix("'") if cell.isascii() else re.sub(r"\s", " ", cell).replace("\N{MINUS SIGN}", "-")
