"""The last stage: a scene's samples are chosen and enter the project."""

from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice

import numpy as np

from annotate.labelling.sampling.backgrounds import Backgrounds, Pair, without_leak
from annotate.labelling.sampling.positives import Positives
from annotate.labelling.sampling.windows import Windows
from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US
from annotate.scene import Scene
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

_EXTRA_PIECES = 12  # read once more, for the backgrounds still owed at the end
_OBJECTS_PER_WRITE = 20_000  # a reviewer's decision waits while these are written


def propose(project: Project, recording: Recording, scene: Scene, margin: float, jobs: int | None) -> Recording:
    """Add the recording's samples, all at once, and return it as done."""
    positives = Positives(scene, recording, project.settings, margin)
    backgrounds = Backgrounds(scene, project.settings)
    protocol = project.settings.protocol
    whole = recording.whole_windows(protocol)
    instants = np.array([t for t in scene.instants.tolist() if t in whole and not recording.repeats(t, protocol)], int)
    numbers = np.unique(scene.instants // PIECE_US).tolist()
    read = partial(Windows.read, project, recording, instants)

    pairs: list[Pair] = []
    pieces = ordered_map(read, numbers, jobs=jobs)
    for windows in progress(pieces, "Sampling", total=len(numbers), unit="s", unit_scale=PIECE_US / 1e6):
        pairs += backgrounds.take(windows, positives.take(windows))
    for number in islice(cycle(reversed(numbers)), _EXTRA_PIECES):
        if backgrounds.owed:
            pairs += backgrounds.take(read(number), [])
    pairs += [Pair(debt.car, None) for debt in backgrounds.owed]
    kept = pairs if project.settings.sampling.dense else without_leak(pairs)
    positives.dropped["no background as busy"] = len(pairs) - len(kept)
    samples = sorted(filter(None, chain(*kept)), key=lambda sample: (sample.box_us, sample.xyxy))

    with project.transaction() as db:
        db.execute("DELETE FROM objects WHERE recording = ?", (recording.name,))
    objects = scene.object_boxes(project.settings)
    while batch := list(islice(objects, _OBJECTS_PER_WRITE)):
        project.add_objects(recording, batch)
    details = {"dropped": dict((+positives.dropped).most_common()), "backgrounds_short": 2 * len(kept) - len(samples)}
    with project.transaction():
        project.add_samples(samples)
        return project.save_recording(replace(recording, stage="done", details=recording.details | details))
