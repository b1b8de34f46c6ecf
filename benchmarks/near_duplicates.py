"""How many second views of an object `ncars check` recognises.

    python -m benchmarks.near_duplicates PROJECT

PROJECT was labelled with --dense. Its samples at even instants stand for a training split. Each second view is cut
with a box whose edges are off by 3% of its size, and has lost a quarter of its events.
"""

import sys

import numpy as np

from annotate import Project
from features.checks.duplicates import find_near_duplicates, thumbnail
from ncars_tools.events import crop

STEP_US = 100_000


def second_view(project, sample, rng):
    box = np.add(sample.xyxy, np.rint(rng.normal(0, 0.03, 4) * np.tile(sample.size_wh, 2))).clip(0)
    events = crop(project.events(project.recording(sample.recording), sample.start_us, sample.end_us), box)
    return events[rng.random(len(events)) < 0.75]


def main(project):
    rng, samples = np.random.default_rng(0), project.samples()
    train = [sample for sample in samples if sample.box_us // STEP_US % 2 == 0]
    objects = [sample for sample in train if sample.track is not None]
    followed = {(sample.recording, sample.track, sample.box_us + STEP_US) for sample in objects}
    later = [sample for sample in samples if (sample.recording, sample.track, sample.box_us) in followed]
    for title, test in (("the same instant", objects), ("100 ms later, with no event in common", later)):
        views = [*map(project.sample_events, train), *(second_view(project, sample, rng) for sample in test)]
        groups = np.unique([sample.group for sample in (*train, *test)], return_inverse=True)[1]
        is_test = np.arange(len(views)) >= len(train)
        found = find_near_duplicates(views.__getitem__, np.array(list(map(thumbnail, views))), is_test, groups)
        print(f"{title}: {len(found):,} of {len(test):,}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Project(sys.argv[1]))
