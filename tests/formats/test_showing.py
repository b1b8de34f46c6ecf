"""Drawing, `ncars info` and `ncars render`."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from ncars_tools.drawing import BACKDROP, BOX, BRIGHTER, DARKER, contact_sheet, draw_boxes, draw_events
from ncars_tools.events import make_events
from ncars_tools.simulation import simulate_street
from tests.formats.writers import NO_EVENTS, random_events, write_dat


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return simulate_street(tmp_path_factory.mktemp("drive") / "drive", 0.8)


def test_a_pixel_takes_the_colour_of_its_commoner_polarity():
    events = make_events(range(10), [0] * 4 + [1] * 5 + [9], [0] * 10, [1] * 5 + [0] * 5)
    assert draw_events(events, (3, 1)).tolist() == [[list(BRIGHTER), list(DARKER), list(BACKDROP)]]
    assert draw_events(NO_EVENTS, background=np.full((1, 2), 101, np.uint8)).tolist() == [[[70] * 3] * 2]


def test_a_box_is_half_open():
    outline = (draw_boxes(np.zeros((5, 5), np.uint8), [1, 1, 4, 4]) == BOX).all(axis=2)
    assert np.argwhere(outline).tolist() == [[y, x] for y in (1, 2, 3) for x in (1, 2, 3) if (x, y) != (2, 2)]


def test_contact_sheet_holds_the_largest_and_takes_empty_samples():
    samples = [random_events(3000, size_wh=(80, 40)), NO_EVENTS, random_events(3000, size_wh=(30, 50))]
    assert contact_sheet(samples, columns=2).shape == (2 * 54 + 4, 2 * 84 + 4, 3)


def test_info(ncars, tmp_path):
    events = make_events([5, 6, 90_000_000, 7, 8], [0, 1, 2, 3, 9], [0, 1, 2, 3, 4], [1, 0, 0, 0, 0])
    assert "1 corrupt timestamp" in ncars("info", write_dat(tmp_path / "a.dat", events), "--json", tmp_path / "a.json")
    facts = json.loads((tmp_path / "a.json").read_text())
    expected = {"format": "DAT 2", "events": 4, "first_us": 5, "last_us": 8, "width": 10, "height": 5, "dropped": 1}
    assert {key: facts[key] for key in expected} == expected


def test_info_of_no_events(ncars, tmp_path):
    ncars("info", write_dat(tmp_path / "a.dat", NO_EVENTS), "--json", tmp_path / "a.json")
    facts = json.loads((tmp_path / "a.json").read_text())
    assert (facts["events"], facts["first_us"]) == (0, None)


def test_a_picture_holds_exactly_the_time_asked_for(ncars, tmp_path):
    events = make_events([99_999, 100_000, 199_999, 200_000], [10, 20, 30, 40], [100] * 4, [1] * 4)
    path = write_dat(tmp_path / "a.dat", events, lines=["Width 304", "Height 240"])
    ncars("render", path, tmp_path / "a.png", "--from", 0.1, "--to", 0.2)
    row = np.asarray(Image.open(tmp_path / "a.png"))[100]
    assert np.flatnonzero((row != BACKDROP).any(axis=1)).tolist() == [20, 30]


def test_gray_beside_events(ncars, drive, tmp_path):
    ncars(
        "render", drive, tmp_path / "a.png", "--from", 0.4, "--to", 0.5, "--boxes", drive.with_name("drive_boxes.csv")
    )
    gray, events = np.split(np.asarray(Image.open(tmp_path / "a.png"))[20:], 2, axis=1)
    assert gray.shape == (220, 304, 3)
    assert np.ptp(gray, axis=2).max() == 0
    assert gray.std() > 20
    assert (events == BRIGHTER).all(axis=2).any()
    assert (events == BOX).all(axis=2).any()


@pytest.mark.parametrize("name", ["a.mp4", "é b.AVI", "a.gif"])
def test_a_video_runs_in_real_time(ncars, drive, tmp_path, name):
    ncars("render", drive, tmp_path / name, "--show", "overlay")
    video = cv2.VideoCapture(str(tmp_path / name))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (20, 25)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.png", "--from", 50], "no events to draw in that time"),
        (["a.png", "--from", 2, "--to", 1], "must come before"),
        (["a.png", "--rig", "rig.json"], "--frames"),
        (["a.dat"], "must end in .png"),
    ],
)
def test_render_refusals_leave_nothing_behind(ncars, tmp_path, arguments, cause):
    path = write_dat(tmp_path / "a.dat", random_events(100))
    assert cause in ncars("render", path, tmp_path / arguments[0], *arguments[1:], fails=True)
    assert list(tmp_path.iterdir()) == [path]
