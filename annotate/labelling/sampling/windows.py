"""Counting the events of a stretch of a recording, window by window and box by box."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.project import Project, Recording, Sample, sample_id
from annotate.project.pieces import PIECE_US
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.events import Events, time_slice
from ncars_tools.protocol import CropBox

_HOT_PIXELS = 5


@dataclass(frozen=True)
class Windows:
    """The windows centred within one piece. For those at `instants`, `sums` holds the summed-area table of counts."""

    project: Project
    recording: Recording
    number: int
    events: Events
    instants: NDArray[np.int64]
    sums: NDArray[np.int32]

    @classmethod
    def read(cls, project: Project, recording: Recording, instants: NDArray[np.int64], number: int) -> "Windows":
        protocol = recording.settings.protocol
        first_us = protocol.start_us(number * PIECE_US)
        events = project.events(recording, first_us, first_us + PIECE_US + protocol.window_us)
        instants = instants[slice(*np.searchsorted(instants, [number * PIECE_US, (number + 1) * PIECE_US]))]
        # Boxes from a file can come much faster than frames do.
        instants = instants[np.unique(instants // FRAME_PERIOD_US, return_index=True)[1]]
        sums = np.zeros((len(instants), recording.height + 1, recording.width + 1), np.int32)
        windows = cls(project, recording, number, events, instants, sums)
        project.frame_pieces(recording).frames(number)  # read ahead on this thread, for `_stale_share`
        for table, box_us in zip(sums, instants.tolist(), strict=True):
            _summed_counts(windows._window(box_us), table)
        return windows

    def counts(self, box_us: int, xyxy: CropBox) -> NDArray[np.int32]:
        """Events per pixel of a box, in the window centred on `box_us`."""
        x0, y0, x1, y1 = xyxy
        place = np.searchsorted(self.instants, box_us)
        if place < len(self.instants) and self.instants[place] == box_us:
            table = self.sums[place]
        else:
            table = _summed_counts(self._window(box_us), np.zeros(self.sums.shape[1:], np.int32))
        return np.diff(np.diff(table[y0 : y1 + 1, x0 : x1 + 1], axis=0), axis=1)

    def sample(self, label: str, box_us: int, xyxy: CropBox, track: int | None = None, **hints: float | None) -> Sample:
        """The sample of a crop box, with the hints that its events and gray pixels give."""
        counts = np.sort(self.counts(box_us, xyxy), axis=None)
        events = int(counts.sum())
        hints |= {"hot_share": counts[-_HOT_PIXELS:].sum() / max(events, 1), "stale": self._stale_share(box_us, xyxy)}
        name, protocol = self.recording.name, self.recording.settings.protocol
        window_us = protocol.start_us(box_us), protocol.start_us(box_us) + protocol.window_us
        place = (name, label, self.recording.group_at(box_us), track, box_us, *window_us, events, xyxy)
        rounded = {key: None if value is None else round(float(value), 3) for key, value in hints.items()}
        return Sample(sample_id(name, *window_us, *xyxy, events), *place, **rounded)  # type: ignore[arg-type]

    def _window(self, box_us: int) -> Events:
        protocol = self.recording.settings.protocol
        return time_slice(self.events, protocol.start_us(box_us), protocol.start_us(box_us) + protocol.window_us)

    def _stale_share(self, box_us: int, xyxy: CropBox) -> float | None:
        frame = self.project.frame_pieces(self.recording).nearest(box_us)
        if frame is None:
            return None
        x0, y0, x1, y1 = (
            int(edge) for edge in np.multiply(xyxy, frame.stale.shape[::-1] * 2) / (self.recording.sensor_wh * 2)
        )
        return cv2.mean(frame.stale[y0 : y1 + 1, x0 : x1 + 1])[0] / 255


@njit(cache=True, nogil=True)
def _summed_counts(events: Events, table: NDArray[np.int32]) -> NDArray[np.int32]:
    for event in events:
        table[np.uint16(event["y"] + 1), np.uint16(event["x"] + 1)] += 1
    for y in range(1, table.shape[0]):
        above, row, total = table[y - 1], table[y], np.int32(0)
        for x in range(len(row)):
            total += row[x]
            row[x] = above[x] + total
    return table
