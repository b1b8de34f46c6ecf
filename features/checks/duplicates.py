"""Samples that are copies of each other, and test samples that show the same view as a training sample.

A near-duplicate is found in two steps. Thumbnails give each test sample a few candidates. The fine detail of each
candidate is then laid over it, at the best of a few shifts. A likeness counts only if it stands out: one lamp post,
or one handwritten 1, is much like a great many others.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.events import Events, as_events, extent
from ncars_tools.progress import progress

_SIDE = 32
_THUMBNAIL_SIDE = 8
THUMBNAIL_LENGTH = 2 * _THUMBNAIL_SIDE**2

_BRIGHTNESS_BY_COUNT = np.sqrt(np.arange(5, dtype=np.float32))  # capped, so that a hot pixel is one dot
_LONGEST_SIDE = 512
_CANDIDATES = 3
_LEAST_THUMBNAIL_LIKENESS = 0.5
_LEAST_LIKENESS = 0.5
_LEAST_LEAD = 0.2
_RIVAL_GROUP = 3  # so that a street may be in train three times and still stand out
_RANKED = 64
_SHIFT = 3
_COMPARED_AT_ONCE = 1 << 23
_MIX = np.uint64(0x9E3779B97F4A7C15)

Picture = NDArray[np.float32]


class NearDuplicate(NamedTuple):
    """A test sample, the training sample most like it, and their likeness from 0 to 1."""

    test: int
    train: int
    likeness: float


def digest(events: Events) -> tuple[int, int] | None:
    """A value that samples share if they hold the same events, in any order and from any start. None if empty."""
    if not len(events := as_events(events)):
        return None
    pixels = events["x"].astype(np.int64) << 17 | events["y"].astype(np.int64) << 1 | events["p"]
    mixed = ((events["t"] - events["t"].min()).view(np.uint64) * _MIX ^ pixels.view(np.uint64)) * _MIX
    return len(events), int(((mixed ^ mixed >> np.uint64(31)) ** 2).sum())


def same_digests(digests: Iterable[Hashable]) -> list[list[int]]:
    """The indices of each set of samples that are copies of each other, given their `digest`s."""
    members = defaultdict(list)
    for index, value in enumerate(digests):
        members[value].append(index)
    return [same for value, same in members.items() if value and len(same) > 1]


def thumbnail(events: Events) -> NDArray[np.float32]:
    """Where a sample's events lie, as a unit vector that depends neither on its size nor on its number of events."""
    small = cv2.resize(_picture(events), (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    values = (small - cv2.GaussianBlur(small, (0, 0), 1.5)).ravel()
    return values / max(float(np.linalg.norm(values)), 1e-6)


def find_near_duplicates(
    read: Callable[[int], Events],
    thumbnails: NDArray[np.float32],
    is_test: NDArray[np.bool_],
    groups: NDArray[np.int64],
) -> list[NearDuplicate]:
    """The test samples that show what a training sample shows, the most alike first.

    Args:
        read: gives the events of the sample with an index. It is asked only for likely pairs.
        thumbnails: each sample's `thumbnail`, a row each.
        is_test: which samples are in the test split.
        groups: each sample's group.
    """
    found = []
    ranked = _most_alike(thumbnails, is_test)
    for test, alike in progress(ranked, "Comparing", total=int(is_test.sum()), unit=" samples", delay=1):
        if not len(alike):
            continue
        detail = _detail(read(test))
        likeness, train = max((_likeness(detail, read(other)), other) for other in alike[:_CANDIDATES].tolist())
        if likeness >= _LEAST_LIKENESS:
            firsts = np.sort(np.unique(groups[alike], return_index=True)[1])
            rivals = alike[firsts[_RIVAL_GROUP : _RIVAL_GROUP + _CANDIDATES]].tolist()
            if all(_likeness(detail, read(rival)) <= likeness - _LEAST_LEAD for rival in rivals):
                found.append(NearDuplicate(test, train, likeness))
    return sorted(found, key=lambda pair: -pair.likeness)


def _most_alike(thumbnails: NDArray[np.float32], is_test: NDArray[np.bool_]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """For each test sample, the training samples whose thumbnails are like its own, the most alike first."""
    test, train = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    trained, step = thumbnails[train].T, max(_COMPARED_AT_ONCE // max(len(train), 1), 1)
    for block in np.split(test, range(step, len(test), step)):
        for index, likeness in zip(block.tolist(), thumbnails[block] @ trained, strict=True):
            alike = np.flatnonzero(likeness >= _LEAST_THUMBNAIL_LIKENESS)
            yield index, train[alike[np.argsort(-likeness[alike], kind="stable")[:_RANKED]]]


def _picture(events: Events) -> Picture:
    """The events of each polarity, stretched to a square."""
    width, height = (min(max(side, 1), _LONGEST_SIDE) for side in extent(events))
    x, y = events["x"].astype(np.intp), events["y"].astype(np.intp)
    if len(events) and _LONGEST_SIDE in (width, height):
        x, y = x * width // (x.max() + 1), y * height // (y.max() + 1)
    counts = np.bincount((y * width + x) * 2 + events["p"], minlength=2 * width * height)
    image = _BRIGHTNESS_BY_COUNT.take(counts, mode="clip").reshape(height, width, 2)
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _detail(events: Events) -> Picture:
    """The picture's edges, equally strong everywhere, so that one bold line cannot make two samples alike."""
    picture = _picture(events)
    edges = cv2.GaussianBlur(picture, (0, 0), 0.7) - cv2.GaussianBlur(picture, (0, 0), 2)
    strength = cv2.GaussianBlur(np.square(edges[..., 0]) + np.square(edges[..., 1]), (0, 0), 2)
    return edges / np.sqrt(strength + 3e-4)[..., None]


def _likeness(detail: Picture, other: Events) -> float:
    inner = np.ascontiguousarray(_detail(other)[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT])
    return float(cv2.matchTemplate(detail, inner, cv2.TM_CCORR_NORMED).max())
