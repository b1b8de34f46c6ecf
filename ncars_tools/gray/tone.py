"""From exposure times to a picture."""

from dataclasses import dataclass
from math import exp

import cv2
import numpy as np
from numpy.typing import NDArray

_BLACK_AND_WHITE_PERCENTILES = (0.5, 99.5)
_ADAPTATION_US = 1_000_000
_LEAST_CONTRAST = 1.0  # in natural log units, so that noise on a blank wall is not stretched into a pattern
_PIXELS_SAMPLED = 4096
_MID_GRAY = 128
_FILL_SIGMA = 2.0


@dataclass
class ToneMap:
    """Maps log brightness to 0-255. Black and white follow the scene slowly, so that frames do not flicker."""

    period_us: int
    limits: NDArray[np.float64] | None = None
    evidence: float = 0.0

    def __call__(self, duration_us: NDArray[np.float32], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
        darkness = np.log(duration_us)
        step = duration_us.size // _PIXELS_SAMPLED | 1
        sampled = np.sort(darkness.ravel()[::step][valid.ravel()[::step]])
        if not len(sampled):
            sampled = np.sort(darkness[valid])
        if len(sampled):
            now = sampled[[int(share / 100 * len(sampled)) for share in _BLACK_AND_WHITE_PERCENTILES]].astype(float)
            # Weighted by pixels measured, so that the first few do not set the tone for long.
            self.evidence = self.evidence * exp(-self.period_us / _ADAPTATION_US) + len(sampled)
            self.limits = (
                now if self.limits is None else self.limits + (now - self.limits) * len(sampled) / self.evidence
            )
        if self.limits is None:
            return np.full(valid.shape, _MID_GRAY, np.uint8)
        middle, span = self.limits.mean(), max(self.limits[1] - self.limits[0], _LEAST_CONTRAST)
        return cv2.addWeighted(darkness, -255 / span, darkness, 0, 127.5 + 255 * middle / span, dtype=cv2.CV_8U)


def fill_gaps(image: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Give each pixel never measured the level of its neighbours, fading to mid-gray where few of them are measured.

    A detector takes black holes for texture, and the blobs that spread from a few lone pixels for objects.
    """
    if valid.all():
        return image
    mask = valid.view(np.uint8)
    on_gray = cv2.copyTo(image, mask, np.full_like(image, _MID_GRAY))
    return cv2.copyTo(image, mask, cv2.GaussianBlur(on_gray, (0, 0), _FILL_SIGMA))
