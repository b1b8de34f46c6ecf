import numpy as np
import pytest

from ncars_tools import open_events
from ncars_tools.events import make_events
from ncars_tools.streams.activity import find_hot_pixels, hot_mask, is_bare_noise, noise_floor


def test_hot_pixels_are_found_alone_in_clusters_and_at_the_border():
    counts = np.random.default_rng(0).poisson(30, (40, 50))
    hot = np.zeros(counts.shape, bool)
    hot[0, 0] = hot[10, 49] = hot[20:23, 20:23] = True
    counts[hot] = 2000
    counts[30:32] = 2000  # an edge two pixels wide is light
    assert (hot_mask(counts, 2_000_000) == hot).all()


def test_a_pixel_that_is_hot_for_a_while_is_found_whatever_the_chunks():
    random = np.random.default_rng(0)
    t = np.sort(random.integers(0, 60_000_000, 60_000))
    events = make_events(t, random.integers(0, 32, len(t)), random.integers(0, 24, len(t)), t % 2)
    burst = (t > 30_500_000) & (t < 30_700_000)
    events["x"][burst], events["y"][burst] = 7, 3
    for chunks in ([events], np.array_split(events, 77)):
        hot = find_hot_pixels(chunks, (32, 24))
        assert hot.xy.tolist() == [[7, 3]] and burst.sum() <= hot.events < burst.sum() + 15
    assert find_hot_pixels([], (0, 0)).events == 0


@pytest.mark.parametrize("rate", [0.01, 0.3, 5])
def test_noise_is_told_from_an_edge_at_any_rate(rate):
    random = np.random.default_rng(0)
    rates = rate * random.lognormal(0, 0.5, (240, 304))
    on, off = random.poisson(rates), random.poisson(rates / 3)
    assert all(is_bare_noise((on - off)[y : y + 25, x : x + 30]) for y in range(0, 200, 25) for x in range(0, 270, 30))
    noise = (on + off).mean()
    on[100:140, 100:108] += 8
    off[100:140, 140:148] += 8
    assert not is_bare_noise((on - off)[95:145, 95:155])
    assert noise_floor(on + off, on - off) == pytest.approx(noise, rel=0.15, abs=0.01)
    stripes = np.resize([3, 3, 3, 3, -3, -3, -3, -3], on.shape)  # light everywhere is no noise
    assert noise_floor(np.abs(stripes), stripes) == 0


def test_a_real_camera_has_a_hot_pixel_and_a_simulated_one_none(real_data):
    files = open_events(real_data / "alone/inbound_td.dat"), open_events(real_data / "atis/street_a_td.dat")
    real, simulated = (find_hot_pixels(file.events(), file.sensor_wh) for file in files)
    assert [192, 209] in real.xy.tolist() and len(real.xy) < 5 and 27_700 < real.events < 28_000
    assert not simulated.mask.any()
