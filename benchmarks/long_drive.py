"""Everything but the detector, on simulated drives of 1 and 10 minutes, and a sparse one past the clock's wrap.

    python -m benchmarks.long_drive SCRATCH_FOLDER        (needs 9 GB there)

A two-minute drive is labelled with DETR once. Longer drives repeat it, and the detector's answers are replayed.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from annotate.labelling import label, run
from annotate.labelling.tracking import detecting
from annotate.project import Project
from ncars_tools import open_events
from ncars_tools.formats.dat import dat_writer
from ncars_tools.simulation import simulate_street

DETECTOR = "facebook/detr-resnet-50"
BASE_US = 120_000_000


def write_repeats(source, stem, starts_us, length_us):
    for suffix, read in (("td", source.events), ("aps", source.crossings)):
        with dat_writer(Path(f"{stem}_{suffix}.dat"), source.sensor_wh) as write:
            for start_us in starts_us:
                for chunk in read():
                    chunk = chunk[chunk["t"] < length_us]
                    if not len(chunk):
                        break
                    chunk["t"] += start_us
                    write(chunk)
    return Path(f"{stem}_td.dat")


def label_with_replay(folder, recording):
    """Runs in a process of its own, so that the peak memory is this run's."""
    base = Project(folder / "base")
    drive = base.recordings()[0]
    answers = {}
    for number in base.frame_pieces(drive).numbers():
        answers |= detecting.saved_detections(base, drive, number)

    def replay(weights, tuning, sure_score, piece):
        number, frames = piece
        found = {each.t_us: answers[each.t_us % BASE_US].copy() for each in frames if each.t_us % BASE_US in answers}
        for t_us, objects in found.items():
            objects["t_us"] = t_us
        return number, found

    shutil.rmtree(folder / "long", ignore_errors=True)
    with patch.object(detecting, "_detect_piece", replay), patch.object(run, "check_detector"):
        start = time.perf_counter()
        project = label([recording], folder / "long", detector=DETECTOR)
        seconds = time.perf_counter() - start
    samples = project.samples()
    size = sum(path.stat().st_size for path in project.folder.rglob("*"))
    result = {
        "seconds": round(seconds, 1),
        "times_real_time": round(project.recordings()[0].end_us / 1e6 / seconds, 1),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "share_of_recording": round(size / sum(path.stat().st_size for path in open_events(recording).files), 3),
        "samples": len(samples),
        "last_sample_minutes": round(samples[-1].box_us / 6e7, 1),
    }
    print(json.dumps(result))


def leak(project):
    """How well trivial statistics predict the label, with the groups taking turns as the test part."""
    from features.checks import find_shortcuts, trivial_statistics

    samples = project.samples()
    rows = ({"width": str(sample.size_wh[0]), "height": str(sample.size_wh[1])} for sample in samples)
    statistics = trivial_statistics(map(project.sample_events, samples), rows)
    labels = np.array([sample.label == "cars" for sample in samples], int)
    found = find_shortcuts(statistics, labels, np.zeros(len(labels), bool), [sample.group for sample in samples])
    return f"{labels.sum()} cars, {len(labels) - labels.sum()} backgrounds. {found.sentence() if found else ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--whole", action="store_true", help="also 80 full minutes, which need 55 GB more")
    parser.add_argument("--replay", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder
    if arguments.replay:
        return label_with_replay(folder, arguments.replay)

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "base_td.dat").exists():
        simulate_street(folder / "base", BASE_US / 1e6, seed=11)
    print(leak(label([folder / "base_td.dat"], folder / "base", detector=DETECTOR)))
    source = open_events(folder / "base_td.dat")
    print(f"{sum(map(len, source.events())) / BASE_US:.2f} million change events a second")
    drives = {
        "1_minute": ([0], BASE_US // 2),
        "10_minutes": (range(0, 5 * BASE_US, BASE_US), BASE_US),
        "80_minutes_sparse": (range(0, 41 * BASE_US, 2 * BASE_US), 2_000_000),
    }
    if arguments.whole:
        drives["80_minutes"] = (range(0, 40 * BASE_US, BASE_US), BASE_US)
    for name, repeats in drives.items():
        path = folder / f"{name}_td.dat"
        if not path.exists():
            write_repeats(source, folder / name, *repeats)
        print(name, end=" ", flush=True)
        subprocess.run([sys.executable, "-m", "benchmarks.long_drive", folder, "--replay", path], check=True)


if __name__ == "__main__":
    main()
