"""The sensor's size: checking what a header claims, and inferring it where there is none."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import MAX_COORDINATE, concatenate
from ncars_tools.streams.blocks import pack, read_blocks
from ncars_tools.streams.source import CHUNK, Indexed, Packets, Size

ATIS_WH = (304, 240)
MAX_SIDE = 4096

COMMON_SENSORS = (
    *((128, 128), (240, 180), ATIS_WH, (320, 240), (346, 260), (320, 320), (480, 360), (640, 480)),
    *((1280, 720), (1280, 800), (1280, 960), (2048, 2048)),
)

_FILLED = 0.9  # of each side of a sensor, by the events of a long recording
_WIDEST_GAP = 16  # empty rows or columns, beyond which an event is far from the others
_SURVEY_PIECES = 16
_SURVEY_EVENTS = 4 * CHUNK


class Geometry(NamedTuple):
    sensor_wh: Size | None  # None if it is the extent of all events within the limit
    limit_wh: Size  # events beyond it are strays


def checked_size(width: int, height: int, path: Path) -> Size:
    """Refuse a size that no sensor has, before anything is allocated for it."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise FormatError(
            f"{path} gives a sensor of {width} x {height} pixels, but each side must be from 1 to {MAX_SIDE}. "
            "The file is probably damaged: correct its header, or copy it again from its source."
        )
    return int(width), int(height)


def frame_size(shape: tuple[int, ...], path: Path) -> Size:
    """The size of the sensor that took a frame of this shape."""
    return checked_size(shape[1], shape[0], path)


def is_short(records: Indexed | Packets) -> bool:
    """Whether the records are known to be so few that they may be a sample cut from a recording."""
    return isinstance(records, Indexed) and records.length < _SURVEY_EVENTS


def infer_geometry(records: Indexed | Packets, is_whole_sensor: bool) -> Geometry:
    """Find the common sensor that the events fill or, if `is_whole_sensor`, the smallest that holds them.

    Other events come from a crop or from an uncommon sensor. Their size is their extent, and only an event far from
    all the others is a stray.
    """
    if isinstance(records, Indexed) and records.length > _SURVEY_EVENTS:
        piece = _SURVEY_EVENTS // _SURVEY_PIECES
        starts = np.linspace(0, records.length - piece, _SURVEY_PIECES).astype(int).tolist()
        events = concatenate(pack(records.rows(start, start + piece)).events for start in starts)
    else:
        events = concatenate(block.events for block in islice(read_blocks(records, Counter()), _SURVEY_EVENTS // CHUNK))
    strays = max(len(events) // 1000, min(len(events) // 50, 10), int(is_whole_sensor))
    width, height = (_side(events[axis].view(np.uint16), strays) for axis in "xy")
    holding = [size for size in COMMON_SENSORS if width <= size[0] and height <= size[1]]
    # A sample is never held to a limit below the ATIS's size.
    roomy = [size for size in holding if size[0] >= ATIS_WH[0]]
    if len(events) < _SURVEY_EVENTS // 2:
        filled = [size for size in roomy if size == (width, height)]
    else:
        sizes = roomy if is_short(records) or is_whole_sensor else holding
        filled = [size for size in sizes if width >= _FILLED * size[0] and height >= _FILLED * size[1]]
    if known := filled or (roomy if is_whole_sensor else []):
        return Geometry(known[0], known[0])
    least = roomy[0] if roomy else (width, height)
    return Geometry(
        None, (min(max(least[0], 2 * width), MAX_COORDINATE), min(max(least[1], 2 * height), MAX_COORDINATE))
    )


def _side(coordinates: NDArray[np.uint16], strays: int) -> int:
    """How far the events reach: all but a few, and those of the few that adjoin the rest, as in a quiet sky."""
    counts = np.bincount(coordinates)
    used = np.flatnonzero(counts)
    if len(coordinates) <= strays:
        return 0
    outer = used[counts[used].cumsum() >= len(coordinates) - strays]
    gaps = np.flatnonzero(np.diff(outer) > _WIDEST_GAP)
    return int(outer[gaps[0] if len(gaps) else -1]) + 1
