"""How long the review page takes to answer, in Chromium: `python -m benchmarks.review DATASET_OR_PROJECT`.

It works on a copy. Times run on the page's own clock from the key press: to the server's word that the decision is on
disk (confirmed), and to the end of the first frame drawn with the result (shown).
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from annotate.importing import import_dataset
from annotate.project.store import DATABASE_NAME
from tests.review.driving import CHROMIUM, SETTLED, running_review

TILES = 48
AUDITED = 24

STOPWATCH = """
    localStorage.reviewer = "benchmark";
    const $ = (selector) => document.querySelector(selector);
    let [pressed, confirmed] = [0, null];
    addEventListener("keydown", (event) => ([pressed, confirmed] = [event.timeStamp, null]), true);
    const watch = (selector, act) => new MutationObserver(act).observe($(selector), { childList: true });
    const redrawn = (selector) => new Promise((resolve, reject) => {
        setTimeout(reject, 60_000, `${selector} was not redrawn`);
        watch(selector, (_, observer) => {
            observer.disconnect();
            const stop = () => resolve([confirmed, performance.now() - pressed]);
            requestAnimationFrame(() => scheduler.postTask(stop, { priority: "user-blocking" }));
        });
    });
    let lap = new Promise((resolve) => addEventListener("DOMContentLoaded", () => {
        watch("#saved", () => $("#saved").dataset.state === "saved" && (confirmed = performance.now() - pressed));
        resolve(redrawn("#grid"));
    }));
"""
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}  # for the browser's own forms and dialogs


class Tab:
    """A tab driven over the bare DevTools pipe. Playwright inspects every request, which slows them."""

    def __init__(self, browser, pause_s):
        self.browser, self.pause_s, self.laps = browser, pause_s, defaultdict(list)
        self.session, self.unread = {}, b""
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Emulation.setDeviceMetricsOverride", width=1920, height=1080, deviceScaleFactor=1, mobile=False)
        self.call("Page.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=STOPWATCH)

    def call(self, method, **params):
        self.browser.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while True:
            while b"\0" not in self.unread:
                if not (more := self.browser.stdout.read(65536)):
                    raise EOFError("Chromium has ended.")
                self.unread += more
            message, self.unread = self.unread.split(b"\0", 1)
            if "id" in (answer := json.loads(message)):
                return answer["result"]

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"])
        return answer["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"$({selector!r}).textContent")

    def load(self, link):
        self.call("Page.navigate", url=link)
        return self.evaluate("lap")

    def strike(self, name):
        key = name.removeprefix("Shift+")
        typed = {"text": "\r"} if key == "Enter" else {}
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0), "modifiers": 8 * (key != name), **typed}
        self.call("Input.dispatchKeyEvent", type="keyDown", **event)

    def press(self, *keys):
        for key in keys:
            self.strike(key)
            self.evaluate(SETTLED)

    def lap(self, action, key, changes="#grid", hurried=False):
        """Press a key, and time it until the element `changes` has been redrawn."""
        time.sleep(0 if hurried else self.pause_s)
        self.evaluate(f"void (lap = redrawn({changes!r}))")
        self.strike(key)
        self.laps[action].append(self.evaluate("lap"))
        self.evaluate(SETTLED)

    def accept(self, action, hurried=False):
        if int(self.text("[data-view=queue] span").replace(",", "")) < 2 * TILES:  # a small project must not run out
            self.press("z", "z")
        self.strike("Shift")  # or an Enter so soon after the last would be taken for a slip
        self.lap(action, "Enter", hurried=hurried)

    def go_to(self, view):
        self.evaluate(f"$('[data-view={view}]').click()")
        self.evaluate(SETTLED)

    def show(self):
        print(f"{'ms: median, 95th percentile, most':44}{'n':>5}   {'confirmed':>20}   {'shown':>20}")
        for action, laps in self.laps.items():
            cells = (
                "" if np.isnan(each).all() else "{:6.1f} {:6.1f} {:6.1f}".format(*np.percentile(each, (50, 95, 100)))
                for each in np.array(laps, float).T
            )
            print(f"{action:44}{len(laps):5}   " + "   ".join(f"{cell:20}" for cell in cells))


@contextmanager
def open_tab(profile, pause_s):
    on_pipes = ["sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1', CHROMIUM, "--remote-debugging-pipe"]
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    command = [*on_pipes, *offline, "--headless", "--no-sandbox", f"--user-data-dir={profile}"]
    # In a session of its own, as a desktop's browser is. It ends when its pipe closes.
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as browser:
        yield Tab(browser, pause_s)


def time_objects(tab):
    """Each page is taken back, so that a small project does not run out and the samples are left to be timed."""
    for keys, action in (((), "accept a page of objects"), (("x",), "the same, rejecting one")) * 5:
        tab.press("Shift", *keys)
        tab.lap(action, "Enter")
        tab.lap("undo a page of objects", "z")
        tab.press(*keys)


def time_grid(tab, pages):
    for _ in range(pages):
        tab.accept("accept a page")
    for _ in range(pages // 5):
        tab.accept("accept at once, with no time to prefetch", hurried=True)
    for action, key in (("undo", "z"), ("redo", "y"), ("change the view", "v"), ("change the view", "Shift+v")) * 5:
        tab.lap(action, key)
    for key in "xx" * 5:
        tab.lap("mark a tile", key, "#accept")
    tab.press("f")
    for key in ("ArrowDown", "ArrowUp") * 5:
        tab.lap("filter", key)
    tab.press("Escape")


def time_detail(tab):
    for _ in range(10):
        tab.lap("open in detail", "d", "#scene")
        if not tab.evaluate("$('#scrubber').hidden"):
            tab.lap(
                "scrub by a frame", "ArrowRight" if tab.evaluate("$('#instant').value < 2e6") else "ArrowLeft", "#scene"
            )
            tab.press("Home")
            tab.lap("crop again", "b", "#crop-note")
            tab.lap("crop again", "ArrowDown", "#crop-note")
            if tab.evaluate("$('[data-do=confirm]').disabled"):
                tab.press("Escape")
            else:
                tab.lap("save a box", "Enter", "#saved")
        if tab.evaluate("$('#detail').open"):
            tab.lap("decide in detail", "x", "#scene")
        tab.press("Escape", "ArrowRight")


def time_audit(tab):
    for _ in range(3):
        tab.lap("open the audit's dialog", "a", "#audit-offer")
        tab.evaluate(f"$('#audit-size').value = {AUDITED}; $('#audit-size').focus()")
        tab.lap("start an audit", "Enter")
        tab.press("Shift+0")
        tab.lap("finish an audit", "Enter", "#audit-offer")
        tab.evaluate("$('#audit-rest').focus()")
        tab.lap("accept the rest", "Enter")
        tab.lap("undo that", "z")


def sync_ms(folder):
    """The floor under a confirmed decision: one small write, synced."""
    with (folder / "probe").open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(20):
            file.write(bytes(4096))
            os.fsync(file.fileno())
    return (time.perf_counter() - began) / 20 * 1000


def measure(tab, folder, pages):
    print(f"A synced write takes {sync_ms(folder):.1f} ms.")
    began = time.perf_counter()
    with running_review(folder, "--port", "0") as (_, link):
        tab.load(link)
        print(f"The first page came {time.perf_counter() - began:.1f} s after the command.")
        tab.evaluate(SETTLED)
        if tab.text("#title") == "Objects":
            time_objects(tab)
            tab.go_to("queue")
        assert tab.evaluate("$('#grid').children.length") == TILES
        for _ in range(pages):
            if "by classifier" in tab.text("#ordering"):
                break
            tab.accept("accept, while the classifier starts")
        print(f"After {time.perf_counter() - began:.0f} s: {tab.text('#ordering')}")
        tab.laps["load the page"] = [tab.load(link) for _ in range(5)]
        time_grid(tab, pages)
        time_detail(tab)
        time_audit(tab)
        tab.show()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a dataset to import, or a project of 150 samples or more")
    parser.add_argument("--pages", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0.3, help="seconds spent looking at a page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch) / "project"
        with open_tab(Path(scratch) / "profile", options.pause) as tab:
            if (options.source / DATABASE_NAME).exists():
                shutil.copytree(options.source, folder, symlinks=True)
            else:
                import_dataset(options.source, folder)
            os.sync()  # or the first decisions would wait for the copy to reach the disk
            measure(tab, folder, options.pages)


if __name__ == "__main__":
    main()
