"""events.txt: a line `x y t p` for each event. Writing is compiled, since N-CARS has 96 million lines."""

import logging

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.datasets.catalog import TimeUnit
from ncars_tools.errors import FormatError
from ncars_tools.events import MAX_COORDINATE, Events, make_events, select
from ncars_tools.formats.text import Dialect
from ncars_tools.streams.units import MICROSECONDS

log = logging.getLogger(__name__)

_LONGEST_LINE = 40
_EXACT = 2.0**53
_DIALECT = Dialect(" ", dict.fromkeys(range(4), "fraction"), 4)
_NEWLINE, _SPACE, _MINUS, _POINT = b"\n -."
_ONE, _TEN, _ZERO = map(np.uint64, (1, 10, ord("0")))


def encode_text(events: Events, unit: TimeUnit) -> bytes:
    """Seconds have six decimals, so nothing is rounded."""
    text = np.empty(len(events) * _LONGEST_LINE, np.uint8)
    return text[_print_lines(events, 6 if unit == "s" else 0, text) :].tobytes()


def decode_text(data: bytes, unit: str | None, source: object) -> Events:
    """With no `unit`, times are microseconds if all are whole numbers, and otherwise seconds."""
    lines = data.removeprefix(b"\xef\xbb\xbf").replace(b",", b" ")
    columns, unreadable = _DIALECT.parse(lines, source, one_of_many=True)
    x, y, t, p = (np.array(column, np.float64) for column in columns)
    count = len(t)
    if unreadable and (not count or unreadable[0].line <= lines.count(b"\n")):
        raise unreadable[0].error("expected the four numbers x y t p. Correct or remove the line.")
    if unreadable:
        log.warning("%s: dropped its last line, which is cut short.", source)
    if count and not (np.abs(p) <= 1).all():
        raise FormatError(f"{source} has polarities other than 0, 1 and -1. Its columns must be x y t p.")
    t = t.clip(-_EXACT, _EXACT) * MICROSECONDS[unit or ("s" if (t != np.rint(t)).any() else "us")]
    valid = (np.minimum(x, y) >= 0) & (np.maximum(x, y) <= MAX_COORDINATE) & (np.abs(t) < _EXACT)
    if not valid.all():
        log.warning("%s: dropped %d events with an impossible place or time.", source, count - valid.sum())
        x, y, t, p = x[valid], y[valid], t[valid], p[valid]
    events = make_events(np.rint(t), x, y, p)
    if (events["x"] != x).any() or (events["y"] != y).any():
        raise FormatError(f"{source} has fractions where pixels should be. Its columns must be x y t p.")
    return select(events, np.argsort(t, kind="stable")) if (t[1:] < t[:-1]).any() else events


@njit(cache=True, nogil=True)
def _print_lines(events: Events, decimals: int, text: NDArray[np.uint8]) -> np.int64:
    """Fill `text` from its end, as digits come last first, and return where the lines begin.

    Places are unsigned here, which spares each access a test for a negative index.
    """
    place = np.uint64(len(text))
    for index in range(len(events) - 1, -1, -1):
        event = events[index]
        for field, value in enumerate((np.int64(event["p"]), event["t"], np.int64(event["y"]), np.int64(event["x"]))):
            place -= _ONE
            text[place] = _SPACE if field else _NEWLINE
            rest = np.uint64(abs(value))
            if field == 1 and decimals:
                for _ in range(decimals):
                    place -= _ONE
                    text[place], rest = _ZERO + rest % _TEN, rest // _TEN
                place -= _ONE
                text[place] = _POINT
            while True:
                place -= _ONE
                text[place], rest = _ZERO + rest % _TEN, rest // _TEN
                if not rest:
                    break
            if value < 0:
                place -= _ONE
                text[place] = _MINUS
    return np.int64(place)
