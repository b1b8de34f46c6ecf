import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from features import HATS
from ncars_tools.errors import DatasetError, FormatError, SettingsError
from ncars_tools.events import concatenate, time_slice
from tests.features.literal_hats import literal_hats
from tests.features.made import EMPTY, listed, scattered, stripes

READINGS = st.fixed_dictionaries(
    {
        "canvas_wh": st.tuples(st.integers(1, 25), st.integers(1, 25)),
        "cell_size": st.integers(1, 12),
        "radius": st.sampled_from([0, 1, 3, 3, 4, 9]),
        "tau_us": st.sampled_from([1, 40.0, 3e3, 1e7, 1e9, np.inf]),
        "window_us": st.sampled_from([1, 50, 2_000, 100_000]),
        "cross_cells": st.booleans(),
        "count_ties": st.booleans(),
        "count_self": st.booleans(),
        "divisor": st.sampled_from(["cell", "polarity", "neighbours"]),
    }
)
DURATIONS_US = st.sampled_from([1, 60, 10_000, 10**9])
SEEDS = st.integers(0, 1000)
UNSIGNED = np.dtype([("x", "u1"), ("y", "u2"), ("p", "?"), ("t", "u8")])


def row(events, **options):
    return HATS(**options).transform([events])[0]


def entries(events, **options):
    """The values that are not zero, by (cell, polarity, dy, dx)."""
    histograms = row(events, **options).reshape(120, 2, 7, 7)
    return {(c, p, dy - 3, dx - 3): histograms[c, p, dy, dx] for c, p, dy, dx in np.argwhere(histograms).tolist()}


PAIR = listed((0, 14, 22, 1), (1000, 15, 24, 1), (1000, 11, 21, 0))  # cell 25: second column, third row
ACROSS = listed((0, 9, 0, 0), (5, 10, 0, 0))
TIED = listed((7, 1, 1, 0), (7, 2, 1, 0))


@pytest.mark.parametrize(
    ("events", "options", "expected"),
    [
        (EMPTY, {}, {}),
        (PAIR, {}, {(25, 1, -2, -1): 1 / 3}),
        (PAIR, {"tau_us": 500}, {(25, 1, -2, -1): np.exp(-2) / 3}),
        (PAIR, {"divisor": "polarity"}, {(25, 1, -2, -1): 1 / 2}),
        (PAIR, {"divisor": "neighbours"}, {(25, 1, -2, -1): 1}),
        (PAIR, {"square_root": True}, {(25, 1, -2, -1): 3**-0.5}),
        (PAIR, {"window_us": 1000}, {(25, 1, -2, -1): 1 / 3}),
        (PAIR, {"window_us": 999}, {}),
        (PAIR, {"count_self": True}, {(25, 1, -2, -1): 1 / 3, (25, 1, 0, 0): 2 / 3, (25, 0, 0, 0): 1 / 3}),
        (ACROSS, {}, {}),
        (ACROSS, {"cross_cells": True}, {(1, 0, 0, -1): 1}),
        (TIED, {}, {}),
        (TIED, {"count_ties": True}, {(0, 0, 0, -1): 1 / 2}),
    ],
)
def test_worked_cases(events, options, expected):
    assert entries(events, **options) == pytest.approx(expected, abs=1e-5)


@given(READINGS, DURATIONS_US, SEEDS)
def test_every_reading_equals_the_literal_algorithm(options, duration_us, seed):
    samples = [scattered([seed, count], count, options["canvas_wh"], duration_us) for count in (400, 0, 3, 150)]
    expected = [literal_hats(events, **options) for events in samples]
    np.testing.assert_allclose(HATS(**options).transform(samples), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("change", ["none", "tied", "late", "unsigned"])
def test_real_files_equal_the_literal_algorithm(real_samples, change):
    samples = [events.copy() for events in real_samples]
    for events in samples:
        events["t"] = {"tied": events["t"] // 5000 * 5000, "late": events["t"] + 2**62}.get(change, events["t"])
    given = [events[list(UNSIGNED.names)].astype(UNSIGNED) for events in samples] if change == "unsigned" else samples
    assert np.abs(HATS().transform(given) - [literal_hats(events) for events in samples]).max() < 1e-4


@pytest.mark.parametrize("start_us", [-(10**6), 2**32, 2**62])
@pytest.mark.parametrize("tau_us", [100, 1e9])
def test_the_clock_may_start_anywhere(start_us, tau_us):
    events = scattered(0, 3000, (30, 30))
    shifted = events.copy()
    shifted["t"] += start_us
    np.testing.assert_array_equal(row(shifted, tau_us=tau_us), row(events, tau_us=tau_us))


def test_layouts_and_orders_of_other_libraries():
    events = scattered(1, 500, (20, 20), 10**9)
    unsigned = events[list(UNSIGNED.names)].astype(UNSIGNED)
    signed_polarity = events.copy()
    signed_polarity["p"] = 2 * events["p"] - 1
    strided = np.repeat(unsigned, 2)[::2]
    hats = HATS(window_us=10**9)
    for samples in ([unsigned, strided], [unsigned, signed_polarity, events[::-1]]):
        np.testing.assert_array_equal(hats.transform(samples), hats.transform([events] * len(samples)))


@pytest.mark.parametrize("placement", ["origin", "centre", "stretch"])
def test_the_input_is_left_alone(placement):
    events = scattered(2, 200, (40, 30))[::-1].copy()
    before = events.copy()
    row(events, placement=placement)
    np.testing.assert_array_equal(events, before)


def test_centring_moves_the_sample_to_the_middle():
    events = concatenate([scattered(3, 500, (40, 30)), listed((10**5, 39, 29, 0))])
    moved = events.copy()
    moved["x"] += 40
    moved["y"] += 35
    np.testing.assert_array_equal(row(events, placement="centre"), row(moved))


@pytest.mark.parametrize("size_wh", [(7, 5), (120, 100), (1280, 720)])
def test_stretching_fills_every_cell_evenly(size_wh):
    options = {"canvas_wh": (24, 24), "cell_size": 6, "radius": 0, "window_us": 1, "divisor": "neighbours"}
    counts = row(scattered(4, 32_000, size_wh, 10**12), placement="stretch", count_self=True, **options)
    np.testing.assert_allclose(counts, 1000, rtol=0.15)


def test_windows_are_described_afresh_and_the_last_takes_the_rest():
    events = concatenate([listed((500, 0, 0, 0)), time_slice(scattered(5, 2000, (20, 20)), 500, 10**5)])
    parts = [time_slice(events, *span) for span in [(500, 20_500), (20_500, 40_500), (40_500, 10**5)]]
    expected = np.concatenate([literal_hats(part, window_us=20_000) for part in parts])
    np.testing.assert_allclose(row(events, window_us=20_000, windows=3), expected, atol=1e-6)


def test_blocks_are_scaled_to_length_one():
    events = scattered(6, 3000, (50, 20))
    options = {"canvas_wh": (50, 50), "square_root": True}
    expected = row(events, **options).reshape(5, 5, -1)
    for left in (0, 2, 4):
        expected[:2, left : left + 2] /= np.linalg.norm(expected[:2, left : left + 2])
    np.testing.assert_allclose(row(events, block_cells=2, **options), expected.ravel(), atol=1e-6)


def test_rows_do_not_depend_on_batches_or_threads():
    samples = [scattered(seed, 20 * seed, (seed % 120 + 1, seed % 100 + 1)) for seed in range(150, -1, -1)]
    np.testing.assert_array_equal(HATS(jobs=3).transform(samples), [row(events) for events in samples])
    assert HATS().transform([]).shape == (0, 11_760)


@given(READINGS, DURATIONS_US, SEEDS, st.sampled_from([1, 4]), st.lists(st.integers(0, 300), max_size=12))
def test_a_stream_equals_the_transform_after_every_chunk(options, duration_us, seed, windows, cuts):
    hats = HATS(**options, windows=windows, square_root=bool(seed % 2), block_cells=seed % 3)
    events, stream, start = scattered(seed, 300, options["canvas_wh"], duration_us), hats.stream(), 0
    for end in sorted([*cuts, 300]):
        np.testing.assert_array_equal(stream.update(events[start:end]).descriptor(), hats.transform([events[:end]])[0])
        start = end


def test_real_files_stream(real_samples):
    for events, expected in zip(real_samples, HATS().transform(real_samples), strict=True):
        stream = HATS().stream()
        for chunk in np.array_split(events, 7):
            stream.update(chunk)
        np.testing.assert_array_equal(stream.descriptor(), expected)


def test_a_long_stream_holds_only_its_window():
    events, stream = scattered(7, 20_000, (20, 20), 4 * 10**6), HATS(tau_us=2e3).stream()
    for chunk in np.array_split(events, 200):
        stream.update(chunk)
    assert len(stream._held) < 2000  # a window has about 500 events
    np.testing.assert_allclose(stream.descriptor(), literal_hats(events, tau_us=2e3), rtol=1e-5, atol=1e-7)


def test_a_refused_chunk_does_not_spoil_the_stream():
    stream = HATS().stream().update(PAIR[:2])
    with pytest.raises(FormatError, match="already at 1000 us"):
        stream.update(PAIR[:1])
    with pytest.raises(DatasetError, match="canvas"):
        stream.update(listed((2000, 120, 0, 0)))
    np.testing.assert_array_equal(stream.update(PAIR[2:]).descriptor(), row(PAIR))
    with pytest.raises(SettingsError, match="origin"):
        HATS(placement="centre").stream()


def test_it_works_in_a_scikit_learn_pipeline():
    pipeline = clone(make_pipeline(HATS(), LinearSVC())).set_params(hats__radius=2).fit(*stripes(20))
    assert pipeline[-1].coef_.shape == (1, 120 * 2 * 25)
    assert pipeline.score(*stripes(20, seed=1)) == 1


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([listed((0, 120, 5, 1))], DatasetError, "121 x 6 pixels, more than the canvas of 120 x 100"),
        ([listed((0, 5, 100, 1))], DatasetError, "6 x 101 pixels"),
        ([listed((0, -1, 5, 1))], DatasetError, "coordinate -1"),
        (PAIR, FormatError, r"Pass \[events\]"),
        ([np.zeros((5, 4))], FormatError, "structured array"),
        ([PAIR, None], FormatError, "structured array"),
    ],
)
def test_bad_samples(samples, error, message):
    with pytest.raises(error, match=message):
        HATS().transform(samples)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cell_size", 0),
        ("radius", 1.5),
        ("radius", "3"),
        ("tau_us", float("nan")),
        ("window_us", -1),
        ("canvas_wh", 120),
        ("canvas_wh", (0, 10)),
        ("divisor", "events"),
        ("placement", None),
        ("count_self", "no"),
        ("windows", 4000),
        ("jobs", 0),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(SettingsError, match=name):
        row(PAIR, **{name: value})
