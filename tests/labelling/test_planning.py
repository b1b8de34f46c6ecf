"""What `label` sets out to do, and what it leaves alone."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from annotate import Drive, Project, Settings
from annotate.labelling.ingest.drives import open_drive
from annotate.labelling.ingest.identity import fingerprint_of
from annotate.labelling.planning import plan_runs
from annotate.labelling.run import freed_stretches
from annotate.project import Recording, Run
from annotate.project.store import Entry
from ncars_tools import Protocol
from tests.formats.writers import random_events, write_dat
from tests.project.drawn import drawn_project


def test_the_command_that_gave_version_1_its_frames_changes_nothing(tmp_path):
    path = write_dat(tmp_path / "a_td.dat", random_events(5000), lines=["Width 304", "Height 240"])
    (tmp_path / "frames").mkdir()
    images, times = [tmp_path / f"frames/{number}.png" for number in range(3)], tmp_path / "times.txt"
    for number, image in enumerate(images):
        cv2.imwrite(str(image), np.full((240, 304), 100 + number, np.uint8))
    times.write_text("t_us\n0\n40000\n80000\n")
    drive = open_drive(Drive(path, frames=tmp_path / "frames", timestamps=times))

    project, fingerprint = Project.open_or_create(tmp_path / "p"), fingerprint_of([path, times, *images])
    run = Run(Settings().for_recording("a", (304, 240)), drive.reading, "old", "old", {"kind": "gray levels"})
    recording = Recording("a", str(path), fingerprint, 304, 240, run)
    project.save_entry(Entry("a", str(path), fingerprint, "", "done", recording))
    for _ in range(2):
        [plan] = plan_runs(project, [drive], Settings(), None, redo=False)
        assert plan.changes == []
        project.save_entry(plan.entry)


def test_a_repeated_stretch_is_not_measured_again_while_the_other_recording_stays(tmp_path):
    """Version 1 found its ends in another way, and that must not start a run that nobody asked for."""
    project = drawn_project(tmp_path, seconds=0.5)
    north, south = project.recordings()
    south = replace(south, details={"repeats_us": {"north": [0, 200_000]}})
    assert freed_stretches(project, [north, south], [], 1) == []


@pytest.mark.parametrize(
    "own", [{"protocol": Protocol(max_width=100)}, {"class_protocols": {"cars": {"max_width": 100}}}]
)
def test_the_least_size_does_not_grow_past_the_greatest_that_was_set(tmp_path, own):
    path = write_dat(tmp_path / "a_td.dat", random_events(5000), lines=["Width 1280", "Height 720"])
    drive = replace(open_drive(Drive(path)), frames=None)
    [plan] = plan_runs(Project.open_or_create(tmp_path / "p"), [drive], Settings(**own), None, redo=False)
    rules = plan.wanted.settings.protocol_of("cars")
    assert (rules.min_width, rules.max_width, rules.max_height) == (30, 100, 300)
