"""Finding weights, against a stand-in for the hub."""

import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from annotate.detectors import find_weights
from ncars_tools.errors import ModelError

DETR, YOLO = "facebook/detr-resnet-50", "Ultralytics/YOLO11"
SLOW = 0


class Hub(BaseHTTPRequestHandler):
    """Has every file, but first gives YOLO's the answers in `server.troubles`."""

    def do_GET(self):
        self.server.asked.append(self.path)
        status = self.server.troubles.pop(0) if YOLO in self.path and self.server.troubles else 200
        if status == SLOW:
            time.sleep(0.6)
            return
        self.send_response(status)
        for header in {"X-Repo-Commit": "a" * 40, "ETag": '"2"', "Content-Length": 2}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"{}" * (self.command == "GET"))

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.troubles = [], []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        changes = {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        for name, value in (changes | {"HF_HUB_CACHE": str(tmp_path / "cache")}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("annotate.detectors.hub._TIMEOUTS_S", (0.5, 5, 10))
        monkeypatch.setattr("annotate.detectors.hub._PAUSE_S", 0)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("troubles", [[], [503, 429], [SLOW]])
def test_a_passing_trouble_still_gives_the_default(hub, troubles):
    hub.troubles = troubles
    assert (find_weights().name, find_weights().path.name) == (YOLO, "yolo11s.pt")
    hub.asked.clear()
    assert find_weights("yolo11s.pt").path == find_weights().path and not hub.asked


def test_a_busy_hub_chooses_no_detector(hub):
    find_weights(DETR)
    hub.troubles = [503] * 3
    with pytest.raises(ModelError, match=r"it answered 503.*try again"):
        find_weights()


def test_a_refusal_gives_detr_and_the_cause(hub, caplog):
    hub.troubles = [403]
    with caplog.at_level(logging.INFO):
        assert find_weights().name == DETR
    assert "(it answered 403)" in caplog.text


def test_with_no_network_a_cached_detr_is_used(hub, monkeypatch):
    find_weights(DETR)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_weights().name == DETR


@pytest.mark.parametrize(
    "name", ["runs/detect/train/weights/best.pt", "models/v2/best.pt", "mine/v2/best.pt", "mine/detr", "a/b.pt", "yolo"]
)
def test_a_mistyped_path_is_never_sent_to_the_hub(hub, tmp_path, name):
    (tmp_path / "mine").mkdir()
    with pytest.raises(ModelError, match="is no file and no folder"):
        find_weights(name)
    assert not hub.asked


def test_a_file_deep_in_a_repository_is_named_in_full(hub):
    assert find_weights("hf://ana/cars/weights/best.pt").path.read_bytes() == b"{}"


@pytest.mark.parametrize("given", [".", len])
def test_what_is_no_detector_is_refused(given):
    with pytest.raises(ModelError, match="is no detector"):
        find_weights(given)
