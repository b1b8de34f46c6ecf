import os
import subprocess
import sys
from contextlib import contextmanager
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


@pytest.fixture
def read_only(monkeypatch):
    """Have a folder count as read-only, which permissions cannot do for root, and fail if anything in it changes."""

    @contextmanager
    def within(folder):
        def contents():
            return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

        before, access = contents(), os.access
        with monkeypatch.context() as patch:
            patch.setattr(
                os,
                "access",
                lambda path, mode, **more: (
                    access(path, mode, **more)
                    and not (mode & os.W_OK and Path(path).absolute().is_relative_to(folder.absolute()))
                ),
            )
            yield
        assert contents() == before

    return within


@pytest.fixture(scope="session")
def tiny_yolo(tmp_path_factory):
    """Weights that the real ultralytics library trained on drawn blocks and discs."""
    folder = tmp_path_factory.mktemp("yolo")
    subprocess.run([sys.executable, "-m", "tests.detectors.tiny_yolo", folder], check=True, capture_output=True)
    return folder / "tiny.pt"


@pytest.fixture(scope="session")
def detr():
    """The hub name of the real DETR, which is downloaded once. Only CI insists on it."""
    from annotate.detectors import find_weights
    from ncars_tools.errors import ModelError

    try:
        return find_weights("facebook/detr-resnet-50").name
    except ModelError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
