"""Fetching a detector's files from the Hugging Face hub, once."""

import logging
import os
import time
from http import HTTPStatus
from pathlib import Path

from ncars_tools.errors import ModelError

logger = logging.getLogger(__name__)

_MODEL_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_TIMEOUTS_S = (4, 8, 16)  # of each try
_PAUSE_S = 1
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
# By name, since releases of the hub's client use different HTTP libraries.
_NO_NETWORK = ("ConnectError", "ConnectTimeout", "ProxyError", "OfflineModeIsEnabled")


class HubError(ModelError):
    """The hub `refused` the files, or this machine is `offline`, or else a later try may work."""

    def __init__(self, wanted: str, error: Exception) -> None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        self.refused, self.offline = status in _REFUSALS, type(error).__name__ in _NO_NETWORK
        self.cause = f"it answered {status}" if status else "no connection" if self.offline else type(error).__name__
        remedy = "Check the name" if self.refused else "Check the network and try again"
        super().__init__(
            f"{wanted} cannot be had from the Hugging Face hub ({self.cause}). "
            f"{remedy}, or give --detector another model, a local .pt file or a model folder."
        )


def cached(repository: str, file: str | None = None, revision: str | None = None) -> tuple[Path, str] | None:
    """Where a `.pt` file, or with none a transformers model, lies in the hub's cache, and its commit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    needed = [file] if file else _MODEL_FILES
    paths = [try_to_load_from_cache(repository, each, revision=revision) for each in needed]
    return _snapshot(paths[0], file) if all(isinstance(path, str) for path in paths) else None


def download(repository: str, file: str | None, revision: str | None) -> tuple[Path, str]:
    """As `cached`, after downloading. A hub that is slow or busy is asked a few times."""
    import huggingface_hub as hub

    needed = [file] if file else _MODEL_FILES
    for timeout_s in _TIMEOUTS_S:
        try:
            # A download waits and retries for minutes on a dead network; this one question does not.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, needed[-1], revision=revision), timeout=timeout_s)
            logger.info("Downloading %s from the Hugging Face hub.", repository)
            paths = [hub.hf_hub_download(repository, each, revision=revision) for each in needed]
            break
        except Exception as error:  # the hub's client raises many unrelated types
            failure = HubError(f"{needed[-1]} of {repository}", error)
            if failure.refused or failure.offline or timeout_s == _TIMEOUTS_S[-1]:
                raise failure from error
            time.sleep(_PAUSE_S)
    return _snapshot(paths[0], file)


def _snapshot(first_path: object, file: str | None) -> tuple[Path, str]:
    folder = Path(str(first_path)).parents[(file or "").count("/")]
    return folder / (file or ""), folder.name
