"""The pixel of an event camera: it fires each time the logarithm of its light has moved by a threshold.

A real one departs from that in the ways that Hu, Liu and Delbruck (2021) list for their simulator, v2e. Each is a
setting here, and most are off unless asked for.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, pi, sin
from pathlib import Path
from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.errors import SettingsError
from ncars_tools.events import Events, make_events
from ncars_tools.formats.dat import dat_writer

Frame = tuple[int, NDArray[Any]]
Light = NDArray[np.floating]  # the logarithm of each pixel's light, row after row; 0 is white
Keys = NDArray[np.int64]  # events as numbers that sort by time, pixel and polarity: time << 32 | pixel << 1 | polarity

_GAMMA = 2.2
_HOT_HZ = (5, 500)
_FLICKER_PERIOD_US = 10_000  # lamps on 50 Hz mains
_FLICKER_STEP_US = _FLICKER_PERIOD_US // 4
_RESET_ERRORS = 4096

_LIMITS = {
    "threshold": (0.05, 2),
    "noise_hz": (0, 10),
    "off_ratio": (0.25, 4),
    "mismatch": (0, 0.5),
    "jitter": (0, 0.3),
    "refractory_us": (0, 1_000_000),
    "response_us": (0, 1_000_000),
    "leak_hz": (0, 10),
    "hot_share": (0, 0.1),
    "flicker": (0, 2),
    "stray_light": (1, 255),
}


@dataclass(frozen=True)
class Pixel:
    """How a sensor's pixels turn light into change events. The defaults are nearly ideal; see `realistic`.

    Attributes:
        threshold: The rise in log intensity that gives a brighter event.
        noise_hz: Shot noise: events a second at each pixel, at random times and of either polarity.
        seed: Chooses the noise, and how the pixels differ.
        off_ratio: The threshold of darker events, as a multiple of `threshold`.
        mismatch: How much thresholds differ between pixels, as a relative standard deviation.
        jitter: How much one pixel's threshold varies from event to event, in the same way.
        refractory_us: How long a pixel is blind after an event. What the light does meanwhile is lost.
        response_us: The time constant with which a pixel follows mid-gray light. It is longer in the dark.
        leak_hz: Brighter events a second that a pixel gives in steady light, as its memory leaks.
        hot_share: The share of pixels that fire 5 to 500 times a second whatever they see.
        flicker: The amplitude, in log intensity, with which the brightest things flicker at 100 Hz.
        stray_light: Gray levels added to all light. Without them, dark things would give most of the events.
    """

    threshold: float = 0.36
    noise_hz: float = 0.15
    seed: int = 0
    off_ratio: float = 1.0
    mismatch: float = 0.1
    jitter: float = 0.0
    refractory_us: float = 0.0
    response_us: float = 0.0
    leak_hz: float = 0.0
    hot_share: float = 0.0
    flicker: float = 0.0
    stray_light: float = 90.0

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if not least <= getattr(self, name) <= most:
                raise SettingsError(f"The simulator needs a {name} from {least} to {most}, not {getattr(self, name)}.")

    @classmethod
    def realistic(cls, **settings: Any) -> Self:
        """A pixel with the faults of a real one in daylight. `settings` replace any of its values."""
        faults = {"off_ratio": 0.85, "mismatch": 0.15, "jitter": 0.1, "refractory_us": 500, "response_us": 1000}
        return cls(**{**faults, "leak_hz": 0.05, "hot_share": 0.0002, **settings})

    def log_intensity(self, image: NDArray[Any]) -> Light:
        """The light that gray levels from 0 to 255 stand for."""
        return _GAMMA * np.log((image.astype(np.float32).ravel() + self.stray_light) / (255 + self.stray_light))

    def events(self, frames: Iterable[Frame]) -> Iterator[Events]:
        """Yield the change events between each two frames, given as (t_us, gray levels from 0 to 255)."""
        frames = iter(frames)
        start_us, image = next(frames)
        sensor = Sensor(self, self.log_intensity(image), start_us, np.random.default_rng(self.seed))
        for end_us, image in frames:
            yield unpack(sensor.advance(self.log_intensity(image), end_us), start_us, image.shape[1])
            start_us = end_us

    def record(self, frames: Iterable[Frame], sensor_wh: tuple[int, int], out_stem: Path) -> Path:
        """Write what `events` gives as `STEM_td.dat`, and return that path.

        An older `STEM_aps.dat` is deleted, or its gray levels would be taken for this recording's.
        """
        path = Path(f"{out_stem}_td.dat")
        with dat_writer(path, sensor_wh) as write:
            for events in self.events(frames):
                write(events)
        Path(f"{out_stem}_aps.dat").unlink(missing_ok=True)
        return path


class Sensor:
    """The state of all the pixels of one camera, which has seen `light` until `t_us`."""

    def __init__(self, pixel: Pixel, light: Light, t_us: int, rng: np.random.Generator) -> None:
        self.light, self.t_us = light, t_us
        self._pixel, self._rng, count = pixel, rng, len(light)
        on = pixel.threshold * rng.normal(1, pixel.mismatch, count).clip(0.5, 1.5)
        self._reference = (light + on * rng.uniform(-0.5, 0.5, count)).astype(np.float32)
        self._faults = faults = rng.spawn(1)[0]
        off = on * pixel.off_ratio * faults.normal(1, pixel.jitter, count).clip(0.5, 1.5)
        self._thresholds = on.astype(np.float32), off.astype(np.float32)
        self._least_threshold = np.minimum(*self._thresholds)
        self._seen = light
        self._blind_us = np.full(count, -1, np.float32)
        self._response_us = (pixel.response_us * faults.lognormal(0, 0.3, count)).astype(np.float32)
        self._leak_a_us = (pixel.leak_hz / 1e6 * on * faults.lognormal(0, 0.5, count)).astype(np.float32)
        self._reset_errors = faults.normal(0, pixel.jitter, _RESET_ERRORS).clip(-0.4, 0.4).astype(np.float32)
        hot = faults.choice(count, faults.binomial(count, pixel.hot_share), replace=False)
        self._hot_keys = hot << 1 | (faults.random(len(hot)) < 0.75)
        self._hot_hz = np.exp(faults.uniform(np.log(_HOT_HZ[0]), np.log(_HOT_HZ[1]), len(hot)))

    def advance(self, light: Light, end_us: int) -> Keys:
        """The sorted events, timed from the last call, while log intensity moves evenly to `light` at `end_us`."""
        span_us = end_us - self.t_us
        parts = [self._noise(span_us)]
        if self._pixel.flicker:
            lamps = self._pixel.flicker * np.exp(4 * light)
            times = np.linspace(0, span_us, ceil(span_us / _FLICKER_STEP_US) + 1).astype(int).tolist()
            for from_us, to_us in pairwise(times):
                phase = sin(2 * pi * (self.t_us + to_us) / _FLICKER_PERIOD_US)
                now = self.light + (light - self.light) * (to_us / span_us) + lamps * phase
                parts.append(self._respond(now, to_us - from_us) + (from_us << 32))
        else:
            parts.append(self._respond(light, span_us))
        self.light, self.t_us = light, end_us
        return np.sort(np.concatenate(parts))

    def _noise(self, span_us: int) -> Keys:
        count = len(self.light)
        noisy = self._rng.integers(0, count, self._rng.poisson(self._pixel.noise_hz * count * span_us / 1e6))
        times = self._rng.integers(0, span_us, len(noisy))
        hot = self._hot_keys.repeat(self._faults.poisson(self._hot_hz * span_us / 1e6))
        hot |= self._faults.integers(0, span_us, len(hot)) << 32
        return np.concatenate([times << 32 | noisy << 1 | times % 2, hot])

    def _respond(self, light: Light, span_us: int) -> Keys:
        before, after = self._seen, light
        if self._pixel.response_us:
            lag_us = self._response_us * np.exp(-0.5 * (light + 1))
            after = before + (light - before) * (span_us / (span_us + lag_us))
        if self._pixel.leak_hz:
            self._reference -= self._leak_a_us * span_us
        # With its reset error, an event still takes up at least 0.6 of a threshold.
        most = int((np.abs(after - self._reference) / self._least_threshold).sum() / 0.6) + 2 * len(light)
        keys, state = np.empty(most, np.int64), (self._reference, self._blind_us, *self._thresholds)
        errors = self._reset_errors, int(self._faults.integers(_RESET_ERRORS))
        self._seen = after
        return keys[: _fire(before, after, span_us, float(self._pixel.refractory_us), state, *errors, keys)]


def unpack(keys: Keys, start_us: int, width: int) -> Events:
    """The events of keys that are timed from `start_us`."""
    y, x = np.divmod(keys.astype(np.uint32) >> 1, width)
    return make_events(start_us + (keys >> 32), x, y, keys & 1)


@njit(cache=True, nogil=True)
def _fire(
    before: Any, after: Any, span_us: int, refractory_us: float, state: Any, errors: Any, first_error: int, keys: Any
) -> int:
    """Advance every pixel, with the light that it sees linear in time, and return how many keys were written."""
    references, blind_until, on, off = state
    count = 0
    for pixel in range(len(after)):
        level, wakes_at = references[pixel], blind_until[pixel]
        if wakes_at < 0 and -off[pixel] < after[pixel] - level < on[pixel]:
            continue
        rise, at = after[pixel] - before[pixel], 0.0
        while wakes_at < span_us and count < len(keys):
            if wakes_at >= 0:
                level, at, wakes_at = before[pixel] + rise * wakes_at / span_us, wakes_at, -1.0
                level += on[pixel] * errors[(first_error + count + pixel) % len(errors)]
            if -off[pixel] < after[pixel] - level < on[pixel]:
                break
            brighter = after[pixel] > level
            step = on[pixel] if brighter else -off[pixel]
            level += step
            if rise * step > 0:
                at = min(max(span_us * (level - before[pixel]) / rise, at), span_us - 1)
            else:  # the leak did it, at no particular time
                at += (span_us - at) * ((pixel * 0.618034) % 1)
            keys[count] = int(at) << 32 | pixel << 1 | brighter
            count += 1
            if refractory_us:
                wakes_at = at + refractory_us
            else:
                level += step * errors[(first_error + count) % len(errors)]
        references[pixel], blind_until[pixel] = level, max(wakes_at - span_us, -1.0)
    return count
