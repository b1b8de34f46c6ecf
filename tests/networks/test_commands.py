import json

import h5py
import numpy as np
import pytest

from ncars_tools import Dataset
from ncars_tools.formats.dat import encode_dat
from tests.networks.made import bands

CLASSES = 4


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    """Made-up spikes on 700 channels, stored as SHD is."""
    folder = tmp_path_factory.mktemp("shd")
    for seed, split in enumerate(("train", "test")):
        samples, labels = bands(24, CLASSES, (700, 1), seed)
        with h5py.File(folder / f"shd_{split}.h5", "w") as file:
            times = file.create_dataset("spikes/times", (len(samples),), h5py.vlen_dtype(np.float16))
            units = file.create_dataset("spikes/units", (len(samples),), h5py.vlen_dtype(np.uint16))
            for index, events in enumerate(samples):
                times[index], units[index] = events["t"] * 20e-6, events["x"]
            file["labels"] = labels
    return folder


@pytest.mark.parametrize(("name", "epochs"), [("dts-snn", 30), ("cnn", 8)])
def test_from_spikes_on_channels_to_a_prediction(name, epochs, channels, ncars, tmp_path):
    model, checkpoint, summary, sample = (tmp_path / file for file in ("model", "run", "summary.json", "one_td.dat"))
    command = ["evaluate", channels, "--method", name, "--epochs", epochs, "--jobs", 1, "--checkpoint", checkpoint]
    ncars(*command, "--json", summary, "--save", model)
    result = json.loads(summary.read_text())
    assert result["accuracy"] >= 0.9
    assert result["parameters"]["canvas_wh"] == [700, 1]

    finished = checkpoint.stat().st_mtime_ns
    ncars(*command, "--json", summary)
    assert checkpoint.stat().st_mtime_ns == finished
    assert json.loads(summary.read_text())["confusion"] == result["confusion"]

    events, label = Dataset(channels, "test")[CLASSES - 1]
    sample.write_bytes(encode_dat(events))
    assert ncars("predict", model, sample).split("\t")[1] == str(label)

    assert "not saved by" in ncars("predict", checkpoint, sample, fails=True)
    model.write_bytes(model.read_bytes()[:-9] + bytes(range(9)))
    assert "damaged" in ncars("predict", model, sample, fails=True)
