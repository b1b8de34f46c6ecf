"""Choosing the samples of the classes: which of a track's windows to take, and with what crop box."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from annotate.labelling.sampling.windows import Windows
from annotate.project import Recording, Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Role, Scene
from annotate.settings import FRAME_PERIOD_US, Settings
from ncars_tools.boxes import intersections, sizes
from ncars_tools.protocol import CropBox

_CLOCK_JITTER_US = 1_000  # boxes at 30 or 60 a second fall just short of a multiple of 100 ms


class Positives:
    """Walks through a scene in the order of time. `dropped` counts the object boxes that gave no sample, by reason.

    `margin` is the share by which a box is widened, so that an object moving in its window stays inside.
    """

    def __init__(self, scene: Scene, recording: Recording, settings: Settings, margin: float) -> None:
        self.scene, self.recording, self.settings, self.margin = scene, recording, settings, margin
        self.dropped: Counter[str] = Counter()
        self._taken: Counter[int] = Counter()
        self._next_us: dict[int, int] = {}
        self._step_us = self._steps()

    def take(self, windows: Windows) -> Iterator[Sample]:
        """The samples of one piece."""
        objects = self.scene.between(windows.number * PIECE_US, (windows.number + 1) * PIECE_US - 1)
        # Most doubtful boxes are specks on the horizon. Counted as uncertain, they would invite a lower threshold.
        protocol = self.settings.protocol
        doubtful = sizes(objects["xyxy"][objects["role"] == Role.DOUBTFUL])
        large = int((doubtful >= (protocol.min_width, protocol.min_height)).all(axis=1).sum())
        self.dropped.update({"too uncertain": large, "too small": len(doubtful) - large})
        taken: set[tuple[int, CropBox]] = set()
        for box_us, xyxy, name, _, track, score, spread in objects[objects["role"] == Role.SURE].tolist():
            label = self.settings.label_of(name)
            crop = self._crop(windows, label, box_us, xyxy, track) if label else "in no class"
            if isinstance(crop, str) or (box_us, crop) in taken:
                self.dropped[crop if isinstance(crop, str) else "near-copy"] += 1
            elif label:
                taken.add((box_us, crop))
                self._taken[track] += 1
                self._next_us[track] = box_us + self._step_us.get(track, self.settings.step_us) - _CLOCK_JITTER_US
                yield windows.sample(label, box_us, crop, track, score=score, score_spread=spread)

    def _crop(self, windows: Windows, label: str, box_us: int, xyxy: np.ndarray, track: int) -> CropBox | str:
        protocol, sampling = self.settings.protocol_of(label), self.settings.sampling
        exact = protocol.fit(xyxy.tolist(), self.recording.sensor_wh)
        if isinstance(exact, str):
            return exact
        if box_us not in self.recording.whole_windows(protocol):
            return "window cut short"
        if self.recording.repeats(box_us, protocol):
            return "in another recording too"
        if box_us < self._next_us.get(track, box_us):
            return "near-copy"
        if not sampling.dense and self._taken[track] >= sampling.max_per_track:
            return "track has enough"
        # A box that is a few events short gets the same allowance as one that is a few pixels short.
        for growth in (self.margin, self.margin + protocol.near_miss):
            centre, half = (xyxy[:2] + xyxy[2:]) / 2, (xyxy[2:] - xyxy[:2]) / 2 * (1 + growth)
            crop = protocol.fit([*(centre - half).tolist(), *(centre + half).tolist()], self.recording.sensor_wh)
            crop = exact if isinstance(crop, str) or not growth else crop
            if sampling.masks and intersections(crop, sampling.masks).any():
                return "masked"
            if windows.counts(box_us, crop).sum() >= protocol.min_events:
                return crop
        return "too few events"

    def _steps(self) -> dict[int, int]:
        """A longer step for each track that would reach its cap early, so that its samples span all of it."""
        if self.settings.sampling.dense:
            return {}
        protocol, objects = self.settings.protocol, self.scene.objects
        wh = sizes(objects["xyxy"])
        fits = (wh >= (protocol.min_width, protocol.min_height)) & (wh <= (protocol.max_width, protocol.max_height))
        usable = (objects["role"] == Role.SURE) & fits.all(axis=1)
        tracks, times = objects["track"][usable], objects["t_us"][usable]
        numbers, first = np.unique(tracks, return_index=True)
        spans_us = times[::-1][np.unique(tracks[::-1], return_index=True)[1]] - times[first]
        steps_us = (
            spans_us // self.settings.sampling.max_per_track // FRAME_PERIOD_US * FRAME_PERIOD_US + FRAME_PERIOD_US
        )
        return dict(zip(numbers.tolist(), np.maximum(steps_us, self.settings.step_us).tolist(), strict=True))
