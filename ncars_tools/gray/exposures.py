"""Pairing an ATIS pixel's threshold crossings into exposures.

A change event restarts the pixel's integrator, which then crosses two thresholds. The time between the crossings is
inversely proportional to the light.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ncars_tools.events import EventCursor, Events

NEVER = np.iinfo(np.int64).min // 2


@dataclass(frozen=True)
class Exposures:
    """Each pixel's latest exposure at `t_us`: how long it took, and when it was set off (`NEVER` if there is none)."""

    t_us: int
    duration_us: NDArray[np.float32]
    dated_us: NDArray[np.int64]


def starting_polarity(events: Events, crossings: Events, sensor_wh: tuple[int, int]) -> int:
    """The polarity of the crossing that starts an exposure: the one that mostly follows a change event directly."""
    return int(np.argmax(_count_followers(events, crossings, np.ones(sensor_wh[::-1], np.bool_))))


def exposures(
    crossings: Iterable[Events], sensor_wh: tuple[int, int], first_polarity: int, period_us: int
) -> Iterator[Exposures]:
    """The pixels' state at each multiple of `period_us`. While no pixel changes, the same arrays are given again.

    A dark pixel finishes its exposure long after the change that set it off. So that dark things do not trail behind
    bright ones, an exposure counts from that change, and a state is held back for a period to collect late ones.
    """
    cursor = EventCursor(crossings)
    if cursor.next_us is None:
        return
    started_us = np.full(sensor_wh[::-1], NEVER)
    held = Exposures(cursor.next_us // period_us * period_us, np.ones(started_us.shape, np.float32), started_us.copy())
    while cursor.next_us is not None:
        duration_us, dated_us = held.duration_us, held.dated_us
        if cursor.next_us < held.t_us + period_us:
            held = Exposures(held.t_us, duration_us.copy(), dated_us.copy())
            duration_us, dated_us = duration_us.copy(), dated_us.copy()
        for chunk in cursor.until(held.t_us + period_us):
            _pair(chunk, first_polarity, started_us, duration_us, dated_us, held.t_us, held.duration_us, held.dated_us)
        yield held
        held = Exposures(held.t_us + period_us, duration_us, dated_us)
    yield held


@njit(cache=True, nogil=True)
def _count_followers(events: Events, crossings: Events, restarted: NDArray[np.bool_]) -> NDArray[np.int64]:
    votes, done = np.zeros(2, np.int64), 0
    for crossing in crossings:
        while done < len(events) and events[done]["t"] <= crossing["t"]:
            restarted[events[done]["y"], events[done]["x"]] = True
            done += 1
        votes[crossing["p"]] += restarted[crossing["y"], crossing["x"]]
        restarted[crossing["y"], crossing["x"]] = False
    return votes


@njit(cache=True, nogil=True)
def _pair(
    crossings: Events,
    first_polarity: int,
    started_us: NDArray[np.int64],
    duration_us: NDArray[np.float32],
    dated_us: NDArray[np.int64],
    held_us: int,
    held_duration_us: NDArray[np.float32],
    held_dated_us: NDArray[np.int64],
) -> None:
    # First and second crossings alternate at random, so a branch between them would mostly be mispredicted.
    # The first loop sets the finished exposures aside without one, and the second applies them.
    block = 1024
    width = started_us.shape[1]
    started = started_us.ravel()
    pixels, firsts, spans = np.empty(block, np.uint32), np.empty(block, np.int64), np.empty(block, np.int64)
    duration, dated = duration_us.ravel(), dated_us.ravel()
    held_duration, held_dated = held_duration_us.ravel(), held_dated_us.ravel()
    for offset in range(0, len(crossings), block):
        found = np.uint64(0)
        for crossing in crossings[offset : offset + block]:
            pixel = np.uint32(crossing["y"] * width + crossing["x"])
            t, first, starts = crossing["t"], started[pixel], np.int64(crossing["p"] == first_polarity)
            pixels[found], firsts[found], spans[found] = pixel, first, t - first
            found += np.uint64((1 - starts) & (first != NEVER) & (t > first))
            started[pixel] = NEVER + starts * (t - NEVER)
        for i in range(found):
            # The wait for the first crossing is about as long as the exposure itself.
            pixel, change_us = pixels[i], firsts[i] - spans[i]
            duration[pixel], dated[pixel] = spans[i], change_us
            if change_us <= held_us:
                held_duration[pixel], held_dated[pixel] = spans[i], change_us
