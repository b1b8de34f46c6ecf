import numpy as np
import pytest

from ncars_tools.simulation import Atis, simulate_street
from tests.labelling.scenes import block_frames


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """Seven simulated seconds, as the arguments that label them from their true boxes."""
    stem = tmp_path_factory.mktemp("street") / "street"
    return simulate_street(stem, 7, seed=2), "--boxes", stem.with_name("street_boxes.csv")


@pytest.fixture(scope="session")
def blocks(tmp_path_factory):
    """A recording in which the tiny YOLO sees a car."""
    return Atis(threshold=0.2).record(
        block_frames(np.random.default_rng(0)), (304, 240), tmp_path_factory.mktemp("blocks") / "blocks"
    )
