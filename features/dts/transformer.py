"""Dynamic time surfaces with equal cell weights, as a scikit-learn transformer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from features.dts.settings import SurfaceSettings
from features.dts.surfaces import cell_sums, event_patches
from features.learning import parameters
from features.learning.batches import Batch, Rows, map_batches, require_fit, unpack
from ncars_tools.events import Events


@dataclass(eq=False, repr=False, kw_only=True)
class DTS(SurfaceSettings, TransformerMixin, BaseEstimator):
    """One float32 row a sample: its surfaces summed over time, ordered by dy, dx, cell (row-major).

    Every cell weight is 1. The defaults give 3,000 values; `SurfaceSettings` describes the parameters. `jobs` is the
    threads to use, by default one a core, and `scheduler` the address of a dask scheduler to use instead.
    """

    jobs: int | None = None
    scheduler: str | None = None

    def fit(self, samples: Any = None, labels: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        self.grid()
        return self

    def transform(self, samples: Sequence[Events]) -> Rows:
        return map_batches(self._describe, samples, self.grid().size, jobs=self.jobs, scheduler=self.scheduler)

    def by_step(self, samples: Sequence[Events], batch_size: int = 64) -> Iterator[Rows]:
        """Yield the surfaces of `batch_size` samples at a time, as (samples, steps, values)."""
        grid, size = self.grid(), parameters.whole("batch_size", batch_size, 1)
        for start in range(0, len(samples), size):
            rows = map_batches(self._describe, samples[start : start + size], grid.steps * grid.size, jobs=self.jobs)
            yield rows.reshape(-1, grid.steps, grid.size)

    def _describe(self, batch: Batch, out: Rows) -> None:
        """Fill rows that have room either for every step or for their sum."""
        grid = self.grid()
        require_fit(batch, self.canvas_wh)
        weights = np.ones(grid.cell_shape, np.float32).ravel()
        steps = out.shape[1] // grid.size
        for sample, row in zip(unpack(batch), out, strict=True):
            patches = event_patches(sample, grid)
            if steps == 1:
                patches.step[:] = 0
            row.reshape(steps, grid.size)[:, patches.entries] = cell_sums(patches, weights, steps)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
