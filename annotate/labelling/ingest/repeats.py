"""Finding the stretches of a recording that the project already has, in another format, cut or on another clock.

A landmark is a hash of a few consecutive events, taken where their own pixels say so. The same events therefore give
the same landmarks wherever the file begins.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US
from ncars_tools.errors import ProjectError
from ncars_tools.events import Events

Landmarks = NDArray[np.int64]  # rows of time and hash

# Projects store landmarks, so these values and the hash must stay.
_FILE_NAME = "landmarks.bin"
_SPACING_BITS = 12
_EVENTS_HASHED = 32
_MIX = 0x5851F42D4C957F2D
_LEAST_MATCHES = 2


def find_repeats(project: Project, recording: Recording, others: Iterable[Recording]) -> dict[str, list[int]]:
    """The stretch of `recording` that each of `others` gives samples from already, as its start and its end."""
    others, repeated = [other for other in others if other.name != recording.name], {}
    if not others:
        return {}
    times, hashes = _stored_landmarks(project, recording).T
    # A stretch ends somewhere before the next landmark, so it is taken to reach that far.
    edges = [recording.start_us, *times.tolist(), recording.end_us]
    for other in others:
        theirs = _stored_landmarks(project, other)
        for start_us, end_us in other.details.get("repeats_us", {}).values():
            theirs = theirs[(theirs[:, 0] <= start_us) | (theirs[:, 0] >= end_us)]
        matches = np.flatnonzero(np.isin(hashes, theirs[:, 1]))
        if len(matches) >= _LEAST_MATCHES:
            repeated[other.name] = [edges[matches[0]], edges[matches[-1] + 2]]
    return repeated


def save_landmarks(project: Project, recording: Recording, landmarks: Landmarks) -> None:
    project.data_folder(recording.run.events_folder).write(_FILE_NAME, landmarks.astype("<i8").tobytes())


def _stored_landmarks(project: Project, recording: Recording) -> Landmarks:
    """They follow from the events, so they are found again where their file is damaged or of version 1."""
    folder = project.data_folder(recording.run.events_folder)
    try:
        return np.fromfile(folder.checked(_FILE_NAME), "<i8").reshape(-1, 2)
    except ProjectError:
        pieces = project.event_pieces(recording)
        parts = [landmarks_of(pieces.events(n * PIECE_US, (n + 1) * PIECE_US)) for n in pieces.numbers()]
        save_landmarks(project, recording, landmarks := np.concatenate(parts))
        project.save_checksums(recording.run.events_folder)
        return landmarks


@njit(cache=True, nogil=True)
def landmarks_of(events: Events) -> Landmarks:
    """Polarity is left out, since formats disagree on it."""
    found, count, pixel = np.empty((len(events) // _EVENTS_HASHED, 2), np.int64), 0, 0
    for first in range(len(events) - _EVENTS_HASHED):
        before, pixel = pixel, np.int64(events[first]["x"]) << 16 | events[first]["y"]
        if (before << 32 | pixel) * _MIX >> 64 - _SPACING_BITS == 1 and before != pixel and count < len(found):
            digest, t_us = 0, events[first]["t"]
            for event in events[first : first + _EVENTS_HASHED]:
                digest = (digest ^ digest >> 29 ^ (event["t"] - t_us << 32 | event["x"] << 16 | event["y"])) * _MIX
            found[count, 0], found[count, 1] = t_us, digest
            count += 1
    return found[:count].copy()
