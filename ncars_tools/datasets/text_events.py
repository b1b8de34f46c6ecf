"""events.txt: a line `x y t p` for each event. Compiled, since N-CARS has 96 million lines."""

import logging

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.datasets.catalog import TimeUnit
from ncars_tools.errors import FormatError
from ncars_tools.events import MAX_COORDINATE, Events, make_events, select

log = logging.getLogger(__name__)

_LONGEST_LINE = 40
_MAX_TIME_US = 2.0**53
_POWERS = 10.0 ** np.arange(309)
_NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _UPPER_E, _LOWER_E = b"\n +,-.09Ee"


def encode_text(events: Events, unit: TimeUnit) -> bytes:
    """Seconds have six decimals, so nothing is rounded."""
    text = np.empty(len(events) * _LONGEST_LINE, np.uint8)
    return text[_print_lines(events, 6 if unit == "s" else 0, text) :].tobytes()


def decode_text(data: bytes, unit: TimeUnit | None, source: object) -> Events:
    """With no `unit`, times are microseconds if all are whole numbers, and otherwise seconds."""
    text = np.frombuffer(data.removeprefix(b"\xef\xbb\xbf") + b"\n", np.uint8)
    table = np.empty((4, len(text) // 8 + 1))
    count, stop = _parse_lines(text, table)
    if stop < len(text):
        line = np.count_nonzero(text[:stop] == _NEWLINE) + 1
        if not count or _NEWLINE in text[stop:-1]:
            raise FormatError(f"{source}, line {line}: expected the four numbers x y t p. Correct or remove the line.")
        log.warning("%s: dropped its last line, which is cut short.", source)
    x, y, t, p = table[:, :count]
    if count and not (np.abs(p) <= 1).all():
        raise FormatError(f"{source} has polarities other than 0, 1 and -1. Its columns must be x y t p.")
    if unit == "s" or (unit is None and (t != np.rint(t)).any()):
        t *= 1e6
    valid = (np.minimum(x, y) >= 0) & (np.maximum(x, y) <= MAX_COORDINATE) & (np.abs(t) < _MAX_TIME_US)
    if not valid.all():
        log.warning("%s: dropped %d events with an impossible place or time.", source, count - valid.sum())
        x, y, t, p = x[valid], y[valid], t[valid], p[valid]
    events = make_events(np.rint(t), x, y, p)
    if (events["x"] != x).any() or (events["y"] != y).any():
        raise FormatError(f"{source} has fractions where pixels should be. Its columns must be x y t p.")
    return select(events, np.argsort(t, kind="stable")) if (t[1:] < t[:-1]).any() else events


@njit(cache=True, nogil=True)
def _print_lines(events: Events, decimals: int, text: NDArray[np.uint8]) -> int:
    """Fill `text` from its end, as digits come last first, and return where the lines begin."""
    place = len(text)
    for index in range(len(events) - 1, -1, -1):
        event = events[index]
        place = _print_number(event["p"], 0, _NEWLINE, text, place)
        place = _print_number(event["t"], decimals, _SPACE, text, place)
        place = _print_number(event["y"], 0, _SPACE, text, place)
        place = _print_number(event["x"], 0, _SPACE, text, place)
    return place


@njit(inline="always")
def _print_number(value: int, decimals: int, ending: int, text: NDArray[np.uint8], place: int) -> int:
    place -= 1
    text[place] = ending
    rest, ten = np.uint64(abs(value)), np.uint64(10)
    digits = 0
    while rest or digits <= decimals:
        if digits and digits == decimals:
            place -= 1
            text[place] = _POINT
        place -= 1
        text[place] = np.uint64(_ZERO) + rest % ten
        rest //= ten
        digits += 1
    if value < 0:
        place -= 1
        text[place] = _MINUS
    return place


@njit(cache=True, nogil=True)
def _parse_lines(text: NDArray[np.uint8], table: NDArray[np.float64]) -> tuple[int, int]:
    """Fill a column of `table` from each line of a text that ends in a newline. Returns how many, and how far."""
    count = field = place = 0
    while place < len(text):
        byte = text[place]
        if byte == _NEWLINE:
            if field % 4:
                break
            count += field // 4
            field = 0
        elif byte > _SPACE and byte != _COMMA:
            value, end = _parse_number(text, place)
            if end < 0 or field == 4 or (text[end] > _SPACE and text[end] != _COMMA):
                break
            table[field, count] = value
            field += 1
            place = end - 1
        place += 1
    return count, place


@njit(inline="always")
def _parse_number(text: NDArray[np.uint8], place: int) -> tuple[float, int]:
    """The number at `place` and where it ends, which is -1 if there is none."""
    sign = -1.0 if text[place] == _MINUS else 1.0
    place += text[place] == _MINUS or text[place] == _PLUS
    start = place
    mantissa = exponent = fraction = 0
    while _ZERO <= text[place] <= _NINE or (text[place] == _POINT and not fraction):
        if text[place] == _POINT:
            fraction = 1
        elif mantissa < 10**17:
            mantissa = mantissa * 10 + text[place] - _ZERO
            exponent -= fraction
        else:
            exponent += 1 - fraction
        place += 1
    if place - start == fraction:
        return 0.0, -1
    if text[place] == _LOWER_E or text[place] == _UPPER_E:
        place += 1
        direction = -1 if text[place] == _MINUS else 1
        place += text[place] == _MINUS or text[place] == _PLUS
        start, power = place, 0
        while _ZERO <= text[place] <= _NINE:
            power = min(power * 10 + text[place] - _ZERO, 999)
            place += 1
        if place == start:
            return 0.0, -1
        exponent += direction * power
    if exponent == 0:
        return sign * mantissa, place
    while exponent < 0 and mantissa > 2**53 and mantissa % 10 == 0:
        mantissa //= 10
        exponent += 1
    scale = _POWERS[min(abs(exponent), len(_POWERS) - 1)]
    return sign * (mantissa / scale if exponent < 0 else mantissa * scale), place
