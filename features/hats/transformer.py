"""HATS as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from features.hats import kernel
from features.hats.stream import HatsStream
from features.learning import parameters
from features.learning.batches import Batch, Rows, map_batches
from features.learning.placement import PLACEMENTS, place
from ncars_tools.errors import SettingsError
from ncars_tools.events import Events

MAX_ROW_LENGTH = 1 << 24


@dataclass(eq=False, repr=False)
class HatsOptions:
    """What `HATS` and its classifier share. The defaults are Algorithm 1 with the paper's N-CARS settings.

    Args:
        canvas_wh: Width and height that the cells cover. A larger sample is refused, unless it is stretched.
        cell_size: Side of a cell, the paper's K.
        radius: Reach of a time surface, the paper's rho.
        tau_us: Time constant of the decay.
        window_us: How long an event is remembered, the paper's delta t.
        windows: Descriptors to stack. Each is computed afresh from `window_us` of events, counted from the
            sample's first; the last takes all that remain.
        cross_cells: A time surface sees the events of neighbouring cells too, as in the paper's Equation 4.
        count_ties: An event sees those before it in the stream that have the same timestamp.
        count_self: An event adds 1 to the centre of its own surface.
        divisor: Divide a histogram by the events of its "cell" or of its cell and "polarity", or divide each
            surface by its number of "neighbours".
        square_root: Take the square root of each value, before any normalisation.
        block_cells: Scale each block of this many cells squared to length 1; 0 for none. Blocks do not overlap.
        placement: Leave a sample at the "origin", move it to the "centre", or "stretch" it to fill the canvas.
        jobs: Threads to use; by default one a core.
        scheduler: Address of a dask scheduler whose workers do the work instead.
    """

    canvas_wh: tuple[int, int] = (120, 100)
    cell_size: int = 10
    radius: int = 3
    tau_us: float = 1e9
    window_us: int = 100_000
    windows: int = 1
    cross_cells: bool = False
    count_ties: bool = False
    count_self: bool = False
    divisor: str = "cell"
    square_root: bool = False
    block_cells: int = 0
    placement: str = "origin"
    jobs: int | None = None
    scheduler: str | None = None

    @property
    def row_length(self) -> int:
        return kernel.row_length(self._settings())

    def describe(self, batch: Batch, out: Rows) -> None:
        """Write the rows of one batch into `out`, which is zero. Placing the samples changes the batch."""
        settings = self._settings()
        place(batch, (settings.width, settings.height), self.placement)
        kernel.describe_batch(batch.events, batch.offsets, settings, out)

    def _settings(self) -> kernel.Settings:
        parameters.one_of("placement", self.placement, PLACEMENTS)
        settings = kernel.Settings(
            *parameters.canvas(self.canvas_wh),
            parameters.whole("cell_size", self.cell_size, 1, parameters.MAX_CANVAS_SIDE),
            parameters.whole("radius", self.radius, 0, 64),
            parameters.positive("tau_us", self.tau_us),
            parameters.whole("window_us", self.window_us, 1, 10**15),
            parameters.whole("windows", self.windows, 1, 4096),
            parameters.flag("cross_cells", self.cross_cells),
            parameters.flag("count_ties", self.count_ties),
            parameters.flag("count_self", self.count_self),
            kernel.DIVISORS.index(parameters.one_of("divisor", self.divisor, kernel.DIVISORS)),
            parameters.flag("square_root", self.square_root),
            parameters.whole("block_cells", self.block_cells, 0, parameters.MAX_CANVAS_SIDE),
        )
        if (length := kernel.row_length(settings)) > MAX_ROW_LENGTH:
            raise SettingsError(
                f"These settings give {length:,} values a sample, and the limit is {MAX_ROW_LENGTH:,}. "
                "Use larger cells, a smaller radius or fewer windows."
            )
        return settings


class HATS(HatsOptions, TransformerMixin, BaseEstimator):
    """Histograms of averaged time surfaces (Sironi et al. 2018). `HatsOptions` lists the parameters.

    It gives one float32 row a sample, ordered by window, cell (row-major), polarity, dy, dx: by default 11,760 values.
    """

    def fit(self, samples: Any = None, labels: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        self._settings()
        return self

    def transform(self, samples: Sequence[Events]) -> Rows:
        return map_batches(self.describe, samples, self.row_length, jobs=self.jobs, scheduler=self.scheduler)

    def stream(self) -> HatsStream:
        """A descriptor that is fed chunk by chunk."""
        if self.placement != "origin":
            raise SettingsError('A stream cannot know the size of its sample in advance. Use placement="origin".')
        return HatsStream(self._settings())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
