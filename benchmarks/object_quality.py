"""How good the boxes of `--format gen1` are: before review, after a scripted one, and from one drawn box an object.

    python benchmarks/object_quality.py review PROJECT NAME_truth.csv...
    python benchmarks/object_quality.py draw PROJECT NAME_truth.csv...

A truth file has the columns t_us, type (as in KITTI), occluded, x0, y0, x1, y1 and, for `draw`, track. The project is
copied, and stays as it is.
"""

import csv
import shutil
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from annotate import Project, export
from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import ObjectVerdict, Shown
from annotate.project.log import Refusal
from annotate.scene import Role
from ncars_tools.boxes import areas, as_boxes, intersections, iou, sizes

WARM_UP_US = 500_000
TARGET = 0.99
REVIEWER = "script"


class Truth(NamedTuple):
    """One instant. A car is `wanted` if it is at most partly hidden and passes Gen1's size filter."""

    cars: np.ndarray
    wanted: np.ndarray
    unlabelled: np.ndarray


class Fault(NamedTuple):
    """A wrong box of the object `number`, a `true` box that is missed, or both where the box is only misplaced."""

    t_us: int
    number: int | None
    true: np.ndarray | None


def passes_filter(xyxy):
    return (sizes(xyxy).min(axis=1) >= 10) & (np.hypot(*sizes(xyxy).T) >= 30)


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [row | {"box": [float(row[key]) for key in ("x0", "y0", "x1", "y1")]} for row in csv.DictReader(file)]


def read_truth(path):
    by_instant = defaultdict(list)
    for row in read_rows(path):
        by_instant[int(row["t_us"])].append(row)
    truth = {}
    for t_us, rows in sorted(by_instant.items()):
        cars = [row for row in rows if row["type"] in ("Car", "Van")]
        boxes = as_boxes([row["box"] for row in cars])
        wanted = passes_filter(boxes) & np.array(
            [row["type"] == "Car" and int(row["occluded"]) <= 1 for row in cars], bool
        )
        if t_us >= WARM_UP_US:
            truth[t_us] = Truth(boxes, wanted, as_boxes([row["box"] for row in rows if row["type"] == "DontCare"]))
    return truth


def compare(truth, boxes_at):
    """Counts, the faults, and the instants at which each object is right. A true box matches at most one box."""
    counts, faults, right_us = Counter(), [], defaultdict(list)
    for t_us, (cars, wanted, unlabelled) in truth.items():
        numbers, xyxy = boxes_at(t_us)
        overlaps = iou(xyxy, cars)
        pairs = [
            p
            for p in zip(*linear_sum_assignment((overlaps >= 0.5) * (1 + wanted + overlaps), True), strict=True)
            if overlaps[p] >= 0.5
        ]
        right, found = (
            np.isin(range(len(xyxy)), [p[0] for p in pairs]),
            np.isin(range(len(cars)), [p[1] for p in pairs]),
        )
        excused = (intersections(xyxy, unlabelled) > areas(xyxy)[:, None] / 2).any(axis=1)
        wrong = ~right & ~excused & passes_filter(xyxy)
        counts.update(
            right=(right & passes_filter(xyxy)).sum(),
            wrong=wrong.sum(),
            found=(found & wanted).sum(),
            wanted=wanted.sum(),
        )
        for number in numbers[right].tolist():
            right_us[number].append(t_us)
        for row in np.flatnonzero(wrong):
            near = overlaps[row] * ~found
            is_misplaced = near.max(initial=0) >= 0.2
            faults.append(Fault(t_us, int(numbers[row]), cars[near.argmax()] if is_misplaced else None))
            found |= is_misplaced & (near == near.max(initial=0))
        faults += [Fault(t_us, None, box) for box in cars[wanted & ~found]]
    return counts, faults, right_us


def shares(counts):
    return counts["right"] / (counts["right"] + counts["wrong"]), counts["found"] / counts["wanted"]


def score_export(project, truths, include_unreviewed, **splits):
    with TemporaryDirectory() as folder:
        export(project, out := Path(folder, "out"), "gen1", include_unreviewed, **splits)
        parts = defaultdict(list)
        with (out / "sequences.csv").open() as file:
            for row in csv.DictReader(file):
                boxes = np.load(out / f"{row['name']}_bbox.npy")
                boxes["t"] += int(row["start_us"])
                parts[row["recording"]].append(boxes[boxes["class_id"] == 0])
    counts = Counter()
    for name, truth in truths.items():
        boxes = np.concatenate(parts[name])

        def boxes_at(t_us, boxes=boxes):
            own = boxes[boxes["t"] == t_us]
            return own["track_id"], np.c_[own["x"], own["y"], own["x"] + own["w"], own["y"] + own["h"]]

        counts += compare(truth, boxes_at)[0]
    return "precision {:.1%}, recall {:.1%}".format(*shares(counts)) + f" of {counts['wanted']} cars"


def standing(editor, name, truth):
    scene, label_of = editor.scene(name), editor.project.settings.label_of

    def boxes_at(t_us):
        own = scene.between(t_us, t_us).objects
        own = own[(own["role"] == Role.SURE) & np.array([label_of(word) == "cars" for word in own["name"]], bool)]
        return own["track"], own["xyxy"]

    return compare(truth, boxes_at)


def mend(editor, name, fault, right_us):
    """Do what a person would about one fault, and return what that is called."""
    t_us, number, true = fault
    if number is None:
        near = [
            (iou(true, each.boxes["xyxy"][each.boxes["t_us"] == t_us]).max(initial=0), each)
            for each in editor.scene(name).objects_between(t_us, t_us)
            if each.state != "rejected" and t_us not in right_us[each.number]
        ]
        overlap, found = max(near, key=lambda pair: pair[0], default=(0, None))
        if overlap < 0.3 or found.doubtful:
            editor.draw(REVIEWER, name, t_us, true, "cars")
            return "drawn"
        if editor.project.settings.label_of(found.name) != "cars":
            editor.judge(REVIEWER, [ObjectVerdict(Shown(name, found.number), "cars")])
            return "reclassified"
        number = found.number
    shown, own_us = Shown(name, number), right_us[number]
    if true is not None:
        editor.correct(REVIEWER, shown, t_us, true)
        return "corrected"
    if not own_us:
        editor.delete(REVIEWER, shown)
        return "deleted"
    if own_us[0] < t_us < own_us[-1]:
        editor.split(REVIEWER, shown, t_us)
        return "split"
    editor.shorten(REVIEWER, shown, *((own_us[0], None) if t_us < own_us[0] else (None, own_us[-1])))
    return "shortened"


def review(project, paths):
    truths = {path.name.removesuffix("_truth.csv"): read_truth(path) for path in paths}
    editor, actions, tried, seconds = ObjectEditor(project), Counter(), Counter(), []
    print("Before review:", score_export(project, truths, True, test=list(truths)))
    now = {name: standing(editor, name, truth) for name, truth in truths.items()}
    print(f"One action for each wrong, misplaced or missed box would be {sum(len(each[1]) for each in now.values())}.")
    while min(shares(total := sum((each[0] for each in now.values()), Counter()))) < TARGET:
        # The object with most faults first, in the middle of them. A missed car is drawn where it is largest.
        groups = defaultdict(list)
        for name, (_, faults, _) in now.items():
            for fault in (each for each in faults if tried[name, str(each)] < 2):
                groups[name, fault.number].append(fault)
        precision, recall = shares(total)
        needed = [key for key in groups if (recall if key[1] is None else precision) < TARGET] or list(groups)
        if not needed:
            break
        name, number = max(needed, key=lambda key: 1.5 if key[1] is None else len(groups[key]))
        own = groups[name, number]
        fault = max(own, key=lambda each: areas(each.true)[0]) if number is None else own[len(own) // 2]
        tried[name, str(fault)] += 1
        start = time.process_time()
        try:
            actions[mend(editor, name, fault, now[name][2])] += 1
        except Refusal:
            continue
        seconds.append(time.process_time() - start)
        now[name] = standing(editor, name, truths[name])
    for name in truths:
        editor.mark_complete(REVIEWER, name, project.recording(name).start_us, project.recording(name).end_us)
        actions["marked complete"] += 1
    print(f"The script took {actions.total()} actions: {dict(actions)}.")
    print(f"An edit took {np.median(seconds) * 1e3:.0f} ms of processor time at the median.")
    print("After review:", score_export(project, truths, False, test=list(truths)))
    print(f"Going through every frame means looking at {total['right'] + total['wrong']} boxes.")


def draw(project, paths):
    """Every proposed object is deleted. Then each true one gets a box at its first, middle or last instant."""
    editor = ObjectEditor(project)
    for path in paths:
        name, tracks = path.name.removesuffix("_truth.csv"), defaultdict(dict)
        for row in (row for row in read_rows(path) if row["type"] != "DontCare"):
            if int(row["t_us"]) in project.scene(name).instants:
                tracks[row["track"]][int(row["t_us"])] = row["box"]
        if proposed := editor.scene(name).objects():
            editor.judge(REVIEWER, [ObjectVerdict(Shown(name, each.number), reason="duplicate") for each in proposed])
        for place, share in (("first", 0), ("middle", 0.5), ("last", 0.999)):
            found = 0
            for true in tracks.values():
                t_us = sorted(true)[int(share * len(true))]
                drawn = editor.edited_by(editor.draw(REVIEWER, name, t_us, true[t_us], "cars"))[0]
                boxes = editor.scene(name).object(drawn.number).boxes
                found += sum(
                    iou(xyxy, true[t]).item() >= 0.5 for t, xyxy in boxes[["t_us", "xyxy"]].tolist() if t in true
                )
                editor.step(REVIEWER, "undo")
            total = sum(map(len, tracks.values()))
            print(f"{name}, drawn at the {place} instant: {found} of {total} boxes ({found / total:.1%})")


if __name__ == "__main__":
    task, folder, *truth_files = sys.argv[1:]
    with TemporaryDirectory() as scratch:
        copy = Project(shutil.copytree(folder, Path(scratch, "project")))
        {"review": review, "draw": draw}[task](copy, list(map(Path, truth_files)))
