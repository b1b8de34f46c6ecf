import subprocess
import sys
from math import exp

import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from features import DTS
from ncars_tools.errors import DatasetError, FormatError, SettingsError
from ncars_tools.events import make_events
from tests.networks.dense import dense_surfaces
from tests.networks.made import bands, scattered


@pytest.mark.parametrize("b", [0, 0.5, 1])
def test_two_events_by_hand(b):
    events = make_events([0, 3000], [9, 10], [0, 0], [1, 1])
    steps = next(DTS(b=b).by_step([events]))[0].reshape(100, 5, 5, 10, 12)

    fresh, older = 1 - b / 2, exp(-0.3) - b / 2 * exp(-0.15)
    expected = np.zeros_like(steps)
    expected[0, 2, 2, 0, 0] = 1
    expected[3, 2, 1:3, 0, 1] = np.array([older, fresh]) / np.hypot(older, fresh)  # it sees across the cell's border
    np.testing.assert_allclose(steps, expected, atol=1e-6)


def test_a_pixel_counts_once_a_step_and_polarities_do_not_see_each_other():
    row = DTS().transform([make_events([0, 10, 20], [4, 4, 5], [4, 4, 4], [1, 1, 0])])[0]
    assert row.shape == (3000,)
    assert row[12 * 120] == pytest.approx(2)
    assert np.count_nonzero(row) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"canvas_wh": (12, 8), "cell_size": 4},
        {"canvas_wh": (11, 7), "cell_size": 5, "radius": 3, "b": 0},
        {"canvas_wh": (6, 6), "cell_size": 2, "radius": 0, "b": 1.5},
        {"canvas_wh": (40, 1), "cell_size": 8, "radius": 1, "polarities": 1},
        {"canvas_wh": (6, 5), "cell_size": 3, "tau1_us": 300, "tau2_us": 2000},  # the banks are rescaled often
    ],
)
def test_equal_to_the_dense_definition(settings):
    extractor, rng = DTS(steps=40, **settings), np.random.default_rng(0)
    samples = [scattered(rng, count, extractor.canvas_wh, 45_000) for count in (0, 1, 30, 800, 200)]
    expected = torch.stack(list(dense_surfaces(samples, extractor, torch.ones(extractor.grid().cell_shape))), dim=1)

    batches = list(extractor.by_step(samples, batch_size=2))
    assert [len(batch) for batch in batches] == [2, 2, 1]
    np.testing.assert_allclose(np.concatenate(batches), expected, atol=2e-5)
    np.testing.assert_allclose(extractor.fit_transform(samples), expected.sum(dim=1), atol=2e-4)


def test_clock_order_and_layout_do_not_matter():
    events = scattered(np.random.default_rng(1), 500, (30, 20), 100_000)
    foreign = np.empty(len(events), [("x", "u2"), ("y", "u2"), ("p", "i8"), ("t", "u8")])
    foreign["x"], foreign["y"], foreign["p"], foreign["t"] = events["x"], events["y"], events["p"], events["t"] + 10**15
    signed = events.copy()
    signed["p"] = 2 * signed["p"] - 1
    before = signed.copy()

    rows = DTS().transform([events, foreign[::-1], signed])
    np.testing.assert_allclose(rows[1:], rows[[0, 0]], atol=1e-5)
    np.testing.assert_array_equal(signed, before)


def test_in_a_pipeline():
    pipeline = make_pipeline(DTS(canvas_wh=(24, 12), cell_size=4), LinearSVC()).fit(*bands(30, 3, (24, 12)))
    assert pipeline.score(*bands(30, 3, (24, 12), seed=1)) == 1


def test_bad_samples():
    assert DTS().transform([]).shape == (0, 3000)
    with pytest.raises(DatasetError, match="121 x 1 pixels"):
        DTS().transform([make_events([0], [120], [0], [1])])
    with pytest.raises(FormatError, match="one event array"):
        next(DTS().by_step(make_events([0], [1], [0], [1])))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"b": -1}, "b must be"),
        ({"tau1_us": 30_000}, "below tau2_us"),
        ({"tau1_us": 10, "tau2_us": 20}, "Is it in us"),
        ({"cell_size": 0}, "cell_size"),
        ({"canvas_wh": (4000, 4000)}, "limit"),
        ({"steps": 99_000}, "limit"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(SettingsError, match=message):
        DTS(**settings).fit()


def test_the_extractor_does_not_load_torch():
    subprocess.run([sys.executable, "-c", "import sys, features.dts; sys.exit('torch' in sys.modules)"], check=True)
