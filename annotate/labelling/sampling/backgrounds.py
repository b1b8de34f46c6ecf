"""Choosing backgrounds that trivial statistics cannot tell from the cars.

Each sample of a class, called a car here, asks for one background of exactly its size. The place is the one, clear of
every vehicle, that comes closest to it in events, active pixels, polarity balance, timing and image row. A car that
finds none nearby asks again in the next piece, and for less.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from annotate.labelling.sampling.placing import Search, best_place
from annotate.labelling.sampling.windows import Statistics, Windows
from annotate.labelling.thresholds import Matching
from annotate.project import Recording, Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Objects, Role, Scene
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import Boxes, as_boxes
from ncars_tools.protocol import BACKGROUND, CropBox

_CLOSE_ENOUGH = 1.5  # a place this cheap ends the search


@dataclass(frozen=True)
class Request:
    """The background that one car asks for. `row` is the car's top as a share of the sensor's height."""

    size_wh: tuple[int, int]
    row: float
    statistics: Statistics
    min_events: int
    car: Sample | None = None
    most_cost: float = Matching.first_cost

    @classmethod
    def of(cls, car: Sample, windows: Windows) -> "Request":
        recording, statistics = windows.recording, windows.at(car.box_us).statistics(car.xyxy)
        min_events = recording.settings.protocol_of(car.label).min_events
        return cls(car.size_wh, car.xyxy[1] / recording.height, statistics, min_events, car)

    def to_json(self) -> list[float]:
        return [*self.size_wh, self.min_events, *(round(value, 3) for value in (self.row, *self.statistics))]

    @classmethod
    def from_json(cls, values: Sequence[float]) -> "Request":
        width, height, min_events, row, *statistics = values
        return cls((int(width), int(height)), row, Statistics(*map(float, statistics)), int(min_events))


class Match(NamedTuple):
    """A background, and the factor by which it and its car differ in events or in active pixels, whichever is more."""

    request: Request
    background: Sample
    mismatch: float

    @property
    def is_poor(self) -> bool:
        return self.mismatch > Matching.poor_ratio


def without_leak(matches: list[Match]) -> list[Match]:
    """Leave out the worst matches where so many cars are busier than any background that the counts tell the label.

    A few are kept in any case. Where most are poor all are, since the recording would otherwise lose its cars.
    """
    good = sum(not match.is_poor for match in matches)
    if good < len(matches) / 2:
        return matches
    allowed = max(int(Matching.poor_share * good), Matching.poor_floor)
    return sorted(matches, key=lambda match: match.mismatch)[: good + allowed]


class Backgrounds:
    """Cuts backgrounds from one recording, a piece at a time. New ones are no near-copies of those `taken` already."""

    def __init__(self, scene: Scene, recording: Recording, taken: Iterable[Sample] = ()) -> None:
        self.scene, self.recording, self.settings = scene, recording, recording.settings
        self.waiting: deque[Request] = deque()
        self._random = np.random.default_rng(self.settings.sampling.seed)
        self._taken: defaultdict[int, list[tuple[int, CropBox]]] = defaultdict(list)
        self._asked = self._on_objects = 0
        for sample in taken:
            self._taken[sample.box_us // PIECE_US].append((sample.box_us, sample.xyxy))

    def take(self, windows: Windows, moving: dict[int, Boxes], requests: Iterable[Request]) -> Iterator[Match]:
        """Serve `requests` and those still waiting from one piece, clear of its `moving` things."""
        asking = list(requests)
        self._asked += len(asking)
        asking += [self.waiting.popleft() for _ in range(min(len(self.waiting), Matching.retries_per_piece))]
        if not asking:
            return
        self._windows, self._blocked = windows, {t_us: self._vehicles(t_us, moving) for t_us in windows.by_instant}
        self._copies = {t_us: self._taken_near(t_us) for t_us in windows.by_instant}
        yield from self._on_other_objects(asking)
        # The busiest first: they have the fewest places to choose from.
        for request in sorted(asking, key=lambda each: -each.statistics.events / np.prod(each.size_wh)):
            instants = self._random.permutation(list(windows.by_instant)).tolist()
            if match := self._match(request, instants, (0, 0, *self.recording.sensor_wh), request.most_cost):
                yield match
            else:
                self.waiting.append(replace(request, most_cost=min(request.most_cost * 2, 1e12)))

    def _on_other_objects(self, asking: list[Request]) -> Iterator[Match]:
        """Serve some requests with crops about people, signs and lights. They too have a car's size."""
        start_us = self._windows.number * PIECE_US
        objects = self.scene.between(start_us, start_us + PIECE_US - 1)
        others = objects[(objects["role"] == Role.OTHER) & np.isin(objects["t_us"], list(self._blocked))]
        for other in others[self._random.permutation(len(others))[: Matching.retries_per_piece]]:
            if not asking or self._on_objects >= Matching.on_object_share * self._asked:
                return
            x0, y0, x1, y1 = other["xyxy"].tolist()
            fills = np.divide((x1 - x0, y1 - y0), [request.size_wh for request in asking]).max(axis=1)
            best = int(np.argmin(np.abs(fills - 0.8)))
            if Matching.on_object_fills <= fills[best] <= 1 / Matching.on_object_fills:
                width, height = asking[best].size_wh
                (left, right), (top, bottom) = sorted((int(x0), int(x1) - width)), sorted((int(y0), int(y1) - height))
                place = ([int(other["t_us"])], (left, top, right, bottom), Matching.on_object_cost)
                if match := self._match(asking[best], *place, score=other["score"]):
                    self._on_objects += 1
                    del asking[best]
                    yield match

    def _match(
        self, request: Request, instants: list[int], corners: CropBox, most_cost: float, score: float | None = None
    ) -> Match | None:
        """The best place whose top left corner lies within `corners`, ends included."""
        if not instants:
            return None
        search, (width, height) = self._search(request, corners), request.size_wh
        if score is not None:  # a person or a sign stands where it stands
            search.row_costs[:] = 0
        best = None
        for box_us in instants:
            window = self._windows.by_instant[box_us]
            clear_of = self._blocked[box_us], self._copies[box_us]
            cost, x, y = best_place(search, window.sums, window.cell, window.noise, *clear_of, most_cost)
            # The search works on whole cells, and cannot tell bare noise.
            if x >= 0 and window.real_events(xyxy := (x, y, x + width, y + height)) >= request.min_events:
                if window.is_seen(xyxy):
                    best, most_cost = (window, xyxy), cost
                if most_cost < _CLOSE_ENOUGH:
                    break
        if best is None:
            return None
        window, xyxy = best
        self._taken[self._windows.number].append((window.box_us, xyxy))
        for t_us in self._copies:
            if abs(t_us - window.box_us) < self.settings.step_us:
                self._copies[t_us] = np.vstack([self._copies[t_us], xyxy])
        gap = _gap_to_vehicles(xyxy, self.scene.tracked_at(window.box_us))
        ratios = np.divide(window.statistics(xyxy)[:2], request.statistics[:2])
        sample = self._windows.sample(BACKGROUND, window.box_us, xyxy, score=score, vehicle_gap=gap)
        return Match(request, sample, float(np.exp(np.abs(np.log(ratios)).max())))

    def _search(self, request: Request, corners: CropBox) -> Search:
        cell = next(iter(self._windows.by_instant.values())).cell
        columns, rows = (
            np.arange(
                -(-max(corners[axis], 0) // cell), min(corners[axis + 2], side - request.size_wh[axis]) // cell + 1
            )
            for axis, side in enumerate(self.recording.sensor_wh)
        )
        rows_off = np.abs(rows * cell / self.recording.height - request.row)
        row_costs = Matching.row_cost * rows_off / (rows_off + Matching.half_row)
        order = np.argsort(row_costs, kind="stable")
        wanted = tuple(request.statistics), Matching.tolerances, float(request.min_events)
        return Search(*request.size_wh, *wanted, columns, rows[order], row_costs[order])  # type: ignore[arg-type]

    def _vehicles(self, box_us: int, moving: dict[int, Boxes]) -> Boxes:
        """The boxes to keep clear of. Vehicles move during a window, so those of the frames around it count too."""
        reach_us = max(self.settings.protocol.window_us // 2, FRAME_PERIOD_US)
        near = self.scene.between(box_us - reach_us, box_us + reach_us)
        boxes = np.vstack([near["xyxy"][near["role"] != Role.OTHER], moving.get(box_us, as_boxes([]))])
        clearance = np.array([-1, -1, 1, 1]) * round(Matching.clearance * self.recording.width)
        return np.vstack([boxes + clearance, as_boxes(self.settings.sampling.masks)])

    def _taken_near(self, box_us: int) -> Boxes:
        near = (each for number in range(-1, 2) for each in self._taken[box_us // PIECE_US + number])
        return as_boxes([xyxy for t_us, xyxy in near if abs(t_us - box_us) < self.settings.step_us])


def _gap_to_vehicles(xyxy: CropBox, vehicles: Objects) -> float | None:
    gaps = np.maximum(vehicles["xyxy"][:, :2] - xyxy[2:], xyxy[:2] - vehicles["xyxy"][:, 2:]).max(axis=1)
    return float(gaps.min()) if len(gaps) else None
