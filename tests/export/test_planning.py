from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotate.export.splits.planning import Lot, plan
from annotate.export.splits.stretches import Stretch, with_validation, without_shared_objects
from annotate.project.splits import Assignment

S = 1_000_000


def lot(windows, objects=None, labels=(1, 0), lent_to=-1):
    """A car and a background in each of these windows of 100 ms. By default each car is an object of its own."""
    windows = np.asarray(windows)
    starts, kinds = np.tile(windows * S // 10, len(labels)), np.repeat(labels, len(windows))
    objects = np.where(kinds == 1, np.tile(windows if objects is None else objects, len(labels)), -1)
    lent = np.where(np.arange(len(kinds)) >= 2 * len(windows), lent_to, -1)
    return Lot(kinds, starts, starts + S // 10, objects, lent, range(0, int(starts.max()) + S, S), S // 2)


def settled(train, test):
    both = lot(range(train + test))
    return replace(both, in_splits=both.kept(Assignment("train", (train * S // 10,) * 2)))


@pytest.mark.parametrize(
    ("sizes", "in_test"),
    [([70, 50], [50]), ([70, 25], [25]), ([40, 36, 24], [36]), ([50, 20, 16, 14], [20, 16]), ([10] * 11, [10] * 4)],
)
def test_whole_drives_come_as_near_to_the_share_as_they_can(sizes, in_test):
    assignments = plan([lot(range(size)) for size in sizes], 2)
    assert not any(each.gap_us for each in assignments.values())
    assert [sizes[place] for place, each in assignments.items() if each.split == "test"] == in_test


def test_a_drive_that_dwarfs_the_others_is_cut():
    assignments = plan([lot(range(600)), lot(range(20))], 2)
    assert (bool(assignments[0].gap_us), assignments[1].gap_us) == (True, None)


def test_new_drives_mend_the_share_of_those_already_settled():
    assert plan([lot(range(50)), settled(90, 0)], 2) == {0: Assignment("test")}
    assert plan([lot(range(50)), settled(40, 50)], 2) == {0: Assignment("train")}


def test_the_cut_finds_a_lull():
    lone = lot([*range(30), *range(35, 80)])
    assert plan([lone], 2) == {0: Assignment("test", (3 * S, 3.5 * S))}
    assert lone.kept(plan([lone], 2)[0]).sum(axis=1).tolist() == [90, 60]


def test_the_cut_avoids_a_long_track():
    windows = np.arange(80)
    lone = lot(windows, np.where(windows >= 40, 99, windows))
    assert lone.kept(plan([lone], 2)[0]).sum() == 150


def test_cars_without_backgrounds_go_where_their_lender_goes():
    cars, lender = lot(range(40), labels=[1]), lot(range(40), labels=[1, 0, 0], lent_to=0)
    assert [each.split for each in plan([cars, lender, lot(range(45))], 2).values()] == ["train", "train", "test"]
    alone = plan([cars, lender], 2)
    assert (alone[0], bool(alone[1].gap_us)) == (Assignment("train"), True)


@given(st.lists(st.tuples(st.sets(st.integers(0, 200), min_size=1), st.integers(1, 90)), min_size=1, max_size=3))
def test_no_object_group_or_instant_is_in_both_splits(shapes):
    lots = [lot(sorted(windows), np.array(sorted(windows)) // length) for windows, length in shapes]
    for place, assignment in plan(lots, 2).items():
        each = lots[place]
        train, test = each.kept(assignment)
        assert (train | test).mean() >= 2 / 3 - 1e-9
        assert set(each.objects[train]) & set(each.objects[test]) <= {-1}
        assert not set(each.starts_us[train] // S) & set(each.starts_us[test] // S)
        assert (np.abs(np.subtract.outer(each.starts_us[train], each.starts_us[test])) >= 0.6 * S).all()


def test_a_stretch_gives_up_the_time_of_an_object_that_belongs_elsewhere():
    stretches, spans = [Stretch(0, 5 * S, "train"), Stretch(6 * S, 9 * S, "test")], np.array([[3 * S, 7 * S], [0, S]])
    assert without_shared_objects(stretches, spans) == [stretches[0], Stretch(7.1 * S, 9 * S, "test")]
    assert without_shared_objects(stretches, spans + S) == [Stretch(0, 3.9 * S, "train"), stretches[1]]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6)), max_size=12))
def test_validation_shows_no_object_of_train(objects):
    spans = np.array([(start * S, (start + length) * S) for start, length in objects], int).reshape(-1, 2)
    parts = with_validation([Stretch(0, 60 * S, "train")], spans, S)
    assert {each.split for each in parts} == {"train", "validation"}
    for first, last in spans:
        assert len({each.split for each in parts if each.start_us <= last and first < each.end_us}) <= 1
