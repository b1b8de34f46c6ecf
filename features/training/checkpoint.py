"""The state of a training run, and its file: safetensors, so that loading one runs no code."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ModelError, SettingsError

VERSION = 1
_KEY = "ncars-tools checkpoint"


@dataclass
class Run:
    """`identity` is what a checkpoint must share to be resumed. `history` has an entry for each finished epoch."""

    network: nn.Module
    optimisers: list[torch.optim.Optimizer]
    identity: dict[str, Any]
    history: list[dict[str, float]] = field(default_factory=list)
    chosen_epoch: int = 0
    chosen: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(run: Run, path: Path) -> None:
    tensors = {f"network/{name}": value for name, value in run.network.state_dict().items()}
    tensors |= {f"chosen/{name}": value for name, value in run.chosen.items()}
    for number, optimiser in enumerate(run.optimisers):
        for weight, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}/{weight}/{name}": value for name, value in state.items()}
    facts = {"version": VERSION, "identity": run.identity, "history": run.history, "chosen_epoch": run.chosen_epoch}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    text = json.dumps({**facts, "checksum": _checksum(tensors)})
    with atomic_file(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {_KEY: text}))


def load_checkpoint(run: Run, path: Path) -> None:
    """Bring a new `run` to where the file left off."""
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})[_KEY])
        _check_is_same_run(facts, run, path)
        tensors = safetensors.torch.load(path.read_bytes())
        if facts["checksum"] != _checksum(tensors):
            raise ModelError(f"{path} is damaged: its checksum is wrong. Delete it to start again.")
        run.network.load_state_dict(_under("network", tensors))
        for number, optimiser in enumerate(run.optimisers):
            whole = optimiser.state_dict()
            weights = [weight for group in whole["param_groups"] for weight in group["params"]]
            states = {weight: _under(f"optimiser{number}/{weight}", tensors) for weight in weights}
            optimiser.load_state_dict({**whole, "state": {key: state for key, state in states.items() if state}})
        run.history, run.chosen_epoch, run.chosen = facts["history"], facts["chosen_epoch"], _under("chosen", tensors)
    except (SafetensorError, OSError, json.JSONDecodeError, KeyError, RuntimeError) as error:
        raise ModelError(f"{path} is damaged or is not a training checkpoint. Delete it, or name another.") from error


def _check_is_same_run(facts: dict[str, Any], run: Run, path: Path) -> None:
    if facts["version"] > VERSION:
        raise ModelError(f"{path} was written by a newer ncars-tools. Upgrade to resume from it.")
    ours, theirs = json.loads(json.dumps(run.identity)), facts["identity"]
    if differences := [name for name in ours if ours[name] != theirs.get(name)]:
        raise SettingsError(
            f"{path} belongs to a run with different {', '.join(differences)}. Delete it, or name another checkpoint."
        )


def _checksum(tensors: dict[str, Tensor]) -> int:
    return sum(zlib.crc32(value.numpy().tobytes()) for value in tensors.values())


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): value for name, value in tensors.items() if name.startswith(f"{prefix}/")}
