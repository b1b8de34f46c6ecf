"""Finding the stretches of a recording that the project already has, in another format, cut or on another clock.

A landmark is a hash of a few consecutive events, taken where their own pixels say so. The same events therefore give
the same landmarks wherever the file begins.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate.project import Project, Recording
from ncars_tools.atomic import atomic_file
from ncars_tools.events import Events

Landmarks = NDArray[np.int64]  # rows of time and hash

# Projects store landmarks, so these values and the hash must stay.
_FILE_NAME = "landmarks.npy"
_SPACING_BITS = 12
_EVENTS_HASHED = 32
_MIX = 0x5851F42D4C957F2D
_LEAST_MATCHES = 2


def claim(project: Project, recording: Recording, landmarks: Landmarks) -> dict[str, tuple[int, int]]:
    """The stretch that each other recording already has. The rest becomes this one's, for those that come later."""
    times, repeated, own = landmarks[:, 0], {}, np.ones(len(landmarks), bool)
    # A stretch ends somewhere before the next landmark, so it is taken to reach that far.
    edges = [recording.start_us, *times.tolist(), recording.end_us]
    for other in project.recordings():
        if other.kind == "drive" and other.stage != "started" and other.id != recording.id:
            matches = np.flatnonzero(np.isin(landmarks[:, 1], np.load(project.data_folder(other) / _FILE_NAME)))
            if len(matches) >= _LEAST_MATCHES:
                repeated[other.name] = edges[matches[0]], edges[matches[-1] + 2]
                own[matches[0] : matches[-1] + 1] = False
    with atomic_file(project.data_folder(recording) / _FILE_NAME) as path:
        np.save(path, landmarks[own, 1])
    return repeated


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
