"""Dividing samples by group, so that near-copies of one scene never stand on both sides of a score."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.intp]

# Few enough that a run of N-CARS spans hundreds of files, enough for five folds of five.
RUNS = 25


def validation_split(
    labels: ArrayLike, groups: ArrayLike | None, share: float = 0.2, seed: int = 0
) -> tuple[Indices, Indices]:
    """Indices of a training part, and of a validation part with about `share` of each class.

    No group is divided. Every class is in the training part, and in the other if its groups allow: of a single
    group nothing is held out. With `groups` None, each sample is its own.
    """
    held_out = _deal(labels, groups, [1 - share, share], seed) == 1
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def group_folds(labels: ArrayLike, groups: ArrayLike | None, folds: int = 5, seed: int = 0) -> Indices:
    """Each sample's fold. Folds share every class about evenly; with fewer groups than folds, some stay empty."""
    return _deal(labels, groups, [1 / folds] * folds, seed)


def consecutive_runs(kinds: Sequence[Hashable]) -> list[int]:
    """Cut the samples of each kind, in their order, into `RUNS` equal runs, and give each sample's run."""
    members = defaultdict(list)
    for index, kind in enumerate(kinds):
        members[kind].append(index)
    runs = np.empty(len(kinds), int)
    for indices in members.values():
        runs[indices] = np.arange(len(indices)) * min(RUNS, len(indices)) // len(indices)
    return runs.tolist()


def joined_by_tracks(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Each row's group, with the groups that one track runs through joined into one.

    Where that would put over a quarter of the rows in one group, as on a short, busy drive, none are joined: there
    would be nothing left to hold out.
    """
    parent = {row["group"]: row["group"] for row in rows}

    def root(group: str) -> str:
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return group

    first_group: dict[tuple[str | None, str], str] = {}
    for row in rows:
        if track := row.get("track"):
            parent[root(row["group"])] = root(first_group.setdefault((row.get("recording"), track), row["group"]))
    joined = [root(row["group"]) for row in rows]
    return joined if max(Counter(joined).values(), default=0) <= len(rows) / 4 else [row["group"] for row in rows]


def _deal(labels: ArrayLike, groups: ArrayLike | None, shares: list[float], seed: int) -> Indices:
    """Each sample's part. Groups go, large ones first, to the part that is shortest of their classes."""
    classes, class_of = np.unique(labels, return_inverse=True)
    names, group_of = np.unique(np.arange(len(class_of)) if groups is None else groups, return_inverse=True)
    holds = np.zeros((len(names), len(classes)))
    np.add.at(holds, (group_of, class_of), 1)
    holds /= holds.sum(axis=0)

    # The jitter lets the seed decide among groups of like size.
    order = np.argsort(-holds.sum(axis=1) * np.random.default_rng(seed).uniform(0.5, 1.5, len(names)))
    missing = np.repeat(np.array(shares)[:, None], len(classes), axis=1)
    part_of = np.empty(len(names), np.intp)
    for group in order:
        part_of[group] = part = ((missing @ holds[group] - holds[group] @ holds[group] / 2) / shares).argmax()
        missing[part] -= holds[group]
    _spread_classes(part_of, holds, len(shares))
    return part_of[group_of]


def _spread_classes(part_of: Indices, holds: NDArray[np.float64], parts: int) -> None:
    """Give each part that lacks a class the smallest group of it that another can spare. Part 0 takes any."""
    present = holds > 0
    carriers = np.array([present[part_of == part].sum(axis=0) for part in range(parts)])
    for part, label in np.argwhere(carriers == 0):
        spare = present[:, label] & ~(present & (carriers[part_of] == 1)).any(axis=1)
        if part == 0 and not spare.any():
            spare = present[:, label]
        if carriers[part, label] == 0 and spare.any():
            group = np.where(spare, holds.sum(axis=1), np.inf).argmin()
            carriers[part_of[group]] -= present[group]
            carriers[part] += present[group]
            part_of[group] = part
