"""The times of a video's or an image folder's frames, from a text file with one frame to a line."""

import logging
import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from ncars_tools.errors import FormatError
from ncars_tools.formats.tables import Row, is_number, read_table
from ncars_tools.streams.units import MICROSECONDS, TIME_WORD, UNIT_SUFFIX, unit_of

logger = logging.getLogger(__name__)

_MICROSECONDS = {unit: Decimal(str(us)) for unit, us in MICROSECONDS.items()}
_TIME_TITLE = re.compile(rf"(?:frame_|image_)?{TIME_WORD}{UNIT_SUFFIX}")
_EXPOSURE_TITLE = re.compile(
    rf"(?:{TIME_WORD}_)?(?:exposure_)?(?:start|begin|end|stop)(?:_exposure)?(?:_{TIME_WORD})?{UNIT_SUFFIX}"
)
# The units are a factor of 1000 apart and so are these limits, so that just one unit gives a likely frame rate.
_SHORTEST_PERIOD_US, _LONGEST_PERIOD_US = 1_500, 1_500_000


def read_timestamps(path: Path) -> list[int]:
    """Each frame's time in microseconds. Where a line has the start and the end of an exposure, that is its middle.

    The unit is that of the column's title, such as `t_us`, or else the one that fits a frame rate.
    """
    rows, columns, unit = _find_columns(path)
    spans = [[row.number(column, "the time", unit in ("us", "ns")) for column in columns] for row in rows]
    if len(columns) == 2 and not _are_exposures(spans):
        raise _unclear(rows[0])
    times = [sum(span) / Decimal(len(span)) for span in spans]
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


def _find_columns(path: Path) -> tuple[list[Row], list[int], str | None]:
    """The rows of times, the one or two columns that hold them and, if a title states it, their unit."""
    table = read_table(path, lambda keys: bool(_titled_columns(keys)), titles_optional=True)
    rows = [row for row in table.rows if not row.is_comment]
    first = next((row for row in rows if any(map(is_number, row.cells))), None)
    if first is None:
        raise FormatError(f"{path} holds no times. Give a text file with the time of one frame on each line.")
    if titled := _titled_columns(table.keys):
        return rows, list(titled), next(iter(titled.values()))
    rows = rows[rows.index(first) :]
    columns = [column for column, cell in enumerate(first.cells) if is_number(cell)]
    frame_numbers = [[str(i) for i in range(start, start + len(rows))] for start in (0, 1)]
    columns = [
        column for column in columns if [row.text(column).lstrip("0") or "0" for row in rows] not in frame_numbers
    ]
    if len(columns) not in (1, 2):
        raise _unclear(first)
    return rows, columns, None


def _titled_columns(keys: list[str]) -> dict[int, str | None]:
    """The start and the end of the exposure, or else the first column of times, each with the unit in its title."""
    edges, times = (
        {column: unit_of(title) for column, key in enumerate(keys) if (title := pattern.fullmatch(key))}
        for pattern in (_EXPOSURE_TITLE, _TIME_TITLE)
    )
    return edges if len(edges) == 2 else dict(list(times.items())[:1])


def _are_exposures(spans: list[list[Decimal]]) -> bool:
    """Whether each pair of times ends before the next pair begins."""
    return all(before <= time for before, time in pairwise(time for span in spans for time in span))


def _unclear(row: Row) -> FormatError:
    return row.error("cannot tell which number is the time. Add a first line that names its column t_us or t_s.")
