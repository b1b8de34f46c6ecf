"""Choosing backgrounds that cannot be told from the cars by size, image row or number of events.

Each car is owed one background of exactly its size. The place is the one, clear of every vehicle, that comes closest
to its row and its event count. A car that finds none nearby asks again in the next piece, and for less.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate.labelling.sampling.placing import best_place
from annotate.labelling.sampling.windows import Windows
from annotate.project import Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Objects, Role, Scene
from annotate.settings import FRAME_PERIOD_US, Settings
from ncars_tools.boxes import Boxes, as_boxes
from ncars_tools.protocol import BACKGROUND, CropBox

_ROWS_OFF = 0.03  # a place this share of the sensor's height from its car's row costs 1
_FIRST_TOLERANCE = 12.0
_OBJECT_TOLERANCE = 25.0
_RETRIES_PER_PIECE = 64
_OBJECT_SHARE = 0.25
_OBJECT_FILLS = 0.3  # of the crop's width or height, or it would be lost in it
_MATCHED_RATIO = 1.25
_UNMATCHED_SHARE = 0.08
_UNMATCHED_FLOOR = 20  # a short clip of one car keeps its samples
_CLEARANCE = 2
_GRID_STEP = 3


class Pair(NamedTuple):
    car: Sample
    background: Sample | None

    @property
    def mismatch(self) -> float:
        """The larger event count over the smaller."""
        if self.background is None:
            return np.inf
        return max(self.car.events, self.background.events) / min(self.car.events, self.background.events)


def without_leak(pairs: list[Pair]) -> list[Pair]:
    """Leave out the worst matches where so many cars are busier than any background that the count tells the label.

    A few are kept in any case: they can raise a guess from the count by at most half their share.
    """
    ranked = sorted(pairs, key=lambda pair: pair.mismatch)
    matched = sum(pair.mismatch <= _MATCHED_RATIO for pair in ranked)
    return ranked[: matched + max(int(_UNMATCHED_SHARE * matched), _UNMATCHED_FLOOR)]


@dataclass
class _Debt:
    car: Sample
    tolerance: float = _FIRST_TOLERANCE


@dataclass(frozen=True)
class _Ground:
    """One piece: for each instant, the boxes to keep clear of are `blocked[starts[i] : starts[i + 1]]`."""

    windows: Windows
    blocked: Boxes
    starts: NDArray[np.int64]


class Backgrounds:
    def __init__(self, scene: Scene, settings: Settings) -> None:
        self.scene, self.settings = scene, settings
        self.owed: deque[_Debt] = deque()
        self._random = np.random.default_rng(settings.sampling.seed)
        self._taken: defaultdict[int, list[tuple[int, ...]]] = defaultdict(list)
        self._cars = self._on_objects = 0

    def take(self, windows: Windows, cars: Iterable[Sample]) -> Iterator[Pair]:
        """Find backgrounds in one piece, for its own `cars` and for those still waiting."""
        debts = [_Debt(car) for car in cars]
        self._cars += len(debts)
        debts += [self.owed.popleft() for _ in range(min(len(self.owed), _RETRIES_PER_PIECE))]
        if not debts:
            return
        ground = self._ground(windows)
        yield from self._on_other_objects(ground, debts)
        for debt in debts:
            row, rows_off = debt.car.xyxy[1], _ROWS_OFF * windows.recording.height
            reach = int(min(rows_off * debt.tolerance, windows.recording.height))
            corners = (0, row - reach, windows.recording.width, row + reach)
            if place := self._place(ground, debt.car, range(len(windows.instants)), corners, rows_off, debt.tolerance):
                yield Pair(debt.car, self._sample(ground, *place))
            else:
                self.owed.append(_Debt(debt.car, min(debt.tolerance * 2, 1e9)))

    def _on_other_objects(self, ground: _Ground, debts: list[_Debt]) -> Iterator[Pair]:
        """Pay some debts with crops about people, signs and lights. They too have a car's size."""
        instants = ground.windows.instants
        objects = self.scene.between(ground.windows.number * PIECE_US, (ground.windows.number + 1) * PIECE_US - 1)
        others = objects[(objects["role"] == Role.OTHER) & np.isin(objects["t_us"], instants)]
        for other in others[self._random.permutation(len(others))[:_RETRIES_PER_PIECE]]:
            if not debts or self._on_objects >= _OBJECT_SHARE * self._cars:
                return
            x0, y0, x1, y1 = other["xyxy"].tolist()
            fills = np.divide((x1 - x0, y1 - y0), [debt.car.size_wh for debt in debts]).max(axis=1)
            best = int(np.argmin(np.abs(fills - 0.8)))
            if not _OBJECT_FILLS <= fills[best] <= 1 / _OBJECT_FILLS:
                continue
            (width, height), frame = debts[best].car.size_wh, int(np.searchsorted(instants, other["t_us"]))
            (left, right), (top, bottom) = sorted((int(x0), int(x1) - width)), sorted((int(y0), int(y1) - height))
            corners = (left, top, right, bottom)
            if place := self._place(
                ground, debts[best].car, range(frame, frame + 1), corners, np.inf, _OBJECT_TOLERANCE
            ):
                self._on_objects += 1
                yield Pair(debts.pop(best).car, self._sample(ground, *place, score=other["score"]))

    def _ground(self, windows: Windows) -> _Ground:
        # Vehicles move during a window, so their boxes of the frames before and after count too.
        reach_us = max(self.settings.protocol.window_us // 2, FRAME_PERIOD_US)
        masks, blocked = as_boxes(self.settings.sampling.masks), [as_boxes([])]
        for box_us in windows.instants.tolist():
            near = self.scene.between(box_us - reach_us, box_us + reach_us)
            vehicles = near["xyxy"][near["role"] != Role.OTHER] + np.array([-1, -1, 1, 1]) * _CLEARANCE
            blocked.append(np.vstack([vehicles, masks]))
        return _Ground(windows, np.vstack(blocked), np.cumsum([len(boxes) for boxes in blocked]))

    def _place(
        self, ground: _Ground, car: Sample, frames: range, corners: CropBox, rows_off: float, tolerance: float
    ) -> tuple[int, CropBox] | None:
        """The best place whose top left corner lies within `corners`, ends included."""
        windows, (width, height) = ground.windows, car.size_wh
        xs = np.arange(max(corners[0], 0), min(corners[2], windows.recording.width - width) + 1)
        ys = np.arange(max(corners[1], 0), min(corners[3], windows.recording.height - height) + 1)
        step = max(_GRID_STEP, windows.recording.width // 100)
        xs, ys = (each[self._random.integers(step) % max(len(each), 1) :: step].copy() for each in (xs, ys))
        nearby = [box for number in range(windows.number - 1, windows.number + 2) for box in self._taken[number]]
        frame, x, y = best_place(
            windows.sums,
            windows.instants,
            self._random.permutation(np.arange(frames.start, frames.stop)),
            xs,
            ys,
            np.abs(ys - car.xyxy[1]) / rows_off,
            (width, height, car.events, self.settings.protocol.min_events, self.settings.step_us),
            ground.blocked,
            ground.starts,
            np.array(nearby, np.int64).reshape(-1, 5),
            tolerance,
        )
        return None if frame < 0 else (int(windows.instants[frame]), (x, y, x + width, y + height))

    def _sample(self, ground: _Ground, box_us: int, xyxy: CropBox, score: float | None = None) -> Sample:
        self._taken[ground.windows.number].append((*xyxy, box_us))
        gap = _gap_to_vehicles(xyxy, self.scene.between(box_us, box_us))
        return ground.windows.sample(BACKGROUND, box_us, xyxy, score=score, vehicle_gap=gap)


def _gap_to_vehicles(xyxy: CropBox, objects: Objects) -> float | None:
    vehicles = objects["xyxy"][objects["role"] <= Role.DOUBTFUL]
    gaps = np.maximum(vehicles[:, :2] - xyxy[2:], xyxy[:2] - vehicles[:, 2:]).max(axis=1)
    return float(gaps.min()) if len(gaps) else None
