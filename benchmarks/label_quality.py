"""Our labels against true boxes, and the processor time that they take.

    python -m benchmarks.label_quality NAME_td.dat... [--against FOLDER] [--plain]

To be scored, a recording needs NAME_truth.csv beside it, with KITTI's classes: t_us,type,occluded,x0,y0,x1,y1,events.
The first run of a release compiles its kernels, so take the time of a second.
"""

import argparse
import csv
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy.stats import binomtest

from annotate.detectors import find_weights
from annotate.project import Project
from annotate.scene import Role
from features.checks import find_shortcuts, trivial_statistics
from ncars_tools import Protocol, open_events
from ncars_tools.boxes import areas, as_boxes, intersections, iou, sizes
from ncars_tools.events import crop, time_slice
from ncars_tools.gray import gray_frames

DETECTOR = "facebook/detr-resnet-50"
WARM_UP_US = 500_000
RULES = Protocol()


def plain_script(path, pipeline):
    """Unfilled frames, the pipeline's defaults on each, threshold 0.9, a random background beside each car."""
    source, random, samples = open_events(path), np.random.default_rng(0), []
    events = source.read()
    for frame in gray_frames(source):
        found = pipeline(Image.fromarray(frame.image * frame.valid), threshold=0.9)
        cars = [
            [each["box"][key] for key in ("xmin", "ymin", "xmax", "ymax")] for each in found if each["label"] == "car"
        ]
        window = time_slice(events, frame.t_us - 50_000, frame.t_us + 50_000)
        for box in np.clip(np.reshape(cars, (-1, 4)), 0, source.sensor_wh * 2).astype(int):
            size = box[2:] - box[:2]
            if RULES.violation(*size, len(crop(window, box))):
                continue
            samples.append((frame.t_us, "cars", box))
            for _ in range(50):
                corner = random.integers(0, source.sensor_wh - size + 1)
                other = (*corner, *(corner + size))
                if not intersections(other, cars).any() and len(crop(window, other)) >= RULES.min_events:
                    samples.append((frame.t_us, "background", other))
                    break
    return samples


def read_truth(path):
    truth = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            truth[int(row["t_us"])].append(row | {"xyxy": [float(row[key]) for key in ("x0", "y0", "x1", "y1")]})
    return {t_us: rows for t_us, rows in truth.items() if t_us >= WARM_UP_US}


def of_types(rows, *types):
    return [row["xyxy"] for row in rows if row["type"] in types]


def judge(cars, rows):
    """How many boxes are on a car or a van, and how many count: a miss in an unlabelled region does not."""
    right = (iou(cars, of_types(rows, "Car", "Van")) >= 0.5).any(axis=1)
    excused = (intersections(cars, of_types(rows, "DontCare")) > areas(cars)[:, None] / 2).any(axis=1)
    return right.sum(), (right | ~excused).sum()


def tally(samples, truth_path):
    """Hits and totals for precision, recall and backgrounds that touch a vehicle, at the instants with true boxes."""
    proposed, count = defaultdict(list), Counter()
    for t_us, name, xyxy in samples:
        proposed[t_us, name].append(xyxy)
    for t_us, rows in read_truth(truth_path).items():
        cars, backgrounds = proposed[t_us, "cars"], proposed[t_us, "background"]
        plain_cars = [row for row in rows if row["type"] == "Car" and int(row["occluded"]) <= 1]
        wanted = [row["xyxy"] for row in plain_cars if not RULES.violation(*sizes(row["xyxy"])[0], int(row["events"]))]
        vehicles = of_types(rows, "Car", "Van", "Truck")
        smaller = np.minimum(areas(backgrounds)[:, None], areas(vehicles))
        count.update(dict(zip(("precision", "of precision"), judge(cars, rows), strict=True)))
        count.update({"recall": (iou(wanted, cars) >= 0.5).any(axis=1).sum(), "of recall": len(wanted)})
        touching = (intersections(backgrounds, vehicles) > 0.2 * smaller).any(axis=1)
        count.update({"touching": touching.sum(), "of touching": len(backgrounds)})
    return count


def describe(count):
    parts = []
    for name in (key.removeprefix("of ") for key in count if key.startswith("of ")):
        hits, total = int(count[name]), int(count[f"of {name}"])
        low, high = binomtest(hits, total).proportion_ci()
        parts.append(f"{name} {hits / total:.1%} ({hits}/{total}, {low:.1%} to {high:.1%})")
    return ", ".join(parts)


def tally_tracks(project, recording, truth_path):
    """How many of the cars that pass Gen1's size filter the sure tracks hold, and how many such boxes are cars."""
    scene, count = project.scene(recording.name), Counter()
    for t_us, rows in read_truth(truth_path).items():
        objects = scene.between(t_us, t_us)
        is_car = np.array([recording.settings.label_of(name) == "cars" for name in objects["name"]], bool)
        boxes = objects["xyxy"][is_car & (objects["role"] == Role.SURE)]
        wanted = as_boxes([row["xyxy"] for row in rows if row["type"] == "Car" and int(row["occluded"]) <= 1])
        wanted = wanted[passes_gen1(wanted)]
        count.update({"track recall": (iou(wanted, boxes) >= 0.5).any(axis=1).sum(), "of track recall": len(wanted)})
        right, counted = judge(boxes[passes_gen1(boxes)], rows)
        count.update({"track precision": right, "of track precision": counted})
    return count


def passes_gen1(boxes):
    return (sizes(boxes).min(axis=1) >= 10) & (np.hypot(*sizes(boxes).T) >= 30)


def shortcuts(project):
    """What trivial statistics predict, and what the row does, in folds that divide no group."""
    samples = project.samples()
    rows = [{"width": str(each.size_wh[0]), "height": str(each.size_wh[1])} for each in samples]
    statistics = trivial_statistics(map(project.sample_events, samples), rows)
    known = [each.label for each in samples], np.zeros(len(samples), bool), [each.group for each in samples]
    only_rows = np.zeros_like(statistics)
    only_rows[:, :2] = [each.xyxy[1::2] for each in samples]
    return [find_shortcuts(values, *known).accuracy for values in (statistics, only_rows)]


def label_command(source_folder, paths, project_folder):
    """The processor's seconds for `ncars label`, from the command to the samples, with the code in a folder."""
    arguments = ["label", *paths, "--project", project_folder, "--detector", DETECTOR, "--dense"]
    before = os.times()
    subprocess.run(
        [sys.executable, "-c", "from ncars_tools.cli import main; main()", *arguments],
        cwd=source_folder,
        env=os.environ | {"PYTHONPATH": str(source_folder)},
        check=True,
        capture_output=True,
    )
    return sum(os.times()[2:4]) - sum(before[2:4])


def report(title, paths, counts):
    print(title)
    for name, count in [*zip((path.name for path in paths), counts, strict=True), ("all", sum(counts, Counter()))]:
        print(f"  {name}: {describe(count)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="another release's source, to time as well")
    parser.add_argument("--plain", action="store_true", help="also score the plain script, which is slow")
    options = parser.parse_args()
    paths = options.recordings
    truths = [path.with_name(path.name.replace("_td.dat", "_truth.csv")) for path in paths]
    with TemporaryDirectory() as folder:
        seconds = label_command(Path(__file__).parents[1], paths, Path(folder, "ours"))
        project, counts = Project(Path(folder, "ours")), []
        for recording, truth in zip(project.recordings(), truths, strict=True):
            samples = [(each.box_us, each.label, each.xyxy) for each in project.samples(recording=recording.name)]
            scored = truth.exists()
            counts.append(tally(samples, truth) + tally_tracks(project, recording, truth) if scored else Counter())
        report(f"ours: {seconds:.1f} s of processor time", paths, counts)
        print("  trivial statistics predict {:.1%}, and the row {:.1%}".format(*shortcuts(project)))
        if options.against:
            theirs = label_command(options.against.resolve(), paths, Path(folder, "theirs"))
            print(f"{options.against}: {theirs:.1f} s, so ours is {theirs / seconds:.2f} times as fast")
    if options.plain:
        import transformers

        pipeline = transformers.pipeline("object-detection", model=str(find_weights(DETECTOR).path))
        start = time.process_time()
        counts = [tally(plain_script(path, pipeline), truth) for path, truth in zip(paths, truths, strict=True)]
        report(f"plain: {time.process_time() - start:.1f} s of processor time, without loading", paths, counts)


if __name__ == "__main__":
    main()
