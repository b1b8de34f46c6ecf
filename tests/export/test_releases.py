import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from annotate import Project, import_dataset, import_verdicts, outcomes
from annotate.export import export
from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import ObjectVerdict, Shown, read_scene
from ncars_tools import Dataset, NcarsError
from ncars_tools.datasets.changes import diff
from ncars_tools.datasets.verdicts import apply_verdicts
from tests.datasets.made import files_of, release_files, write
from tests.export.projects import decide, manifest
from tests.objects.street import CAR, FAINT, GHOST, TRUCK, label_street, true_box
from tests.project.drawn import add_drawn_recording


def file_names(out):
    return {row["sample_id"]: row["path"].removesuffix("/events.txt").rpartition("/")[2] for row in manifest(out)}


def states(project):
    return {
        each.sample.sample_id: (each.state, each.sample.label, each.sample.xyxy, each.seen)
        for each in outcomes(project)
    }


@pytest.mark.parametrize("format", ["ncars", "text"])
def test_a_name_is_one_samples_through_every_release(project, tmp_path, format):
    rng, name_of = np.random.default_rng(0), {}
    for release in range(4):
        export(
            project,
            tmp_path / str(release),
            format,
            True,
            test=["north", "south"][release % 2 :][:1],
            train=["south", "north"][release % 2 :][:1],
        )
        for sample_id, name in file_names(tmp_path / str(release)).items():
            assert name_of.setdefault(sample_id, name) == name
        for label in (None, "cars", "background"):
            decide(project, rng.choice(project.samples(), 4), label)
        add_drawn_recording(project, f"more{release}", 0.5, seed=5 + release)
    assert len(set(name_of.values())) == len(name_of) > 28


def test_imported_samples_keep_their_names_and_a_relabelled_one_takes_nobodys(tmp_path):
    import_dataset(write(tmp_path / "release", release_files()), tmp_path / "p")
    project = Project(tmp_path / "p")
    rejected, relabelled = (
        project.samples(path=f"n-cars_test/{label}/obj_000001_td.dat") for label in ("cars", "background")
    )
    decide(project, rejected, None)
    decide(project, relabelled, "cars")
    export(project, tmp_path / "out", include_unreviewed=True)
    renamed = [(row["source"], row["path"]) for row in manifest(tmp_path / "out") if row["source"] != row["path"]]
    assert renamed == [("n-cars_test/background/obj_000001_td.dat", "n-cars_test/cars/obj_000014_td.dat")]
    assert diff(tmp_path / "release", tmp_path / "out").summary() == "1 removed, 1 relabelled"


@pytest.mark.parametrize("place", ["ncars", "elsewhere"])
def test_a_release_of_version_1_keeps_its_names(tmp_path, place):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/version_1.zip", tmp_path)
    before, project = file_names(tmp_path / "ncars"), Project(tmp_path / "project")
    first = [each.sample for each in outcomes(project) if each.sample.sample_id == next(iter(before))]
    decide(project, first, None, role="ruling")
    export(project, tmp_path / place, replace=True)
    assert file_names(tmp_path / place).items() < before.items()
    decide(project, first, role="ruling")
    export(project, tmp_path / place, replace=True)
    assert file_names(tmp_path / place) == before


@pytest.mark.parametrize("layout", ["ncars", "hdf5", "text"])
def test_the_same_samples_go_over_a_release_of_version_1_unasked(tmp_path, layout):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/version_1.zip", tmp_path)
    export(tmp_path / "project", tmp_path / layout, layout)
    assert "object" in manifest(tmp_path / layout)[0]
    with pytest.raises(NcarsError, match="add --replace"):
        export(tmp_path / "project", tmp_path / layout, "text", time_unit="us")


def test_a_release_is_replaced_only_on_request(ncars, project, tmp_path):
    command = ("export", project.folder, tmp_path / "out", "--include-unreviewed")
    ncars(*command)
    first = files_of(shutil.copytree(tmp_path / "out", tmp_path / "old"))
    rejected, relabelled, moved = project.samples(label="cars")[:3]
    decide(project, [rejected], None)
    decide(project, [relabelled], "background")
    decide(project, [replace(moved, xyxy=(5, 6, 55, 46))], role="box")
    assert "(1 removed, 1 relabelled, 1 recut)" in ncars(*command, fails=True)
    assert files_of(tmp_path / "out") == first
    ncars(*command, "--replace")
    assert "25 unchanged" in ncars("diff", tmp_path / "old", tmp_path / "out")


def test_exports_for_a_detector_are_compared_by_object(project, tmp_path):
    export(project, tmp_path / "old", "boxes", True)
    decide(project, project.samples(recording="north", track=1), None)
    export(project, tmp_path / "new", "boxes", True)
    changes = diff(tmp_path / "old", tmp_path / "new")
    assert (changes.summary(), changes.removed[0].path, changes.unchanged) == ("1 removed", "north/1", 5)


def test_a_read_only_project_exports_what_a_writable_one_would(project, tmp_path, monkeypatch, caplog):
    before = files_of(project.folder)
    with monkeypatch.context() as patch:
        patch.setattr("os.access", lambda *_: False)  # permissions do not bind the superuser
        export(project.folder, tmp_path / "first", include_unreviewed=True)
    assert files_of(project.folder) == before
    assert "cannot remember this export" in caplog.text
    assert files_of(export(project, tmp_path / "second", include_unreviewed=True).written.path) == files_of(
        tmp_path / "first"
    )


@pytest.fixture
def copy(project, tmp_path):
    return Project(shutil.copytree(project.folder, tmp_path / "copy"))


def test_a_colleagues_review_comes_home(ncars, project, copy, tmp_path):
    agreed, disagreed, rejected, unseen, moved, moved_but_judged, *_ = project.samples(label="cars")
    decide(project, [agreed, disagreed, moved_but_judged])
    decide(copy, [agreed], reviewer="bo")
    decide(copy, [disagreed, rejected], None, reviewer="bo")
    decide(copy, [unseen], "background", role="unseen", reviewer="bo")
    boxes = [
        replace(each, xyxy=(5, 6, 55, 46))
        for each in (moved, moved_but_judged, replace(agreed, sample_id="s1", track=None))
    ]
    boxes = [replace(each, events=len(copy.sample_events(each))) for each in boxes]
    decide(copy, boxes[:2], role="box", reviewer="bo")
    decide(copy, boxes[2:], role="draw", reviewer="bo")
    assert "verdicts on 7 samples" in ncars("export", copy.folder, tmp_path / "v.csv", "--format", "verdicts")

    printed = ncars("import", tmp_path / "v.csv", "--project", project.folder)
    assert "1 about another crop" in printed and "became disputed: 1" in printed
    assert states(project) == states(copy) | {
        disagreed.sample_id: ("disputed", "cars", disagreed.xyxy, True),
        moved_but_judged.sample_id: ("accepted", "cars", moved_but_judged.xyxy, True),
    }
    decide(project, [disagreed], role="ruling")
    settled = states(project)
    assert "taken over" not in import_verdicts(tmp_path / "v.csv", project).samples
    assert states(project) == settled


def test_verdicts_on_objects_travel_with_their_boxes(tmp_path):
    def objects(project):
        scene = read_scene(project, project.recording("street"))
        return {(each.state, each.name, each.boxes.tobytes()) for each in scene.objects()}, scene.complete_us

    def judge(project, reviewer, number, **verdict):
        ObjectEditor(project).judge(reviewer, [ObjectVerdict(Shown("street", number), **verdict)])

    project = label_street(tmp_path)
    judge(project, "ann", CAR)
    copy = Project(shutil.copytree(project.folder, tmp_path / "copy"))
    judge(copy, "bo", GHOST, reason="not an object")
    judge(copy, "bo", FAINT)
    editor = ObjectEditor(copy)
    editor.correct("bo", Shown("street", CAR), 1_000_000, true_box(0, 1_000_000) + 4)
    editor.draw("bo", "street", 2_000_000, true_box(2, 2_000_000), "cars")
    editor.mark_complete("bo", "street", 1_000_000, 2_000_000)
    assert export(copy, tmp_path / "v.csv", "verdicts").objects == 4
    assert import_verdicts(tmp_path / "v.csv", project).objects == {"taken over": 4}
    assert objects(project) == objects(copy)
    theirs, ours = ({each for each in states(one).values() if each[1] == "cars"} for one in (copy, project))
    assert ours == theirs and {state for state, *_ in ours} == {"accepted"}

    judge(project, "ann", FAINT)
    judge(project, "ann", TRUCK, reason="duplicate")
    judge(copy, "bo", FAINT, reason="not an object")
    judge(copy, "bo", TRUCK)
    export(copy, tmp_path / "v.csv", "verdicts", replace=True)
    before = objects(project)
    for disputed in (len(project.samples(track=FAINT)), 0):
        assert import_verdicts(tmp_path / "v.csv", project).disputed == disputed
    assert objects(project) == before


def test_a_file_never_undoes_what_was_decided_here(project, tmp_path):
    changed_here, changed_there, new_there = project.samples(label="cars")[:3]
    decide(project, [changed_here, changed_there])
    copy = Project(shutil.copytree(project.folder, tmp_path / "copy"))
    decide(project, [changed_here], None)
    decide(copy, [changed_there, new_there], None)
    for expected in ("rejected", "accepted"):
        export(copy, tmp_path / "v.csv", "verdicts", replace=True)
        import_verdicts(tmp_path / "v.csv", project)
        found = [states(project)[each.sample_id][0] for each in (changed_here, changed_there, new_there)]
        assert found == ["rejected", "disputed", expected]
        decide(copy, [new_there])


def test_corrections_reach_a_dataset_that_was_unpacked_otherwise(tmp_path):
    import_dataset(write(tmp_path / "mine", release_files()), tmp_path / "p")
    project, theirs = Project(tmp_path / "p"), write(tmp_path / "theirs", release_files("x/{0}/{1}/{2}"))
    decide(project, project.samples(path="n-cars_test/cars/obj_000001_td.dat"), "background")
    export(project, tmp_path / "v.csv", "verdicts")
    assert apply_verdicts(Dataset(theirs, "test"), tmp_path / "v.csv").labels.tolist() == [0, 0, 0, 0, 1, 0, 1, 1]
    import_dataset(theirs, tmp_path / "q")
    import_verdicts(tmp_path / "v.csv", tmp_path / "q")
    assert [each.sample.path for each in outcomes(Project(tmp_path / "q")) if each.relabelled] == [
        "x/test/cars/obj_000001_td.dat"
    ]


def test_verdicts_that_do_not_fit_change_nothing(project, tmp_path):
    with pytest.raises(NcarsError, match="no verdicts yet"):
        export(project, tmp_path / "v.csv", "verdicts")
    first, second = project.samples()[:2]
    for lines, message in [
        (f"{first.sample_id},rejected,\n{second.sample_id},accepted,bus", "class 'bus'"),
        ("s0,rejected,", "on any sample"),
    ]:
        with pytest.raises(NcarsError, match=message):
            import_verdicts(write(tmp_path, {"v.csv": f"sample_id,verdict,label\n{lines}"}) / "v.csv", project)
    assert {state for state, *_ in states(project).values()} == {"unreviewed"}
    decide(project, [first])
    for name, message in [
        ("v.csv", "add --replace"),
        ("project/project.sqlite", "would be lost"),
        ("project", "would be lost"),
    ]:
        with pytest.raises(NcarsError, match=message):
            export(project, tmp_path / name, "verdicts")
