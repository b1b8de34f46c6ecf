import numpy as np
import pytest

from features.checks import find_shortcuts, revealing_columns, trivial_statistics
from features.checks.shortcuts import COLUMNS, sample_statistics
from tests.features.made import EMPTY, listed, scattered

LABELS = np.arange(200) % 2
IS_TEST = np.arange(200) >= 120


def statistics_with(change):
    """Noise of mixed sizes and counts, of which `change` alters the second class."""
    rng, samples, rows = np.random.default_rng(0), [], []
    for label in LABELS:
        events, row = scattered(rng, rng.integers(300, 600), (30, 30)), {"width": "40", "height": "40"}
        samples.append(events)
        rows.append(row)
        if label:
            change(events, row)
    return trivial_statistics(samples, rows)


def test_statistics_worked_by_hand():
    events = listed((100, 1, 1, 1), (100, 1, 1, 0), (140, 3, 1, 1), (140, 1, 0, 1))
    assert sample_statistics(events) == pytest.approx((4, 2, 2, 4, 3, 4 / 3, 0.75, 40, 20, 20))
    assert sample_statistics(EMPTY, (30, 60)) == (30, 60, 0.5, *[0] * (len(COLUMNS) - 3))


@pytest.mark.parametrize(
    ("culprit", "change"),
    [
        ("size", lambda events, row: row.update(width="50")),
        ("active pixels", lambda events, row: (events["x"][20:].fill(3), events["y"][20:].fill(3))),  # a hot pixel
        ("polarity balance", lambda events, row: events["p"][:200].fill(1)),
        ("timing", lambda events, row: np.floor_divide(events["t"], 2, out=events["t"])),
    ],
)
def test_the_culprit_is_named(culprit, change):
    found = find_shortcuts(statistics_with(change), LABELS, IS_TEST)
    assert (found.culprit, found.scored_on, found.majority) == (culprit, "test", 0.5)
    assert found.accuracy > 0.95
    assert culprit in found.sentence()


def test_classes_that_differ_in_shape_alone_have_no_shortcut():
    def mirror_into_one_diagonal(events, row):
        events["x"] = (events["x"] + events["y"]) % 30

    found = find_shortcuts(statistics_with(mirror_into_one_diagonal), LABELS, IS_TEST)
    assert found.culprit is None
    assert found.accuracy == pytest.approx(0.5, abs=0.1)


def test_without_a_test_split_groups_are_held_out_in_turn():
    statistics, no_test = statistics_with(lambda events, row: row.update(width="50")), np.zeros(200, bool)
    found = find_shortcuts(statistics, LABELS, no_test, np.arange(200) // 100)
    assert (found.accuracy, found.scored_on) == (1, "folds")
    assert find_shortcuts(statistics, LABELS, no_test, np.zeros(200)) is None
    assert find_shortcuts(statistics, np.zeros(200), IS_TEST) is None


def test_columns_that_give_the_label_away_alone_or_as_a_box():
    rng = np.random.default_rng(0)
    rows = []
    for index, (y, height) in enumerate(rng.integers(0, 2, (400, 2))):
        is_car = y == height
        box = {"x": rng.integers(3), "y": 100 * y, "width": 50, "height": 30 + 40 * height}
        row = {"label": "cars" if is_car else "background", "split": "test" if index >= 300 else "train", "group": 1}
        rows.append({key: str(cell) for key, cell in (row | box | {"track": index if is_car else ""}).items()})
    assert revealing_columns(rows) == {"track": 1, "x, y, width, height": 1}
