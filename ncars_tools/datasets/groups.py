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
    """Each row's group, changed so that all the samples of one object are in the same one.

    The groups that an object runs through are joined. On a busy drive that would chain them all together and leave
    nothing to hold out. So where over a quarter of the rows would be joined, each object moves instead to the group
    that has most of its samples.
    """
    parent = {row["group"]: row["group"] for row in rows}

    def root(group: str) -> str:
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return group

    groups_of: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if name := _object(row):
            groups_of[name][row["group"]] += 1
    home = {name: max(sorted(groups), key=groups.__getitem__) for name, groups in groups_of.items()}
    for name, groups in groups_of.items():
        for group in groups:
            parent[root(group)] = root(home[name])
    joined = [root(row["group"]) for row in rows]
    too_large = {group for group, count in Counter(joined).items() if count > len(rows) / 4}
    return [
        home.get(_object(row), row["group"]) if group in too_large else group
        for row, group in zip(rows, joined, strict=True)
    ]


def kept_apart(rows: Sequence[Mapping[str, str]], held_out: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows to keep, so that the held-out ones share no group of samples.csv and no object with the others.

    A group keeps the side that has most of it, and an object the held-out side.
    """
    group_of = np.unique([row["group"] for row in rows], return_inverse=True)[1]
    kept = held_out == (2 * np.bincount(group_of, held_out) > np.bincount(group_of))[group_of]
    held_objects = {_object(rows[index]) for index in np.flatnonzero(kept & held_out).tolist()} - {None}
    return kept & (held_out | np.array([_object(row) not in held_objects for row in rows], bool))


def _object(row: Mapping[str, str]) -> Hashable:
    return row.get("object") or ((row.get("recording"), row["track"]) if row.get("track") else None)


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
