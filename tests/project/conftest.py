import shutil

import pytest

from annotate import Drive, Project, label
from ncars_tools.simulation import simulate_street


@pytest.fixture(scope="session")
def drives(tmp_path_factory):
    """Two short simulated drives with their true boxes, by name."""
    folder = tmp_path_factory.mktemp("drives")
    return {
        name: Drive(simulate_street(folder / name, 2.2, seed), boxes=folder / f"{name}_boxes.csv")
        for name, seed in (("east", 2), ("west", 3))
    }


@pytest.fixture(scope="session")
def _labelled(drives, tmp_path_factory):
    return label(drives.values(), tmp_path_factory.mktemp("labelled"), dense=True).folder


@pytest.fixture
def labelled(_labelled, tmp_path):
    """A project of both drives that nobody has reviewed."""
    return Project(shutil.copytree(_labelled, tmp_path / "project"))
