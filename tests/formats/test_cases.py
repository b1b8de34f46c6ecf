"""Small files as other tools write them, each beside an expected.json with what it holds."""

import json
import os
from pathlib import Path

import pytest

from ncars_tools import open_events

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
