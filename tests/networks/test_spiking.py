from types import SimpleNamespace

import numpy as np
import pytest
import torch

from features.dts.method import DtsSnn
from ncars_tools import Dataset
from ncars_tools.events import make_events
from tests.networks.dense import dense_rates
from tests.networks.made import scattered


def assert_equal_to_dense(method, samples, classes):
    network = method.new_network(classes)
    weights = list(network.parameters())
    pull = torch.randn(len(samples), classes, generator=torch.Generator().manual_seed(0))
    rates, expected = network(samples), dense_rates(samples, method, *weights)

    assert expected.max() > 0.05
    torch.testing.assert_close(rates, expected)
    with torch.no_grad():
        torch.testing.assert_close(network(samples), expected)
    gradients = (torch.autograd.grad((result * pull).sum(), weights) for result in (rates, expected))
    for ours, dense in zip(*gradients, strict=True):
        assert dense.abs().max() > 0
        torch.testing.assert_close(ours, dense, rtol=1e-3, atol=1e-4 * dense.abs().max())


@pytest.mark.parametrize(
    "settings",
    [
        {"canvas_wh": (12, 8), "recipe": "authors"},
        {"canvas_wh": (12, 8), "b": 0},
        {"canvas_wh": (11, 7), "b": 0.5, "threshold": 0.2, "recipe": "authors", "radius": 1},
        {"canvas_wh": (40, 1), "radius": 1, "polarities": 1, "tau_m_us": 40_000, "tau_s_us": 20_000},
    ],
)
def test_rates_and_gradients_equal_the_dense_definition(settings):
    method, rng = DtsSnn(cell_size=4, steps=30, hidden=24, **settings), np.random.default_rng(0)
    samples = [scattered(rng, count, method.canvas_wh, 33_000) for count in (0, 1, 60, 400)]
    samples.append(scattered(rng, 100, (5, min(method.canvas_wh[1], 3)), 30_000))  # most cells stay empty
    assert_equal_to_dense(method, samples, classes=3)


def test_a_real_sample_at_full_size(real_data):
    events, _ = Dataset(real_data / "ncars_subset")[-1]
    assert_equal_to_dense(DtsSnn(recipe="authors"), [events], classes=2)


def test_each_dense_layer_answers_a_step_late():
    def rate(steps):
        network = DtsSnn(canvas_wh=(1, 1), radius=0, hidden=1, steps=steps).new_network(1)
        for weights in network.parameters():
            torch.nn.init.ones_(weights)
        return network([make_events([0], [0], [0], [1])]).item()

    assert [rate(2), rate(3), rate(10)] == pytest.approx([0, 1 / 3, 1 / 10])


@pytest.mark.parametrize(
    ("preset", "canvas_wh", "classes", "weights", "surface_operations"),
    [
        ("ncars", (120, 100), 2, 1_201_000, 1_200_000),
        ("dvs-gesture", (128, 128), 11, 1_259_312, 3_211_264),
        ("shd", (700, 1), 20, 16_020, 4_200),
    ],
)
def test_the_authors_three_networks(preset, canvas_wh, classes, weights, surface_operations):
    dataset = FakeDataset(preset=preset, canvas_wh=canvas_wh, duration_us=40_000)
    method = DtsSnn(**DtsSnn.for_dataset(dataset))
    method.classes_ = np.arange(classes)
    network = method.new_network(classes)

    assert sum(weight.numel() for weight in network.parameters()) == weights
    assert method.operations_per_step() == surface_operations + weights - network.cell_weights.numel()
    assert method.flips == method.centre == (preset == "ncars")


def test_time_is_scaled_to_another_dataset():
    method = DtsSnn(**DtsSnn.for_dataset(FakeDataset(preset="nmnist", canvas_wh=(34, 34), duration_us=305_000)))
    assert (method.step_us, method.tau1_us, method.tau_m_us, method.flips) == (3000, 30_000, 36_000, False)


class FakeDataset(SimpleNamespace):
    protocol, slow_to_read = None, False

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return make_events([7, 7 + self.duration_us], [0, 0], [0, 0], [1, 1]), 0
