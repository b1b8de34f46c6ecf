import pytest

from ncars_tools.simulation import Pixel
from ncars_tools.simulation.drive import Drive
from tests.camera.filming import SECONDS, SEED


@pytest.fixture(scope="session")
def events(tmp_path_factory):
    """The event recording of the street that the tests film with one camera after another."""
    drive = Drive(SEED)
    frames = ((t_us, drive.image(t_us)) for t_us in range(0, SECONDS * 10**6, 12_500))
    return Pixel.realistic().record(frames, (304, 240), tmp_path_factory.mktemp("rig") / "street")
