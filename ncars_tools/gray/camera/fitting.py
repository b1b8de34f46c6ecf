"""The geometry and the clock that explain a set of matches, fitted together.

Driving forwards, a later time looks much like a closer view, so fitting the two in turn stalls. Parallax moves each
match by its own amount, but always along the line between the cameras. So that direction is found too, and what
happens along it counts for little.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.gray.camera.changes import working_cell
from ncars_tools.gray.camera.geometry import Geometry, Lens, Points, Size, plain_mapping
from ncars_tools.gray.camera.matching import Matches

LEAST_MATCHES = 20

_LEAST_CORRELATION = 0.4
_MOST_MATCHES = 5000
_INDEPENDENT_MATCHES = 400  # neighbours in space and time share their errors, so more than this add no certainty
_MATCH_ERROR = 0.25  # in working cells: what no tile does better than
_AGREE_WITHIN = 3.0  # standard errors
_LEAST_PARALLAX, _PARALLAX_PATTERN = 0.1, 3.0  # in working cells
USUAL_DRIFT = 200e-6
_MOMENT_US = 300_000
_NUISANCE_SPREADS = (0.2, 1.0, 1.0)

# The geometry's parameters, in units of half the diagonal, with the spread of what real rigs have.
_SPREADS = {
    "zoom": 1.0,
    "turn": 1.0,
    "shift_x": 1.0,
    "shift_y": 1.0,
    "stretch": 0.01,
    "shear": 0.01,
    "tilt_x": 0.05,
    "tilt_y": 0.05,
    "video_k1": 0.2,
    "video_k2": 0.02,
    "video_centre_x": 0.02,
    "video_centre_y": 0.02,
    "sensor_k1": 0.02,
}
_STRETCH = list(_SPREADS).index("stretch")
_SQUEEZED = 0.04  # a stretch beyond this is a video that was resized to another shape


@dataclass(frozen=True)
class Clock:
    """The events' clock reads `offset_us + rate * t` when the video's reads t."""

    offset_us: float
    rate: float = 1.0

    def __call__(self, video_us: Any) -> Any:
        return self.offset_us + self.rate * video_us

    def later(self, by_us: float) -> "Clock":
        return Clock(self.offset_us + by_us, self.rate)


@dataclass(frozen=True)
class Fit:
    """`clocks` has a clock for each run of matches. The errors are standard errors, in sensor pixels where they apply.

    `agreeing` says which matches the fit explains, and `trust` is their share among the better correlated half. Poor
    events lower the first, but only a wrong match lowers the second.
    """

    geometry: Geometry
    clocks: list[Clock]
    agreeing: NDArray[np.bool_]
    trust: float
    clock_error_us: float
    pixel_error: float


def fit(
    matches: Matches, start: Geometry, clock: Clock, runs: NDArray[np.int64] | None = None, keep_geometry: bool = False
) -> Fit | None:
    """Fit from a rough geometry and clock. Returns None if too few matches are any good.

    Args:
        runs: For each match, the number of its run. Runs share the clock's rate, but each has its own offset.
        keep_geometry: Fit only the clock and the parallax.
    """
    runs = np.zeros(len(matches), np.int64) if runs is None else runs
    good = np.flatnonzero(matches.correlation >= _LEAST_CORRELATION)
    if len(good) < LEAST_MATCHES:
        return None
    good = good[np.unique(np.linspace(0, len(good) - 1, _MOST_MATCHES).astype(int))]
    problem = _Problem(matches[good], runs[good], int(runs.max()) + 1, start, clock, keep_geometry)
    problem.solve(drift_spread=0.05, rounds=10)
    # A short clip cannot measure a real clock's drift, and should not pass its noise off as one.
    if abs(problem.rate - 1) < 4 * problem.rate_error:
        problem.solve(drift_spread=USUAL_DRIFT, rounds=3)
    geometry, clocks = problem.geometry(), problem.clocks()
    times_us = np.array([each.offset_us for each in clocks])[runs] + problem.rate * matches.video_us
    agreeing = agreement(matches, misses(matches, geometry, times_us), geometry)
    trust = float(agreeing[matches.correlation >= np.median(matches.correlation)].mean())
    return Fit(geometry, clocks, agreeing, trust, *problem.errors())


@dataclass(frozen=True)
class Slip:
    """How a short excerpt departs from a geometry and a clock, and how many of its matches then agree."""

    late_us: float
    error_us: float
    moved: float  # in working cells, leaving out what parallax explains
    agreeing: int


def slip(matches: Matches, geometry: Geometry, clock: Clock) -> Slip | None:
    """Fit a delay and a shift of the whole picture. Returns None if too few matches are any good."""
    matches = matches[matches.correlation >= _LEAST_CORRELATION]
    if len(matches) < LEAST_MATCHES:
        return None
    cell = working_cell(geometry.sensor_wh)
    parallax = _overstated(np.array(geometry.parallax_xy), cell)
    miss = misses(matches, geometry, clock(matches.video_us))
    slopes = np.concatenate([matches.velocity_xy[:, :, None], np.tile(np.eye(2), (len(miss), 1, 1))], axis=2)
    solution: NDArray[np.floating] = np.zeros(3)
    prior = np.diag([1, 1 / (20 * cell) ** 2, 1 / (20 * cell) ** 2])
    for slack in (4, 2, 1, 0, 0, 0):
        weights = _robust(_weights(matches, parallax, cell * (_MATCH_ERROR + slack)), miss - slopes @ solution)
        normal, pull = _normal_equations(slopes, weights, miss)
        solution = np.linalg.solve(normal + prior, pull)
    error_s = np.sqrt(np.linalg.inv(normal * min(_INDEPENDENT_MATCHES / 8 / len(miss), 1) + prior)[0, 0])
    shift = geometry.without_parallax(solution[None, 1:])[0]
    agreeing = agreement(matches, miss - slopes @ solution, geometry)
    return Slip(solution[0] * 1e6, error_s * 1e6, float(np.hypot(*shift)) / cell, int(agreeing.sum()))


def misses(matches: Matches, geometry: Geometry, times_us: NDArray[np.float64]) -> Points:
    """From each tile, as it stood at `times_us` of the events, to where the geometry puts its match."""
    moved = matches.velocity_xy * (times_us - matches.events_us)[:, None] / 1e6
    return np.nan_to_num(geometry.to_sensor(matches.video_xy) - matches.sensor_xy - moved, nan=1e3)


def agreement(matches: Matches, miss: Points, geometry: Geometry) -> NDArray[np.bool_]:
    """Which matches are good ones and lie where they should."""
    weights = _weights(matches, np.divide(geometry.parallax_xy, 2), working_cell(geometry.sensor_wh) * _MATCH_ERROR)
    return (matches.correlation >= _LEAST_CORRELATION) & (_distances(weights, miss) < _AGREE_WITHIN**2)


class _Problem:
    """Gauss-Newton with Cauchy weights. The unknowns are the geometry and the clocks."""

    def __init__(
        self, matches: Matches, runs: NDArray[np.int64], run_count: int, start: Geometry, clock: Clock, keep: bool
    ) -> None:
        self._matches, self._start, self._keep = matches, start, keep
        self._cell = working_cell(start.sensor_wh)
        self._parallax = np.array(start.parallax_xy)
        # Slopes are taken at the tiles, not at their matches, or shrinking the picture would pass for a better fit.
        tiles, self._tile_of = np.unique(matches.sensor_xy, axis=0, return_inverse=True)
        self._tile_xy = start.to_video(tiles)
        self._base = plain_mapping(self._tile_xy, tiles)
        self._squeeze = float(np.divide(*np.linalg.norm(self._base[:2, :2], axis=0)))
        self._middle_us = float(matches.video_us.mean())
        self._origin_us = clock(self._middle_us)
        self._seconds = (matches.video_us - self._middle_us) / 1e6
        self._clock_terms = np.c_[np.eye(run_count)[runs], self._seconds]
        self._shape = np.zeros(0 if keep else len(_SPREADS))
        late_s = self._clock_terms[:, :-1] * (matches.events_us - clock(matches.video_us))[:, None] / 1e6
        self._timing = np.r_[late_s.sum(axis=0) / np.bincount(runs, minlength=run_count).clip(1), clock.rate - 1]
        self._slacks = [4.0, 3.0, 2.0, 1.0, 0.5]
        self._covariance = np.zeros((0, 0))

    @property
    def rate(self) -> float:
        return 1 + float(self._timing[-1])

    @property
    def rate_error(self) -> float:
        return float(np.sqrt(self._covariance[-1, -1]))

    def clocks(self) -> list[Clock]:
        first_us = self._origin_us - self.rate * self._middle_us
        return [Clock(first_us + late_s * 1e6, self.rate) for late_s in self._timing[:-1].tolist()]

    def geometry(self) -> Geometry:
        return replace(self._geometry_of(self._shape), parallax_xy=tuple(self._parallax.tolist()))

    def errors(self) -> tuple[float, float]:
        """The largest standard error of the clock, and the 95th percentile of the geometry's across parallax."""
        shape, timing = len(self._shape), len(self._timing)
        terms = self._clock_terms
        clock_variance = ((terms @ self._covariance[-timing:, -timing:]) * terms).sum(axis=1).max()
        slopes = self._shape_slopes(np.r_[self.geometry().shared_points[0], self._matches.video_xy[:1]])
        along = np.outer(self._parallax, self._parallax) / (self._parallax @ self._parallax or 1)
        slopes -= along @ slopes
        variances = np.einsum("nip,pq,niq->n", slopes, self._covariance[:shape, :shape], slopes)
        return float(np.sqrt(clock_variance)) * 1e6, float(np.sqrt(np.percentile(variances, 95)))

    def solve(self, drift_spread: float, rounds: int) -> None:
        matches, speeds = self._matches, np.hypot(*self._matches.velocity_xy.T)
        share = min(_INDEPENDENT_MATCHES / len(matches), 1)
        for _ in range(rounds):
            times_us = self._origin_us + (self._seconds + self._clock_terms @ self._timing) * 1e6
            miss = misses(matches, self._geometry_of(self._shape), times_us)
            # The first rounds allow for a rough start, and stay near the usual rig so that parallax can show itself.
            slack = self._slacks.pop(0) if self._slacks else 0
            if slack < 3:
                self._parallax = _parallax(matches, miss, _LEAST_PARALLAX * self._cell)
            # The velocities carry the matches only so far in time.
            slack = max(slack, np.mean(speeds * np.abs(times_us - matches.events_us)) / 1e6 / self._cell)
            parallax = _overstated(self._parallax, self._cell)
            weights = _robust(_weights(matches, parallax, self._cell * (_MATCH_ERROR + slack)), miss)
            clock_slopes = -matches.velocity_xy[:, :, None] * self._clock_terms[:, None]
            shape_slopes = self._shape_slopes(self._tile_xy)[self._tile_of]
            slopes = np.concatenate([shape_slopes, clock_slopes, self._nuisance_slopes(miss)], axis=2)
            normal, pull = _normal_equations(slopes, weights * share / (1 + 3 * slack**2), miss)

            offset_spreads = np.full(len(self._timing) - 1, np.inf)
            spreads = np.r_[
                list(_SPREADS.values())[: len(self._shape)], offset_spreads, drift_spread, _NUISANCE_SPREADS
            ]
            if not self._keep and (slack >= 3 or abs(self._shape[_STRETCH]) + abs(self._squeeze - 1) > _SQUEEZED):
                spreads[_STRETCH] = 0.2
            unknowns = np.r_[self._shape, self._timing, 0, 0, 0]
            covariance = np.linalg.inv(normal + np.diag(spreads**-2.0 + 1e-6))
            unknowns -= covariance @ (pull + unknowns / spreads**2)
            self._shape, self._timing = np.split(unknowns[:-3], [len(self._shape)])
            self._covariance = covariance[:-3, :-3]

    def _nuisance_slopes(self, miss: Points) -> NDArray[np.float64]:
        """The slopes of three unknowns that are fitted but not kept, because each could pass for a late clock.

        Events trail a moving edge by part of a pixel, whatever its speed. And the direction of parallax may be a little
        off, which shows most on near things: those that lie far along it, and those that move fast.
        """
        velocity, reach = self._matches.velocity_xy, np.hypot(*self._parallax) or 1
        speeds, across = np.hypot(*velocity.T) + 1e-9, self._parallax[::-1] * (1, -1) / reach
        nearness = (miss @ self._parallax / reach, speeds / speeds.mean() * self._cell)
        return np.stack(
            [velocity / speeds[:, None] * self._cell, *(np.outer(each, across) for each in nearness)], axis=2
        )

    def _shape_slopes(self, video_xy: Points) -> NDArray[np.float64]:
        here = self._geometry_of(self._shape).to_sensor(video_xy)
        slopes = np.empty((len(here), 2, len(self._shape)))
        for i, nudge in enumerate(np.eye(len(self._shape)) * 1e-5):
            slopes[:, :, i] = (self._geometry_of(self._shape + nudge).to_sensor(video_xy) - here) / 1e-5
        return np.nan_to_num(slopes)

    def _geometry_of(self, shape: NDArray[np.float64]) -> Geometry:
        if self._keep:
            return self._start
        zoom, turn, shift_x, shift_y, stretch, shear, tilt_x, tilt_y, k1, k2, centre_x, centre_y, k = shape.tolist()
        video_wh, sensor_wh = self._start.video_wh, self._start.sensor_wh
        video_focal, sensor_focal = _half_diagonal(video_wh), _half_diagonal(sensor_wh)
        x, y = _centre(video_wh)
        centre = (x + centre_x * video_focal, y + centre_y * video_focal)
        sensor_lens = Lens((sensor_focal, sensor_focal), _centre(sensor_wh), (k,))
        change = np.array(
            [
                [1 + zoom, shear - turn, shift_x],
                [shear + turn, 1 + zoom, shift_y],
                [tilt_x, tilt_y, 1],
            ]
        )
        homography = sensor_lens.camera_matrix @ change @ np.linalg.inv(sensor_lens.camera_matrix) @ self._base
        homography = homography @ [[1 + stretch, 0, -stretch * x], [0, 1 - stretch, stretch * y], [0, 0, 1]]
        video_lens = Lens((video_focal / self._squeeze, video_focal), centre, (k1, k2), "inverse")
        return Geometry(video_wh, sensor_wh, homography, video_lens, sensor_lens)


def _parallax(matches: Matches, miss: Points, least: float) -> NDArray[np.float64]:
    """The direction in which the misses spread most, and how far nearly all reach. Zero if they spread evenly."""
    strengths = np.linalg.eigvalsh(matches.precision)[:, 0] * matches.correlation**2
    corners = strengths >= np.percentile(strengths, 60)  # they are sure in both directions
    # Each moment is taken by itself, so that a bump of the whole picture does not pass for parallax.
    miss, steps = miss[corners], np.unique(matches.video_us[corners] // _MOMENT_US, return_inverse=True)[1]
    miss = miss - np.array([np.median(miss[steps == step], axis=0) for step in range(steps.max() + 1)])[steps]
    angles = np.linspace(-np.pi / 2, np.pi / 2, 60, endpoint=False)
    directions = np.array([np.cos(angles), np.sin(angles)])
    along = np.abs(miss @ directions)
    narrowest = int(np.argmin(np.log1p((along / least) ** 2).mean(axis=0)))
    across, spread = np.percentile(along[:, [narrowest, narrowest - 30]], 68, axis=0)
    if spread < np.hypot(across, least):
        return np.zeros(2)
    on_the_line = miss[along[:, narrowest] <= 2 * across]
    return np.linalg.eigh(np.cov(on_the_line.T))[1][:, 1] * np.percentile(along[:, narrowest - 30], 95)


def _overstated(parallax_xy: NDArray[np.float64], cell: int) -> NDArray[np.float64]:
    """The ground and the walls give parallax a steady pattern, which does not average out as noise would."""
    return parallax_xy * (2 + _PARALLAX_PATTERN * cell / (np.hypot(*parallax_xy) or 1))


def _weights(matches: Matches, parallax_xy: NDArray[np.float64], least_error: float) -> NDArray[np.float64]:
    """Each match's precision, less what parallax and the least error take from it: (P⁻¹ + C)⁻¹ = P (1 + C P)⁻¹."""
    more = np.outer(parallax_xy, parallax_xy) + least_error**2 * np.eye(2)
    (a, b), (c, d) = (np.eye(2) + more @ matches.precision).transpose(1, 2, 0)
    return matches.precision @ (np.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1)


def _distances(weights: NDArray[np.float64], miss: Points) -> NDArray[np.float64]:
    return np.einsum("ni,nij,nj->n", miss, weights, miss)


def _robust(weights: NDArray[np.float64], miss: Points) -> NDArray[np.float64]:
    return weights / (1 + _distances(weights, miss) / 4)[:, None, None]


def _normal_equations(slopes: Any, weights: Any, miss: Points) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    weighted = (weights @ slopes).reshape(-1, slopes.shape[2]).T
    return weighted @ slopes.reshape(-1, slopes.shape[2]), weighted @ miss.ravel()


def _centre(size_wh: Size) -> tuple[float, float]:
    return (size_wh[0] - 1) / 2, (size_wh[1] - 1) / 2


def _half_diagonal(size_wh: Size) -> float:
    return float(np.hypot(*size_wh)) / 2
