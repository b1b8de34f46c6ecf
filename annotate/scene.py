"""What is where in a recording, whether a detector or a file of boxes says so."""

import json
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from annotate.settings import Settings


class Role(IntEnum):
    SURE = 0  # a tracked vehicle, or whatever the classes are
    DOUBTFUL = 1  # the same, with too little evidence to give a sample
    HINT = 2  # a single weak detection or an unlabelled region, which backgrounds avoid as well
    OTHER = 3  # a person, a sign or a light, which makes a hard background
    MOVER = 4  # something that moves before a still camera and has no box, so it may be a missed vehicle


OBJECT_DTYPE = np.dtype(
    [
        ("t_us", np.int64),
        ("xyxy", np.float32, 4),
        ("name", object),
        ("role", np.int8),
        ("track", np.int64),
        ("score", np.float32),
        ("score_spread", np.float32),
        ("misfit", np.float32),  # from 0 to 1: how unlike its events a second camera's picture is within the box
    ]
)
Objects = NDArray[np.void]

MOVER_NAME = "moving thing"


def role_of(name: str, settings: Settings) -> Role | None:
    """What a confident detection of this word would be; None if the settings do not know it.

    A phrase that they do not know goes by its last word: a "cable car" is avoided, though it is no car.
    """
    word = settings.usual_word(name)
    if settings.label_of(name) or word in map(settings.usual_word, settings.avoid):
        return Role.SURE
    if word in map(settings.usual_word, settings.lookalikes):
        return Role.HINT
    if word in map(settings.usual_word, settings.hard_backgrounds):
        return Role.OTHER
    role = role_of(word.split()[-1], settings) if " " in word else None
    return Role.HINT if role == Role.SURE else role


@dataclass(frozen=True)
class Scene:
    """`objects`, sorted by time, at the `instants` for which all of them are known."""

    instants: NDArray[np.int64]
    objects: Objects

    def between(self, first_us: int, last_us: int) -> Objects:
        """The objects from `first_us` to `last_us`, both included."""
        times = self.objects["t_us"]
        return self.objects[bisect_left(times, first_us) : bisect_right(times, last_us)]

    def tracked_at(self, t_us: int) -> Objects:
        """The sure and the doubtful objects of one instant."""
        objects = self.between(t_us, t_us)
        return objects[objects["role"] <= Role.DOUBTFUL]

    def to_bytes(self) -> bytes:
        """The scene as a project stores it: an array for each column, and each name once."""
        numbers: dict[str, int] = {}
        places = [numbers.setdefault(name, len(numbers)) for name in self.objects["name"]]
        columns = {key: np.ascontiguousarray(self.objects[key]) for key in OBJECT_DTYPE.fields or () if key != "name"}
        names = np.frombuffer(json.dumps(list(numbers)).encode(), np.uint8)
        return save(columns | {"name": np.array(places, np.int32), "names": names, "instants": self.instants.copy()})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Scene":
        columns = load(content)
        instants, names = columns.pop("instants"), np.array(json.loads(columns.pop("names").tobytes()), object)
        return cls(instants, make_objects(len(columns["name"]), **columns | {"name": names[columns["name"]]}))


def make_objects(count: int, **columns: object) -> Objects:
    """An object array from its columns. Those left out are zero, and `track` is -1."""
    objects = np.zeros(count, OBJECT_DTYPE)
    for name, values in ({"track": -1} | columns).items():
        objects[name] = values
    return objects


def by_instant(objects: Objects) -> list[Objects]:
    """Views of time-sorted objects, one for each instant."""
    return np.split(objects, np.flatnonzero(np.diff(objects["t_us"])) + 1) if len(objects) else []
