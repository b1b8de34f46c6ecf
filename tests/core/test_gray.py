from types import SimpleNamespace

import numpy as np
import pytest

from ncars_tools import open_events
from ncars_tools.events import make_events
from ncars_tools.gray import gray_frames
from ncars_tools.gray.exposures import NEVER, exposures
from ncars_tools.gray.tone import ToneMap, fill_gaps
from ncars_tools.simulation import Atis, street_picture


def literal_exposures(crossings):
    """(finished, dated, duration, x, y) of each exposure."""
    pending, done = {}, []
    for t, x, y, p in crossings.tolist():
        if p == 0:
            pending[x, y] = t
        elif (first := pending.pop((x, y), t)) < t:
            done.append((t, first - (t - first), t - first, x, y))
    return done


@pytest.mark.parametrize("seed", range(4))
def test_pairing_equals_its_literal_definition(seed):
    rng = np.random.default_rng(seed)
    times = np.sort(np.r_[rng.integers(0, 4000, 1500), rng.integers(9000, 12_000, 1500)]) + 2**33
    crossings = make_events(times, *rng.integers(0, (5, 4, 2), (len(times), 3)).T)
    done = literal_exposures(crossings)
    states = list(exposures(np.array_split(crossings, seed + 1), (5, 4), 0, 1000))
    assert [state.t_us for state in states] == list(range(times[0] // 1000 * 1000, times[-1] + 1001, 1000))
    for state in states:
        latest = {
            (x, y): (dated, span) for t, dated, span, x, y in done if dated <= state.t_us and t < state.t_us + 1000
        }
        found = {
            (x, y): (state.dated_us[y, x], state.duration_us[y, x]) for y, x in np.argwhere(state.dated_us != NEVER)
        }
        assert found == latest


def test_restarts_lone_seconds_and_empty_exposures_give_no_level():
    rows = [(100, 0, 0), (200, 0, 0), (250, 0, 1), (300, 1, 1), (400, 2, 0), (400, 2, 1)]
    t, x, p = np.transpose(rows)
    state = list(exposures([make_events(t, x, 0, p)], (3, 1), 0, 1000))[-1]
    assert (state.dated_us != NEVER).tolist() == [[True, False, False]]
    assert state.duration_us[0, 0] == 50


def test_a_slow_dark_pixel_counts_from_the_change_that_set_it_off():
    crossings = make_events([1020, 1080], 0, 0, [0, 1])
    assert {state.t_us: state.duration_us[0, 0] for state in exposures([crossings], (1, 1), 0, 1000)}[1000] == 60


def atis_recording(swap):
    picture = street_picture()
    ((events, crossings),) = Atis().watch([(0, np.roll(picture, 9, axis=1)), (50_000, picture)])
    crossings["p"] ^= swap
    streams = {"events": lambda: iter([events]), "crossings": lambda: iter([crossings])}
    return SimpleNamespace(has_gray=True, has_crossings=True, sensor_wh=(304, 240), **streams)


def test_frames_show_the_scene_whichever_polarity_starts_an_exposure():
    plain, swapped = (list(gray_frames(atis_recording(swap)))[-1] for swap in (0, 1))
    assert np.array_equal(plain.image, swapped.image)
    assert np.corrcoef(plain.image.ravel(), street_picture().ravel())[0, 1] > 0.9
    assert plain.t_us == 100_000 and plain.valid.mean() > 0.99 and 50_000 <= np.median(plain.age_us) <= 100_000


def test_a_flash_in_one_corner_barely_changes_the_rest():
    tone_map, valid = ToneMap(100_000), np.ones((100, 100), bool)
    steady = np.geomspace(200, 5000, 10_000, dtype=np.float32).reshape(100, 100)
    before = [tone_map(steady, valid) for _ in range(30)][-1]
    flashed = steady.copy()
    flashed[:20, :20] = 20
    assert before[0, 0] == 255 and before[-1, -1] == 0
    assert np.abs(tone_map(flashed, valid).astype(int) - before)[20:].max() < 16
    assert np.abs(ToneMap(100_000)(flashed, valid).astype(int) - before)[20:].max() > 60


def test_a_hole_takes_its_neighbours_level_and_a_void_is_mid_gray():
    valid = np.ones((40, 80), bool)
    valid[20, 10] = valid[:, 40:] = False
    filled = fill_gaps(valid * np.uint8(200), valid)
    assert (filled[valid] == 200).all() and filled[20, 10] > 190 and filled[20, 70] == 128


def test_each_instant_takes_the_nearest_picture_or_none():
    pictures = [(t_us, np.full((2, 2), t_us // 10_000, np.uint8)) for t_us in (70_000, 110_000, 150_000, 520_000)]
    source = SimpleNamespace(has_gray=True, has_crossings=False, frames=lambda: iter(pictures))
    found = [(f.t_us, f.taken_us, f.image[0, 0]) for f in gray_frames(source)]
    assert found == [(100_000, 110_000, 11), (200_000, 150_000, 15), (500_000, 520_000, 52)]


def test_the_real_recording_leaves_over_half_its_pixels_unmeasured(real_data):
    *_, last = gray_frames(open_events(real_data / "atis/passing_car_td.dat"))
    assert last.valid.mean() == pytest.approx(0.45, abs=0.01)
