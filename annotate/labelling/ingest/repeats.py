"""Finding the stretches that two recordings share: in another format, cut, filtered, or on another clock.

One pixel in 256 is watched. A landmark is a hash of two events in a row at watched pixels, and of the time between
them. A filter that drops events leaves many such pairs as they were. Two recordings share a stretch where many
landmarks agree on one difference between their clocks, to the microsecond.
"""

from collections import defaultdict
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
# Where times are coarse, as a simulator's may be, a few landmarks of any two drives agree on many differences. So one
# counts only if it leads the next by this factor, or if it has many matches all through the time that both would show.
_LEAST_LEAD, _MANY_MATCHES = 5, 30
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

    runs_of = defaultdict(list)  # for each pair of recordings, the matches at each difference, the most first
    for run in sorted(np.flatnonzero(counts > 1), key=lambda run: -counts[run]):
        runs_of[tuple(matches[starts[run], :2].tolist())].append(matches[starts[run] :][: counts[run]])
    for (first, second), (best, *others) in runs_of.items():
        count, offset_us, start_us, end_us = len(best), int(best[0, 2]), int(best[0, 3]), int(best[-1, 3]) + 1
        one, other = recordings[first], recordings[second]
        both_us = max(one.start_us, other.start_us - offset_us), min(one.end_us, other.end_us - offset_us)
        clocks_us = (landmarks[first][:, 0], landmarks[second][:, 0] - offset_us)
        in_stretch, in_both = (
            min(np.ptp(np.searchsorted(times_us, span_us)) for times_us in clocks_us)
            for span_us in ((start_us, end_us), both_us)
        )
        leads = not others or count >= _LEAST_LEAD * len(others[0])
        is_clear = leads or count >= max(_MANY_MATCHES, _LEAST_SHARE * in_both)
        if is_clear and len(np.unique(best[:, 3])) >= _LEAST_MATCHES and count >= _LEAST_SHARE * in_stretch:
            # The stretch goes on beyond its outermost matches, most often to where one of the recordings ends.
            reach_us = _REACH_IN_MATCHES * (end_us - start_us) // count
            start_us, end_us = max(start_us - reach_us, both_us[0]), min(end_us + reach_us, both_us[1])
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
