"""Boxes are tested against the events: what their class numbers mean, their scale, their unit and their clock."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ncars_tools import NcarsError, open_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate
from ncars_tools.formats.boxes import BOX_DTYPE, read_boxes, write_prophesee_boxes
from ncars_tools.streams.given_boxes import boxes_on
from tests.formats import writers

START_US = 1_310_720 + 4096
TIMES_US = np.arange(100_000, 3_000_000, 100_000)
LEFTS = 10 + TIMES_US * 70 / 1e6
XYXY = np.stack([LEFTS, LEFTS * 0 + 100, LEFTS + 60, LEFTS * 0 + 140], axis=1)


def drive(start_us):
    """Noise, and a block of dense events that moves right as the boxes do."""
    car = writers.random_events(20_000, 1, (60, 40), step_us=300)
    car["x"] += (10 + car["t"] * 70 / 1e6).astype(np.int16)
    car["y"] += 100
    events = np.sort(concatenate([car, writers.random_events(20_000, 2, step_us=300)]), order="t")
    events["t"] += start_us
    return events


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder, size = tmp_path_factory.mktemp("drives"), ["Width 304", "Height 240"]
    paths = {
        "from zero": writers.write_dat(folder / "a.dat", drive(0), lines=size),
        "late": writers.write_dat(folder / "b.dat", drive(900_000_000), lines=size),
        "raw": writers.write_evt(folder / "c.raw", drive(START_US), "3.0"),
    }
    return {name: open_events(path) for name, path in paths.items()}


def csv(tmp_path, times, places=XYXY, titles="t_us,x0,y0,x1,y1,score", score=1):
    rows = [
        ",".join(map(str, [time, *place, score, "car"]))
        for time, place in zip(times.tolist(), places.tolist(), strict=True)
    ]
    (tmp_path / "a.csv").write_text("\n".join([f"{titles},name", *rows]))
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    ("name", "written_us", "added_us"),
    [
        ("from zero", 0, 0),
        ("raw", 0, 1_310_720),
        ("raw", START_US, 0),
        ("late", 900_000_000, 0),
        ("late", 0, 900_000_000),
    ],
)
def test_boxes_move_onto_the_clock_of_the_events(recordings, tmp_path, caplog, name, written_us, added_us):
    with caplog.at_level("INFO", "ncars_tools"):
        boxes = boxes_on(recordings[name], csv(tmp_path, TIMES_US + written_us))
    assert_allclose(boxes["t_us"], TIMES_US + written_us + added_us, rtol=0, atol=300 * (name == "late"))
    assert ("is added" in caplog.text) == bool(added_us)


def test_boxes_off_by_an_unknown_time_are_refused_until_told(recordings, tmp_path):
    path = csv(tmp_path, TIMES_US + 400_000)
    with pytest.raises(FormatError, match=r"do not sit on the events.*--box-shift -0\.[34]"):
        boxes_on(recordings["from zero"], path)
    assert_array_equal(boxes_on(recordings["from zero"], path, shift_s=-0.4)["t_us"], TIMES_US)
    assert_array_equal(boxes_on(recordings["from zero"], path, shift_s=0)["t_us"], TIMES_US + 400_000)


@pytest.mark.parametrize("times", [TIMES_US / 1e6, TIMES_US // 1000, TIMES_US, TIMES_US * 1000])
def test_an_unstated_unit_is_the_one_that_fits(recordings, tmp_path, times):
    path = csv(tmp_path, times, titles="timestamp,x0,y0,x1,y1,score")
    assert_array_equal(boxes_on(recordings["from zero"], path)["t_us"], TIMES_US)


@pytest.mark.parametrize(("step_us", "count", "factor"), [(1000, 2000, 1), (11_000_000, 5, 1), (10_000, 200, 1000)])
def test_the_length_of_the_recording_tells_the_unit_of_an_odd_rate(tmp_path, step_us, count, factor):
    events = writers.random_events(5000, step_us=step_us * count // 2000)
    recording, times_us = open_events(writers.write_dat(tmp_path / "a.dat", events)), np.arange(count) * step_us
    path = csv(tmp_path, times_us * factor, np.tile(XYXY[0], (count, 1)), "t,x0,y0,x1,y1,score")
    assert_array_equal(boxes_on(recording, path, shift_s=0)["t_us"], times_us)


def standing_car(tmp_path, start_us, car_from_us):
    """Noise for 9 s from `start_us`, and dense events in the first box from `car_from_us` on."""
    car, noise = writers.random_events(30_000, 1, (60, 40), step_us=600), writers.random_events(30_000, 2, step_us=600)
    car["x"], car["y"] = car["x"] + 17, car["y"] + 100
    events = np.sort(concatenate([car[car["t"] >= car_from_us], noise]), order="t")
    events["t"] += start_us
    return open_events(writers.write_dat(tmp_path / "a.dat", events, lines=["Width 304", "Height 240"]))


def test_the_boxes_of_a_car_that_waits_and_moves_off_are_on_the_right_clock(tmp_path):
    times_us = np.arange(100_000, 9_000_000, 100_000)
    path = csv(tmp_path, times_us, np.tile(XYXY[0], (len(times_us), 1)))
    assert_array_equal(boxes_on(standing_car(tmp_path, 0, 7_000_000), path)["t_us"], times_us)


def test_the_boxes_of_a_whole_drive_stay_where_they_are_on_one_of_its_files(tmp_path):
    """The first ones happen to lie on something that is busy all through the later file."""
    times_us = np.arange(100_000, 29_000_000, 100_000)
    path = csv(tmp_path, times_us, np.where(times_us[:, None] < 15_000_000, XYXY[0], XYXY[-1]))
    assert_array_equal(boxes_on(standing_car(tmp_path, 20_000_000, 0), path)["t_us"], times_us)


def test_shares_of_the_sensor_and_percent(recordings, tmp_path):
    centred = np.hstack([(XYXY[:, :2] + XYXY[:, 2:]) / 2, XYXY[:, 2:] - XYXY[:, :2]])
    for places, titles in ((XYXY, "x0,y0,x1,y1"), (centred, "cx,cy,w,h")):
        path = csv(tmp_path, TIMES_US, places / (304, 240, 304, 240), f"t_us,{titles},score", score=35)
        boxes = boxes_on(recordings["from zero"], path)
        assert_allclose(boxes["xyxy"], XYXY)
        assert_allclose(boxes["score"], 0.35)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"times": TIMES_US // 1000}, "10,000 times a second"),
        ({"times": TIMES_US + 10**15}, "one clock"),
        ({"places": XYXY * 3}, "outside the sensor's 304 x 240"),
        ({"places": XYXY / 700, "titles": "t_us,x,y,w,h,score"}, "the centre or the corner"),
    ],
)
def test_boxes_that_do_not_belong_are_refused(recordings, tmp_path, options, cause):
    with pytest.raises(FormatError, match=cause):
        boxes_on(recordings["from zero"], csv(tmp_path, **{"times": TIMES_US} | options))


def numbered(path, wide, tall):
    """Wide boxes of one class number and tall ones of another. Returns the path."""
    rows = [
        (t, xyxy, str(number), 1, -1)
        for t in range(9)
        for xyxy, number in (((0, 0, 70, 45), wide), ((0, 0, 20, 60), tall))
    ]
    write_prophesee_boxes(path, np.array(rows, BOX_DTYPE), map(str, range(9)))
    return path


@pytest.mark.parametrize(
    ("name", "sensor_wh", "wide", "tall", "classes"),
    [
        ("a_bbox.npy", (304, 240), 0, 1, None),
        ("a_bbox.npy", (1280, 720), 2, 0, None),
        ("tracks.npy", (640, 480), 2, 0, None),
        ("train_day_0001_bbox.npy", (1280, 720), 1, 0, None),
        ("a_bbox.npy", (1280, 720), 1, 0, "eTraM"),
        ("a_bbox.npy", (346, 260), 3, 1, "bicycle, Pedestrian,,Car"),
        ("a_bbox.npy", (304, 240), 1, 0, ["person", "car"]),
    ],
)
def test_class_numbers(tmp_path, name, sensor_wh, wide, tall, classes):
    boxes = read_boxes(numbered(tmp_path / name, wide, tall), sensor_wh, classes)
    assert boxes["name"][:2].tolist() == ["car", "person"]


@pytest.mark.parametrize(
    ("sensor_wh", "wide", "tall"), [((346, 260), 0, 1), ((304, 240), 1, 0), ((1280, 720), 1, 0), ((640, 480), 0, 1)]
)
def test_class_numbers_that_nothing_explains_are_refused(tmp_path, sensor_wh, wide, tall):
    with pytest.raises(FormatError, match="--box-classes"):
        read_boxes(numbered(tmp_path / "a_bbox.npy", wide, tall), sensor_wh)


def test_a_label_map_names_the_classes(tmp_path):
    (tmp_path / "label_map_dictionary.json").write_text(json.dumps({"0": "Anh\u00e4nger", "4": "two wheeler"}))
    path = numbered(tmp_path / "train/a_bbox.npy", 0, 4)
    assert read_boxes(path, (304, 240))["name"][:2].tolist() == ["anh\u00e4nger", "motorcycle"]
    with pytest.raises(NcarsError, match="none of gen1"):
        read_boxes(path, classes="gen2")


def test_box_records_have_no_padding(tmp_path):
    """Prophesee's loader keeps only the names and types of the fields, and reads the records by those."""
    stored = np.load(numbered(tmp_path / "a_bbox.npy", 0, 1))
    packed = [(name, str(stored.dtype[name])) for name in stored.dtype.names]
    assert np.frombuffer(stored.tobytes(), packed).tolist() == stored.tolist()
