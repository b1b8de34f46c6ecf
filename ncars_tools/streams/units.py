"""The unit of time in a file that does not state it.

The units are a factor of 1000 apart. Read in the wrong one, a recording has far fewer events than the noise of a
sensor alone would give, or far more than any can send.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError, SettingsError

MICROSECONDS: dict[str, float] = {"s": 10**6, "ms": 1000, "us": 1, "ns": 0.001}

_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis(?:econds?)?",
    "us": "us|usecs?|micros(?:econds?)?",
    "ns": "ns|nsecs?|nanos(?:econds?)?",
}
# Patterns for a column's key, such as `timestamp_us`. `unit_of` gives the unit of a match.
TIME_WORD = r"(?:t|ts|times?|(?:time_?)?stamps?)"
UNIT_SUFFIX = "(?:_(?:in_)?(?:" + "|".join(f"(?P<{unit}>{words})" for unit, words in _SPELLINGS.items()) + "))?"

_UNIX_US = (1.2e15, 2.5e15)  # the years 2008 to 2049
_FEWEST_EVENTS = 50  # from which a rate says anything
_FEWEST_PIXELS = 128 * 128
_NOISE_HZ = 0.05  # events a second at a pixel: a quiet sensor that sees nothing
_FLOOD_HZ, _FLOOD_EVENTS_HZ = 300, 30e6  # at a pixel, and in all: more than a sensor keeps up
_DOUBTFUL_EVENTS_HZ, _IMPOSSIBLE_EVENTS_HZ = 5000, 100
_SHORTEST_US, _USUAL_SHORTEST_US = 20_000, 300_000  # of a recording


def check_unit(unit: str | None) -> None:
    if unit is not None and unit not in MICROSECONDS:
        raise SettingsError(f"The unit of time must be one of {', '.join(MICROSECONDS)}, but it is {unit!r}.")


def unit_of(title: re.Match[str]) -> str | None:
    return next((unit for unit in MICROSECONDS if title[unit]), None)


def to_microseconds(t: NDArray[Any], unit: str) -> NDArray[np.int64]:
    """A time that is no number becomes a wild one, which cleaning drops and counts."""
    if t.dtype.kind == "f":
        scaled = np.multiply(t, MICROSECONDS[unit], dtype=np.float64)
        if len(t) and not -(2.0**62) < scaled.min() <= scaled.max() < 2.0**62:
            scaled = np.nan_to_num(scaled, nan=np.inf).clip(-(2.0**62), 2.0**62)
        return np.rint(scaled, out=scaled).astype(np.int64)
    t = t.astype(np.int64, copy=False)
    return t if unit == "us" else (t + 500) // 1000 if unit == "ns" else t * int(MICROSECONDS[unit])


def infer_unit(t: NDArray[Any], pixels: int, share: float, path: Path) -> str:
    """The unit of the times `t`, which are a stretch of a file and about `share` of it, from a sensor of `pixels`.

    Whole times are microseconds and others seconds, unless no camera could have recorded that.
    """
    t = np.sort(t[np.isfinite(t)])
    is_whole = t.dtype.kind != "f" or not np.modf(t)[0].any()
    unit = "us" if is_whole else "s"
    if not len(t):
        return unit
    trim = len(t) // 100  # a corrupt timestamp must not count
    t = t[trim : len(t) - trim]
    span = float(t[-1] - t[0])
    dated = next((u for u, us in MICROSECONDS.items() if _UNIX_US[0] < float(t[0]) * us < _UNIX_US[1]), None)
    # Whole numbers that look like Unix seconds or milliseconds are more often a camera's microseconds since it started.
    if dated and (not is_whole or dated in ("us", "ns") or (dated == "ms" and 0 < span / share < 100_000)):
        return dated
    if len(t) < _FEWEST_EVENTS or not span:
        return unit
    pixels = max(pixels, _FEWEST_PIXELS)
    if is_whole and 1e6 * len(t) / span > max(_FLOOD_EVENTS_HZ, _FLOOD_HZ * pixels) and span / share > 20:
        return "ms"
    units, steps = list(MICROSECONDS), np.diff(t).astype(np.float64)
    for finer in units[units.index(unit) + 1 :]:
        events_hz, finer_us = 1e6 * len(t) / span / MICROSECONDS[unit], span / share * MICROSECONDS[finer]
        if events_hz > _NOISE_HZ * pixels or finer_us < _SHORTEST_US:
            break
        # A camera counts whole microseconds. Only a simulator has finer steps, and then it takes more to be sure.
        steps_us = steps * MICROSECONDS[finer]
        rounding_us = float(np.spacing(abs(t[-1]))) * MICROSECONDS[finer] if t.dtype.kind == "f" else 0
        if np.abs(steps_us - np.rint(steps_us)).max() > 2 * rounding_us + 1e-6:
            busy_hz = max(events_hz, 1e6 / max(float(np.median(steps)) * MICROSECONDS[unit], 1))
            if busy_hz > _DOUBTFUL_EVENTS_HZ or (busy_hz > _IMPOSSIBLE_EVENTS_HZ and finer_us < _USUAL_SHORTEST_US):
                break
            if busy_hz > _IMPOSSIBLE_EVENTS_HZ:
                raise FormatError(
                    f"{path} does not state its unit of time. It lasts about {finer_us / 1e3:,.0f} s if that is "
                    f"{unit}, and {finer_us / 1e6:,.1f} s if it is {finer}. Say which with --time-unit."
                )
        unit = finer
    return unit
