"""AEDAT 4, as DV writes it: compressed FlatBuffers packets of several streams, among them the frames of a DAVIS.

The small libraries for it give up at a stream of a kind that they do not know, and at a file that was never closed.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cramjam
import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.blocks import on_threads, pack
from ncars_tools.streams.pictures import placed
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import CHUNK, CUT_SHORT, DAMAGED, Block, Columns, FileBytes, Size, Source

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_PACKET_HEADER = struct.Struct("<ii")  # its stream, and its size
_LZ4, _ZSTD = cramjam.lz4.decompress, cramjam.zstd.decompress
_DECOMPRESSORS: dict[int, Callable[[bytes], Any]] = {0: memoryview, 1: _LZ4, 2: _LZ4, 3: _ZSTD, 4: _ZSTD}
_DAMAGE = (cramjam.DecompressionError, OSError, struct.error, ValueError)
_EVENT = np.dtype({"names": ["t", "x", "y", "p"], "formats": ["<i8", "<i2", "<i2", "?"], "itemsize": 16})
_BATCH_BYTES = 4 * CHUNK  # of packets, as they are stored

# The places of the fields in a header, and in a frame.
_COMPRESSION, _INDEX_OFFSET, _DESCRIPTION = 0, 1, 2
_TIME, _EXPOSURE_START, _EXPOSURE_END, _PIXEL_TYPE, _WIDTH, _HEIGHT, _LEFT, _TOP, _PIXELS, _EXPOSURE = 0, *range(3, 12)


class _Stream(NamedTuple):
    number: int
    kind: str
    camera: str
    size: Size


class _FlatBuffer:
    """The root table of a buffer that begins with its own size."""

    def __init__(self, data: Any) -> None:
        self._data = memoryview(data)
        self._table = 4 + self._unpack("<I", 4)
        self._fields = self._table - self._unpack("<i", self._table)

    def number(self, field: int, code: str, default: int = 0) -> int:
        return self._unpack(code, at) if (at := self._place(field)) else default

    def vector(self, field: int, dtype: Any) -> NDArray[Any]:
        if not (at := self._place(field)):
            return np.empty(0, dtype)
        at += self._unpack("<I", at)
        return np.frombuffer(self._data, dtype, self._unpack("<I", at), at + 4)

    def _place(self, field: int) -> int:
        entry = 4 + 2 * field
        offset = self._unpack("<H", self._fields + entry) if entry < self._unpack("<H", self._fields) else 0
        return offset and self._table + offset

    def _unpack(self, code: str, at: int) -> int:
        return struct.unpack_from(code, self._data, at)[0]


def open_source(file: FileBytes) -> Source:
    path = file.path
    start = len(_SIGNATURE) + 4 + int.from_bytes(file.head[len(_SIGNATURE) :][:4], "little")
    try:
        if not file.head.startswith(_SIGNATURE) or start > file.size:
            raise ValueError
        header = _FlatBuffer(file.read(len(_SIGNATURE), start - len(_SIGNATURE)))
        decompress = _DECOMPRESSORS[header.number(_COMPRESSION, "<i")]
        streams = _streams(header.vector(_DESCRIPTION, np.uint8).tobytes())
        index = header.number(_INDEX_OFFSET, "<q", -1)  # a file that was never closed has none
    except (*_DAMAGE, KeyError, ElementTree.ParseError):
        raise FormatError(f"{path} has no whole AEDAT 4 header. Copy it again from its source.") from None
    cameras = [stream for stream in streams if stream.kind == "EVTS"]
    if not cameras:
        raise FormatError(f"{path} holds no stream of events. Record it again with the events connected.")
    is_named = len({stream.camera for stream in cameras} - {""}) == len(cameras)
    camera = cameras[file.choose_camera([each.camera if is_named else f"stream{each.number}" for each in cameras])]
    sensor_wh = checked_size(*camera.size, path)
    end = index if start <= index <= file.size else file.size

    def packets_of(wanted: _Stream, dropped: Counter[str]) -> Iterator[tuple[bytes, float]]:
        known, at = {stream.number for stream in streams}, start
        with file.open() as stream:
            while at < end:
                stream.seek(at)
                number, size = _PACKET_HEADER.unpack(stream.read(_PACKET_HEADER.size).ljust(_PACKET_HEADER.size))
                at += _PACKET_HEADER.size + size
                if at > end or size <= 0 or number not in known:
                    dropped[CUT_SHORT] += 1
                    return
                if number == wanted.number:
                    yield stream.read(size), at / end

    def decode(batch: list[tuple[bytes, float]]) -> tuple[Block | None, int]:
        """A block of the batch's events, if it has any, and how many of its packets are damaged."""
        arrays = []
        for data, _ in batch:
            with suppress(*_DAMAGE):
                arrays.append(_FlatBuffer(decompress(data)).vector(0, _EVENT))
        stored = [array for array in arrays if len(array)]
        columns = (np.concatenate([array[field] for array in stored]) for field in "txyp")
        block = pack(Columns(*columns), batch[-1][1]) if stored else None
        return block, len(batch) - len(arrays)

    def events(dropped: Counter[str]) -> Iterator[Block]:
        for block, damaged in on_threads(decode, _batches(packets_of(camera, dropped))):
            dropped[DAMAGED] += damaged
            if block:
                yield block

    # A stream of frames may be declared and never used.
    aligned = (stream for stream in streams if stream.kind == "FRME" and stream.size == sensor_wh)
    own = (stream for stream in aligned if stream.camera == camera.camera or len(cameras) == 1)
    pictures = next((stream for stream in own if next(packets_of(stream, Counter()), None)), None)

    def frames() -> Iterator[tuple[int, NDArray[Any]]]:
        for data, _ in packets_of(pictures, Counter()) if pictures else ():
            with suppress(*_DAMAGE):
                yield _frame(_FlatBuffer(decompress(data)), sensor_wh)

    return Source("AEDAT 4", path.stem, (path,), events, sensor_wh, frames=frames if pictures else None)


def _streams(description: bytes) -> list[_Stream]:
    streams = []
    for node in ElementTree.fromstring(description).findall("node[@name='outInfo']/node"):
        facts = {fact.get("key"): fact.text or "" for fact in node.iter("attr")}
        size = int(facts.get("sizeX", 0)), int(facts.get("sizeY", 0))
        streams.append(
            _Stream(int(node.get("name", "")), facts.get("typeIdentifier", ""), facts.get("source", ""), size)
        )
    return sorted(streams)


def _batches(packets: Iterator[tuple[bytes, float]]) -> Iterator[list[tuple[bytes, float]]]:
    batch, size = [], 0
    for packet in packets:
        batch.append(packet)
        if (size := size + len(packet[0])) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _frame(frame: _FlatBuffer, sensor_wh: Size) -> tuple[int, NDArray[Any]]:
    """A frame is dated at the middle of its exposure."""
    start_us, end_us = frame.number(_EXPOSURE_START, "<q"), frame.number(_EXPOSURE_END, "<q")
    t_us = (start_us + end_us) // 2 if start_us else frame.number(_TIME, "<q") + frame.number(_EXPOSURE, "<q") // 2
    # The type is OpenCV's, which has the depth in its lowest three bits.
    pixels = frame.vector(_PIXELS, np.uint8).view(
        {0: "u1", 2: "<u2", 5: "<f4"}.get(frame.number(_PIXEL_TYPE, "b") & 7, "u1")
    )
    width, height, left, top = (frame.number(field, "<h") for field in (_WIDTH, _HEIGHT, _LEFT, _TOP))
    return t_us, placed(pixels.reshape(height, width, -1), left, top, sensor_wh)
