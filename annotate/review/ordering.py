"""Which samples are likeliest to be wrong. A background thread learns this from the decisions made so far."""

import logging
import os
import sys
import threading
import time
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from annotate.project import Sample
from annotate.project.flags import DISAGREES, REASONS, TOUCHED
from annotate.review.table import ACCEPTED, DISPUTED, FLAG_BITS, GONE, REJECTED, UNREVIEWED, Table
from ncars_tools.errors import NcarsError
from ncars_tools.events import Events
from ncars_tools.parallel import core_count
from ncars_tools.protocol import CropBox

log = logging.getLogger(__name__)

_HINTS = np.array([FLAG_BITS[reason] for reason in REASONS if reason not in (TOUCHED, DISAGREES)], np.uint8)
# Log odds of an error before any decision: a constant, the classifier's own log odds, 1 - score, and each hint.
_PRIOR = np.array([0.0, 1.0, 1.0, *[1.0] * len(_HINTS)])
_PRIOR_PRECISION = np.array([0.1, 10.0, 1.0, *[0.5] * len(_HINTS)])
_NO_BELIEF = 0.02
_SEEN_WEIGHT = 1.1  # just enough to mark a label as confirmed: those seen first are the least typical
_BATCH = 64
_REST_PER_FIT = 4


def evidence(rows: NDArray[Any], belief: NDArray[np.float64]) -> NDArray[np.float64]:
    """The columns that `_PRIOR` weighs, for rows of the table and the classifier's belief that each is wrong."""
    belief = np.clip(belief, 1e-9, 1 - 1e-9)
    hints = rows["flags"][:, None] & _HINTS > 0
    return np.column_stack([np.ones(len(rows)), np.log(belief / (1 - belief)), np.nan_to_num(1 - rows["score"]), hints])


def fit_weights(columns: NDArray[np.float64], wrong: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Logistic regression that starts at the prior and leaves it only as far as the decisions warrant."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds, pull = columns @ weights, _PRIOR_PRECISION * (weights - _PRIOR)
        value = np.logaddexp(0, odds).sum() - odds[wrong].sum() + pull @ (weights - _PRIOR) / 2
        return value, (expit(odds) - wrong) @ columns + pull

    return minimize(loss, _PRIOR, jac=True, method="L-BFGS-B").x


class Ordering:
    """Ranks the table's rows. Until the classifier has run, the hints alone do. `lock` guards the table."""

    def __init__(self, table: Table, lock: AbstractContextManager[Any]) -> None:
        self.table, self.lock = table, lock
        self.note = "by the hints alone"
        self.fits = 0
        self._belief, self._weights = np.zeros(0), _PRIOR
        self._descriptions = np.zeros((0, 0), np.float32)
        self._described: dict[int, CropBox] = {}
        self._wanted, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_learning, name="ordering", daemon=True)

    def flags(self) -> NDArray[np.uint8]:
        """Each row's reasons as bits. Those of a sample that was seen stay as they were then."""
        rows = self.table.rows
        disagrees = (self._beliefs() > 0.5) & ~rows["seen"]
        return rows["flags"] | disagrees * np.uint8(FLAG_BITS[DISAGREES])

    def ranked(self, candidates: NDArray[np.intp]) -> NDArray[np.intp]:
        """The rows `candidates`, likeliest error first."""
        rows = self.table.rows.take(candidates)
        odds = evidence(rows, self._beliefs()[candidates]) @ self._weights
        return candidates[np.argsort(-odds - 1e3 * (rows["flags"] & FLAG_BITS[TOUCHED] > 0), kind="stable")]

    def start(self) -> None:
        self._wanted.set()
        self._thread.start()

    def nudge(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()
        self._thread.join()

    def learn(self) -> float:
        """Fit the classifier to the labels as they stand, and the weights to the errors found. Returns the seconds."""
        import scipy.linalg  # noqa: F401 (its threads can be limited only once it is loaded)

        from features.checks import suspicion_from

        with self.lock:
            everything = self.table.rows.copy()
            standing = self.table.ledger.outcomes.copy()
        present = np.flatnonzero(everything["state"] != GONE)
        samples = [standing[self.table.ids[row]].sample for row in present.tolist()]
        if not samples or not self._describe(dict(zip(present.tolist(), samples, strict=True))):
            return 0
        began = time.monotonic()
        rows = everything.take(present)
        trust = np.where(np.isin(rows["state"], (REJECTED, DISPUTED)), 0, np.where(rows["seen"], _SEEN_WEIGHT, 1))
        numbers: dict[str, int] = {}
        groups = [numbers.setdefault(sample.group, len(numbers)) for sample in samples]
        with threadpool_limits(max(core_count() // 2, 1)):  # the browser and the server need the rest
            suspicion = suspicion_from(self._descriptions.take(present, axis=0), rows["label"], groups, trust)
        # What is learnt is how well the evidence foretold an error in the label that was proposed.
        belief = np.full(len(everything), _NO_BELIEF)
        if suspicion.any():
            belief[present] = np.where(rows["relabelled"] & rows["seen"], 1 - suspicion, suspicion)

        judged = np.flatnonzero(everything["seen"] & np.isin(everything["state"], (ACCEPTED, REJECTED)))
        wrong = (everything["relabelled"] | (everything["state"] == REJECTED))[judged]
        weights = fit_weights(evidence(everything.take(judged), belief[judged]), wrong)
        with self.lock:
            self._belief, self._weights, self.fits = belief, weights, self.fits + 1
            source = "classifier and hints" if suspicion.any() else "the hints"
            self.note = f"by {source}" + (f", learnt from {len(judged):,} decisions" if len(judged) else "")
        return time.monotonic() - began

    def _beliefs(self) -> NDArray[np.float64]:
        return np.concatenate([self._belief, np.full(len(self.table.rows) - len(self._belief), _NO_BELIEF)])

    def _describe(self, samples: dict[int, Sample]) -> bool:
        """Compute the features of crops that are new or have moved. False if stopped on the way."""
        from features.checks import describe

        stale = [row for row, each in samples.items() if self._described.get(row) != each.xyxy]
        for first in range(0, len(stale), _BATCH):
            if self._stopped.is_set():
                return False
            if not self.fits:
                self.note = f"by the hints; the classifier has read {first / len(stale):.0%}"
            batch = stale[first : first + _BATCH]
            fresh = describe([self._events(samples[row]) for row in batch], jobs=1)
            if stale[-1] >= len(self._descriptions):
                self._descriptions = np.resize(self._descriptions, (stale[-1] + 1, fresh.shape[1]))
            self._descriptions[batch] = fresh
            self._described.update((row, samples[row].xyxy) for row in batch)
        return True

    def _events(self, sample: Sample) -> Events:
        with self.lock:  # only to give way while a reviewer is being served
            pass
        return self.table.ledger.project.sample_events(sample)

    def _keep_learning(self) -> None:
        if sys.platform == "linux":  # where a thread has a priority of its own
            os.nice(10)
        while self._wanted.wait() and not self._stopped.is_set():
            self._wanted.clear()
            try:
                seconds = self.learn() if (self.table.rows["state"] == UNREVIEWED).any() else 0
            except NcarsError as error:
                self.note = "by the hints alone: the classifier could not read every sample"
                log.warning("The queue is ordered without the classifier. %s", error)
                return
            self._stopped.wait(max(seconds * _REST_PER_FIT, 0.5))
