import cv2
import numpy as np
import pytest

from ncars_tools import open_events, read_events
from ncars_tools.events import concatenate, crop, time_slice
from ncars_tools.formats.boxes import read_boxes
from ncars_tools.gray import gray_frames
from ncars_tools.simulation import Atis, simulate_street
from ncars_tools.simulation.camera import SUBROWS, Camera, Mesh, new_canvas
from ncars_tools.simulation.drive import Drive
from ncars_tools.simulation.shapes import facing, flat


def watch(levels, noise_hz=0):
    """Events and crossings of a plain 40 x 50 picture that passes through (t_us, gray level)."""
    frames = [(t_us, np.full((40, 50), level, np.uint8)) for t_us, level in levels]
    return [concatenate(stream) for stream in zip(*Atis(noise_hz=noise_hz).watch(frames), strict=True)]


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return simulate_street(tmp_path_factory.mktemp("drive") / "drive", 2, seed=3)


def test_a_still_scene_gives_one_exposure_that_is_longer_in_the_dark():
    exposures = []
    for level in (255, 25):
        events, crossings = watch([(0, level), (100_000, level)])
        assert (len(events), len(crossings)) == (0, 2 * 2000)
        exposures.append(crossings["t"][crossings["p"] == 1].mean() - crossings["t"][crossings["p"] == 0].mean())
    assert exposures == pytest.approx([150, 150 * 3**2.2], rel=0.01)


@pytest.mark.parametrize(("start", "end", "p"), [(25, 255, 1), (255, 25, 0)])
def test_events_count_the_thresholds_crossed(start, end, p):
    events, _ = watch([(0, start), (1_000_000, end)])
    assert set(events["p"]) == {p}
    assert len(events) / 2000 == pytest.approx(2.2 * np.log(3) / Atis.threshold - 0.5, abs=0.2)


def test_a_fast_change_restarts_the_exposure_and_a_slow_one_does_not():
    for duration_us, completed_share in ((100, 1 / 6.2), (1_000_000, 1)):  # 6.2 events a pixel
        events, crossings = watch([(0, 25), (100_000, 25), (100_000 + duration_us, 255), (2_000_000, 255)])
        completed = time_slice(crossings, 100_000, 2_000_000)["p"].sum()
        assert completed / len(events) == pytest.approx(completed_share, abs=0.02)


def test_noise_has_its_rate():
    events, _ = watch([(t_us, 128) for t_us in range(0, 1_000_001, 10_000)], noise_hz=2)
    assert len(events) == pytest.approx(4000, rel=0.05)
    assert events["p"].mean() == pytest.approx(0.5, abs=0.05)


def test_projection_by_hand():
    wall, floor, canvas = Mesh(), Mesh(), new_canvas()
    wall.add(facing(0, 0, 1.01, 1), 100)
    floor.add(flat(-99, -5, 99, 10), 100)
    camera = Camera(0.0, (0.0, 1.0, 0.0), (152.0, 120.0))
    assert camera.paint(canvas, wall.placed((0, 10))) == pytest.approx((152, 120, 184.32, 152))
    assert canvas.sum() / SUBROWS == pytest.approx(100 * 32.32 * 32)
    assert camera.paint(canvas, floor.placed((0, 0))) == (0, 152, 304, 240)  # which reaches behind the camera


def test_a_drive_is_clean_and_as_busy_as_a_real_one(drive):
    file = open_events(drive)
    events, crossings = file.read(), concatenate(file.crossings())
    assert 0.3e6 < len(events) / 2 < 0.7e6
    assert 1.2 < (len(crossings) - 2 * 304 * 240) / len(events) < 2  # every pixel is also exposed at the start
    assert (file.sensor_wh, file.dropped) == ((304, 240), {})


def test_gray_frames_recover_the_scene(drive):
    frame = next(frame for frame in gray_frames(open_events(drive)) if frame.t_us == 1_500_000)
    assert np.corrcoef(frame.image.ravel(), Drive(3).image(1_500_000).ravel())[0, 1] > 0.9


def test_car_boxes_hold_events(drive):
    events, boxes = read_events(drive), read_boxes(drive.with_name("drive_boxes.csv"))
    cars = boxes[(boxes["name"] == "car") & (boxes["xyxy"][:, 2] - boxes["xyxy"][:, 0] >= 40)]
    counts = [len(crop(time_slice(events, car["t_us"] - 50_000, car["t_us"] + 50_000), car["xyxy"])) for car in cars]
    assert len(cars) >= 10
    assert np.median(counts) > 1000
    assert len(set(cars["track"])) < len(cars) / 3


def test_the_seed_decides_and_a_longer_drive_begins_the_same(drive, tmp_path):
    same, other = (simulate_street(tmp_path / str(seed), 0.2, seed).read_bytes() for seed in (3, 4))
    assert drive.read_bytes().startswith(same)
    assert same != other


def test_simulate_follows_a_moving_edge_and_replaces_nothing(ncars, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (608, 480))
    for i in range(6):
        video.write(cv2.rectangle(np.full((480, 608, 3), 60, np.uint8), (0, 0), (200 + 16 * i, 480), (220,) * 3, -1))
    video.release()
    ncars("simulate", tmp_path / "clip.avi", tmp_path / "out_td.dat", "--noise", 0)
    events = time_slice(open_events(tmp_path / "out").read(), 80_000, 120_000)
    assert events["p"].mean() > 0.95
    assert np.percentile(events["x"], [2, 98]) == pytest.approx([116, 124], abs=2)
    assert "--overwrite" in ncars("simulate", tmp_path / "clip.avi", tmp_path / "out", fails=True)
    assert "not a video" in ncars("simulate", tmp_path / "out_td.dat", tmp_path / "again", fails=True)
    assert len(list(tmp_path.iterdir())) == 3
