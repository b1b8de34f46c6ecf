"""Labelling with a detector, and what a second run does."""

import shutil

import pytest

from annotate.detectors.yolo import YoloDetector
from annotate.labelling import label
from annotate.project import Project
from ncars_tools.boxes import iou
from tests.labelling.scenes import STOP_US, block_box, contents


@pytest.fixture
def frames_seen(monkeypatch):
    seen, call = [], YoloDetector.__call__
    monkeypatch.setattr(
        YoloDetector, "__call__", lambda self, images, score: seen.extend(images) or call(self, images, score)
    )
    return seen


def test_the_block_is_sampled_and_the_disc_is_among_the_backgrounds(blocks, tiny_yolo, tmp_path):
    project = label([blocks], tmp_path, detector=tiny_yolo, dense=True)
    cars, backgrounds = (project.samples(label=name) for name in ("cars", "background"))
    assert len({car.track for car in cars}) == 1 and len(cars) == len(backgrounds) >= 40
    assert min(iou(car.xyxy, block_box(car.box_us)).item() for car in cars) > 0.7
    assert not any(iou(each.xyxy, block_box(each.box_us)).item() for each in backgrounds)
    on_discs = [each for each in backgrounds if each.score]
    assert len(on_discs) >= 5
    assert all(each.xyxy[0] < 290 - block_box(each.box_us)[0] < each.xyxy[2] for each in on_discs)


def test_the_detector_is_spared_frames_where_nothing_changed(blocks, tiny_yolo, tmp_path, frames_seen):
    project = label([blocks], tmp_path, detector=tiny_yolo)
    assert 40 <= len(frames_seen) <= STOP_US // 100_000 + 6
    assert project.scene("blocks").tracked_at(6_000_000)["name"].tolist() == ["car"]


def test_the_number_of_cores_changes_nothing(blocks, tiny_yolo, tmp_path):
    for jobs in (1, 3):
        label([blocks], tmp_path / str(jobs), detector=tiny_yolo, jobs=jobs)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")


def test_changed_settings_are_refused_or_redone_without_recording_or_detector(
    ncars, blocks, tiny_yolo, tmp_path, frames_seen
):
    folder = shutil.copytree(blocks.parent, tmp_path / "drive")
    ncars("label", folder, "--project", tmp_path / "p", "--detector", tiny_yolo)
    ncars("label", folder, "--project", tmp_path / "dense", "--detector", tiny_yolo, "--dense")
    before = contents(tmp_path / "p")
    assert "sampling.dense was False and is now True" in ncars(
        "label", folder, "--project", tmp_path / "p", "--dense", fails=True
    )
    assert contents(tmp_path / "p") == before
    shutil.rmtree(folder)
    frames_seen.clear()
    ncars("label", "--project", tmp_path / "p", "--dense", "--redo")
    assert contents(tmp_path / "p") == contents(tmp_path / "dense") and not frames_seen


def test_a_project_keeps_to_its_detector(ncars, blocks, tiny_yolo, tmp_path):
    weights = shutil.copy(tiny_yolo, tmp_path / "mine.pt")
    ncars("label", blocks, "--project", tmp_path / "p", "--detector", weights)
    weights.unlink()
    assert "keeps to it" in ncars("label", blocks, "--project", tmp_path / "p", fails=True)
    weights.write_bytes(tiny_yolo.read_bytes() + b"\0")
    assert "the detector was" in ncars("label", blocks, "--project", tmp_path / "p", fails=True)
    ncars("label", blocks, "--project", tmp_path / "p", "--detector", tiny_yolo)  # the same weights, moved


def test_a_class_that_the_detector_does_not_know_is_refused(ncars, blocks, tiny_yolo, tmp_path):
    (tmp_path / "settings.toml").write_text("[classes]\ndogs = ['dog']")
    assert "Its words are car, person" in ncars(
        "label", blocks, "--project", tmp_path, "--detector", tiny_yolo, fails=True
    )


def test_a_recording_with_no_cars_says_so(ncars, blocks, tiny_yolo, tmp_path):
    assert "no cars fit the protocol" in ncars(
        "label", blocks, "--project", tmp_path, "--detector", tiny_yolo, "--from", 5
    )


def test_recordings_are_told_apart_by_content(ncars, street, tmp_path):
    project, copy = (
        ("--project", tmp_path / "p"),
        shutil.copytree(street[0].parent, tmp_path / "día 2") / street[0].name,
    )
    ncars("label", *street, *project)
    assert "already has" in ncars("label", copy, *street[1:], *project)
    with copy.open("r+b") as file:
        file.seek(copy.stat().st_size // 2)
        file.write(b"\1")
    assert "has changed since" in ncars("label", copy, *street[1:], *project, fails=True)
    ncars("label", *street, *project)
    assert "another --from" in ncars("label", *street, *project, "--to", 3, fails=True)
    ncars("label", copy, *street[1:], *project)
    assert [each.name for each in Project(tmp_path / "p").recordings()] == ["street", "día 2_street"]


def test_a_second_run_at_the_same_time_is_refused(ncars, street, tmp_path):
    with Project.open_or_create(tmp_path).exclusive(""):
        assert "Another `ncars label`" in ncars("label", *street, "--project", tmp_path, fails=True)


def test_a_folder_that_cannot_be_made_is_named(ncars, street, tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in ncars("label", *street, "--project", tmp_path / "file/p", fails=True)
