"""From frames as they are stored to gray levels of 8 bits."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.streams.source import Size

_LUMA_OF_BGR = np.array([0.114, 0.587, 0.299], np.float32)


def as_gray(frames: Iterable[tuple[int, NDArray[Any]]]) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """A 16-bit frame often holds only 10 or 12 bits, so the brightest pixel so far tells the depth."""
    bits, runs_to_one = 8, True
    for t_us, pixels in frames:
        if pixels.ndim == 3:
            gray = pixels[..., :3] @ _LUMA_OF_BGR if pixels.shape[2] >= 3 else pixels[..., 0]
            pixels = gray if pixels.dtype.kind == "f" else np.rint(gray).astype(pixels.dtype)
        if pixels.dtype.kind == "f":
            runs_to_one = runs_to_one and pixels.max() <= 1
            pixels = np.rint(np.nan_to_num(pixels).clip(0, 65535) * (255 if runs_to_one else 1)).astype(np.uint16)
        if pixels.dtype != np.uint8:
            # Converters have an even number of bits.
            bits = max(bits, -(-int(pixels.max()).bit_length() // 2) * 2)
            pixels = (pixels.clip(0) >> (bits - 8)).astype(np.uint8)
        yield t_us, pixels


def placed(pixels: NDArray[Any], left: int, top: int, sensor_wh: Size) -> NDArray[Any]:
    """A frame in its place on the sensor, of which it may cover only a region."""
    image = np.zeros((sensor_wh[1], sensor_wh[0], *pixels.shape[2:]), pixels.dtype)
    region = image[top:, left:][: pixels.shape[0], : pixels.shape[1]]
    region[:] = pixels[: region.shape[0], : region.shape[1]]
    return image
