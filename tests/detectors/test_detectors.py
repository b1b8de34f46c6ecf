import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

from annotate.detectors import find_weights, load_detector
from annotate.detectors.yolo import YoloDetector, import_ultralytics
from ncars_tools.boxes import iou
from ncars_tools.errors import ModelError, SettingsError
from ncars_tools.hardware import fast_bfloat16
from ncars_tools.parallel import ordered_map
from ncars_tools.simulation import street_picture
from tests.detectors.tiny_yolo import random_scene

CPU = torch.device("cpu")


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
    plain, fused, reduced = (YoloDetector(tmp_path / "untrained.pt", 160, CPU) for _ in range(3))
    fused.fuse(torch.float32)
    noise = np.random.default_rng(0).integers(0, 256, (128, 160), np.uint8)
    (expected,), (found,) = plain([noise], 1e-4), fused([noise], 1e-4)
    assert found.scores[:5] == pytest.approx(expected.scores[:5], rel=0.02) and len(found.scores) > 5
    if fast_bfloat16():
        reduced.fuse(torch.bfloat16)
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


def test_a_segmentation_model_gives_its_boxes(tmp_path):
    import_ultralytics()
    from ultralytics import YOLO

    YOLO("yolo11n-seg.yaml").save(tmp_path / "masks.pt")
    weights = find_weights(tmp_path / "masks.pt")
    (found,) = load_detector(weights, replace(weights.tuning, image_size=64))([street_picture()], 0)
    assert len(found.names) == len(found.xyxy) > 0


def test_an_old_ultralytics_is_named_as_the_cause(tiny_yolo, monkeypatch, tmp_path):
    import_ultralytics()
    monkeypatch.setattr("ultralytics.__version__", "8.3.40")
    with pytest.raises(ModelError, match=r"^ultralytics 8\.3\.40 is installed"):
        load_detector(find_weights(shutil.copy(tiny_yolo, tmp_path)))


def test_without_pytorchs_private_operators_the_plain_form_runs(tiny_yolo, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    (found,) = load_detector(find_weights(shutil.copy(tiny_yolo, tmp_path)))([random_scene(500)[0]], 0.5)
    assert sorted(found.names) == ["car", "person"]


class Threads:
    """A detector that notes which threads call it."""

    names = ("car",)

    def __init__(self):
        self.seen = set()

    def __call__(self, images, min_score):
        self.seen.add(threading.get_ident())
        time.sleep(0.01)
        return [([[0, 0, 9, 9]], [1], ["car"])] * len(images)


@pytest.mark.parametrize("on_apple_gpu", [True, False])
def test_a_gpu_and_a_users_object_are_called_on_one_thread(on_apple_gpu, monkeypatch, tmp_path):
    detector = Threads()
    (tmp_path / "any.pt").touch()
    monkeypatch.setattr("ncars_tools.hardware.best_device", lambda name: torch.device("mps"))
    monkeypatch.setattr("annotate.detectors.loading._build", lambda *_: detector)
    loaded = load_detector(find_weights(tmp_path / "any.pt" if on_apple_gpu else detector))
    answers = list(ordered_map(lambda _: loaded([None], 0), range(8), jobs=4))
    assert len(detector.seen) == 1 and answers[0][0].xyxy.tolist() == [[0, 0, 9, 9]]


def test_our_detr_gives_the_boxes_of_transformers(detr):
    from annotate.detectors.hugging_face import TransformersDetector

    # With a camera's grain: on flat drawings the slightest change moves DETR's boxes by several pixels.
    grain = np.random.default_rng(0).normal(0, 6, (240, 304))
    weights, picture = find_weights(detr), np.clip(street_picture(3) + grain, 0, 255).astype(np.uint8)
    (expected,) = TransformersDetector(weights.path, weights.tuning.image_size, CPU)([picture], 0.95)
    (exact,) = load_detector(weights, replace(weights.tuning, full_precision=True))([picture], 0.95)
    assert "car" in expected.names and exact.names == expected.names
    assert exact.xyxy == pytest.approx(expected.xyxy, abs=0.01)
    (quick,) = load_detector(weights)([picture], 0.8)
    assert np.median(iou(expected.xyxy, quick.xyxy).max(axis=1)) > 0.85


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
    weights = find_weights(tmp_path)
    refusal = pytest.raises(ModelError, match=r"cannot run: bad size\nLeave out detection.image_size \(416\)")
    with patch.object(type(model), "forward", side_effect=ValueError("bad size")), refusal:
        load_detector(weights, replace(weights.tuning, image_size=416))


def test_the_device_is_the_one_named(tiny_yolo):
    weights = find_weights(tiny_yolo)
    assert load_detector(replace(weights, device="cpu")).device == CPU
    with pytest.raises(SettingsError, match="cannot use the device 'abacus'"):
        load_detector(replace(weights, device="abacus"))
