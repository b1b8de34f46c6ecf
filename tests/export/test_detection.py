import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from annotate.export import export
from ncars_tools import Dataset
from ncars_tools.errors import DatasetError, ProjectError
from ncars_tools.formats.boxes import read_boxes
from tests.export.projects import decide
from tests.project.drawn import add_objects, car_box

FAR_CAR, BUS = (200, 100, 212, 108), (250, 60, 304, 200)


def yolo_boxes(out):
    import yaml

    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    for image in out.glob("images/*/north_*.jpg"):
        assert Image.open(image).size == (304, 240)
        for line in (out / "labels" / image.parent.name / f"{image.stem}.txt").read_text().splitlines():
            x, y, width, height = np.array(line.split()[1:], float) * (304, 240, 304, 240)
            yield int(image.stem[6:]), names[int(line.split()[0])], (x - width / 2, y - height / 2, width, height)


def coco_boxes(out):
    for path in out.glob("annotations/*.json"):
        coco = json.loads(path.read_text())
        images, names = ({each["id"]: each for each in coco[key]} for key in ("images", "categories"))
        for box in coco["annotations"]:
            if (image := images[box["image_id"]])["recording"] == "north":
                assert (out / image["file_name"]).is_file()
                yield image["t_us"], names[box["category_id"]]["name"], box["bbox"]


def prophesee_boxes(out):
    names = json.loads((out / "label_map_dictionary.json").read_text())
    [path] = out.glob("*/north_bbox.npy")
    assert "car" in read_boxes(path, (304, 240))["name"]
    for t, *xywh, number in np.load(path)[["t", "x", "y", "w", "h", "class_id"]].tolist():
        yield t, names[str(number)].replace("car", "cars"), xywh


def exported_boxes(project, out, format="coco"):
    """The boxes of north by instant, as sets of (class, xyxy)."""
    export(project, out, format, include_unreviewed=True)
    found = {}
    for t_us, name, (x, y, w, h) in {"yolo": yolo_boxes, "coco": coco_boxes, "boxes": prophesee_boxes}[format](out):
        found.setdefault(t_us, set()).add((name, tuple(round(value) for value in (x, y, x + w, y + h))))
    return found


def cars(project):
    return project.samples(recording="north", label="cars")


@pytest.mark.parametrize("format", ["yolo", "coco", "boxes"])
def test_a_frame_holds_every_object_also_those_that_gave_no_sample(project, tmp_path, format):
    others = [(50, "car", "cars", True, 0.9, FAR_CAR), (51, "bus", None, True, 0.9, (*BUS[:2], 330, BUS[3]))]
    others.append((52, "car", "cars", False, 0.1, (0, 0, 90, 90)))
    add_objects(project, "north", [(400_000, track, word, *rest) for track, word, _, *rest in others])
    expected = {sample.box_us: {("cars", car_box(sample.box_us))} for sample in cars(project)}
    expected[400_000] |= {("cars", FAR_CAR), ("bus", BUS)}
    assert exported_boxes(project, tmp_path / "out", format) == expected
    with pytest.raises(DatasetError):
        Dataset(tmp_path / "out")


def test_review_corrects_the_boxes(project, tmp_path):
    bad_box, moved, promoted_at, *second_track, last = cars(project)
    [promoted] = project.samples(recording="north", label="background", box_us=promoted_at.box_us)
    decide(project, [bad_box, *second_track], None)
    decide(project, [replace(moved, xyxy=(40, 120, 110, 170))], role="box")
    decide(project, [promoted], "cars")
    decide(project, [replace(last, sample_id="drawn", track=None, xyxy=(200, 20, 260, 60))], role="draw")
    assert exported_boxes(project, tmp_path / "out") == {
        moved.box_us: {("cars", (40, 120, 110, 170))},
        promoted.box_us: {("cars", promoted_at.xyxy), ("cars", promoted.xyxy)},
        last.box_us: {("cars", last.xyxy), ("cars", (200, 20, 260, 60))},
    }
    assert len(list((tmp_path / "out").glob("images/*/north_*"))) == 6  # the false track's frames stay, empty


def test_a_drive_with_no_gray_frames_still_gives_boxes(project, tmp_path, monkeypatch):
    monkeypatch.setattr("annotate.project.pieces.FramePieces.nearest", lambda *_: None)
    assert len(exported_boxes(project, tmp_path / "out", "boxes")) == 7
    with pytest.raises(ProjectError, match="no gray frame"):
        export(project, tmp_path / "out", "yolo", include_unreviewed=True)


def test_no_track_is_shown_in_both_splits(long_project, tmp_path):
    bus = ((t_us, 99, "bus", True, 0.9, BUS) for t_us in range(2_000_000, 6_000_000, 100_000))
    add_objects(long_project, "long", bus)
    summary = export(long_project, tmp_path / "out", "boxes", include_unreviewed=True)
    train, test = (set(np.load(tmp_path / f"out/{split}/long_bbox.npy")["track_id"]) for split in ("train", "test"))
    assert 99 in train ^ test
    assert not train & test
    assert len(summary.written) + summary.left_out.total() == 158
