"""Moving, rescaling and mirroring the samples of a batch. Each function changes its batch in place."""

from typing import Any

from numba import njit
from numpy.typing import NDArray

from features.learning.batches import Batch, require_fit
from ncars_tools.events import Events

PLACEMENTS = ("origin", "centre", "stretch")


def place(batch: Batch, canvas_wh: tuple[int, int], placement: str) -> None:
    """Leave each sample at the origin, move it to the centre of the canvas, or stretch it to fill the canvas."""
    if placement == "stretch":
        _stretch(*batch, *canvas_wh)
        return
    require_fit(batch, canvas_wh)
    if placement == "centre":
        _centre(*batch, *canvas_wh)


@njit(cache=True, nogil=True)
def mirror(events: Events, offsets: NDArray[Any], sizes: NDArray[Any]) -> None:
    """Swap left and right within each sample's extent."""
    for index in range(len(sizes)):
        for event in events[offsets[index] : offsets[index + 1]]:
            event["x"] = sizes[index, 0] - 1 - event["x"]


@njit(cache=True, nogil=True)
def _centre(events: Events, offsets: NDArray[Any], sizes: NDArray[Any], width: int, height: int) -> None:
    for index in range(len(sizes)):
        left, top = (width - sizes[index, 0]) // 2, (height - sizes[index, 1]) // 2
        for event in events[offsets[index] : offsets[index + 1]]:
            event["x"] += left
            event["y"] += top


@njit(cache=True, nogil=True)
def _stretch(events: Events, offsets: NDArray[Any], sizes: NDArray[Any], width: int, height: int) -> None:
    # Each event gets its own spot within its pixel, from an evenly spread sequence in 16-bit fixed point. Rounding
    # the pixels themselves would leave empty and doubled rows that tell the sample's size, not its content.
    for index in range(len(sizes)):
        scale_x, scale_y = (width << 16) // max(sizes[index, 0], 1), (height << 16) // max(sizes[index, 1], 1)
        spot_x = spot_y = 1 << 15
        for event in events[offsets[index] : offsets[index + 1]]:
            event["x"] = ((event["x"] << 16) + spot_x) * scale_x >> 32
            event["y"] = ((event["y"] << 16) + spot_y) * scale_y >> 32
            spot_x, spot_y = (spot_x + 49471) & 0xFFFF, (spot_y + 37345) & 0xFFFF
