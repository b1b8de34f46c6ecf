"""Small made-up samples and datasets."""

import numpy as np

from ncars_tools.events import make_events
from ncars_tools.formats.dat import encode_dat

SVM_METHODS = ["hats", "hats-tuned", "hots", "gabor-snn"]
METHODS = [*SVM_METHODS, "hfirst"]
CANVAS_WH = (32, 28)
EMPTY = make_events([], [], [], [])


def listed(*events):
    """Events given as (t, x, y, p)."""
    return make_events(*np.array(events).T)


def scattered(seed, count=300, canvas_wh=(120, 100), duration_us=100_000):
    rng = np.random.default_rng(seed)
    return make_events(np.sort(rng.integers(0, duration_us, count)), *rng.integers(0, [*canvas_wh, 2], (count, 3)).T)


def stripes(count, classes=2, seed=0, events=600):
    """Samples and labels. Class 0 has upright stripes, class 1 level ones and class 2 a grid of dots."""
    rng, labels, samples = np.random.default_rng(seed), np.arange(count) % classes, []
    for label in labels:
        sample = scattered(rng, events, CANVAS_WH)
        tidy = rng.random(events) < 0.9
        for axis in ("x", "y", "xy")[label]:
            sample[axis][tidy] = sample[axis][tidy] // 16 * 16 + 6
        sample["x"][0], sample["y"][0] = np.subtract(CANVAS_WH, 1)  # so that no class has a size of its own
        samples.append(sample)
    return samples, labels


def write_dataset(folder, train=60, test=20, classes=("background", "cars")):
    """Stripes in the release's layout."""
    for seed, (split, count) in enumerate({"train": train, "test": test}.items()):
        for number, (events, label) in enumerate(zip(*stripes(count, len(classes), seed), strict=True)):
            write_sample(folder / f"n-cars_{split}" / classes[label] / f"obj_{number:06d}_td.dat", events)
    return folder


def write_sample(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_dat(events))
    return path
