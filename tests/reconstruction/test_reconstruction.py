"""The shipped network, on simulated scenes that it was not trained on, and the command that trains it."""

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from safetensors import safe_open

from ncars_tools import open_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate, crop, make_events, time_slice
from ncars_tools.gray import frame_source
from ncars_tools.gray.reconstruction import reconstruct, training
from ncars_tools.gray.reconstruction.network import WEIGHTS, Network, load_network, save_network
from ncars_tools.simulation import Pixel, simulate_street
from ncars_tools.simulation.drive import Drive
from tests.formats.writers import write_dat


def likeness(image, truth):
    return np.corrcoef(image.ravel(), truth.ravel())[0, 1]


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return simulate_street(tmp_path_factory.mktemp("alone") / "drive", 1.2, 5, Pixel.realistic())


@pytest.fixture(scope="module")
def frames(drive):
    return list(frame_source(open_events(drive)).frames())


def test_every_frame_from_the_first_shows_the_street(frames):
    assert [frame.t_us for frame in frames] == list(range(100_000, 1_200_001, 100_000))
    street = Drive(5)
    assert min(likeness(frame.image, street.image(frame.t_us)) for frame in frames) > 0.75


def test_part_of_a_recording_has_the_same_frames(drive, frames):
    part = list(frame_source(open_events(drive)).frames(start_us=300_000, end_us=500_000))
    assert [frame.t_us for frame in part] == [300_000, 400_000]
    assert np.array_equal(part[0].image, frames[2].image)


def test_the_picture_holds_through_a_noisy_minute(drive, tmp_path):
    events, rng = open_events(drive).read(), np.random.default_rng(0)
    before, after, count = time_slice(events, 0, 600_000), time_slice(events, 600_000, 2**62), 600_000
    after["t"] += 60_000_000
    columns = rng.integers(0, 304, count), rng.integers(0, 240, count), rng.integers(0, 2, count)
    noise = make_events(np.sort(rng.integers(600_000, 60_600_000, count)), *columns)
    source = frame_source(open_events(write_dat(tmp_path / "a.dat", concatenate([before, noise, after]))))
    images = {frame.t_us: frame.image for frame in source.frames()}
    assert images[30_000_000] is images[50_000_000]
    assert likeness(images[30_000_000], Drive(5).image(600_000)) > 0.7


def test_a_large_sensor_gives_a_picture_of_its_own_size_in_the_right_place(drive):
    small = time_slice(open_events(drive).read(), 400_000, 800_000)
    large = small.repeat(9)
    large["x"], large["y"] = large["x"] * 3 + np.arange(len(large)) % 3, large["y"] * 3 + np.arange(len(large)) // 3 % 3
    image = reconstruct(large, (913, 721), 600_000)
    assert image.shape == (721, 913)
    assert likeness(image[1:720:3, 1:912:3], Drive(5).image(600_000)) > 0.6


def test_one_sample_is_enough(drive):
    sample = crop(time_slice(open_events(drive).read(), 550_000, 650_000), (200, 80, 300, 160))
    assert likeness(reconstruct(sample, (100, 80)), Drive(5).image(600_000)[80:160, 200:300]) > 0.6
    assert reconstruct(sample[::-1], (33, 17)).shape == (17, 33)  # in any order, and with events beyond the picture


def test_no_events_give_plain_gray():
    assert np.abs(reconstruct(concatenate([]), (60, 40)) - 128.0).mean() < 8


def test_the_notice_names_an_exposure_file_only_for_an_atis(ncars, drive, frames, tmp_path):
    said = ncars("render", drive, tmp_path / "a.png", "--show", "gray", "--from", 0.4, "--to", 0.5)
    assert "reconstructed" in said
    assert "drive_aps.dat" in said
    assert np.array_equal(np.asarray(Image.open(tmp_path / "a.png"))[20:, :, 0], frames[4].image[20:])
    davis = write_dat(tmp_path / "b_td.dat", open_events(drive).read()[:999], lines=["Width 346", "Height 260"])
    said = ncars("render", davis, tmp_path / "b.png", "--show", "both")
    assert "reconstructed" in said
    assert "_aps" not in said


def test_weights_of_another_format_are_refused(tmp_path):
    save_network(Network(), tmp_path / "a.safetensors", {"format": "2"})
    with pytest.raises(FormatError, match="format 2"):
        load_network(tmp_path / "a.safetensors")


def test_the_training_command_learns(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_WARM_UP_STEPS", 2)
    monkeypatch.setattr(training, "_REPORTS", 1)
    result = CliRunner().invoke(training.command, [str(tmp_path / "a.safetensors"), "--clips", "2", "--steps", "15"])
    assert result.exit_code == 0, result.output
    examples = training.make_examples(range(2))
    untrained, trained, shipped = Network(), load_network(tmp_path / "a.safetensors"), load_network()
    assert training.validation_loss(trained, examples) < 0.9 * training.validation_loss(untrained, examples)
    assert training.validation_loss(shipped, examples) < training.validation_loss(trained, examples)
    with safe_open(WEIGHTS, "pt") as file:
        assert file.metadata()["format"] == "1"
    assert WEIGHTS.stat().st_size < 2_000_000
