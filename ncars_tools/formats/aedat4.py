"""AEDAT 4, with the frames of a DAVIS."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.through_faery import as_columns, faery_for
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import Columns, FileBytes, Size, Source

logger = logging.getLogger(__name__)

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def open_source(file: FileBytes) -> Source:
    path = file.path
    header_bytes = int.from_bytes(file.head[len(_SIGNATURE) :][:4], "little")
    if not file.head.startswith(_SIGNATURE) or not 0 < header_bytes <= file.size:
        raise FormatError(f"{path} has no whole AEDAT 4 header. Copy it again from its source.")
    with faery_for(path) as faery, faery.aedat.Decoder(path) as decoder:
        tracks, index = decoder.tracks(), decoder.file_data_definitions()
    cameras = [track for track in tracks if track.data_type == "events"]
    if not cameras:
        raise FormatError(f"{path} holds no stream of events. Record it again with the events connected.")
    if len(cameras) > 1:
        logger.warning("%s holds the events of %d cameras; reading the first", path, len(cameras))
    width, height = cameras[0].dimensions
    sensor_wh = checked_size(width, height, path)
    # A file that was never closed has no index. One that has may declare frames and hold none.
    used = {entry.track_id for entry in index} or {track.id for track in tracks}
    aligned = (track for track in tracks if track.data_type == "frame" and track.dimensions == sensor_wh)
    frame_track = next((track.id for track in aligned if track.id in used), None)

    def packets_of(wanted: int | None) -> Iterator[tuple[Any, float]]:
        with faery_for(path) as faery, faery.aedat.Decoder(path) as decoder:
            for number, (track, packet) in enumerate(decoder):
                if track.id == wanted:
                    yield packet, min(number / len(index), 1) if index else 0

    def events(dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        return ((as_columns(packet), progress) for packet, progress in packets_of(cameras[0].id))

    def frames() -> Iterator[tuple[int, NDArray[np.uint8]]]:
        return ((_instant(frame), _gray(frame, sensor_wh)) for frame, _ in packets_of(frame_track))

    return Source("AEDAT 4", path.stem, (path,), events, sensor_wh, frames=None if frame_track is None else frames)


def _instant(frame: Any) -> int:
    return (frame.exposure_start_t + frame.exposure_end_t) // 2 if frame.exposure_start_t else frame.t


def _gray(frame: Any, sensor_wh: Size) -> NDArray[np.uint8]:
    """The frame in its place on the sensor, of which it may cover only a region."""
    pixels = frame.pixels >> 8 if frame.pixels.dtype == np.uint16 else frame.pixels
    if pixels.ndim == 3:
        pixels = np.rint(pixels[..., :3] @ _LUMA)
    image = np.zeros(sensor_wh[::-1], np.uint8)
    region = image[frame.offset_y :, frame.offset_x :][: pixels.shape[0], : pixels.shape[1]]
    region[:] = pixels[: region.shape[0], : region.shape[1]]
    return image
