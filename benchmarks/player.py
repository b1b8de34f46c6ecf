"""The player on an 80-minute project, in Chromium: frames a second, and the time of a jump and of an edit.

    python -m benchmarks.player PROJECT

The first 6 s of PROJECT's first recording are repeated, with their objects and samples, and a quarter of the objects
are accepted. Frames are written only where the benchmark goes. Beside each time stands the server's processor time.
"""

import os
import shutil
import sys
import time
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from annotate import Project
from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import ObjectVerdict, Shown
from annotate.project.pieces import PIECE_US
from annotate.review.desk import Desk
from annotate.review.server.app import create_server
from annotate.review.server.link import listen
from annotate.scene import Scene
from tests.review.driving import LAPTOP, chromium, press, settle

PIECES, REPEATS = 3, 800
LOOP_US = PIECES * PIECE_US
PLACES_US = [number * LOOP_US + 3_000_000 for number in (403, 97, 711, 255, 560, 23, 640, 331)]
PLAY_S = 5

TIMED = """async ([module, name, values]) => {
    const [called, start] = [await import(module), performance.now()];
    await called[name](...values);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""
PLACE = "import('./state.js').then(({ state }) => [state.place, performance.now()])"


def lengthen(project):
    recording = project.recordings()[0]
    name, scene, events, frames = (
        recording.name,
        project.scene(recording.name),
        project.event_pieces(recording),
        project.frame_pieces(recording),
    )
    files, originals = sorted(events.folder.checksums), [frames.frames(number) for number in range(PIECES)]
    for number in range(PIECES, PIECES * REPEATS):
        file, source, shift_us = f"{number:06d}.h5", files[number % PIECES], number // PIECES * LOOP_US
        (events.folder.path / file).unlink(missing_ok=True)
        os.link(events.folder.path / source, events.folder.path / file)
        events.folder.checksums[file] = events.folder.checksums[source]
        if any(-4 <= number - t_us // PIECE_US <= (10 if t_us == PLACES_US[0] else 4) for t_us in PLACES_US):
            frames.write(
                number,
                [
                    replace(e, t_us=e.t_us + shift_us, taken_us=e.taken_us + shift_us)
                    for e in originals[number % PIECES]
                ],
            )
    for folder in (recording.run.events_folder, recording.run.frames_folder):
        project.save_checksums(folder)

    first, tracks = scene.between(0, LOOP_US - 1), int(scene.objects["track"].max()) + 1
    objects, loops = np.tile(first, REPEATS), np.repeat(range(REPEATS), len(first))
    objects["t_us"] += loops * LOOP_US
    objects["track"] += loops * tracks * (objects["track"] >= 0)
    instants = np.add.outer(np.arange(REPEATS) * LOOP_US, scene.instants[scene.instants < LOOP_US]).ravel()
    project.save_scene(name, Scene(instants, objects))
    samples = [each for each in project.samples(recording=name) if each.box_us < LOOP_US]
    project.add_samples(
        replace(
            each,
            sample_id=f"{each.sample_id}-{loop}",
            track=None if each.track is None else each.track + loop * tracks,
            **{key: getattr(each, key) + loop * LOOP_US for key in ("box_us", "start_us", "end_us")},
        )
        for loop in range(1, REPEATS)
        for each in samples
    )
    longer = replace(recording, end_us=REPEATS * LOOP_US, run=replace(recording.run, id=None))
    project.save_entry(next(each for each in project.entries() if each.name == name)._replace(recording=longer))
    editor = ObjectEditor(project)
    judged = [each for each in editor.scene(name).objects_between(0, REPEATS * LOOP_US // 4) if not each.doubtful]
    editor.judge("earlier", [ObjectVerdict(Shown(name, each.number)) for each in judged])
    print(f"{len(objects):,} boxes, {len(samples) * REPEATS:,} samples, {len(judged):,} objects accepted")
    return name


def measure(page, server):
    times = {}

    def timed(title, module, function, *values):
        before = sum(server.cpu_times()[:2])
        elapsed_ms = page.evaluate(TIMED, [f"./{module}.js", function, values])
        times.setdefault(title, []).append((elapsed_ms, 1e3 * (sum(server.cpu_times()[:2]) - before)))

    def go_to(t_us, title):
        place = page.evaluate("t => import('./state.js').then(m => m.nearest(m.state.recording.instants, t))", t_us)
        timed(title, "playing", "show", place)

    for t_us in PLACES_US:
        go_to(t_us, "jump")
        box = page.evaluate(
            """import('./state.js').then(m => m.boxesNow().filter(each => each.sure && !m.isFaint(each.object))
                .map(({ object, xyxy }) => ({ number: object.number, xyxy }))
                .sort((a, b) => b.xyxy[3] - a.xyxy[3])[1])"""
        )
        page.evaluate("number => import('./state.js').then(m => m.select(number))", box["number"])
        press(page, "b", "ArrowLeft", "Shift+ArrowDown")
        timed("correct a box", "editing", "confirm")
        timed("undo", "editing", "step", "undo")
        timed("delete", "editing", "onSelected", "verdict", {"reason": "not an object"})
        page.evaluate("xyxy => import('./stage.js').then(m => m.setDraft(xyxy, true))", box["xyxy"])
        timed("draw and follow", "editing", "confirm")
        assert "Saved: drawn" in page.text_content("#saved")
    for title, pairs in times.items():
        (median, processor), most = np.median(pairs, axis=0), max(pairs)[0]
        print(f"{title:<16} median {median:4.0f} ms, at most {most:4.0f} ms; server {processor:4.0f} ms")

    go_to(PLACES_US[0], "back")
    page.select_option("#speed", "3")
    before, start = sum(server.cpu_times()[:2]), page.evaluate(PLACE)
    page.keyboard.press("Space")
    time.sleep(PLAY_S)
    shown, elapsed_ms = np.subtract(page.evaluate(PLACE), start)
    each_ms = 1e3 * (sum(server.cpu_times()[:2]) - before) / shown
    print(f"playing at 3 x   {1e3 * shown / elapsed_ms:.1f} frames a second; server {each_ms:.1f} ms a frame")


def serve(folder, listener):
    """As `ncars review` does, but without the classifier that orders the grid, which has a process of its own."""
    create_server(Desk(Project(folder)), "token").run([listener])


def main(folder):
    with TemporaryDirectory() as scratch:
        project = Project(shutil.copytree(folder, Path(scratch, "project")))
        name, listener = lengthen(project), listen("127.0.0.1", 0)
        process = get_context("spawn").Process(target=serve, args=(project.folder, listener), daemon=True)
        process.start()
        with chromium() as browser:
            page, server = browser.new_page(viewport=LAPTOP), psutil.Process(process.pid)
            page.set_default_timeout(300_000)
            page.add_init_script("localStorage.setItem('reviewer', 'timer')")
            page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/token/player/?recording={name}")
            settle(page)
            while server.cpu_percent(2) > 1:  # it is getting ready for the first edit
                pass
            measure(page, server)
        process.terminate()
        process.join()


if __name__ == "__main__":
    main(sys.argv[1])
