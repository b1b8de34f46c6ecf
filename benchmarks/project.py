"""`status`, opening the review and a redo without detection, beside those of another version.

    python -m benchmarks.project SCRATCH_FOLDER DATASET RECORDING BOXES --against FOLDER_OF_THAT_VERSION

The first two are timed on the imported dataset, and the redo on the recording, labelled with --dense from its boxes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

NCARS = "from ncars_tools.cli import main; main()"
OPEN_REVIEW = (
    "import sys; from annotate.project import Project; from annotate.review.desk import Desk; "
    "Desk(Project(sys.argv[1])).page('benchmark')"
)


def seconds(code_folder, program, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-P", "-c", program, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(code_folder)}, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("folder", "dataset", "recording", "boxes"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--against", type=Path, required=True)
    given = parser.parse_args()
    times = {}
    for version, code in (("other", given.against), ("this", Path(__file__).parents[1])):
        imported, labelled = (given.folder / version / name for name in ("imported", "labelled"))
        shutil.rmtree(given.folder / version, ignore_errors=True)
        seconds(code, NCARS, "import", given.dataset, "--project", imported)
        seconds(code, NCARS, "label", given.recording, "--boxes", given.boxes, "--dense", "--project", labelled)
        times[version] = {
            "status": min(seconds(code, NCARS, "status", imported) for _ in range(3)),
            "opening the review": min(seconds(code, OPEN_REVIEW, imported) for _ in range(3)),
            "redo": min(seconds(code, NCARS, "label", "--project", labelled, "--redo", "--seed", n) for n in (1, 2)),
        }
    for step, other in times["other"].items():
        print(f"{step}: {times['this'][step]:.2f} s against {other:.2f} s, {times['this'][step] / other:.2f} times")


if __name__ == "__main__":
    main()
