"""What `ncars info` says of an event file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ncars_tools.events import Events, concatenate, time_slice
from ncars_tools.progress import progress
from ncars_tools.streams.activity import find_hot_pixels
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import describe_dropped
from ncars_tools.streams.sensor import MAX_SIDE

_SHOWN = 4  # hot pixels, and files
_MOST_AT_ONE_INSTANT = 1 << 22


@dataclass
class Summary:
    files: list[str]
    format: str
    width: int
    height: int
    size_is_inferred: bool
    time_unit: str | None
    clock_shift_us: int | None
    camera: str | None
    cameras: list[str]
    events: int = 0
    brighter: int = 0
    repeated_events: int = 0  # those with the same time, pixel and polarity as an earlier one
    first_us: int | None = None
    last_us: int | None = None
    hot_pixels: int = 0
    hot_pixel_events: int = 0
    hot_pixels_xy: list[list[int]] = field(default_factory=list)
    crossings: int = 0
    frames: int = 0
    dropped_by_reason: dict[str, int] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "dropped": sum(self.dropped_by_reason.values())}

    def lines(self) -> list[str]:
        files = self.files if len(self.files) <= _SHOWN else [self.files[0], f"{len(self.files) - 1:,} more"]
        facts = {"file": " + ".join(files), "format": self.format}
        if len(self.cameras) > 1:
            facts["camera"] = f"{self.camera} (of {', '.join(self.cameras)})"
        inferred = ", inferred from the events" if self.size_is_inferred else ""
        facts["size"] = f"{self.width} x {self.height} pixels{inferred}" if self.width else "unknown"
        facts["events"] = f"{self.events:,}"
        if self.first_us is not None and self.last_us is not None:
            seconds = (self.last_us - self.first_us) / 1e6
            rate = f", {self.events / seconds:,.0f} a second" if seconds else ""
            unit = f", read as {self.time_unit}" if self.time_unit else ""
            facts["events"] += f" ({self.brighter / self.events:.0%} brighter{rate})"
            facts["time"] = f"{self.first_us / 1e6:.6f} to {self.last_us / 1e6:.6f} s ({seconds:.3f} s){unit}"
            if self.clock_shift_us:
                facts["clock"] = f"its recorder's own tools count time from {self.clock_shift_us / 1e6:.6f} s"
            facts["repeats"] = (
                f"{self._share(self.repeated_events)} repeat an earlier one, and are kept"
                if self.repeated_events
                else "none"
            )
            facts["hot"] = self._hot_pixels() if self.hot_pixels else "no hot pixels"
        gray = f"{self.crossings:,} exposure crossings" if self.crossings else f"{self.frames:,} frames"
        facts["gray"] = gray if self.crossings or self.frames else "none"
        facts["dropped"] = describe_dropped(self.dropped_by_reason) or "nothing"
        return [f"{name:<9}{fact}" for name, fact in facts.items()]

    def _hot_pixels(self) -> str:
        places = ", ".join(f"({x}, {y})" for x, y in self.hot_pixels_xy[:_SHOWN]) + ", ..." * (self.hot_pixels > _SHOWN)
        pixels = f"{self.hot_pixels:,} hot pixel{'s' * (self.hot_pixels > 1)}"
        return f"{pixels}, with {self._share(self.hot_pixel_events)}, at {places}"

    def _share(self, count: int) -> str:
        return f"{count:,} of the events ({count / self.events:.1%})"


def summarise(file: EventFile) -> Summary:
    """Read the whole file once, in flat memory."""
    width, height = file.sensor_wh
    facts = file.size_is_inferred, file.time_unit, file.clock_shift_us, file.camera, file.cameras
    summary = Summary(list(map(str, file.files)), file.format, width, height, *facts)
    chunks = _counted(file.events_with_bar("Reading events"), summary)
    if 0 < max(file.sensor_wh) <= MAX_SIDE:
        hot = find_hot_pixels(chunks, file.sensor_wh)
        summary.hot_pixels, summary.hot_pixel_events, summary.hot_pixels_xy = len(hot.xy), hot.events, hot.xy.tolist()
    for _ in chunks:
        pass
    summary.crossings = sum(map(len, progress(file.crossings(), "Reading crossings", unit="chunk", delay=1)))
    summary.frames = sum(1 for _ in progress(file.frames(), "Reading frames", unit="frame", delay=1))
    summary.dropped_by_reason = dict(file.dropped)
    return summary


def _counted(chunks: Iterator[Events], summary: Summary) -> Iterator[Events]:
    latest = concatenate([])  # the events of the latest instant, which the next chunk may repeat
    for chunk in filter(len, chunks):
        first_us, summary.last_us = int(chunk["t"][0]), int(chunk["t"][-1])
        summary.first_us = first_us if summary.first_us is None else summary.first_us
        summary.events += len(chunk)
        summary.brighter += int(np.count_nonzero(chunk["p"]))
        joined = concatenate([latest, chunk])
        summary.repeated_events += _repeats(joined) - _repeats(latest)
        latest = time_slice(joined, summary.last_us, summary.last_us + 1)[-_MOST_AT_ONE_INSTANT:]
        yield chunk


def _repeats(events: Events) -> int:
    t = events["t"]
    keys = np.cumsum(np.diff(t, prepend=t[:1]) != 0) << 32
    keys |= events["y"].astype(np.int32) << 16 | events["x"].astype(np.int32) << 1 | events["p"]
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1]))
