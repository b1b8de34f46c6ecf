"""The sensor's size: checking what a header claims, and inferring it where there is none."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ncars_tools.errors import FormatError
from ncars_tools.events import MAX_COORDINATE, concatenate, extent, select
from ncars_tools.streams.blocks import pack, read_blocks
from ncars_tools.streams.source import CHUNK, Packets, Size, Table

ATIS_WH = (304, 240)
MAX_SIDE = 4096

_COMMON_SENSORS = (ATIS_WH, (320, 240), (346, 260), (480, 360), (640, 480), (1280, 720), (1280, 960), (2048, 2048))
_SURVEY_PIECES = 64
_SURVEY_EVENTS = 4 * CHUNK


class Geometry(NamedTuple):
    sensor_wh: Size
    limit_wh: Size  # events beyond it are strays


def checked_size(width: int, height: int, path: Path) -> Size:
    """Refuse a size that no sensor has, before anything is allocated for it."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise FormatError(
            f"{path} gives a sensor of {width} x {height} pixels, but each side must be from 1 to {MAX_SIDE}. "
            "The file is probably damaged: correct its header, or copy it again from its source."
        )
    return int(width), int(height)


def infer_geometry(records: Table | Packets, is_whole_sensor: bool) -> Geometry:
    """Find the smallest common sensor that holds all but a few events.

    A short file may be a crop, so unless `is_whole_sensor` its size is the extent of its events, and only an event
    far from all the others is a stray.
    """
    if isinstance(records, Table) and records.length > _SURVEY_EVENTS:
        piece = _SURVEY_EVENTS // _SURVEY_PIECES
        starts = np.linspace(0, records.length - piece, _SURVEY_PIECES).astype(int).tolist()
        events = concatenate(pack(records.rows(start, start + piece)).events for start in starts)
    else:
        events = concatenate(block.events for block in islice(read_blocks(records, Counter()), _SURVEY_EVENTS // CHUNK))
    x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)
    strays = max(len(events) // 1000, min(len(events) // 50, 10), int(is_whole_sensor))
    bulk = [int(np.partition(axis, -1 - strays)[-1 - strays]) + 1 if len(axis) > strays else 0 for axis in (x, y)]
    largest = (MAX_COORDINATE, MAX_COORDINATE)
    sensor = next((size for size in _COMMON_SENSORS if bulk[0] <= size[0] and bulk[1] <= size[1]), largest)

    def extent_within(width: int, height: int) -> Size:
        return extent(select(events, (x < width) & (y < height)))

    is_long = len(events) == _SURVEY_EVENTS
    if sensor != largest and (is_whole_sensor or is_long or extent_within(*sensor) == sensor):
        return Geometry(sensor, sensor)
    width, height = (min(max(side, 2 * filled), MAX_COORDINATE) for side, filled in zip(sensor, bulk, strict=True))
    size = extent_within(width, height)
    return Geometry(size, size if is_long else (width, height))
