"""Finding a detector's files, on disk or on the Hugging Face hub."""

import hashlib
import json
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from annotate.detectors.interface import Tuning
from ncars_tools.errors import ModelError

logger = logging.getLogger(__name__)

DEFAULT_DETECTOR = "Ultralytics/YOLO11"
FALLBACK_DETECTOR = "facebook/detr-resnet-50"

_DEFAULT_FILE = {DEFAULT_DETECTOR: "yolo11s.pt"}
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.pt))?")
_HUB_TIMEOUT_S = 4

# Only DETR's values were measured; see docs/labelling.md.
_DETR = Tuning(image_size=416, sure_score=0.73, doubt_score=0.1)
_OTHER_TRANSFORMERS = Tuning(image_size=None, sure_score=0.4, doubt_score=0.15)
_YOLO = Tuning(image_size=None, sure_score=0.35, doubt_score=0.05)


@dataclass(frozen=True)
class Weights:
    """`name` finds the files again, here or on another machine; `revision` is their commit on the hub, if any."""

    name: str
    sha256: str
    path: Path
    revision: str | None = None

    @property
    def is_ultralytics(self) -> bool:
        return self.path.is_file()

    @property
    def tuning(self) -> Tuning:
        if self.is_ultralytics:
            return _YOLO
        try:
            model_type = json.loads((self.path / "config.json").read_bytes())["model_type"]
        except (ValueError, KeyError):
            raise ModelError(f"{self.path / 'config.json'} is damaged. Save or download the model again.") from None
        return _DETR if model_type == "detr" else _OTHER_TRANSFORMERS


def find_weights(name: str | os.PathLike[str] | None = None, revision: str | None = None) -> Weights:
    """Weights from a `.pt` file, a transformers folder, or the hub as `owner/model` or `owner/model/file.pt`.

    With no name, YOLO11s; where that cannot be had, DETR. What is cached is used without touching the network.
    """
    if name is None:
        try:
            return find_weights(DEFAULT_DETECTOR)
        except ModelError:
            logger.info("YOLO11s (%s) cannot be downloaded here; using %s.", DEFAULT_DETECTOR, FALLBACK_DETECTOR)
            return find_weights(FALLBACK_DETECTOR)
    path = Path(name).expanduser().absolute()
    if path.exists():
        return Weights(str(path), _digest(path), path)
    hub_name = _HUB_NAME.fullmatch(str(name))
    if not hub_name or hub_name[1].endswith(".pt"):
        raise ModelError(f"The detector {name} is no file, no folder and no hub name such as {FALLBACK_DETECTOR}.")
    path, revision = _from_hub(hub_name[1], hub_name[2] or _DEFAULT_FILE.get(hub_name[1]), revision)
    return Weights(str(name), _digest(path), path, revision)


def _from_hub(repository: str, file: str | None, revision: str | None) -> tuple[Path, str]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    needed = [file] if file else ["config.json", "preprocessor_config.json", "model.safetensors"]
    paths = [hub.try_to_load_from_cache(repository, each, revision=revision) for each in needed]
    if not all(isinstance(path, str) for path in paths):
        try:
            # A download waits and retries for minutes on a dead network; this one question does not.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, needed[-1], revision=revision), timeout=_HUB_TIMEOUT_S)
            logger.info("Downloading %s from the Hugging Face hub.", repository)
            paths = [hub.hf_hub_download(repository, each, revision=revision) for each in needed]
        except Exception as error:  # the hub's client raises many unrelated types
            raise ModelError(
                f"{needed[-1]} of {repository} cannot be had from the Hugging Face hub ({type(error).__name__}). "
                "Check the name and the network, or give --detector a local .pt file or model folder."
            ) from error
    snapshot = Path(str(paths[0])).parents[needed[0].count("/")]
    return snapshot / (file or ""), snapshot.name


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
