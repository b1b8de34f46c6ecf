"""Running `ncars review` and a browser as a user would."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP = {"width": 1366, "height": 768}
SETTLED = """new Promise(function check(done) {
    document.body.ariaBusy === "false" ? done() : setTimeout(check, 2, done);
})"""
_MARKS = """tiles => tiles
    .filter(tile => tile.dataset.mark).map(tile => [tile.dataset.id, tile.querySelector(".mark").textContent])"""


@contextmanager
def running_review(folder, *options, **environment):
    """Yield the command's process and the link that it printed."""
    command = [sys.executable, "-c", "from ncars_tools.cli import main; main()", "review", str(folder), "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*command, *options], env=os.environ | environment, **pipes) as server:
        try:
            yield server, next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            server.kill()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


def sign_in(page, link, reviewer):
    page.goto(link)
    page.fill("#name input", reviewer)
    press(page, "Enter")


def settle(page):
    """Wait until the page has done all that it was asked to."""
    page.evaluate(SETTLED)


def press(page, *keys):
    for key in keys:
        if key == "Enter":  # any other key shows that the page was noticed, which spares the wait for a look
            page.keyboard.press("Shift")
        page.keyboard.press(key)
        settle(page)


def click(page, selector):
    page.click(selector)
    settle(page)


def go_to(page, view):
    page.dispatch_event(f"[data-view={view}]", "click")
    settle(page)


def marks(page):
    """The words on the marked tiles, by their ids."""
    return dict(page.locator("#grid .tile").evaluate_all(_MARKS))


def tile(page, number):
    return page.locator("#grid .tile").nth(number)


def tile_ids(page):
    return page.locator("#grid .tile").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
