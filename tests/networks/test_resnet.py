import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from features import load_model, save_model
from features.cnn import resnet
from features.cnn.resnet import ResNet18
from ncars_tools.errors import ModelError
from ncars_tools.events import make_events
from tests.networks.made import bands


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Random weights in the form of ImageNet's."""
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), path)
    return path


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    def refuse(*names, **options):
        raise OSError("no route")

    monkeypatch.setattr(resnet, "hf_hub_download", refuse)


def test_it_starts_from_the_given_weights_learns_and_is_saved_whole(stand_in, tmp_path):
    method = ResNet18(epochs=5, flips=False, pretrained=stand_in, jobs=1, device="cpu").fit(*bands(32, 2, (24, 12)))
    first = safetensors.torch.load_file(stand_in)["conv1.weight"]
    np.testing.assert_array_equal(method.weights()["stages.conv1.weight"], first)
    unseen, labels = bands(10, 2, (24, 12), seed=1)
    assert method.score(unseen, labels) >= 0.9

    save_model(method, tmp_path / "model")
    loaded, odd = load_model(tmp_path / "model", jobs=1), [make_events([], [], [], []), unseen[0]]
    assert loaded.pretrained is None
    np.testing.assert_allclose(loaded.decision_function(odd), method.decision_function(odd), atol=0.05, equal_nan=False)


def test_without_the_weights_it_says_what_to_do(tmp_path):
    data = bands(4, 2, (24, 12))
    with pytest.raises(ModelError, match=r"no route.*--set pretrained=FILE"):
        ResNet18().fit(*data)
    (tmp_path / "notes").write_text("no weights")
    with pytest.raises(ModelError, match="notes does not hold"):
        ResNet18(pretrained=tmp_path / "notes").fit(*data)
