import json

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info

from features import load_model, save_model
from features.cnn.method import Cnn
from features.dts.method import DtsSnn
from features.learning import loop
from features.learning.loop import save_checkpoint
from ncars_tools.errors import DatasetError, ModelError, SettingsError
from ncars_tools.events import make_events
from ncars_tools.muon import orthogonalise
from tests.networks.made import bands

CANVAS = (24, 12)
EMPTY = make_events([], [], [], [])


def small_snn(**settings):
    return DtsSnn(**{"canvas_wh": CANVAS, "cell_size": 4, "steps": 20, "hidden": 32, "jobs": 1, **settings})


def small_cnn(**settings):
    return Cnn(**{"canvas_wh": CANVAS, "jobs": 1, "device": "cpu", **settings})


both = pytest.mark.parametrize("make", [small_snn, small_cnn])


def assert_same_weights(first, second):
    np.testing.assert_equal(first.weights(), second.weights())


@both
@pytest.mark.parametrize("canvas_wh", [CANVAS, (48, 1)])
def test_learns_many_classes_and_is_saved(make, canvas_wh, tmp_path):
    names = np.array(["left", "middle", "right"])
    (samples, labels), (unseen, truth) = bands(30, 3, canvas_wh), bands(30, 3, canvas_wh, seed=1)
    method = make(canvas_wh=canvas_wh, epochs=30 if make is small_snn else 8, flips=False).fit(samples, names[labels])
    assert method.score(unseen, names[truth]) >= 0.9
    assert json.loads(json.dumps(method.details(unseen)))["epoch"] > 0.8 * method.epochs

    save_model(method, tmp_path / "model")
    scores = load_model(tmp_path / "model").decision_function(unseen)
    assert scores.shape == (30, 3)
    np.testing.assert_allclose(scores, method.decision_function(unseen), atol=0.05)


def test_the_authors_recipe_learns():
    method = small_snn(recipe="authors", epochs=30).fit(*bands(30, 2, CANVAS))
    assert method.score(*bands(30, 2, CANVAS, seed=1)) >= 0.9


@both
def test_seeded(make):
    data, state = bands(8, 2, CANVAS), torch.get_rng_state()
    first = make(epochs=1).fit(*data)
    assert_same_weights(first, clone(first).fit(*data))
    with pytest.raises(AssertionError):
        assert_same_weights(first, make(epochs=1, seed=1).fit(*data))
    assert torch.equal(state, torch.get_rng_state())


def test_spiking_gradients_do_not_depend_on_the_threads():
    samples, network, gradients = bands(6, 2, CANVAS)[0], small_snn().new_network(2), []
    threads = torch.get_num_threads()
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        gradients.append(torch.autograd.grad(network(samples).sum(), list(network.parameters())))
    torch.testing.assert_close(gradients[0], gradients[1], rtol=0, atol=0)


@both
def test_scores_do_not_depend_on_the_threads_and_leave_them_as_they_were(make):
    method, samples = make(epochs=1).fit(*bands(4, 2, CANVAS)), bands(130, 2, CANVAS)[0]
    before = torch.get_num_threads(), threadpool_info()
    np.testing.assert_array_equal(
        method.decision_function(samples), method.set_params(jobs=3).decision_function(samples)
    )
    assert (torch.get_num_threads(), threadpool_info()) == before
    assert all(weights.requires_grad for weights in method.network_.parameters())


@both
@pytest.mark.parametrize("stop_after", [2, 5])
def test_a_resumed_run_ends_exactly_like_a_whole_one(make, stop_after, tmp_path, monkeypatch):
    data, saved = bands(6, 2, CANVAS), []

    def save_and_stop(run, path):
        save_checkpoint(run, path)
        saved.append(len(run.history))
        if len(run.history) == stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "save_checkpoint", save_and_stop)
    method = make(epochs=6, validation_share=0.3, checkpoint=tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        method.fit(*data)
    resumed, whole = clone(method).fit(*data), clone(method).set_params(checkpoint=None).fit(*data)

    assert saved == list(range(7))
    assert resumed.history_ == whole.history_
    assert_same_weights(resumed, whole)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path, monkeypatch):
    path, data = tmp_path / "run", bands(8, 2, CANVAS)
    small_snn(epochs=1, checkpoint=path).fit(*data)
    content = path.read_bytes()
    with pytest.raises(SettingsError, match="different b"):
        small_snn(epochs=1, checkpoint=path, b=0).fit(*data)
    with pytest.raises(SettingsError, match="different samples"):
        small_snn(epochs=1, checkpoint=path).fit(*bands(8, 2, CANVAS, seed=1))
    assert path.read_bytes() == content

    for damaged in (content[:-9], content[:-9] + bytes(range(9)), b"", b"notes"):
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match="damaged"):
            small_snn(epochs=1, checkpoint=path).fit(*data)
        assert path.read_bytes() == damaged

    path.write_bytes(content)
    monkeypatch.setattr(loop, "VERSION", 0)
    with pytest.raises(ModelError, match="newer"):
        small_snn(epochs=1, checkpoint=path).fit(*data)


def test_the_late_epoch_with_the_lowest_validation_loss_is_kept():
    network = torch.nn.Linear(1, 1)
    run = loop.Run(network, [torch.optim.SGD(network.parameters(), 0.1)], {})
    scores, biases = iter([0] * 16 + [3, 1, 2, 4]), []

    def validate():
        biases.append(network.bias.item())
        return {"validation_loss": next(scores)}

    loop.train(run, lambda epoch: [network.bias.sum()], validate, epochs=20, steps_per_epoch=1)
    assert run.chosen_epoch == 18
    assert network.bias.item() == biases[17] != biases[19]


def test_validation_takes_whole_groups_and_is_not_trained_on(monkeypatch):
    samples, labels = bands(24, 2, CANVAS)
    groups, trained = np.arange(24) // 4, set()
    samples = [events[: 100 + index] for index, events in enumerate(samples)]
    monkeypatch.setattr(DtsSnn, "_augment", lambda self, events, rng: trained.add(len(events) - 100) or events)
    small_snn(epochs=1, validation_share=0.34).fit(samples, labels, groups)
    assert sorted(np.bincount(groups[list(trained)], minlength=6)) == [0, 0, 4, 4, 4, 4]


@both
def test_two_samples_and_empty_ones(make):
    samples, labels = bands(2, 2, CANVAS)
    method = make(epochs=2).fit([samples[0], EMPTY], labels)
    assert method.epoch_ == 2
    assert np.isfinite(method.decision_function([EMPTY, samples[1][:1], samples[1]])).all()
    assert method.predict([]).shape == (0,)

    mirrored = samples[0].copy()
    mirrored["x"] = mirrored["x"].max() - mirrored["x"]
    assert method.decision_function([mirrored]) == pytest.approx(method.decision_function(samples[:1]), abs=1e-3)


def test_samples_larger_than_the_canvas():
    data, large = bands(4, 2, CANVAS), [make_events([0, 5], [0, 30_000], [0, 30_000], [0, 1])]
    assert np.isfinite(small_cnn(epochs=1).fit(*data).decision_function(large)).all()
    for method in (small_snn(epochs=1), small_cnn(epochs=1, stretch=False)):
        with pytest.raises(DatasetError, match="more than the canvas"):
            method.fit(*data).predict(large)


@both
def test_misuse(make):
    samples, labels = bands(4, 2, CANVAS)
    with pytest.raises(NotFittedError):
        make().predict(samples)
    with pytest.raises(DatasetError, match="two classes"):
        make().fit(samples, [1, 1, 1, 1])
    with pytest.raises(ModelError, match="do not fit"):
        make(epochs=1).fit(samples, labels).restore({})


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (small_cnn, {"epochs": 0}),
        (small_cnn, {"device": "cuda:99"}),
        (small_cnn, {"device": "abacus"}),
        (small_cnn, {"validation_share": 1}),
        (small_snn, {"tau_s_us": 12_000}),
        (small_snn, {"recipe": "mine"}),
        (small_snn, {"hidden": 16_000, "canvas_wh": (800, 800)}),
    ],
)
def test_bad_settings(make, settings):
    with pytest.raises(SettingsError, match=next(iter(settings))):
        make(**settings).fit(*bands(4, 2, CANVAS))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_an_update_is_made_nearly_orthogonal(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    result = orthogonalise(left * torch.logspace(0, -1.5, 8) @ right).float()
    torch.testing.assert_close(left.T @ result @ right.T, torch.eye(8), atol=0.35, rtol=0)
