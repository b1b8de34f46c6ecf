"""Following a box that a person drew through a recording, forwards and backwards.

Each step takes what the box holds, at a fixed small size, and looks for it in the next picture at several scales
around the place that its last move predicts. So a step costs the same for a box of any size, on any sensor.
"""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotate.objects.tracks import make_track
from annotate.project import Project, Recording
from annotate.project.edits import TrackBoxes
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import as_boxes

Box = NDArray[np.float64]
Picture = NDArray[np.uint8]

REACH_US = 10_000_000

_PATCH = 24  # the side of what is looked for, in its own pixels
_SEARCH, _FIRST_SEARCH = 8, 20  # how far off it may be found, in those pixels; the first step has no move to go by
_RIM = 0.05 * np.array([-1, -1, 1, 1])  # an object's outline is its clearest part
_GROWTH_STEP = np.log(1.07)
_INERTIA = 0.4  # what it costs in likeness to be one side away from the predicted place
_GROWTH_MEMORY = 0.7
_LOST_BELOW = 0.3
_SMALLEST_SIDE = 6
_LEAVING_IN_VIEW, _LEAST_IN_VIEW = 0.6, 0.1
_LEVELS = (np.sqrt(np.arange(10)) * 80).astype(np.uint8)  # a pixel's brightness by its number of events
_WHOLE_RATIO = np.array([1.3, 0.75])  # a vehicle's width over its height, and its height over its width, at the least


def follow(
    project: Project, recording: Recording, t_us: int, xyxy: ArrayLike, directions: tuple[int, ...] = (-1, 1)
) -> TrackBoxes:
    """The boxes of the thing in `xyxy` at `t_us`, every 100 ms until it is lost, and for at most `REACH_US` each way.

    It is followed on the recording's frames, or on its events if it has none.
    """
    has_frames = project.frame(recording, t_us) is not None
    picture_at = partial(project.frame, recording) if has_frames else partial(_event_picture, project, recording)
    found = {t_us: as_boxes(xyxy)[0]}
    for direction in directions:
        times = range(t_us, t_us + direction * (REACH_US + 1), direction * FRAME_PERIOD_US)
        found.update(_onwards(picture_at, times, found[t_us], recording.sensor_wh))
    return make_track(sorted(found), [found[each] for each in sorted(found)])


def _onwards(
    picture_at: Callable[[int], Picture | None], times: range, drawn: Box, sensor_wh: tuple[int, int]
) -> Iterator[tuple[int, Box]]:
    box, before = _whole(drawn, sensor_wh), picture_at(times[0])
    shift, growth, search = np.zeros(2), 0.0, _FIRST_SEARCH
    for t_us in times[1:]:
        if before is None or (after := picture_at(t_us)) is None:
            return
        expected = _moved(box, shift, growth)
        found = _find(before, box, after, expected, search, sensor_wh)
        if found is None:
            if _in_view(expected, sensor_wh) > min(_LEAVING_IN_VIEW, _in_view(box, sensor_wh) - _LEAST_IN_VIEW):
                return
            found = expected  # too little is left to recognise, so it leaves as it was going
        shift, grown = (_centre(found) - _centre(box)) / _size(box), np.log(_size(found)[0] / _size(box)[0])
        growth = grown if search == _FIRST_SEARCH else _GROWTH_MEMORY * growth + (1 - _GROWTH_MEMORY) * grown
        box, before, search = found, after, _SEARCH
        if _in_view(box, sensor_wh) < _LEAST_IN_VIEW or _size(box).min() < min(_SMALLEST_SIDE, _size(drawn).min() / 2):
            return
        yield t_us, box.clip(0, sensor_wh * 2)


def _find(
    before: Picture, box: Box, after: Picture, expected: Box, search: int, sensor_wh: tuple[int, int]
) -> Box | None:
    """Where the content of `box` lies in `after`, if anything there is like it."""
    # Only the part that is on the sensor in both pictures is compared. It is held in shares of the box.
    first, second = ((each.clip(0, sensor_wh * 2).reshape(2, 2) - each[:2]) / _size(each) for each in (box, expected))
    part = np.concatenate([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])]) + _RIM
    wanted = _patch(before, _part_of(box, part), 0)
    if _size(part).min() < 2 * _LEAST_IN_VIEW or wanted.std() < 1:
        return None
    offsets = np.linspace(-_SEARCH, _SEARCH, 2 * search + 1) / _PATCH
    costs = _INERTIA * (offsets[:, None] ** 2 + offsets**2)
    growths = _GROWTH_STEP * np.arange(-(search // _SEARCH), search // _SEARCH + 1)
    regions = (_patch(after, _part_of(_moved(expected, 0, growth), part), search) for growth in growths)
    peaks = [_peak(cv2.matchTemplate(region, wanted, cv2.TM_CCOEFF_NORMED) - costs) for region in regions]
    heights = np.array([height for _, height in peaks]) - _INERTIA * growths**2
    best = int(heights.argmax())
    if heights[best] < _LOST_BELOW:
        return None
    shift = (peaks[best][0] - search) / _PATCH * _size(part) * np.exp(growths[best])
    return _moved(expected, shift, growths[best] + _vertex(heights, best)[0] * _GROWTH_STEP)


def _patch(picture: Picture, xyxy: Box, margin: int) -> NDArray[np.float32]:
    """What a box holds, as a square of `_PATCH` pixels with `margin` more around it."""
    step = _size(xyxy) / _PATCH
    fine = int(np.clip(np.ceil(step.max()), 1, 4))  # sampled finer and then averaged, against aliasing
    origin, side = xyxy[:2] - margin * step + step / fine / 2 - 0.5, _PATCH + 2 * margin
    matrix = np.column_stack([np.diag(step / fine), origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(picture, matrix, (side * fine,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(patch.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def _peak(scores: NDArray[np.float32]) -> tuple[NDArray[np.float64], float]:
    """The place (x, y) and the height of a map's highest point, between its pixels."""
    _, height, _, (x, y) = cv2.minMaxLoc(scores)
    (dx, more_x), (dy, more_y) = _vertex(scores[y], x), _vertex(scores[:, x], y)
    return np.array([x + dx, y + dy]), height + more_x + more_y


def _vertex(values: NDArray[np.floating], top: int) -> tuple[float, float]:
    """How far beside and above the highest value the top of a parabola through it and its neighbours lies."""
    if not 0 < top < len(values) - 1:
        return 0.0, 0.0
    left, middle, right = values[top - 1 : top + 2].tolist()
    offset = (right - left) / max(2 * (2 * middle - left - right), 1e-9)
    return offset, offset * (right - left) / 4


def _whole(box: Box, sensor_wh: tuple[int, int]) -> Box:
    """A box that the sensor's border cuts off, with the part that probably lies beyond."""
    size = _size(box)
    missing = np.maximum(_WHOLE_RATIO * size[::-1] - size, 0)
    return box + np.r_[-missing * (box[:2] < 1), missing * (box[2:] > np.subtract(sensor_wh, 1))]


def _in_view(box: Box, sensor_wh: tuple[int, int]) -> float:
    return float(_size(box.clip(0, sensor_wh * 2)).prod() / _size(box).prod())


def _size(box: Box) -> NDArray[np.float64]:
    return box[2:] - box[:2]


def _centre(box: Box) -> NDArray[np.float64]:
    return (box[:2] + box[2:]) / 2


def _moved(box: Box, shift: NDArray[np.float64] | float, growth: float) -> Box:
    """A box shifted by shares of its size, and enlarged by the factor `exp(growth)`."""
    centre, half = _centre(box) + shift * _size(box), _size(box) * np.exp(growth) / 2
    return np.concatenate([centre - half, centre + half])


def _part_of(box: Box, shares: Box) -> Box:
    return (box[:2] + shares.reshape(2, 2) * _size(box)).ravel()


def _event_picture(project: Project, recording: Recording, t_us: int) -> Picture | None:
    if not recording.start_us <= t_us < recording.end_us:
        return None
    events = project.events(recording, t_us - FRAME_PERIOD_US // 2, t_us + FRAME_PERIOD_US // 2)
    pixels = events["y"].astype(np.intp) * recording.width + events["x"]
    counts = np.bincount(pixels, minlength=recording.width * recording.height).reshape(recording.height, -1)
    return cv2.GaussianBlur(_LEVELS.take(counts, mode="clip"), (0, 0), 1)
