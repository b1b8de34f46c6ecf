"""Every command and the Python call behind it, on tiny and on large inputs, cold and warm.

    python -m benchmarks.commands SCRATCH_FOLDER NCARS_FOLDER        (needs 5 GB there)

Cold is a new process with nothing compiled. Warm is a new process after that, which must compile nothing. Python is the
same work inside a process that has done it before. Labelling takes the true boxes, so no detector is timed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import cv2
from click.testing import CliRunner

from ncars_tools.cli import main as ncars
from ncars_tools.simulation import simulate_street, street_picture

SECONDS = {"tiny": 2, "large": 60}
COMMANDS = [
    "--help",
    "info a_td.dat",
    "render a_td.dat out/a.png",
    "render a_td.dat out/a.mp4",
    "simulate video.mp4 out/video",
    "label a_td.dat b_td.dat --boxes a_boxes.csv --boxes b_boxes.csv --dense --project out/project",
    "status out/project",
    "export out/project out/dataset --include-unreviewed",
    "export out/project out/yolo --include-unreviewed --format yolo",
    "info out/dataset/n-cars_train/cars/{sample}",
    "import {dataset} --project out/imported",
    "convert {dataset} out/dataset.h5 --format hdf5",
    "check {dataset}",
    "evaluate {dataset} --save out/hats.model",
    "evaluate {dataset} --report out/report.html",
    "predict out/hats.model {dataset}",
]


def make_inputs(seconds):
    for seed, name in enumerate("ab", 1):
        if not Path(f"{name}_boxes.csv").exists():
            simulate_street(name, seconds, seed)
    video, picture = cv2.VideoWriter("video.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 25, (240, 240)), street_picture()
    for frame in range(25 * seconds):
        left = abs(frame % 128 - 64)
        video.write(cv2.cvtColor(picture[:, left : left + 240], cv2.COLOR_GRAY2BGR))
    video.release()


def in_a_new_process(cache):
    def run(arguments):
        command, settings = [Path(sys.executable).with_name("ncars"), *arguments], {"NUMBA_CACHE_DIR": str(cache)}
        subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)

    return run


def in_this_process(arguments):
    result = CliRunner().invoke(ncars, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def time_all(run, dataset, before_each=lambda: None):
    shutil.rmtree("out", ignore_errors=True)
    spent = []
    for command in COMMANDS:
        sample = next(Path("out/dataset/n-cars_train/cars").glob("*"), Path()).name
        before_each()
        start = time.perf_counter()
        run([word.format(dataset=dataset, sample=sample) for word in command.split()])
        spent.append(time.perf_counter() - start)
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ncars", type=Path)
    folder, ncars_folder = (path.absolute() for path in vars(parser.parse_args()).values())
    cache, empty = folder / "compiled", folder / "empty"
    columns = {}
    for size, dataset in {"tiny": "out/dataset", "large": ncars_folder}.items():
        (folder / size).mkdir(parents=True, exist_ok=True)
        with chdir(folder / size):
            make_inputs(SECONDS[size])
            if size == "tiny":
                columns["cold"] = time_all(in_a_new_process(empty), dataset, lambda: shutil.rmtree(empty, True))
                time_all(in_this_process, dataset)
                columns["Python"] = time_all(in_this_process, dataset)
            time_all(in_a_new_process(cache), dataset)
            compiled = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
            columns[f"{size}, warm"] = time_all(in_a_new_process(cache), dataset)
            again = [path.name for path in cache.rglob("*.nb?") if compiled.get(path) != path.stat().st_mtime_ns]
            print(f"{size}: of {len(compiled)} compiled files, written again: {again or 'none'}", flush=True)
    print("".join(f"{name:>13}" for name in columns))
    for command, *seconds in zip(COMMANDS, *columns.values(), strict=True):
        print("".join(f"{each:13.2f}" for each in seconds), f" ncars {command}")


if __name__ == "__main__":
    main()
