"""Choosing the split of the recordings that have none yet.

Whole recordings come first, since they lose no sample and share no street. Only when they cannot give a usable test
split is one recording cut, between two of its groups, at the place that costs fewest samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotate.project import Recording, Sample
from annotate.project.splits import OTHER, Assignment

TEST_SHARE = 0.36

# The test shares that whole recordings may give; and that a cut aims for, since it has more choice.
_WHOLE_SHARES = (0.2, 0.55)
_CUT_SHARES = (0.28, 0.44)
_MOST_LOST = 1 / 3
_LONGEST_GAP_US = 5_000_000
_CUT_CANDIDATES = 3
_TRIED_TOGETHER = 12

Counts = NDArray[np.int64]  # samples by class in train (row 0) and in test (row 1)


@dataclass(frozen=True)
class Drive:
    """A recording's samples as columns. `tracks` is -1 where there is none."""

    recording: Recording
    labels: NDArray[np.int64]
    tracks: NDArray[np.int64]
    starts_us: NDArray[np.int64]

    @classmethod
    def of(cls, recording: Recording, samples: Sequence[Sample], classes: Sequence[str]) -> "Drive":
        rows = [(classes.index(s.label), -1 if s.track is None else s.track, s.start_us) for s in samples]
        return cls(recording, *np.array(rows, np.int64).reshape(-1, 3).T)


def plan(drives: Sequence[Drive], settled: Counts, window_us: int) -> dict[str, Assignment]:
    """Assign `drives`, given the samples whose split is `settled`."""
    if not drives:
        return {}
    holds = np.array([np.bincount(drive.labels, minlength=settled.shape[1]) for drive in drives])
    present = settled.sum(axis=0) + holds.sum(axis=0) > 0
    in_test = _whole_recordings(holds[:, present], settled[:, present])
    wholes = {
        d.recording.name: Assignment("test" if test else "train") for d, test in zip(drives, in_test, strict=True)
    }

    def counts_of(which: NDArray[np.bool_]) -> Counts:
        return settled + np.array([holds[which & ~in_test].sum(axis=0), holds[which & in_test].sum(axis=0)])

    best = _rank(counts_of(np.ones(len(drives), bool))[:, present], 0, _WHOLE_SHARES), wholes
    if not any(best[0][:3]):
        return wholes
    for index in np.argsort(-holds.sum(axis=1), kind="stable")[:_CUT_CANDIDATES]:
        others = counts_of(np.arange(len(drives)) != index)
        for cut, counts in _cuts(drives[index], settled.shape[1], window_us):
            lost = int(holds[index].sum() - counts.sum())
            rank = _rank((others + counts)[:, present], lost, _CUT_SHARES)
            if lost <= _MOST_LOST * holds[index].sum() and counts.any(axis=1).all() and rank < best[0]:
                best = rank, wholes | {drives[index].recording.name: cut}
    (unusable, *_), assignments = best
    return dict.fromkeys(wholes, Assignment("train")) if unusable else assignments


def _rank(counts: Counts, lost: int, wanted_shares: tuple[float, float]) -> tuple[float, ...]:
    """Lower is better. Usable means every class in train and at least two, where there are two, in test."""
    share = float(counts[1].sum() / max(counts.sum(), 1))
    usable = counts[0].all() and np.count_nonzero(counts[1]) >= min(2, counts.shape[1])
    outside = [not low <= share <= high for low, high in (wanted_shares, _WHOLE_SHARES)]
    off = abs(share - TEST_SHARE)
    lacking = int(np.count_nonzero(counts == 0))
    return not usable, lacking, sum(outside), round(off, 1) if all(outside) else 0, lost, off


def _whole_recordings(holds: NDArray[np.int64], settled: Counts) -> NDArray[np.bool_]:
    """Which recordings go to test. Every choice is tried among a dozen at a time, the largest first."""
    totals = holds.sum(axis=0) + settled.sum(axis=0)

    def cost(test: NDArray[np.int64]) -> NDArray[np.float64]:
        overall = np.abs(test.sum(axis=-1) / totals.sum() - TEST_SHARE)
        by_class = np.abs(test / totals - TEST_SHARE).mean(axis=-1)
        return overall + by_class / 2 + (test == 0).sum(axis=-1) + 2 * (test == totals).sum(axis=-1)

    in_test = np.zeros(len(holds), bool)
    order = np.argsort(-holds.sum(axis=1), kind="stable")
    for start in range(0, len(order), _TRIED_TOGETHER):
        batch = order[start : start + _TRIED_TOGETHER]
        choices = np.arange(2 ** len(batch))[:, None] >> np.arange(len(batch))[::-1] & 1
        in_test[batch] = choices[cost(settled[1] + holds[in_test].sum(axis=0) + choices @ holds[batch]).argmin()]
    return in_test


def _cuts(drive: Drive, classes: int, window_us: int) -> Iterator[tuple[Assignment, Counts]]:
    """Every way to cut a recording, with the samples it keeps. The gap lies before, across or after a group's edge."""
    group_us = drive.recording.group_us
    length_us = max(min(group_us // 2, _LONGEST_GAP_US), window_us)
    tracks = drive.tracks + 1
    first, last = (int(t_us) // group_us for t_us in (drive.starts_us.min(), drive.starts_us.max() + window_us))
    for edge_us in range((first + 1) * group_us, (last + 1) * group_us, group_us):
        for start_us in (edge_us - length_us // 2, edge_us - length_us, edge_us):
            before, after = drive.starts_us + window_us <= start_us, drive.starts_us >= start_us + length_us
            for split in OTHER:
                sides = (before, after) if split == "train" else (after, before)
                train, test = (np.bincount(tracks[side], minlength=tracks.max() + 1)[tracks] for side in sides)
                kept = sides[0] & ((train >= test) | (tracks == 0)), sides[1] & ((test > train) | (tracks == 0))
                counts = np.array([np.bincount(drive.labels[side], minlength=classes) for side in kept])
                yield Assignment(split, (start_us, start_us + length_us)), counts
