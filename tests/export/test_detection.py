"""The detection formats, and the rules that the programs which read them impose."""

import csv
import io
import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import yaml
from PIL import Image

from annotate.export import export
from annotate.export.detection import sequences
from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import ObjectVerdict, Shown
from annotate.project.pieces import FramePieces, StoredFrame
from ncars_tools import Dataset
from ncars_tools.errors import DatasetError, ProjectError
from ncars_tools.formats.boxes import read_boxes
from tests.export.projects import decide
from tests.project.drawn import TRACK_US, add_objects, car_box

FAR_CAR, BUS = (200, 100, 212, 108), (250, 60, 304, 200)
INSTANTS = range(100_000, 2_000_000, 100_000)
PROPHESEE_FIELDS = ("t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence")


def yolo_boxes(out):
    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    for image in out.glob("images/*/north_*.jpg"):
        for line in (out / "labels" / image.parent.name / f"{image.stem}.txt").read_text().splitlines():
            x, y, width, height = np.array(line.split()[1:], float) * (Image.open(image).size * 2)
            yield int(image.stem[6:]), names[int(line.split()[0])], (x - width / 2, y - height / 2, width, height)


def coco_boxes(out):
    for path in out.glob("annotations/*.json"):
        coco = json.loads(path.read_text())
        images, names = ({each["id"]: each for each in coco[key]} for key in ("images", "categories"))
        for box in coco["annotations"]:
            if (image := images[box["image_id"]])["recording"] == "north":
                assert Image.open(out / image["file_name"]).size == (image["width"], image["height"])
                yield image["t_us"], names[box["category_id"]]["name"], box["bbox"]


def prophesee_boxes(out):
    names = json.loads((out / "label_map_dictionary.json").read_text())
    [path] = out.glob("*/north_*bbox.npy")
    assert "car" in read_boxes(path, (304, 240))["name"]
    for t, *xywh, number in np.load(path)[["t", "x", "y", "w", "h", "class_id"]].tolist():
        yield t, names[str(number)].replace("car", "cars"), xywh


def exported_boxes(project, out, format="coco", include_unreviewed=True):
    """The boxes of north by instant, as sets of (class, xyxy)."""
    export(project, out, format, include_unreviewed, test=["north"], replace=True)
    found = {}
    for t_us, name, (x, y, w, h) in {"yolo": yolo_boxes, "coco": coco_boxes}.get(format, prophesee_boxes)(out):
        found.setdefault(t_us, set()).add((name, tuple(round(value) for value in (x, y, x + w, y + h))))
    return found


def listed(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


@pytest.mark.parametrize("format", ["yolo", "coco", "boxes", "gen1"])
def test_every_instant_holds_every_sure_object_whatever_its_size(project, tmp_path, format):
    others = [(50, "car", True, 0.9, FAR_CAR), (51, "bus", True, 0.9, (*BUS[:2], 330, BUS[3]))]
    add_objects(project, "north", [(400_000, *each) for each in [*others, (52, "car", False, 0.1, (0, 0, 90, 90))]])
    expected = {t_us: {("cars", car_box(t_us))} for t_us in INSTANTS}
    expected[400_000] |= {("cars", FAR_CAR), ("bus", BUS)}
    assert exported_boxes(project, tmp_path / "out", format) == expected
    assert "A person judged 0 of the 8 objects" in (tmp_path / "out/README.md").read_text()
    if format != "gen1":
        samples = listed(tmp_path / "out/samples.csv")
        assert len(samples) == 28 and all((tmp_path / "out" / row["path"]).is_file() for row in samples)
    with pytest.raises(DatasetError, match="boxes for a detector"):
        Dataset(tmp_path / "out")


def test_only_instants_whose_objects_are_all_judged_go_out(project, tmp_path):
    add_objects(project, "north", [(300_000, 50, "car", True, 0.9, FAR_CAR), (500_000, 51, "bus", True, 0.9, BUS)])
    decide(project, project.samples(label="background"))
    with pytest.raises(ProjectError, match="38 with an object that nobody has judged"):
        export(project, tmp_path / "out", "boxes")

    editor = ObjectEditor(project)
    editor.judge("ann", [ObjectVerdict(Shown("north", 0)), ObjectVerdict(Shown("north", 51), reason="cannot tell")])
    editor.delete("ann", Shown("north", 1))
    first_car = set(INSTANTS[:8])
    assert exported_boxes(project, tmp_path / "out", "yolo", False).keys() == first_car - {300_000, 500_000}
    assert len(list((tmp_path / "out").glob("images/*/*"))) == 6 + 9  # the frames of the false object stay, empty

    editor.mark_complete("ann", "north", 0, 400_000)
    assert exported_boxes(project, tmp_path / "out", "gen1", False).keys() == first_car - {500_000}
    card = (tmp_path / "out/README.md").read_text()
    assert "A person judged 2 of the 2 objects" in card and "3 of the 16 instants were checked" in card


def test_a_drawn_box_goes_out_as_it_was_drawn(project, tmp_path):
    ObjectEditor(project).draw("ann", "north", 500_000, (150, 20, 278, 69), "cars")
    assert ("cars", (150, 20, 278, 69)) in exported_boxes(project, tmp_path / "out", "yolo")[500_000]


def test_verdicts_on_samples_and_the_boxes_of_version_1_carry_over(project, tmp_path):
    bad_box, moved, promoted_at, *second_track, last = project.samples(recording="north", label="cars")
    [promoted] = project.samples(recording="north", label="background", box_us=promoted_at.box_us)
    decide(project, [bad_box, *second_track], None)
    decide(project, [replace(moved, xyxy=(40, 120, 110, 170))], role="box")
    decide(project, [promoted, promoted_at, last], "cars")
    decide(project, [replace(last, sample_id="drawn", track=None, xyxy=(200, 20, 260, 60))], role="draw")
    expected = {t: {("cars", car_box(t))} for t in INSTANTS if t // TRACK_US != 1}
    del expected[bad_box.box_us], expected[promoted.box_us]  # one has a bad box, and one a car with none
    expected[moved.box_us] = {("cars", (40, 120, 110, 170))}
    expected[last.box_us].add(("cars", (200, 20, 260, 60)))
    assert exported_boxes(project, tmp_path / "out", "coco", False) == expected


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_boxes_lie_on_a_second_cameras_picture_as_it_was_taken(project, tmp_path, monkeypatch, format):
    def nearest(_, t_us):
        picture, stale = np.zeros((480, 608, 3), np.uint8), np.zeros((1, 1), np.uint8)
        return StoredFrame.encode(t_us, picture, stale, taken_us=t_us + 20_000, sensor_wh=(304, 240))

    monkeypatch.setattr(FramePieces, "nearest", nearest)
    x0, y0, x1, y1 = np.multiply(car_box(300_000), 2)
    assert exported_boxes(project, tmp_path / "out", format)[300_000] == {("cars", (x0 + 4, y0, x1 + 4, y1))}


def test_a_drive_with_no_gray_frames_still_gives_boxes(project, tmp_path, monkeypatch):
    monkeypatch.setattr(FramePieces, "nearest", lambda *_: None)
    assert len(exported_boxes(project, tmp_path / "out", "gen1")) == len(INSTANTS)
    with pytest.raises(ProjectError, match="no gray frame"):
        export(project, tmp_path / "other", "yolo", include_unreviewed=True)


def test_gen1_is_what_prophesees_loader_reads_and_shares_no_object(long_project, tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "_SEQUENCE_US", 2_000_000)
    add_objects(long_project, "long", ((t, 99, "bus", True, 0.9, BUS) for t in range(4_000_000, 5_500_000, 100_000)))
    summary = export(long_project, out := tmp_path / "out", "gen1", include_unreviewed=True)
    splits_of = {}
    for row in listed(out / "sequences.csv"):
        start_us, end_us, boxes = int(row["start_us"]), int(row["end_us"]), np.load(out / f"{row['name']}_bbox.npy")
        assert (boxes.dtype.names, boxes.itemsize) == (PROPHESEE_FIELDS, 36)
        assert (
            0 <= boxes["t"][0] <= boxes["t"][-1] < end_us - start_us <= 2_000_000 and (np.diff(boxes["t"]) >= 0).all()
        )
        cars = boxes[boxes["class_id"] == 0]
        assert cars["x"].tolist() == [car_box(t + start_us)[0] for t in cars["t"]]
        for track in boxes["track_id"].tolist():
            splits_of.setdefault(track, set()).add(row["name"].partition("/")[0])

        header, records = (out / f"{row['name']}_td.dat").read_bytes().split(b"% Height 240\n\x0c\x08")
        t, word = np.frombuffer(records, "<u4").reshape(-1, 2).T
        events = long_project.events(long_project.recording("long"), start_us, end_us)
        assert header.endswith(b"% Width 304\n")
        assert np.array_equal([t + start_us, word & 16383, word >> 14 & 16383, word >> 28], [events[k] for k in "txyp"])
    assert sorted({tuple(each) for each in splits_of.values()}) == [("test",), ("train",), ("val",)]
    assert summary.frames + summary.left_out.total() == 79


@pytest.mark.parametrize(
    ("datasets", "suffix", "sensor_wh", "step_us", "car"),
    [(slice(None), "td.dat.h5", (304, 240), 250_000, 0), (slice(1, None), "td.h5", (1280, 720), 33_333, 2)],
)
def test_rvt_has_its_names_rate_and_classes(project, tmp_path, monkeypatch, datasets, suffix, sensor_wh, step_us, car):
    monkeypatch.setattr(sequences, "RVT_DATASETS", sequences.RVT_DATASETS[datasets])
    add_objects(project, "north", [(t_us, 99, "bus", True, 0.9, BUS) for t_us in INSTANTS])
    export(project, out := tmp_path / "out", "rvt", include_unreviewed=True, test=["north"])
    assert all((out / split).is_dir() for split in ("train", "val", "test"))
    [path] = out.glob("test/*.npy")
    boxes = np.load(path)
    assert boxes["t"].tolist() == list(range(100_000, 1_900_001, step_us)) and set(boxes["class_id"]) == {car}
    assert boxes["x"][1] == pytest.approx(car_box(100_000)[0] + step_us / 10_000)
    with h5py.File(path.with_name(path.stem.split("bbox")[0] + suffix)) as file:
        assert (file["events/width"][()], file["events/height"][()]) == sensor_wh
        events = project.events(project.recording("north"), 0, 2_000_000)
        assert all(np.array_equal(file["events"][key], events[key]) for key in "txyp")
