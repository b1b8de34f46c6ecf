"""Which tracks of a timeline show the same object.

A track can break where the detector missed, at the end of a file, and in a copy with tracks of its own. Taking two
objects for one costs a few samples at a cut, and the opposite is a leak, so tracks are joined readily.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from annotate.export.splits.timelines import LONGEST_GAP_US, Timeline
from annotate.project import Sample
from annotate.scene import Role, Scene
from ncars_tools.boxes import areas
from ncars_tools.protocol import BACKGROUND

_LEAST_IOU = 0.3
_LONGEST_BREAK_US = 2_000_000
_HALVING_BREAK_US = 1_000_000
_LONGEST_OVERLAP_US = 300_000
_SAME_INSTANT_US = 60_000
_BOXES_FOR_SPEED = 4
_COMPARED_EVERY = 10

# `track` indexes the timeline's tracks. Boxes of one `source`, a scene or a single sample, are of different objects.
_BOX = np.dtype([("t_us", np.int64), ("xyxy", np.float64, 4), ("track", np.intp), ("source", np.intp)])

Boxes = NDArray[np.void]
Indices = NDArray[np.intp]
Links = tuple[Indices, Indices]


@dataclass(frozen=True)
class Objects:
    """The objects of a timeline, by number.

    Attributes:
        number_of: the object of each track, by `track_of`.
        names: each object's name, which is that of its first track.
        spans_us: when each was first and last in view, on the timeline's clock.
    """

    number_of: dict[Hashable, int]
    names: list[str]
    spans_us: NDArray[np.int64]

    def of(self, sample: Sample) -> int | None:
        return self.number_of.get(track_of(sample))


def track_of(sample: Sample) -> tuple[str, int | str] | None:
    """A sample's track. A thing that a person found is a track of one box, and a plain background is none."""
    if sample.track is None:
        return None if sample.label == BACKGROUND else (sample.recording, sample.sample_id)
    return sample.recording, f"imported {sample.track}" if sample.imported else sample.track


def find_objects(timeline: Timeline, scenes: Mapping[str, Scene], samples: Sequence[Sample]) -> Objects:
    """Join the tracks of the members' `scenes`, and those that only `samples` know of."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tracks, boxes = _boxes(timeline, scenes, samples)
    if not tracks:
        return Objects({}, [], np.empty((0, 2), np.int64))
    firsts = np.flatnonzero(np.diff(boxes["track"], prepend=-1))
    lasts = np.r_[firsts[1:], len(boxes)] - 1
    # A sample that lies on an object of a scene must not take the place of that object's next track.
    coinciding = _coinciding(boxes, timeline)
    free = (boxes["source"][firsts] >= 0) | ~np.isin(np.arange(len(tracks)), coinciding[0])
    continued = _continued(boxes, firsts[free], lasts[free])
    links = [continued, coinciding, _numbered_alike(list(tracks), continued, timeline)]
    ends = tuple(np.concatenate(links, axis=1))
    count, numbers = connected_components(coo_array((np.ones(len(ends[0])), ends), (len(tracks),) * 2), directed=False)

    spans_us = np.tile([2**62, -(2**62)], (count, 1))
    np.minimum.at(spans_us[:, 0], numbers, boxes["t_us"][firsts])
    np.maximum.at(spans_us[:, 1], numbers, boxes["t_us"][lasts])
    names: dict[int, str] = {}
    for (recording, track), number in zip(tracks, numbers.tolist(), strict=True):
        names.setdefault(number, f"{recording}/{track}")
    number_of: dict[Hashable, int] = dict(zip(tracks, numbers.tolist(), strict=True))
    return Objects(number_of, [names[number] for number in range(count)], spans_us)


def _boxes(
    timeline: Timeline, scenes: Mapping[str, Scene], samples: Sequence[Sample]
) -> tuple[dict[tuple[str, int | str], int], Boxes]:
    """Each track's index, and all boxes in the order of their tracks and times."""
    tracks: dict[tuple[str, int | str], int] = {}
    parts = []
    for source, member in enumerate(timeline.members):
        objects = scenes[member.name].objects
        objects = objects[(objects["role"] <= Role.DOUBTFUL) & (objects["track"] >= 0)]
        numbers, places = np.unique(objects["track"], return_inverse=True)
        part = np.empty(len(objects), _BOX)
        part["t_us"], part["xyxy"] = objects["t_us"] + member.offset_us, objects["xyxy"]
        part["track"], part["source"] = places + len(tracks), source
        tracks.update({(member.name, number): index for index, number in enumerate(numbers.tolist(), len(tracks))})
        parts.append(part)
    in_scenes, offsets_us = set(tracks), {member.name: member.offset_us for member in timeline.members}
    others = [
        (each.box_us + offsets_us[each.recording], each.xyxy, tracks.setdefault(track, len(tracks)), -source)
        for source, each in enumerate(samples, 1)
        if (track := track_of(each)) and track not in in_scenes
    ]
    boxes = np.concatenate([*parts, np.array(others, _BOX)])
    return tracks, boxes[np.lexsort((boxes["t_us"], boxes["track"]))]


def _continued(boxes: Boxes, firsts: Indices, lasts: Indices) -> Links:
    """Tracks that begin soon after another ends, where that was or would have come to."""
    ends, starts = boxes[lasts], boxes[firsts]
    old, new = _within(starts["t_us"], ends["t_us"] - _LONGEST_OVERLAP_US, ends["t_us"] + _LONGEST_BREAK_US)
    in_order = (starts["t_us"][new] > starts["t_us"][old]) & (ends["t_us"][new] > ends["t_us"][old])
    old, new = old[in_order], new[in_order]

    def speeds(earlier: Indices, later: Indices) -> NDArray[np.float64]:
        elapsed_us = np.maximum(boxes["t_us"][later] - boxes["t_us"][earlier], 1)
        return (boxes["xyxy"][later] - boxes["xyxy"][earlier]) / elapsed_us[:, None]

    last, first, break_us = ends["xyxy"][old], starts["xyxy"][new], (starts["t_us"][new] - ends["t_us"][old])[:, None]
    onwards = last + break_us * speeds(np.maximum(lasts - _BOXES_FOR_SPEED, firsts), lasts)[old]
    back = first - break_us * speeds(firsts, np.minimum(firsts + _BOXES_FOR_SPEED, lasts))[new]
    overlaps = np.max([_iou(last, first), _iou(onwards, first), _iou(last, back)], axis=0)
    # The cars of a row take the same path one after another, so a short break counts for more than a good fit.
    merits = overlaps * 0.5 ** (np.abs(break_us[:, 0]) / _HALVING_BREAK_US)
    order = np.argsort(-merits, kind="stable")
    ended, begun, chosen = set(), set(), []
    for pair in order[overlaps[order] >= _LEAST_IOU].tolist():
        if old[pair] not in ended and new[pair] not in begun:
            ended.add(old[pair])
            begun.add(new[pair])
            chosen.append(pair)
    return ends["track"][old[chosen]], starts["track"][new[chosen]]


def _coinciding(boxes: Boxes, timeline: Timeline) -> Links:
    """Tracks from different sources that are in one place at one time."""
    times = boxes["t_us"]
    in_view = sum((times >= member.start_us) & (times < member.end_us) for member in timeline.members)
    twice = np.flatnonzero(np.greater(in_view, 1))
    is_first = np.diff(boxes["track"][twice], prepend=-1) > 0
    asked = boxes[np.r_[twice[is_first], twice[::_COMPARED_EVERY], np.flatnonzero(boxes["source"] < 0)]]
    one, other = _within(times, asked["t_us"] - _SAME_INSTANT_US, asked["t_us"] + _SAME_INSTANT_US)
    is_foreign = (asked["source"][one] != boxes["source"][other]) & (boxes["source"][other] >= 0)
    chosen = _best(one, _iou(asked["xyxy"][one], boxes["xyxy"][other]) * is_foreign)
    return asked["track"][one[chosen]], boxes["track"][other[chosen]]


def _numbered_alike(tracks: list[tuple[str, int | str]], continued: Links, timeline: Timeline) -> Links:
    """Given boxes may number their tracks through all files of a drive, which also finds a car that was hidden."""
    index_of, links = {track: index for index, track in enumerate(tracks)}, []
    pairs = [
        (tracks[old], tracks[new]) for old, new in zip(*continued, strict=True) if tracks[old][0] != tracks[new][0]
    ]
    for before, after in permutations((member for member in timeline.members if member.recording.run.boxes), 2):
        if abs(after.start_us - before.end_us) <= LONGEST_GAP_US:
            agree = [old[1] == new[1] for old, new in pairs if (old[0], new[0]) == (before.name, after.name)]
            if 2 * sum(agree) > len(agree):
                numbers = (
                    number for name, number in tracks if name == before.name and (after.name, number) in index_of
                )
                links += [(index_of[before.name, number], index_of[after.name, number]) for number in numbers]
    old, new = np.array(links, np.intp).reshape(-1, 2).T
    return old, new


def _within(times: NDArray[np.int64], lows: NDArray[np.int64], highs: NDArray[np.int64]) -> Links:
    """Every pair of a range and a time in it, as their indices."""
    order = np.argsort(times, kind="stable")
    begins, ends = np.searchsorted(times[order], lows), np.searchsorted(times[order], highs, "right")
    ranges = np.repeat(np.arange(len(lows)), ends - begins)
    return ranges, order[np.arange(len(ranges)) + (ends - np.cumsum(ends - begins))[ranges]]


def _best(owners: Indices, overlaps: NDArray[np.float64]) -> Indices:
    """The index of each owner's largest overlap, if that is large enough."""
    order = np.argsort(-overlaps, kind="stable")
    best = order[np.unique(owners[order], return_index=True)[1]]
    return best[overlaps[best] >= _LEAST_IOU]


def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each box of `a` with the box in the same row of `b`."""
    shared = areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)
