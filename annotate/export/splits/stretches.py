"""Stretches of time that belong to one split."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate.project.splits import OTHER, Assignment
from ncars_tools.datasets.catalog import SPLITS

_VALIDATION_SHARE = 0.2
_SHARES_TRIED = (0.2, 0.15, 0.25, 0.3, 0.35)
_OBJECT_MARGIN_US = 100_000  # an object is in view a little before its first box, and after its last


class Stretch(NamedTuple):
    """A half-open span of time whose split is "train", "validation" or "test"."""

    start_us: int
    end_us: int
    split: str

    def shifted(self, offset_us: int) -> "Stretch":
        return Stretch(self.start_us + offset_us, self.end_us + offset_us, self.split)


def assigned_stretches(assignment: Assignment, start_us: int, end_us: int) -> list[Stretch]:
    """What an assignment makes of a span of time."""
    first_us, last_us = assignment.gap_us or (end_us, end_us)
    both = (
        Stretch(start_us, min(first_us, end_us), assignment.split),
        Stretch(max(last_us, start_us), end_us, OTHER[assignment.split]),
    )
    return [each for each in both if each.start_us < each.end_us]


def runs_of(windows: Iterable[Stretch]) -> list[Stretch]:
    """Windows in a row that are of one split, as one stretch."""
    runs: list[Stretch] = []
    for window in sorted(windows):
        if runs and runs[-1].split == window.split:
            runs[-1] = runs[-1]._replace(end_us=max(runs[-1].end_us, window.end_us))
        else:
            runs.append(window)
    return runs


def yielding_to(stretches: Iterable[Stretch], others: Iterable[Stretch], gap_us: int = 0) -> list[Stretch]:
    """What is left of `stretches` when they keep `gap_us` away from those of `others` that are of another split."""
    left = list(stretches)
    for other in others:
        parts = []
        for each in left:
            if each.split == other.split:
                parts.append(each)
            else:
                parts.append(each._replace(end_us=min(each.end_us, other.start_us - gap_us)))
                parts.append(each._replace(start_us=max(each.start_us, other.end_us + gap_us)))
        left = [each for each in parts if each.start_us < each.end_us]
    return left


def without_shared_objects(stretches: Sequence[Stretch], spans_us: NDArray[np.int64]) -> list[Stretch]:
    """Cut from the stretches the time in which they show an object that another split shows for longer.

    Each row of `spans_us` says when an object was first and last in view.
    """

    def shown_us(stretches: Sequence[Stretch], spans_us: NDArray[np.int64]) -> NDArray[np.int64]:
        shown = np.zeros((len(SPLITS), len(spans_us)), np.int64)
        for each in stretches:
            shown[SPLITS.index(each.split)] += np.diff(spans_us.clip(each.start_us, each.end_us))[:, 0]
        return shown

    left, spans_us = list(stretches), spans_us + np.array([-_OBJECT_MARGIN_US, _OBJECT_MARGIN_US])
    shared = spans_us[np.count_nonzero(shown_us(left, spans_us), axis=0) > 1]
    # The longest first: what they take away may leave nothing of the others to share.
    for span in shared[np.argsort(shared[:, 0] - shared[:, 1], kind="stable")]:
        left = yielding_to(left, [Stretch(int(span[0]), int(span[1]), SPLITS[shown_us(left, span[None]).argmax()])])
    return left


def with_validation(stretches: Sequence[Stretch], spans_us: NDArray[np.int64], gap_us: int) -> list[Stretch]:
    """Make validation of about a fifth of the train stretches, at whichever end of them objects cost least time."""
    train, test = ([each for each in stretches if each.split == split] for split in OTHER)
    if not train:
        return test
    start_us, end_us = min(each.start_us for each in train), max(each.end_us for each in train)

    def carved(first_us: int, last_us: int) -> list[Stretch]:
        held = [Stretch(max(each.start_us, first_us), min(each.end_us, last_us), "validation") for each in train]
        held = [each for each in held if each.start_us < each.end_us]
        return without_shared_objects(held + yielding_to(train, held, gap_us), spans_us)

    def merit(parts: list[Stretch]) -> float:
        held_us, kept_us = (
            sum(each.end_us - each.start_us for each in parts if each.split == split)
            for split in ("validation", "train")
        )
        return min(held_us / _VALIDATION_SHARE, kept_us / (1 - _VALIDATION_SHARE))

    lengths_us = [int(share * (end_us - start_us)) for share in _SHARES_TRIED]
    choices = [carved(*span) for n in lengths_us for span in ((end_us - n, end_us), (start_us, start_us + n))]
    return sorted(max([train, *choices], key=merit) + test)


def within(stretches: Iterable[Stretch], bounds: Sequence[Stretch]) -> list[Stretch]:
    """The parts of `stretches` that lie in `bounds`, in order. Those of one split that overlap become one."""
    parts = (
        Stretch(max(each.start_us, bound.start_us), min(each.end_us, bound.end_us), each.split)
        for each in stretches
        for bound in bounds
    )
    joined: list[Stretch] = []
    for part in sorted(part for part in parts if part.start_us < part.end_us):
        if joined and joined[-1].split == part.split and part.start_us <= joined[-1].end_us:
            part = part._replace(start_us=joined[-1].start_us, end_us=max(joined.pop().end_us, part.end_us))
        joined.append(part)
    return joined
