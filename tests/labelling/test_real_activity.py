"""Only what really moves gives samples, and a camera that stands still borrows its backgrounds."""

import numpy as np
import pytest

from annotate import Drive, Project, label, remove
from annotate.scene import Role
from annotate.status import proposal_lines
from ncars_tools import read_events
from ncars_tools.boxes import intersections, iou
from ncars_tools.events import concatenate, make_events
from ncars_tools.formats.dat import encode_dat
from tests.export.projects import decide

END_US = 2_000_000
INSTANTS = range(100_000, END_US, 100_000)


def scattered(count, xyxy, seed=0, end_us=END_US):
    """Noise in a box, or in a box of one pixel a hot pixel."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(xyxy[:2], xyxy[2:], (count, 2)).T
    return make_events(rng.integers(0, end_us, count), x, y, rng.integers(0, 2, count))


def block_box(top, t_us):
    return np.array([20, top, 80, top + 40]) + np.array([1, 0, 1, 0]) * (t_us // 20_000)


def block(top):
    events = scattered(60_000, block_box(top, 0), seed=top)
    events["x"] += (events["t"] // 20_000).astype(np.int16)
    events["p"] = events["y"] // 4 % 2
    return events


def write(path, *parts):
    events = concatenate(parts)
    path.write_bytes(encode_dat(events[np.argsort(events["t"], kind="stable")], (304, 240)))
    return path


def with_one_car(path, *parts):
    rows = "".join(f"{t_us},car,1,{','.join(map(str, block_box(20, t_us)))}\n" for t_us in INSTANTS)
    path.with_suffix(".csv").write_text("t_us,class,track,x0,y0,x1,y1\n" + rows)
    return Drive(write(path, *parts), boxes=path.with_suffix(".csv"))


@pytest.fixture(scope="module")
def fixed_camera(tmp_path_factory):
    """A car that has boxes, one that has none, a hot pixel and a little noise."""
    parts = block(20), block(100), scattered(20_000, (150, 200, 151, 201)), scattered(20_000, (0, 0, 304, 240))
    return with_one_car(tmp_path_factory.mktemp("fixed") / "bridge_td.dat", *parts)


@pytest.mark.parametrize(
    "parts",
    [
        [(500_000, (0, 0, 304, 240))],
        [(300_000, (0, 0, 304, 240)), (400_000, (0, 0, 304, 120))],
        [(20_000, (0, 0, 304, 240)), *((8_000, (x, 40, x + 1, 41)) for x in range(30, 170, 20))],
    ],
    ids=["noise", "more noise in the dark", "hot pixels"],
)
def test_noise_and_hot_pixels_make_no_car(tmp_path, parts):
    project = label(with_one_car(tmp_path / "a_td.dat", *(scattered(*part) for part in parts)), tmp_path / "p")
    assert not project.samples()
    assert "no samples, mostly because its boxes are short of real events" in "\n".join(proposal_lines(project))


def test_a_fixed_camera_keeps_its_cars_and_offers_what_else_moves(fixed_camera, tmp_path):
    project = label(fixed_camera, tmp_path, dense=True)
    assert [each.label for each in project.samples()] == ["cars"] * 19
    assert "19 samples have no background" in "\n".join(proposal_lines(project))
    objects = project.scene("bridge").objects
    movers = objects[objects["role"] == Role.MOVER]
    assert movers["t_us"].tolist() == list(INSTANTS) and set(movers["track"]) == {2}
    assert iou(movers["xyxy"], [block_box(100, t_us) for t_us in INSTANTS]).diagonal().min() > 0.6


def test_its_backgrounds_come_from_another_recording_in_either_order(fixed_camera, street, tmp_path):
    drives = [fixed_camera, Drive(street[0], to_s=3, boxes=street[2])]
    lent = []
    for folder, order in (("a", drives), ("b", drives[::-1])):
        for drive in order:
            project = label(drive, tmp_path / folder)
        lent.append(project.samples(matched_to="bridge"))
    assert lent[0] == lent[1] and [(each.recording, each.size_wh) for each in lent[0]] == [("street", (60, 40))] * 7
    vehicles = project.scene("street")
    assert not any(intersections(each.xyxy, vehicles.tracked_at(each.box_us)["xyxy"]).any() for each in lent[0])
    assert "7 are cut from street instead" in "\n".join(proposal_lines(project))
    remove(project, "bridge")
    assert len(project.samples(label="background")) == len(project.samples(label="cars"))

    project = Project(tmp_path / "a")  # accepted ones outlast the borrower, and still follow the rules
    decide(project, lent[0])
    remove(project, "bridge")
    label([], project.folder, redo=True, masks=[lent[0][0].xyxy])
    assert lent[0][0].crop not in [each.crop for each in project.samples()]


def test_hot_pixels_change_hardly_any_sample(street, tmp_path):
    events, rng = read_events(street[0]), np.random.default_rng(0)
    spots = [(x, y, x + 1, y + 1) for x, y in rng.integers((0, 60), (304, 180), (12, 2)).tolist()]
    hot = [scattered(int(rng.integers(3_000, 30_000)), spot, end_us=3_000_000) for spot in spots]
    paths = street[0], write(tmp_path / "hot_td.dat", events[events["t"] < 3_000_000], *hot)
    clean, heated = (
        label(Drive(path, to_s=3, boxes=street[2]), tmp_path / path.stem, dense=True).samples() for path in paths
    )
    assert len(heated) == pytest.approx(len(clean), rel=0.03) and len(clean) > 50
    assert sum(each.events for each in heated) > sum(each.events for each in clean)  # samples hold what was recorded
    before, after = (
        intersections([each.xyxy for each in samples if each.label == "background"], spots).any(axis=1).mean()
        for samples in (clean, heated)
    )
    assert after <= before + 0.05


def test_a_real_fixed_camera_gives_cars_and_no_empty_road(real_data, tmp_path):
    drive = Drive(real_data / "alone/inbound_td.dat", boxes=real_data / "alone/inbound_truth.csv")
    project = label(drive, tmp_path, dense=True)
    assert len(project.samples(label="cars")) >= 45 and not project.samples(label="background")
