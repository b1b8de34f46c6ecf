"""Loading a detector once a process, in the fastest form that works on this machine."""

import logging
import platform
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from annotate.detectors.interface import Detector, Found, Picture, Tuning
from annotate.detectors.weights import Weights, find_weights
from ncars_tools.boxes import as_boxes
from ncars_tools.errors import ModelError, NcarsError

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_LOADING = threading.Lock()
_TRIAL_PICTURE = np.full((240, 304), 128, np.uint8)


def load_detector(weights: Weights, tuning: Tuning | None = None) -> Detector:
    """The detector with these weights, which several threads may call at once.

    On another machine the weights are found again by name, and must be the same.
    """
    with _LOADING:
        return _load(weights, tuning or weights.tuning, id(weights.detector))


class OnOneThread:
    """Makes every call of a detector on one thread, as Apple's GPUs need and a user's own object may."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.names, self._thread = detector, list(detector.names), ThreadPoolExecutor(1)

    def __call__(self, images: Sequence[Picture], min_score: float) -> list[Found]:
        answers = self._thread.submit(self.detector, images, min_score).result()
        return [Found(as_boxes(xyxy).copy(), np.asarray(scores, float), list(names)) for xyxy, scores, names in answers]


@lru_cache(2)
def _load(wanted: Weights, tuning: Tuning, _which_object: int) -> Detector:
    if wanted.detector is not None:
        return OnOneThread(wanted.detector)
    weights = find_weights(wanted.name, wanted.revision)
    if weights.sha256 != wanted.sha256:
        raise ModelError(f"{weights.path} on {platform.node()} differs from the weights asked for. Copy them there.")

    from ncars_tools.hardware import best_device

    device = best_device(wanted.device)
    detector = _build(weights, tuning.image_size, device)
    if device.type != "cpu":
        detector = OnOneThread(detector)
    elif hasattr(detector, "speed_up") and platform.machine().lower() in ("x86_64", "amd64"):
        try:
            detector.speed_up(tuning.full_precision)
            detector([_TRIAL_PICTURE], tuning.doubt_score)
            return detector
        except Exception as error:  # the fast forms call operators that PyTorch does not promise to keep
            logger.info("This PyTorch runs the detector in its plain, slower form (%s).", _first_line(error))
            detector = _build(weights, tuning.image_size, device)
    try:
        detector([_TRIAL_PICTURE], tuning.doubt_score)
    except Exception as error:
        sized = f"Leave out detection.image_size ({tuning.image_size}), since some models take only certain sizes."
        remedy = sized if tuning.image_size else "Use a model that gives upright boxes."
        raise ModelError(f"{weights.name} loads but cannot run: {_first_line(error)}\n{remedy}") from error
    return detector


def _build(weights: Weights, image_size: int | None, device: "torch.device") -> Detector:
    try:
        if weights.is_ultralytics:
            from annotate.detectors.yolo import YoloDetector

            return YoloDetector(weights.path, image_size, device)
        from annotate.detectors.detr import DetrDetector, is_plain_detr

        if image_size and is_plain_detr(weights.path):
            return DetrDetector(weights.path, image_size, device)
        from annotate.detectors.hugging_face import TransformersDetector

        return TransformersDetector(weights.path, image_size, device)
    except NcarsError:
        raise
    except Exception as error:  # the libraries raise many unrelated types for a bad file
        raise ModelError(
            f"{weights.name} cannot be loaded as a detector: {_first_line(error)}\n"
            "Damaged files, and files that would run code when loaded, are refused. Save or download it again."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
