import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ncars_tools.datasets.groups import consecutive_runs, group_folds, joined_by_tracks, kept_apart, validation_split

samples = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=60).map(np.transpose)


@given(samples, st.integers(0, 99))
def test_no_group_is_divided_and_training_has_every_class(samples, seed):
    labels, groups = samples
    train, validation = validation_split(labels, groups, seed=seed)
    assert sorted([*train, *validation]) == list(range(len(labels)))
    assert not set(groups[train]) & set(groups[validation])
    assert set(labels[train]) == set(labels)
    folds = group_folds(labels, groups, seed=seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


@given(st.lists(st.lists(st.integers(1, 40), min_size=2, max_size=6), min_size=2, max_size=4), st.integers(0, 99))
def test_a_class_of_two_groups_is_on_both_sides(group_sizes, seed):
    sizes = np.concatenate(group_sizes)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(len(group_sizes)), list(map(sum, group_sizes)))
    for part in validation_split(labels, groups, seed=seed):
        assert set(labels[part]) == set(labels)


def test_shares_hold_for_each_class_and_follow_the_seed():
    labels, groups = np.repeat(["cars", "background"], [500, 1000]), np.arange(1500) // 20
    _, validation = validation_split(labels, groups)
    assert np.unique(labels[validation], return_counts=True)[1].tolist() == [200, 100]
    assert np.array_equal(validation, validation_split(labels, groups)[1])
    assert not np.array_equal(validation, validation_split(labels, groups, seed=1)[1])
    assert np.bincount(group_folds(labels, groups)).tolist() == [300] * 5


def test_nothing_is_held_out_of_a_single_group_or_of_none():
    assert [len(part) for part in validation_split([0, 1, 1], [7, 7, 7])] == [3, 0]
    assert [len(part) for part in validation_split([], [])] == [0, 0]


def test_runs_are_counted_within_each_kind():
    runs = consecutive_runs(["a", "b"] * 3 + ["c"] * 100)
    assert runs == [0, 0, 1, 1, 2, 2, *np.repeat(range(25), 4)]


def test_groups_that_a_track_runs_through_are_joined():
    rows = [{"recording": "a", "group": f"a/{n}", "track": str(n)} for n in range(16)]
    rows += [{"recording": "a", "group": "a/1", "track": "0"}, {"recording": "b", "group": "b/0", "track": "0"}]
    joined = joined_by_tracks(rows)
    assert joined[0] == joined[1] == joined[16] and len(set(joined)) == 16


def test_on_a_busy_drive_objects_move_to_their_main_group_and_groups_stay_many():
    rows = [{"group": f"g{t // 10}", "track": str((t + 3) // 10)} for t in range(80)]  # each car crosses an edge
    rows += [{"group": f"g{n}", "track": ""} for n in range(8)]
    assert joined_by_tracks(rows) == [f"g{min((t + 3) // 10, 7)}" for t in range(80)] + [f"g{n}" for n in range(8)]


@given(samples, st.integers(0, 99))
def test_validation_never_shares_an_object_or_a_group_with_training(samples, seed):
    blocks, tracks = samples
    rows = [{"group": str(block), "track": str(track or "")} for block, track in zip(blocks, tracks, strict=True)]
    groups = np.array(joined_by_tracks(rows))
    assert all(len(set(groups[tracks == track])) == 1 for track in set(tracks) - {0})
    held_out = np.random.default_rng(seed).random(len(rows)) < 0.4
    kept = kept_apart(rows, held_out)
    assert not set(blocks[kept & held_out]) & set(blocks[kept & ~held_out])
    assert set(tracks[kept & held_out]) & set(tracks[kept & ~held_out]) <= {0}
    assert kept_apart(rows, np.zeros(len(rows), bool)).all()
