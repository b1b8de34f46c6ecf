"""Ultralytics models. The library builds the network and filters its boxes; its predictor, which reports usage, is
never made."""

import copy
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from annotate.detectors.interface import Found, Picture, in_colour
from ncars_tools.boxes import clip_boxes, iou
from ncars_tools.errors import ModelError
from ncars_tools.hardware import fast_bfloat16

_OLDEST_RELEASE = (8, 4, 190)
_NMS_IOU = 0.7
_LEAST_STRIDE = 32
_AGREEING_IOU = 0.8
_PLAIN_SCORE, _FAINT_SCORE = 0.35, 0.05


def import_ultralytics() -> None:
    """Import the library with no network look-up, no pip, and settings of its own that are thrown away."""
    if "ultralytics" not in sys.modules:
        quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
        with TemporaryDirectory() as folder, patch.dict(os.environ, quiet, YOLO_CONFIG_DIR=folder), np.printoptions():
            import ultralytics  # noqa: F401
    version = sys.modules["ultralytics"].__version__
    if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST_RELEASE:
        oldest = ".".join(map(str, _OLDEST_RELEASE))
        raise ModelError(
            f"ultralytics {version} is installed, and loading YOLO weights safely needs {oldest}. "
            "Upgrade it (pip install -U ultralytics), or give ncars-tools an environment of its own."
        )


class FusedConv(nn.Module):
    """A convolution and its activation, "none" or "swish", in one pass over memory."""

    def __init__(self, conv: nn.Conv2d, activation: str, dtype: torch.dtype) -> None:
        super().__init__()
        bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        self.kernel, self.offset, self.activation = conv.weight.detach().to(dtype), bias.to(dtype), activation
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.kernel.dtype).contiguous(memory_format=torch.channels_last)
        if x.shape not in self.packed:
            self.packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(self.kernel, *self.geometry, x.shape)
        convolution = (x, self.packed[x.shape], self.offset, *self.geometry)
        return torch.ops.mkldnn._convolution_pointwise(*convolution, self.activation, [], "")


class YoloDetector:
    def __init__(self, path: Path, image_size: int | None, device: torch.device) -> None:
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
            raise ModelError(f"{path} is not a YOLO model for upright boxes. Give --detector one that is.")
        self.device = device
        self.model = model.float().fuse(verbose=False).eval().to(self.device)
        self.names = list(model.names.values())
        stride = max(int(model.stride.max()), _LEAST_STRIDE)
        size = image_size or np.max(checkpoint.get("train_args", {}).get("imgsz", 640))
        self.letterbox = LetterBox((-(-int(size) // stride) * stride,) * 2, auto=True, stride=stride)

    def speed_up(self, full_precision: bool) -> None:
        """Fuse the convolutions, in bfloat16 if the processor has it and a test picture then gives the same boxes."""
        if fast_bfloat16() and not full_precision:
            from ncars_tools.simulation import street_picture

            reduced, probe = copy.deepcopy(self), [street_picture()]
            reduced.fuse(torch.bfloat16)
            (exact,), (rough,) = self(probe, _FAINT_SCORE), reduced(probe, _FAINT_SCORE)
            if _covers(exact, rough) and _covers(rough, exact):
                self.model = reduced.model
                return
        self.fuse(torch.float32)

    def fuse(self, dtype: torch.dtype) -> None:
        from ultralytics.nn.modules import Conv

        self.model.model[:-1].to(dtype)
        for parent in list(self.model.modules()):
            for name, child in parent.named_children():
                if isinstance(child, Conv) and (
                    activation := {nn.SiLU: "swish", nn.Identity: "none"}.get(type(child.act))
                ):
                    setattr(parent, name, _in_place_of(child, FusedConv(child.conv, activation, dtype)))
        # The head's last layers place the boxes, so they keep full precision.
        for layer in self.model.model[-1].modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    @torch.inference_mode()
    def __call__(self, images: Sequence[Picture], min_score: float) -> list[Found]:
        from ultralytics.utils.nms import non_max_suppression
        from ultralytics.utils.ops import scale_boxes

        pictures = [in_colour(image) for image in images]
        if self.model.yaml.get("channels", 3) == 1:
            pictures = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None] for picture in pictures]
        padded = torch.from_numpy(np.stack([self.letterbox(image=picture) for picture in pictures]))
        answer = self.model(batch := (padded.to(self.device) / 255).permute(0, 3, 1, 2))
        while not isinstance(answer, Tensor):  # a segmentation model gives its masks after the boxes
            answer = answer[0]
        # Agnostic, or one van would be both a car and a truck. No time limit, or a busy machine would lose boxes.
        options = {"agnostic": True, "nc": len(self.names), "end2end": self.model.end2end, "max_time_img": np.inf}
        found, (height, width) = [], images[0].shape[:2]
        for rows in non_max_suppression(answer, min_score, _NMS_IOU, **options):
            xyxy = scale_boxes(batch.shape[2:], rows[:, :4].cpu(), (height, width)).numpy()
            names = [self.names[int(number)] for number in rows[:, 5].tolist()]
            found.append(Found(clip_boxes(xyxy, (width, height)), rows[:, 4].cpu().double().numpy(), names))
        return found


def _in_place_of(old: nn.Module, new: nn.Module) -> nn.Module:
    """Top-level layers carry their place in the graph as attributes."""
    vars(new).update({key: value for key, value in vars(old).items() if key in ("i", "f", "type")})
    return new


def _covers(found: Found, other: Found) -> bool:
    """Whether each plain box of `found` is in `other` too."""
    overlaps = iou(found.xyxy[found.scores >= _PLAIN_SCORE], other.xyxy)
    return bool((overlaps.max(axis=1, initial=0) >= _AGREEING_IOU).all())
