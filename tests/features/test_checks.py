import json
import shutil

import numpy as np
import pytest

from features.checks import describe, suspicion, suspicion_from
from features.checks.duplicates import digest, find_near_duplicates, same_digests, thumbnail
from features.checks.rules import violation
from ncars_tools import Dataset
from ncars_tools.events import crop, make_events
from ncars_tools.protocol import Protocol
from tests.features.made import EMPTY, listed, scattered, stripes, write_sample


def findings_of(ncars, dataset):
    printed = ncars("check", dataset, "--json", dataset.parent / "found.json")
    return json.loads((dataset.parent / "found.json").read_text()), printed


def test_duplicates_are_the_same_events_at_any_time_and_in_any_order_of_ties():
    events = listed((0, 1, 1, 0), (5, 2, 2, 1), (5, 3, 3, 1))
    later = listed((100, 1, 1, 0), (105, 3, 3, 1), (105, 2, 2, 1))
    other_polarity = listed((0, 1, 1, 1), (5, 2, 2, 1), (5, 3, 3, 1))
    assert same_digests(map(digest, [events, EMPTY, other_polarity, later, EMPTY, events])) == [[0, 3, 5]]


def view_of(scene, seed):
    """Events along a scene's own twenty strokes. Each seed is another pass, with other events and another crop."""
    strokes, rng = np.random.default_rng(scene).uniform(0, 70, (20, 2, 2)), np.random.default_rng([scene, seed])
    which, along = rng.integers(0, 20, 3000), rng.random((3000, 1))
    x, y = (strokes[which, 0] * along + strokes[which, 1] * (1 - along) + rng.normal(0, 0.5, (3000, 2))).T
    return crop(make_events(np.arange(3000), x, y, which % 2), rng.integers(-1, 2, 4) + np.array([10, 10, 60, 60]))


def test_a_second_pass_is_a_near_duplicate_unless_many_others_look_the_same():
    train = [view_of(scene, 0) for scene in range(20)] + [view_of(99, seed) for seed in range(8)] + [EMPTY]
    test = [view_of(3, 1), view_of(50, 0), view_of(7, 1), view_of(99, 9), EMPTY, listed((0, 9000, 5, 1))]
    samples = train + test
    is_test, groups = np.arange(len(samples)) >= len(train), np.arange(len(samples))
    found = find_near_duplicates(samples.__getitem__, np.array(list(map(thumbnail, samples))), is_test, groups)
    assert sorted(pair[:2] for pair in found) == [(29, 3), (31, 7)]


@pytest.mark.parametrize(
    ("events", "size", "reason"),
    [
        (scattered(0, 500, (60, 40)), (60, 40), None),
        (scattered(0, 500, (10, 10)), None, None),
        (scattered(0, 499, (60, 40)), None, "too few events"),
        (EMPTY, None, "too few events"),
        (scattered(0, 900, (125, 90)), None, "too large"),
        (scattered(0, 500, (60, 40), 200_000), None, "too long"),
        (scattered(0, 500, (60, 40)), (50, 40), "events outside the crop"),
        (scattered(0, 500, (10, 10)), (20, 20), Protocol().violation(20, 20)),
    ],
)
def test_violations(events, size, reason):
    row = dict(zip(["width", "height"], map(str, size), strict=True)) if size else {}
    assert violation(events, row, Protocol()) == reason


@pytest.mark.parametrize("classes", [2, 3])
def test_wrong_labels_come_first(classes):
    samples, labels = stripes(90, classes, events=200)
    labels[[4, 17, 50]] = (labels[[4, 17, 50]] + 1) % classes
    assert np.flatnonzero(suspicion(samples, labels) > 0.5).tolist() == [4, 17, 50]


def test_a_group_cannot_vouch_for_itself():
    samples, labels = stripes(60, events=200)
    samples, labels = samples + [stripes(1, seed=9, events=200)[0][0]] * 12, np.append(labels, [1] * 12)
    rows = describe(samples)
    assert (suspicion_from(rows, labels, np.minimum(np.arange(72), 60))[60:] > 0.5).all()
    assert (suspicion_from(rows, labels)[60:] < 0.5).all()


def test_heavier_samples_outvote_lighter_ones():
    samples, labels = stripes(80, events=200)
    checked = np.arange(80) < 20
    given = np.where(checked, labels, 1 - labels)
    np.testing.assert_array_equal(suspicion_from(describe(samples), given, weights=1 + 99 * checked) > 0.5, ~checked)


def test_what_cannot_be_judged_scores_zero():
    samples, labels = stripes(20, events=100)
    rows = describe(samples)
    assert not suspicion_from(rows, np.zeros(20)).any()
    assert not suspicion_from(rows, labels, groups=np.zeros(20)).any()
    assert suspicion_from(rows, np.append(labels[:-1], 7))[-1] == 0
    assert np.isfinite(suspicion([EMPTY] * 6, [0, 1] * 3)).all()


def test_a_description_depends_on_its_own_sample_alone():
    samples = [scattered(0, 300, (20, 30)), EMPTY, scattered(1, 300, (640, 480)), listed((0, 9000, 5, 1))]
    np.testing.assert_allclose(describe(samples), [describe([events])[0] for events in samples], atol=1e-6)


def test_real_flipped_labels_come_early(real_data):
    train = Dataset(real_data / "ncars_subset")
    flipped = np.random.default_rng(0).random(len(train)) < 0.05
    first_tenth = np.argsort(-suspicion(train.load(), train.labels ^ flipped, train.groups))[: len(train) // 10]
    assert flipped[first_tenth].sum() > 0.75 * flipped.sum()


def test_the_command_lists_everything_planted(ncars, dataset):
    wrong, original = "n-cars_train/background/obj_000001_td.dat", "n-cars_train/cars/obj_000003_td.dat"
    copy, empty = "n-cars_test/cars/obj_000900_td.dat", "n-cars_test/cars/obj_000901_td.dat"
    (dataset / "n-cars_train/cars/obj_000001_td.dat").rename(dataset / wrong)
    shutil.copy(dataset / original, dataset / copy)
    write_sample(dataset / empty, EMPTY)

    found, printed = findings_of(ncars, dataset)
    assert found["suspects"][0] == wrong
    assert sorted(found["suspects"]) == sorted(Dataset(dataset, split=None).paths)
    assert [sorted(same) for same in found["duplicates"]] == [[copy, original]]
    assert (found["duplicates_across_splits"], found["duplicates_across_classes"]) == (found["duplicates"], [])
    assert {"test": copy, "train": original, "likeness": 1} in found["near_duplicates"]
    assert found["violations"] == {empty: "too few events"}
    assert found["size_only_accuracy"] < 0.6
    assert wrong in printed
    assert "Next: ncars import" in printed


def test_one_class_is_checked_as_far_as_it_can_be(ncars, dataset):
    for folder in list(dataset.glob("*/cars")):
        shutil.rmtree(folder)
    found, printed = findings_of(ncars, dataset)
    assert len(found["suspects"]) == 40
    assert "too few groups or classes" in printed
