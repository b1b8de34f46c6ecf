"""Small files as other tools write them, each beside an expected.json with what it holds."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from annotate import Project
from annotate.labelling import Drive, label
from ncars_tools import Dataset, open_events
from ncars_tools.formats.timestamps import read_timestamps
from ncars_tools.gray import frame_source

FOLDERS = Path(os.environ.get("NCARS_TEST_DATA", "absent"), "cases").glob("*/expected.json")
CASES = sorted(path.parent.name for path in FOLDERS if "events" in json.loads(path.read_text()))


def case(real_data, name):
    folder = real_data / "cases" / name
    expected = json.loads((folder / "expected.json").read_text())
    return folder / (expected.get("file") or expected["recording"]), expected


def assert_as_expected(found, expected):
    stated = {key: expected[key] for key in found if expected.get(key) is not None}
    assert {key: found[key] for key in stated} == stated


@pytest.mark.parametrize("name", CASES)
def test_in_python(real_data, name):
    path, expected = case(real_data, name)
    file = open_events(path)
    events, frames = file.read(), list(file.frames())
    found = {
        "events": len(events),
        "brighter": events["p"].sum(),
        "first_t_x_y_p": list(events[0].tolist()),
        "last_t_x_y_p": list(events[-1].tolist()),
        "sum_x": events["x"].sum(),
        "sum_y": events["y"].sum(),
        "sensor_wh": list(file.sensor_wh),
        "dropped": file.dropped.total(),
        "metavision_shift_us": file.clock_shift_us,
    }
    if "frames" in expected and name != "frames_dsec_exposure_times":
        found |= {"frames": len(frames), "first_frame_us": frames[0][0]}
        found["first_frame_min_max"] = [frames[0][1].min(), frames[0][1].max()]
    assert_as_expected(found, expected)


@pytest.mark.parametrize("name", CASES)
def test_by_command(real_data, ncars, tmp_path, name):
    path, expected = case(real_data, name)
    ncars("info", path, "--json", tmp_path / "a.json")
    found = json.loads((tmp_path / "a.json").read_text())
    assert [found["first_us"], found["last_us"]] == [expected[end][0] for end in ("first_t_x_y_p", "last_t_x_y_p")]
    found["sensor_wh"] = [found["width"], found["height"]]
    if name == "frames_dsec_exposure_times":
        del found["frames"]
    assert_as_expected(found, expected)
    ncars("render", path, tmp_path / "a.png")


def test_the_zipped_copy_is_the_same(real_data):
    path, _ = case(real_data, "text_e2vid_size_line")
    zipped = open_events(path.with_suffix(".zip"))
    assert (zipped.sensor_wh, zipped.read().tobytes()) == ((304, 240), open_events(path).read().tobytes())


@pytest.mark.parametrize("name", ["frames_dsec_exposure_times", "text_rpg_events_txt"])
def test_frames_beside_the_events(real_data, name):
    path, expected = case(real_data, name)
    images, times = (path.parent / expected[key] for key in ("frames_dir", "timestamps"))
    assert (len(read_timestamps(times)), read_timestamps(times)[0]) == (expected["frames"], expected["first_frame_us"])
    source = frame_source(open_events(path), images, times)
    assert (source.kind, list(source.sensor_wh)) == ("recorded", expected["sensor_wh"])
    assert next(source.frames(25_000)).taken_us == expected["first_frame_us"]


class Blind:
    """A detector that finds nothing, and keeps what it was shown."""

    def __init__(self):
        self.names, self.shown = ["car"], []

    def __call__(self, images, min_score):
        self.shown += images
        return [(np.empty((0, 4)), np.empty(0), []) for _ in images]


@pytest.mark.parametrize("name", sorted(set(CASES) - {"duplicates_not_counted"}))  # which lasts 10 microseconds
def test_labelling_needs_nothing_more(real_data, tmp_path, name):
    path, expected = case(real_data, name)
    given = [path.parent / expected[key] if key in expected else None for key in ("frames_dir", "timestamps")]
    detector = Blind()
    project = label([Drive(path, frames=given[0], timestamps=given[1])], tmp_path, detector=detector, jobs=1)
    assert "frames" not in expected or project.recordings()[0].run.frame_source["kind"] == "recorded"
    assert detector.shown


def cars_of(real_data, ncars, tmp_path, name):
    path, expected = case(real_data, name)
    ncars("label", path, "--boxes", path.parent / expected["boxes"], "--project", tmp_path / "p")
    cars = Project(tmp_path / "p").samples(label="cars")
    assert cars
    return cars, expected


def test_pedestrians_of_dsec_det_are_no_cars(real_data, ncars, tmp_path):
    cars, expected = cars_of(real_data, ncars, tmp_path, "boxes_dsec_det")
    assert max(car.xyxy[0] for car in cars) < expected["car_samples_must_have_x0_below"]


def test_boxes_on_metavisions_clock(real_data, ncars, tmp_path):
    cars, expected = cars_of(real_data, ncars, tmp_path, "raw_clock_shift")
    assert min(car.events for car in cars) >= expected["events_per_car_sample_at_least"]


@pytest.mark.parametrize("name", ["npz", "txt"])
def test_class_folders(real_data, name):
    dataset = Dataset(real_data / "cases/dataset_of_npz" / name, split=None)
    assert (len(dataset), dataset.classes) == (4, ["background", "cars"])
    assert {(len(events), events["t"][0], events["t"][-1]) for events, _ in dataset} == {(100, 5, 99_005)}
