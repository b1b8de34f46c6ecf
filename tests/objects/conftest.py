import shutil

import pytest

from annotate.objects.editor import ObjectEditor
from annotate.project import Project
from tests.objects.street import label_street


@pytest.fixture(scope="session")
def street_folder(tmp_path_factory):
    project = label_street(tmp_path_factory.mktemp("street"))
    project.db.close()
    return project.folder


@pytest.fixture
def project(street_folder, tmp_path):
    return Project(shutil.copytree(street_folder, tmp_path / "project"))


@pytest.fixture
def editor(project):
    return ObjectEditor(project)
