"""A second camera's pictures and their times: a video, a video in several files, or an image folder."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.timestamps import read_timestamps
from ncars_tools.gray.camera.geometry import Image, Size

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".mts", ".ts", ".webm")
_USUAL_FPS = 30.0
_IMAGES_SAMPLED = 16


class Video:
    """One video file. Opening it reads the time of every frame, but decodes only the first."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FormatError(f"{path}: no such video. Check the path.")
        self.path = path
        self.files: tuple[Path, ...] = (path,)
        with self._open() as (container, stream):
            self.fps = float(stream.average_rate or stream.guessed_rate or 0)
            packets = [(p.pts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard]
            self.count = len(packets)
            # AVI files and bare streams only count their frames, and can only be read from the start.
            self._is_stamped = container.format.name != "avi" and all(pts is not None for pts, _ in packets)
            if self._is_stamped:
                packets.sort()
                self._stamps = np.array([pts for pts, _ in packets], np.int64)
                self.times_us = (self._stamps - self._stamps[:1]) * float(stream.time_base * 10**6)
            else:
                self.times_us = np.arange(self.count) * 1e6 / (self.fps or _USUAL_FPS)
        self.keyframes = np.array([i for i, (_, is_key) in enumerate(packets) if i == 0 or is_key], int)
        if not self.count:
            raise self._unreadable()
        self.size_wh: Size = next(self.read([0])).shape[1::-1]

    def images(self) -> Iterator[Image]:
        """Every frame, in gray."""
        return self.read(range(self.count))

    def read(self, indices: Iterable[int], colour: bool = False, shrink: int = 1) -> Iterator[Image]:
        """The frames with these rising numbers, gray or RGB, turned as a player shows them.

        A frame that cannot be decoded is replaced by its neighbour, as in a player.
        """
        reformatter = VideoReformatter()
        with self._open() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            frames, at, frame = self._decoded(container, stream), -1, None
            for index in indices:
                key = self.keyframes[np.searchsorted(self.keyframes, index, "right") - 1]
                if self._is_stamped and key > at + 8:
                    frames = self._decoded_from(int(key), container, stream)
                while at < index:
                    at, frame = next(frames, (self.count, frame))
                if frame is None:
                    raise self._unreadable()
                size = frame.width // shrink, frame.height // shrink
                small = reformatter.reformat(frame, *size, "rgb24" if colour else "gray", interpolation="AREA")
                yield np.ascontiguousarray(np.rot90(small.to_ndarray(), round(frame.rotation / 90)))

    def _decoded_from(self, key: int, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        # Some containers land a little after the place asked for, so the keyframes before it are tried too.
        for earlier in self.keyframes[self.keyframes <= key][::-1]:
            container.seek(int(self._stamps[earlier]), stream=stream)
            frames = self._decoded(container, stream)
            if (first := next(frames, None)) and (first[0] <= key or earlier == 0):
                yield first
                yield from frames
                return

    def _decoded(self, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        number = -1
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                number += 1
                continue
            for frame in frames:
                is_stamped = self._is_stamped and frame.pts is not None
                number = int(np.searchsorted(self._stamps, frame.pts)) if is_stamped else number + 1
                yield number, frame

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        try:
            # The path is absolute so that no name is taken for a URL, and a playlist may name only files.
            options = {"protocol_whitelist": "file"}
            with av.open(str(self.path.absolute()), options=options) as container:
                if not container.streams.video:
                    raise self._unreadable()
                yield container, container.streams.video[0]
        except av.FFmpegError as error:
            raise self._unreadable(f" ({error.strerror})") from None

    def _unreadable(self, cause: str = "") -> FormatError:
        return FormatError(f"{self.path} is not a video that can be read{cause}. Convert it to MP4, or to images.")


class ImageFolder:
    """The images of a folder, in the order of the numbers in their names. They have no times of their own."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self.path, self.files, self.count = path, tuple(files), len(files)
        self.times_us = np.arange(self.count) * 1e6 / _USUAL_FPS
        self.keyframes = np.arange(self.count)
        self.size_wh: Size = _decode(files[0], cv2.IMREAD_GRAYSCALE).shape[1::-1]

    def read(self, indices: Iterable[int], colour: bool = False, shrink: int = 1) -> Iterator[Image]:
        """The images with these numbers, gray or RGB."""
        for path in (self.files[index] for index in indices):
            image = _decode(path, cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE)
            if image.shape[1::-1] != self.size_wh:
                raise FormatError(
                    f"{path} has {in_words(image.shape[1::-1])} pixels, but the first image has "
                    f"{in_words(self.size_wh)}. Keep only one camera's frames in the folder."
                )
            if image.dtype != np.uint8:
                image = cv2.convertScaleAbs(image, alpha=255 / self._white)
            if shrink > 1:
                image = cv2.resize(image, [side // shrink for side in self.size_wh], interpolation=cv2.INTER_AREA)
            yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if colour else image

    @cached_property
    def _white(self) -> int:
        """16-bit files often use only 10 or 12 bits, and would come out black."""
        sampled = self.files[:: max(self.count // _IMAGES_SAMPLED, 1)]
        brightest = max(int(_decode(path, cv2.IMREAD_GRAYSCALE).max()) for path in sampled)
        return 2 ** max(-(-brightest.bit_length() // 2) * 2, 8) - 1


class Footage:
    """All that one camera filmed of a drive.

    Args:
        paths: Videos or image folders, in order. A folder of videos stands for them all, in the order of their names.
        timestamps: A text file with the time of each frame, in place of the video's own.

    Attributes:
        times_us: Each frame's time on the camera's clock, from the first frame.
        first_us: The time that `timestamps` gives the first frame, or None.
        part_starts: The number of the first frame of each part.
        keyframes: The frames from which decoding can begin.
        has_rate: False for images without timestamps, whose `times_us` are a guess.
    """

    def __init__(self, paths: Sequence[Path], timestamps: Path | None = None) -> None:
        self._parts = [part for path in paths for part in _parts_of(path)]
        first = self._parts[0]
        self.path, self.size_wh = paths[0], first.size_wh
        self.files = tuple(file for part in self._parts for file in part.files) + ((timestamps,) if timestamps else ())
        self.has_rate = timestamps is not None or isinstance(first, Video)
        *self.part_starts, self.count = np.cumsum([0, *(part.count for part in self._parts)]).tolist()
        self.keyframes = np.concatenate([p.keyframes + n for p, n in zip(self._parts, self.part_starts, strict=True)])
        times_us, start_us = [], 0.0
        for part in self._parts:
            if part.size_wh != self.size_wh:
                raise FormatError(
                    f"{part.path} has {in_words(part.size_wh)} pixels, but {first.path} has {in_words(self.size_wh)}. "
                    "Give only the parts of one camera's video."
                )
            times_us.append(start_us + part.times_us)
            start_us = times_us[-1][-1] + frame_period_us(part.times_us)
        self.times_us, self.first_us = np.concatenate(times_us), None
        if timestamps:
            given_us = np.array(read_timestamps(timestamps))
            self.times_us, self.first_us = (given_us - given_us[0]).astype(float), int(given_us[0])
        if len(self.times_us) != self.count:
            raise FormatError(
                f"{timestamps} has {len(self.times_us)} times, but {self.path} has {self.count} frames. "
                "Give one a frame."
            )

    def times_at(self, fps: float | None) -> NDArray[np.float64]:
        """`times_us`, or the frames' times if they were taken at a steady rate of `fps`."""
        return np.arange(self.count) * 1e6 / fps if fps else self.times_us

    def read(self, indices: Sequence[int] | NDArray[Any], colour: bool = False, shrink: int = 1) -> Iterator[Image]:
        """The frames with these rising numbers, gray or RGB, and `shrink` times smaller."""
        numbers = np.asarray(indices, int)
        for part, start in zip(self._parts, self.part_starts, strict=True):
            if len(own := numbers[(numbers >= start) & (numbers < start + part.count)]):
                yield from part.read((own - start).tolist(), colour, shrink)


def frame_period_us(times_us: NDArray[np.float64]) -> float:
    """The usual time from one frame to the next."""
    return max(float(np.median(np.diff(times_us))), 1.0) if len(times_us) > 1 else 1e6 / _USUAL_FPS


def in_words(size_wh: Sequence[int]) -> str:
    return f"{size_wh[0]} x {size_wh[1]}"


def _parts_of(path: Path) -> Sequence[Video | ImageFolder]:
    if not path.is_dir():
        return [Video(path)]
    files = sorted((file for file in path.iterdir() if not file.name.startswith(".")), key=_natural_order)
    images = [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES]
    videos = [file for file in files if file.suffix.lower() in _VIDEO_SUFFIXES]
    if not images and not videos:
        raise FormatError(f"{path} holds no images and no video. Give the folder that holds the frames themselves.")
    # A dashcam may keep a thumbnail beside each of its videos.
    return [ImageFolder(path, images)] if len(images) > 2 * len(videos) else [Video(file) for file in videos]


def _decode(path: Path, flags: int) -> NDArray[Any]:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, flags | cv2.IMREAD_ANYDEPTH) if len(data) else None
    if image is None or image.dtype.kind != "u":
        raise FormatError(f"{path} is not a readable image of 8 or 16 bits. Replace it.")
    return image


def _natural_order(path: Path) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem.lower())
    return [float(part) if i % 2 else part for i, part in enumerate(parts)]
