"""Random changes to a sample that keep its class, made on the events themselves."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ncars_tools.events import Events


class Augmentation(NamedTuple):
    """How far a sample may change. The defaults change nothing."""

    mirror: bool = False  # left to right, half the time
    reverse: bool = False  # play backwards, and swap the polarities, each half the time
    shorten: float = 0.0  # the largest share of the duration cut off; the rest is stretched to fill it
    drop: float = 0.0  # the largest share of the events dropped
    noise: float = 0.0  # the most events added at random pixels, for each one kept
    erase: float = 0.0  # the chance that a rectangle is emptied
    zoom: float = 0.0  # the largest change of size, as a share
    shift: float = 0.0  # the largest move, as a share of the sample's size


@njit(cache=True, nogil=True)
def augment(events: Events, how: Augmentation, rng: np.random.Generator) -> Events:
    """A changed copy of time-sorted events that start at time 0. Events moved left of or above the origin are lost."""
    changed = np.empty(2 * len(events), events.dtype)
    if len(events) == 0:
        return changed
    left, top, duration = events["x"].min(), events["y"].min(), events[-1]["t"]
    width, height = events["x"].max() + 1 - left, events["y"].max() + 1 - top
    mirror = how.mirror and rng.random() < 0.5
    backwards = how.reverse and rng.random() < 0.5
    swap = how.reverse and rng.random() < 0.5
    # Products of two draws keep most changes mild, so that training still sees samples like the real ones.
    kept_time = 1 - how.shorten * rng.random() * rng.random()
    start = (1 - kept_time) * duration * rng.random()
    drop, noise = how.drop * rng.random() * rng.random(), how.noise * rng.random() * rng.random()
    hole = rng.uniform(0.1, 0.3) if rng.random() < how.erase else 0.0
    hole_x, hole_y = rng.uniform(-0.5, 0.5) * width, rng.uniform(-0.5, 0.5) * height
    zoom = 1 + how.zoom * rng.uniform(-1, 1)
    centre_x, centre_y = left + width / 2, top + height / 2
    move_x, move_y = how.shift * width * rng.uniform(-1, 1), how.shift * height * rng.uniform(-1, 1)

    count = 0
    for index in range(len(events)):
        event = events[len(events) - 1 - index if backwards else index]
        t = ((duration - event["t"] if backwards else event["t"]) - start) / kept_time
        if not 0 <= t <= duration or rng.random() < drop:
            continue
        x, y = (event["x"] + 0.5 - centre_x) * (-1 if mirror else 1), event["y"] + 0.5 - centre_y
        for is_noise in range(1 + (rng.random() < noise)):
            if is_noise:
                x, y = int(rng.random() * width) + (1 - width) / 2, int(rng.random() * height) + (1 - height) / 2
            new_x, new_y = centre_x + move_x + x * zoom, centre_y + move_y + y * zoom
            if min(new_x, new_y) >= 0 and not (abs(x - hole_x) < hole * width and abs(y - hole_y) < hole * height):
                new = changed[count]
                new["t"], new["x"], new["y"], new["p"] = int(t), int(new_x), int(new_y), event["p"] ^ swap
                count += 1
    return changed[:count]
