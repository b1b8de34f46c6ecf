"""Small made-up samples."""

import numpy as np

from ncars_tools.events import make_events


def scattered(rng, count, canvas_wh, duration_us):
    """Events at random, the first at time 0."""
    t = np.sort(rng.integers(0, duration_us, count))
    return make_events(t - t[:1], *(rng.integers(0, side, count) for side in (*canvas_wh, 2)))


def bands(count, classes, canvas_wh, seed=0):
    """Samples whose events crowd into one band of columns, a different band for each class; and their labels."""
    rng, labels, samples = np.random.default_rng(seed), np.arange(count) % classes, []
    for label in labels:
        events = scattered(rng, 200, canvas_wh, 20_000)
        crowd = rng.random(len(events)) < 0.8
        events["x"][crowd] = (events["x"][crowd] + label * canvas_wh[0]) // classes
        samples.append(events)
    return samples, labels
