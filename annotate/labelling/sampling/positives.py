"""Choosing the samples of the classes: which of a track's windows to take, and with what crop box."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate.labelling.sampling.windows import Windows
from annotate.labelling.thresholds import Crops
from annotate.project import Recording, Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Objects, Role, Scene
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import areas, intersections, sizes
from ncars_tools.protocol import CropBox, Rule, RuleError

_CLOCK_JITTER_US = 1_000  # boxes at 30 or 60 a second fall just short of a multiple of 100 ms
_WORDS_FOR_VANS = ("truck", "bus")  # of a detector that has no word for a van, as none trained on COCO has


class Positives:
    """Walks through a scene in the order of time, and counts by class the object boxes that give no sample."""

    def __init__(self, scene: Scene, recording: Recording, tracks: Collection[int] | None = None) -> None:
        self.scene, self.recording, self.settings = scene, recording, recording.settings
        self.dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._dropped_sizes: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._unclassed: Counter[str] = Counter()
        self._maybe_vans: set[int] = set()
        self._label_of = cache(self.settings.label_of)
        objects = scene.objects[scene.objects["role"] <= Role.DOUBTFUL]
        self._objects = objects = objects if tracks is None else objects[np.isin(objects["track"], list(tracks))]
        self._times = np.ascontiguousarray(objects["t_us"])
        self._in_frame = share_in_frame(objects, recording.sensor_wh)
        order = np.argsort(objects["score"])
        self._best_score = dict(zip(objects["track"][order].tolist(), objects["score"][order].tolist(), strict=True))
        self._taken: Counter[int] = Counter()
        self._next_us: dict[int, int] = {}
        self._step_us = self._steps()

    def take(self, windows: Windows) -> Iterator[Sample]:
        """The samples of one piece."""
        first, last = np.searchsorted(self._times, [windows.number * PIECE_US, (windows.number + 1) * PIECE_US])
        rows, taken = self._objects[first:last], set[tuple[int, CropBox]]()
        for row, in_frame in zip(rows, self._in_frame[first:last].tolist(), strict=True):
            box_us, track, xyxy = int(row["t_us"]), int(row["track"]), row["xyxy"].tolist()
            label = self._label_of(row["name"])
            try:
                exact = self.settings.protocol_of(label).fit(xyxy, self.recording.sensor_wh)
                if label is None:
                    self._unclassed[row["name"]] += int(row["role"] == Role.SURE)
                    if row["role"] == Role.SURE and self.settings.usual_word(row["name"]) in _WORDS_FOR_VANS:
                        self._maybe_vans.add(track)
                    continue
                self._check(row, label, in_frame)
                crop = self._crop(windows, label, box_us, xyxy, exact)
                if (box_us, crop) in taken:
                    raise RuleError(Rule.NEAR_COPY)
            except RuleError as error:
                # Most doubtful boxes are specks on the horizon, and no limit is to blame for them.
                if label and (row["role"] == Role.SURE or error.rule == Rule.TOO_UNCERTAIN):
                    self.dropped[label][error.rule] += 1
                    total = self._dropped_sizes[label, error.rule]
                    total[:] = total[0] + xyxy[2] - xyxy[0], total[1] + xyxy[3] - xyxy[1]
                continue
            taken.add((box_us, crop))
            self._taken[track] += 1
            self._next_us[track] = box_us + self._step_us.get(track, self.settings.step_us) - _CLOCK_JITTER_US
            measures = {"score": row["score"], "score_spread": row["score_spread"], "misfit": row["misfit"] or None}
            yield windows.sample(label, box_us, crop, track, **measures)

    def details(self) -> dict[str, Any]:
        """What the summary needs: by class and rule the count and the mean size, by word the boxes of no class, and
        how many objects were lost that may be vans."""
        mean_sizes: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        for (label, rule), total in self._dropped_sizes.items():
            mean_sizes[label][rule] = [round(side / self.dropped[label][rule]) for side in total]
        dropped = {label: dict((+counts).most_common()) for label, counts in self.dropped.items()}
        details = {"dropped_by_class": dropped, "dropped_sizes": dict(mean_sizes), "unclassed": dict(+self._unclassed)}
        knows_vans = not self.recording.run.detector or (self._objects["name"] == "van").any()
        return details | {"maybe_vans": 0 if knows_vans else len(self._maybe_vans)}

    def _check(self, row: np.void, label: str, in_frame: float) -> None:
        """Refuse a box for any reason that does not need its events."""
        box_us, track, protocol = int(row["t_us"]), int(row["track"]), self.settings.protocol
        detector = self.recording.run.detector
        sure_score = self.settings.sure_score_of(label, detector.get("sure_score", 0)) if detector else 0
        if row["role"] != Role.SURE or self._best_score[track] < sure_score:
            raise RuleError(Rule.TOO_UNCERTAIN)
        if box_us not in self.recording.whole_windows(protocol):
            raise RuleError(Rule.WINDOW_CUT_SHORT)
        if self.recording.repeats(box_us, protocol):
            raise RuleError(Rule.REPEATED)
        if box_us < self._next_us.get(track, box_us):
            raise RuleError(Rule.NEAR_COPY)
        if not self.settings.sampling.dense and self._taken[track] >= self.settings.sampling.max_per_track:
            raise RuleError(Rule.TRACK_HAS_ENOUGH)
        if in_frame < Crops.least_in_frame:
            raise RuleError(Rule.OUT_OF_FRAME)
        most_covered = Crops.most_covered
        if detector:
            most_covered = Crops.most_covered_sure if row["score"] >= sure_score else Crops.most_covered_unsure
        if share_covered(row, self.scene.between(box_us, box_us)) > most_covered:
            raise RuleError(Rule.HIDDEN)

    def _crop(self, windows: Windows, label: str, box_us: int, xyxy: list[float], exact: CropBox) -> CropBox:
        protocol, masks, window = self.settings.protocol_of(label), self.settings.sampling.masks, windows.at(box_us)
        margin = Crops.margin if self.recording.run.detector else 0
        # A box that is a few events short gets the same allowance as one that is a few pixels short.
        for growth in (margin, margin + protocol.near_miss):
            crop, across, down = exact, (xyxy[2] - xyxy[0]) * growth / 2, (xyxy[3] - xyxy[1]) * growth / 2
            with suppress(RuleError):
                grown = xyxy[0] - across, xyxy[1] - down, xyxy[2] + across, xyxy[3] + down
                crop = protocol.fit(grown, self.recording.sensor_wh)
            crop = crop if window.is_seen(crop) else exact
            if not window.is_seen(crop):
                raise RuleError(Rule.UNSEEN)
            if masks and intersections(crop, masks).any():
                raise RuleError(Rule.MASKED)
            if window.real_events(crop) >= protocol.min_events:
                return crop
        raise RuleError(Rule.TOO_FEW_EVENTS)

    def _steps(self) -> dict[int, int]:
        """A longer step for each track that would reach its cap early, so that its samples span all of it."""
        if self.settings.sampling.dense:
            return {}
        objects, wh = self._objects, sizes(self._objects["xyxy"])
        usable = np.zeros(len(objects), bool)
        for name in set(objects["name"]):
            rules = self.settings.protocol_of(self._label_of(name))
            fits = (wh >= (rules.min_width, rules.min_height)) & (wh <= (rules.max_width, rules.max_height))
            usable |= (objects["name"] == name) & (objects["role"] == Role.SURE) & fits.all(axis=1)
        tracks, times = objects["track"][usable], objects["t_us"][usable]
        numbers, first = np.unique(tracks, return_index=True)
        spans_us = times[::-1][np.unique(tracks[::-1], return_index=True)[1]] - times[first]
        steps_us = (spans_us // self.settings.sampling.max_per_track // FRAME_PERIOD_US + 1) * FRAME_PERIOD_US
        return dict(zip(numbers.tolist(), np.maximum(steps_us, self.settings.step_us).tolist(), strict=True))


def share_covered(row: np.void, others: Objects) -> float:
    """How much of an object's box lies behind that of one sure object which stands lower in the picture."""
    _, top, _, bottom = row["xyxy"].tolist()
    nearer = (others["role"] == Role.SURE) & (others["xyxy"][:, 3] > bottom + Crops.nearer * (bottom - top))
    return float(intersections(row["xyxy"], others["xyxy"][nearer]).max(initial=0) / areas(row["xyxy"])[0])


def share_in_frame(objects: Objects, sensor_wh: tuple[int, int]) -> NDArray[np.float64]:
    """How much of each time-sorted object is on the sensor.

    A box at the border is compared with the nearest one of its track that is clear of it, or where there is none, with
    the usual shape of things of its name.
    """
    order = np.argsort(objects["track"], kind="stable")
    xyxy, tracks, names = objects["xyxy"][order], objects["track"][order], objects["name"][order]
    border = Crops.border * sensor_wh[0]
    cut_x, cut_y = ((xyxy[:, :2] < border) | (xyxy[:, 2:] > np.subtract(sensor_wh, border))).T
    width, height = np.maximum(sizes(xyxy), 1).T
    clear, places, ratio = ~cut_x & ~cut_y, np.arange(len(order)), width / height
    before = np.maximum.accumulate(np.where(clear, places, 0))
    after = np.minimum.accumulate(np.where(clear, places, len(order) - 1)[::-1])[::-1]
    has_before, has_after = (clear[each] & (tracks[each] == tracks) for each in (before, after))
    nearest = np.where(has_before & (~has_after | (places - before <= after - places)), before, after)
    known, whole_ratio = has_before | has_after, ratio[nearest]
    for name in set(names[~known]):
        usual = ratio[clear & (names == name)]
        whole_ratio[~known & (names == name)] = np.median(usual) if len(usual) else 1
    share = np.where(cut_x == cut_y, 1, np.where(cut_x, ratio / whole_ratio, whole_ratio / ratio))
    # Things grow as they near the border, so the loss of area understates what is cut off, but it holds in corners too.
    share = np.minimum(share, np.where(known, np.minimum(width * height / (width * height)[nearest], 1), 1))
    return share[np.argsort(order)]
