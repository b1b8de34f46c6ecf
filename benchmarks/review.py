"""How long the review page takes to answer, in Chromium: `python -m benchmarks.review DATASET_OR_PROJECT`.

It works on a copy. Times run on the page's own clock from the key press: to the server's word that the decision is on
disk (confirmed), and to the end of the first frame drawn with the result (shown).
"""

import argparse
import os
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from annotate.importing import import_dataset
from annotate.project.store import DATABASE_NAME
from tests.review.driving import chromium, press, running_review, settle, sign_in

TILES = 48
AUDITED = 24

FIRST_LOAD = """new MutationObserver((_, observer) => {
    if (!document.querySelector("#grid .tile")) return;
    observer.disconnect();
    const stop = () => (window.loaded = performance.now());
    requestAnimationFrame(() => scheduler.postTask(stop, { priority: "user-blocking" }));
}).observe(document, { childList: true, subtree: true })"""

STOPWATCH = """() => {
    let pressed, confirmed, report;
    addEventListener("keydown", (event) => ([pressed, confirmed] = [event.timeStamp, NaN]), true);
    const watch = (id, act) => new MutationObserver(act).observe(document.getElementById(id), { childList: true });
    watch("saved", ([{ target }]) => target.dataset.state === "saved" && (confirmed = performance.now() - pressed));
    window.arm = (id) => {
        window.lap = new Promise((resolve, reject) => {
            report = resolve;
            setTimeout(reject, 10_000, new Error(`#${id} was not redrawn`));
        });
        watch(id, (_, observer) => {
            observer.disconnect();
            const stop = () => report([confirmed, performance.now() - pressed]);
            requestAnimationFrame(() => scheduler.postTask(stop, { priority: "user-blocking" }));
        });
    };
}"""


class Timed:
    """A page, and the laps taken on it by the name of the action."""

    def __init__(self, page, pause_s):
        self.page, self.pause_s, self.laps = page, pause_s, defaultdict(list)
        page.evaluate(STOPWATCH)

    def lap(self, action, key, changes="grid", hurried=False):
        """Press a key, and time it until the element with the id `changes` has been redrawn."""
        self.page.evaluate("id => arm(id)", changes)
        time.sleep(0 if hurried else self.pause_s)
        self.page.keyboard.press(key)
        self.laps[action].append(self.page.evaluate("() => window.lap"))
        settle(self.page)

    def load(self):
        self.page.add_init_script(FIRST_LOAD)
        for _ in range(5):
            self.page.reload()
            self.laps["load the page"].append((np.nan, self.page.wait_for_function("() => window.loaded").json_value()))
        self.page.evaluate(STOPWATCH)

    def waiting(self):
        return int(self.page.inner_text("[data-view=queue] span").replace(",", ""))

    def accept(self, action, hurried=False):
        if self.waiting() < 2 * TILES:  # a small project must not run out
            press(self.page, *"zz")
        self.lap(action, "Enter", hurried=hurried)

    def show(self):
        print(f"{'ms: median, 95th percentile, most':44}{'n':>5}   {'confirmed':>20}   {'shown':>20}")
        for action, laps in self.laps.items():
            cells = (
                "" if np.isnan(each).all() else "{:6.1f} {:6.1f} {:6.1f}".format(*np.percentile(each, (50, 95, 100)))
                for each in np.array(laps, float).T
            )
            print(f"{action:44}{len(laps):5}   " + "   ".join(f"{cell:20}" for cell in cells))


def time_grid(timed, pages):
    for _ in range(pages):
        timed.accept("accept, while it learns from the decisions")
    for _ in range(pages // 3):
        timed.accept("accept at once, with no time to prefetch", hurried=True)
    for action, key in (("undo", "z"), ("redo", "y"), ("change the view", "v"), ("change the view", "Shift+v")) * 5:
        timed.lap(action, key)
    for key in "xx" * 5:
        timed.lap("mark a tile", key, "accept")
    press(timed.page, "f")
    for key in ("ArrowDown", "ArrowUp") * 5:
        timed.lap("filter", key)
    press(timed.page, "Escape")


def time_detail(timed):
    page = timed.page
    for _ in range(10):
        timed.lap("open in detail", "d", "scene")
        if page.is_visible("#scrubber"):
            key = "ArrowRight" if int(page.input_value("#instant")) < 2_000_000 else "ArrowLeft"
            timed.lap("scrub by a frame", key, "scene")
            press(page, "Home")
            timed.lap("crop again", "b", "crop-note")
            if page.is_enabled("[data-do=confirm]"):
                timed.lap("save a box", "Enter", "scene")
            else:
                press(page, "Escape")
        timed.lap("decide in detail", "x", "scene")
        press(page, "Escape", "ArrowRight")


def time_audit(timed):
    page = timed.page
    for _ in range(3):
        timed.lap("open the audit's dialog", "a", "audit-offer")
        page.fill("#audit-size", str(AUDITED))
        timed.lap("start an audit", "Enter")
        press(page, "Shift+Digit0")
        timed.lap("finish an audit", "Enter", "audit-offer")
        page.focus("#audit-rest")
        timed.lap("accept the rest", "Enter")
        timed.lap("undo that", "z")


def sync_ms(folder):
    """The floor under a confirmed decision: one small write, synced."""
    with (folder / "probe").open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(20):
            file.write(bytes(4096))
            os.fsync(file.fileno())
    return (time.perf_counter() - began) / 20 * 1000


def measure(folder, pages, pause_s):
    print(f"A synced write takes {sync_ms(folder):.1f} ms.")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        began = time.perf_counter()
        with running_review(folder, "--port", "0") as (_, link):
            sign_in(page, link, "benchmark")
            shown_s = time.perf_counter() - began
            assert page.locator("#grid .tile").count() == TILES
            timed = Timed(page, pause_s)
            while "by classifier" not in page.inner_text("#ordering"):
                timed.accept("accept, while the classifier starts")
            ordered_s = time.perf_counter() - began
            print(f"After the command: the first page in {shown_s:.1f} s, the classifier's order in {ordered_s:.0f} s.")
            timed.load()
            time_grid(timed, pages)
            time_detail(timed)
            time_audit(timed)
            timed.show()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a dataset to import, or a project of 150 samples or more")
    parser.add_argument("--pages", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0.3, help="seconds spent looking at a page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "project"
        if (options.source / DATABASE_NAME).exists():
            shutil.copytree(options.source, folder, symlinks=True)
        else:
            import_dataset(options.source, folder)
        os.sync()  # or the first decisions would wait for the copy to reach the disk
        measure(folder, options.pages, options.pause)


if __name__ == "__main__":
    main()
