import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from ncars_tools.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's recordings and datasets, which are not part of the project."""
    if not os.environ.get("NCARS_TEST_DATA"):
        pytest.skip("NCARS_TEST_DATA is not set")
    return Path(os.environ["NCARS_TEST_DATA"])


@pytest.fixture(scope="session")
def ncars():
    """Run the command in this process and return what it printed. A traceback fails the test."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.output

    return run
