"""What `ncars info` says of an event file."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ncars_tools.progress import progress
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import describe_dropped


@dataclass(frozen=True)
class Summary:
    files: list[str]
    format: str
    width: int
    height: int
    events: int
    brighter: int
    first_us: int | None
    last_us: int | None
    crossings: int
    frames: int
    dropped_by_reason: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "dropped": sum(self.dropped_by_reason.values())}

    def lines(self) -> list[str]:
        facts = {"file": " + ".join(self.files), "format": self.format}
        facts["size"] = f"{self.width} x {self.height} pixels" if self.width else "unknown"
        facts["events"] = f"{self.events:,}"
        if self.first_us is not None and self.last_us is not None:
            seconds = (self.last_us - self.first_us) / 1e6
            rate = f", {self.events / seconds:,.0f} a second" if seconds else ""
            facts["events"] += f" ({self.brighter / self.events:.0%} brighter{rate})"
            facts["time"] = f"{self.first_us / 1e6:.6f} to {self.last_us / 1e6:.6f} s ({seconds:.3f} s)"
        gray = f"{self.crossings:,} exposure crossings" if self.crossings else f"{self.frames:,} frames"
        facts["gray"] = gray if self.crossings or self.frames else "none"
        facts["dropped"] = describe_dropped(self.dropped_by_reason) or "nothing"
        return [f"{name:<9}{fact}" for name, fact in facts.items()]


def summarise(file: EventFile) -> Summary:
    """Read the whole file once, in flat memory."""
    count = brighter = 0
    first_us = last_us = None
    for chunk in file.events_with_bar("Reading events"):
        first_us, last_us = int(chunk["t"][0]) if first_us is None else first_us, int(chunk["t"][-1])
        count, brighter = count + len(chunk), brighter + int(np.count_nonzero(chunk["p"]))
    crossings = sum(map(len, progress(file.crossings(), "Reading crossings", unit="chunk", delay=1)))
    frames = sum(1 for _ in progress(file.frames(), "Reading frames", unit="frame", delay=1))
    files = [str(path) for path in file.files]
    width, height = file.sensor_wh
    counts = count, brighter, first_us, last_us, crossings, frames
    return Summary(files, file.format, width, height, *counts, dict(file.dropped))
