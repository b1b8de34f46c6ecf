"""What a release stored opens whole in every later one."""

import itertools
import json
import shutil
import sqlite3
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from annotate import Project, label, outcomes
from annotate.review.desk import Desk, Verdict
from ncars_tools import Dataset
from ncars_tools.datasets.verdicts import apply_verdicts
from tests.datasets.faults import in_child, killed_at
from tests.released.contents import LAYOUTS, dataset_contents, model_scores, object_states, project_contents, rig_points


@pytest.fixture(params=["version_1", "version_2"])
def expected(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), tmp_path)
    with chdir(tmp_path):
        yield json.loads(Path("expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["project", "imported"])
def test_a_project_keeps_its_samples_and_decisions(expected, name):
    assert project_contents(name) == expected["projects"][name]


def test_a_project_exports_the_same_samples_in_the_same_splits(ncars, expected):
    ncars("export", "project", "again")
    assert dataset_contents("again") == expected["dataset"]


def test_a_project_can_be_reviewed_further_and_labelled_again(expected, detr):
    project = Project("project")
    before = {each.sample.sample_id: each for each in outcomes(project)}
    rejected = next(each.sample for each in before.values() if each.state == "accepted" and not each.seen)
    Desk(project).decide("third", [Verdict(rejected.sample_id, None, "accepted")])
    label([], "project", redo=True, seed=5)
    now = {each.sample.sample_id: each for each in outcomes(project)}
    assert now.pop(rejected.sample_id).state == "rejected"
    judged = [each for each in before.values() if each.verdicts and each.sample != rejected]
    assert len(judged) > 10
    for each in judged:
        after = now[each.sample.sample_id]
        assert (after.sample.crop, after.state, after.seen) == (each.sample.crop, each.state, each.seen)


@pytest.mark.parametrize("expected", ["version_1"], indirect=True)
def test_a_migration_keeps_a_backup_and_survives_a_kill_at_any_moment(expected):
    def dump(path):
        with closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    original = dump(shutil.copy("project/project.sqlite", "original.sqlite"))
    for step in itertools.count(0, 9):
        folder = shutil.copytree("project", f"killed_{step}")
        if in_child(partial(Project, folder), killed_at(step, lambda statement: True)) == "finished":
            break
        assert project_contents(folder) == expected["projects"]["project"]
        if Path(folder, "project.version-1.sqlite").exists():
            assert dump(Path(folder, "project.version-1.sqlite")) == original
    assert step > 40 and dump(Path(folder, "project.version-1.sqlite")) == original


def test_a_read_only_project_opens_unchanged(expected, read_only):
    with read_only(Path("project")):
        assert project_contents("project") == expected["projects"]["project"]


@pytest.mark.parametrize("expected", ["version_2"], indirect=True)
def test_edited_objects_a_rig_and_verdicts_are_read(expected):
    assert object_states("project") == expected["objects"]
    assert rig_points("rig.toml") == expected["rig"]
    corrections = apply_verdicts(Dataset("hdf5", split=None), "verdicts.csv")
    assert corrections.judged.all() and corrections.kept.all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_is_read(expected, layout):
    assert dataset_contents(layout) == expected["dataset"]


def test_the_models_give_the_same_scores(expected):
    for name, scores in expected["scores"].items():
        # Processors with and without bfloat16 differ a little.
        tolerance = 0.05 * np.abs(scores).max()
        np.testing.assert_allclose(model_scores(f"models/{name}.model", "hdf5"), scores, atol=tolerance, err_msg=name)
