"""The parameters that the extractor and the classifier share, and the grid that they describe."""

from dataclasses import dataclass
from math import ceil, exp
from numbers import Real

from features.dts.surfaces import Grid
from features.learning import parameters
from ncars_tools.errors import SettingsError

MAX_VALUES = 1 << 28  # in one array: a gigabyte
MAX_STEPS = 100_000
_MOST_TIME_CONSTANTS_PER_STEP = 20


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceSettings:
    """The defaults are the authors' for N-CARS. A canvas of height 1 makes cells and patches one-dimensional.

    Args:
        canvas_wh: Width and height that the cells cover. A larger sample is refused.
        cell_size: Side of a cell.
        radius: Reach of a patch, which crosses cell borders.
        polarities: 2, or 1 to treat all events alike.
        step_us: Length of a time step.
        steps: Steps from a sample's first event. Later events are left out.
        tau1_us, tau2_us, b: The kernel `exp(-t / tau1) - b * tau1 / tau2 * exp(-t / tau2)`. It is the zero-sum kernel
            for `b=1` and the single exponential for `b=0`.
    """

    canvas_wh: tuple[int, int] = (120, 100)
    cell_size: int = 10
    radius: int = 2
    polarities: int = 2
    step_us: int = 1000
    steps: int = 100
    tau1_us: float = 10_000
    tau2_us: float = 20_000
    b: float = 1.0

    def grid(self) -> Grid:
        width, height = parameters.canvas(self.canvas_wh)
        cell = parameters.whole("cell_size", self.cell_size, 1, parameters.MAX_CANVAS_SIDE)
        radius = parameters.whole("radius", self.radius, 0, 64)
        if not isinstance(self.b, Real) or not 0 <= self.b <= 100:
            raise SettingsError(f"b must be from 0 (single exponential) to 100, with 1 zero-sum, but it is {self.b!r}.")
        grid = Grid(
            columns=ceil(width / cell),
            rows=ceil(height / cell),
            cell_width=cell,
            cell_height=cell if height > 1 else 1,
            radius_x=radius,
            radius_y=radius if height > 1 else 0,
            polarities=parameters.whole("polarities", self.polarities, 1, 2),
            step_us=parameters.whole("step_us", self.step_us, 1, 10**12),
            steps=parameters.whole("steps", self.steps, 1, MAX_STEPS),
            fast_decay=self._decay("tau1_us"),
            slow_decay=self._decay("tau2_us"),
            slow_weight=float(self.b * self.tau1_us / self.tau2_us),
        )
        if self.b and self.tau1_us >= self.tau2_us:
            raise SettingsError(f"tau1_us must be below tau2_us, but they are {self.tau1_us} and {self.tau2_us}.")
        if grid.size * grid.steps > MAX_VALUES:
            raise SettingsError(
                f"These settings give {grid.size * grid.steps:,} values a sample, and the limit is {MAX_VALUES:,}. "
                "Use larger cells, a smaller radius or fewer steps."
            )
        return grid

    def _decay(self, name: str) -> float:
        """What one step leaves of a value with the time constant `name`."""
        tau_us = parameters.positive(name, getattr(self, name))
        if self.step_us > _MOST_TIME_CONSTANTS_PER_STEP * tau_us:
            raise SettingsError(f"{name}={tau_us:g} leaves nothing after a step of {self.step_us} us. Is it in us?")
        return exp(-self.step_us / tau_us)
