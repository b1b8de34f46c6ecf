"""From a detector's answers to samples: true times, rare looks, hidden cars, words, and what the summary says."""

from dataclasses import replace

import numpy as np
import pytest

from annotate import Drive, Settings, label
from annotate.detectors import Tuning
from annotate.labelling.sampling.positives import share_covered, share_in_frame
from annotate.labelling.tracking.detecting import detect_frames
from annotate.project.pieces import StoredFrame
from annotate.scene import Role, make_objects, role_of
from annotate.status import proposal_lines
from ncars_tools import Protocol
from ncars_tools.boxes import iou
from ncars_tools.errors import ModelError
from ncars_tools.gray import FrameSource, GrayFrame
from tests.labelling.scenes import block_box, block_frames


class Brightness:
    """A detector of the bright block."""

    names = ("Sports Car",)

    def __call__(self, images, min_score):
        answers = []
        for image in images:
            rows, columns = (np.flatnonzero((image > 190).mean(axis=axis) > 0.1) for axis in (1, 0))
            found = [[columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]] if len(rows) and len(columns) else []
            answers.append((found, [0.97] * len(found), [*self.names] * len(found)))
        return answers


class SlowCamera(FrameSource):
    """Twice the sensor's resolution, a picture every 400 ms and 25 ms late, and blind below row 150."""

    kind = "camera"

    def frames(self, period_us=100_000, start_us=None, end_us=None):
        reach = np.broadcast_to(np.arange(240)[:, None] < 150, (240, 304))
        for taken_us, image in block_frames(np.random.default_rng(0)):
            if taken_us % 400_000 == 25_000 and taken_us < end_us:
                dated_us, picture = np.full(image.shape, taken_us), image.repeat(2, 0).repeat(2, 1)
                yield GrayFrame(taken_us - 25_000, image, dated_us, taken_us, picture, reach)


def test_a_slow_late_camera_and_a_detector_of_ones_own(blocks, tmp_path, monkeypatch):
    monkeypatch.setattr("annotate.labelling.ingest.drives.frame_source", lambda file, *_, **__: SlowCamera(file))
    settings = Settings(detection=replace(Settings().detection, sure_score=0.8))
    project = label(Drive(blocks, to_s=4), tmp_path, detector=Brightness(), settings=settings, dense=True)
    objects = project.scene("blocks").objects
    sure = objects[objects["role"] == Role.SURE]
    assert sure["t_us"].tolist() == list(range(0, 4_000_000, 400_000))
    # In 25 ms the block moves one pixel.
    assert np.mean(sure["xyxy"][:, ::2] - [block_box(t_us)[::2] for t_us in sure["t_us"]]) == pytest.approx(0, abs=0.4)
    assert len(project.samples(label="cars")) == 9 and all(each.xyxy[3] <= 150 for each in project.samples())
    assert label([], tmp_path, detector=Brightness()).samples() == project.samples()
    with pytest.raises(ModelError, match="Hand it to `label` again"):
        label([], tmp_path)


@pytest.mark.parametrize(("appears", "extra"), [(0, []), (9, [9])])
def test_the_detector_sees_a_third_of_the_frames_and_more_where_something_appears(appears, extra):
    frames = []
    for place in range(20):
        image = np.zeros((240, 304), np.uint8)
        image[30:90, 40:120] = 255 * (place >= appears)
        frames.append(StoredFrame.encode(place * 100_000, image, None))

    def detector(images, min_score):
        return [(np.reshape(xyxy, (-1, 4)), scores, names) for xyxy, scores, names in Brightness()(images, min_score)]

    found = detect_frames(detector, frames, Tuning(None, 0.8, 0.1, stride=None), 0.8)
    assert [t_us // 100_000 for t_us in found] == sorted([*range(1, 20, 3), *extra])
    assert all(iou(each["xyxy"], (40, 30, 120, 90)).min(initial=1) > 0.95 for each in found.values())


def test_the_share_of_a_car_that_is_in_the_frame():
    boxes = [(200, 100, 280, 150), (264, 100, 304, 150), (284, 100, 304, 150), (284, 215, 304, 240), (0, 9, 40, 59)]
    objects = make_objects(5, t_us=range(5), xyxy=boxes, name="car", track=[0, 0, 0, 0, 1])
    assert share_in_frame(objects, (304, 240)) == pytest.approx([1, 0.5, 0.25, 0.125, 0.5])


def test_only_a_nearer_vehicle_hides_a_car():
    objects = make_objects(2, xyxy=[(100, 100, 160, 140), (115, 90, 220, 170)])
    assert [share_covered(row, objects) for row in objects] == [0.75, 0]


def test_cars_that_are_mostly_hidden_or_cut_off_are_counted_and_give_no_sample(blocks, tmp_path):
    rows = ["car,1,100,100,60,40", "truck,2,105,90,100,70", "car,3,276,100,28,50", "car,4,20,100,60,40"]
    (tmp_path / "b.csv").write_text("\n".join(["t_us,class,track,x,y,w,h", *(f"500000,{row}" for row in rows)]))
    project = label(Drive(blocks, to_s=1, boxes=tmp_path / "b.csv"), tmp_path / "p")
    assert [each.track for each in project.samples(label="cars")] == [4]
    assert "Boxes of cars that gave no sample: 1 mostly hidden, 1 mostly out of the frame." in proposal_lines(project)


@pytest.mark.parametrize(
    ("word", "role", "of_class"),
    [
        ("SUV", Role.SURE, "cars"),
        ("sports car", Role.SURE, "cars"),
        ("motorbike", Role.SURE, None),
        ("pickup_truck", Role.SURE, None),
        ("aeroplane", Role.HINT, None),
        ("fire truck", Role.HINT, None),
        ("cable car", Role.HINT, None),
        ("traffic light", Role.OTHER, None),
        ("pedestrian", Role.OTHER, None),
        ("vase", None, None),
    ],
)
def test_other_detectors_words_have_their_roles(word, role, of_class):
    assert (role_of(word, Settings()), Settings().label_of(word)) == (role, of_class)


def test_a_synonym_that_the_settings_list_stands_for_itself():
    assert Settings(avoid=("suv",)).label_of("suv") is None
    assert Settings({"cars": ("car",), "taxis": ("taxi",)}).label_of("taxi") == "taxis"


def test_the_summary_has_every_class_and_names_the_setting_that_would_help(street, tmp_path):
    classes = {"cars": ("car",), "people": ("person",), "trams": ("tram",)}
    settings = Settings(classes, protocol=Protocol(), class_protocols={"people": {"min_height": 90}})
    lines = list(proposal_lines(label(Drive(street[0], to_s=2, boxes=street[2]), tmp_path, settings=settings)))
    assert lines[0].split() == ["recording", "length", "cars", "people", "trams", "background"]
    advice = {line.split()[2]: line for line in lines if line.startswith("The class")}
    assert "too small" in advice["people"] and "min_height (90) under [protocol.people]" in advice["people"]
    assert "nothing was found that is called tram" in advice["trams"]
