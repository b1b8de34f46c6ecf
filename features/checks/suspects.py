"""Which labels are likeliest wrong, by a classifier that never saw the sample's group.

The classifier is kernel ridge regression on a few HATS descriptors. All folds share one Gram matrix, so fitting
again after labels have changed takes seconds.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.learning.parameters import MAX_CANVAS_SIDE
from ncars_tools.datasets.groups import group_folds
from ncars_tools.events import Events

if TYPE_CHECKING:
    from features.learning.batches import Batch, Rows
    from features.learning.streaming import AnyRows

_FOLDS = 10
_LANDMARKS = 1500
_GAMMA = 0.5
_RIDGE = 0.1
_OVERRULE_MARGIN = 0.3
_SHARPNESS = 4.0

# Shape and motion, each on a grid over the stretched sample and pooled over the sample at its own scale.
_VIEWS: tuple[dict[str, Any], ...] = (
    {"placement": "stretch", "canvas_wh": (48, 48), "cell_size": 16, "block_cells": 3},
    {"placement": "stretch", "canvas_wh": (48, 48), "cell_size": 24, "block_cells": 2, "tau_us": 5e3},
    {"radius": 5, "block_cells": 1},
    {"block_cells": 1, "tau_us": 5e3},
)
_SIZE_COLUMNS = 4
_EDGES = np.cumsum([0, _SIZE_COLUMNS, 9 * 98, 4 * 98, 242, 98])


def suspicion(
    samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None, *, seed: int = 0
) -> NDArray[np.float64]:
    """For each sample a score from 0 to 1, higher where its label is likelier wrong. See `suspicion_from`."""
    return suspicion_from(describe(samples), labels, groups, seed=seed)


def describe(
    samples: Sequence[Events],
    *,
    folder: Path | None = None,
    keys: Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> "AnyRows":
    """The rows that `suspicion_from` takes. Each depends on its own sample alone, which may be of any size.

    Many rows, or any with a `folder`, are kept on disk for the next call. `feature_rows` describes the arguments.
    """
    from features.learning.streaming import feature_rows

    name, length = f"suspects {_VIEWS}", int(_EDGES[-1])
    return feature_rows(_describe, samples, length, name=name, folder=folder, keys=keys, jobs=jobs, scheduler=scheduler)


def suspicion_from(
    rows: "AnyRows",
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> NDArray[np.float64]:
    """Scores from 0 to 1; above 0.5 the classifier prefers another class.

    `weights` say how much each sample counts in training. A sample whose class occurs in no other fold cannot be
    judged, and scores 0.
    """
    from scipy.linalg import cho_solve

    classes, targets = np.unique(labels, return_inverse=True)
    scores = np.zeros(len(targets))
    if len(classes) < 2:
        return scores
    weights = np.ones(len(targets), np.float32) if weights is None else np.asarray(weights, np.float32)
    fold_of = group_folds(targets, groups, _FOLDS, seed)
    folds = [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]
    parts = _kernel_basis(rows, folds, np.random.default_rng(seed))

    grams = [_gram(part * np.sqrt(weights[fold, None])) for part, fold in zip(parts, folds, strict=True)]
    total = np.sum(grams, axis=0, dtype=np.float64) + _RIDGE * weights.mean().clip(1) * np.eye(len(grams[0]))
    factors = [(np.linalg.cholesky(total - grams.pop(0)).T, False) for _ in folds]  # upper, in Fortran order

    def out_of_fold(taught: NDArray[np.intp]) -> NDArray[np.float64]:
        wanted = np.eye(len(classes), dtype=np.float32)[taught] * weights[:, None]
        moments = np.array([part.T @ wanted[fold] for part, fold in zip(parts, folds, strict=True)], np.float64)
        votes = np.empty(wanted.shape)
        for fold, part, factor, own in zip(folds, parts, factors, moments, strict=True):
            votes[fold] = part @ cho_solve(factor, moments.sum(axis=0) - own, check_finite=False).astype(np.float32)
        return votes

    # Wrong labels blur the first fit, so the second is taught the first one's confident corrections.
    votes = out_of_fold(targets)
    overruled = (_lead_of_rival(votes, targets) > _OVERRULE_MARGIN) & (weights <= 1)
    lead = _lead_of_rival(out_of_fold(np.where(overruled, votes.argmax(axis=1), targets)), targets)

    taught = np.zeros((_FOLDS, len(classes)), np.int64)
    np.add.at(taught, (fold_of, targets), weights > 0)
    judged = (taught.sum(axis=0) - taught)[fold_of, targets] > 0
    scores[judged] = 1 / (1 + np.exp(-_SHARPNESS * lead[judged]))
    return scores


def _describe(batch: "Batch", out: "Rows") -> None:
    from features.hats.views import describe_views, view

    sizes = np.maximum(batch.sizes, 1)
    density = np.maximum(np.diff(batch.offsets), 1) / sizes.prod(axis=1)
    out[:, :_SIZE_COLUMNS] = np.log(np.column_stack([sizes, sizes[:, 0] / sizes[:, 1], density]))
    if sizes.max() > MAX_CANVAS_SIDE:  # a stray coordinate in one file must not stop the check of them all
        for values in (batch.events["x"], batch.events["y"]):
            values.clip(max=MAX_CANVAS_SIDE - 1, out=values)
        sizes = batch.sizes.clip(max=MAX_CANVAS_SIDE, out=batch.sizes).clip(1)
    one_cell = {"canvas_wh": tuple(sizes.max(axis=0)), "cell_size": sizes.max()}
    describe_views([view(**(one_cell | options)) for options in _VIEWS], batch, out[:, _SIZE_COLUMNS:])


def _kernel_basis(rows: "AnyRows", folds: list[NDArray[np.intp]], rng: np.random.Generator) -> list["Rows"]:
    """For each fold, Nystrom features of a Gaussian kernel in which every view weighs the same."""
    from features.learning.streaming import column_moments, row_blocks

    mean, variances = column_moments(rows)
    gains = np.ones(len(mean))
    gains[:_SIZE_COLUMNS] /= np.maximum(variances[:_SIZE_COLUMNS], 0.05**2)
    for start, end in pairwise(_EDGES):
        gains[start:end] /= max(float(gains[start:end] @ variances[start:end]) * (len(_EDGES) - 1), 1e-6)
    centre, scale = mean.astype(np.float32), np.sqrt(_GAMMA * gains).astype(np.float32)
    chosen = rows[rng.permutation(len(rows))[:_LANDMARKS]]
    landmarks = (chosen - centre) * scale
    landmark_norms = np.einsum("ij,ij->i", landmarks, landmarks)

    def kernel(block: "Rows") -> "Rows":
        block = (block - centre) * scale
        return np.exp(2 * block @ landmarks.T - np.einsum("ij,ij->i", block, block)[:, None] - landmark_norms)

    root = np.linalg.cholesky(kernel(chosen) + 1e-3 * np.eye(len(chosen)))
    whiten = np.linalg.inv(root).T.astype(np.float32)
    return [np.concatenate([kernel(block) @ whiten for _, block in row_blocks(rows, fold)]) for fold in folds]


def _gram(part: "Rows") -> "Rows":
    return part.T @ part


def _lead_of_rival(votes: NDArray[np.float64], targets: NDArray[np.intp]) -> NDArray[np.float64]:
    own = np.arange(votes.shape[1]) == targets[:, None]
    return np.where(own, -np.inf, votes).max(axis=1) - votes[own]
