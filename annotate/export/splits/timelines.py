"""Which recordings are parts or copies of one drive, and where on its clock each lies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.project import Project, Recording, Sample
from ncars_tools.datasets.catalog import Row
from ncars_tools.events import Events, crop

LONGEST_GAP_US = 5_000_000

_SEAM_OVERLAP_US = 100_000  # a longer overlap shows in the shared events
_SEAM_VIEW_US = 20_000
_VIEW_WH = (64, 48)
_SAME_VIEW = 0.25  # the two sides of a cut mostly reach 0.4, and other streets stay near 0.1
_ORIGIN_COLUMNS = ("box_us", "start_us", "first_event_us", "x", "y", "width", "height")
_PROBES = 3


@dataclass(frozen=True)
class Member:
    """A recording on a timeline, whose clock is `offset_us` ahead of the recording's."""

    recording: Recording
    offset_us: int = 0

    @property
    def name(self) -> str:
        return self.recording.name

    @property
    def start_us(self) -> int:
        return self.recording.start_us + self.offset_us

    @property
    def end_us(self) -> int:
        return self.recording.end_us + self.offset_us

    def group_span_us(self, t_us: int) -> tuple[int, int]:
        """The start and the end of the group at an instant, all on the timeline's clock."""
        start_us = t_us - (t_us - self.offset_us) % self.recording.group_us
        return max(start_us, self.start_us), min(start_us + self.recording.group_us, self.end_us)


@dataclass(frozen=True)
class Timeline:
    """One drive. Its members are in the order in which they were added to the project."""

    members: tuple[Member, ...]

    def owner_at(self, t_us: int, default: Member) -> Member:
        """The member whose groups count at an instant. Copies of one stretch must not be in different groups."""
        return next((member for member in self.members if member.start_us <= t_us < member.end_us), default)


def gap_us(members: Sequence[Member]) -> int:
    """The time to leave out between two splits of these members. A short drive cannot spare much."""
    span = {"start_us": min(each.start_us for each in members), "end_us": max(each.end_us for each in members)}
    whole = replace(members[0].recording, **span)  # type: ignore[arg-type]
    return max(min(whole.group_us // 2, LONGEST_GAP_US), whole.settings.protocol.window_us)


def find_timelines(project: Project) -> list[Timeline]:
    """Every recording is on one timeline, most often alone."""
    from annotate.labelling.ingest.repeats import find_shared

    recordings = project.recordings()
    drive_of = {each.name: [Member(each)] for each in recordings}

    def join(first: str, second: str, offset_us: int) -> None:
        """An instant of `first` is `offset_us` later on the clock of `second`."""
        kept, moved = drive_of[first], drive_of[second]
        if kept is not moved:
            offsets = {member.name: member.offset_us for member in kept + moved}
            shift_us = offsets[first] - offset_us - offsets[second]
            kept += [replace(member, offset_us=member.offset_us + shift_us) for member in moved]
            drive_of.update((member.name, kept) for member in moved)

    def drives() -> list[list[Member]]:
        return list({id(members): members for members in drive_of.values()}.values())

    for shared in find_shared(project, recordings):
        join(shared.first, shared.second, shared.offset_us)
    continued, continuing = set(), set()
    for _, before, after, offset_us in sorted(_seams(project, drives()), reverse=True):
        if before not in continued and after not in continuing:
            continued.add(before)
            continuing.add(after)
            join(before, after, offset_us)
    order = list(drive_of)
    return [Timeline(tuple(sorted(members, key=lambda each: order.index(each.name)))) for members in drives()]


def _seams(project: Project, drives: list[list[Member]]) -> Iterator[tuple[float, str, str, int]]:
    """Each recording that may go on where another ends: how likely that is, their names, and their clocks' offset.

    Either its clock goes on, or it starts anew and the first events show what the other's last ones did.
    """
    if len(drives) < 2:
        return
    lasts = [max(members, key=lambda each: each.end_us).recording for members in drives]
    firsts = [min(members, key=lambda each: each.start_us).recording for members in drives]
    ends = np.array([_view(project, each, each.end_us - _SEAM_VIEW_US) for each in lasts])
    starts = np.array([_view(project, each, each.start_us) for each in firsts])
    for (one, other), likeness in np.ndenumerate(ends @ starts.T):
        before, after = lasts[one], firsts[other]
        if one == other:
            continue
        if -_SEAM_OVERLAP_US <= after.start_us - before.end_us <= LONGEST_GAP_US and after.end_us > before.end_us:
            yield max(likeness, 0) + _SAME_VIEW, before.name, after.name, 0
        elif likeness >= _SAME_VIEW:
            yield likeness, before.name, after.name, after.start_us - before.end_us


def _view(project: Project, recording: Recording, start_us: int) -> NDArray[np.float32]:
    """Where the edges were in a moment, as a unit vector."""
    events = project.events(recording, start_us, start_us + _SEAM_VIEW_US)
    active = np.zeros((recording.height, recording.width), np.float32)
    active[events["y"], events["x"]] = 1
    small = np.sqrt(cv2.resize(active, _VIEW_WH, interpolation=cv2.INTER_AREA))
    edges = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return edges / max(float(np.linalg.norm(edges)), 1e-6)


def trace_imports(project: Project, samples: Sequence[Sample]) -> dict[str, Sample]:
    """The imported samples that were cut from a recording of the project, as they lie in it, by id.

    One of our exports says where and when it cut each sample. The events tell from which recording, whatever its name.
    """
    from ncars_tools.datasets.layouts.hdf5 import read_hdf5

    recordings = project.recordings()
    traced: dict[str, Sample] = {}
    for name in project.imports() if recordings else ():
        rows, by_origin = read_hdf5(project.imported_file(name)).rows, defaultdict(list)
        for sample in (sample for sample in samples if sample.recording == name):
            row = rows[sample.position or 0]
            if all(row.get(column, "").removeprefix("-").isdecimal() for column in _ORIGIN_COLUMNS):
                by_origin[row.get("recording")].append((sample, row))
        for origin, cut in by_origin.items():
            for recording in sorted(recordings, key=lambda each: each.name != origin):
                inside = [(s, row) for s, row in cut if recording.start_us <= int(row["box_us"]) < recording.end_us]
                if any(_was_cut_from(project, recording, *each) for each in inside[:: len(inside) // _PROBES + 1]):
                    # Samples beyond the recording's ends belong to the same drive, and may show the same objects.
                    traced |= {sample.sample_id: _placed(sample, row, recording) for sample, row in cut}
                    break
    return traced


def _placed(sample: Sample, row: Row, recording: Recording) -> Sample:
    box_us, start_us, _, x, y, width, height = (int(row[column]) for column in _ORIGIN_COLUMNS)
    return replace(
        sample,
        recording=recording.name,
        track=int(row["track"]) if row.get("track", "").isdecimal() else None,
        box_us=box_us,
        start_us=start_us,
        end_us=2 * box_us - start_us,
        xyxy=(x, y, x + width, y + height),
    )


def _was_cut_from(project: Project, recording: Recording, sample: Sample, row: Row) -> bool:
    """Whether most events of the sparser of the two crops are in the other. Either may have been filtered."""

    def keys(events: Events, first_us: int) -> NDArray[np.int64]:
        return (events["t"] - first_us) << 32 | events["x"].astype(np.int64) << 16 | events["y"]

    placed, own = _placed(sample, row, recording), project.sample_events(sample)
    recorded = crop(project.events(recording, placed.start_us, placed.end_us), placed.xyxy)
    if not len(own) or not len(recorded):
        return False
    shared = np.intersect1d(keys(own, own["t"][0]), keys(recorded, int(row["first_event_us"])))
    return 2 * len(shared) > min(len(own), len(recorded))
