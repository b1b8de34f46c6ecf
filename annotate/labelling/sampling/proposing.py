"""The last stage: a scene's samples are chosen."""

from functools import partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from annotate.labelling.sampling.backgrounds import Backgrounds, Pair, without_leak
from annotate.labelling.sampling.positives import Positives
from annotate.labelling.sampling.windows import Windows
from annotate.project import Project, Recording, Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Scene
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

_EXTRA_PIECES = 12  # read once more, for the backgrounds still owed at the end
_DETECTED_MARGIN = 0.05


class Proposals(NamedTuple):
    """The samples of a run in the order of time, and what to add to its recording's `details`."""

    samples: list[Sample]
    details: dict[str, Any]


def propose(project: Project, recording: Recording, scene: Scene, jobs: int | None = None) -> Proposals:
    """Cut a recording's samples from a scene, by the settings of its run. Nothing is written."""
    positives = Positives(scene, recording, recording.settings, _DETECTED_MARGIN if recording.run.detector else 0)
    backgrounds = Backgrounds(scene, recording.settings)
    protocol = recording.settings.protocol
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
    kept = pairs if recording.settings.sampling.dense else without_leak(pairs)
    positives.dropped["no background as busy"] = len(pairs) - len(kept)
    samples = sorted(filter(None, chain(*kept)), key=lambda sample: (sample.box_us, sample.xyxy))

    details = {"dropped": dict((+positives.dropped).most_common()), "backgrounds_short": 2 * len(kept) - len(samples)}
    return Proposals(samples, details)
