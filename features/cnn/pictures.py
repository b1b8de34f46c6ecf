"""The networks' input: event counts by polarity and time, resampled to one size."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.events import Events

WIDTH, HEIGHT = 64, 48
TIME_BINS = 4
CHANNELS = 2 * TIME_BINS


@njit(cache=True, nogil=True, fastmath=True)
def draw_picture(
    events: Events, frame_wh: tuple[int, int], warp: NDArray[np.float64], picture: NDArray[np.float32]
) -> tuple[int, int]:
    """Fill a zeroed `picture` (height, width, CHANNELS) with time-sorted events from time 0 on, as roots of counts.

    The picture shows the events' extent, or `frame_wh` where that is larger, and this size is returned. The 2 x 3
    `warp` maps the picture onto it, both measured from -1 to 1.
    """
    if len(events) == 0:
        return frame_wh
    picture_height, picture_width, _ = picture.shape
    width, height = max(events["x"].max() + 1, frame_wh[0]), max(events["y"].max() + 1, frame_wh[1])
    # Interpolation would step over pixels of a frame over twice the size of the picture, so those are merged first.
    shift_x, shift_y = _halvings(width, 2 * picture_width), _halvings(height, 2 * picture_height)
    columns, rows, share = width / (1 << shift_x), height / (1 << shift_y), 1 / (1 << (shift_x + shift_y))
    # A border of zeros lets the interpolation run over the edge.
    counts = np.zeros((int(rows) + 3, int(columns) + 3, CHANNELS), np.float32)
    bins_per_us = (TIME_BINS - 1) / (events[-1]["t"] + 1)
    for event in events:
        position = event["t"] * bins_per_us
        earlier = min(int(position), TIME_BINS - 2)
        row, column, channel = (event["y"] >> shift_y) + 1, (event["x"] >> shift_x) + 1, event["p"] * TIME_BINS
        counts[row, column, channel + earlier] += (earlier + 1 - position) * share
        counts[row, column, channel + earlier + 1] += (position - earlier) * share

    for row in range(picture_height):
        for column in range(picture_width):
            u, v = (2 * column + 1) / picture_width - 1, (2 * row + 1) / picture_height - 1
            x = (warp[0, 0] * u + warp[0, 1] * v + warp[0, 2] + 1) * columns / 2 + 0.5
            y = (warp[1, 0] * u + warp[1, 1] * v + warp[1, 2] + 1) * rows / 2 + 0.5
            if 0 <= x < columns + 1 and 0 <= y < rows + 1:
                left, top = np.uint64(x), np.uint64(y)
                right, bottom = left + np.uint64(1), top + np.uint64(1)
                across, down = np.float32(x - left), np.float32(y - top)
                for c in range(CHANNELS):
                    upper = counts[top, left, c] + across * (counts[top, right, c] - counts[top, left, c])
                    lower = counts[bottom, left, c] + across * (counts[bottom, right, c] - counts[bottom, left, c])
                    picture[row, column, c] = upper + down * (lower - upper)
    values = picture.reshape(-1)
    for index in range(len(values)):
        values[index] = np.sqrt(max(values[index], np.float32(0)))
    return width, height


@njit(cache=True, nogil=True)
def _halvings(length: int, most: int) -> int:
    count = 0
    while length > most << count:
        count += 1
    return count
