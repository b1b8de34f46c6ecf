"""A simulated recording from ordinary video."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.gray.camera.footage import Video
from ncars_tools.progress import progress
from ncars_tools.simulation.atis import Atis
from ncars_tools.simulation.pixel import Frame, Pixel
from ncars_tools.streams.sensor import ATIS_WH, MAX_SIDE

_MOST_STEPS = 16
_PIXELS_A_STEP = 1.5


def simulate_video(
    video: Path | str,
    out_stem: Path | str,
    atis: Pixel | None = None,
    sensor_wh: tuple[int, int] = ATIS_WH,
    fps: float | None = None,
) -> Path:
    """Simulate a recording of what a video shows, and return the path of its events. The first frame is at time 0.

    Args:
        video: The video file.
        out_stem: The events go to `STEM_td.dat`, and an ATIS's exposures to `STEM_aps.dat`.
        atis: An `Atis`, or a `Pixel` for events only. By default it is `Atis.realistic()`.
        sensor_wh: The picture is scaled to cover a sensor of this size, and cropped about its centre.
        fps: The rate at which the video was filmed, if that is not the rate at which it plays.
    """
    if not all(0 < side <= MAX_SIDE for side in sensor_wh):
        width, height = sensor_wh
        raise SettingsError(f"A sensor cannot be {width} x {height} pixels. Give a --size of 1 to {MAX_SIDE} each way.")
    footage = Video(Path(video))
    fps = fps or footage.fps
    if not 0.1 <= fps <= 50_000:
        raise FormatError(f"{video} has a frame rate of {fps:g}. Give one from 0.1 to 50,000 with --fps.")
    images = progress(footage.images(), "Simulating", total=footage.count, unit="frame")
    frames = _with_frames_between((_fitted(image, sensor_wh) for image in images), 1e6 / fps, footage.path)
    return (atis or Atis.realistic()).record(frames, sensor_wh, Path(out_stem))


def _fitted(image: NDArray[np.uint8], sensor_wh: tuple[int, int]) -> NDArray[np.uint8]:
    height, width = image.shape
    scale = min(width / sensor_wh[0], height / sensor_wh[1])
    left, top = int(width - scale * sensor_wh[0]) // 2, int(height - scale * sensor_wh[1]) // 2
    return cv2.resize(image[top : height - top, left : width - left], sensor_wh, interpolation=cv2.INTER_AREA)


def _with_frames_between(images: Iterator[NDArray[np.uint8]], period_us: float, path: Path) -> Iterator[Frame]:
    """Add frames along the optical flow. A plain fade would make a fast edge jump, and fire all its events at once."""
    flow_finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    before = next(images)
    yield 0, before
    grid = np.dstack(np.meshgrid(np.arange(before.shape[1]), np.arange(before.shape[0]))).astype(np.float32)

    def moved(image: NDArray[np.uint8], flow: NDArray[np.float32]) -> NDArray[np.float32]:
        return cv2.remap(image.astype(np.float32), grid - flow, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    index = None
    for index, after in enumerate(images):
        flow = flow_finder.calc(before, after, None)
        steps = min(max(ceil(np.percentile(np.abs(flow[::4, ::4]), 99) / _PIXELS_A_STEP), 1), _MOST_STEPS)
        for step in range(1, steps + 1):
            share = step / steps
            image = (1 - share) * moved(before, share * flow) + share * moved(after, (share - 1) * flow)
            yield round((index + share) * period_us), image
        before = after
    if index is None:
        raise FormatError(f"{path} has one frame, and events need change. Give a video.")
