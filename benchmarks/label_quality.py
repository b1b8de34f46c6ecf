"""Our labels and our speed beside the script that a researcher would write, against true boxes.

    python -m benchmarks.label_quality NAME_td.dat...

Each recording needs NAME_truth.csv beside it, with KITTI's classes: t_us,type,occluded,x0,y0,x1,y1,events.
Loading the detector is timed on neither side.
"""

import argparse
import csv
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy.stats import binomtest

from annotate.detectors import find_weights, load_detector
from annotate.labelling import label
from ncars_tools import Protocol, open_events
from ncars_tools.boxes import areas, intersections, iou, sizes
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


def ours(path):
    with TemporaryDirectory() as folder:
        return [
            (each.box_us, each.label, each.xyxy)
            for each in label([path], folder, detector=DETECTOR, dense=True).samples()
        ]


def tally(samples, truth_path):
    """Hits and totals for precision, recall and backgrounds that touch a vehicle, at the instants with true boxes."""
    truth, proposed, count = defaultdict(list), defaultdict(list), Counter()
    with truth_path.open(newline="") as file:
        for row in csv.DictReader(file):
            truth[int(row["t_us"])].append(row | {"xyxy": [float(row[key]) for key in ("x0", "y0", "x1", "y1")]})
    for t_us, name, xyxy in samples:
        proposed[t_us, name].append(xyxy)
    for t_us in (t_us for t_us in truth if t_us >= WARM_UP_US):
        cars, backgrounds, rows = proposed[t_us, "cars"], proposed[t_us, "background"], truth[t_us]
        real, unlabelled, vehicles = (
            [row["xyxy"] for row in rows if row["type"] in types]
            for types in (("Car", "Van"), ("DontCare",), ("Car", "Van", "Truck"))
        )
        right = (iou(cars, real) >= 0.5).any(axis=1)
        excused = (intersections(cars, unlabelled) > areas(cars)[:, None] / 2).any(axis=1)
        plain_cars = [row for row in rows if row["type"] == "Car" and int(row["occluded"]) <= 1]
        wanted = [row["xyxy"] for row in plain_cars if not RULES.violation(*sizes(row["xyxy"])[0], int(row["events"]))]
        smaller = np.minimum(areas(backgrounds)[:, None], areas(vehicles))
        count.update({"precision": right.sum(), "of precision": (right | ~excused).sum()})
        count.update({"recall": (iou(wanted, cars) >= 0.5).any(axis=1).sum(), "of recall": len(wanted)})
        touching = (intersections(backgrounds, vehicles) > 0.2 * smaller).any(axis=1)
        count.update({"touching": touching.sum(), "of touching": len(backgrounds)})
    return count


def describe(count):
    parts = []
    for name in ("precision", "recall", "touching"):
        hits, total = int(count[name]), int(count[f"of {name}"])
        low, high = binomtest(hits, total).proportion_ci()
        parts.append(f"{name} {hits / total:.1%} ({hits}/{total}, {low:.1%} to {high:.1%})")
    return ", ".join(parts)


def main():
    import transformers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    paths = parser.parse_args().recordings
    weights = find_weights(DETECTOR)
    pipeline = transformers.pipeline("object-detection", model=str(weights.path))
    load_detector(weights)
    ours(paths[0])  # loads the compiled code
    frames = sum(1 for path in paths for _ in gray_frames(open_events(path)))

    spent = {}
    for name, method in {"ours": ours, "plain": lambda path: plain_script(path, pipeline)}.items():
        start = time.perf_counter()
        results = [method(path) for path in paths]
        spent[name] = (time.perf_counter() - start) / frames
        counts = [
            tally(s, p.with_name(p.name.replace("_td.dat", "_truth.csv"))) for s, p in zip(results, paths, strict=True)
        ]
        print(f"{name}: {spent[name] * 1e3:.1f} ms per 100 ms of recording")
        for title, count in [*zip((path.name for path in paths), counts, strict=True), ("all", sum(counts, Counter()))]:
            print(f"  {title}: {describe(count)}", flush=True)
    print(f"ours is {spent['plain'] / spent['ours']:.1f} times as fast")


if __name__ == "__main__":
    main()
