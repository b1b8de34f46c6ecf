"""The main path in Firefox, which is driven over its own Marionette protocol."""

import json
import shutil
import socket
import subprocess
import time

import pytest

from annotate.project.decisions import outcomes
from tests.review.driving import SETTLED
from tests.review.projects import states

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "Right": "\ue014", "Shift": "\ue008"}
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "ui.prefersReducedMotion": 1}


class Firefox:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self._read()
        self.call("NewSession")
        self.call("SetTimeouts", script=120_000)
        self.call("SetWindowRect", width=1366, height=768)

    def call(self, command, **arguments):
        message = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._read()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)["value"]

    def act(self, kind, *actions):
        self.call("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])
        self.evaluate(SETTLED)

    def press(self, *keys):
        for key in keys:
            self.act("key", *({"type": kind, "value": KEYS.get(key, key)} for kind in ("keyDown", "keyUp")))

    def drag(self, selector, start, end):
        """Drag between two points, given as shares of an element's width and height."""
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        first, last = (
            {"type": "pointerMove", "x": int(box["x"] + x * box["width"]), "y": int(box["y"] + y * box["height"])}
            for x, y in (start, end)
        )
        self.act("pointer", first, {"type": "pointerDown", "button": 0}, last, {"type": "pointerUp", "button": 0})

    def click(self, selector):
        self.drag(selector, (0.5, 0.3), (0.5, 0.3))

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).textContent")

    def _read(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))


@pytest.fixture
def firefox(tmp_path):
    if not FIREFOX:
        pytest.skip("there is no firefox on the PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(e)[1:-1]});\n" for e in PREFERENCES.items()))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 180
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=180) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()


def test_objects_samples_a_drawn_box_and_an_audit(firefox, served, project):
    firefox.call("Navigate", url=served.link)
    firefox.evaluate("void (window.faults = [], addEventListener('error', (event) => faults.push(event.message)))")
    firefox.evaluate("void (document.querySelector('#name input').value = 'first')")
    firefox.press("Enter", "u", "Right", "2", "Enter")
    assert firefox.text("#saved").endswith("8 accepted, 1 reclassified, 1 rejected")
    firefox.press("z", "Enter")
    assert {each.state for each in outcomes(project) if each.sample.label == "cars"} == {"accepted"}

    firefox.click("[data-view=queue]")
    assert len(set(firefox.evaluate("[...document.querySelectorAll('#grid canvas')].map(e => e.toDataURL())"))) > 10
    firefox.press("d", "Right")
    firefox.drag("#scene svg", (0.6, 0.1), (0.85, 0.3))
    firefox.press("Enter", "Escape")
    assert "drawn" in firefox.text("#saved")

    firefox.press("a")
    firefox.evaluate("void (document.querySelector('#audit-size').value = 2)")
    firefox.press("Enter", "0", "0", "Enter", "Escape")
    assert served.desk.audits()[0].state == "finished"
    firefox.click("#grid .tile")
    assert firefox.evaluate("faults") == []
    firefox.call("Refresh")
    firefox.press("Shift", "Enter")
    assert states(project)["rejected"] == 1

    firefox.call("Navigate", url=f"{served.link}player/?recording=south&t=1200000&object=1")
    firefox.evaluate("void (window.faults = [], addEventListener('error', (event) => faults.push(event.message)))")
    firefox.press("Shift", "b", "Right", "Enter")
    assert firefox.text("#saved").endswith("box corrected")
    firefox.drag("#events", (0.6, 0.2), (0.8, 0.35))
    firefox.press("Enter", "z", "Right")
    assert "Undone: drawn" in firefox.text("#saved") and firefox.text("#clock").startswith("1.3 s")
    assert firefox.evaluate("document.querySelector('#frames').toDataURL().length") > 5_000
    assert firefox.evaluate("faults") == []
