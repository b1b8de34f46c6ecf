"""Loading a detector once a process, in the fastest form that gives the same boxes."""

import copy
import platform
import threading
from functools import lru_cache
from typing import TYPE_CHECKING

from annotate.detectors.interface import Detector, Found, Tuning
from annotate.detectors.weights import Weights, find_weights
from ncars_tools.boxes import iou
from ncars_tools.errors import ModelError

if TYPE_CHECKING:
    from annotate.detectors.hugging_face import TransformersDetector
    from annotate.detectors.yolo import YoloDetector

_AGREEING_IOU = 0.8
_LOADING = threading.Lock()


def load_detector(weights: Weights, tuning: Tuning | None = None) -> Detector:
    """The detector with these weights. On another machine they are found again by name, and must be the same."""
    with _LOADING:
        return _load(weights, tuning or weights.tuning)


@lru_cache(2)
def _load(wanted: Weights, tuning: Tuning) -> Detector:
    weights = find_weights(wanted.name, wanted.revision)
    if weights.sha256 != wanted.sha256:
        raise ModelError(f"{weights.path} on {platform.node()} differs from the weights asked for. Copy them there.")
    detector = _build(weights, tuning.image_size)
    if detector.device.type != "cpu" or platform.machine().lower() not in ("x86_64", "amd64"):
        return detector

    import torch

    from ncars_tools.hardware import fast_bfloat16
    from ncars_tools.simulation import street_picture

    if not torch.backends.mkldnn.is_available():
        return detector
    if fast_bfloat16() and not tuning.full_precision:
        reduced, probe = copy.deepcopy(detector), [street_picture()]
        reduced.speed_up(torch.bfloat16)
        (exact,), (rough,) = detector(probe, tuning.doubt_score), reduced(probe, tuning.doubt_score)
        if _covers(exact, rough, tuning.sure_score) and _covers(rough, exact, tuning.sure_score):
            return reduced
    detector.speed_up(torch.float32)
    return detector


def _build(weights: Weights, image_size: int | None) -> "YoloDetector | TransformersDetector":
    try:
        if weights.is_ultralytics:
            from annotate.detectors.yolo import YoloDetector

            return YoloDetector(weights.path, image_size)
        from annotate.detectors.hugging_face import TransformersDetector

        return TransformersDetector(weights.path, image_size)
    except Exception as error:  # both libraries raise many unrelated types for a bad file
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"{weights.name} cannot be loaded as a detector: {cause}\n"
            "Damaged files, and files that would run code when loaded, are refused. Save or download it again."
        ) from error


def _covers(found: Found, other: Found, sure_score: float) -> bool:
    """Whether each sure box of `found` is in `other` too."""
    overlaps = iou(found.xyxy[found.scores >= sure_score], other.xyxy)
    return bool((overlaps.max(axis=1, initial=0) >= _AGREEING_IOU).all())
