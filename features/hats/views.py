"""Several HATS descriptors of one sample, side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from features.hats.transformer import HATS
from features.learning.batches import Batch, Rows


def view(**options: Any) -> HATS:
    """HATS with the readings that classify best: across cells, each event counting itself, square roots."""
    return HATS(cross_cells=True, count_self=True, square_root=True, **options)


def describe_views(views: Sequence[HATS], batch: Batch, out: Rows) -> None:
    start = 0
    for hats in views:
        rows = np.zeros((len(out), hats.row_length), np.float32)
        hats.describe(batch if hats.placement == "origin" else batch.copy(), rows)
        out[:, start : start + rows.shape[1]] = rows
        start += rows.shape[1]
