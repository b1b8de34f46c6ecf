"""HOTS, the Gabor layers and H-First against their definitions, written out plainly."""

import numpy as np
import pytest

from features import make_method
from features.comparisons.gabor import GaborLayers, gabor_filters
from features.comparisons.hots import assign
from features.learning.batches import pack
from tests.features.made import CANVAS_WH, EMPTY, listed, scattered, stripes


def literal_distances(events, channels, prototypes, tau_us):
    """From each event's time surface, scaled to length 1, to every prototype."""
    _, channel_count, side, _ = prototypes.shape
    last_us = np.full((channel_count, events["y"].max() + side, events["x"].max() + side), -np.inf)
    for (t, x, y, _), channel in zip(events.tolist(), channels, strict=True):
        last_us[channel, y + side // 2, x + side // 2] = t
        surface = np.exp((last_us[:, y : y + side, x : x + side] - t) / tau_us)
        yield np.linalg.norm((prototypes - surface / np.linalg.norm(surface)).reshape(len(prototypes), -1), axis=1)


def literal_spikes(events, canvas_wh, threshold, leak_per_ms, denoise_ms, pool):
    filters, (width, height) = gabor_filters()[..., :12], canvas_wh
    seen, potentials, updated, fired, passed = {}, {}, {}, {}, {}
    for t, x0, y0, p in events.tolist():
        now = (t - int(events["t"][0]) + 500) // 1000
        around = [seen.get((x0 + dx, y0 + dy), -np.inf) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]
        seen[x0, y0] = now
        if denoise_ms and now - max(around) > denoise_ms:
            continue
        for dy, dx in np.ndindex(7, 7):
            pixel = x, y, _ = x0 + dx - 3, y0 + dy - 3, p
            if not (0 <= x < width and 0 <= y < height) or now - fired.get(pixel, -np.inf) <= 5:
                continue
            old, leak = potentials.get(pixel, np.zeros(12)), (now - updated.get(pixel, 0)) * leak_per_ms
            potentials[pixel], updated[pixel] = np.sign(old) * np.maximum(abs(old) - leak, 0) + filters[dy, dx], now
            if potentials[pixel].max() > threshold:
                winner, fired[pixel] = potentials.pop(pixel).argmax(), now
                cell = y // pool * -(-width // pool) + x // pool
                if now - passed.get(cell, -np.inf) > 5:
                    passed[cell] = now
                    yield [now, cell * 12 + winner]


@pytest.mark.parametrize(("shape", "tau_us"), [((4, 2, 5, 5), 5e3), ((8, 4, 9, 9), 5e4), ((3, 2, 3, 3), 200.0)])
def test_hots_picks_the_nearest_prototype(shape, tau_us):
    rng = np.random.default_rng(0)
    prototypes = rng.random(shape, np.float32)
    prototypes /= np.sqrt((prototypes**2).sum(axis=(1, 2, 3), keepdims=True))
    first, second = scattered(0, 600, (14, 9)), scattered(1, 400, (6, 11))
    channels = rng.integers(0, shape[1], 1000).astype(np.int16)
    distances = np.array(
        [
            *literal_distances(first, channels[:600], prototypes, tau_us),
            *literal_distances(second, channels[600:], prototypes, tau_us),
        ]
    )
    assign(pack([first, EMPTY, second]), channels, prototypes, tau_us)
    np.testing.assert_allclose(distances[np.arange(1000), channels], distances.min(axis=1), atol=1e-5)
    assert len(set(channels)) > 1


def test_hots_features_are_roots_of_shares():
    samples, labels = stripes(6)
    hots = make_method("hots", canvas_wh=CANVAS_WH).fit(samples, labels)
    assert [layer.shape for layer in hots.prototypes_] == [(4, 2, 5, 5), (8, 4, 9, 9), (16, 8, 17, 17)]
    np.testing.assert_allclose((hots.transform([*samples, EMPTY]) ** 2).sum(axis=1), [1] * 6 + [0], atol=1e-5)


def test_gabor_filters_have_zero_mean_and_turn_with_their_index():
    filters = gabor_filters()[..., :12]
    assert np.abs(filters.mean(axis=(0, 1))).max() < 0.5
    np.testing.assert_allclose(np.linalg.norm(filters, axis=(0, 1)), 100, atol=1.5)
    assert filters[:, 3].sum(axis=0).argmax() == 0  # an upright line
    assert filters[3].sum(axis=0).argmax() == 6  # a level one


@pytest.mark.parametrize("settings", [(60, 1, 0, 4), (150, 25, 10, 4), (40, 3, 2, 5)])
def test_gabor_spikes_equal_the_literal_neurons(settings):
    samples = [scattered(seed, 500, (13, 11), duration_us) for seed, duration_us in enumerate([8_000, 60_000])]
    samples[0]["x"][::2] = 6
    spikes, offsets = GaborLayers((13, 11), *settings, placement="origin").spikes(pack(samples))
    expected = [list(literal_spikes(events, (13, 11), *settings)) for events in samples]
    assert expected[0]
    assert [part.tolist() for part in np.split(spikes, offsets[1:-1])] == expected


def test_hfirst_weights_are_each_class_s_spikes_scaled_to_length_100():
    samples, labels = stripes(10)
    hfirst = make_method("hfirst", canvas_wh=CANVAS_WH).fit(samples, labels)
    for label in (0, 1):
        counts = np.bincount(hfirst.spikes(pack(samples[label::2]))[0][:, 1], minlength=hfirst.neurons)
        scaled = 100 * counts / np.linalg.norm(counts)
        np.testing.assert_allclose(hfirst.synapses_[:, label], np.where(scaled < 1, -1, scaled), atol=0.051)


def test_hfirst_counts_spikes_before_input():
    """One burst drives class 0 hardest but fires it once. Two later ones each fire class 1."""
    bursts = listed(*[(t, x, 0, 1) for t, x in [(0, 2), (20_000, 10), (40_000, 10)] for _ in range(5)])
    hfirst = make_method("hfirst", canvas_wh=(16, 1), pool=8, placement="origin", threshold=80, leak_per_ms=100)
    hfirst.classes_ = np.array([0, 1])
    hfirst.restore({"synapses": np.repeat([[1000, 0], [0, 151]], 12, axis=0)})
    assert hfirst.predict([bursts]).tolist() == [1]
    assert hfirst.set_params(class_threshold=5000).predict([bursts]).tolist() == [0]  # silence: the input decides
