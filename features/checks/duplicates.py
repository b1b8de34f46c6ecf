"""Samples that are copies of each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import sha256

import numpy as np

from ncars_tools.events import Events, as_events


def find_duplicates(samples: Sequence[Events]) -> list[list[int]]:
    """Each set of samples with the same events, whatever time they start at. Empty samples are left out."""
    filled = [index for index, events in enumerate(samples) if len(events)]
    alike = _collisions(filled, lambda index: (len(samples[index]), int(np.ptp(samples[index]["t"]))))
    return sorted(same for indices in alike for same in _collisions(indices, lambda index: _digest(samples[index])))


def _collisions(indices: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    members = defaultdict(list)
    for index in indices:
        members[key(index)].append(index)
    return [same for same in members.values() if len(same) > 1]


def _digest(events: Events) -> bytes:
    events = as_events(events).copy()
    events["t"] -= events["t"].min()
    return sha256(events[np.lexsort([events[field] for field in "pyxt"])].tobytes()).digest()
