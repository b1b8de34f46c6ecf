"""How well and how fast `ncars align` aligns a second camera.

    python benchmarks/second_camera.py random FOLDER [--count 50]    simulated rigs, and mismatched pairs of them
    python benchmarks/second_camera.py long FOLDER [--minutes 20]    a long simulated drive with a 1080p video
    python benchmarks/second_camera.py clip RECORDING VIDEO          the time that the command takes

What is simulated is kept in FOLDER, and used again by the next run.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ncars_tools import align, read_rig
from ncars_tools.errors import AlignmentError
from ncars_tools.gray.camera.footage import Footage
from ncars_tools.simulation.drive import Drive
from ncars_tools.simulation.pixel import Pixel
from ncars_tools.simulation.rig import SecondCamera, write_video
from ncars_tools.streams.sensor import ATIS_WH

CLOCK_LIMIT_MS, MEDIAN_LIMIT_PX, P95_LIMIT_PX = 10, 0.7, 1.5
NEAREST_M = 4
LEAD_US = 5_000_000


def simulate(stem, camera, seconds, seed, step_us=10_000, lead_us=LEAD_US):
    """As `simulate_rig`, but in coarser steps, with no boxes, and from `lead_us` down the street."""
    if not Path(f"{stem}.mp4").exists():
        drive = Drive(seed)
        frames = ((t_us, drive.image(t_us)) for t_us in range(lead_us, lead_us + round(seconds * 1e6), step_us))
        Pixel.realistic(seed=seed).record(frames, ATIS_WH, stem)
        write_video(Path(f"{stem}.mp4"), camera.film(seconds + (lead_us - camera.first_frame_us) / 1e6, seed))
    return f"{stem}_td.dat", f"{stem}.mp4"


def errors(rig, camera, video):
    """The clock's error at each end in ms, and each point's distance from where it lies at any depth beyond 4 m."""
    ends_us = Footage([Path(video)]).times_us[[0, -1]]
    found_us = [rig.stretches[end].events_us(ends_us[end]) for end in (0, -1)]
    video_xy, far = camera.geometry(np.inf).shared_points
    line, miss = camera.geometry(NEAREST_M).to_sensor(video_xy) - far, rig.to_sensor(video_xy) - far
    along = np.clip((miss * line).sum(axis=1) / np.maximum((line * line).sum(axis=1), 1e-9), 0, 1)
    return (found_us - camera.truth().stretches[0].events_us(ends_us)) / 1e3, np.hypot(
        *(miss - along[:, None] * line).T
    )


def random_rigs(folder, count, first):
    warnings = []
    logging.getLogger("ncars_tools").addHandler(type("Keep", (logging.Handler,), {"emit": warnings.append})())
    pairs, tally, worst = [], {"within the limits": 0, "said so": 0, "wrong in silence": 0}, []
    for seed in range(first, first + count):
        camera = SecondCamera.random(seed)
        camera = replace(camera, first_frame_us=camera.first_frame_us + LEAD_US)
        pairs.append(simulate(folder / f"rig{seed}", camera, 4, seed))
        warnings.clear()
        try:
            rig = align(*pairs[-1])
        except AlignmentError as error:
            tally["said so"] += 1
            print(seed, "refused:", error)
            continue
        clock_ms, pixels = errors(rig, camera, pairs[-1][1])
        worst.append(figures := (np.abs(clock_ms).max(), *np.percentile(pixels, [50, 95])))
        is_right = np.less_equal(figures, (CLOCK_LIMIT_MS, MEDIAN_LIMIT_PX, P95_LIMIT_PX)).all()
        doubts = any("may be off" in record.getMessage() for record in warnings)
        tally["within the limits" if is_right else "said so" if doubts else "wrong in silence"] += 1
        print(f"{seed}: {clock_ms[0]:+.1f} ms, {figures[1]:.2f} and {figures[2]:.2f} px, match {rig.match}", flush=True)
    print(tally, "\nms, median px, 95th px: median", np.median(worst, 0).round(2), "worst", np.max(worst, 0).round(2))
    return pairs


def mismatches(pairs):
    accepted = 0
    for (recording, _), (_, video) in zip(pairs, pairs[1:] + pairs[:1], strict=True):
        try:
            print("accepted:", recording, video, align(recording, video).match)
            accepted += 1
        except AlignmentError:
            pass
    print(f"{accepted} of {len(pairs)} mismatched pairs were accepted")


def timed(recording, video):
    """Run the command in a process of its own, and print its times and its peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        code = "from ncars_tools.cli import main; main()"
        process = subprocess.Popen([sys.executable, "-c", code, "align", recording, video, f"{folder}/rig.toml"])
        _, _, usage = os.wait4(process.pid, 0)
        seconds, processor = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        print(f"{seconds:.1f} s, {processor:.1f} s of processor time, {usage.ru_maxrss / 1e6:.2f} GB")
        return read_rig(f"{folder}/rig.toml")


def long_drive(folder, minutes, height, fps):
    camera = SecondCamera((height * 16 // 9, height), 1.3, fps=fps, first_frame_us=0, drift_ppm=100)
    lead_us = round(minutes * 6e6)  # the video starts a tenth of the drive earlier
    recording, video = simulate(folder / f"long_{minutes:g}_{height}_{fps}", camera, 60 * minutes, 0, 20_000, lead_us)
    rig = timed(recording, video)
    clock_ms, pixels = errors(rig, camera, video)
    print(f"clock at the ends: {clock_ms.round(1)} ms; pixels: {np.percentile(pixels, [50, 95]).round(2)}")
    print(f"{len(rig.stretches)} stretches, drift {rig.drift_ppm} ppm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["random", "long", "clip"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=25, help="The seeds below 25 were used in development.")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--fps", type=int, default=25)
    arguments = parser.parse_args()
    if arguments.what == "random":
        mismatches(random_rigs(arguments.paths[0], arguments.count, arguments.first_seed))
    elif arguments.what == "long":
        long_drive(arguments.paths[0], arguments.minutes, arguments.height, arguments.fps)
    else:
        timed(*arguments.paths)
