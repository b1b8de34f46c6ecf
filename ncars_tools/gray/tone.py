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
            self.limits = now if self.limits is None else self.limits + (now - self.limits) * len(sampled) / self.evidence
        if self.limits is None:
            return np.full(valid.shape, 128, np.uint8)
        middle, span = self.limits.mean(), max(self.limits[1] - self.limits[0], _LEAST_CONTRAST)
        return cv2.addWeighted(darkness, -255 / span, darkness, 0, 127.5 + 255 * middle / span, dtype=cv2.CV_8U)


def fill_gaps(image: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Give each pixel never measured the mean of the nearest measured ones. A detector takes holes for texture."""
    if valid.all() or not valid.any():
        return image
    weight = valid.astype(np.float32)
    smooth = _smooth_estimate(image * weight, weight)
    return cv2.copyTo(image, valid.view(np.uint8), cv2.convertScaleAbs(smooth))


def _smooth_estimate(total: NDArray[np.float32], weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """The local weighted mean at half the resolution, leaning on ever coarser ones where there is little weight."""
    size = total.shape[::-1]
    total, weight = cv2.pyrDown(total), cv2.pyrDown(weight)
    if total.size > 1 and weight.min() < 0.05:
        total, weight = total + 0.02 * _smooth_estimate(total, weight), weight + 0.02
    return cv2.pyrUp(total / np.maximum(weight, 1e-20), dstsize=size)
