import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch

from annotate.detectors import find_weights, load_detector
from annotate.detectors.yolo import YoloDetector, import_ultralytics
from ncars_tools.boxes import iou
from ncars_tools.errors import ModelError
from ncars_tools.hardware import fast_bfloat16
from ncars_tools.simulation import street_picture
from tests.detectors.tiny_yolo import random_scene


def test_yolo_gives_the_drawn_boxes_in_sensor_pixels(tiny_yolo):
    scenes = [random_scene(seed) for seed in range(500, 510)]
    results = load_detector(find_weights(tiny_yolo))([image for image, *_ in scenes], 0.5)
    for (_, car, person), found in zip(scenes, results, strict=True):
        assert sorted(found.names) == ["car", "person"]
        assert iou(found.xyxy[np.argsort(found.names)], [car, person]).diagonal().min() > 0.75


@pytest.mark.parametrize(("full_precision", "pixels"), [(True, 0.01), (False, 1.5)])
def test_yolo_gives_the_boxes_of_the_librarys_own_predictor(tiny_yolo, full_precision, pixels):
    import_ultralytics()
    from ultralytics import YOLO

    weights, image = find_weights(tiny_yolo), random_scene(600)[0]
    (found,) = load_detector(weights, replace(weights.tuning, full_precision=full_precision))([image], 0.5)
    expected = (
        YOLO(tiny_yolo).predict(np.dstack([image] * 3), conf=0.5, device="cpu", verbose=False)[0].boxes.xyxy.numpy()
    )
    assert np.sort(found.xyxy, axis=0) == pytest.approx(np.sort(expected, axis=0), abs=pixels)


@pytest.mark.parametrize("network", ["yolo11n.yaml", "yolo26n.yaml"])
def test_fusing_leaves_the_published_architectures_outputs_as_they_are(tmp_path, network):
    import_ultralytics()
    from ultralytics import YOLO

    model = YOLO(network)
    for layer in model.model.modules():  # untrained layers would otherwise give the same answer for any picture
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model.model.train()(torch.rand(2, 3, 128, 160, generator=torch.Generator().manual_seed(0)))
    model.save(tmp_path / "untrained.pt")
    plain, fused, reduced = (YoloDetector(tmp_path / "untrained.pt", 160) for _ in range(3))
    fused.speed_up(torch.float32)
    noise = np.random.default_rng(0).integers(0, 256, (128, 160), np.uint8)
    (expected,), (found,) = plain([noise], 1e-4), fused([noise], 1e-4)
    assert found.scores[:5] == pytest.approx(expected.scores[:5], rel=0.02) and len(found.scores) > 5
    if fast_bfloat16():
        reduced.speed_up(torch.bfloat16)
        assert len(reduced([noise], 1e-4)[0].scores) > 5


def test_yolo_reaches_no_network_and_leaves_the_users_settings_alone(tiny_yolo, tmp_path):
    weights = shutil.copy(tiny_yolo, tmp_path / "Ana's model.pt")
    script = """
import os, sys
def refuse(event, arguments):
    runs_pip = event == "subprocess.Popen" and "pip" in str(arguments[:2])
    if runs_pip or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print(event, arguments, flush=True)
        os._exit(3)
sys.addaudithook(refuse)
from annotate.detectors import find_weights, load_detector
from tests.detectors.tiny_yolo import random_scene
print(sorted(load_detector(find_weights(sys.argv[1]))([random_scene(500)[0]], 0.5)[0].names))
print([name for name in os.environ if name.startswith("YOLO")])
"""
    # The library turns its analytics off by itself where it sees a test runner, so the child is shown none.
    home = tmp_path / "home"
    home.mkdir()
    result = subprocess.run(
        [sys.executable, "-c", script, weights],
        env={"HOME": str(home), "PATH": os.defpath},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines() == ["['car', 'person']", "[]"], result.stderr
    assert not list(home.rglob("*ltralytics*"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_that_would_run_code_are_refused(tmp_path):
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    with pytest.raises(ModelError, match=r"trap\.pt cannot be loaded"):
        load_detector(find_weights(tmp_path / "trap.pt"))
    assert not (tmp_path / "ran").exists()


def test_weights_are_known_by_their_hash(tiny_yolo, tmp_path):
    weights = find_weights(shutil.copy(tiny_yolo, tmp_path))
    assert weights.sha256 == hashlib.sha256(tiny_yolo.read_bytes()).hexdigest()
    weights.path.write_bytes(b"swapped")
    with pytest.raises(ModelError, match="differs"):
        load_detector(weights)


@pytest.mark.parametrize(
    ("name", "cause"), [("models/best.pt", "no file"), ("yolo", "no file"), (".", "is no detector")]
)
def test_what_is_no_detector_is_refused(name, cause):
    with pytest.raises(ModelError, match=cause):
        find_weights(name)


def test_the_default_is_yolo_from_the_hub_or_else_detr(tiny_yolo, tmp_path):
    files = {
        f"/facebook/detr-resnet-50/{name}": b"{}"
        for name in ("config.json", "preprocessor_config.json", "model.safetensors")
    }

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.split("/")
            content = files.get("/".join([*parts[:3], *parts[5:]]))
            self.send_response(404 if content is None else 200)
            content = content or b""
            for header in {
                "X-Repo-Commit": "a" * 40,
                "ETag": f'"{len(content)}"',
                "Content-Length": len(content),
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

    def default():
        script = "from annotate.detectors import *; import logging; logging.basicConfig(level=20)\n"
        script += "weights = find_weights(); print(weights.name, weights.path.name)"
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "PATH": os.defpath}
        result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
        return result.stdout.split(), result.stderr.count("cannot be downloaded here")

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert default() == (["facebook/detr-resnet-50", "a" * 40], 1)
        files["/Ultralytics/YOLO11/yolo11s.pt"] = tiny_yolo.read_bytes()
        assert default() == (["Ultralytics/YOLO11", "yolo11s.pt"], 0)
        hub.shutdown()
    assert default() == (["Ultralytics/YOLO11", "yolo11s.pt"], 0)  # from the cache, with the hub gone


def test_our_detr_gives_the_boxes_of_the_plain_model(detr):
    from annotate.detectors.hugging_face import TransformersDetector

    weights, picture = find_weights(detr), street_picture(3)
    (expected,) = TransformersDetector(weights.path, weights.tuning.image_size)([picture], 0.95)
    (found,) = load_detector(weights)([picture], 0.8)
    assert "car" in expected.names
    assert iou(expected.xyxy, found.xyxy).max(axis=1).min() > 0.85


def test_another_transformers_model_runs_from_a_folder(tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.YolosConfig(**sizes, image_size=[64, 64], num_detection_tokens=3, id2label={0: "car"})
    model = transformers.YolosForObjectDetection(config)
    last = model.bbox_predictor.layers[-1]
    last.weight.data[:], last.bias.data[:] = 0, torch.logit(torch.tensor([0.5, 0.25, 0.25, 0.1]))
    model.save_pretrained(tmp_path)
    processor = {"image_processor_type": "YolosImageProcessor", "size": {"shortest_edge": 64, "longest_edge": 96}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (found,) = load_detector(find_weights(tmp_path))([street_picture()], 0)
    assert found.names == ["car"] * 3 and found.xyxy[0] == pytest.approx([114, 48, 190, 72], abs=0.01)
