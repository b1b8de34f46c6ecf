"""Running `ncars review` and a browser as a user would."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
SETTLED = """new Promise(function check(done) {
    document.body.ariaBusy === "false" ? done() : setTimeout(check, 2, done);
})"""


@contextmanager
def running_review(folder, *options, **environment):
    """Yield the command's process and the link that it printed."""
    command = [sys.executable, "-c", "from ncars_tools.cli import main; main()", "review", str(folder), "--no-browser"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as server:
        try:
            yield server, re.search(r"http://\S+", server.stdout.readline())[0]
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
        page.keyboard.press(key)
        settle(page)


def click(page, selector):
    page.click(selector)
    settle(page)


def tile(page, number):
    return page.locator("#grid .tile").nth(number)


def tile_ids(page):
    return page.locator("#grid .tile").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
