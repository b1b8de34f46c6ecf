"""The object-detection models of transformers."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from annotate.detectors.interface import Found, Picture, in_colour, resized


class TransformersDetector:
    def __init__(self, folder: Path, image_size: int | None, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        self.device, self.image_size = device, image_size
        self.processor = transformers.AutoImageProcessor.from_pretrained(folder, **local)
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, **local
        )
        self.model.eval().to(self.device)
        self.names = list(self.model.config.id2label.values())

    @torch.inference_mode()
    def __call__(self, images: Sequence[Picture], min_score: float) -> list[Found]:
        scaled = [resized(image, self.image_size) for image in images] if self.image_size else images
        colour = [torch.from_numpy(in_colour(image)).permute(2, 0, 1) for image in scaled]
        inputs = self.processor(colour, do_resize=not self.image_size, return_tensors="pt")
        outputs = self.model(**inputs.to(self.device))
        sizes = [image.shape[:2] for image in images]
        return [
            Found(
                result["boxes"].cpu().double().numpy(),
                result["scores"].cpu().double().numpy(),
                [self.model.config.id2label[label] for label in result["labels"].tolist()],
            )
            for result in self.processor.post_process_object_detection(outputs, min_score, target_sizes=sizes)
        ]
