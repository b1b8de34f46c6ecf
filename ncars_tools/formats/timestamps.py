"""The times of a video's or an image folder's frames, from a text file with one frame to a line."""

import logging
import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from ncars_tools.errors import FormatError
from ncars_tools.formats.tables import HEADER_WITHIN, Row, check_widths, column_key, read_text, split_rows

logger = logging.getLogger(__name__)

_MICROSECONDS = {"s": Decimal(10**6), "ms": Decimal(1000), "us": Decimal(1), "ns": Decimal("0.001")}
_TIME_TITLE = re.compile(r"(?:frame_)?(?:t|ts|times?|time_?stamps?)(?:_(s|ms|us|ns))?")
_NUMERIC = re.compile(r"[-+'\N{MINUS SIGN}]?[\d.,' \xa0\u202f]*\d\.?([eE][-+]?\d+)?")
_DELIMITERS = "\t;|,"
# The units are a factor of 1000 apart and so are these limits, so that just one unit gives a likely frame rate.
_SHORTEST_PERIOD_US, _LONGEST_PERIOD_US = 1_500, 1_500_000


def read_timestamps(path: Path) -> list[int]:
    """Microseconds. The unit is that of the column's title, such as `t_us`, or else the one that fits a frame rate."""
    rows, column, unit = _find_column(path)
    times = [row.number(column, "the time", unit in ("us", "ns")) for row in rows]
    for row, (before, time) in zip(rows[1:], pairwise(times), strict=True):
        if time < before:
            raise row.error(f"the time goes back from {before} to {time}. List the frames in order.")
    if unit is None:
        period = median(time - before for before, time in pairwise(times)) if len(times) > 1 else 0
        fitting = (u for u, us in _MICROSECONDS.items() if _SHORTEST_PERIOD_US <= period * us < _LONGEST_PERIOD_US)
        if (unit := next(fitting, None)) is None:
            raise FormatError(f"{path}: cannot tell the unit of its times. Add a first line: t_s, t_ms, t_us or t_ns.")
        logger.info(
            "%s: times read in %s, which gives %.4g frames a second", path, unit, 10**6 / (period * _MICROSECONDS[unit])
        )
    if max(abs(times[0]), abs(times[-1])) * _MICROSECONDS[unit] >= 2**62:
        raise FormatError(f"{path}: its times are too large to be {unit}. Check the unit in its first line.")
    return [round(time * _MICROSECONDS[unit]) for time in times]


def _find_column(path: Path) -> tuple[list[Row], int, str | None]:
    """The rows of times, the column that holds them and, if a title states it, their unit."""
    text = read_text(path)
    rows = split_rows(path, text, _delimiter(text))
    entries = [row for row in rows if not row.is_comment]
    first = next((row for row in entries if any(map(_NUMERIC.fullmatch, row.cells))), None)
    if first is None:
        raise FormatError(f"{path} holds no times. Give a text file with the time of one frame on each line.")
    for header in (row for row in rows[:HEADER_WITHIN] if row.line < entries[-1].line):
        for column, cell in enumerate(cell for cell in header.cells if cell != "#"):
            if title := _TIME_TITLE.fullmatch(column_key(cell)):
                below = [row for row in entries if row.line > header.line]
                check_widths(below, header)
                return below, column, title[1]

    entries = entries[entries.index(first) :]
    columns = [i for i, cell in enumerate(first.cells) if _NUMERIC.fullmatch(cell)]
    frame_numbers = [[str(i) for i in range(start, start + len(entries))] for start in (0, 1)]
    columns = [column for column in columns if [row.text(column) for row in entries] not in frame_numbers]
    if len(columns) != 1:
        raise first.error("cannot tell which number is the time. Add a first line that names its column t_us or t_s.")
    return entries, columns[0], None


def _delimiter(text: str) -> str:
    lines = text.strip().split("\n")
    if any(
        _TIME_TITLE.fullmatch(column_key(line)) and not set(line) & set(_DELIMITERS) for line in lines[:HEADER_WITHIN]
    ):
        return ";"  # there is one column, so a comma or a space belongs to its number
    unquoted = re.sub(r'"[^"]*"', "", lines[len(lines) // 2])
    return next((mark for mark in _DELIMITERS if mark in unquoted), " ")
