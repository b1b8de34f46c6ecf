import itertools
import re
import signal
import struct
import time
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image

from annotate.export import FORMATS, export
from annotate.project import Project
from annotate.project.splits import load_assignments
from annotate.settings import Settings
from features.task import load_task
from ncars_tools import Dataset, Protocol
from ncars_tools.errors import DatasetError, ProjectError
from tests.datasets.faults import in_child, room_for, signal_at
from tests.datasets.made import contents, files_of, write
from tests.export.projects import decide, manifest, splits_by
from tests.project.drawn import add_drawn_recording, change_settings, drawn_project

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")

COLUMNS = "sample_id,path,label,split,recording,group,track,box_us,start_us,first_event_us,x,y,width,height,events,score,review"  # noqa: E501


def test_each_file_holds_exactly_the_recordings_events_in_its_box_and_window(tmp_path):
    project = drawn_project(tmp_path / "project", recordings=())
    recorded = {name: add_drawn_recording(project, name, 2.4, seed) for seed, name in enumerate("ab")}
    export(project, tmp_path / "out", include_unreviewed=True)
    rows = manifest(tmp_path / "out")
    assert len(rows) == 32
    assert ",".join(rows[0]).startswith(COLUMNS)
    for row in rows:
        start, first, x0, y0, width, height, count = (int(row[key]) for key in COLUMNS.split(",")[8:15])
        t, x, y, p = (recorded[row["recording"]][field].astype(int) for field in "txyp")
        inside = (t >= start) & (t < start + 100_000) & (x >= x0) & (x < x0 + width) & (y >= y0) & (y < y0 + height)
        words = np.c_[t - first, (x - x0) | (y - y0) << 14 | p << 28][inside]
        data = (tmp_path / "out" / row["path"]).read_bytes()
        assert re.fullmatch(rf"n-cars_{row['split']}/{row['label']}/obj_\d{{6}}_td\.dat", row["path"])
        assert data[91:] == b"\0\x08" + struct.pack(f"<{words.size}I", *words.flat)
        assert (first, count) == (t[inside][0], inside.sum())


def test_the_three_sample_layouts_hold_the_same(project, tmp_path):
    for name, format in (("dat", "ncars"), ("text", "text"), ("hdf5", "hdf5"), ("one.h5", "hdf5")):
        export(project, tmp_path / name, format, include_unreviewed=True)
        assert contents(tmp_path / name) == contents(tmp_path / "dat")
        rows = Dataset(tmp_path / name, None).rows
        assert sorted(row["sample_id"] for row in rows) == sorted(sample.sample_id for sample in project.samples())
        assert all(row["first_event_us"] and row["group"].startswith(row["recording"]) for row in rows)


def test_only_accepted_samples_go_out_as_they_now_stand(project, tmp_path):
    with pytest.raises(ProjectError, match=r"28 unreviewed.*--include-unreviewed"):
        export(project, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    seen, unseen, relabelled, rejected, disputed, drawn_over, *_ = project.samples()
    decide(project, [seen, disputed])
    decide(project, [unseen], role="unseen")
    decide(project, [relabelled], "background")
    decide(project, [rejected, disputed], None, reviewer="second")
    decide(project, [drawn_over], role="reopen")
    export(project, tmp_path / "out")
    assert {
        r["sample_id"]: (r["label"], r["review"], r["seen"], r["relabelled"]) for r in manifest(tmp_path / "out")
    } == {
        seen.sample_id: ("cars", "accepted", "1", "0"),
        unseen.sample_id: ("background", "accepted", "0", "0"),
        relabelled.sample_id: ("background", "accepted", "1", "1"),
    }
    summary = export(project, tmp_path / "out", include_unreviewed=True, replace=True)
    assert (len(summary.written), summary.left_out["rejected"], summary.left_out["disputed"]) == (25, 1, 1)


def test_the_card_is_made_from_the_data(project, tmp_path):
    decide(project, project.samples()[:7])
    export(project, tmp_path / "out", include_unreviewed=True)
    card = (tmp_path / "out/README.md").read_text()
    for fact in ("| cars | 7 | 7 | 14 |", "saw 7 of these samples (25.0%)", "0" * 64, "min_events = 500"):
        assert fact in card
    assert "| size | 50.0% |" in card  # each background has its car's size
    assert "alone predict 100.0% of the test labels" in card  # but fewer events
    assert "| track | 100.0% |" in card
    assert np.ptp(Image.open(tmp_path / "out/contact_sheet.png")) > 100


def test_the_card_says_how_each_recording_was_labelled_and_what_nobody_saw(project, tmp_path):
    south = project.entries()[1]
    boxes, settings = (
        {"digest": "1", "folder": "boxes/1", "name": "truth.csv"},
        Settings(protocol=Protocol(min_events=70)),
    )
    run = replace(south.recording.run, detector=None, boxes=boxes, frame_source=None, settings=settings, id=None)
    project.save_entry(south._replace(recording=replace(south.recording, run=run)))
    decide(project, project.samples(label="cars")[:3], "background", role="unseen")
    export(project, tmp_path / "out", include_unreviewed=True)
    general, north, south, *settings = (tmp_path / "out/README.md").read_text().split("### ")
    assert "3 of those got another label than was proposed. 25 are unreviewed" in general
    assert "the sensor's own exposure" in north and "proposed by the detector drawn" in north
    assert "frames: none" in south and "came with it (truth.csv)" in south and "detector" not in south
    assert ["min_events = 70\n" in each for each in settings] == [False, True]


def test_classes_and_canvas_come_from_the_settings(project, tmp_path):
    change_settings(project, Settings({"walkers": ("person",), "animals": ("dog",)}, protocol=Protocol(max_width=200)))
    project.db.execute("UPDATE samples SET label = 'walkers' WHERE label = 'cars'")
    for format in ("ncars", "text", "hdf5"):
        export(project, tmp_path / format, format, include_unreviewed=True)
        test = Dataset(tmp_path / format, "test")
        assert (test.classes, test.canvas_wh) == (["background", "walkers", "animals"], (200, 100))
        assert test.protocol == Protocol(max_width=200)
        assert np.bincount(test.labels).tolist() == [7, 7]


def test_a_name_stays_text(tmp_path):
    name = '=SUM(A1), "é" <b>'
    export(drawn_project(tmp_path / "project", [name], seconds=0.5), tmp_path / "out", include_unreviewed=True)
    assert {row["recording"] for row in manifest(tmp_path / "out")} == {f"'{name}"}
    assert {row["recording"] for row in Dataset(tmp_path / "out").rows} == {name}
    assert "<b>" not in (tmp_path / "out/README.md").read_text()


@pytest.mark.parametrize("format", FORMATS)
def test_exporting_again_gives_the_same_bytes_and_spares_a_users_file(ncars, project, tmp_path, format):
    arguments = ("export", project.folder, tmp_path / "out", "--format", format, "--include-unreviewed")
    assert "Next: " in ncars(*arguments)
    first = files_of(tmp_path / "out")
    assert {"README.md", "SHA256SUMS"} <= first.keys()
    ncars(*arguments)
    write(tmp_path / "out", {"notes.txt": "mine"})
    assert "notes.txt was added" in ncars(*arguments, fails=True)
    assert files_of(tmp_path / "out") == first | {"notes.txt": b"mine"}


def test_a_single_file_holds_the_card_and_no_clock_time(project, tmp_path):
    first = files_of(export(project, tmp_path / "one.h5", "hdf5", True).written.path)
    time.sleep(1.01)  # HDF5 can stamp its objects, to the second
    assert files_of(export(project, tmp_path / "one.h5", "hdf5", True).written.path) == first
    with h5py.File(tmp_path / "one.h5") as file:
        assert file["files/README.md"][:].tobytes().startswith(b"# Dataset card")


def test_the_project_itself_is_no_place_to_export_to(project):
    with pytest.raises(DatasetError, match="did not write"):
        export(project, project.folder, include_unreviewed=True)


def test_after_a_kill_the_same_command_gives_the_undisturbed_export(long_project, tmp_path):
    folder, out = long_project.folder, tmp_path / "place" / "out"
    decide(long_project, long_project.samples()[::9])
    long_project.db.close()
    for step in itertools.count(0, 9):
        if in_child(lambda: export(folder, out), signal_at(step, signal.SIGKILL, out.parent)) == "finished":
            break
        if out.exists():
            break
    disturbed = files_of(export(folder, out).written.path)
    Project(folder).db.executescript("DELETE FROM assignments; DELETE FROM exported_samples; DELETE FROM file_names")
    assert step > 20
    assert disturbed == files_of(export(folder, tmp_path / "calm").written.path)


def test_a_full_disk_leaves_no_export_and_fixes_no_split(project, tmp_path):
    project.db.close()
    assert in_child(lambda: export(project.folder, tmp_path / "out", "hdf5", True), room_for(40_000)) == "refused"
    assert [path.name for path in tmp_path.iterdir()] == ["project"]
    assert not load_assignments(Project(project.folder))


def test_comparable_recordings_are_split_whole_and_stay(project, tmp_path):
    assert not export(project, tmp_path / "out", include_unreviewed=True).left_out
    before = splits_by("recording", manifest(tmp_path / "out"))
    assert sorted(map(sorted, before.values())) == [["test"], ["train"]]
    add_drawn_recording(project, "east", 2, seed=2)
    export(project, tmp_path / "out", include_unreviewed=True, replace=True)
    assert splits_by("recording", manifest(tmp_path / "out")) == before | {"east": {"train"}}


def test_the_user_assigns_a_recording_for_good(ncars, project, tmp_path):
    arguments = ("export", project.folder, tmp_path / "out", "--include-unreviewed", "--replace")
    assert "north, south" in ncars(*arguments, "--test", "west", fails=True)
    assert "both" in ncars(*arguments, "--test", "north", "--train", "north", fails=True)
    ncars(*arguments, "--test", "south")
    assert "south (by request)" in ncars(*arguments)
    assert splits_by("recording", manifest(tmp_path / "out")) == {"north": {"train"}, "south": {"test"}}
    assert "no longer comparable" in ncars(*arguments, "--train", "south", "--test", "north")
    assert splits_by("recording", manifest(tmp_path / "out")) == {"north": {"test"}, "south": {"train"}}


def test_a_lone_recording_is_cut_and_the_cut_stays(long_project, tmp_path):
    summary = export(long_project, tmp_path / "out", include_unreviewed=True)
    rows = manifest(tmp_path / "out")
    assert 0.28 <= summary.written.size("test") / len(rows) <= 0.44
    assert len(rows) + summary.left_out.total() == 158
    assert summary.left_out == {
        "in the gap between train and test": 10,
        "of an object that is kept in the other split": 1,
    }
    for column, among in (("group", rows), ("track", [row for row in rows if row["track"]])):
        assert all(len(splits) == 1 for splits in splits_by(column, among).values())
    train, test = ([int(row["start_us"]) for row in rows if row["split"] == split] for split in ("train", "test"))
    assert np.abs(np.subtract.outer(train, test)).min() >= 600_000

    decide(long_project, long_project.samples()[::3], None)
    add_drawn_recording(long_project, "later", 2, seed=1)
    export(long_project, tmp_path / "out", include_unreviewed=True, replace=True)
    again = [row for row in manifest(tmp_path / "out") if row["recording"] == "long"]
    assert len(again) > 90
    assert splits_by("sample_id", again).items() <= splits_by("sample_id", rows).items()


def test_a_finished_recording_gives_both_splits_while_another_waits(long_project, tmp_path):
    decide(long_project, long_project.samples())
    add_drawn_recording(long_project, "waiting", 4, seed=1, every_us=100_000)
    written = export(long_project, tmp_path / "out").written
    assert min(written.size("train"), written.size("test")) > 40
    assert set(load_assignments(long_project)) == {"long"}


def test_one_track_goes_whole_into_train(long_project, tmp_path, caplog):
    long_project.db.execute("UPDATE samples SET track = 0 WHERE label = 'cars'")
    summary = export(long_project, tmp_path / "out", include_unreviewed=True)
    assert (summary.written.size("train"), summary.left_out) == (158, {})
    assert "long went whole into train" in caplog.text
    assert len(Dataset(tmp_path / "out", "test")) == 0


def test_a_moved_box_is_cut_anew(project, tmp_path):
    moved = replace(project.samples()[0], xyxy=(5, 6, 55, 46))
    decide(project, [moved], role="box")
    export(project, tmp_path / "out")
    [row] = manifest(tmp_path / "out")
    assert (row["x"], row["width"], int(row["events"])) == ("5", "50", len(project.sample_events(moved)))


def test_every_layout_gives_the_baselines_the_same_task(long_project, tmp_path):
    tasks = []
    for layout in ("ncars", "hdf5", "text"):
        export(long_project, tmp_path / layout, layout, include_unreviewed=True)
        task = load_task(tmp_path / layout)
        tasks.append([([row["sample_id"] for row in p.rows], p.groups.tolist()) for p in (task.train, task.scored)])
    assert tasks[0] == tasks[1] == tasks[2]
