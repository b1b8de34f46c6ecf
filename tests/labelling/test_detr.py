"""The real detector, from end to end."""

import csv

import numpy as np

from annotate.labelling import label
from ncars_tools import read_events
from ncars_tools.boxes import intersections, iou
from ncars_tools.events import crop, time_slice
from ncars_tools.formats.boxes import read_boxes


def test_the_demo_labels_drawn_cars_and_scores_them(ncars, detr, tmp_path):
    output = ncars("demo", tmp_path, "--seconds", 3, "--detector", detr)
    assert all(word in output for word in ("HATS accuracy", "synthetic", "unreviewed", f"ncars review {tmp_path}"))
    with (tmp_path / "dataset/samples.csv").open(encoding="utf-8-sig") as file:
        cars = [row for row in csv.DictReader(file) if row["label"] == "cars"]
    right = []
    for row in cars:
        truth = read_boxes(tmp_path / f"drives/{row['recording']}_boxes.csv")
        x, y, width, height = (int(row[key]) for key in ("x", "y", "width", "height"))
        right.append(
            (iou((x, y, x + width, y + height), truth["xyxy"][truth["t_us"] == int(row["box_us"])]) > 0.4).any()
        )
    assert len(cars) > 20 and np.mean(right) > 0.85


def test_the_real_car_is_sampled_along_its_whole_passage(real_data, detr, tmp_path):
    path = real_data / "atis/passing_car_td.dat"
    project, events = label([path], tmp_path, detector=detr, dense=True), read_events(path)
    cars = {car.box_us: car for car in project.samples(label="cars")}
    assert set(range(1_200_000, 2_500_001, 100_000)) <= set(cars)
    for car in cars.values():
        window = time_slice(events, car.start_us, car.start_us + 100_000)
        assert np.array_equal(project.sample_events(car), crop(window, car.xyxy))
        assert car.events > 0.6 * len(crop(window, (0, 140, 304, 210)))
    assert not any(intersections(each.xyxy, (0, 150, 304, 200)).any() for each in project.samples(label="background"))
