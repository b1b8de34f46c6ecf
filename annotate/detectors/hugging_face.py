"""The object-detection models of transformers."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import nn

from annotate.detectors.fused import fuse_resnet
from annotate.detectors.interface import Found
from ncars_tools.hardware import best_device

_FEATURE_STRIDE = 32


class TransformersDetector:
    def __init__(self, folder: Path, image_size: int | None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        self.device, self.dtype, self.image_size = best_device(), torch.float32, image_size
        self.processor = transformers.AutoImageProcessor.from_pretrained(folder, **local)
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(
            folder, use_safetensors=True, dtype=self.dtype, **local
        )
        self.model.eval().to(self.device)
        self.names = list(self.model.config.id2label.values())

    def speed_up(self, dtype: torch.dtype) -> None:
        # Only DETR is known to split into a body that tolerates bfloat16 and heads that place the boxes.
        if self.model.config.model_type == "detr":
            self.dtype = dtype
            fuse_resnet(self.model.model.backbone.model, dtype)
            self.model.model.to(dtype)
            for head in (self.model.class_labels_classifier, self.model.bbox_predictor):
                head.register_forward_pre_hook(_to_float32)

    @torch.inference_mode()
    def __call__(self, images: Sequence[NDArray[np.uint8]], min_score: float) -> list[Found]:
        shape = images[0].shape
        if self.image_size:
            # Whole feature cells: a cell that is partly padding sees a false edge.
            size = [max(round(side * self.image_size / max(shape) / _FEATURE_STRIDE), 1) for side in shape[::-1]]
            method = cv2.INTER_AREA if self.image_size < max(shape) else cv2.INTER_LINEAR
            images = [
                cv2.resize(image, [cells * _FEATURE_STRIDE for cells in size], None, 0, 0, method) for image in images
            ]
        colour = torch.from_numpy(np.stack(images))[:, None].expand(-1, 3, -1, -1)
        inputs = self.processor(list(colour), do_resize=not self.image_size, return_tensors="pt")
        outputs = self.model(**inputs.to(self.device).to(self.dtype))
        results = self.processor.post_process_object_detection(outputs, min_score, target_sizes=[shape] * len(images))
        return [
            Found(
                result["boxes"].cpu().double().numpy(),
                result["scores"].cpu().double().numpy(),
                [self.model.config.id2label[label] for label in result["labels"].tolist()],
            )
            for result in results
        ]


def _to_float32(_: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    return inputs[0].float()
