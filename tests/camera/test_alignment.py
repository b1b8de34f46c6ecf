import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from ncars_tools import align, open_events, read_events, read_rig
from ncars_tools.errors import AlignmentError
from ncars_tools.gray import frame_source
from ncars_tools.gray.camera import source
from ncars_tools.gray.camera.following import clock_jumps
from ncars_tools.simulation.drive import Drive
from ncars_tools.simulation.rig import write_video
from tests.camera.filming import CAMERA, SEED, film, is_right
from tests.formats.writers import write_dat


def test_the_command_aligns_an_awkward_camera_and_its_file_serves_again(ncars, events, tmp_path, monkeypatch):
    video, path = tmp_path / "dash cam é.mp4", tmp_path / "rig.toml"
    awkward = {"turn_degrees": 205, "mirrored": True, "aim_degrees": (9, 0), "fps": 24, "unsteadiness": 0.4}
    camera = film(video, 4, first_frame_us=-1_300_000, **awkward)
    ncars("align", events, video, path)
    rig = read_rig(path)
    assert len(rig.stretches) == 1 and is_right(rig.stretches[0], camera)
    assert Image.open(tmp_path / "rig_check.png").width > 1000

    later = film(tmp_path / "next.mp4", first_frame_us=3_010_000, **awkward)
    again = align(events, tmp_path / "next.mp4", rig=path)
    assert is_right(again.stretches[0], later) and np.array_equal(again.to_sensor([[9, 9]]), rig.to_sensor([[9, 9]]))

    monkeypatch.setattr(source, "find_rig", None)  # its own drive needs no search
    (frame,) = frame_source(open_events(events), video, rig=path).frames(start_us=1_000_000, end_us=1_100_000)
    assert frame.t_us == 1_000_000 and abs(frame.taken_us - frame.t_us) < 30_000
    assert 0.5 < frame.reach.mean() < 0.97
    assert np.corrcoef(frame.image[frame.reach], Drive(SEED).image(frame.taken_us)[frame.reach])[0, 1] > 0.98


def test_the_command_writes_over_no_video_and_no_calibration(ncars, events, tmp_path):
    film(tmp_path / "b.mp4", 0.1).truth().write(tmp_path / "by_hand.toml")
    for path in (tmp_path / "b.mp4", tmp_path / "by_hand.toml"):
        before = path.read_bytes()
        assert "would be lost" in ncars("align", events, tmp_path / "b.mp4", path, fails=True)
        assert path.read_bytes() == before


def test_squeezed_images_of_ten_bits_need_no_times(events, tmp_path):
    camera = replace(CAMERA, fps=9.8)
    for number, (_, image) in enumerate(camera.film(3, SEED)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), cv2.resize(image, (240, 200)).astype(np.uint16) * 4)
    rig = align(events, tmp_path)
    assert rig.fps * (1 - rig.drift_ppm / 1e6) == pytest.approx(9.8, abs=0.05)
    assert rig.first_frame_us == pytest.approx(camera.first_frame_us, abs=15_000)
    video_xy, sensor_xy = camera.geometry().shared_points
    assert np.median(np.hypot(*(rig.to_sensor((video_xy + 0.5) * (0.75, 1) - 0.5) - sensor_xy).T)) < 0.7


@pytest.mark.parametrize(
    ("change", "notice"), [({"first_frame_us": 3_430_000}, "clock jumps by +"), ({"aim_degrees": (2, 1)}, "moved")]
)
def test_dropped_frames_and_a_bump_are_aligned_afresh(events, tmp_path, caplog, change, notice):
    after = replace(CAMERA, **{"first_frame_us": 3_130_000} | change)
    images = [image for camera in (CAMERA, after) for _, image in camera.film(2.85, SEED)]
    write_video(tmp_path / "a.mp4", ((number * 100_000, image) for number, image in enumerate(images)))
    first, second = align(events, tmp_path / "a.mp4").stretches
    assert first.first_frame == 0 and 18 <= first.end_frame <= 29 <= second.first_frame <= 42
    assert is_right(first, CAMERA) and is_right(second, replace(after, first_frame_us=after.first_frame_us - 2_900_000))
    assert notice in caplog.text and "left out" in caplog.text


def test_neither_a_gap_between_two_files_nor_reversed_polarity_loses_a_frame(events, tmp_path):
    reversed_events = read_events(events)
    reversed_events["p"] ^= 1
    events = write_dat(tmp_path / "reversed_td.dat", reversed_events)
    film(tmp_path / "part9.mp4", 2.05)
    film(tmp_path / "part10.mp4", 2.05, first_frame_us=3_500_000)
    taken_us = [frame.taken_us for frame in frame_source(open_events(events), tmp_path).frames()]
    assert taken_us == pytest.approx(
        [*range(230_000, 2_300_000, 100_000), *range(3_500_000, 5_600_000, 100_000)], abs=1e4
    )


def test_another_street_and_a_still_scene_are_refused(events, tmp_path):
    film(tmp_path / "other.mp4", seed=SEED + 1)
    with pytest.raises(AlignmentError, match=r"does not match.*video of this drive"):
        align(events, tmp_path / "other.mp4")
    picture = Drive(SEED).image(0).astype(np.uint8)
    write_video(tmp_path / "still.mp4", ((t_us, picture) for t_us in range(0, 3_000_000, 100_000)))
    with pytest.raises(AlignmentError, match="too still"):
        align(events, tmp_path / "still.mp4")


@pytest.mark.parametrize(("late_us", "shift_xy"), [(0, (0, 0)), (400_000, (15, 8))])
def test_frames_given_as_aligned_are_checked(events, tmp_path, caplog, late_us, shift_xy):
    drive, times_us = Drive(SEED), np.arange(1_010_000, 3_500_000, 100_000)
    for t_us in times_us.tolist():
        x, y = shift_xy
        cv2.imwrite(
            str(tmp_path / f"{t_us}.png"), drive.image_from(t_us, (0, 0, 0), (x, y, x + 304, y + 240)).astype("u1")
        )
    np.savetxt(tmp_path / "times.txt", times_us + late_us, "%d")
    frames = list(frame_source(open_events(events), tmp_path, tmp_path / "times.txt").frames())
    assert [frame.taken_us for frame in frames] == pytest.approx(times_us, abs=10_000 * bool(late_us))
    error = np.abs(frames[5].image - drive.image(int(times_us[5])).astype("u1").astype(int))[10:, 20:]
    assert error.mean() <= 4 * bool(late_us)
    assert ("off by +" in caplog.text) == ("aligned afresh" in caplog.text) == bool(late_us)


@pytest.mark.parametrize(
    ("drift", "steps", "expected"),
    [(0, {}, []), (1e-4, {}, []), (3e-2, {}, []), (1e-4, {40: 33_000}, [40]), (0, {9: -40_000, 70: 2e6}, [9, 70])],
)
def test_jumps_are_told_from_drift(drift, steps, expected):
    times_us = np.arange(120) * 1e7
    offsets_us = drift * times_us + np.random.default_rng(0).normal(0, 2000, 120)
    for index, size_us in steps.items():
        offsets_us[index:] += size_us
    assert clock_jumps(times_us, offsets_us, np.full(120, 2500.0), 15_000) == expected


@pytest.mark.parametrize(
    ("name", "recording", "most_us", "most_px"),
    [
        ("dashcam_b", "atis/street_b", 10_000, (0.7, 1.5)),
        ("stereo", "rig/stereo", 20_000, None),
        ("balloon", "rig/balloon", 3000, (2, 5)),
    ],
)
def test_the_sample_rigs(real_data, name, recording, most_us, most_px):
    truth = json.loads((real_data / f"rig/{name}.json").read_text())
    rig = align(real_data / f"{recording}_td.dat", real_data / f"rig/{name}.mp4")
    assert abs(rig.first_frame_us - truth["first_frame_us"]) < most_us
    if most_px:
        video_xy, sensor_xy = np.hsplit(np.array(truth["video_xy_sensor_xy"]), 2)
        assert all(np.percentile(np.hypot(*(rig.to_sensor(video_xy) - sensor_xy).T), [50, 95]) < most_px)
