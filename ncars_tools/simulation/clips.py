"""Short clips of flat things that move before a backdrop, seen by a random pixel. The reconstruction learns on them.

Everything is drawn here, from a seed: heaps of random shapes, and the cars and streets of the simulated drives.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ncars_tools.events import Events, concatenate, select
from ncars_tools.simulation.camera import SUBROWS, Camera, new_canvas
from ncars_tools.simulation.cars import car, shadow
from ncars_tools.simulation.drive import Drive
from ncars_tools.simulation.pixel import Frame, Pixel

Image = NDArray[np.floating]

CLIP_WH = (144, 112)

_INSTANTS = 10
_STEPS_BETWEEN = 20
_STEPS = (_INSTANTS - 1) * _STEPS_BETWEEN
_BACKDROP_PX = 384
_STREETS = range(1000, 1040)  # seeds that neither the demo nor a benchmark drives through
_CENTRE = np.array(CLIP_WH) / 2


@dataclass(frozen=True)
class Clip:
    """`truth[i]` is the log intensity at `times_us[i]`. The sensor has `binning` times the clip's size each way."""

    events: Events
    times_us: list[int]
    truth: Image
    pixel: Pixel
    binning: int


@dataclass(frozen=True)
class _Layer:
    """A picture, and for each step the affine map that puts it in view."""

    picture: Image
    maps: NDArray[np.float64]


@dataclass(frozen=True)
class _Thing(_Layer):
    """A layer with an outline. `light` is how brightly it is lit at each step, since it moves through shade."""

    opacity: Image
    light: NDArray[np.float64]


def random_clip(seed: int) -> Clip:
    """A clip of 0.3 to 15 seconds. The camera is fixed in two of five, and a fifth have a pause."""
    rng = np.random.default_rng(seed)
    is_fixed = rng.random() < 0.4
    step_us = round(_log_uniform(rng, 2000, 16_000 if is_fixed else 24_000))
    spans_us, motion = np.full(_STEPS, step_us), np.ones(_STEPS)
    if has_pause := rng.random() < 0.2:
        pause = np.s_[(first := rng.integers(_INSTANTS - 1) * _STEPS_BETWEEN) : first + 2 * _STEPS_BETWEEN]
        spans_us[pause], motion[pause] = _log_uniform(rng, 10_000, 150_000), 0
    # The clip is the middle of a recording, so noise has had time to gather.
    lead_us = round(rng.uniform(1, 5) * 1e6) if is_fixed and rng.random() < 0.7 else 0
    times_us, progress = np.r_[0, spans_us.cumsum()].tolist(), np.r_[0, motion.cumsum()]
    pixel = random_pixel(rng, may_flicker=step_us < 6000 and not has_pause and not lead_us)
    binning = 2 if rng.random() < 0.1 else 1

    backdrop, shake = _backdrop(rng, progress, is_fixed)
    things = list(_things(rng, progress, shake, int(rng.integers(2, 7) if is_fixed else rng.integers(0, 5))))
    blur = rng.uniform(0.3, 0.9)

    def frames() -> Iterator[Frame]:
        for step, t_us in enumerate(times_us):
            image = cv2.GaussianBlur(_view(backdrop, things, step), (5, 5), blur)
            image = image if binning == 1 else cv2.resize(image, None, fx=binning, fy=binning)
            if step == 0 and lead_us:
                yield -lead_us, image
            yield t_us, image

    events = concatenate(pixel.events(frames()))
    if rng.random() < 0.35:
        events = _garbled(rng, events, binning)
    if is_fixed:  # What never moves gives no events, so the truth is the things alone, on an even ground.
        backdrop = _Layer(np.full_like(backdrop.picture, _view(backdrop, [], 0).mean()), backdrop.maps)
    truth = [pixel.log_intensity(_view(backdrop, things, step)) for step in range(0, _STEPS + 1, _STEPS_BETWEEN)]
    return Clip(events, times_us[::_STEPS_BETWEEN], np.reshape(truth, (-1, *CLIP_WH[::-1])), pixel, binning)


def random_pixel(rng: Generator, may_flicker: bool) -> Pixel:
    """Pixels from keen and clean to dull, slow and noisy: a wide range is what carries over to real cameras."""
    return Pixel(
        threshold=_log_uniform(rng, 0.13, 0.8),
        noise_hz=_log_uniform(rng, 0.01, 2),
        seed=int(rng.integers(2**31)),
        off_ratio=_log_uniform(rng, 0.62, 1.6),
        mismatch=rng.uniform(0.04, 0.25),
        jitter=rng.uniform(0.02, 0.2),
        refractory_us=_log_uniform(rng, 100, 12_000),
        response_us=_log_uniform(rng, 200, 7000),
        leak_hz=_log_uniform(rng, 0.005, 0.5),
        hot_share=_log_uniform(rng, 2e-5, 2e-3),
        flicker=rng.uniform(0.1, 0.8) if may_flicker and rng.random() < 0.25 else 0,
        stray_light=_log_uniform(rng, 25, 110),
    )


def _garbled(rng: Generator, events: Events, binning: int) -> Events:
    """A readout that loses events, unevenly over the sensor and by polarity, and may repeat others."""
    lost = rng.uniform(0, 0.3) * (1 + np.stack([_clouds(rng, CLIP_WH[::-1], 120) for _ in range(2)]) / 2)
    is_kept = rng.random(len(events)) > lost[events["p"], events["y"] // binning, events["x"] // binning]
    is_repeated = rng.random(len(events)) < rng.uniform(-0.2, 0.2)
    return select(events, np.arange(len(events)).repeat(is_kept * (1 + is_repeated)))


def _log_uniform(rng: Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def _view(backdrop: _Layer, things: list[_Thing], step: int) -> Image:
    image = cv2.warpAffine(backdrop.picture, backdrop.maps[step], CLIP_WH, borderMode=cv2.BORDER_REFLECT)
    for thing in things:
        matrix = thing.maps[step]
        half = np.array(thing.picture.shape[::-1]) / 2
        if (np.abs(matrix[:, :2] @ half + matrix[:, 2] - _CENTRE) < _CENTRE + np.abs(matrix[:, :2]) @ half).all():
            image *= 1 - cv2.warpAffine(thing.opacity, matrix, CLIP_WH)
            image = cv2.scaleAdd(cv2.warpAffine(thing.picture, matrix, CLIP_WH), thing.light[step], image)
    return image


def _maps(picture: Image, centres: Any, scales: Any, angles: Any) -> NDArray[np.float64]:
    """For each step, the affine map that scales and turns a picture about its middle, and puts that at a centre."""
    cos, sin = scales * np.cos(angles), scales * np.sin(angles)
    linear = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    return np.dstack([linear, centres - linear @ (np.array(picture.shape[::-1]) / 2)])


def _heading(rng: Generator, sideways: float) -> NDArray[np.float64]:
    """A unit vector, which with the chance `sideways` is nearly level, as most motion in a street is."""
    angle = rng.normal(0, 0.12) + np.pi * rng.integers(2) if rng.random() < sideways else rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _backdrop(rng: Generator, progress: NDArray[np.float64], is_fixed: bool) -> tuple[_Layer, NDArray[np.float64]]:
    """The backdrop, and the camera's shake in pixels. A moving camera pans, or drives towards a point."""
    if not is_fixed and rng.random() < 0.4:
        picture = _street(int(rng.choice(_STREETS)), int(rng.integers(8)))
        picture = _weathered(rng, picture[:, :: rng.choice((-1, 1))] * rng.uniform(0.6, 1))
    else:
        picture = _weathered(rng, _shapes(rng, (_BACKDROP_PX, _BACKDROP_PX), int(_log_uniform(rng, 60, 900))))
    if is_fixed:  # mostly a road, with little on it
        picture = (rng.uniform(70, 190) + (picture - picture.mean()) * rng.uniform(0, 0.8) ** 2).clip(0, 255)
        progress = np.zeros_like(progress)
    waves = np.sin(progress[:, None, None] * rng.uniform(0.02, 0.25, (2, 3)) + rng.uniform(0, 7, (2, 3)))
    shake = waves.sum(axis=2) * rng.uniform(0, 1.1, 2) ** 2
    middle = progress - progress[-1] / 2
    is_driving = rng.random() < 0.6
    zoom = np.exp(middle * (rng.uniform(0.001, 0.006) if is_driving else rng.normal(0, 0.001)))
    focus = _CENTRE + rng.normal(0, (80, 35))
    pan = _heading(rng, 0.6) * _log_uniform(rng, 0.03, 0.25 if is_driving else 1.5)
    centres = focus + (_CENTRE + rng.uniform(-50, 50, 2) - focus) * zoom[:, None] + middle[:, None] * pan + shake
    angles = rng.normal(0, 0.03) + middle * rng.normal(0, 0.0003)
    return _Layer(picture, _maps(picture, centres, zoom * rng.uniform(0.9, 1.4), angles)), shake


def _things(rng: Generator, progress: NDArray[np.float64], shake: NDArray[np.float64], count: int) -> Iterator[_Thing]:
    """Cars and other shapes, each of which crosses the view at some time. Many follow one another, as traffic does."""
    lane, lane_speed = _heading(rng, 0.5), _log_uniform(rng, 0.4, 1.8)
    for _ in range(count):
        width = _log_uniform(rng, 28, 210)
        picture, opacity = _car(rng) if rng.random() < 0.6 else _blob(rng)
        picture = _weathered(rng, picture) * opacity
        size = round(width), max(round(width * picture.shape[0] / picture.shape[1]), 4)
        picture, opacity = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (picture, opacity))
        velocity = lane * lane_speed if rng.random() < 0.6 else _heading(rng, 0.5) * _log_uniform(rng, 0.15, 1.8)
        since = progress - rng.uniform(0, progress[-1])
        centres = _CENTRE + rng.uniform(-0.8, 0.8, 2) * _CENTRE + since[:, None] * velocity + shake
        scales = np.exp(since * rng.normal(0, 0.003)).clip(0.6, 2)
        light = 1 + rng.uniform(0, 0.45) ** 2 * np.sin(since * rng.uniform(0.01, 0.08))
        yield _Thing(picture, _maps(picture, centres, scales, rng.normal(0, 0.05)), opacity, light)


def _shapes(rng: Generator, shape: tuple[int, ...], count: int) -> Image:
    """A heap of bars, boxes, triangles and ellipses. As in photographs, small ones are far commoner than large."""
    picture = np.full(shape, rng.integers(40, 220), np.uint8)
    upright, contrast = rng.random(), rng.uniform(25, 75)
    for size in np.sort(np.minimum(3.5 * rng.random(count) ** -0.75, max(shape) / 2))[::-1]:
        x, y, stretch, kind, turn = rng.random(5)
        x, y, stretch = x * shape[1], y * shape[0], np.exp(3 * (stretch - 0.5))
        box = ((x, y), (2 * size * stretch, 2 * size / stretch), 0 if rng.random() < upright else 180 * turn)
        shade = float(np.clip(60 + picture[int(y), int(x)] / 2 + rng.normal(0, contrast), 0, 255))
        if kind < 0.3:
            cv2.ellipse(picture, box, shade, -1, cv2.LINE_AA)
        else:
            corners = cv2.boxPoints(box)[: 3 if kind < 0.45 else 4]
            cv2.fillConvexPoly(picture, (corners * 16).astype(np.int32), shade, cv2.LINE_AA, 4)
    return picture.astype(np.float32)


def _clouds(rng: Generator, shape: tuple[int, ...], grain_px: float) -> Image:
    coarse = rng.standard_normal((int(shape[0] / grain_px) + 2, int(shape[1] / grain_px) + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _weathered(rng: Generator, picture: Image) -> Image:
    """Add uneven light, and patches of fine texture such as leaves and reflections have."""
    light = rng.uniform(0, 0.18) * _clouds(rng, picture.shape, 60) + rng.uniform(0, 0.07) * _clouds(
        rng, picture.shape, 14
    )
    patches = _clouds(rng, picture.shape, 50).clip(0.1, 1)
    grain = rng.uniform(0, 0.55) ** 2 * patches * _clouds(rng, picture.shape, rng.uniform(2, 6))
    return (picture * np.exp(light + grain)).clip(0, 255)


@lru_cache(maxsize=8 * len(_STREETS))
def _street(seed: int, second: int) -> Image:
    return Drive(seed).image(second * 1_000_000)


def _blob(rng: Generator) -> tuple[Image, Image]:
    """A patterned shape, and its opacity."""
    shape = (int(_log_uniform(rng, 50, 260)), 128)
    outline = np.zeros(shape, np.uint8)
    corners = rng.uniform(2, (shape[1] - 2, shape[0] - 2), (rng.integers(4, 30), 2)).astype(np.int32)
    cv2.fillConvexPoly(outline, cv2.convexHull(corners), 255, cv2.LINE_AA)
    return _shapes(rng, shape, int(_log_uniform(rng, 3, 80))), outline.astype(np.float32) / 255


def _car(rng: Generator) -> tuple[Image, Image]:
    """A car on its shadow, from any side and from street level or a bridge, and its opacity."""
    heading = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.35)
    distance, height = 9.0, rng.uniform(0.8, 2) if rng.random() < 0.6 else rng.uniform(2, 6)
    camera = Camera(0, (0, height, -distance), (152, 120 - 320 * (height - 0.7) / distance))
    picture, opacity = new_canvas(), new_canvas()
    for mesh in (shadow(), car(rng)):
        thing = mesh.placed((0, 0), heading)
        camera.paint(picture, thing)
        camera.paint(opacity, thing, 1)
    picture, opacity = (canvas.reshape(-1, SUBROWS, canvas.shape[1]).mean(axis=1) for canvas in (picture, opacity))
    x, y, width, rows = cv2.boundingRect((opacity > 0).view(np.uint8))
    inside = np.s_[max(y - 2, 0) : y + rows + 2, max(x - 2, 0) : x + width + 2]
    picture, opacity = picture[inside] / np.maximum(opacity[inside], 0.01), opacity[inside]
    reflections = _shapes(rng, picture.shape, int(_log_uniform(rng, 5, 150))) - 120
    return (picture * rng.uniform(0.6, 1.15) + reflections * rng.uniform(0, 0.4)).clip(0, 255), opacity
