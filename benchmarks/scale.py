"""Processor time and peak memory on N-CARS, and on a dataset several times its size at full event counts.

    python -m benchmarks.scale SCRATCH_FOLDER NCARS_FOLDER [--times 10]        (ten times needs 25 GB there)

Each copy of a sample lacks another one of its events, so that no stored feature serves twice.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from ncars_tools import Dataset
from ncars_tools.formats.dat import encode_dat

COMMANDS = ["evaluate --method hats-tuned", "check", "evaluate --method cnn --epochs 1"]


def write_copies(source, folder, times):
    """A sample's copies have consecutive numbers, so that they fall into one group as real near-copies do."""
    dataset = Dataset(source, split=None)
    for index, (events, row) in enumerate(zip(dataset.stream("Copying"), dataset.rows, strict=True)):
        (place := folder / f"n-cars_{row['split']}" / row["label"]).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            (place / f"obj_{index * times + copy:07d}_td.dat").write_bytes(encode_dat(np.delete(events, copy + 1)))


def measure(command, dataset, cache, jobs):
    """Processor seconds and peak gigabytes of a command that finds no stored features."""
    shutil.rmtree(cache, ignore_errors=True)
    words = [sys.executable, "-c", "from ncars_tools.cli import main; main()", *command.split(), dataset]
    settings = os.environ | {"NCARS_CACHE": str(cache)}
    process = subprocess.Popen([*words, "--jobs", str(jobs)], env=settings, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ncars {command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ncars", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--command", action="append", help=f"by default {COMMANDS}")
    arguments = parser.parse_args()
    large, cache = arguments.folder / f"times_{arguments.times}", arguments.folder / "cache"
    if not large.exists():
        write_copies(arguments.ncars, large, arguments.times)
    for command in arguments.command or COMMANDS:
        (seconds, gb), (large_seconds, large_gb) = (
            measure(command, dataset, cache, arguments.jobs) for dataset in (arguments.ncars, large)
        )
        print(
            f"{command}: {seconds:.0f} s and {gb:.2f} GB; at {arguments.times} times the size {large_seconds:.0f} s "
            f"({large_seconds / seconds:.1f} times) and {large_gb:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
