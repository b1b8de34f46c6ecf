from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotate.export.planning import Drive, plan
from annotate.project import Recording, Run
from annotate.project.splits import Assignment
from annotate.settings import Settings

WINDOW_US = 100_000
NOTHING = np.zeros((2, 2), int)


def drive(name, windows, tracks=None):
    """A car and a background in each of these windows. By default each car is a track of its own."""
    windows = np.asarray(windows)
    tracks = windows if tracks is None else tracks
    recording = Recording(name, "", "", 304, 240, Run(Settings()), 0, int(windows.max() + 1) * WINDOW_US)
    labels = np.repeat([1, 0], len(windows))
    return Drive(recording, labels, np.r_[tracks, np.full(len(windows), -1)], np.tile(windows * WINDOW_US, 2))


def kept(drive, assignment):
    """(split, track, start) of the samples that the assignment keeps, worked out one by one."""
    starts, tracks = drive.starts_us.tolist(), [track if track >= 0 else None for track in drive.tracks.tolist()]
    sides = [assignment.side(start, start + WINDOW_US) for start in starts]
    assignment = assignment.settle_tracks(zip(tracks, sides, strict=True))
    return [row for row in zip(sides, tracks, starts, strict=True) if row[0] and assignment.keeps(row[1], row[0])]


@pytest.mark.parametrize(
    ("sizes", "in_test"),
    [([70, 50], [50]), ([70, 25], [25]), ([40, 36, 24], [36]), ([50, 20, 16, 14], [20, 16]), ([10] * 11, [10] * 4)],
)
def test_whole_recordings_come_as_near_to_the_share_as_they_can(sizes, in_test):
    assignments = plan([drive(str(i), range(size)) for i, size in enumerate(sizes)], NOTHING, WINDOW_US)
    assert not any(each.gap_us for each in assignments.values())
    assert [sizes[int(name)] for name, each in assignments.items() if each.split == "test"] == in_test


def test_a_recording_that_dwarfs_the_others_is_cut():
    assignments = plan([drive("long", range(600)), drive("short", range(20))], NOTHING, WINDOW_US)
    assert (bool(assignments["long"].gap_us), assignments["short"].gap_us) == (True, None)


def test_new_recordings_mend_the_share_of_those_already_settled():
    assert plan([drive("new", range(50))], np.array([[90, 90], [0, 0]]), WINDOW_US) == {"new": Assignment("test")}
    assert plan([drive("new", range(50))], np.array([[40, 40], [50, 50]]), WINDOW_US) == {"new": Assignment("train")}


def test_the_cut_finds_a_lull():
    lone = drive("lone", [*range(30), *range(35, 80)])
    assignment = plan([lone], NOTHING, WINDOW_US)["lone"]
    assert assignment == Assignment("test", (3_000_000, 3_500_000))
    assert Counter(split for split, *_ in kept(lone, assignment)) == {"train": 90, "test": 60}


def test_the_cut_avoids_a_long_track():
    windows = np.arange(80)
    lone = drive("lone", windows, np.where(windows >= 40, 99, windows))
    assert len(kept(lone, plan([lone], NOTHING, WINDOW_US)["lone"])) == 150


def test_a_track_stays_where_it_was_first_kept():
    first = Assignment("train", (0, 1)).settle_tracks([(7, "test"), (7, "test"), (7, "train"), (8, "train")])
    assert first.track_splits == {7: "test"}
    assert first.settle_tracks([(7, "test"), (7, "train"), (7, "train")]).track_splits == {7: "test"}


@given(st.lists(st.tuples(st.sets(st.integers(0, 200), min_size=1), st.integers(1, 90)), min_size=1, max_size=3))
def test_no_track_group_or_instant_is_in_both_splits(shapes):
    drives = [drive(str(i), sorted(w), np.array(sorted(w)) // length) for i, (w, length) in enumerate(shapes)]
    assignments = plan(drives, NOTHING, WINDOW_US)
    for each in drives:
        rows = kept(each, assignments[each.recording.name])
        assert len(rows) >= len(each.labels) * 2 / 3
        train, test = ([row for row in rows if row[0] == split] for split in ("train", "test"))
        for _, track, start in train:
            for _, other_track, other_start in test:
                assert track is None or track != other_track
                assert abs(start - other_start) >= WINDOW_US + 500_000
                assert each.recording.group_at(start + 50_000) != each.recording.group_at(other_start + 50_000)
