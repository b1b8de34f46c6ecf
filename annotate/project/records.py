"""The records that a project holds."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from annotate.settings import Settings
from ncars_tools.protocol import CropBox, Protocol

_LONGEST_GROUP_US = 30_000_000
_SHORTEST_GROUP_US = 1_000_000
_GROUPS_WANTED = 8


@dataclass(frozen=True)
class Run:
    """How a recording was labelled. A run is never changed: a later one supersedes it.

    Attributes:
        settings: The settings as they apply to this recording.
        reading: What was asked when the file was read, such as `range_us`.
        events_folder, frames_folder: Where the project keeps the recording's events and its frames, if it has any.
        frame_source: What `FrameSource.describe` said of the frames.
        boxes: For boxes that came with the recording, their `digest`, their `folder` in the project and the `name` of
            their file. Otherwise None.
        detector: Otherwise the detector's `name`, `sha256`, `revision` and `sure_score`.
        detections: The key under which the project keeps that detector's answers.
        id: The run's number, once it is saved.
    """

    settings: Settings
    reading: dict[str, Any] = field(default_factory=dict, hash=False)
    events_folder: str = ""
    frames_folder: str | None = None
    frame_source: dict[str, Any] | None = field(default=None, hash=False)
    boxes: dict[str, str] | None = field(default=None, hash=False)
    detector: dict[str, Any] | None = field(default=None, hash=False)
    detections: str | None = None
    id: int | None = None

    @property
    def folders(self) -> set[str]:
        """Every folder of the project that this run reads."""
        return {each for each in (self.events_folder, self.frames_folder, self.boxes and self.boxes["folder"]) if each}


@dataclass(frozen=True)
class Recording:
    """A recording as one `run` saw it.

    `source` is the file that it was read from, and `fingerprint` a hash of that file. Its events span `start_us` to
    `end_us`. `details` holds what the run found, as JSON values, among them `dropped_by_class`.
    """

    name: str
    source: str
    fingerprint: str
    width: int
    height: int
    run: Run = field(hash=False)
    start_us: int = 0
    end_us: int = 0
    details: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def settings(self) -> Settings:
        return self.run.settings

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
        """Whether the window of an instant holds events that another recording of the project has too."""
        start_us, stretches = protocol.start_us(box_us), self.details.get("repeats_us", {}).values()
        return any(first < start_us + protocol.window_us and start_us < end for first, end in stretches)

    def group_at(self, t_us: int) -> str:
        return f"{self.name}/{t_us // self.group_us - self.start_us // self.group_us}"


@dataclass(frozen=True)
class ImportedDataset:
    """A dataset that was imported for review. The project keeps a copy of its events in `folder`."""

    name: str
    source: str
    fingerprint: str
    folder: str
    classes: tuple[str, ...]
    samples: int


@dataclass(frozen=True, slots=True)
class Sample:
    """A crop box `xyxy`, a window from `start_us` to before `end_us` and a label, with measures that order the review.

    `recording` names the recording or the imported dataset that it comes from. `events` counts all that it holds, as
    recorded. `track` is the number of its object within the recording, and None for a background that is no object.
    `score` is the object's pooled score and `score_spread` its standard deviation. `stale` is the share of the box
    whose gray level is missing or old, `hot_share` the share of the events that come from its busiest few pixels, and
    `vehicle_gap` a background's distance in pixels to the nearest vehicle. A background that stands in for one that
    another recording lacks is `matched_to` that recording. An imported sample has its `position`, `split` and `path`
    in the dataset instead. `misfit` says, from 0 to 1, how unlike the events a second camera's picture of it is.
    """

    sample_id: str
    recording: str
    label: str
    group: str
    track: int | None
    box_us: int
    start_us: int
    end_us: int
    events: int
    xyxy: CropBox
    score: float | None = None
    score_spread: float | None = None
    stale: float | None = None
    hot_share: float | None = None
    vehicle_gap: float | None = None
    misfit: float | None = None
    matched_to: str | None = None
    position: int | None = None
    split: str | None = None
    path: str | None = None

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.xyxy[2] - self.xyxy[0], self.xyxy[3] - self.xyxy[1]

    @property
    def imported(self) -> bool:
        return self.position is not None

    @property
    def crop(self) -> tuple[int, int, CropBox, int]:
        """What tells a sample's content from any other of its recording: its window, its box and its event count."""
        return self.start_us, self.end_us, self.xyxy, self.events


def sample_id(*origin: object) -> str:
    """An id that depends only on where a sample came from. The letter keeps spreadsheets from reading a number."""
    return "s" + sha256("\0".join(map(str, origin)).encode()).hexdigest()[:16]
