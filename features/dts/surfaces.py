"""Dynamic time surfaces (Yoo and Jeong 2022, Eq. 5-8 and 17), computed only at the pixels that fire."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.events import Events

Floats = NDArray[np.float32]
Indices = NDArray[np.uint32]

# The banks are rescaled before their values, or the squares of those, could leave the range of a float32.
_SMALLEST_SCALE = 1e-12


class Grid(NamedTuple):
    """How space and time are divided, and the temporal kernel `fast_decay**age - slow_weight * slow_decay**age`."""

    columns: int
    rows: int
    cell_width: int
    cell_height: int
    radius_x: int
    radius_y: int
    polarities: int
    step_us: int
    steps: int
    fast_decay: float
    slow_decay: float
    slow_weight: float

    @property
    def size(self) -> int:
        """The values in one step's surface: offsets (dy, dx), then cells (row, column)."""
        return (2 * self.radius_y + 1) * (2 * self.radius_x + 1) * self.rows * self.columns

    @property
    def cell_shape(self) -> tuple[int, int, int]:
        return self.polarities, self.cell_height, self.cell_width


class Patches(NamedTuple):
    """The normalised time surface around each pixel that fires, once for each step in which it does."""

    values: Floats  # (patches, offsets)
    step: Indices
    cell: Indices  # among the cells that have events
    place: Indices  # of the pixel in the flattened cell weights
    entries: Indices  # for each offset of each cell that has events, its index in the whole surface


@njit(cache=True, nogil=True, fastmath=True)
def event_patches(events: Events, grid: Grid) -> Patches:
    """The patches of time-sorted events that start at time 0 or later. Events off the grid are left out."""
    width, height = grid.columns * grid.cell_width, grid.rows * grid.cell_height
    stride = width + 2 * grid.radius_x
    plane = stride * (height + 2 * grid.radius_y)
    offsets = np.array(
        [np.uint64(dy * stride + dx) for dy in range(2 * grid.radius_y + 1) for dx in range(2 * grid.radius_x + 1)]
    )
    step, cell, place, corner, cells = _firing_pixels(events, grid, stride, plane)

    # Nothing decays in the banks. Later events are stored larger instead, and values are scaled down when read.
    bank = np.zeros((grid.polarities * plane, 2), np.float32)
    fast_scale = slow_scale = 1.0
    values = np.empty((len(step), len(offsets)), np.float32)
    start = 0
    for now in range(grid.steps):
        fast_scale *= grid.fast_decay
        slow_scale *= grid.slow_decay
        if min(fast_scale, slow_scale) < _SMALLEST_SCALE:
            bank[:, 0] *= fast_scale
            bank[:, 1] *= slow_scale
            fast_scale = slow_scale = 1.0
        end = start
        while end < len(step) and step[end] == now:
            centre = corner[end] + offsets[len(offsets) // 2]
            bank[centre, 0] += 1 / fast_scale
            bank[centre, 1] += 1 / slow_scale
            end += 1
        fast, slow = np.float32(fast_scale), np.float32(slow_scale * grid.slow_weight)
        for patch in range(np.uint64(start), np.uint64(end)):
            squares = np.float32(0)
            for k in range(len(offsets)):
                pixel = corner[patch] + offsets[k]
                values[patch, k] = value = bank[pixel, 0] * fast - bank[pixel, 1] * slow
                squares += value * value
            scale = np.float32(1) / max(np.sqrt(squares), np.float32(1e-12))
            for k in range(len(offsets)):
                values[patch, k] *= scale
        start = end
    entries = cells.reshape(-1, 1) + np.arange(len(offsets)) * grid.rows * grid.columns
    return Patches(values, step, cell, place, entries.ravel().astype(np.uint32))


@njit(cache=True, nogil=True)
def _firing_pixels(events: Events, grid: Grid, stride: int, plane: int) -> tuple[Indices, ...]:
    """Step, cell, place and the patch's corner in the bank for each pixel that fires; and the cells they are in."""
    found = np.empty((4, len(events)), np.uint32)
    fired = np.zeros(grid.polarities * plane, np.bool_)
    numbers = np.full(grid.rows * grid.columns, -1)
    cells = np.empty(len(numbers), np.uint32)
    count = cell_count = step = step_start = 0
    for event in events:
        if event["t"] >= (step + 1) * grid.step_us:
            step = event["t"] // grid.step_us
            if step >= grid.steps:
                break
            for earlier in range(step_start, count):
                fired[found[3, earlier]] = False
            step_start = count
        x, y, p = np.uint32(event["x"]), np.uint32(event["y"]), min(event["p"], grid.polarities - 1)
        column, row = x // np.uint32(grid.cell_width), y // np.uint32(grid.cell_height)
        corner = p * plane + y * stride + x
        if column >= grid.columns or row >= grid.rows or fired[corner]:
            continue
        fired[corner] = True
        cell = row * grid.columns + column
        if numbers[cell] < 0:
            numbers[cell], cells[cell_count] = cell_count, cell
            cell_count += 1
        found[0, count], found[1, count], found[3, count] = step, numbers[cell], corner
        found[2, count] = ((p - row) * grid.cell_height + y - column) * grid.cell_width + x
        count += 1
    return found[0, :count], found[1, :count], found[2, :count], found[3, :count], cells[:cell_count]


@njit(cache=True, nogil=True, fastmath=True)
def cell_sums(patches: Patches, cell_weights: Floats, steps: int) -> Floats:
    """Eq. 5 with flattened `cell_weights`: (steps, entries)."""
    values, step, cell, place, entries = patches
    offsets = values.shape[1]
    sums = np.zeros((steps, len(entries) // offsets, offsets), np.float32)
    for patch in range(len(values)):
        now, where, weight = step[patch], cell[patch], cell_weights[place[patch]]
        for k in range(offsets):
            sums[now, where, k] += weight * values[patch, k]
    return sums.reshape(steps, len(entries))


@njit(cache=True, nogil=True, fastmath=True)
def cell_weight_gradient(patches: Patches, sums_gradient: Floats, weight_count: int) -> Floats:
    """Carry a gradient back through `cell_sums`."""
    values, step, cell, place, entries = patches
    offsets = values.shape[1]
    by_cell = sums_gradient.reshape(len(sums_gradient), len(entries) // offsets, offsets)
    gradient = np.zeros(weight_count, np.float32)
    for patch in range(len(values)):
        now, where, total = step[patch], cell[patch], np.float32(0)
        for k in range(offsets):
            total += by_cell[now, where, k] * values[patch, k]
        gradient[place[patch]] += total
    return gradient
