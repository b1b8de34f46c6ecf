"""Labelling from a second camera that sees a near block well beside where the event camera does."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from annotate.labelling import Drive, label
from annotate.labelling.tracking.parallax import boxes_in_frame, settled_frame, steadiest_shifts
from ncars_tools import open_events
from ncars_tools.gray.camera.alignment import fingerprint
from ncars_tools.gray.camera.footage import Footage
from ncars_tools.gray.camera.geometry import Geometry
from ncars_tools.gray.camera.rig import Rig, Stretch
from ncars_tools.simulation import Pixel
from ncars_tools.simulation.rig import write_video

PARALLAX, REACH = 14, 250
GROUND, PAINT = (cv2.resize(np.random.default_rng(seed).random((60, 76)), (304, 240)) for seed in (0, 1))


def block_left(t_us):
    return 20 + t_us // 25_000


def picture(t_us, beside=0, has_ghost=False):
    image, left = np.roll(20 + 130 * GROUND, -t_us // 50_000, axis=1), block_left(t_us) + beside
    image[30:90, left : left + 80] = 170 + 85 * PAINT[:60, :80]
    if has_ghost:
        image[150:200, left : left + 70] = 170 + 85 * PAINT[100:150, :70]
    return image.astype(np.uint8)


class BrightBlocks:
    names = ("car",)

    def __call__(self, images, min_score):
        stats = (cv2.connectedComponentsWithStats((image[..., 0] > 160).view(np.uint8))[2][1:] for image in images)
        boxes = [np.c_[each[:, :2], each[:, :2] + each[:, 2:4]][each[:, 4] > 999] for each in stats]
        return [(xyxy, np.full(len(xyxy), 0.99), ["car"] * len(xyxy)) for xyxy in boxes]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The video has twice the sensor's resolution, lacks its right edge, and shows a block that is not there."""
    folder = tmp_path_factory.mktemp("parallax")
    events = Pixel(0.2).record(((t, picture(t)) for t in range(0, 2_000_000, 25_000)), (304, 240), folder / "a")
    frames = ((t, picture(t, PARALLAX, True)[:, :REACH].repeat(2, 0).repeat(2, 1)) for t in range(0, 1_500_001, 50_000))
    write_video(folder / "a.mp4", frames)
    halving = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
    geometry = Geometry((2 * REACH, 480), (304, 240), halving, parallax_xy=(8, 0))
    rig = Rig(geometry, (Stretch(0, 31, 0, 0, geometry),))
    replace(rig, made_for=fingerprint(open_events(events), Footage([folder / "a.mp4"]))).write(folder / "rig.toml")
    drive = Drive(events, frames=folder / "a.mp4", rig=folder / "rig.toml")
    return label([drive], folder / "project", detector=BrightBlocks(), dense=True, jobs=1)


def test_boxes_lie_on_their_events_and_one_that_fits_nowhere_is_flagged(project):
    objects = project.scene("a").between(200_000, 1_300_000)
    blocks = objects[(objects["track"] >= 0) & (objects["xyxy"][:, 1] < 100) & (objects["name"] == "car")]
    assert len(blocks) == 12 and blocks["xyxy"][:, 0] == pytest.approx(block_left(blocks["t_us"]), abs=2.5)
    flagged = {(car.xyxy[1] > 100, car.misfit > 0.7) for car in project.samples(label="cars")}
    assert flagged == {(False, False), (True, True)}


def test_no_sample_comes_from_where_the_video_does_not_reach(project):
    samples = project.samples()
    assert {sample.label for sample in samples} == {"cars", "background"}
    assert max(sample.xyxy[2] for sample in samples) <= REACH and max(sample.box_us for sample in samples) <= 1_500_000


def test_the_gray_crop_shows_the_same_place_as_the_events(project):
    left = block_left(800_000)
    frame = settled_frame(project, project.recording("a"), 800_000, (left, 30, left + 80, 90))
    assert np.flatnonzero(frame[60] > 160)[[0, -1]] == pytest.approx([left, left + 79], abs=1)
    [box] = boxes_in_frame(project, project.recording("a"), 800_000, np.array([[left, 30, left + 80, 90]]))
    assert box == pytest.approx([left + PARALLAX, 30, left + PARALLAX + 80, 90], abs=1)


def test_a_track_ignores_one_frames_whim_and_a_lone_box_does_not():
    evidence = np.array([[1, 0, 0], [0.5, 0, 0.8], [1, 0, 0], [0.5, 0, 0.8], [1, 0, 0]], np.float32)
    assert steadiest_shifts(evidence, np.array([7, 7, 7, -1, -1]), 0.1).tolist() == [0, 0, 0, 2, 0]
