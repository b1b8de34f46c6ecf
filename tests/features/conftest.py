import pytest

from ncars_tools import Dataset
from tests.features.made import write_dataset


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "stripes")


@pytest.fixture(scope="session")
def real_samples(real_data):
    return Dataset(real_data / "ncars_subset").load()[::8]
