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
_EXACT = 2.0**53
_POWERS = 10.0 ** np.arange(309)
_NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _LOWER_E = b"\n +,-.e"
_ONE, _TEN, _ZERO = map(np.uint64, (1, 10, ord("0")))


def encode_text(events: Events, unit: TimeUnit) -> bytes:
    """Seconds have six decimals, so nothing is rounded."""
    text = np.empty(len(events) * _LONGEST_LINE, np.uint8)
    return text[_print_lines(events, 6 if unit == "s" else 0, text) :].tobytes()


def decode_text(data: bytes, unit: TimeUnit | None, source: object) -> Events:
    """With no `unit`, times are microseconds if all are whole numbers, and otherwise seconds."""
    text = np.frombuffer(data.removeprefix(b"\xef\xbb\xbf") + b"\n", np.uint8)
    numbers = np.empty(len(text) // 2 + 1)
    count, stop = _parse_lines(text, numbers)
    if stop < len(text):
        line = np.count_nonzero(text[:stop] == _NEWLINE) + 1
        if not count or _NEWLINE in text[stop:-1]:
            raise FormatError(f"{source}, line {line}: expected the four numbers x y t p. Correct or remove the line.")
        log.warning("%s: dropped its last line, which is cut short.", source)
    x, y, t, p = numbers[: 4 * count].reshape(-1, 4).T.copy()
    if count and not (np.abs(p) <= 1).all():
        raise FormatError(f"{source} has polarities other than 0, 1 and -1. Its columns must be x y t p.")
    if unit == "s" or (unit is None and (t != np.rint(t)).any()):
        t = t.clip(-_EXACT, _EXACT) * 1e6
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

    Places are unsigned here and below, which spares each access a test for a negative index.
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


@njit(cache=True, nogil=True, error_model="numpy")
def _parse_lines(text: NDArray[np.uint8], numbers: NDArray[np.float64]) -> tuple[np.int64, np.int64]:
    """Read four numbers from each line of a text that ends in a newline. Returns how many lines, and how far."""
    place = count = line_start = np.uint64(0)
    while place < len(text):
        byte = text[place]
        if byte > _SPACE and byte != _COMMA:
            place += np.uint64(byte in (_MINUS, _PLUS))
            start, value, exponent = place, 0.0, 0
            while _digit(text[place]) < _TEN:
                value = value * 10 + _digit(text[place])
                place += _ONE
            if text[place] == _POINT:
                start, place = start + _ONE, place + _ONE
                while _digit(text[place]) < _TEN:
                    if value < _EXACT / 10:
                        value, exponent = value * 10 + _digit(text[place]), exponent - 1
                    place += _ONE
            if place > start and text[place] | _SPACE == _LOWER_E:
                direction = -1 if text[place + _ONE] == _MINUS else 1
                start = place = place + _ONE + np.uint64(text[place + _ONE] in (_MINUS, _PLUS))
                power = 0
                while _digit(text[place]) < _TEN:
                    power = min(power * 10 + np.int64(_digit(text[place])), len(_POWERS))  # type: ignore[assignment]
                    place += _ONE
                exponent += direction * power
            if place == start or (text[place] > _SPACE and text[place] != _COMMA):
                break
            if exponent:
                scale = _POWERS[min(abs(exponent), len(_POWERS) - 1)]
                value = value / scale if exponent < 0 else value * scale
            numbers[count] = -value if byte == _MINUS else value
            count += _ONE
        if text[place] == _NEWLINE:
            if count != line_start and count - line_start != 4:
                break
            line_start = count
        place += _ONE
    return np.int64(line_start) // 4, np.int64(place)


@njit(cache=True, nogil=True)
def _digit(byte: np.uint8) -> np.uint64:
    """Ten or more for a byte that is no digit."""
    return np.uint64(byte) - _ZERO
