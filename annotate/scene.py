"""What is where in a recording, whether a detector or a file of boxes says so."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from annotate.project import ObjectBox
from annotate.settings import Settings


class Role(IntEnum):
    SURE = 0  # a tracked vehicle, or whatever the classes are
    DOUBTFUL = 1  # the same, with too little evidence to give a sample
    HINT = 2  # a single weak detection or an unlabelled region, which backgrounds avoid as well
    OTHER = 3  # a person, a sign or a light, which makes a hard background


OBJECT_DTYPE = np.dtype(
    [
        ("t_us", np.int64),
        ("xyxy", np.float32, 4),
        ("name", object),
        ("role", np.int8),
        ("track", np.int64),
        ("score", np.float32),
        ("score_spread", np.float32),
    ]
)
Objects = NDArray[np.void]

# A detector that misses a car often calls it one of these, and seldom one of the street's other things.
_CAR_LIKE = {"train", "boat", "airplane", "dontcare", "misc"}
_STREET_WORDS = {"person", "pedestrian", "bicycle", "sign", "light", "hydrant", "meter", "dog", "car"}


def role_of(name: str, settings: Settings) -> Role | None:
    """What a confident detection of this word would be; None if it is of no use."""
    if settings.label_of(name) or name in (word.lower() for word in settings.avoid):
        return Role.SURE
    if name in _CAR_LIKE:
        return Role.HINT
    return Role.OTHER if _STREET_WORDS.intersection(name.replace("_", " ").split()) else None


@dataclass(frozen=True)
class Scene:
    """`objects`, sorted by time, at the `instants` for which all of them are known."""

    instants: NDArray[np.int64]
    objects: Objects

    def between(self, first_us: int, last_us: int) -> Objects:
        """The objects from `first_us` to `last_us`, both included."""
        times = self.objects["t_us"]
        return self.objects[bisect_left(times, first_us) : bisect_right(times, last_us)]

    def object_boxes(self, settings: Settings) -> Iterator[ObjectBox]:
        labels = {name: settings.label_of(name) for name in set(self.objects["name"])}
        for first in range(0, len(self.objects), 4096):
            rows = self.objects[first : first + 4096]
            rows = rows[rows["role"] <= Role.DOUBTFUL]
            columns = (rows[key].tolist() for key in ("t_us", "track", "name", "role"))
            numbers = (rows[key].astype(float).round(3).tolist() for key in ("score", "xyxy"))
            for t_us, track, name, role, score, xyxy in zip(*columns, *numbers, strict=True):
                yield ObjectBox(t_us, track, name, labels[name], role == Role.SURE, score, tuple(xyxy))


def make_objects(count: int, **columns: object) -> Objects:
    """An object array from its columns. Those left out are zero, and `track` is -1."""
    objects = np.zeros(count, OBJECT_DTYPE)
    for name, values in ({"track": -1} | columns).items():
        objects[name] = values
    return objects


def by_instant(objects: Objects) -> list[Objects]:
    """Views of time-sorted objects, one for each instant."""
    return np.split(objects, np.flatnonzero(np.diff(objects["t_us"])) + 1) if len(objects) else []
