import pytest

from tests.datasets.made import release_files, write


@pytest.fixture
def release(tmp_path):
    return write(tmp_path / "my données", release_files())
