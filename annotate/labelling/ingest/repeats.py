"""Finding the stretches that two recordings share: in another format, cut, filtered, or on another clock.

One pixel in 256 is watched. A landmark is a hash of two events in a row at watched pixels, and of the time between
them. A filter that drops events leaves many such pairs as they were. Two recordings share a stretch where many
landmarks agree on one difference between their clocks, to the microsecond.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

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
_WATCHED_BITS = 8
_KEPT_BITS = 2
_MIX = 0x5851F42D4C957F2D

_LEAST_MATCHES = 4
_LEAST_SHARE = 0.1  # of the sparser recording's landmarks there; a copy has about the share of the events that it kept
_COMMONEST_HASH = 8  # flicker and hot pixels give some hashes again and again, and only so many are paired
_REACH_IN_MATCHES = 10


class Shared(NamedTuple):
    """`first`, from `start_us` to `end_us` on its own clock, is what `second` has `offset_us` later on its clock."""

    first: str
    second: str
    offset_us: int
    start_us: int
    end_us: int


def find_shared(project: Project, recordings: Sequence[Recording]) -> list[Shared]:
    """What each pair of the recordings shares. `first` is the one that comes earlier among them."""
    if len(recordings) < 2:
        return []
    return list(_shared(recordings, [_stored_landmarks(project, each) for each in recordings]))


def find_repeats(project: Project, recording: Recording, others: Iterable[Recording]) -> dict[str, list[int]]:
    """The stretch of `recording` that each of `others` gives samples from already, as its start and its end."""
    others = [other for other in others if other.name != recording.name]
    if not others:
        return {}
    landmarks = [_stored_landmarks(project, each) for each in (recording, *others)]
    for place, other in enumerate(others, 1):
        for start_us, end_us in other.details.get("repeats_us", {}).values():
            times = landmarks[place][:, 0]
            landmarks[place] = landmarks[place][(times < start_us) | (times >= end_us)]
    found = _shared([recording, *others], landmarks)
    return {each.second: [each.start_us, each.end_us] for each in found if each.first == recording.name}


def _shared(recordings: Sequence[Recording], landmarks: list[Landmarks]) -> Iterator[Shared]:
    owners = np.repeat(np.arange(len(recordings)), [len(each) for each in landmarks])
    times, hashes = np.concatenate(landmarks).T
    order = np.argsort(hashes, kind="stable")
    owners, times, hashes = owners[order], times[order], hashes[order]
    pairs = []
    for step in range(1, _COMMONEST_HASH + 1):
        a = np.flatnonzero((hashes[:-step] == hashes[step:]) & (owners[:-step] != owners[step:]))
        pairs.append(np.column_stack([owners[a], owners[a + step], times[a + step] - times[a], times[a]]))
    matches = np.concatenate(pairs)
    matches = matches[np.lexsort(matches.T[::-1])]
    starts = np.flatnonzero(np.r_[True, (matches[1:, :3] != matches[:-1, :3]).any(axis=1)])
    counts = np.diff(starts, append=len(matches))

    settled = set()
    for run in sorted(np.flatnonzero(counts >= _LEAST_MATCHES), key=lambda run: -counts[run]):
        first, second, offset_us, start_us = matches[starts[run]].tolist()
        count, end_us = int(counts[run]), int(matches[starts[run] + counts[run] - 1, 3]) + 1
        own = np.ptp(np.searchsorted(landmarks[first][:, 0], [start_us, end_us]))
        theirs = np.ptp(np.searchsorted(landmarks[second][:, 0], [start_us + offset_us, end_us + offset_us]))
        if (first, second) not in settled and count >= _LEAST_SHARE * min(own, theirs):
            settled.add((first, second))
            # The stretch goes on beyond its outermost matches, most often to where one of the recordings ends.
            one, other, reach_us = (
                recordings[first],
                recordings[second],
                _REACH_IN_MATCHES * (end_us - start_us) // count,
            )
            start_us = max(start_us - reach_us, one.start_us, other.start_us - offset_us)
            end_us = min(end_us + reach_us, one.end_us, other.end_us - offset_us)
            yield Shared(one.name, other.name, offset_us, start_us, end_us)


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
        landmarks = np.concatenate(parts)
        if project.writable:
            save_landmarks(project, recording, landmarks)
            project.save_checksums(recording.run.events_folder)
        return landmarks


@njit(cache=True, nogil=True)
def landmarks_of(events: Events) -> Landmarks:
    """Polarity is left out, since formats disagree on it."""
    found, count, before, before_us = np.empty((len(events) // 16 + 1, 2), np.int64), 0, -1, 0
    for event in events:
        pixel = np.int64(event["x"]) << 16 | event["y"]
        mixed = pixel * _MIX
        if (mixed ^ mixed >> 29) * _MIX >> 64 - _WATCHED_BITS == 1 and pixel != before:
            digest = (before << 32 | pixel) * _MIX
            digest = (digest ^ digest >> 29 ^ event["t"] - before_us) * _MIX
            if before >= 0 and digest >> 64 - _KEPT_BITS == 0 and count < len(found):
                found[count, 0], found[count, 1] = event["t"], digest
                count += 1
            before, before_us = pixel, event["t"]
    return found[:count].copy()
