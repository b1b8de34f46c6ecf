from dataclasses import replace

import pytest

from annotate.settings import Sampling, Settings, read_settings, write_settings
from ncars_tools import Protocol
from ncars_tools.errors import SettingsError

BY_CLASS_AND_RECORDING = """
[classes]
cars = ["car"]
pedestrians = ["person"]
[protocol]
min_events = 400
[protocol.pedestrians]
min_width = 12
[detection]
sure_score = 0
[detection.pedestrians]
sure_score = 0.9
[sampling]
masks = [[0, 0, 10, 10]]
[recordings."drive.2".sampling]
masks = [[0, 200, 304, 240]]
[recordings."drive.2".protocol.pedestrians]
min_events = 100
"""


def read(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    return read_settings(tmp_path / "s.toml")


def limits(protocol):
    return protocol.min_width, protocol.max_width, protocol.min_height, protocol.max_height


def test_settings_round_trip_also_as_windows_saves_them(tmp_path):
    path = tmp_path / "settings.toml"
    plain = Settings({"piétons": ("person",)}, (), sampling=Sampling(masks=((0, 200, 304, 240),)))
    for settings in (plain, read(tmp_path, BY_CLASS_AND_RECORDING), replace(plain, fixed_limits=("max_width",))):
        write_settings(path, settings)
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
        assert read_settings(path) == settings


def test_a_class_and_a_recording_have_values_of_their_own(tmp_path):
    settings = read(tmp_path, BY_CLASS_AND_RECORDING)
    first, second = (settings.for_recording(name, (304, 240)) for name in ("drive.1", "drive.2"))
    assert first.protocol_of("cars") == second.protocol_of("cars") == Protocol(min_events=400)
    assert first.protocol_of("pedestrians") == Protocol(min_events=400, min_width=12)
    assert second.protocol_of("pedestrians") == Protocol(min_events=100, min_width=12)
    assert (first.sure_score_of("cars", 0.5), first.sure_score_of("pedestrians", 0.5)) == (0, 0.9)
    assert (len(first.sampling.masks), second.sampling.masks) == (1, ((0, 0, 10, 10), (0, 200, 304, 240)))


@pytest.mark.parametrize(
    ("text", "sensor_wh", "expected"),
    [
        ("", (346, 260), (30, 120, 25, 100)),
        ("", (640, 480), (63, 253, 50, 200)),
        ("", (1280, 720), (126, 505, 75, 300)),
        ("[protocol]\nmin_width = 30\nmax_height = 400", (1280, 720), (30, 505, 75, 400)),
        ("[recordings.a.protocol]\nmin_height = 25", (1280, 720), (126, 505, 25, 300)),
    ],
)
def test_size_limits_grow_with_a_large_sensor_unless_they_are_set(tmp_path, text, sensor_wh, expected):
    assert limits(read(tmp_path, text).for_recording("a", sensor_wh).protocol) == expected


def test_a_limit_given_in_python_does_not_grow():
    settings = Settings(protocol=Protocol(max_width=600))
    assert limits(settings.for_recording("a", (1280, 720)).protocol) == (126, 600, 75, 300)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[protocol]\nmin_event = 5", "no setting protocol.min_event. Did you mean min_events"),
        ("colour = 1", "no setting colour"),
        ("[protocol]\nmin_width = 'wide'", "protocol.min_width"),
        ("[protocol]\nwindow_us = 100", "microseconds"),
        ("[classes]\n'../x' = ['car']", "cannot name a class"),
        ("[classes]\ncars = 'car'", "classes.cars"),
        ("[protocol]\nmax_growth = nan", "max_growth"),
        ("[protocol", "not TOML"),
        ("version = 3", "Upgrade"),
        ("protocol = 3", "protocol"),
        ("[protocol.car]\nmin_width = 9", "car has settings of its own, but the classes are cars"),
        ("[protocol.cars]\nwindow_us = 9000", "same for all classes"),
        ("[protocol.cars]\nmin_width = 'wide'", "protocol.cars.min_width"),
        ("[detection.cars]\nsure_score = 80", "from 0 to 1"),
        ("[recordings.a]\nmasks = []", r"in \[recordings.a\], there is no setting masks"),
        ("[recordings.a.sampling]\nmasks = [1, 2, 3, 4]", "sampling.masks"),
        ("[recordings.a.protocol]\nwindow_us = 9000", "same for all recordings"),
        ("recordings = 1", "a table for each recording"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    with pytest.raises(SettingsError, match=rf"s\.toml.*{message}"):
        read(tmp_path, text)
