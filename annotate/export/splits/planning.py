"""Choosing the split of the drives that have none yet.

Whole drives come first, since they lose no sample and share no street. Only when they cannot give a usable test split
is one drive cut: between two of its files or else two of its groups, at the place that costs fewest samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotate.project.splits import OTHER, Assignment

TEST_SHARE = 0.36

# The test shares that whole drives may give; and that a cut aims for, since it has more choice.
_WHOLE_SHARES = (0.2, 0.55)
_CUT_SHARES = (0.28, 0.44)
_MOST_LOST = 1 / 3
_CUT_CANDIDATES = 3
_TRIED_TOGETHER = 12
_DEPENDENT_SHARE = 0.25  # of lent backgrounds to its own samples, from which a drive goes where its lender goes

Counts = NDArray[np.int64]  # samples by class in train (row 0) and in test (row 1)
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Lot:
    """The samples of one drive that get their split together, as columns.

    Attributes:
        labels, starts_us, ends_us: each sample's class and window.
        objects: its object's number, or -1.
        lent_to: for a background that matches the cars of another lot, that lot's place among the lots; or -1.
        edges_us, gap_us: where the lot may be cut, and how much time a cut leaves out.
        seams_us: those of the edges at which one of the drive's files follows another.
        in_splits: if the lot's split is settled, which samples are in train (row 0) and in test (row 1).
    """

    labels: NDArray[np.int64]
    starts_us: NDArray[np.int64]
    ends_us: NDArray[np.int64]
    objects: NDArray[np.int64]
    lent_to: NDArray[np.int64]
    edges_us: Sequence[int] = ()
    gap_us: int = 0
    seams_us: Sequence[int] = ()
    in_splits: Mask | None = None

    def kept(self, assignment: Assignment) -> Mask:
        """Which samples are in train and in test. An object on both sides stays on the one that has more of it."""
        start_us, end_us = assignment.gap_us or (2**62, 2**62)
        sides = np.array([self.ends_us <= start_us, self.starts_us >= end_us])[
            :: 1 if assignment.split == "train" else -1
        ]
        objects = self.objects + 1
        train, test = (np.bincount(objects[side], minlength=objects.max(initial=0) + 1)[objects] for side in sides)
        return sides & (np.array([train >= test, test > train]) | (objects == 0))

    def cuts(self, edges_us: Sequence[int]) -> Iterator[Assignment]:
        """The gap lies across, before or after an edge."""
        for edge_us in edges_us:
            for start_us in (edge_us - self.gap_us // 2, edge_us - self.gap_us, edge_us):
                yield from (Assignment(split, (start_us, start_us + self.gap_us)) for split in OTHER)


def plan(lots: Sequence[Lot], classes: int) -> dict[int, Assignment]:
    """An assignment for each lot that is not settled, by its place. Labels count from 0 to below `classes`."""
    free = [place for place, lot in enumerate(lots) if lot.in_splits is None]
    if not free:
        return {}
    tally = _Tally(lots, classes)
    lender_of = tally.lenders(free)
    wholes = _whole_drives(tally, free, lender_of)
    best = tally.rank({place: tally.holds(place, each) for place, each in wholes.items()}, _WHOLE_SHARES), wholes
    for at_seams in (True, False):
        (unusable, lacking, outside, *_), assignments = best
        if not unusable and not lacking and outside <= (not at_seams):
            return assignments
        best = min([best, *_cut_plans(tally, wholes, lender_of, at_seams)], key=lambda each: each[0])
    (unusable, *_), assignments = best
    return dict.fromkeys(free, Assignment("train")) if unusable else assignments


class _Tally:
    """Counts what a plan keeps. A lot's `holds` are its samples by split, by whom they are lent to, and by class."""

    def __init__(self, lots: Sequence[Lot], classes: int) -> None:
        self.lots, self.classes = lots, classes
        self.borrowers = np.unique(np.concatenate([[-1], *(lot.lent_to for lot in lots)]))  # -1 comes first
        self.kinds = [np.searchsorted(self.borrowers, lot.lent_to) * classes + lot.labels for lot in lots]
        self.settled = {
            place: self._count(place, lot.in_splits) for place, lot in enumerate(lots) if lot.in_splits is not None
        }
        self.totals = np.bincount(np.concatenate([lot.labels for lot in lots]), minlength=classes)

    def holds(self, place: int, assignment: Assignment) -> NDArray[np.int64]:
        return self._count(place, self.lots[place].kept(assignment))

    def _count(self, place: int, in_splits: Mask) -> NDArray[np.int64]:
        counts = [
            np.bincount(self.kinds[place][side], minlength=len(self.borrowers) * self.classes) for side in in_splits
        ]
        return np.reshape(counts, (2, len(self.borrowers), self.classes))

    def lenders(self, free: list[int]) -> dict[int, int]:
        """For each free lot that depends on lent backgrounds, the lot that lends it most."""
        found: dict[int, int] = {}
        for place in sorted(set(free) & set(self.borrowers.tolist())):
            lent = [np.count_nonzero(lot.lent_to == place) for lot in self.lots]
            lender = int(np.argmax(lent))
            makes_chain = lender in found or place in found.values()
            if sum(lent) >= _DEPENDENT_SHARE * len(self.lots[place].labels) and not makes_chain:
                found[place] = lender
        return found

    def rank(self, holds: dict[int, NDArray[np.int64]], wanted_shares: tuple[float, float]) -> tuple[float, ...]:
        """Lower is better. Usable means every class in train and at least two, where there are two, in test."""
        holds = self.settled | holds
        total = np.sum(list(holds.values()), axis=0)
        for column, borrower in enumerate(self.borrowers.tolist()[1:], 1):
            total[~holds[borrower][:, 0].any(axis=1), column] = 0
        counts = total.sum(axis=1)[:, self.totals > 0]
        share = float(counts[1].sum() / max(counts.sum(), 1))
        usable = counts[0].all() and np.count_nonzero(counts[1]) >= min(2, counts.shape[1])
        outside = [not low <= share <= high for low, high in (wanted_shares, _WHOLE_SHARES)]
        off, lacking = abs(share - TEST_SHARE), int(np.count_nonzero(counts == 0))
        return not usable, lacking, sum(outside), round(off, 1) if all(outside) else 0, -int(counts.sum()), off


def _cut_plans(
    tally: _Tally, wholes: dict[int, Assignment], lender_of: dict[int, int], at_seams: bool
) -> Iterator[tuple[tuple[float, ...], dict[int, Assignment]]]:
    """Each plan that cuts one of the largest drives and keeps most of it, with its rank."""
    holds = {place: tally.holds(place, each) for place, each in wholes.items()}
    for place in sorted(wholes, key=lambda place: -len(tally.lots[place].labels))[:_CUT_CANDIDATES]:
        lot, dependants = tally.lots[place], [other for other, lender in lender_of.items() if lender == place]
        for split in OTHER if dependants else ["train"]:
            moved = dict.fromkeys(dependants, Assignment(split))
            others = holds | {other: tally.holds(other, each) for other, each in moved.items()}
            for cut in lot.cuts(lot.seams_us if at_seams else lot.edges_us):
                kept = tally.holds(place, cut)
                if kept.any(axis=(1, 2)).all() and kept.sum() >= (1 - _MOST_LOST) * len(lot.labels):
                    yield tally.rank(others | {place: kept}, _CUT_SHARES), wholes | moved | {place: cut}


def _whole_drives(tally: _Tally, free: list[int], lender_of: dict[int, int]) -> dict[int, Assignment]:
    """Every choice is tried among a dozen drives at a time, the largest first."""
    holds = {place: np.bincount(tally.lots[place].labels, minlength=tally.classes) for place in free}
    settled_test = sum((each[1].sum(axis=0) for each in tally.settled.values()), np.zeros(tally.classes, np.int64))
    in_test = {place: each[1].sum() > each[0].sum() for place, each in tally.settled.items()}
    for place, lender in lender_of.items():
        if lender in holds:
            holds[lender] += holds.pop(place)
        else:
            settled_test += in_test[lender] * holds.pop(place)
    present = tally.totals > 0

    def cost(test: NDArray[np.int64]) -> NDArray[np.float64]:
        test, totals = test[:, present], tally.totals[present]
        overall = np.abs(test.sum(axis=1) / max(totals.sum(), 1) - TEST_SHARE)
        by_class = np.abs(test / totals - TEST_SHARE).sum(axis=1) / max(len(totals), 1)
        return overall + by_class / 2 + (test == 0).sum(axis=1) + 2 * (test == totals).sum(axis=1)

    order = sorted(holds, key=lambda place: -holds[place].sum())
    for start in range(0, len(order), _TRIED_TOGETHER):
        batch = order[start : start + _TRIED_TOGETHER]
        choices = np.arange(2 ** len(batch))[:, None] >> np.arange(len(batch))[::-1] & 1
        added = choices @ np.array([holds[place] for place in batch])
        best = cost(settled_test + added).argmin()
        settled_test += added[best]
        in_test.update(zip(batch, choices[best].astype(bool), strict=True))
    return {place: Assignment("test" if in_test[lender_of.get(place, place)] else "train") for place in free}
