import os
import shutil
import threading

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from annotate.project import Project
from annotate.review.desk import Desk
from annotate.review.server.app import create_app, create_server
from annotate.review.server.link import listen
from tests.project.drawn import drawn_project
from tests.review.driving import CHROMIUM, LAPTOP, chromium, settle, sign_in
from tests.review.projects import TOKEN

PATIENCE_MS = 60_000  # never used up unless a test fails, and enough for a loaded machine


@pytest.fixture(scope="session")
def drawn_folder(tmp_path_factory):
    """Two recordings, each with 13 cars in tracks of up to three, and 13 backgrounds."""
    project = drawn_project(tmp_path_factory.mktemp("drawn") / "project")
    project.db.close()
    return project.folder


@pytest.fixture
def project(drawn_folder, tmp_path):
    return Project(shutil.copytree(drawn_folder, tmp_path / "project"))


@pytest.fixture
def desk(project):
    return Desk(project)


@pytest.fixture
def client(desk):
    return TestClient(create_app(desk, TOKEN), base_url=f"http://127.0.0.1:8765/{TOKEN}/")


class Served:
    """A project served from this process, which can be stopped and started again on the same port."""

    def __init__(self, folder):
        self.folder, self.port = folder, 0
        self.start()

    def start(self, token=TOKEN):
        self.desk = Desk(Project(self.folder), keep_pages=True)
        listener = listen("127.0.0.1", self.port)
        self.port = listener.getsockname()[1]
        self.link = f"http://127.0.0.1:{self.port}/{token}/"
        self.server = create_server(self.desk, token)
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


@pytest.fixture
def served(project):
    served = Served(project.folder)
    yield served
    served.stop()


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def idle_pages():
    """Pages that earlier tests are done with. A new one costs a process, and more time than most tests take."""
    return []


@pytest.fixture
def visit(browser, idle_pages, served):
    """Open the page as a reviewer, or in a tab `beside` another. A script error or a stray request fails the test."""
    pages, faults = [], []
    watchers = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: f"//127.0.0.1:{served.port}/" in request.url or faults.append(request.url),
        "dialog": lambda dialog: dialog.accept(),
    }

    def open_page(reviewer="first", view="queue", beside=None):
        if idle_pages and not beside:
            page = idle_pages.pop()
        else:
            page = (beside.context if beside else browser.new_context(reduced_motion="reduce")).new_page()
        page.set_viewport_size(LAPTOP)
        page.set_default_timeout(PATIENCE_MS)
        for event, watcher in watchers.items():
            page.on(event, watcher)
        pages.append((page, beside))
        link = served.link + (f"#{view}" if view else "")
        if beside:
            page.goto(link)
            settle(page)
        else:
            sign_in(page, link, reviewer)
        return page

    yield open_page
    for page, beside in reversed(pages):
        if beside or page.is_closed() or page.url == "about:blank":
            page.close()
            continue
        page.mouse.move(0, 0)
        page.goto(f"{served.link}icon.svg")
        page.evaluate("localStorage.clear(), sessionStorage.clear()")
        for event, watcher in watchers.items():
            page.remove_listener(event, watcher)
        idle_pages.append(page)
    assert not faults


@pytest.fixture
def page(visit):
    return visit()
