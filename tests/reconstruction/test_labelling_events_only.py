"""`label` on recordings that have no gray levels."""

import shutil
from dataclasses import replace

import numpy as np

from annotate import Settings, export, label
from annotate.status import proposal_lines
from ncars_tools.simulation import Pixel, simulate_street
from ncars_tools.simulation.drive import Drive


class CallsItATruck:
    """Finds one thing, in the middle of every picture."""

    def __init__(self):
        self.names = ["car", "truck"]

    def __call__(self, images, min_score):
        return [(np.array([[112.0, 90, 192, 150]]), np.array([0.99]), ["truck"]) for _ in images]


def test_the_source_is_recorded_and_the_advice_on_vans_works(tmp_path):
    path = simulate_street(tmp_path / "alone", 0.9, 5, Pixel.realistic())
    project = label([path], tmp_path / "project", detector=CallsItATruck(), dense=True)
    (recording,) = project.recordings()
    assert recording.run.frame_source["kind"] == "reconstruction"
    assert np.corrcoef(project.frame(recording, 500_000).ravel(), Drive(5).image(500_000).ravel())[0, 1] > 0.75
    (notice,) = (line for line in proposal_lines(project) if "vans" in line)
    assert notice.startswith("1 object ")
    assert 'cars = ["car", "van", "truck", "bus"]' in notice
    assert not project.samples(label="cars")

    settings = replace(Settings(), classes={"cars": ("car", "van", "truck", "bus")})
    project = label([], project.folder, detector=CallsItATruck(), settings=settings, dense=True, redo=True)
    assert project.samples(label="cars")
    assert not any("vans" in line for line in proposal_lines(project))
    export(project, tmp_path / "dataset", include_unreviewed=True)
    assert "reconstructed from the events" in (tmp_path / "dataset/README.md").read_text("utf-8")


def test_the_real_car_is_found_without_its_exposures(real_data, detr, tmp_path):
    path = shutil.copy(real_data / "atis/passing_car_td.dat", tmp_path)
    cars = label([path], tmp_path / "project", detector=detr, dense=True).samples(label="cars")
    assert sum(car.xyxy[1] > 125 and car.xyxy[3] < 225 for car in cars) >= 12
