"""The networks' training loop, and its checkpoint: a safetensors file, so that loading one runs no code."""

import json
import logging
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ModelError, SettingsError
from ncars_tools.progress import progress

log = logging.getLogger(__name__)

VERSION = 1
_KEY = "ncars-tools checkpoint"
_WARM_UP = 0.05
# Before this share of the epochs the learning rate is still high, and a good validation score is luck.
_CHOOSE_AFTER = 0.8


@dataclass
class Run:
    """`identity` is what a checkpoint must share to be resumed. `history` has an entry for each finished epoch."""

    network: nn.Module
    optimisers: list[torch.optim.Optimizer]
    identity: dict[str, Any]
    history: list[dict[str, float]] = field(default_factory=list)
    chosen_epoch: int = 0
    chosen: dict[str, Tensor] = field(default_factory=dict)


def train(
    run: Run,
    losses: Callable[[int], Iterable[Tensor]],
    validate: Callable[[], dict[str, float]],
    epochs: int,
    steps_per_epoch: int,
    *,
    checkpoint: Path | None = None,
    anneal: bool = True,
) -> None:
    """Train `run.network`, and leave it with the weights of the late epoch whose validation loss is lowest.

    `losses(epoch)` yields the loss of each batch, and its randomness must depend on the epoch alone. `validate` gives
    "validation_loss" and other scores, or nothing if there is no validation data: then the last epoch is kept.
    With `anneal` the learning rate rises to each optimiser's own during a warm-up, then falls in a line to zero.
    """
    if checkpoint and checkpoint.exists():
        load_checkpoint(run, checkpoint)
        log.info("Resuming from %s after epoch %d of %d.", checkpoint, len(run.history), epochs)
    elif checkpoint:
        save_checkpoint(run, checkpoint)  # a path that cannot be written should fail now, not after an epoch
    steps, step = epochs * steps_per_epoch, len(run.history) * steps_per_epoch
    with progress(None, "Training", total=steps, initial=step, unit=" steps") as bar:
        for epoch in range(len(run.history), epochs):
            run.network.train()
            total = 0.0
            for loss in losses(epoch):
                done = (step + 0.5) / steps
                _descend(run, loss, min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)) if anneal else 1)
                total += loss.item()
                step += 1
                bar.update()
            run.network.eval()
            run.history.append({"loss": total / steps_per_epoch, **validate()})
            bar.set_postfix({"epoch": f"{epoch + 1}/{epochs}", **run.history[-1]})
            log.debug("Epoch %d of %d: %s", epoch + 1, epochs, run.history[-1])
            if epoch + 1 > _CHOOSE_AFTER * epochs and _is_best(run):
                run.chosen_epoch = epoch + 1
                run.chosen = {name: value.clone() for name, value in run.network.state_dict().items()}
            if checkpoint:
                save_checkpoint(run, checkpoint)
    run.network.load_state_dict(run.chosen)
    run.network.eval()


def _descend(run: Run, loss: Tensor, share_of_peak: float) -> None:
    run.network.zero_grad()
    loss.backward()
    for optimiser in run.optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group.setdefault("peak_lr", group["lr"]) * share_of_peak
        optimiser.step()


def _is_best(run: Run) -> bool:
    latest, chosen = run.history[-1], run.history[run.chosen_epoch - 1]
    return not run.chosen or latest.get("validation_loss", 0) <= chosen.get("validation_loss", 0)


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
