"""What every method does, and its saved form."""

import json
from functools import cache

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from features import load_model, make_method, save_model, saved
from features.learning.svm import SvmTrainer
from ncars_tools.errors import DatasetError, ModelError, SettingsError
from tests.features.made import CANVAS_WH, EMPTY, METHODS, listed, stripes

NAMES = np.array(["upright", "level", "dots"])
every_method = pytest.mark.parametrize("name", METHODS)


def untrained(name, **parameters):
    return make_method(name, canvas_wh=CANVAS_WH, **parameters)


@cache
def trained(name, classes=2):
    samples, labels = stripes(36, classes)
    return untrained(name).fit(samples, NAMES[labels])


@every_method
@pytest.mark.parametrize("classes", [2, 3])
def test_it_learns_and_is_saved(name, classes, tmp_path):
    method, (samples, labels) = trained(name, classes), stripes(30, classes, seed=1)
    assert method.score(samples, NAMES[labels]) >= 0.9
    scores = method.decision_function(samples)
    assert scores.shape == ((30,) if classes == 2 else (30, 3))

    save_model(method, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(samples), scores)
    np.testing.assert_array_equal(loaded.predict(samples), method.predict(samples))
    assert loaded.details(samples) == method.details(samples)


@every_method
def test_the_same_seed_gives_the_same_model_on_any_number_of_threads(name):
    samples, labels = stripes(36)
    again = clone(trained(name)).set_params(jobs=3).fit(samples, NAMES[labels])
    np.testing.assert_equal(again.weights(), trained(name).weights())


@every_method
def test_empty_samples_and_tiny_training_sets(name):
    samples = [EMPTY, stripes(1)[0][0]]
    assert np.isfinite(untrained(name).fit(samples, [0, 1]).decision_function(samples)).all()
    assert np.isfinite(untrained(name).fit([EMPTY, EMPTY], [0, 1]).decision_function(samples)).all()
    assert trained(name).predict([]).shape == (0,)


@every_method
def test_misuse(name, tmp_path):
    samples, labels = stripes(4)
    with pytest.raises(DatasetError, match="33 x 1 pixels, more than the canvas of 32 x 28"):
        trained(name).predict([listed((0, 32, 0, 1))])
    with pytest.raises(DatasetError, match="two classes"):
        untrained(name).fit(samples, [1, 1, 1, 1])
    with pytest.raises(DatasetError, match="4 samples but 3 labels"):
        untrained(name).fit(samples, labels[:3])
    with pytest.raises(NotFittedError):
        untrained(name).predict(samples)
    with pytest.raises(NotFittedError):
        save_model(untrained(name), tmp_path / "model")


@every_method
def test_spikes_on_one_row_of_channels(name):
    samples, labels = stripes(24)
    for events in samples:
        events["y"] = 0
    assert make_method(name, canvas_wh=(32, 1)).fit(samples[:16], labels[:16]).score(samples[16:], labels[16:]) == 1


@pytest.mark.parametrize("name", ["hats", "hats-tuned"])
def test_tuning_divides_no_group_and_the_final_fit_takes_every_sample(name, monkeypatch):
    (samples, labels), groups = stripes(120, events=100), np.arange(120) // 12
    judged, fitted, judge, fit = [], [], SvmTrainer.judge, SvmTrainer.fit
    monkeypatch.setattr(SvmTrainer, "judge", lambda self, *how: judged.append(how[1:]) or judge(self, *how))
    monkeypatch.setattr(SvmTrainer, "fit", lambda self, *how: fitted.append(how[1:]) or fit(self, *how))
    untrained(name).fit(samples, labels, groups)
    assert judged
    for train, held_out in judged:  # rows from 120 on are mirror images
        assert len(held_out) == 24
        assert not set(groups[train % 120]) & set(groups[held_out])
    assert all(set(range(120)) <= set(subset) for subset in fitted[-1])


def test_tuned_hats_does_not_mirror_classes_that_are_each_other_s_mirror_image():
    samples, labels = stripes(200, classes=1, events=150)[0], np.arange(200) % 2
    for events in samples[1::2]:
        events["x"][1:] = CANVAS_WH[0] - 1 - events["x"][1:]
    tuned = untrained("hats-tuned").fit(samples[:160], labels[:160])
    assert not tuned.mirror_
    assert tuned.score(samples[160:], labels[160:]) == 1


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("hat", {}, "no method 'hat'. Choose from hats,"),
        ("hats", {"rho": 3}, "no parameter rho"),
        ("hats", {"cost": 0}, "cost"),
        ("hats-tuned", {"radius": -1}, "radius"),
        ("hots", {"layers": 9}, "layers"),
        ("hots", {"tau_us": "long"}, "tau_us"),
        ("hfirst", {"pool": 0}, "pool"),
        ("gabor-snn", {"threshold": 0.5}, "threshold"),
    ],
)
def test_bad_parameters(name, parameters, message):
    with pytest.raises(SettingsError, match=message):
        untrained(name, **parameters).fit(*stripes(4))


@pytest.fixture
def model(tmp_path):
    save_model(trained("hats"), tmp_path / "hats.model")
    return tmp_path / "hats.model"


def rewrite(path, change):
    """Change what a model says of itself, and give it the checksum to match."""
    with safe_open(path, "numpy") as file:
        about = json.loads(file.metadata()["ncars-tools"])
    change(about)
    weights, text = load_file(path), json.dumps(about)
    save_file(weights, path, {"ncars-tools": text, "sha256": saved._digest(text, weights)})


def test_any_damage_is_noticed(model):
    whole = model.read_bytes()
    header_end = whole.index(b"}}") + 2
    cut = [whole[:length] for length in (0, 5, header_end, len(whole) - 1)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in [*range(header_end), len(whole) - 9]]
    for damaged in cut + flipped:
        model.write_bytes(damaged)
        with pytest.raises(ModelError, match=r"hats\.model"):
            load_model(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda about: about.update(version=2), "newer ncars-tools"),
        (lambda about: about.update(method="other"), "no method 'other'"),
        (lambda about: about.update(method="tests.features.made:absent"), "among the baselines"),
        (lambda about: about.update(classes=["a", "b", "c"]), "shape"),
        (lambda about: about["parameters"].update(radius=4), "shape"),
    ],
)
def test_a_model_that_contradicts_itself_is_refused(model, change, message):
    rewrite(model, change)
    with pytest.raises(ModelError, match=message):
        load_model(model)


def test_a_file_does_not_choose_where_it_runs(model):
    rewrite(model, lambda about: about["parameters"].update(scheduler="not-an-address", jobs=99))
    loaded = load_model(model)
    assert (loaded.scheduler, loaded.jobs) == (None, None)


def test_other_files_are_not_models(tmp_path):
    save_file({"weights": np.zeros(3)}, tmp_path / "theirs")
    with pytest.raises(ModelError, match="not saved by ncars-tools"):
        load_model(tmp_path / "theirs")
    with pytest.raises(ModelError, match="no model file"):
        load_model(tmp_path)
