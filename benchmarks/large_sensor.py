"""Label a simulated 1280 x 720 recording of 20 million events a second from its boxes, then review and export it.

    python -m benchmarks.large_sensor SCRATCH_FOLDER [--seconds 10 60]

Each second of the recording takes 160 MB of disk, and about 60 MB more in the project.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from annotate import Project
from annotate.review.desk import Desk
from annotate.review.server.clips import sample_pictures
from ncars_tools.events import make_events
from ncars_tools.formats.dat import dat_writer

SENSOR_WH = (1280, 720)
STEP_US = 50_000
EVENTS_A_STEP = 1_000_000
STEPS = 40  # after which the scene begins again
CAR_WH = (240, 150)
NCARS = [sys.executable, "-c", "from ncars_tools.cli import main; main()"]


def car_corners(step):
    return [(60 + 420 * place + 3 * (step % STEPS), 330 + 20 * place) for place in range(2)]


def write_recording(path, seconds):
    """Edges that drift through the whole picture, and two cars whose own edges move with their boxes."""
    rng = np.random.default_rng(0)
    street, car = (np.clip(rng.random((n, 2)) * wh, 0, None) for n, wh in ((3000, SENSOR_WH), (60, CAR_WH)))
    steps = []
    for step in range(STEPS):
        corners = np.vstack([np.add(street, (5 * step, 0)) % SENSOR_WH, *(car + at for at in car_corners(step))])
        edge = rng.integers(len(corners), size=EVENTS_A_STEP)
        xy = corners[edge] + rng.random((EVENTS_A_STEP, 2)) * (4, 16)
        x, y = np.minimum(xy, np.subtract(SENSOR_WH, 1)).astype(int).T
        steps.append(make_events(np.sort(rng.integers(STEP_US, size=EVENTS_A_STEP)), x, y, edge % 2))
    rows = ["t_us,x0,y0,x1,y1,track,name"]
    with dat_writer(path, SENSOR_WH) as write:
        for step in range(seconds * 1_000_000 // STEP_US):
            events = steps[step % STEPS].copy()
            events["t"] += step * STEP_US
            write(events)
            for place, (x, y) in enumerate(car_corners(step) if step % 2 else ()):
                track = 2 * (step // STEPS) + place
                rows.append(f"{step * STEP_US},{x},{y},{x + CAR_WH[0]},{y + CAR_WH[1]},{track},car")
    path.with_suffix(".csv").write_text("\n".join(rows))


def timed(title, seconds, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen([*NCARS, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    wall = time.perf_counter() - start
    print(
        f"{seconds} s, {title}: {wall:.1f} s ({seconds / wall:.1f} times real time), "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of processor time, {usage.ru_maxrss // 1024} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, nargs="+", default=[10, 60])
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        return write_recording(arguments.write, arguments.seconds[0])
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    for seconds in arguments.seconds:
        path, project = folder / f"large_{seconds}_td.dat", folder / f"project_{seconds}"
        if not path.exists():  # in a process of its own, whose memory the commands then do not inherit
            writer = [sys.executable, "-m", "benchmarks.large_sensor", folder, "--write", path]
            subprocess.run([*writer, "--seconds", str(seconds)], check=True)
        for old in (project, folder / "ncars", folder / "gen1"):
            shutil.rmtree(old, ignore_errors=True)
        timed("label", seconds, "label", path, "--boxes", path.with_suffix(".csv"), "--project", project)
        for format in ("ncars", "gen1"):
            timed(format, seconds, "export", project, folder / format, "--format", format, "--include-unreviewed")
        desk, start = Desk(Project(project)), time.perf_counter()
        shown = desk.page("benchmark").sample_ids
        for sample_id in shown:
            sample_pictures(desk.project, desk.project.revision, desk.outcome(sample_id).sample)
        print(f"{seconds} s, the pictures of a page of {len(shown)}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
