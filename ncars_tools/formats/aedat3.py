"""AEDAT 3.1: the packets of libcaer, one after another. DDD17's files and some ROS bags hold such packets too."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.aedat2 import named_chip
from ncars_tools.streams.pictures import placed
from ncars_tools.streams.sensor import frame_size
from ncars_tools.streams.source import CHUNK, CUT_SHORT, DAMAGED, Columns, FileBytes, Size, Source

PACKET_HEADER = struct.Struct("<hh6i")

_POLARITY, _FRAME = 1, 2
_FRAME_HEADER = struct.Struct("<9i")
_SURVEY_PACKETS = 5000  # a DAVIS that takes frames has sent one by then


class Packet(NamedTuple):
    kind: int
    item_bytes: int
    overflows: int  # of the 31-bit clock
    body: bytes
    progress: float


PacketReader = Callable[[Counter[str]], Iterator[Packet]]


def open_source(file: FileBytes) -> Source:
    header = re.search(rb"#!END-HEADER\r?\n", file.head)
    if header is None:
        raise FormatError(f"{file.path} is cut short inside its header. Copy it again from its source.")
    chip = named_chip(file.head[: header.end()])
    return packet_source("AEDAT 3.1", file, partial(_packets, file, header.end()), chip.size if chip else None)


def packet_source(format: str, file: FileBytes, packets: PacketReader, sensor_wh: Size | None) -> Source:
    """The events and frames of libcaer's packets. Frames tell the sensor's size, if nothing else does."""
    first = None
    if sensor_wh != (128, 128):
        first = next(_frames(islice(packets(Counter()), _SURVEY_PACKETS), sensor_wh), None)
    size = sensor_wh or (frame_size(first[1].shape, file.path) if first else None)

    def events(dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        # Packets are small, so many are decoded together.
        batch: list[Packet] = []
        length = 0
        for packet in packets(dropped):
            if packet.kind == _POLARITY:
                batch.append(packet)
                if (length := length + len(packet.body)) >= 2 * CHUNK:
                    yield _events(batch), packet.progress
                    batch, length = [], 0
        if batch:
            yield _events(batch), 1

    frames = (lambda: _frames(packets(Counter()), size)) if first else None
    return Source(format, file.path.stem, (file.path,), events, size, frames=frames)


def polarity_events(body: Any, base_us: Any) -> Columns:
    """The valid events of the body of a polarity packet, whose times count from `base_us`."""
    word, t = np.frombuffer(body, "<u4", len(body) // 8 * 2).reshape(-1, 2).T.copy()
    x, y = (word >> 17).astype(np.int16), (word >> 2 & 0x7FFF).astype(np.int16)
    columns = Columns(t.astype(np.int64) + base_us, x, y, word & 2 > 0)
    is_valid = word & 1 > 0
    return columns if is_valid.all() else columns.take(is_valid)


def _packets(file: FileBytes, offset: int, dropped: Counter[str]) -> Iterator[Packet]:
    with file.open() as stream:
        stream.seek(offset)
        while header := stream.read(PACKET_HEADER.size):
            if len(header) < PACKET_HEADER.size:
                dropped[CUT_SHORT] += 1
                return
            kind, _, size, _, overflows, capacity, number, _ = PACKET_HEADER.unpack(header)
            if size <= 0 or not 0 <= number <= capacity or (kind == _POLARITY and size != 8):
                if header == bytes(len(header)):  # what a power cut leaves
                    dropped[DAMAGED] += 1
                    return
                raise FormatError(f"{file.path} is damaged at byte {offset:,}. Copy it again from its source.")
            body = stream.read(min(size * capacity, file.size))
            offset += len(header) + len(body)
            dropped[CUT_SHORT] += len(body) < size * capacity
            yield Packet(kind, size, overflows, body[: size * min(number, len(body) // size)], offset / file.size)


def _events(packets: list[Packet]) -> Columns:
    overflows = np.array([packet.overflows for packet in packets], np.int64) << 31
    is_one = overflows.min() == overflows.max()
    base_us = overflows[0] if is_one else np.repeat(overflows, [len(packet.body) // 8 for packet in packets])
    return polarity_events(b"".join(packet.body for packet in packets), base_us)


def _frames(packets: Iterable[Packet], sensor_wh: Size | None) -> Iterator[tuple[int, NDArray[Any]]]:
    for packet in packets:
        if packet.kind != _FRAME or packet.item_bytes < _FRAME_HEADER.size:
            continue
        for at in range(0, len(packet.body), packet.item_bytes):
            info, _, end_us, *exposure_us, width, height, left, top = _FRAME_HEADER.unpack_from(packet.body, at)
            channels = info >> 1 & 7 or 1
            if min(width, height) > 0 and 2 * width * height * channels <= packet.item_bytes - _FRAME_HEADER.size:
                pixels = np.frombuffer(packet.body, "<u2", width * height * channels, at + _FRAME_HEADER.size)
                bgr = pixels.reshape(height, width, channels)[..., 2::-1]
                t_us = (packet.overflows << 31) + (sum(exposure_us) // 2 if all(exposure_us) else end_us)
                yield t_us, placed(bgr, left, top, sensor_wh or (width, height))
