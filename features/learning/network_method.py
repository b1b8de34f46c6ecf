"""The base of the baselines that are PyTorch networks."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from features.learning import parameters
from features.learning.augmentation import Augmentation, augment
from features.learning.batches import Batch, Rows, map_batches, pack, unpack
from features.learning.loop import Run, train
from features.learning.placement import mirror
from features.learning.streaming import LazySamples
from features.method import Method, Weights, as_decision
from ncars_tools.datasets.groups import Indices, validation_split
from ncars_tools.errors import ModelError, SettingsError
from ncars_tools.events import Events
from ncars_tools.hardware import limit_threads
from ncars_tools.progress import progress

log = logging.getLogger(__name__)

_LABEL_SMOOTHING = 0.05
# A tiny dataset gets smaller batches, or it would be done after a handful of steps.
_FEWEST_BATCHES = 8
_SCORED_AT_ONCE = 32  # every thread holds the maps of that many pictures
# Whole groups seldom make the share that was asked for. Beyond this many times it, training would miss them too much.
_MOST_HELD_OUT = 3
# Classes that are known to be their own mirror image. Of any other, such as "left", that cannot be assumed.
_ROAD_CLASSES = {"background", "cars", "pedestrians", "cyclists", "bicycles", "motorcycles", "trucks", "buses"}


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkMethod(Method):
    """After `fit`, `network_` is the PyTorch module, `history_` has each epoch's scores and `epoch_` is the one kept.

    Args:
        epochs: Passes over the training samples.
        batch_size: Samples in a step.
        validation_share: Held out, in whole groups, to choose the epoch. With 0 the last is kept.
        flips: The class survives a mirror, time reversal and a swap of polarities, as a car's does and a digit's or
            a gesture's does not. Training then uses all three, and a score is the mean with the mirror image's.
        checkpoint: A file written after each epoch. If it exists, training resumes from it.
        jobs: Threads to use; by default PyTorch's choice.
    """

    augmentation: ClassVar[Augmentation]

    canvas_wh: tuple[int, int] = (120, 100)
    epochs: int | None = 60
    batch_size: int = 64
    validation_share: float = 0.08
    flips: bool = True
    seed: int = 0
    checkpoint: str | Path | None = None
    jobs: int | None = None

    @classmethod
    def for_dataset(cls, dataset: Any) -> dict[str, Any]:
        shows_road_users = dataset.protocol and {name.casefold() for name in dataset.classes} <= _ROAD_CLASSES
        flips = dataset.preset in ("ncars", "ncaltech101", "cifar10-dvs") or bool(shows_road_users)
        return {"flips": flips, **super().for_dataset(dataset)}

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self._check_parameters()
        epochs = self._epochs(len(samples))
        targets, groups = self._encode(samples, labels, groups)
        training, validation = self._hold_out(targets, groups)
        steps = min(max(round(len(training) / self.batch_size), _FEWEST_BATCHES), len(training))

        def losses(epoch: int) -> Iterator[Tensor]:
            rng = np.random.default_rng([int(self.seed), epoch])
            for indices in np.array_split(rng.permutation(training), steps):
                batch = [self._augment(sample, rng) for sample in self._arrange(pack([samples[i] for i in indices]))]
                yield self._loss(self._forward(batch, rng), torch.from_numpy(targets[indices]))

        def validate() -> dict[str, float]:
            if len(validation) == 0:
                return {}
            scores, truth = self._scores(LazySamples(samples.__getitem__, validation)), targets[validation]
            return {
                "validation_loss": float(self._loss(torch.from_numpy(scores), torch.from_numpy(truth))),
                "validation_accuracy": float(np.mean(scores.argmax(axis=1) == truth)),
            }

        with self._threads():
            self.network_ = self._starting_network()
            run = Run(self.network_, self._optimisers(), self._identity(samples, targets, training))
            checkpoint = Path(self.checkpoint) if self.checkpoint else None
            train(run, losses, validate, epochs, steps, checkpoint=checkpoint, anneal=self._anneals())
        self.history_, self.epoch_ = run.history, run.chosen_epoch
        return self

    def decision_function(self, samples: Sequence[Events]) -> NDArray[Any]:
        check_is_fitted(self, "network_")
        with self._threads():
            return as_decision(self._scores(samples))

    def weights(self) -> Weights:
        return {name: value.cpu().contiguous().numpy() for name, value in self.network_.state_dict().items()}

    def restore(self, weights: Weights) -> None:
        self._check_parameters()
        self.network_ = self.new_network(len(self.classes_))
        try:
            self.network_.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        except RuntimeError as error:
            raise ModelError("The model's weights do not fit its settings. Train and save it again.") from error

    def details(self, samples: Sequence[Events]) -> dict[str, Any]:
        chosen = {"epoch": self.epoch_, **self.history_[self.epoch_ - 1]} if hasattr(self, "epoch_") else {}
        return {"weights": sum(weight.numel() for weight in self.network_.parameters()), **chosen}

    def new_network(self, classes: int) -> nn.Module:
        """The untrained PyTorch module, in evaluation mode, with the initial weights that `seed` gives."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.seed))
            return self._build(classes).eval()

    def _hold_out(self, targets: NDArray[np.intp], groups: NDArray[Any]) -> tuple[Indices, Indices]:
        if self.validation_share:
            training, validation = validation_split(targets, groups, self.validation_share, int(self.seed))
            is_affordable = len(validation) <= _MOST_HELD_OUT * self.validation_share * len(targets)
            if is_affordable and len(np.unique(targets[validation])) > 1:
                return training, validation
            log.info("There are too few objects or groups for a clean validation part, so the last epoch is kept.")
        return np.arange(len(targets)), np.arange(0)

    def _build(self, classes: int) -> nn.Module:
        raise NotImplementedError

    def _starting_network(self) -> nn.Module:
        return self.new_network(len(self.classes_))

    def _epochs(self, sample_count: int) -> int:
        return parameters.whole("epochs", self.epochs, 1)

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        raise NotImplementedError

    def _forward(self, samples: list[Events], rng: np.random.Generator | None) -> Tensor:
        """Scores, (samples, classes), on the CPU. There is an `rng` only in training."""
        raise NotImplementedError

    def _arrange(self, batch: Batch) -> list[Events]:
        """Check a batch and put its samples where the network expects them."""
        return unpack(batch)

    def _augment(self, sample: Events, rng: np.random.Generator) -> Events:
        return augment(sample, self.augmentation._replace(mirror=bool(self.flips), reverse=bool(self.flips)), rng)

    def _loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(scores, targets, label_smoothing=_LABEL_SMOOTHING)

    def _anneals(self) -> bool:
        return True

    def _views(self) -> Sequence[bool]:
        """Whether each of the views that a score is averaged over is mirrored."""
        return (False, True) if self.flips else (False,)

    def _check_parameters(self) -> None:
        parameters.canvas(self.canvas_wh)
        parameters.whole("batch_size", self.batch_size, 1)
        parameters.whole("seed", self.seed, 0)
        parameters.flag("flips", self.flips)
        if not isinstance(self.validation_share, int | float) or not 0 <= self.validation_share <= 0.5:
            raise SettingsError(f"validation_share must be from 0 to 0.5, but it is {self.validation_share!r}.")
        if not isinstance(self.checkpoint, str | Path | None):
            raise SettingsError(f"checkpoint must be the path of a file, but it is {self.checkpoint!r}.")

    def _scores(self, samples: Sequence[Events]) -> Rows:
        @torch.no_grad()
        def score(batch: Batch, out: Rows) -> None:
            views = []
            for mirrored in self._views():
                view = batch.copy()
                if mirrored:
                    mirror(*view)
                views += self._arrange(view)
            if views:
                parts = (views[start : start + _SCORED_AT_ONCE] for start in range(0, len(views), _SCORED_AT_ONCE))
                scores = torch.cat([self._forward(part, None) for part in parts])
                out[:] = scores.reshape(-1, *out.shape).mean(dim=0).numpy()

        # The matrices are too small to be split across cores well, so each core takes whole batches.
        jobs = torch.get_num_threads() if next(self.network_.parameters()).is_cpu else 1
        with limit_threads(1):
            return map_batches(score, samples, len(self.classes_), jobs=jobs)

    def _identity(self, samples: Sequence[Events], targets: NDArray[Any], training: NDArray[Any]) -> dict[str, Any]:
        """What makes two runs the same. Looking at every sample also finds a bad one before training starts."""
        digest = zlib.crc32(targets.tobytes() + training.tobytes())
        for sample in progress(samples, "Checking the samples", unit=" samples", delay=1):
            digest = zlib.crc32(self._arrange(pack([sample]))[0].view(np.uint8).data, digest)
        return {"method": type(self).__name__, "samples": digest, **self.settings()}

    def _threads(self) -> AbstractContextManager[None]:
        return limit_threads(None if self.jobs is None else parameters.whole("jobs", self.jobs, 1, 4096))
