"""What the rest of the project knows of a detector."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.settings import Detection
from ncars_tools.boxes import Boxes

Picture = NDArray[np.uint8]  # gray (height, width) or RGB (height, width, 3)

_FEATURE_STRIDE = 32


class Found(NamedTuple):
    """A detector's answer for one picture: boxes in its pixels, scores from 0 to 1, and its words for the things."""

    xyxy: Boxes
    scores: NDArray[np.float64]
    names: list[str]


@runtime_checkable
class Detector(Protocol):
    """Any object with these two members can be handed to `label`. `names` are all the words that it may answer with."""

    names: list[str]

    def __call__(self, images: Sequence[Picture], min_score: float) -> list[Found]:
        """Find the objects in each of some pictures of one size. A plain tuple may stand for a `Found`."""


@dataclass(frozen=True)
class Tuning:
    """How a detector is run and how far it is believed; scores of different detectors do not compare.

    It sees every `stride`-th changed frame (None: a third of them, and more where there is doubt), scaled to
    `image_size` on the long side (None: as it was trained). A track whose pooled score reaches `sure_score` gives
    samples, and backgrounds avoid any vehicle above `doubt_score`.
    """

    image_size: int | None
    sure_score: float
    doubt_score: float
    stride: int | None = 1
    full_precision: bool = False

    def overridden_by(self, settings: Detection) -> "Tuning":
        given = {each.name: getattr(settings, each.name, None) for each in fields(self)}
        return replace(self, **{key: value for key, value in given.items() if value is not None})


def in_colour(image: Picture) -> Picture:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def resized(image: Picture, long_side: int) -> Picture:
    """The picture scaled to whole feature cells, since a cell that is partly padding sees a false edge."""
    zoom = long_side / max(image.shape[:2])
    size = [max(round(side * zoom / _FEATURE_STRIDE), 1) * _FEATURE_STRIDE for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
