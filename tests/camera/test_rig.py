"""The rig file, the geometry that it holds, and the simulated rig."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ncars_tools import open_events, read_rig
from ncars_tools.errors import FormatError
from ncars_tools.gray import frame_source
from ncars_tools.gray.camera.geometry import Lens
from ncars_tools.gray.camera.rig import Rig, Stretch
from ncars_tools.simulation.drive import Drive
from ncars_tools.simulation.rig import SecondCamera, simulate_rig

BY_HAND = """version = 1  # from our calibration
rotation = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
[video]
size = [1920, 1080]
camera_matrix = [[1000, 0, 960], [0, 1000, 540], [0, 0, 1]]
distortion = [-0.2, 0, 0, 0, 0]
[sensor]
size = [640, 480]
camera_matrix = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
"""


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("opencv", (-0.3, 0.1, 0.002, -0.003, -0.01)),
        ("opencv", (0.4, 0, 0, 0, 0, 0.7, 0.1, 0)),
        ("fisheye", (0.1, 0, 0, 0)),
    ],
)
def test_lenses_are_opencvs(model, distortion):
    lens = Lens((800, 790), (640, 350), distortion, model)
    rays = np.c_[np.random.default_rng(0).uniform(-0.7, 0.7, (50, 2)), np.ones(50)]
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    seen = project(rays[None], np.zeros(3), np.zeros(3), lens.camera_matrix, np.array(distortion, float))[0]
    ideal = (rays @ lens.camera_matrix.T)[:, :2]
    assert_allclose(lens.distort(ideal), seen.reshape(-1, 2), atol=1e-6)
    assert_allclose(lens.undistort(seen.reshape(-1, 2)), ideal, atol=0.01)


@pytest.mark.parametrize("saved", [BY_HAND.encode(), BY_HAND.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_calibration_written_by_hand(tmp_path, saved):
    (tmp_path / "rig").write_bytes(saved)
    rig = read_rig(tmp_path / "rig")
    # A ray 0.4 to the right is seen at 0.4 (1 - 0.2 x 0.16) = 0.3872, and the quarter turn takes it 0.4 down.
    assert_allclose(rig.to_sensor([[960, 540], [1347.2, 540]]), [[320, 240], [320, 440]], atol=0.01)
    assert rig.first_frame_us is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "newer ncars-tools"),
        ("version = 1", "", "version: Field required"),
        ("distortion", "distorsion", "video.distorsion"),
        ("[0, -1, 0]", "[0, -2, 0]", "not a rotation"),
        ("-0.2", "nan", "finite"),
        ("-0.2", "-0.2]", "line 6"),
        (
            "[[500, 0, 320], [0, 500, 240], [0, 0, 1]]",
            "[[500, 0, 0], [0, 500, 0], [320, 240, 1]]",
            "camera_matrix must",
        ),
        ("rotation = [[0, -1, 0]", "homography = [[0, 0, 0]", "no inverse"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, cause):
    (tmp_path / "rig.toml").write_text(BY_HAND.replace(old, new))
    with pytest.raises(FormatError, match=f"rig.toml.*{cause}"):
        read_rig(tmp_path / "rig.toml")


@pytest.mark.parametrize("name", ["rig.toml", "rig.json"])
def test_a_rig_survives_its_file(tmp_path, name):
    before, after = SecondCamera.random(1).geometry(), SecondCamera.random(2).geometry()
    rig = Rig(after, (Stretch(0, 40, 2**50, 81.5, before), Stretch(55, 90, -7, 0.0, after)), 30.0, 0.9, "abc")
    rig.write(tmp_path / name)
    read = read_rig(tmp_path / name)
    assert read.as_dict() == rig.as_dict() and read.first_frame_us == 2**50
    video_xy, sensor_xy = before.shared_points
    assert_allclose(read.stretches[0].geometry.to_sensor(video_xy), sensor_xy, atol=0.01)


def test_the_simulated_video_shows_what_its_truth_says(tmp_path):
    camera = SecondCamera(turn_degrees=90, mirrored=True, view=1.2, baseline_m=(0, 0, 0), first_frame_us=-20_000)
    simulate_rig(tmp_path / "a", camera, seconds=0.15)
    recording = open_events(tmp_path / "a_td.dat")
    frame = next(frame_source(recording, tmp_path / "a.mp4", rig=tmp_path / "a_rig.toml").frames(start_us=100_000))
    assert frame.taken_us == 100_000 and frame.picture.shape[1] > 500 and 0.4 < frame.reach.mean() < 0.8
    assert np.abs(frame.image - Drive(0).image(100_000))[frame.reach].mean() < 4

    SecondCamera((320, 240)).truth().write(tmp_path / "other.toml")
    with pytest.raises(FormatError, match="a video of 320 x 240"):
        frame_source(recording, tmp_path / "a.mp4", rig=tmp_path / "other.toml")
