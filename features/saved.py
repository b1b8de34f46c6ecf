"""Trained methods as safetensors files: plain arrays and JSON, so that loading one runs no code."""

import json
import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from sklearn.utils.validation import check_is_fitted

from features.method import RUN_PARAMETERS, Method, Weights
from features.registry import METHODS, make_method, method_name
from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ModelError, NcarsError
from ncars_tools.hardware import best_device

VERSION = 1
_KEY = "ncars-tools"


def save_model(method: Method, path: str | os.PathLike[str], class_names: Sequence[str] | None = None) -> None:
    """Write a trained method. Given `class_names`, by label, the loaded model predicts names."""
    require_baseline(method_name(method))
    check_is_fitted(method, "classes_")
    classes = method.classes_.tolist()
    if class_names is not None:
        classes = [class_names[label] for label in classes]
    weights = {name: np.array(values, order="C") for name, values in method.weights().items()}
    about = {"version": VERSION, "method": method_name(method), "parameters": method.settings(), "classes": classes}
    text = json.dumps(about | {"longest_us": method.longest_us_})
    with atomic_file(Path(path)) as partial:
        partial.write_bytes(save(weights, {_KEY: text, "sha256": _digest(text, weights)}))


def load_model(
    path: str | os.PathLike[str], *, jobs: int | None = None, device: str | None = None, scheduler: str | None = None
) -> Method:
    """The trained method in a file written by `save_model` or `ncars evaluate --save`.

    `jobs`, `device` and `scheduler` say where it is to run, if it has such a parameter.
    """
    where = {"jobs": jobs, "device": device, "scheduler": scheduler}
    if device:
        best_device(device)  # a device that does not work is not the file's fault
    remedy = "Make it again with: ncars evaluate DATASET --save MODEL"
    if not Path(path).is_file():
        raise ModelError(f"There is no model file {path}. Make one with: ncars evaluate DATASET --save MODEL")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise ModelError(f"{path} was not saved by ncars-tools, or is damaged. {remedy}")
            about = json.loads(metadata[_KEY])
            if about["version"] > VERSION:
                raise ModelError(f"{path} was saved by a newer ncars-tools. Upgrade to load it.")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{path} is not a saved model, or is damaged ({error}). {remedy}") from None
    if metadata.get("sha256") != _digest(metadata[_KEY], weights):
        raise ModelError(f"{path} is damaged: its checksum is wrong. {remedy}")
    try:
        require_baseline(about["method"])  # any other name would be a module to import
        stored = {name: value for name, value in about["parameters"].items() if name not in RUN_PARAMETERS}
        method = make_method(about["method"], **stored | {"canvas_wh": tuple(stored["canvas_wh"])})
        method.set_params(**{name: value for name, value in where.items() if name in method.get_params()})
        method.classes_ = np.array(about["classes"])
        method.longest_us_ = about.get("longest_us")
        method.restore(weights)
    except (NcarsError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ModelError(f"{path} is damaged ({error}). {remedy}") from None
    return method


def require_baseline(name: str) -> None:
    """Only the baselines can be saved, since loading any other class would run code that the file chooses."""
    if name not in METHODS:
        raise ModelError(f"There is no method {name!r} among the baselines, and only those are saved and loaded.")


def _digest(text: str, weights: Weights) -> str:
    digest = sha256(text.encode())
    for name, values in sorted(weights.items()):
        digest.update(f"{name}{values.dtype}{values.shape}".encode() + values.tobytes())
    return digest.hexdigest()
