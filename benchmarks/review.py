"""How long the review page takes to answer, in Chromium: `python -m benchmarks.review DATASET_OR_PROJECT`.

It works on a copy. Times run on the page's own clock from the key press: to the server's word that the decision is on
disk (confirmed), and to the end of the first frame drawn with the new tiles (shown).
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from annotate.importing import import_dataset
from annotate.project.store import DATABASE_NAME
from tests.review.driving import chromium, running_review, settle, sign_in

STOPWATCH = """() => {
    let pressed, confirmed, report;
    addEventListener("keydown", (event) => {
        [pressed, confirmed] = [event.timeStamp, NaN];
        window.lap = new Promise((resolve) => (report = resolve));
    }, true);
    const watch = (id, act) => new MutationObserver(act).observe(document.getElementById(id), { childList: true });
    watch("saved", ([{ target }]) => target.dataset.state === "saved" && (confirmed = performance.now() - pressed));
    const drawn = () => requestAnimationFrame(() => {
        scheduler.postTask(() => report([confirmed, performance.now() - pressed]), { priority: "user-blocking" });
    });
    watch("grid", drawn);
    watch("scene", drawn);
}"""


def lap(page, key, pause_s):
    time.sleep(pause_s)
    page.keyboard.press(key)
    times = page.evaluate("() => window.lap")
    settle(page)
    return times


def show(title, laps):
    cells = (
        "" if np.isnan(column).all() else "{:6.1f} {:6.1f} {:6.1f}".format(*np.percentile(column, (50, 95, 100)))
        for column in np.array(laps, float).T
    )
    print(f"{title:44}{len(laps):5}   " + "   ".join(f"{cell:20}" for cell in cells), flush=True)


def sync_ms(folder):
    """The floor under a confirmed decision: one small write, synced."""
    with (folder / "probe").open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(20):
            file.write(bytes(4096))
            os.fsync(file.fileno())
    return (time.perf_counter() - began) / 20 * 1000


def measure(folder, pages, pause_s):
    began = time.perf_counter()
    with running_review(folder, "--port", "0") as (_, link), chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        sign_in(page, link, "benchmark")
        print(f"{page.locator('#grid .tile').count()} tiles a page; a synced write takes {sync_ms(folder):.1f} ms")
        print(f"{'ms: median, 95th percentile, most':44}{'n':>5}   {'confirmed':>20}   {'shown':>20}")
        page.evaluate(STOPWATCH)

        laps = []
        while "by the hints;" in (note := page.inner_text("#ordering")) or "alone" in note:
            laps.append(lap(page, "Enter", pause_s))
        ordered_s = time.perf_counter() - began
        if laps:
            show("accept, while the classifier starts", laps)
        show("accept, while it learns from the decisions", [lap(page, "Enter", pause_s) for _ in range(pages)])
        show("accept at once, with no time to prefetch", [lap(page, "Enter", 0) for _ in range(pages // 2)])
        show("undo", [lap(page, "z", pause_s) for _ in range(pages // 4)])
        show("change the view", [lap(page, "v" if turn % 2 == 0 else "Shift+v", pause_s) for turn in range(20)])
        laps = []
        for _ in range(10):
            laps.append(lap(page, "d", pause_s))
            page.keyboard.press("Escape")
            page.keyboard.press("ArrowRight")
        show("open in detail", laps)
        print(f"The classifier's order was ready {ordered_s:.0f} s after the command was given.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a dataset to import, or a project")
    parser.add_argument("--pages", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0.3, help="seconds spent looking at a page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "project"
        if (options.source / DATABASE_NAME).exists():
            shutil.copytree(options.source, folder)
        else:
            import_dataset(options.source, folder)
        measure(folder, options.pages, options.pause)


if __name__ == "__main__":
    main()
