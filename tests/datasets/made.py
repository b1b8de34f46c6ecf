"""Small datasets made from seeds, and ways to compare them."""

import numpy as np

from ncars_tools import Dataset
from ncars_tools.events import make_events
from ncars_tools.formats.dat import encode_dat


def random_events(seed, count=60, size_wh=(120, 100)):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.integers(0, 100_000, count))
    x, y = (rng.integers(0, side, count) for side in size_wh)
    return make_events(t - t[:1], x, y, rng.integers(0, 2, count))


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def release_samples():
    """(split, label, file name, events). As in the release, names repeat between the classes."""
    return [
        (split, label, f"obj_{number:06d}_td.dat", random_events([number, len(label)], 50 + number))
        for split, numbers in (("train", range(4, 14)), ("test", range(4)))
        for label in ("background", "cars")
        for number in numbers
    ]


def release_files(nesting="n-cars_{0}/{1}/{2}"):
    return {nesting.format(*place): encode_dat(events) for *place, events in release_samples()}


def release_contents():
    return sorted((split, label, events.tobytes()) for split, label, _, events in release_samples())


def contents(path):
    """Split, class and events of every sample, with validation counted as train."""
    dataset = Dataset(path, split=None)
    return sorted(
        (split.replace("validation", "train"), dataset.classes[label], events.tobytes())
        for split, (events, label) in zip(dataset.splits, dataset, strict=True)
    )


def files_of(path):
    if path.is_file():
        return {"": path.read_bytes()}
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}
