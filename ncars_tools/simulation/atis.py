"""A model of the ATIS pixel (Posch et al. 2011): a change event starts an exposure, abandoning any in progress."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from ncars_tools.events import Events
from ncars_tools.formats.dat import dat_writer
from ncars_tools.simulation.pixel import Frame, Pixel, Sensor, unpack

_WHITE_EXPOSURE_US = 150  # mid-gray then takes 410 us; a real ATIS was measured at 750
_DELAY_SHARE = 0.81  # from the change event to the first crossing, as a share of the exposure; also measured
_EXPOSURE_NOISE = 0.02
_SNAPSHOT_US = 20_000
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Atis(Pixel):
    """A `Pixel`, with the same settings, that also measures its gray level after each change event."""

    def watch(self, frames: Iterable[Frame]) -> Iterator[tuple[Events, Events]]:
        """Yield the change events and the crossings between each two frames, given as (t_us, gray levels 0-255).

        Every pixel is exposed once at the start, as in the camera's snapshot mode. A first crossing has p = 0.
        """
        rng = np.random.default_rng(self.seed)
        frames = iter(frames)
        start_us, image = next(frames)
        width, before = image.shape[1], self.log_intensity(image)
        sensor = Sensor(self, before, start_us, rng)
        gains = _WHITE_EXPOSURE_US * rng.normal(1, _EXPOSURE_NOISE, len(before))
        first_us = start_us + rng.integers(0, _SNAPSHOT_US, len(before))
        due_us = np.stack([first_us, first_us + (gains * np.exp(-before)).astype(np.int64)], axis=1)

        for end_us, image in frames:
            after = self.log_intensity(image)
            changes = sensor.advance(after, end_us)
            crossings = np.empty(2 * (len(changes) + len(after)), np.int64)
            count = _expose(changes, before, after, start_us, end_us, gains, due_us, crossings)
            yield unpack(changes, start_us, width), unpack(np.sort(crossings[:count]), start_us, width)
            start_us, before = end_us, after

    def record(self, frames: Iterable[Frame], sensor_wh: tuple[int, int], out_stem: Path) -> Path:
        """Write what `watch` gives as `STEM_td.dat` and `STEM_aps.dat`, and return the path of the first."""
        path = Path(f"{out_stem}_td.dat")
        with dat_writer(path, sensor_wh) as write_changes, dat_writer(Path(f"{out_stem}_aps.dat"), sensor_wh) as write:
            for changes, crossings in self.watch(frames):
                write_changes(changes)
                write(crossings)
        return path


@njit(cache=True, nogil=True)
def _expose(
    changes: Any, before: Any, after: Any, start_us: int, end_us: int, gains: Any, due_us: Any, crossings: Any
) -> int:
    """Start an exposure at each change, and write the keys of the crossings that fall due. Return how many."""
    span_us, count = end_us - start_us, 0
    for i in range(len(changes) + len(after)):  # each change, then each pixel at the end of the span
        is_change = i < len(changes)
        at, pixel = (changes[i] >> 32, (changes[i] & 0xFFFFFFFF) >> 1) if is_change else (span_us, i - len(changes))
        for second in range(2):
            if due_us[pixel, second] < start_us + at:
                crossings[count] = (due_us[pixel, second] - start_us) << 32 | pixel << 1 | second
                count += 1
                due_us[pixel, second] = _NEVER
        if is_change:
            # The light is measured a little after the event, when an edge has moved on.
            slope = (after[pixel] - before[pixel]) / span_us
            measured_at = min(at + 1.3 * gains[pixel] * np.exp(-(before[pixel] + slope * at)), span_us)
            exposure_us = gains[pixel] * np.exp(-(before[pixel] + slope * measured_at))
            due_us[pixel, 0] = start_us + at + int(_DELAY_SHARE * exposure_us)
            due_us[pixel, 1] = due_us[pixel, 0] + int(exposure_us)
    return count
