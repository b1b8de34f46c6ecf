"""A small labelled project made without a detector: bright blocks drift over stripes."""

from dataclasses import replace

import numpy as np

from annotate.project import Project, Recording, Run, Sample, sample_id
from annotate.project.pieces import PIECE_US, StoredFrame
from annotate.project.store import Entry
from annotate.scene import Role, Scene, make_objects
from annotate.settings import Settings
from ncars_tools.events import concatenate, crop, make_events, time_slice

WIDTH, HEIGHT = 304, 240
TRACK_US = 900_000


def car_box(t_us):
    """Each car lasts 0.9 s and moves 10 pixels a frame."""
    track, step = t_us // TRACK_US, t_us % TRACK_US // 100_000
    return (20 + 10 * step, 130, 80 + 10 * step + track % 3 * 6, 170 + track % 2 * 8)


def window_events(t_us, rng):
    x0, y0, x1, y1 = car_box(t_us)
    x = np.r_[rng.integers(0, WIDTH, 22_000), rng.integers(x0, x1, 600)]
    y = np.r_[rng.integers(0, HEIGHT, 22_000), rng.choice([y0, y0 + 1, y1 - 2, y1 - 1], 600)]
    order = rng.permutation(len(x))
    times = np.sort(rng.integers(t_us - 50_000, t_us + 50_000, len(x)))
    return make_events(times, x[order], y[order], y[order] // 4 % 2)  # in stripes, or it would be bare noise


def drawn_frame(t_us):
    image = np.tile(np.linspace(150, 60, HEIGHT, dtype=np.uint8)[:, None], (1, WIDTH))
    x0, y0, x1, y1 = car_box(t_us)
    image[y0:y1, x0:x1] = 235
    return StoredFrame.encode(t_us, image, np.zeros((15, 19), np.uint8))


def add_drawn_recording(project, name, seconds=4, seed=0, every_us=300_000):
    """Add a recording with a car and a background every `every_us`, and return all of its events."""
    rng = np.random.default_rng(seed)
    instants = range(100_000, int(seconds * 1_000_000), 100_000)
    events = concatenate(window_events(t_us, rng) for t_us in instants)
    span = int(events["t"][0]), int(events["t"][-1]) + 1
    detector = {"name": "drawn", "sha256": "0" * 64}
    settings = project.settings.for_recording(name, (WIDTH, HEIGHT))
    run = Run(settings, {"range_us": span}, f"events/{name}", f"frames/{name}", {"kind": "exposures"}, None, detector)
    recording = Recording(name, f"{name}_td.dat", name, WIDTH, HEIGHT, run, *span)
    for number in range(recording.end_us // PIECE_US + 1):
        project.event_pieces(recording).write(number, [time_slice(events, number * PIECE_US, (number + 1) * PIECE_US)])
        project.frame_pieces(recording).write(number, [drawn_frame(t) for t in instants if t // PIECE_US == number])
    for folder in run.folders:
        project.save_checksums(folder)

    def sample(t_us, label, track, xyxy, **hints):
        count = len(crop(time_slice(events, t_us - 50_000, t_us + 50_000), xyxy))
        place = (name, label, recording.group_at(t_us), track, t_us, t_us - 50_000, t_us + 50_000, count, xyxy)
        return Sample(sample_id(name, t_us, xyxy), *place, stale=0.1, hot_share=0.02, **hints)

    samples = []
    for t_us in instants[:: every_us // 100_000]:
        x0, y0, x1, y1 = car_box(t_us)
        samples.append(sample(t_us, "cars", t_us // TRACK_US, (x0, y0, x1, y1), score=0.97, score_spread=0.01))
        samples.append(sample(t_us, "background", None, (x0 + 110, y0, x1 + 110, y1), vehicle_gap=110.0 - x1 + x0))
    project.add_samples(samples)
    project.save_entry(Entry(name, recording.source, name, "", "done", recording))
    project.save_scene(name, Scene(np.array(instants), make_objects(0)))
    add_objects(project, name, [(t, t // TRACK_US, "car", True, 0.97, car_box(t)) for t in instants])
    return events


def add_objects(project, name, rows):
    """Add object boxes, each as its instant, track, word, whether it is sure, score and box."""
    scene, (t_us, tracks, words, sure, scores, boxes) = project.scene(name), zip(*rows, strict=True)
    roles = np.where(sure, Role.SURE, Role.DOUBTFUL)
    added = make_objects(len(t_us), t_us=t_us, track=tracks, name=words, role=roles, score=scores, xyxy=boxes)
    objects = np.concatenate([scene.objects, added])
    project.save_scene(name, Scene(scene.instants, objects[np.lexsort((objects["track"], objects["t_us"]))]))


def change_settings(project, settings):
    """Give every recording other settings, and leave its samples as they are."""
    project.record_settings(settings)
    for entry in project.entries():
        run = replace(entry.recording.run, settings=settings.for_recording(entry.name, (WIDTH, HEIGHT)), id=None)
        project.save_entry(entry._replace(recording=replace(entry.recording, run=run)))


def drawn_project(folder, recordings=("north", "south"), **options):
    project = Project.open_or_create(folder)
    project.record_settings(Settings())
    project.record("detector", {"name": "drawn", "sha256": "0" * 64})
    for seed, name in enumerate(recordings):
        add_drawn_recording(project, name, seed=seed, **options)
    return project
