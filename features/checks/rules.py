"""Samples that break the protocol's rules."""

from collections.abc import Mapping

import numpy as np

from features.checks.shortcuts import recorded_size
from ncars_tools.events import Events, extent
from ncars_tools.protocol import Protocol


def violation(events: Events, row: Mapping[str, str], protocol: Protocol) -> str | None:
    """The first rule that a sample breaks, in words, or None."""
    width, height = extent(events)
    if size := recorded_size(row):
        if width > size[0] or height > size[1]:
            return "events outside the crop"
        if reason := protocol.violation(*size):
            return reason
    # Events need not reach the crop's edges, so their extent can prove it too large but not too small.
    if width > protocol.max_width or height > protocol.max_height:
        return "too large"
    if len(events) < protocol.min_events:
        return "too few events"
    return "too long" if np.ptp(events["t"]) >= protocol.window_us else None
