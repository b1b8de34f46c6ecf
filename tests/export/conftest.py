import shutil

import pytest

from annotate.project import Project
from tests.project.drawn import drawn_project


def _copies(**options):
    @pytest.fixture(scope="module")
    def original(tmp_path_factory):
        project = drawn_project(tmp_path_factory.mktemp("drawn"), **options)
        project.db.close()
        return project.folder

    return original


two_drives = _copies(seconds=2)
one_drive = _copies(recordings=["long"], seconds=8, every_us=100_000)


@pytest.fixture
def project(two_drives, tmp_path):
    """north and south, with seven cars and seven backgrounds each."""
    return Project(shutil.copytree(two_drives, tmp_path / "project"))


@pytest.fixture
def long_project(one_drive, tmp_path):
    """One recording, with a car and a background in every window."""
    return Project(shutil.copytree(one_drive, tmp_path / "project"))
