"""Gray frames from a video or an image folder that is pixel-aligned with an event file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.timestamps import read_timestamps
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import Source

Image = NDArray[np.uint8]

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_LATEST_START_US = 3600 * 10**6


class Video:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FormatError(f"{path}: no such video. Check the path.")
        self.path = path
        self.files: tuple[Path, ...] = (path,)
        capture = self._open()
        self.fps, self.count = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        is_readable = capture.grab()
        capture.release()
        if not is_readable:
            raise FormatError(f"{path} is not a video that OpenCV can read. Convert it to MP4, or to an image folder.")

    def images(self) -> Iterator[Image]:
        capture = self._open()
        try:
            while (image := capture.read()[1]) is not None:
                yield cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        return cv2.VideoCapture(str(self.path.absolute()))  # absolute, so that no name is taken for a URL


class ImageFolder:
    """The images of a folder, in the order of the numbers in their names."""

    def __init__(self, path: Path) -> None:
        images = [file for file in path.iterdir() if file.suffix.lower() in _IMAGE_SUFFIXES and file.name[0] != "."]
        if not images:
            raise FormatError(f"{path} holds no images. Give the folder that holds the frames themselves.")
        self.path, self.count = path, len(images)
        self.files = tuple(sorted(images, key=_natural_order))

    def images(self) -> Iterator[Image]:
        full_scale = 255
        for path in self.files:
            data = np.fromfile(path, np.uint8)
            image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH) if len(data) else None
            if image is None or image.dtype.kind != "u":
                raise FormatError(f"{path} is not a readable image of 8 or 16 bits. Replace it.")
            # 16-bit files often use only 10 or 12 bits, and would come out black.
            full_scale = max(full_scale, 2 ** int(image.max()).bit_length() - 1)
            yield cv2.convertScaleAbs(image, alpha=255 / full_scale)


def with_footage(source: Source, frames: Path, timestamps: Path) -> Source:
    """The source with these frames as its gray levels, in place of any of its own."""
    footage = ImageFolder(frames) if frames.is_dir() else Video(frames)
    times_us = read_timestamps(timestamps)

    def mismatch(count: object) -> FormatError:
        return FormatError(
            f"{timestamps} has {len(times_us)} times, but {frames} has {count} frames. Give one a frame."
        )

    # A video's own count is only an estimate, so it is counted properly before it is refused.
    if footage.count != len(times_us):
        count = footage.count if isinstance(footage, ImageFolder) else sum(1 for _ in footage.images())
        if count != len(times_us):
            raise mismatch(count)
    height, width = next(footage.images()).shape
    if source.sensor_wh not in (None, checked_size(width, height, frames)):
        raise _misaligned(frames, width, height, source.sensor_wh)
    source = replace(source, sensor_wh=(width, height), crossings=None)
    _check_clocks(source, times_us, timestamps)

    def timed_images() -> Iterator[tuple[int, Image]]:
        images = chain(footage.images(), [None])
        for index, (t_us, image) in enumerate(zip(times_us, images, strict=False)):
            if image is None:
                raise mismatch(f"only {index} readable")
            if image.shape != (height, width):
                raise _misaligned(frames, image.shape[1], image.shape[0], (width, height))
            yield t_us, image

    return replace(source, files=(source.files[0], timestamps, *footage.files), frames=timed_images)


def _misaligned(frames: Path, width: int, height: int, sensor_wh: tuple[int, int] | None) -> FormatError:
    size = " x ".join(map(str, sensor_wh or ()))
    return FormatError(
        f"{frames} has a frame of {width} x {height} pixels, but the sensor is {size}. Frames must be aligned with "
        "the events pixel for pixel: warp them onto the sensor first."
    )


def _check_clocks(source: Source, times_us: list[int], timestamps: Path) -> None:
    file = EventFile(source)
    chunks = file.events()
    if (first := next(chunks, None)) is None:
        return
    first_us, frames_begin_us = int(first["t"][0]), times_us[0]
    is_apart = times_us[-1] < first_us or frames_begin_us > first_us + _LATEST_START_US
    if is_apart or all(chunk["t"][-1] < frames_begin_us for chunk in chain([first], chunks)):
        raise FormatError(
            f"{timestamps} puts the frames at {times_us[0] / 1e6:.3f} to {times_us[-1] / 1e6:.3f} s, where "
            f"{file.path.name}, which begins at {first_us / 1e6:.3f} s, has no events. Put both on one clock."
        )


def _natural_order(path: Path) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem.lower())
    return [float(part) if i % 2 else part for i, part in enumerate(parts)]
