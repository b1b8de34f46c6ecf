"""A model of the ATIS pixel (Posch et al. 2011): a change event starts an exposure, abandoning any in progress."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.errors import SettingsError
from ncars_tools.events import Events, make_events
from ncars_tools.formats.dat import dat_writer

Frame = tuple[int, NDArray[Any]]

_GAMMA = 2.2
_BLACK_LEVEL = 90  # stray light; without it, dark things would give most of the events
_THRESHOLD_MISMATCH = 0.1
_WHITE_EXPOSURE_US = 150  # mid-gray then takes 410 us; a real ATIS was measured at 750
_DELAY_SHARE = 0.81  # from the change event to the first crossing, as a share of the exposure; also measured
_EXPOSURE_NOISE = 0.02
_SNAPSHOT_US = 20_000
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Atis:
    """`threshold` is the change in log intensity that gives an event; `noise_hz`, a pixel's rate of false ones."""

    threshold: float = 0.36
    noise_hz: float = 0.15
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.05 <= self.threshold <= 2 or not 0 <= self.noise_hz <= 10:
            raise SettingsError("The simulator needs a threshold from 0.05 to 2, and noise from 0 to 10 Hz.")

    def watch(self, frames: Iterable[Frame]) -> Iterator[tuple[Events, Events]]:
        """Yield the change events and the crossings between each two frames, given as (t_us, gray levels 0-255).

        Every pixel is exposed once at the start, as in the camera's snapshot mode. A first crossing has p = 0.
        """
        rng = np.random.default_rng(self.seed)
        frames = iter(frames)
        start_us, image = next(frames)
        width, before = image.shape[1], _log_intensity(image)
        pixels = len(before)
        mismatch = rng.normal(1, _THRESHOLD_MISMATCH, pixels).clip(0.5, 1.5)
        thresholds = (self.threshold * mismatch).astype(np.float32)
        reference = (before + thresholds * rng.uniform(-0.5, 0.5, pixels)).astype(np.float32)
        gains = _WHITE_EXPOSURE_US * rng.normal(1, _EXPOSURE_NOISE, pixels)
        first_us = start_us + rng.integers(0, _SNAPSHOT_US, pixels)
        second_us = first_us + (gains * np.exp(-before)).astype(np.int64)

        for end_us, image in frames:
            after, span_us = _log_intensity(image), end_us - start_us
            noise_us = np.full(pixels, -1, np.int32)
            noisy = rng.integers(0, pixels, rng.poisson(self.noise_hz * pixels * span_us / 1e6))
            noise_us[noisy] = rng.integers(0, span_us, len(noisy))
            most = int((np.abs(after - reference) / thresholds).sum()) + pixels + len(noisy)
            changes, crossings = np.empty(most, np.int64), np.empty(2 * (most + pixels), np.int64)
            state = (reference, thresholds, gains, first_us, second_us)
            counts = _step(before, after, start_us, end_us, noise_us, state, changes, crossings)
            yield _unpacked(changes[: counts[0]], start_us, width), _unpacked(crossings[: counts[1]], start_us, width)
            start_us, before = end_us, after

    def record(self, frames: Iterable[Frame], sensor_wh: tuple[int, int], out_stem: Path) -> Path:
        """Write what `watch` gives as `STEM_td.dat` and `STEM_aps.dat`, and return the path of the first."""
        path = Path(f"{out_stem}_td.dat")
        with dat_writer(path, sensor_wh) as write_changes, dat_writer(Path(f"{out_stem}_aps.dat"), sensor_wh) as write:
            for changes, crossings in self.watch(frames):
                write_changes(changes)
                write(crossings)
        return path


def _log_intensity(image: NDArray[Any]) -> NDArray[Any]:
    return _GAMMA * np.log((image.astype(np.float32).ravel() + _BLACK_LEVEL) / (255 + _BLACK_LEVEL))


def _unpacked(keys: NDArray[np.int64], start_us: int, width: int) -> Events:
    keys.sort()
    y, x = np.divmod(keys.astype(np.uint32) >> 1, width)
    return make_events(start_us + (keys >> 32), x, y, keys & 1)


@njit(cache=True, nogil=True)
def _step(
    before: Any, after: Any, start_us: int, end_us: int, noise_us: Any, state: Any, changes: Any, crossings: Any
) -> tuple[int, int]:
    """Advance every pixel, with log intensity linear in time. An event is a key that sorts by time, pixel, polarity."""
    reference, thresholds, gains, first_us, second_us = state
    span_us = end_us - start_us
    change_count = crossing_count = 0
    for pixel in range(len(after)):
        noise_at = noise_us[pixel]
        is_still = abs(after[pixel] - reference[pixel]) < thresholds[pixel] and noise_at < 0
        if is_still and second_us[pixel] == _NEVER:
            continue
        rise = after[pixel] - before[pixel]
        while True:
            at, level, brighter = span_us, reference[pixel], after[pixel] > reference[pixel]
            if abs(after[pixel] - level) >= thresholds[pixel] and rise != 0:
                level += thresholds[pixel] if brighter else -thresholds[pixel]
                at = min(max(int(span_us * (level - before[pixel]) / rise), 0), span_us - 1)
            if 0 <= noise_at < at:
                at, level, brighter, noise_at = noise_at, reference[pixel], noise_at % 2 == 1, -1

            if first_us[pixel] < start_us + at:
                crossings[crossing_count] = (first_us[pixel] - start_us) << 32 | pixel << 1
                crossing_count += 1
                first_us[pixel] = _NEVER
            if second_us[pixel] < start_us + at:
                crossings[crossing_count] = (second_us[pixel] - start_us) << 32 | pixel << 1 | 1
                crossing_count += 1
                second_us[pixel] = _NEVER
            if at == span_us:
                break

            changes[change_count] = at << 32 | pixel << 1 | brighter
            change_count += 1
            reference[pixel] = level
            # The light is measured a little after the event, when an edge has moved on.
            measured_at = min(at + 1.3 * gains[pixel] * np.exp(-level), span_us)
            exposure_us = gains[pixel] * np.exp(-(before[pixel] + rise * measured_at / span_us))
            first_us[pixel] = start_us + at + int(_DELAY_SHARE * exposure_us)
            second_us[pixel] = first_us[pixel] + int(exposure_us)
    return change_count, crossing_count
