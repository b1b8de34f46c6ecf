"""What a release stored opens whole in every later one."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from tests.released.contents import LAYOUTS, dataset_contents, model_scores, project_contents


@pytest.fixture(params=["version_1"])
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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_is_read(expected, layout):
    assert dataset_contents(layout) == expected["dataset"]


def test_the_models_give_the_same_scores(expected):
    for name, scores in expected["scores"].items():
        # Processors with and without bfloat16 differ a little.
        tolerance = 0.05 * np.abs(scores).max()
        np.testing.assert_allclose(model_scores(f"models/{name}.model", "hdf5"), scores, atol=tolerance, err_msg=name)
