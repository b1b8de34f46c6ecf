"""The records that a project holds."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal

from ncars_tools.protocol import CropBox, Protocol

_LONGEST_GROUP_US = 30_000_000
_SHORTEST_GROUP_US = 1_000_000
_GROUPS_WANTED = 8


@dataclass(frozen=True)
class Recording:
    """A drive that was labelled, or a dataset that was imported.

    Its events span `start_us` to `end_us`. `stage` is "stored" once the source is no longer needed, and "done" once
    its samples are in the project. `details` holds JSON values, among them `dropped`: counts by reason.
    """

    name: str
    kind: Literal["drive", "dataset"]
    source: str
    fingerprint: str
    width: int
    height: int
    start_us: int = 0
    end_us: int = 0
    stage: Literal["started", "stored", "done"] = "started"
    details: dict[str, Any] = field(default_factory=dict, compare=False)
    id: int | None = None

    @property
    def sensor_wh(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def group_us(self) -> int:
        """Length of the blocks of time that splits and folds never divide. Short drives have shorter ones."""
        whole_seconds = (self.end_us - self.start_us) // _GROUPS_WANTED // 1_000_000 * 1_000_000
        return min(max(whole_seconds, _SHORTEST_GROUP_US), _LONGEST_GROUP_US)

    def whole_windows(self, protocol: Protocol) -> range:
        """The instants whose windows lie wholly within the recording."""
        first_us = self.start_us - protocol.start_us(0)
        return range(first_us, self.end_us - protocol.start_us(0) - protocol.window_us + 1)

    def repeats(self, box_us: int, protocol: Protocol) -> bool:
        """Whether the window of an instant holds events that an earlier recording of the project has too."""
        start_us, stretches = protocol.start_us(box_us), self.details.get("repeats_us", {}).values()
        return any(first < start_us + protocol.window_us and start_us < end for first, end in stretches)

    def group_at(self, t_us: int) -> str:
        return f"{self.name}/{t_us // self.group_us - self.start_us // self.group_us}"


@dataclass(frozen=True, slots=True)
class Sample:
    """A crop box `xyxy`, a window from `start_us` and a label, with hints that order the review.

    `track` counts within the recording, and is None for a background that is no detected object. `score` is the
    track's pooled score and `score_spread` its standard deviation. `stale` is the share of the box whose gray level
    is missing or old, `hot_share` the share of the events that come from its busiest few pixels, and `vehicle_gap`
    a background's distance in pixels to the nearest vehicle. An imported sample has its `position`, `split` and
    `path` in the dataset instead of hints.
    """

    sample_id: str
    recording: str
    label: str
    group: str
    track: int | None
    box_us: int
    start_us: int
    events: int
    xyxy: CropBox
    score: float | None = None
    score_spread: float | None = None
    stale: float | None = None
    hot_share: float | None = None
    vehicle_gap: float | None = None
    position: int | None = None
    split: str | None = None
    path: str | None = None

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.xyxy[2] - self.xyxy[0], self.xyxy[3] - self.xyxy[1]


@dataclass(frozen=True, slots=True)
class ObjectBox:
    """Where a vehicle is, whatever its size.

    `name` is the detector's word and `label` its class, None for what belongs to no class, such as a bus. One that
    is not `sure` gives no sample, but backgrounds avoid it.
    """

    box_us: int
    track: int
    name: str
    label: str | None
    sure: bool
    score: float
    xyxy: tuple[float, float, float, float]


def sample_id(*origin: object) -> str:
    """An id that depends only on where a sample came from. The letter keeps spreadsheets from reading a number."""
    return "s" + sha256("\0".join(map(str, origin)).encode()).hexdigest()[:16]
