"""The reconstruction's error and speed, beside leaky integration and, given its checkpoint, FireNet.

    python -m benchmarks.reconstruction error [RIG_STEM] [--firenet CHECKPOINT]
    python -m benchmarks.reconstruction speed [--firenet CHECKPOINT]

RIG_STEM names a real two-camera recording: STEM_td.dat, STEM.mp4, and STEM.json with `first_frame_us`, `fps` and
`video_xy_sensor_xy`, a list of pairs of pixels that show the same point.
"""

import argparse
import json
import tempfile
import time
import tracemalloc
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator

from benchmarks.firenet import FireNet
from ncars_tools import open_events
from ncars_tools.events import EventCursor, concatenate, time_slice
from ncars_tools.formats.dat import dat_writer
from ncars_tools.gray.reconstruction import Reconstruction, reconstruct
from ncars_tools.hardware import limit_threads
from ncars_tools.simulation import Pixel, simulate_street
from ncars_tools.simulation.clips import CLIP_WH, random_clip
from ncars_tools.simulation.drive import Drive

LEAKS_US = (100_000, 300_000, 1_000_000)
CLIP_SEEDS = range(2_000_000, 2_000_040)  # neither trained on nor used to choose the design
STREET_PIXELS = {7: {"threshold": 0.15}, 8: {}, 9: {"threshold": 0.6, "noise_hz": 1, "refractory_us": 5000}}


def integrated(events, sensor_wh, t_us, leak_us):
    """Leaky integration, with darker events weighted so that the two polarities balance."""
    darker = events["p"].sum() / max((events["p"] == 0).sum(), 1)
    past = time_slice(events, t_us - 5 * leak_us, t_us)
    weights = np.where(past["p"], 1, -darker) * np.exp((past["t"] - t_us) / leak_us)
    image = np.bincount(past["y"].astype(int) * sensor_wh[0] + past["x"], weights, sensor_wh[0] * sensor_wh[1])
    return image.clip(*np.percentile(image, [0.5, 99.5])).reshape(sensor_wh[::-1])


def errors(image, truth, seen):
    """Root mean square error in gray levels, and SSIM. Events tell neither brightness nor contrast, so the picture is
    first given the mean and the deviation of the truth."""
    image = (image - image[seen].mean()) / max(image[seen].std(), 1e-9) * truth[seen].std() + truth[seen].mean()
    a, b, aa, bb, ab = (cv2.GaussianBlur(x, (11, 11), 1.5) for x in (image, truth, image**2, truth**2, image * truth))
    ssim = (2 * a * b + 6.5) * (2 * (ab - a * b) + 58.5) / ((a**2 + b**2 + 6.5) * (aa - a**2 + bb - b**2 + 58.5))
    return np.sqrt(((image - truth)[seen] ** 2).mean()), ssim[seen].mean()


def compare(title, cases, firenet):
    """Print mean errors over (events, sensor_wh, t_us, truth) cases. Integration gets the leak that suits it best."""
    methods = [reconstruct, *(partial(integrated, leak_us=us) for us in LEAKS_US), *([firenet] if firenet else [])]
    rows = [
        [errors(method(*case).astype(float), np.nan_to_num(truth), np.isfinite(truth)) for method in methods]
        for *case, truth in cases
    ]
    ours, *others = np.mean(rows, axis=0)
    leaky = np.min(others[: len(LEAKS_US)], axis=0)[0], np.max(others[: len(LEAKS_US)], axis=0)[1]
    figures = " | ".join(f"{rms:.1f}, {ssim:.2f}" for rms, ssim in (ours, leaky, *others[len(LEAKS_US) :]))
    print(f"| {title} | {len(rows)} | {figures} |", flush=True)


def clips():
    for clip in filter(lambda clip: clip.binning == 1, map(random_clip, CLIP_SEEDS)):
        for t_us, light in islice(zip(clip.times_us, clip.truth.astype(float), strict=True), 2, None, 3):
            if light.std() > 0.05:
                stray = clip.pixel.stray_light
                yield clip.events, CLIP_WH, t_us, np.exp(light / 2.2) * (255 + stray) - stray


def streets(folder):
    for seed, settings in STREET_PIXELS.items():
        recording = open_events(simulate_street(folder / "street", 2, seed, Pixel.realistic(**settings)))
        events = recording.read()
        for t_us in range(100_000, 2_000_000, 400_000):
            yield events, recording.sensor_wh, t_us, Drive(seed).image(t_us).astype(float)


def lone_samples(cases):
    for events, sensor_wh, t_us, truth in cases:
        yield time_slice(events, t_us - 50_000, t_us + 50_000), sensor_wh, t_us, truth


def real_frames(stem):
    rig, recording = json.loads(Path(f"{stem}.json").read_text()), open_events(f"{stem}_td.dat")
    events, (width, height), pairs = recording.read(), recording.sensor_wh, np.array(rig["video_xy_sensor_xy"])
    in_video = LinearNDInterpolator(pairs[:, 2:], pairs[:, :2], -1)(*np.meshgrid(np.arange(width), np.arange(height)))
    video = cv2.VideoCapture(f"{stem}.mp4")
    for number in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT))):
        frame, t_us = video.read()[1], round(rig["first_frame_us"] + number * 1e6 / rig["fps"])
        if number % 8 == 0 and events["t"][0] < t_us < events["t"][-1]:
            truth = cv2.remap(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), np.float32(in_video), None, cv2.INTER_LINEAR)
            yield events, (width, height), t_us, np.where(in_video[..., 0] < 0, np.nan, truth)


def busy_recording(path, sensor_wh, events_a_second, seconds):
    """A tenth of a second of a simulated street at that size, thinned or thickened to the rate, and repeated."""
    street = Drive(1)
    frames = ((t_us, cv2.resize(street.image(t_us), sensor_wh)) for t_us in range(0, 100_001, 5000))
    events = concatenate(Pixel.realistic(threshold=0.15).events(frames))
    events = events[np.linspace(0, len(events) - 1, events_a_second // 10).astype(int)]
    with dat_writer(path, sensor_wh) as write:
        for _ in range(seconds * 10):
            write(events)
            events["t"] += 100_000
    return open_events(path)


def window_seconds(firenet, recording):
    """FireNet's processor time on one thread for one window of events. A frame of 100 ms takes it three."""
    events, seconds = concatenate(EventCursor(recording.events()).until(33_000)), []
    for _ in range(2):
        with limit_threads(1):
            start = time.process_time()
            firenet(events, recording.sensor_wh, 33_000, windows=1)
            seconds.append(time.process_time() - start)
    return min(seconds)


def speed(folder, firenet):
    print("| sensor | events a second | seconds | ms a frame | processor ms | FireNet's, a window | arrays, MB |")
    for sensor_wh, rate, seconds in (((346, 260), 10**6, 20), ((1280, 720), 2 * 10**7, 3), ((1280, 720), 2 * 10**7, 6)):
        source = Reconstruction(busy_recording(folder / "busy.dat", sensor_wh, rate, seconds))
        list(source.frames(end_us=200_000))  # loads the network and the compiled loops
        tracemalloc.start()
        wall, processor = time.perf_counter(), time.process_time()
        count = sum(1 for _ in source.frames())
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        theirs = f"{window_seconds(firenet, source.recording) * 1000:.0f}" if firenet else ""
        figures = f"{wall / count * 1000:.1f} | {processor / count * 1000:.1f} | {theirs} | {peak / 1e6:.0f}"
        print(f"| {sensor_wh[0]} x {sensor_wh[1]} | {rate:,} | {seconds} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["error", "speed"])
    parser.add_argument("rig", nargs="?")
    parser.add_argument("--firenet", type=FireNet)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "speed":
            return speed(Path(folder), arguments.firenet)
        print("| scenes | pictures | ours | leaky integration | FireNet |")
        compare("simulated clips", clips(), arguments.firenet)
        compare("simulated streets", cases := list(streets(Path(folder))), arguments.firenet)
        compare("the same, from 100 ms", lone_samples(cases), arguments.firenet)
        if arguments.rig:
            compare(Path(arguments.rig).name, real_frames(arguments.rig), arguments.firenet)


if __name__ == "__main__":
    main()
