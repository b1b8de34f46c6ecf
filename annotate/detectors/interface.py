"""What the rest of the project knows of a detector."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from annotate.settings import Detection
from ncars_tools.boxes import Boxes


class Found(NamedTuple):
    """The objects in one frame: boxes in its pixels, scores from 0 to 1, and the detector's words for them."""

    xyxy: Boxes
    scores: NDArray[np.float64]
    names: list[str]


class Detector(Protocol):
    names: list[str]

    def __call__(self, images: Sequence[NDArray[np.uint8]], min_score: float) -> list[Found]:
        """Find objects in gray frames of one size. Several threads may call at once."""


@dataclass(frozen=True)
class Tuning:
    """How a detector is run and how far it is believed; scores of different detectors do not compare.

    It sees every `stride`-th changed frame, scaled to `image_size` on the long side (None: as it was trained). A track
    whose pooled score reaches `sure_score` gives samples, and backgrounds avoid any vehicle above `doubt_score`.
    """

    image_size: int | None
    sure_score: float
    doubt_score: float
    stride: int = 1
    full_precision: bool = False

    def overridden_by(self, settings: Detection) -> "Tuning":
        return replace(self, **{key: value for key, value in asdict(settings).items() if value is not None})
