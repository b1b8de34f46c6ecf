"""Finding the detector that a user names: on disk, on the Hugging Face hub, or as an object of their own."""

import hashlib
import json
import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from annotate.detectors import hub
from annotate.detectors.interface import Detector, Tuning
from ncars_tools.errors import ModelError

logger = logging.getLogger(__name__)

DEFAULT_DETECTOR = "Ultralytics/YOLO11"
FALLBACK_DETECTOR = "facebook/detr-resnet-50"

_DEFAULT_FILE = {DEFAULT_DETECTOR: "yolo11s.pt"}
_HUB_NAME = re.compile(r"(hf://)?(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(?:/(?P<file>.+\.pt))?")
_PUBLISHED_YOLO = re.compile(r"yolo(v8|11|26)[nsmlx]\.pt")
_USUAL_FOLDERS = ("runs", "models", "weights", "checkpoints")  # anyone could publish under such a name
_OBJECT_PREFIX = "Python object "

# Only DETR's values were measured; see docs/labelling.md.
_DETR = Tuning(image_size=416, sure_score=0.8, doubt_score=0.1, stride=None)
_OTHER_DETECTORS = Tuning(image_size=None, sure_score=0.4, doubt_score=0.15)
_YOLO = Tuning(image_size=None, sure_score=0.35, doubt_score=0.05)


@dataclass(frozen=True)
class Weights:
    """A detector that is found but not yet loaded, and the `device` to run it on (None: the best one).

    `name` finds its files again, here or on another machine, and `revision` is their commit on the hub, if any. A
    user's own `detector` has no files.
    """

    name: str
    sha256: str
    path: Path
    revision: str | None = None
    device: str | None = None
    detector: Detector | None = field(default=None, compare=False)

    @property
    def is_ultralytics(self) -> bool:
        return self.path.is_file()

    @property
    def tuning(self) -> Tuning:
        if self.detector is not None:
            return _OTHER_DETECTORS
        if self.is_ultralytics:
            return _YOLO
        try:
            model_type = json.loads((self.path / "config.json").read_bytes())["model_type"]
        except (ValueError, KeyError):
            raise ModelError(f"{self.path / 'config.json'} is damaged. Save or download the model again.") from None
        return _DETR if model_type == "detr" else _OTHER_DETECTORS


def find_weights(name: str | os.PathLike[str] | Detector | None = None, revision: str | None = None) -> Weights:
    """Find a detector. What is cached is used without touching the network.

    Args:
        name: A `.pt` file, a transformers folder, `owner/model` or `owner/model/file.pt` on the hub, a published YOLO
            such as `yolo11s.pt`, or a `Detector`. With none, YOLO11s, or DETR where the hub refuses that.
        revision: The commit on the hub. Without it, the one in the cache, or else the newest.
    """
    if name is None:
        return _default()
    if not isinstance(name, str | os.PathLike):
        return _own(name)
    if str(name).startswith(_OBJECT_PREFIX):
        raise ModelError(f"Only Python can run a {name}. Hand it to `label` again, as `detector`.")
    path = Path(name).expanduser().absolute()
    if path.exists() and not revision:
        return Weights(str(path), _digest(path), path)
    repository, file = _on_the_hub(str(name), surely=bool(revision))
    path, revision = hub.cached(repository, file, revision) or hub.download(repository, file, revision)
    return Weights(str(name), _digest(path), path, revision)


def _default() -> Weights:
    """A project keeps its detector, so a passing failure of the hub must not choose it."""
    try:
        return find_weights(DEFAULT_DETECTOR)
    except hub.HubError as error:
        if not (error.refused or (error.offline and hub.cached(FALLBACK_DETECTOR))):
            raise
        logger.info("YOLO11s cannot be downloaded here (%s); using %s.", error.cause, FALLBACK_DETECTOR)
        return find_weights(FALLBACK_DETECTOR)


def _own(detector: object) -> Weights:
    """An object is known by its class, its words and, if it has one, its `version`."""
    if not isinstance(detector, Detector):
        raise ModelError(
            f"A {type(detector).__name__} is no detector. It needs `names`, the list of its words, and must be "
            "callable as detector(images, min_score), giving (xyxy, scores, names) for each image."
        )
    name = _OBJECT_PREFIX + type(detector).__qualname__
    identity = repr((name, list(detector.names), getattr(detector, "version", None)))
    return Weights(name, hashlib.sha256(identity.encode()).hexdigest(), Path(), detector=detector)


def _on_the_hub(name: str, surely: bool) -> tuple[str, str | None]:
    """The repository and file that a name stands for. What looks like a mistyped path is never sent to the hub."""
    if published := _PUBLISHED_YOLO.fullmatch(name):
        return f"Ultralytics/YOLO{published[1]}", name
    if (parts := _HUB_NAME.fullmatch(name)) and not parts["repository"].endswith(".pt"):
        owner, file = parts["owner"], parts["file"]
        like_a_path = "/" in (file or "") or owner in _USUAL_FOLDERS or Path(owner).is_dir()
        if surely or name.startswith("hf://") or not like_a_path:
            return parts["repository"], file or _DEFAULT_FILE.get(parts["repository"])
    raise ModelError(
        f"The detector {name} is no file and no folder (from {Path.cwd()}). Check the path. "
        f"For a model on the hub, write it as hf://{FALLBACK_DETECTOR}."
    )


def _digest(path: Path) -> str:
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    if not (files and (path / "config.json").is_file() if path.is_dir() else path.suffix == ".pt"):
        raise ModelError(
            f"{path} is no detector. Give an ultralytics .pt file, or a folder with config.json, "
            "preprocessor_config.json and .safetensors weights."
        )
    digest = hashlib.sha256()
    for each in files:
        with each.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
