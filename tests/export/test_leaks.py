"""No car is in both splits, by the simulator's own numbers for its cars, however a drive reaches a project."""

import csv
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from annotate import Drive, import_dataset, label
from annotate.export import export
from annotate.export.selection import select
from ncars_tools import Dataset, read_events
from ncars_tools.boxes import iou
from ncars_tools.events import concatenate, time_slice
from ncars_tools.simulation import simulate_street
from tests.export.projects import decide, manifest, splits_by
from tests.formats.writers import write_dat
from tests.project.drawn import add_drawn_recording

S = 1_000_000


class Street:
    def __init__(self, folder):
        self.folder, self.events = folder, read_events(simulate_street(folder / "whole", 9, seed=2))
        with (folder / "whole_boxes.csv").open() as file:
            self.boxes = [row for row in csv.DictReader(file) if row["name"] == "car"]

    def part(self, name, start_s=0, end_s=9, shift_s=0, events_kept=1, boxes_kept=1):
        """A file of the drive, whose boxes have no track numbers."""
        rng, shift_us = np.random.default_rng(0), round(shift_s * S)
        events = time_slice(self.events, start_s * S, end_s * S)
        events = events[rng.random(len(events)) < events_kept]
        events["t"] += shift_us
        rows = [row for row in self.boxes if start_s * S <= int(row["t_us"]) < end_s * S and rng.random() < boxes_kept]
        lines = [f"{int(row['t_us']) + shift_us},car,{row['x0']},{row['y0']},{row['x1']},{row['y1']}" for row in rows]
        (self.folder / f"{name}.csv").write_text("\n".join(["t_us,name,x0,y0,x1,y1", *lines]))
        return Drive(write_dat(self.folder / f"{name}_td.dat", events), boxes=self.folder / f"{name}.csv")

    def cars_by(self, column, rows, shifts_s=None):
        """For each value of a column, the true cars among these rows."""
        found = defaultdict(set)
        for row in (row for row in rows if row["label"] == "cars"):
            t_us = int(row["box_us"]) - round((shifts_s or {}).get(row["recording"], 0) * S)
            x, y, width, height = (int(row[key]) for key in ("x", "y", "width", "height"))
            here = [box for box in self.boxes if int(box["t_us"]) == t_us]
            overlaps = iou(
                (x, y, x + width, y + height), [[box[key] for key in ("x0", "y0", "x1", "y1")] for box in here]
            )
            found[row[column]].add(here[overlaps.argmax()]["track"])
        return found

    def assert_apart(self, out, shifts_s=None):
        cars = self.cars_by("split", manifest(out), shifts_s)
        assert cars["train"] and cars["test"] and not cars["train"] & cars["test"]


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    return Street(tmp_path_factory.mktemp("street"))


@pytest.mark.parametrize(
    "shifts_s", [{"a": 0, "b": 0, "c": 0}, {"a": 0, "b": -3, "c": -6}], ids=["one clock", "own clocks"]
)
def test_consecutive_files_are_one_drive(street, tmp_path, shifts_s):
    parts = [street.part(name, 3 * n, 3 * n + 3, shift_s) for n, (name, shift_s) in enumerate(shifts_s.items())]
    project = label(parts[::-1], tmp_path / "p", dense=True)
    summary = export(project, tmp_path / "out", include_unreviewed=True)
    assert "parts or copies of one drive: a, b, c" in summary.split_lines
    street.assert_apart(tmp_path / "out", shifts_s)
    objects = street.cars_by("object", manifest(tmp_path / "out"), shifts_s)
    assert sum(map(len, objects.values())) == len(set().union(*objects.values()))  # so validation divides no car

    export(project, tmp_path / "middle", include_unreviewed=True, train=["a", "c"], test=["b"])
    street.assert_apart(tmp_path / "middle", shifts_s)


def test_a_file_that_comes_later_makes_way_for_what_was_released(street, tmp_path):
    project = label([street.part("a", 0, 5)], tmp_path / "p", dense=True)
    export(project, tmp_path / "first", include_unreviewed=True, train=["a"])
    label([street.part("b", 5, 9)], tmp_path / "p", dense=True)
    export(project, tmp_path / "second", include_unreviewed=True)
    street.assert_apart(tmp_path / "second")
    assert {row["path"] for row in manifest(tmp_path / "first")} <= {
        row["path"] for row in manifest(tmp_path / "second")
    }


def test_a_filtered_copy_on_another_clock_gives_samples_only_of_what_is_new(street, tmp_path):
    project = label([street.part("a", 0, 6), street.part("b", 2, 9, 40, events_kept=0.5)], tmp_path / "p", dense=True)
    assert min(sample.start_us for sample in project.samples(recording="b")) >= 46 * S - 1000
    export(project, tmp_path / "out", include_unreviewed=True)
    street.assert_apart(tmp_path / "out", {"b": 40})


def test_a_copy_that_an_earlier_release_sampled_follows_its_original(street, tmp_path, monkeypatch):
    monkeypatch.setattr("annotate.project.Recording.repeats", lambda *_: False)
    project = label([street.part("a"), street.part("b", events_kept=0.75)], tmp_path / "p")
    export(project, tmp_path / "out", include_unreviewed=True)
    street.assert_apart(tmp_path / "out")
    rows = manifest(tmp_path / "out")
    assert splits_by("recording", rows) == {name: {"train", "test"} for name in "ab"}
    assert {row["group"].partition("/")[0] for row in rows} == {"a"}


def test_broken_tracks_are_one_object(street, tmp_path):
    project = label([street.part("a", boxes_kept=0.7)], tmp_path / "p", dense=True)
    export(project, tmp_path / "out", include_unreviewed=True)
    street.assert_apart(tmp_path / "out")


def test_stretches_for_a_detector_share_no_object(long_project):
    stretches = select(long_project, True, (), ()).split.stretches(validation=True)["long"]
    shown = defaultdict(set)
    for t_us, track in long_project.scene("long").objects[["t_us", "track"]].tolist():
        shown[track] |= {each.split for each in stretches if each.start_us <= t_us < each.end_us}
    assert sorted(map(tuple, filter(None, shown.values())))[-1] == ("validation",)
    assert {len(splits) for splits in shown.values()} <= {0, 1}
    assert {each.split for each in stretches} == {"train", "validation", "test"}


@pytest.mark.parametrize("name", ["a", "renamed"])
def test_a_drive_follows_the_imported_export_that_came_from_it(street, tmp_path, name):
    export(label([street.part("a")], tmp_path / "first"), tmp_path / "release", include_unreviewed=True)
    import_dataset(tmp_path / "release", tmp_path / "p")
    project = label([street.part(name)], tmp_path / "p", dense=True)
    assert len(project.samples(recording="release")) == len(manifest(tmp_path / "release"))
    export(project, tmp_path / "out", include_unreviewed=True)
    street.assert_apart(tmp_path / "out")
    released, now = (
        {(row["path"], row["sample_id"]) for row in manifest(tmp_path / each)} for each in ("release", "out")
    )
    assert released < now
    samples = [events.tobytes() for events in Dataset(tmp_path / "out", None).load()]
    assert len(set(samples)) == len(samples)


def test_a_clock_that_jumps_to_the_present_day_is_cut_at_the_jump(street, tmp_path):
    jump_us = 1_700_000_000 * S
    before, after = street.part("before", 0, 5), street.part("after", 5, 9, jump_us / S)
    late = time_slice(street.events, 5 * S, 9 * S).copy()
    late["t"] += jump_us
    np.save(tmp_path / "jump.npy", concatenate([time_slice(street.events, 0, 5 * S), late]))
    (tmp_path / "b.csv").write_text(before.boxes.read_text() + "\n" + after.boxes.read_text().partition("\n")[2])
    project = label([Drive(tmp_path / "jump.npy", boxes=tmp_path / "b.csv")], tmp_path / "p")
    assert len(export(project, tmp_path / "out", include_unreviewed=True).written) > 20


def test_lent_backgrounds_stay_with_their_cars_or_are_missed_aloud(project, tmp_path, caplog):
    add_drawn_recording(project, "fixed", 2, seed=2)
    decide(project, project.samples(recording="fixed", label="background"), None)
    own = project.samples(recording="south", label="background")
    project.add_samples(replace(each, sample_id=f"lent{n}", matched_to="fixed") for n, each in enumerate(own))
    export(project, tmp_path / "out", include_unreviewed=True)
    assert splits_by("recording", manifest(tmp_path / "out")) == {
        "north": {"test"},
        "south": {"train"},
        "fixed": {"train"},
    }
    assert "7 backgrounds of south match the samples of fixed" in (tmp_path / "out/README.md").read_text()
    assert "to match them" not in caplog.text

    summary = export(project, tmp_path / "apart", include_unreviewed=True, test=["fixed"])
    assert summary.left_out["lent as backgrounds to a recording in the other split"] == 7
    for text in (caplog.text, (tmp_path / "apart/README.md").read_text()):
        assert "In test, fixed has 7 cars but no backgrounds to match them." in text
