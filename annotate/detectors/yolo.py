"""Ultralytics models. The library builds the network and filters its boxes; its predictor, which reports usage, is
never made."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from annotate.detectors.fused import FusedConv
from annotate.detectors.interface import Found
from ncars_tools.boxes import clip_boxes
from ncars_tools.hardware import best_device

_NMS_IOU = 0.7
_LEAST_STRIDE = 32


def import_ultralytics() -> None:
    """Import the library with no network look-up, no pip, and settings of its own that are thrown away."""
    if "ultralytics" not in sys.modules:
        quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
        with TemporaryDirectory() as folder, patch.dict(os.environ, quiet, YOLO_CONFIG_DIR=folder), np.printoptions():
            import ultralytics  # noqa: F401


class YoloDetector:
    def __init__(self, path: Path, image_size: int | None) -> None:
        import_ultralytics()
        from ultralytics.data.augment import LetterBox
        from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel, torch_safe_load

        # The library strips apostrophes from a path, and goes online for a file that it then cannot find.
        with TemporaryDirectory() as folder:
            checkpoint, _ = torch_safe_load(shutil.copyfile(path, Path(folder) / "weights.pt"), safe_only=True)
        model = checkpoint.get("ema") or checkpoint.get("model")
        if (
            not isinstance(model, DetectionModel)
            or isinstance(model, RTDETRDetectionModel)
            or hasattr(model.model[-1], "ne")
        ):
            raise TypeError("it is not a YOLO model for upright boxes")
        self.device = best_device()
        self.model = model.float().fuse(verbose=False).eval().to(self.device)
        self.names = list(model.names.values())
        stride = max(int(model.stride.max()), _LEAST_STRIDE)
        size = image_size or np.max(checkpoint.get("train_args", {}).get("imgsz", 640))
        self.letterbox = LetterBox((-(-int(size) // stride) * stride,) * 2, auto=True, stride=stride)

    def speed_up(self, dtype: torch.dtype) -> None:
        from ultralytics.nn.modules import Conv

        self.model.model[:-1].to(dtype)
        for parent in list(self.model.modules()):
            for name, child in parent.named_children():
                if isinstance(child, Conv) and (
                    activation := {nn.SiLU: "swish", nn.Identity: "none"}.get(type(child.act))
                ):
                    setattr(parent, name, _in_place_of(child, FusedConv(child.conv, None, activation, dtype)))
        # The head's last layers place the boxes, so they keep full precision.
        for layer in self.model.model[-1].modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    @torch.inference_mode()
    def __call__(self, images: Sequence[NDArray[np.uint8]], min_score: float) -> list[Found]:
        from ultralytics.utils.nms import non_max_suppression
        from ultralytics.utils.ops import scale_boxes

        gray = torch.from_numpy(np.stack([self.letterbox(image=image[..., None]) for image in images])).to(self.device)
        batch = (gray / 255).expand(-1, -1, -1, self.model.yaml.get("channels", 3)).permute(0, 3, 1, 2)
        # Agnostic, or one van would be both a car and a truck. No time limit, or a busy machine would lose boxes.
        options = {"agnostic": True, "nc": len(self.names), "end2end": self.model.end2end, "max_time_img": np.inf}
        found = []
        for rows in non_max_suppression(self.model(batch), min_score, _NMS_IOU, **options):
            xyxy = scale_boxes(batch.shape[2:], rows[:, :4].cpu(), images[0].shape).numpy()
            names = [self.names[int(number)] for number in rows[:, 5].tolist()]
            found.append(Found(clip_boxes(xyxy, images[0].shape[::-1]), rows[:, 4].cpu().double().numpy(), names))
        return found


def _in_place_of(old: nn.Module, new: nn.Module) -> nn.Module:
    """Top-level layers carry their place in the graph as attributes."""
    vars(new).update({key: value for key, value in vars(old).items() if key in ("i", "f", "type")})
    return new
