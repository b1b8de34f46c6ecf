"""ECF, the compression of the events in Metavision's HDF5 files. No package on PyPI has its plugin for HDF5.

A chunk holds its count and a choice of codings, then the times, then the pixels and polarities. Most are runs of
one value.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import njit

from ncars_tools.streams.source import Columns

_MOST_EVENTS = 65_535  # in a chunk
_SLACK = 16  # values are decoded in groups, of which the last may pass the end


def decode_chunks(chunks: Iterable[bytes]) -> Columns:
    """The events of these chunks. Damage raises `ValueError`."""
    chunks = list(chunks)
    counts = [int.from_bytes(chunk[:4], "little") >> 2 for chunk in chunks]
    if max(counts, default=0) > _MOST_EVENTS:
        raise ValueError("a chunk claims too many events")
    columns = Columns(*(np.empty(sum(counts) + _SLACK, dtype) for dtype in (np.int64, np.uint16, np.uint16, np.bool_)))
    start = 0
    for chunk, count in zip(chunks, counts, strict=True):
        # With the padding, a group that begins inside the chunk can be read before its end is checked.
        data = np.frombuffer(chunk + bytes(32), np.uint8)
        if count and _decode(data, len(chunk), count, *columns.take(slice(start, None))) > len(chunk):
            raise ValueError("a chunk ends before its events do")
        start += count
    return columns.take(slice(start))


@njit(cache=True, nogil=True)
def _decode(data: Any, size: int, count: int, t: Any, x: Any, y: Any, p: Any) -> int:
    """Fill the columns, and return how many bytes that took: more than `size` if the chunk is damaged."""
    if size < 12:
        return size + 1
    at = _times(data, size, count, t)
    if data[0] & 2:
        return _packed_pixels(data, at, size, count, x, y, p)
    at = _rows(data, at, size, count, y)
    if data[0] & 1:
        return _packed_columns(data, at, size, count, x, p)
    return _polarities(data, _masked_columns(data, at, size, count, x), size, count, p)


@njit(cache=True, nogil=True, inline="always")
def _integer(data: Any, at: int, size: int) -> Any:
    value = 0
    for byte in range(size):
        value |= np.int64(data[np.uint64(at + byte)]) << 8 * byte  # type: ignore[assignment]
    return value


@njit(cache=True, nogil=True, inline="always")
def _run(column: Any, done: int, length: int, count: int, value: Any) -> int:
    """Repeat a value, but not beyond `count`. Most runs are short, and are written with no branch on their length."""
    end = min(done + length, count)
    for place in range(8):
        column[np.uint64(done + place)] = value
    for place in range(done + 8, end):
        column[np.uint64(place)] = value
    return end


@njit(cache=True, nogil=True)
def _times(data: Any, size: int, count: int, t: Any) -> int:
    """A byte is a step and how many events follow it. Steps of 15 or more come first, four bits at a time."""
    now, at, done, shift = _integer(data, 4, 8), 12, 0, 0
    while done < count and at <= size:
        byte, at = _integer(data, at, 1), at + 1
        step, length = byte >> 4, byte & 15
        if step == 15:
            now, shift = now + (length << min(shift, 60)), shift + 4
            continue
        if length == 15:
            length, at = _integer(data, at, 2), at + 2
        now, shift = now + step, 0
        done = _run(t, done, length, count, now)
    return at


@njit(cache=True, nogil=True)
def _rows(data: Any, at: int, size: int, count: int, y: Any) -> int:
    done = 0
    while done < count and at <= size:
        word, at = _integer(data, at, 2), at + 2
        length = word & 31
        if length == 31:
            length, at = _integer(data, at, 2), at + 2
        done = _run(y, done, length, count, word >> 5)
    return at


@njit(cache=True, nogil=True)
def _polarities(data: Any, at: int, size: int, count: int, p: Any) -> int:
    done = 0
    while done < count and at <= size:
        byte, at = _integer(data, at, 1), at + 1
        length = byte & 127
        if length == 127:
            length, at = _integer(data, at, 2), at + 2
        done = _run(p, done, length, count, byte >> 7)
    return at


@njit(cache=True, nogil=True)
def _masked_columns(data: Any, at: int, size: int, count: int, x: Any) -> int:
    """A word is a column, and a mask of the five after it."""
    done = 0
    while done < count and at <= size:
        word, at = _integer(data, at, 2), at + 2
        for step in range(6):
            x[np.uint64(done)] = (word >> 5) + step
            done += (word | 32) >> 5 - step & 1
    return at


@njit(cache=True, nogil=True)
def _packed_columns(data: Any, at: int, size: int, count: int, x: Any, p: Any) -> int:
    """Four values of 12 bits, x and then p, in three words of 16."""
    done = 0
    while done < count and at <= size:
        for value in _four_of_three(data, at, 4):
            x[np.uint64(done)], p[np.uint64(done)], done = value >> 1, value & 1, done + 1
        at += 6
    return at


@njit(cache=True, nogil=True)
def _packed_pixels(data: Any, at: int, size: int, count: int, x: Any, y: Any, p: Any) -> int:
    """Four values of 24 bits, y, x and then p, in three words of 32."""
    done = 0
    while done < count and at <= size:
        for value in _four_of_three(data, at, 8):
            place, done = np.uint64(done), done + 1
            y[place], x[place], p[place] = value >> 12 & 0x7FF, value >> 1 & 0x7FF, value & 1
        at += 12
    return at


@njit(cache=True, nogil=True, inline="always")
def _four_of_three(data: Any, at: int, bits: int) -> tuple[Any, Any, Any, Any]:
    """Four values of three times `bits`, from three words of four times `bits`."""
    size = bits // 2
    a, b, c = _integer(data, at, size), _integer(data, at + size, size), _integer(data, at + 2 * size, size)
    one, two, three = (1 << bits) - 1, (1 << 2 * bits) - 1, (1 << 3 * bits) - 1
    return a >> bits, a & one | b >> 2 * bits << bits, b & two | c >> 3 * bits << 2 * bits, c & three
