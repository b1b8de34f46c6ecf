"""Samples as the networks and the time surfaces take them."""

from itertools import pairwise

from numba import njit

from features.samples import Batch
from ncars_tools.events import Events


def unpack(batch: Batch) -> list[Events]:
    """Views of a batch's samples, each changed to start at time 0 and to have polarities of 0 and 1 only."""
    _restart(batch)
    return [batch.events[start:end] for start, end in pairwise(batch.offsets)]


@njit(cache=True, nogil=True)
def _restart(batch: Batch) -> None:
    for index in range(len(batch.sizes)):
        sample = batch.events[batch.offsets[index] : batch.offsets[index + 1]]
        first_us = sample[0]["t"] if len(sample) else 0
        for event in sample:
            event["t"] -= first_us
            event["p"] = event["p"] > 0
