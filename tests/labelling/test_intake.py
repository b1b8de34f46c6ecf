"""Recordings that repeat one another, that lack gray levels, or that come to replace an earlier one."""

import csv
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from annotate import Drive, label
from annotate.labelling.ingest.repeats import _shared, landmarks_of
from annotate.project import Project
from ncars_tools import NcarsError, open_events, read_events
from ncars_tools.events import concatenate, time_slice
from ncars_tools.simulation import simulate_street
from tests.formats.writers import random_events, write_dat, write_es
from tests.labelling.scenes import contents

S = 1_000_000


def shifted_boxes(source, path, by_us):
    with source.open() as file, path.open("w", newline="") as out:
        header, *rows = csv.reader(file)
        csv.writer(out).writerows([header, *([int(t_us) + by_us, *rest] for t_us, *rest in rows)])
    return path


def test_landmarks_follow_the_events_and_not_the_clock_or_the_polarity():
    events = random_events(200_000)
    later = events[50_000:].copy()
    later["t"], later["p"] = later["t"] + 7 * S, 1 - later["p"]
    whole, part = landmarks_of(events), landmarks_of(later)
    assert len(part) > 20
    assert np.array_equal(np.add(whole[-len(part) :], [7 * S, 0]), part)
    filtered = landmarks_of(events[np.random.default_rng(0).random(len(events)) < 0.75])
    assert np.isin(filtered[:, 1], whole[:, 1]).mean() == pytest.approx(0.75, abs=0.1)
    assert landmarks_of(events[:5]).shape == (0, 2)
    assert not np.isin(landmarks_of(random_events(200_000, seed=1))[:, 1], whole[:, 1]).any()


def test_two_drives_with_coarse_times_are_no_copies(tmp_path):
    """A simulator may give all events of a frame one time, and list them row by row."""

    def coarse(seed):
        events = read_events(simulate_street(tmp_path / str(seed), 1, seed))
        events["t"] -= events["t"] % 33_333
        return landmarks_of(events[np.lexsort((events["x"], events["y"], events["t"]))])

    first, second = coarse(1), coarse(2)
    recordings = [SimpleNamespace(name=name, start_us=0, end_us=S) for name in ("first", "second", "copy")]
    assert list(_shared(recordings, [first, second, first[::2]])) == [("first", "copy", 0, 0, S)]


def test_a_recording_given_twice_for_two_stretches_is_refused(street, tmp_path):
    with pytest.raises(NcarsError, match="given twice"):
        label([Drive(street[0], *span_s, boxes=street[2]) for span_s in ((0, 1), (3, 4))], tmp_path / "p")


def test_the_same_drive_in_another_format_gives_no_samples_again(ncars, street, tmp_path):
    copy = write_es(tmp_path / "copy.es", read_events(street[0]))
    output = ncars("label", *street, copy, *street[1:], "--project", tmp_path / "p")
    assert "copy: 0.0 to 7.0 s gives no samples, since street has the same events" in output
    assert {each.recording for each in Project(tmp_path / "p").samples()} == {"street"}


def test_of_a_longer_cut_on_another_clock_only_the_new_part_gives_samples(ncars, street, tmp_path):
    project, events = ("--project", tmp_path / "p", "--dense"), time_slice(read_events(street[0]), 2 * S, 7 * S).copy()
    events["t"] += 50 * S
    later = (
        write_dat(tmp_path / "later_td.dat", events),
        "--boxes",
        shifted_boxes(street[2], tmp_path / "b.csv", 50 * S),
    )
    ncars("label", *street, *project, "--to", 4)
    ncars("label", *later, *project)
    starts_us = [each.start_us for each in Project(tmp_path / "p").samples(recording="later")]
    assert 54 * S <= min(starts_us) < 54.3 * S and max(starts_us) > 56.5 * S

    ncars("label", *street, *project, "--redo")
    starts_us = [each.start_us for each in Project(tmp_path / "p").samples(recording="street")]
    assert min(starts_us) < 0.3 * S and 3.6 * S < max(starts_us) <= 4 * S


@pytest.mark.parametrize("mistake", ["range", "boxes"])
def test_a_redo_that_cannot_succeed_loses_nothing(ncars, street, tmp_path, mistake):
    ncars("label", *street, "--project", tmp_path / "p", "--to", 2)
    before = contents(tmp_path / "p")
    wrong = {
        "range": (*street, "--from", 20),
        "boxes": (*street[:2], shifted_boxes(street[2], tmp_path / "b.csv", 50 * S)),
    }
    assert "clock" in ncars("label", *wrong[mistake], "--project", tmp_path / "p", "--redo", fails=True)
    assert contents(tmp_path / "p") == before
    ncars("export", tmp_path / "p", tmp_path / "out", "--include-unreviewed")


def test_a_trial_export_does_not_decide_the_split_of_the_whole_drive(ncars, street, tmp_path):
    export = ("export", tmp_path / "p", tmp_path / "out", "--include-unreviewed", "--replace")
    ncars("label", *street, "--project", tmp_path / "p", "--to", 0.6)
    assert "whole in train" in ncars(*export)
    ncars("label", *street, "--project", tmp_path / "p", "--redo")
    assert re.search("street: (train|test) up to", ncars(*export))


def test_gray_levels_that_end_early_are_named(ncars, street, tmp_path):
    path = shutil.copy(street[0], tmp_path)
    exposures = street[0].with_name("street_aps.dat").read_bytes()
    (tmp_path / "street_aps.dat").write_bytes(exposures[: len(exposures) // 4])
    assert "gray frames cover only 0.0 to " in ncars("label", path, *street[1:], "--project", tmp_path / "p")
    assert "gray levels miss its events" in ncars("render", path, tmp_path / "a.png")
    assert "miss" not in ncars("render", street[0], tmp_path / "a.png")


def test_exposures_that_never_finish_are_refused(ncars, blocks, tiny_yolo, tmp_path):
    crossings = concatenate(open_events(blocks).crossings())
    path = write_dat(tmp_path / "a_td.dat", read_events(blocks), crossings[crossings["p"] == 0])
    assert "no gray frame" in ncars("label", path, "--project", tmp_path / "p", "--detector", tiny_yolo, fails=True)
    assert not Project(tmp_path / "p").recordings()


def test_edited_settings_and_a_class_without_boxes_are_pointed_out(ncars, street, tmp_path):
    ncars("label", *street, "--project", tmp_path, "--to", 1)
    assert "do not follow" not in ncars("status", tmp_path)
    (tmp_path / "settings.toml").write_text('[classes]\ncars = ["car"]\nvans = ["van"]\n')
    assert "do not follow the edits" in ncars("status", tmp_path)
    assert "no box is of the class vans" in ncars("label", "--project", tmp_path, "--redo")


def test_an_open_project_crops_from_the_recording_that_a_redo_put_there(ncars, street, tmp_path):
    events = time_slice(read_events(street[0]), 0, S)
    command = ("label", write_dat(tmp_path / "a_td.dat", events), *street[1:], "--project", tmp_path / "p", "--redo")
    ncars(*command)
    project = Project(tmp_path / "p")
    sample = project.samples()[0]
    before = project.sample_events(sample)
    events["p"] = 1 - events["p"]
    write_dat(tmp_path / "a_td.dat", events)
    ncars(*command)
    assert np.array_equal(project.sample_events(sample)["p"], 1 - before["p"])
