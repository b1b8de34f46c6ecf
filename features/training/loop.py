"""The training loop of both networks."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from torch import Tensor

from features.training.checkpoint import Run, load_checkpoint, save_checkpoint
from ncars_tools.progress import progress

log = logging.getLogger(__name__)

_WARM_UP = 0.05
# Before this share of the epochs the learning rate is still high, and a good validation score is luck.
_CHOOSE_AFTER = 0.8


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
