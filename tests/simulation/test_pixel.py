"""Each fault of the simulated pixel, on plain pictures whose events can be worked out by hand."""

import numpy as np
import pytest

from ncars_tools.errors import SettingsError
from ncars_tools.events import concatenate, time_slice
from ncars_tools.simulation import Atis, Pixel, simulate_street
from ncars_tools.streams.activity import find_hot_pixels
from ncars_tools.streams.opening import open_events

PIXELS = 40 * 50
SWING = 2.2 * np.log(3)  # in log intensity, from gray level 25 to 255


def fired(levels, **settings):
    frames = [(t_us, np.full((40, 50), level, np.uint8)) for t_us, level in levels]
    return concatenate(Pixel(**{"noise_hz": 0, "threshold": 0.2, **settings}).events(frames))


def steady(level, seconds):
    return [(t_us, level) for t_us in range(0, seconds * 1_000_000 + 1, 20_000)]


def gaps_us(events):
    pixels = events["y"] * 50 + events["x"]
    order = np.argsort(pixels, kind="stable")
    return np.diff(events["t"][order])[np.diff(pixels[order]) == 0]


def test_a_blind_pixel_loses_light():
    ramp = [(step * 1000, (25 + 90) * 3 ** (step / 12) - 90) for step in range(13)]  # a threshold a millisecond
    ideal, blind = fired(ramp), fired(ramp, refractory_us=3000)
    assert len(ideal) / PIXELS == pytest.approx(SWING / 0.2 - 0.5, abs=0.3)
    assert gaps_us(blind).min() >= 3000
    assert len(blind) / PIXELS == pytest.approx(3, abs=0.2)  # one event in 1 + 3 ms


def test_a_slow_pixel_fires_late_but_as_often_and_is_slower_in_the_dark():
    def step(start, end, **settings):
        return fired([(0, start), *((t_us, end) for t_us in range(100, 40_000, 100))], **settings)

    quick, to_light, to_dark = step(25, 255), step(25, 255, response_us=2000), step(255, 25, response_us=2000)
    assert quick["t"].max() < 100
    assert len(to_light) == pytest.approx(len(quick), rel=0.02)
    assert 1000 < to_light["t"].mean() < to_dark["t"].mean() / 2


def test_unequal_thresholds_leave_a_surplus():
    events = fired([(0, 25), (100_000, 255), (200_000, 25)], off_ratio=2)
    assert events["p"].mean() == pytest.approx(2 / 3, abs=0.03)


def test_jitter_varies_one_pixel_s_threshold():
    ramp = [(0, 25), (1_000_000, 255)]
    even, uneven = gaps_us(fired(ramp, mismatch=0)), gaps_us(fired(ramp, mismatch=0, jitter=0.15))
    assert even.std() < 2
    assert uneven.std() / uneven.mean() == pytest.approx(0.15, abs=0.02)


def test_a_leak_gives_brighter_events_in_steady_light():
    events = fired(steady(128, 5), leak_hz=2)
    assert events["p"].all()
    assert len(events) / PIXELS / 5 == pytest.approx(2, rel=0.15)


def test_hot_pixels_fire_in_steady_light():
    events = fired(steady(128, 2), hot_share=0.02)
    assert len(np.unique(events[["x", "y"]])) == pytest.approx(40, abs=15)
    assert find_hot_pixels([events], (50, 40)).events > 0.8 * len(events)


def test_only_bright_things_flicker_and_at_100_hz():
    assert not len(fired(steady(60, 1), flicker=0.5))
    events = time_slice(fired(steady(255, 1), flicker=0.5), 0, 1_000_000)
    balance = np.bincount(events["t"] // 1000, events["p"] * 2 - 1, 1000)
    assert np.abs(np.fft.rfft(balance)).argmax() == 100


def test_an_atis_has_the_events_of_its_pixel_s_kind_and_events_only_replace_a_pair(tmp_path):
    pair = open_events(simulate_street(tmp_path / "a", 0.1, 1, Atis.realistic()))
    count = len(pair.read())
    assert pair.has_gray
    alone = open_events(simulate_street(tmp_path / "a", 0.1, 1, Pixel.realistic()))
    assert not alone.has_gray
    assert len(alone.read()) == pytest.approx(count, rel=0.03)
    assert not alone.dropped


@pytest.mark.parametrize("setting", [{"threshold": 0}, {"flicker": float("nan")}, {"refractory_us": -1}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        Pixel.realistic(**setting)


def test_simulate_blames_the_size_and_not_the_video(ncars, tmp_path):
    said = ncars("simulate", tmp_path / "clip.mp4", tmp_path / "out", "--size", 100_000, 100_000, fails=True)
    assert "--size" in said
    assert "clip.mp4" not in said
