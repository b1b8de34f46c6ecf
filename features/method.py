"""What every baseline is: a scikit-learn classifier of event samples that can be saved as plain arrays."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from ncars_tools.errors import DatasetError, ModelError
from ncars_tools.events import Events, as_events
from ncars_tools.protocol import Protocol

Weights = dict[str, NDArray[Any]]

# These say where a method runs, not what it computes. A saved file must not choose them for whoever loads it.
RUN_PARAMETERS = frozenset({"jobs", "scheduler", "checkpoint", "device", "pretrained"})

_USUAL = Protocol()  # N-CARS's rules, which the defaults suit
_NOTABLY_LARGER = 1.5
_SAMPLES_TO_SURVEY = 200


class Method(ClassifierMixin, BaseEstimator):
    """Base of the baselines.

    A subclass takes JSON-able constructor parameters, `canvas_wh` and `seed` among them, with the N-CARS values as
    defaults. It writes `fit` (which starts with `_encode`), `decision_function`, `weights` and `restore`.
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Parameters that differ from the defaults, by `Dataset.preset`."""
    lengths: ClassVar[tuple[str, ...]] = ()
    """Parameters in pixels that grow with a dataset whose crops are larger than N-CARS's."""
    times: ClassVar[tuple[str, ...]] = ()
    """Parameters in microseconds that follow a dataset's window."""

    canvas_wh: tuple[int, int]
    seed: int
    classes_: NDArray[Any]
    longest_us_: int | None = None  # of the training samples that were surveyed

    @classmethod
    def for_dataset(cls, dataset: Any) -> dict[str, Any]:
        """The constructor parameters that suit a `Dataset`."""
        chosen: dict[str, Any] = {"canvas_wh": tuple(dataset.canvas_wh)} if dataset.canvas_wh else {}
        if dataset.preset not in ("ncars", None):
            return chosen | dict(cls.presets.get(dataset.preset, {}))
        growth = math.sqrt(math.prod(dataset.canvas_wh or (0, 0)) / (_USUAL.max_width * _USUAL.max_height))
        if growth >= _NOTABLY_LARGER:
            chosen |= {name: round(getattr(cls, name) * growth) for name in cls.lengths}
        return chosen | cls._times_for((dataset.protocol or _USUAL).window_us)

    @classmethod
    def _times_for(cls, window_us: float) -> dict[str, int]:
        return {name: math.ceil(getattr(cls, name) * window_us / _USUAL.window_us) for name in cls.times}

    def fit(self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. Whatever is tuned is tuned on a part of the samples that divides none of `groups`."""
        raise NotImplementedError

    def decision_function(self, samples: Sequence[Events]) -> NDArray[Any]:
        """Scores, (samples, classes); with two classes (samples,), above zero for the second."""
        raise NotImplementedError

    def predict(self, samples: Sequence[Events]) -> NDArray[Any]:
        self._require_fitted()
        return self.classes_[best_class(self.decision_function(samples))]

    def settings(self) -> dict[str, Any]:
        """The parameters that define the method, as JSON has them."""
        kept = {name: value for name, value in self.get_params().items() if name not in RUN_PARAMETERS}
        return json.loads(json.dumps(kept, default=lambda value: value.tolist()))

    def weights(self) -> Weights:
        """All that was learnt, but for `classes_`."""
        raise NotImplementedError

    def restore(self, weights: Weights) -> None:
        """Take up `weights` in place of training. The parameters and `classes_` are already set."""
        raise NotImplementedError

    def details(self, samples: Sequence[Events]) -> dict[str, Any]:
        """JSON-able facts about the trained model for the report, such as what validation chose."""
        return {}

    def _require_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"This {type(self).__name__} is not trained yet. Call fit, or use load_model.")

    def _encode(
        self, samples: Sequence[Events], labels: ArrayLike, groups: ArrayLike | None
    ) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """Check the training set and set `classes_`. Returns each sample's index into `classes_`, and its group."""
        labels = np.asarray(labels)
        groups = np.arange(len(samples)) if groups is None else np.asarray(groups)
        if not labels.shape == groups.shape == (len(samples),):
            raise DatasetError(f"There are {len(samples)} samples but {labels.size} labels and {groups.size} groups.")
        self.classes_, targets = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise DatasetError(f"Training needs samples of two classes or more, but they have {len(self.classes_)}.")
        self.longest_us_ = max(durations_us(samples))
        return targets, groups


def surveyed(count: int) -> range:
    """Evenly spread indices of enough samples to tell what a dataset's are like."""
    return range(0, count, count // _SAMPLES_TO_SURVEY + 1)


def durations_us(samples: Sequence[Events]) -> list[int]:
    """How long each surveyed sample lasts."""
    times = (as_events(samples[index])["t"] for index in surveyed(len(samples)))
    return [int(np.ptp(t)) if len(t) else 0 for t in times]


def best_class(scores: NDArray[Any]) -> NDArray[np.intp]:
    """The index of the winning class for each row of a `decision_function`. A tie goes to the first."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def as_decision(scores: NDArray[Any]) -> NDArray[Any]:
    """One score a class, in the shape that `decision_function` returns."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def class_scores(decision: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `as_decision`, but for a constant in each row."""
    return np.column_stack([np.zeros_like(decision), decision]) if decision.ndim == 1 else decision


def shaped(weights: Weights, name: str, *shape: int) -> NDArray[np.float32]:
    """A saved array, once it is known to have the shape that compiled code will take for granted."""
    if weights[name].shape != shape:
        raise ModelError(f"{name} has shape {weights[name].shape} where the settings need {shape}")
    return np.array(weights[name], np.float32)
