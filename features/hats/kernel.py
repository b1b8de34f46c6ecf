"""Algorithm 1 at a fixed cost per event.

The paper rescans a cell's stored events for each new one. Here each pixel keeps the sum of exp((t - origin) / tau)
over its stored events, so a time surface is one patch of those sums times exp(-(t - origin) / tau). Empty gutters
between the cells keep a patch from seeing past its own.
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.learning.vectors import LANES, add_scaled, aligned_zeros
from ncars_tools.events import Events

DIVISORS = ("cell", "polarity", "neighbours")
_CELL, _POLARITY, _NEIGHBOURS = range(3)

# Entries of `State.cursor`: events before EXPIRED have left the memory, those before STORED have entered it.
EXPIRED, STORED, DONE, ORIGIN_US = range(4)

# An event as it is remembered. The low half of `place` is its patch's corner in `memory`, the high half its index
# into `counts`.
HELD_DTYPE = np.dtype([("t", "i8"), ("gain", "f8"), ("place", "i8")], align=True)

_MAX_EXPONENT = 200.0  # float64 reaches e^709; the origin moves up well before that


class Settings(NamedTuple):
    width: int
    height: int
    cell_size: int
    radius: int
    tau_us: float
    window_us: int
    windows: int
    cross_cells: bool
    count_ties: bool
    count_self: bool
    divisor: int
    square_root: bool
    block_cells: int


class State(NamedTuple):
    memory: NDArray[np.float64]  # (polarity, row, column) with gutters, flat
    tally: NDArray[np.int32]  # events in `memory` at each pixel; kept only for the divisor "neighbours"
    sums: NDArray[np.float64]  # (cell, polarity, dy, dx padded to whole vectors), flat
    counts: NDArray[np.int64]  # (cell, polarity), flat
    columns: NDArray[np.int64]  # for each x, its share of `place`
    rows: NDArray[np.int64]  # the same for each y
    cursor: NDArray[np.int64]
    stride: int


@njit(cache=True, nogil=True)
def grid(settings: Settings) -> tuple[int, int]:
    """Cells across and down. Those on the right and bottom edges may be partial."""
    return -(-settings.width // settings.cell_size), -(-settings.height // settings.cell_size)


def row_length(settings: Settings) -> int:
    across, down = grid.py_func(settings)
    return settings.windows * across * down * 2 * (2 * settings.radius + 1) ** 2


@njit(cache=True, nogil=True)
def new_state(settings: Settings) -> State:
    across, down = grid(settings)
    side, gutter = 2 * settings.radius + 1, 0 if settings.cross_cells else settings.radius
    padded = -(-side // LANES) * LANES
    stride = settings.width + (across - 1) * gutter + padded
    pixels = 2 * stride * (settings.height + (down - 1) * gutter + side)
    x, y = np.arange(settings.width), np.arange(settings.height)
    cell_x, cell_y = x // settings.cell_size, y // settings.cell_size
    columns = x + cell_x * gutter + (2 * cell_x << 32)
    rows = (y + cell_y * gutter) * stride + (2 * cell_y * across << 32)
    tally = np.zeros(pixels if settings.divisor == _NEIGHBOURS else 0, np.int32)
    sums, counts = aligned_zeros(2 * across * down * side * padded), np.zeros(2 * across * down, np.int64)
    return State(np.zeros(pixels), tally, sums, counts, columns, rows, np.zeros(4, np.int64), stride)


@njit(cache=True, nogil=True, inline="always")
def _exp(x: float) -> float:
    # The paper's tau is 1000 s. That close to zero, the series is exact in float64 and several times quicker.
    return 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24)))) if abs(x) < 1e-3 else exp(x)


@njit(cache=True, nogil=True, error_model="numpy")
def accumulate(events: Events, held: NDArray[np.void], state: State, settings: Settings) -> None:
    """Add the time surfaces of `events` to the histograms. `held` needs room for them from `cursor[DONE]` on."""
    cursor, side = state.cursor, 2 * settings.radius + 1
    if len(events) and not cursor[DONE]:
        cursor[ORIGIN_US] = events[0]["t"]
    while len(events):
        taken = _locate(events, held[cursor[DONE] :], state, settings)
        end = cursor[DONE] + taken
        if side == 7 and not settings.count_self and settings.divisor != _NEIGHBOURS:
            expired, stored = _sweep(held, end, state, settings, 7, False)  # the usual case, with its loops unrolled
        else:
            expired, stored = _sweep(held, end, state, settings, side, True)
        cursor[EXPIRED], cursor[STORED], cursor[DONE] = expired, stored, end
        events = events[taken:]
        if len(events):
            decay = exp((cursor[ORIGIN_US] - events[0]["t"]) / settings.tau_us)
            cursor[ORIGIN_US] = events[0]["t"]
            _scale(state.memory, decay)
            for event in held[cursor[EXPIRED] : cursor[DONE]]:
                event["gain"] *= decay


@njit(cache=True, nogil=True, error_model="numpy")
def _locate(events: Events, held: NDArray[np.void], state: State, settings: Settings) -> int:
    """Fill `held` from `events` until one is too far from the origin in time, and return how many it took."""
    columns, rows, origin_us, rate = state.columns, state.rows, state.cursor[ORIGIN_US], 1 / settings.tau_us
    brighter = len(state.memory) // 2 + (1 << 32)
    for position in range(len(events)):
        event = events[position]
        exponent = (event["t"] - origin_us) * rate
        if exponent > _MAX_EXPONENT:
            return position
        held[position]["t"], held[position]["gain"] = event["t"], _exp(exponent)
        held[position]["place"] = (
            columns[np.uintp(event["x"])] + rows[np.uintp(event["y"])] + brighter * (event["p"] > 0)
        )
    return len(events)


@njit(nogil=True, error_model="numpy", inline="always")
def _sweep(
    held: NDArray[np.void], end: int, state: State, settings: Settings, side: int, variants: bool
) -> tuple[int, int]:
    """Returns the cursor's new EXPIRED and STORED. Were they written here, numba 0.68 would drop the writes as dead."""
    # Unsigned indices spare numba its test for negative ones.
    memory, tally, sums, counts, _, _, cursor, stride = state
    expired, stored = cursor[EXPIRED], cursor[STORED]
    padded, centre = -(-side // LANES) * LANES, side // 2 * (stride + 1)
    by_neighbours = variants and settings.divisor == _NEIGHBOURS

    def remember(position: int, sign: int) -> None:
        event = held[np.uintp(position)]
        pixel = np.uintp((event["place"] & 0xFFFFFFFF) + centre)
        memory[pixel] += sign * event["gain"]
        if by_neighbours:
            tally[pixel] += sign

    for position in range(cursor[DONE], end):
        event = held[np.uintp(position)]
        while stored < position and (held[np.uintp(stored)]["t"] < event["t"] or settings.count_ties):
            remember(stored, 1)
            stored += 1
        while event["t"] - held[np.uintp(expired)]["t"] > settings.window_us:
            remember(expired, -1)
            expired += 1

        patch, slot = event["place"] & 0xFFFFFFFF, event["place"] >> 32
        counts[np.uintp(slot)] += 1
        share = 1.0
        if by_neighbours:
            neighbours = int(settings.count_self)
            for dy in range(side):
                for dx in range(side):
                    neighbours += tally[np.uintp(patch + dy * stride + dx)]
            share = 1 / neighbours if neighbours else 0.0
        histogram, scale = slot * side * padded, share / event["gain"]
        for dx in range(0, padded, LANES):
            for dy in range(side):
                add_scaled(sums, histogram + dy * padded + dx, memory, patch + dy * stride + dx, scale)
        if variants and settings.count_self:
            sums[histogram + side // 2 * (padded + 1)] += share
    return expired, stored


@njit(cache=True, nogil=True, error_model="numpy")
def average(state: State, settings: Settings, out: NDArray[np.float32]) -> None:
    """Write the descriptor of the events so far into `out`, which is zero: (cell, polarity, dy, dx), flat."""
    side = 2 * settings.radius + 1
    sums = state.sums.reshape((len(state.counts), side, -1))
    histograms = out.reshape((len(state.counts), side, side))
    for slot, count in enumerate(state.counts):
        if count:
            scale = 1 / (count + state.counts[slot ^ 1] * (settings.divisor == _CELL))
            scale = 1.0 if settings.divisor == _NEIGHBOURS else scale
            for dy in range(side):
                for dx in range(side):
                    histograms[slot, dy, dx] = max(sums[slot, dy, dx] * scale, 0.0)  # expiry can leave -1e-16
    if settings.square_root:
        for index in range(len(out)):
            out[index] = np.sqrt(out[index])
    if settings.block_cells:
        _normalise_blocks(out.reshape((grid(settings)[1], -1)), settings.block_cells, 2 * side * side)


@njit(cache=True, nogil=True, fastmath=True)
def _normalise_blocks(cell_rows: NDArray[np.float32], block_cells: int, cell_length: int) -> None:
    span = block_cells * cell_length
    for top in range(0, len(cell_rows), block_cells):
        for left in range(0, cell_rows.shape[1], span):
            energy = 0.0
            for row in range(top, min(top + block_cells, len(cell_rows))):
                for value in cell_rows[row][left : left + span]:
                    energy += np.float64(value) ** 2
            if energy > 1e-12:
                for row in range(top, min(top + block_cells, len(cell_rows))):
                    _scale(cell_rows[row][left : left + span], np.float32(1 / sqrt(energy)))


@njit(cache=True, nogil=True)
def _scale(values: NDArray[np.floating], factor: float | np.float32) -> None:
    # A loop, since `values[...] *= factor` costs numba seconds to compile, for the sake of its error message.
    for index in range(len(values)):
        values[index] *= factor


@njit(cache=True, nogil=True)
def clear(state: State, settings: Settings) -> None:
    """Forget the events so far, wiping only the cells and rows that they touched."""
    memory, tally, sums, counts, _, rows, cursor, stride = state
    plane, block = len(memory) // 2, len(sums) // len(counts)
    slots_across, first, last = 2 * grid(settings)[0], len(counts), -1
    for slot, count in enumerate(counts):
        if count:
            sums[slot * block : (slot + 1) * block] = 0
            first, last = min(first, slot), slot
    if last >= 0:
        top = rows[first // slots_across * settings.cell_size] & 0xFFFFFFFF
        bottom = rows[min((last // slots_across + 1) * settings.cell_size, settings.height) - 1] & 0xFFFFFFFF
        for start in (settings.radius * stride, plane + settings.radius * stride):
            memory[start + top : start + bottom + stride] = 0
    tally[:], counts[:], cursor[:] = 0, 0, 0


@njit(cache=True, nogil=True)
def describe_batch(events: Events, offsets: NDArray[np.int64], settings: Settings, out: NDArray[np.float32]) -> None:
    """Write the descriptors of a packed batch into `out`, which is zero, one row a sample."""
    longest = 0
    for index in range(len(out)):
        longest = max(longest, offsets[index + 1] - offsets[index])
    state, held = new_state(settings), np.empty(longest, HELD_DTYPE)
    for index in range(len(out)):
        start, last = offsets[index], offsets[index + 1]
        for window in range(settings.windows):
            end = last
            if window < settings.windows - 1:
                end = start
                while end < last and events[end]["t"] - events[offsets[index]]["t"] < (window + 1) * settings.window_us:
                    end += 1
            accumulate(events[start:end], held, state, settings)
            average(state, settings, out[index].reshape((settings.windows, -1))[window])
            clear(state, settings)
            start = end
