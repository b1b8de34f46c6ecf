"""Prophesee RAW, in the encodings EVT 2.0, 2.1 and 3.0.

No library reads all three, from a file as well as from the messages of a ROS bag, and past a stray coordinate.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import EVENT_DTYPE
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import CHUNK, JUMP_US, Block, FileBytes, Size, Source

_HEADER = re.compile(rb"(?:%(?! end\r?\n)[^\x00-\x08\n]{2,}\n)*(?:% end\r?\n)?")
_ENCODING = re.compile(r"^% (?:evt (\d)\.(\d)|format evt(\d)\.?(\d?))", re.MULTILINE)
_SIZE_BY_CAMERA = {"gen3": (640, 480), "gen4": (1280, 720), "imx636": (1280, 720), "genx320": (320, 320)}
_WORDS = {"2.0": "<u4", "2.1": "<u8", "3.0": "<u2"}
_FIRST_LITTLE_ENDIAN_SYSTEM = 0x37

# The kinds of word, which are its top four bits. EVT 2 has only events, darker (0) or brighter (1), and TIME_HIGH.
ADDRESS_Y, EXPOSURE_Y, ADDRESS_X, VECTOR_X, VECTOR_12, VECTOR_8, TIME_LOW, TIME_HIGH = 0, 1, 2, 3, 4, 5, 6, 8
_MOST_IN_A_WORD = 32
_JITTER = 16  # how far TIME_HIGH steps, either way, without it being a jump

# What a decoder remembers from one buffer of words to the next. Those that are negative have not been seen yet.
_STATE = np.dtype([(name, "<i8") for name in ("high", "high_before", "t", "y", "vector_x", "vector_p")])


def open_source(file: FileBytes) -> Source:
    path = file.path
    match = _HEADER.match(file.head)
    header = match[0].decode("latin-1").lower() if match else ""
    encoding = _ENCODING.search(header)
    version = ".".join("".join(filter(None, encoding.groups())).ljust(2, "0")) if encoding else ""
    if version not in _WORDS:
        found = f"is encoded as EVT {version}" if version else "has no header that names its encoding"
        raise FormatError(
            f"{path} {found}, and only EVT 2.0, 2.1 and 3.0 are read. Convert it with metavision_file_to_hdf5."
        )
    size = _stated_size(header)
    sensor_wh = size and checked_size(*size, path)
    is_swapped = version == "2.1" and _has_swapped_halves(header)

    def words(dropped: Counter[str]) -> Iterator[tuple[NDArray[Any], float]]:
        for stored, progress in file.records(len(header), _WORDS[version], dropped):
            yield stored << 32 | stored >> 32 if is_swapped else stored, progress

    return Source(
        f"EVT {version}",
        path.stem,
        (path,),
        lambda dropped: decode(words(dropped)),
        sensor_wh,
        clock_bits=64 if version == "3.0" else 34,
        clock_shift_us=_metavision_zero_us(words(Counter())),
    )


def decode(buffers: Iterable[tuple[NDArray[Any], float]]) -> Iterator[Block]:
    """The events of buffers of words, each with its progress. The size of a word tells the encoding.

    Words before the first TIME_HIGH have no time, and are skipped.
    """
    state = np.full(1, -1, _STATE)
    out, count, progress = np.empty(CHUNK + _MOST_IN_A_WORD, EVENT_DTYPE), 0, 0.0
    for words, progress in buffers:
        words = np.require(words, requirements="A")
        words.flags.writeable = False  # as it is when it comes from memory, so that numba compiles once
        while len(words):
            count, used = (_decode_3 if words.itemsize == 2 else _decode_2)(words, state, out, count)
            words = words[used:]
            if count >= CHUNK:
                yield _block(out[:count], progress)
                out, count = np.empty_like(out), 0
    if count:
        yield _block(out[:count], progress)


def _stated_size(header: str) -> Size | None:
    width, height = (re.search(rf"\b{side}[= ](\d{{1,30}})", header) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    if geometry := re.search(r"% geometry (\d{1,30})x(\d{1,30})", header):
        return int(geometry[1]), int(geometry[2])
    return next((size for name, size in _SIZE_BY_CAMERA.items() if re.search(f"plugin_name .*{name}", header)), None)


def _has_swapped_halves(header: str) -> bool:
    """Older cameras send the high half of an EVT 2.1 word first. Metavision calls that legacy."""
    if stated := re.search(r"endianness[= ](\w+)", header):
        return stated[1] == "legacy"
    system = re.search(r"% system_id (\d{1,30})", header)
    return system is not None and 0 < int(system[1]) < _FIRST_LITTLE_ENDIAN_SYSTEM


def _metavision_zero_us(buffers: Iterator[tuple[NDArray[Any], float]]) -> int | None:
    """Metavision by default counts time from the first TIME_HIGH or, in EVT 3.0, from the one before it."""
    words, _ = next(buffers, (np.empty(0, "<u2"), 0))
    bits = 8 * words.itemsize
    highs = words[words >> bits - 4 == TIME_HIGH]
    if not len(highs):
        return None
    return max((int(highs[0]) & 0xFFF) - 1, 0) << 12 if bits == 16 else (int(highs[0]) >> bits - 32 & 0xFFFFFFF) << 6


def _block(events: NDArray[np.void], progress: float) -> Block:
    step_us, width, height = _survey(events)
    return Block(events, step_us <= JUMP_US, (width, height), progress)


@njit(cache=True, nogil=True)
def _survey(events: Any) -> tuple[Any, int, int]:
    """The largest step in time, where one back counts as huge, and the width and height of the events."""
    step, right, bottom, before = np.uint64(0), np.uint16(0), np.uint16(0), events[0].t
    for place in range(len(events)):
        event = events[place]
        step, before = max(step, np.uint64(event.t - before)), event.t
        right, bottom = max(right, np.uint16(event.x)), max(bottom, np.uint16(event.y))
    return step, int(right) + 1, int(bottom) + 1


@njit(cache=True, nogil=True, inline="always")
def _put(out: Any, count: Any, t: int, x: int, y: int, p: int) -> None:
    event = out[np.uint64(count)]  # unsigned, which spares a test for a negative index
    event.t, event.x, event.y, event.p = t, x, y, p


@njit(cache=True, nogil=True, inline="always")
def _put_vector(out: Any, count: int, t: int, x: int, y: int, p: int, mask: int) -> int:
    """An event at `x` plus the place of each bit of `mask`. Returns the new count."""
    while mask:
        _put(out, count, t, x + trailing_zeros(mask), y, p)
        count, mask = count + 1, mask & mask - 1
    return count


@njit(cache=True, nogil=True)
def _decode_2(words: Any, state: Any, out: Any, count: int) -> tuple[int, int]:
    """Add events to `out` until it holds a chunk. Returns their count, and how many words were used.

    A word of EVT 2.1 is one of EVT 2.0, followed by a mask of 32 pixels.
    """
    high, at, has_mask = state[0].high, 0, words.itemsize == 8
    while at < len(words) and count < CHUNK:
        stored: Any = np.int64(words[np.uint64(at)])
        word = stored >> 32 & 0xFFFFFFFF if has_mask else stored
        kind, at = word >> 28, at + 1
        t, x, y = high | word >> 22 & 0x3F, word >> 11 & 0x7FF, word & 0x7FF
        if not has_mask:
            _put(out, count, t, x, y, kind)  # any other word is written too, and then written over
            count += (kind <= 1) & (high >= 0)
        elif kind <= 1 and high >= 0:
            count = _put_vector(out, count, t, x, y, kind, stored & 0xFFFFFFFF)
        high = (word & 0xFFFFFFF) << 6 if kind == TIME_HIGH else high
    state[0].high = high
    return count, at


@njit(cache=True, nogil=True)
def _decode_3(words: Any, state: Any, out: Any, count: int) -> tuple[int, int]:
    """As `_decode_2`. A word of EVT 3.0 holds only what has changed: the time, the row or some columns."""
    now, at = state[0], 0
    t, y = now.t, now.y
    while at < len(words) and count < CHUNK:
        word: Any = np.int64(words[np.uint64(at)])
        kind, value, at = word >> 12, word & 0xFFF, at + 1
        if kind <= ADDRESS_X:
            # Rows and columns alternate with no pattern, so both take one path, in which only a column counts.
            _put(out, count, t, value & 0x7FF, y, value >> 11)
            count += (kind == ADDRESS_X) & (y | t >= 0)
            y = y if kind == ADDRESS_X else value & 0x7FF | -kind
        elif kind == TIME_LOW and now.high >= 0:
            # Sensors step back a few microseconds now and then. The clock stands still meanwhile.
            time = now.high << 12 | value
            t = t if 0 < t - time < 1 << 12 else time
        elif kind == VECTOR_X:
            now.vector_x, now.vector_p = value & 0x7FF, value >> 11
        elif VECTOR_12 <= kind <= VECTOR_8 and now.vector_x >= 0:
            pixels = 12 if kind == VECTOR_12 else 8
            if y | t >= 0:
                count = _put_vector(out, count, t, now.vector_x, y, now.vector_p, value & (1 << pixels) - 1)
            now.vector_x += pixels
        elif kind == TIME_HIGH and (now.high < 0 or value != now.high & 0xFFF):
            now.high, now.high_before = _unwrapped(value, now.high, now.high_before), now.high
            t = t if t < 0 or 0 < t - (now.high << 12) < 1 << 13 else now.high << 12
    now.t, now.y = t, y
    return count, at


@njit(cache=True, nogil=True)
def _unwrapped(value: int, high: int, high_before: int) -> int:
    """TIME_HIGH wraps every 17 s. One that returns from a jump shows that the jump was a corrupt word, and no wrap."""
    if high < 0:
        return value
    has_returned = high_before >= 0 and abs(high - high_before) > _JITTER and (value - high_before) % 4096 <= 2
    base = high_before if has_returned else high
    step = (value - base + _JITTER) % 4096 - _JITTER
    return base + step if base + step >= 0 else value
