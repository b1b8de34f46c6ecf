"""The protocol's rules, on a simulated street labelled from its true boxes."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest

from annotate.labelling.sampling.backgrounds import Match, without_leak
from annotate.project import Project
from ncars_tools import read_events
from ncars_tools.boxes import intersections
from ncars_tools.formats.boxes import read_boxes
from ncars_tools.formats.dat import dat_writer
from tests.labelling.scenes import contents


@pytest.fixture
def labelled(ncars, street, tmp_path):
    def run(*options):
        ncars("label", *street, "--project", tmp_path / "p", *options)
        return Project(tmp_path / "p")

    return run


def of_label(project, label):
    return project.samples(label=label)


def test_each_sample_keeps_the_rules_and_holds_exactly_its_events(labelled, street):
    project, events = labelled(), read_events(street[0])
    assert len(project.samples()) > 40
    for sample in project.samples():
        (x0, y0, x1, y1), t, x, y = sample.xyxy, events["t"], events["x"], events["y"]
        assert 30 <= x1 - x0 <= 120 and 25 <= y1 - y0 <= 100 and 0.5 <= (x1 - x0) / (y1 - y0) <= 2
        near = slice(*np.searchsorted(t, [sample.box_us - 50_000, sample.box_us + 50_000]))
        inside = events[near][(x[near] >= x0) & (x[near] < x1) & (y[near] >= y0) & (y[near] < y1)]
        inside["x"] -= x0
        inside["y"] -= y0
        assert np.array_equal(project.sample_events(sample), inside) and sample.events == len(inside) >= 500


def test_backgrounds_match_the_cars_and_touch_none(labelled, street):
    project, boxes = labelled(), read_boxes(street[2])
    cars, backgrounds = of_label(project, "cars"), of_label(project, "background")
    assert Counter(sample.size_wh for sample in cars) == Counter(sample.size_wh for sample in backgrounds)
    medians = [np.median([sample.events for sample in side]) for side in (cars, backgrounds)]
    assert medians[1] == pytest.approx(medians[0], rel=0.15)
    for sample in backgrounds:
        vehicles = boxes[(boxes["name"] == "car") & (np.abs(boxes["t_us"] - sample.box_us) <= 100_000)]
        assert not intersections(sample.xyxy, vehicles["xyxy"]).any()


def test_cars_busier_than_any_background_are_kept_only_up_to_a_small_share():
    good, poor = [Match(None, None, 1.1)] * 1000, [Match(None, None, 2 + extra) for extra in range(200)]
    assert without_leak([*poor[::-1], *good]) == good + poor[:80]
    assert without_leak([*poor, *good[:10]]) == [*poor, *good[:10]]


def test_a_track_gives_a_sample_every_300_ms_up_to_the_cap(labelled, tmp_path):
    (tmp_path / "s.toml").write_text("[sampling]\nmax_per_track = 3")
    times = defaultdict(list)
    for sample in of_label(labelled("--settings", tmp_path / "s.toml"), "cars"):
        times[sample.track].append(sample.box_us)
    assert max(map(len, times.values())) == 3
    assert min(step for each in times.values() for step in np.diff(each)) >= 300_000


def test_dense_takes_every_window_and_accounts_for_every_box(labelled, street):
    project, boxes = labelled("--dense"), read_boxes(street[2])
    (recording,) = project.recordings()
    cars = (boxes["name"] == "car") & (boxes["t_us"] < recording.end_us)
    assert "near-copy" not in recording.details["dropped_by_class"]["cars"]
    assert len(of_label(project, "cars")) + sum(recording.details["dropped_by_class"]["cars"].values()) == cars.sum()


def test_from_to_and_a_mask_limit_the_samples(labelled):
    samples = labelled("--from", 2.5, "--to", 5, "--mask", "0,0,100,240", "--dense").samples()
    assert {sample.label for sample in samples} == {"cars", "background"}
    assert all(2_500_000 <= sample.start_us <= 4_900_000 and sample.xyxy[0] >= 100 for sample in samples)


def test_a_pedestrian_dataset_needs_only_settings(labelled, street, tmp_path):
    (tmp_path / "p").mkdir()
    text = "# mine\navoid = []\n[classes]\npeople = ['person']\n"
    text += "[protocol]\nmin_width = 10\nmin_ratio = 0.2\nmin_events = 100\n"
    (tmp_path / "p/settings.toml").write_text(text)
    project, boxes = labelled(), read_boxes(street[2])
    assert {sample.track for sample in of_label(project, "people")} <= set(boxes["track"][boxes["name"] == "person"])
    assert len(of_label(project, "people")) == len(of_label(project, "background")) > 0
    assert (tmp_path / "p/settings.toml").read_text() == text


def test_boxes_need_no_gray_levels_no_tracks_and_no_round_times(ncars, blocks, tmp_path):
    shutil.copy(blocks, tmp_path)
    rows = [f"{t_us},{100 + t_us // 100_000},100,60,40" for t_us in range(1_000_001, 2_000_000, 16_667)]
    (tmp_path / "b.csv").write_text("\n".join(["t,x,y,w,h", *rows]))
    ncars("label", tmp_path / blocks.name, "--boxes", tmp_path / "b.csv", "--project", tmp_path / "p")
    cars = of_label(Project(tmp_path / "p"), "cars")
    assert [(car.track, car.box_us, car.xyxy[0]) for car in cars] == [
        (0, 1_000_001 + 300_006 * n, 110 + 3 * n) for n in range(4)
    ]


def test_a_clock_that_wraps_changes_nothing_but_the_times(ncars, blocks, tiny_yolo, tmp_path):
    offset_us = 4_292_000_000
    for part in ("_td.dat", "_aps.dat"):
        records = blocks.with_name("blocks" + part).read_bytes()
        header = records.index(b"\n", records.rindex(b"% ", 0, 200)) + 3
        words = np.frombuffer(records[header:], "<u4").copy()
        words[::2] += np.uint32(offset_us)
        (tmp_path / f"blocks{part}").write_bytes(records[:header] + words.tobytes())
    places = []
    for number, (path, shift_us) in enumerate([(blocks, 0), (tmp_path / blocks.name, offset_us)]):
        ncars("label", path, "--project", tmp_path / str(number), "--detector", tiny_yolo)
        places.append(
            [(each.box_us - shift_us, each.xyxy, each.events) for each in contents(tmp_path / str(number))[1]]
        )
    assert places[0] == places[1] and places[1][-1][0] + offset_us > 2**32


def test_boxes_on_another_clock_and_empty_recordings_are_named(ncars, street, tmp_path):
    (tmp_path / "b.csv").write_text("t,x,y,w,h\n99000000,0,0,60,40")
    assert "one clock" in ncars(
        "label", street[0], "--boxes", tmp_path / "b.csv", "--project", tmp_path / "p", fails=True
    )
    assert not (tmp_path / "p").exists()
    with dat_writer(tmp_path / "empty_td.dat", (304, 240)):
        pass
    assert "no events" in ncars(
        "label", tmp_path / "empty_td.dat", *street[1:], "--project", tmp_path / "p", fails=True
    )
    assert "no events" in ncars("label", tmp_path / "empty_td.dat", "--project", tmp_path / "p", fails=True)
