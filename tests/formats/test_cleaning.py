"""Time and coordinates as real files have them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ncars_tools import open_events, read_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate, make_events
from ncars_tools.streams.opening import decode_events
from ncars_tools.streams.source import CHUNK
from tests.formats.writers import dat_bytes, random_events, write_dat, write_npy

S, WRAP = 1_000_000, 2**32
LONG = random_events(2 * CHUNK + 5000, start_us=5 * S)


@pytest.fixture(params=["numpy", "compiled"])
def either_decoder(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr("ncars_tools.formats.dat.COMPILED_FROM", 1)


def decode_dat(data):
    return decode_events(data, "made.dat")


def at(times):
    return make_events(times, *np.zeros((3, len(times))))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([], []),
        ([5], [5]),
        ([100, 99, 101], [99, 100, 101]),
        ([7, 7, 7], [7, 7, 7]),
        ([WRAP - 10, 5, 6], [WRAP - 10, WRAP + 5, WRAP + 6]),
        ([WRAP - 10, 5, WRAP - 9, 6], [WRAP - 10, WRAP - 9, WRAP + 5, WRAP + 6]),
        ([0, 10, 3000 * S, 3000 * S + 1], [0, 10, 3000 * S, 3000 * S + 1]),
        ([0, 10, 3000 * S], [0, 10, 3000 * S]),
        ([4000 * S, 600 * S, 601 * S], [4000 * S, WRAP + 600 * S, WRAP + 601 * S]),
        ([1, 2, 60 * S, 3, 4], [1, 2, 3, 4]),
        ([1, 2, WRAP - 1, 3, 4], [1, 2, 3, 4]),
        ([50 * S, 51 * S, 0, 52 * S, 53 * S], [50 * S, 51 * S, 52 * S, 53 * S]),
        ([0, 20 * S, 900 * S, 40 * S, 60 * S], [0, 20 * S, 40 * S, 60 * S]),
        ([90 * S, 1, 2, 3], [1, 2, 3]),
        ([9 * S, 9 * S, 9 * S, 0, 0], [9 * S] * 3),
    ],
)
def test_timestamps_by_hand(either_decoder, stored, expected):
    assert decode_dat(dat_bytes(at(stored)))["t"].tolist() == expected


@pytest.mark.parametrize("place", [0, 1, 777, CHUNK - 1, CHUNK, len(LONG) - 2, len(LONG) - 1])
@pytest.mark.parametrize("wrong_us", [100 * S, 3000 * S, WRAP - 1])
def test_one_corrupt_timestamp_anywhere(tmp_path, place, wrong_us):
    damaged = LONG.copy()
    damaged["t"][place] = wrong_us
    file = open_events(write_dat(tmp_path / "a.dat", damaged))
    assert file.read().tobytes() == concatenate([LONG[:place], LONG[place + 1 :]]).tobytes()
    assert file.dropped == {"corrupt timestamp": 1}


@pytest.mark.parametrize("write", [write_dat, write_npy])
def test_a_corrupt_run_across_chunks(tmp_path, write):
    damaged = LONG.copy()
    damaged["t"][CHUNK - 100 : CHUNK + 100] = np.random.default_rng(0).integers(100 * S, 4000 * S, 200)
    file = open_events(write(tmp_path / ("a.npy" if write is write_npy else "a.dat"), damaged))
    assert file.read().tobytes() == concatenate([LONG[: CHUNK - 100], LONG[CHUNK + 100 :]]).tobytes()
    assert file.dropped == {"corrupt timestamp": 200}


@given(
    bursts=st.lists(st.tuples(st.integers(0, 600 * S), st.integers(2, 300)), min_size=1, max_size=12),
    start_us=st.integers(0, 3600 * S),
)
def test_pauses_and_wraps_lose_nothing(bursts, start_us):
    steps = np.concatenate([[pause, *[20] * (count - 1)] for pause, count in bursts])
    events = at(start_us + steps.cumsum())
    assert_array_equal(decode_dat(dat_bytes(events)), events)


@pytest.mark.parametrize("start_us", [0, WRAP - 11 * S])
def test_small_steps_back_are_sorted_stably_across_chunks(either_decoder, tmp_path, start_us):
    events = LONG.copy()
    events["t"] += start_us + np.random.default_rng(0).integers(0, 3000, len(events))
    file = open_events(write_dat(tmp_path / "a.dat", events))
    expected = events[events["t"].argsort(kind="stable")].tobytes()
    assert concatenate(file.events()).tobytes() == file.read().tobytes() == expected
    assert not file.dropped


def test_an_event_too_late_to_sort_is_counted(tmp_path):
    events = random_events(3 * CHUNK, start_us=S, step_us=3)
    events["t"][-5] = S + 10
    file = open_events(write_dat(tmp_path / "a.dat", events))
    assert file.read().tobytes() == concatenate([events[:-5], events[-4:]]).tobytes()
    assert file.dropped == {"too far out of order": 1}


@pytest.mark.parametrize(("events_us", "crossings_us"), [(WRAP - 900, WRAP + 5), (WRAP + 5, WRAP - 900)])
def test_both_clocks_agree_when_only_one_file_sees_the_wrap(tmp_path, events_us, crossings_us):
    events, crossings = random_events(9000, 1, start_us=events_us), random_events(9000, 2, start_us=crossings_us)
    file = open_events(write_dat(tmp_path / "a_td.dat", events, crossings))
    assert_array_equal(file.read(), events)
    assert_array_equal(concatenate(file.crossings()), crossings)


def test_the_old_layout(either_decoder):
    assert_array_equal(decode_dat(dat_bytes(LONG[:5000], version=1)), LONG[:5000])


def test_two_recordings_in_one_file_are_refused():
    twice = concatenate([random_events(5000, step_us=2000)] * 2)
    with pytest.raises(FormatError, match="after 5,000 events, time goes back"):
        decode_dat(dat_bytes(twice))


def test_noise_is_refused():
    with pytest.raises(FormatError, match="damaged"):
        decode_dat(dat_bytes(at([])) + np.random.default_rng(0).bytes(80_000))


@pytest.mark.parametrize(
    ("size_wh", "count", "is_pair", "expected"),
    [
        ((78, 42), 2000, False, (78, 42)),
        ((500, 300), 20_000, False, (500, 300)),
        ((200, 100), 2000, True, (304, 240)),
        ((470, 350), 2000, True, (480, 360)),
        ((600, 470), 5 * CHUNK, False, (640, 480)),
    ],
)
def test_size_is_inferred_despite_a_stray(either_decoder, tmp_path, size_wh, count, is_pair, expected):
    events = random_events(count, size_wh=size_wh)
    events["y"][0] = 9000
    file = open_events(write_dat(tmp_path / "a_td.dat", events, events[1:9] if is_pair else None))
    assert (file.sensor_wh, len(file.read())) == (expected, count - 1)


def test_a_header_that_does_not_fit_the_events_is_refused(tmp_path):
    path = write_dat(tmp_path / "a.dat", random_events(5000), lines=["Width 128", "Height 128"])
    with pytest.raises(FormatError, match="outside a sensor of 128 x 128"):
        read_events(path)


def test_what_read_events_drops_is_logged(tmp_path, caplog):
    events = read_events(write_dat(tmp_path / "a.dat", at([1, 2, 60 * S, 3, 4])))
    assert events.flags.writeable
    assert "1 corrupt timestamp" in caplog.text


def test_an_uncommon_sensor_loses_no_events(tmp_path):
    events = random_events(5 * CHUNK, size_wh=(957, 700))
    events["y"][:: len(events) // 300] = np.resize(
        np.arange(700, 856), len(events[:: len(events) // 300])
    )  # a quiet road
    file = open_events(write_dat(tmp_path / "a.dat", events))
    assert (file.sensor_wh, file.size_is_inferred, len(file.read())) == ((957, 856), True, len(events))


def test_info_counts_hot_pixels_and_repeats(ncars, tmp_path):
    events = random_events(CHUNK + 1000)
    events["t"] += np.arange(len(events))
    events["x"][::50], events["y"][::50] = 17, 33
    events[[11, 12, CHUNK]] = events[[10, 10, CHUNK - 1]]
    said = ncars("info", write_dat(tmp_path / "a.dat", events), "--json", tmp_path / "a.json")
    facts = json.loads((tmp_path / "a.json").read_text())
    assert (facts["repeated_events"], facts["hot_pixels_xy"]) == (3, [[17, 33]])
    assert "1 hot pixel" in said
    assert "inferred from the events" in said
