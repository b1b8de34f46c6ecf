"""Events in general containers (text, NumPy, HDF5, MATLAB), whose titles, column order and unit of time vary."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import MAX_COORDINATE
from ncars_tools.formats.tables import column_key
from ncars_tools.streams.sensor import COMMON_SENSORS, MAX_SIDE
from ncars_tools.streams.source import Columns, FileBytes, Indexed
from ncars_tools.streams.units import TIME_WORD, UNIT_SUFFIX, infer_unit, to_microseconds, unit_of

PROBE_ROWS = 1 << 16  # enough to tell the columns and the unit by
MOST_COLUMNS = 8  # of those that have no titles

_PIXEL = r"(?:pos_|pixel_)?{}(?:s|_?pos|_?coord|_?addr|_px|_pixels?)?"
_TITLES = {
    role: re.compile(rf"(?:events?_)?(?:{pattern})")
    for role, pattern in {
        "t": TIME_WORD + UNIT_SUFFIX,
        "x": _PIXEL.format("x") + "|col(?:umn)?",
        "y": _PIXEL.format("y") + "|row",
        "p": "p|ps|pols?|polarity|polarities|on|sign",
    }.items()
}
# Where t, x, y and p are in the orders x y t p, t x y p and x y p t.
_USUAL_ORDERS = ((2, 0, 1, 3), (0, 1, 2, 3), (3, 0, 1, 2))
_UNSIGNED_MINUS_ONE = tuple(2.0**bits - 1 for bits in (8, 16, 32, 64))

Arrays = Sequence[NDArray[Any]]


@dataclass(frozen=True)
class Meaning:
    """What the columns of a container mean."""

    places: tuple[int, ...]  # of t, x, y and p
    unit: str
    offset_us: int
    darker: int  # the polarity up to which an event is darker
    wraps: bool  # whether darker may be a -1 that was stored unsigned

    def __call__(self, columns: Arrays) -> Columns:
        t, x, y, p = (columns[place] for place in self.places)
        t = to_microseconds(t, self.unit)
        if p.dtype != bool:
            p = (p > self.darker) & (p < 255) if self.wraps else p > self.darker
        return Columns(t + self.offset_us if self.offset_us else t, x, y, p)


def titled_places(titles: Iterable[str]) -> dict[str, int]:
    """The places of those of t, x, y and p that a title names."""
    keys = [column_key(title) for title in titles]
    # Of a column x and a column row, the first is the pixel's.
    ranked = sorted(range(len(keys)), key=lambda place: keys[place] in ("row", "col", "column"))
    found = {role: [place for place in ranked if title.fullmatch(keys[place])] for role, title in _TITLES.items()}
    return {role: places[0] for role, places in found.items() if places}


def column_names(names: Iterable[str]) -> list[str] | None:
    """Which of `names` are t, x, y and p, if all four are there."""
    names = list(names)
    places = titled_places(names)
    return [names[place] for place in places.values()] if len(places) == 4 else None


def array_titles(dtype: np.dtype[Any], shape: tuple[int, ...], path: Path) -> Sequence[str]:
    """The titles of the columns of one array of events: its fields, or none if it is a plain table."""
    if len(shape) == 1 and column_names(dtype.names or ()):
        return dtype.names or ()
    if len(shape) == 2 and 4 <= shape[1] <= MOST_COLUMNS and dtype.kind in "iuf":
        return ()
    found = f"the fields {', '.join(dtype.names)}" if dtype.names else f"shape {shape}"
    raise FormatError(f"{path} holds an array with {found}. Events need the fields t, x, y and p, or four columns.")


def array_columns(array: NDArray[Any]) -> Arrays:
    return [array[name] for name in array.dtype.names] if array.dtype.names else list(array.T)


def indexed_columns(
    length: int,
    rows: Callable[[int, int], Arrays],
    titles: Sequence[str],
    file: FileBytes,
    unit: str | None = None,
    offset_us: int = 0,
) -> Indexed:
    """The events of columns that can be read in any order. They are judged by their middle, as a start may be idle."""
    start = max(length - PROBE_ROWS, 0) // 2
    probe = rows(start, min(start + PROBE_ROWS, length))
    meaning = find_meaning(probe, titles, min(PROBE_ROWS / max(length, 1), 1), file, unit, offset_us)
    return Indexed(length, lambda start, stop: meaning(rows(start, stop)))


def find_meaning(
    probe: Arrays, titles: Sequence[str], share: float, file: FileBytes, unit: str | None = None, offset_us: int = 0
) -> Meaning:
    """Tell the columns and the unit of time by their titles, and otherwise by what their values can be.

    `probe` is a stretch of each column, and about `share` of it. `unit` is one that the format implies, which the
    user's choice overrides. The unit used is left in `file.time_unit`.
    """
    known = titled_places(titles)
    if any(probe[place].ndim != 1 or probe[place].dtype.kind not in "biuf" for place in known.values()):
        raise FormatError(f"{file.path}: t, x, y and p must each be one number for each event. Save them so.")
    places = tuple(known.values()) if len(known) == 4 else _places_by_values(probe, known, file)
    t, x, y, p = (probe[place] for place in places)
    if "t" in known and (title := _TITLES["t"].fullmatch(column_key(titles[known["t"]]))):
        unit = unit_of(title) or unit
    if not (unit := file.time_unit or unit):
        unit = infer_unit(t, _reach(x) * _reach(y), share, file.path)
        if unit != "us":
            file.notes.append(f"it states no unit of time, and its times fit {unit}. --time-unit says otherwise.")
    file.time_unit, file.unit_varies = unit, True
    counts_from_one = bool(len(p)) and (p == 2).any() and p.min() == 1  # as MATLAB code often does
    return Meaning(places, unit, offset_us, int(counts_from_one), wraps=(p == 1).any() or not (p == 0).any())


def _places_by_values(probe: Arrays, known: dict[str, int], file: FileBytes) -> tuple[int, ...]:
    if not len(probe[0]):
        return _USUAL_ORDERS[0]
    facts = [_Facts.of(column) for column in probe]
    orders = [
        order
        for order in permutations(range(min(len(probe), MOST_COLUMNS + len(known))), 4)
        if all(order["txyp".index(role)] == place for role, place in known.items())
        and (order[1] < order[2] or "x" in known or "y" in known)
        and ("t" in known or facts[order[0]].falls <= 0.1)
        and facts[order[1]].is_pixel
        and facts[order[2]].is_pixel
        and facts[order[3]].is_polarity
    ]
    # Each of these settles some of the doubt that is left. A row number, say, can be a time but is a poor one.
    preferences: list[Callable[[tuple[int, ...]], Any]] = [
        lambda order: -sum(facts[place].counts_rows and len(probe) > 4 for place in order),
        lambda order: -sum(facts[place].is_polarity or facts[place].is_constant for place in order[:3]),
        lambda order: facts[order[1]].is_whole + facts[order[2]].is_whole,
        lambda order: -sum(facts[place].falls == 0 and len(probe[0]) > 20 for place in order[1:3]),
        lambda order: -facts[order[0]].falls,
        lambda order: order in _USUAL_ORDERS,
    ]
    for preference in preferences:
        best = max(map(preference, orders), default=None)
        orders = [order for order in orders if preference(order) == best]
    if len(orders) != 1:
        cause = "more than one order fits them" if orders else "they need a rising time, two pixels and a polarity"
        raise FormatError(
            f"{file.path}: cannot tell which of its columns is which: {cause}. Give them the titles t, x, y and p."
        )
    t, x, y, p = orders[0]
    across, down = _reach(probe[x]), _reach(probe[y])
    # Only events that fill a sensor on its side show that. A tall crop does not.
    if not known and any(0.9 * h <= across <= h < 0.95 * w <= down <= w for w, h in COMMON_SENSORS):
        file.notes.append(
            f"its pixels reach {across} and then {down}, so y is taken to come before x. Titles say otherwise."
        )
        return t, y, x, p
    return t, x, y, p


@dataclass(frozen=True)
class _Facts:
    """What the values of a column allow it to be. A few wild ones do not count."""

    falls: float  # the share of its steps that go down
    is_pixel: bool
    is_polarity: bool
    is_whole: bool
    is_constant: bool
    counts_rows: bool

    @classmethod
    def of(cls, column: NDArray[Any]) -> "_Facts":
        values = column.astype(np.float64)
        steps = np.diff(values)
        signs = (values == 1) | (values == 0) | (values == -1) | np.isin(values, _UNSIGNED_MINUS_ONE)
        return cls(
            falls=float(np.count_nonzero(steps < 0) / max(len(steps), 1)),
            is_pixel=bool(((values > -MAX_SIDE) & (values < MAX_SIDE)).mean() >= 0.99),
            is_polarity=bool(signs.mean() >= 0.99),
            is_whole=not np.modf(values)[0].any(),
            is_constant=len(steps) > 0 and not steps.any(),
            counts_rows=bool((steps == 1).all()),
        )


def _reach(pixels: NDArray[Any]) -> int:
    """The side of the sensor that all but a few of these coordinates need."""
    rank = len(pixels) * 999 // 1000
    return (
        int(np.clip(np.nan_to_num(float(np.partition(pixels, rank)[rank])), 0, MAX_COORDINATE)) + 1
        if len(pixels)
        else 0
    )
