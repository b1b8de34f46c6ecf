"""Learning from the decisions made so far which samples are likeliest to be wrong.

This runs in a process of its own. As a thread of the server it would hold the GIL through imports and LAPACK calls,
and a decision would wait a quarter of a second for it.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate.project import Project
from annotate.project.decisions import Ledger
from annotate.project.flags import DISAGREES, REASONS, TOUCHED
from annotate.review.queue.table import ACCEPTED, DISPUTED, FLAG_BITS, GONE, REJECTED, UNREVIEWED, Table
from ncars_tools.errors import NcarsError
from ncars_tools.parallel import core_count
from ncars_tools.protocol import CropBox

NO_BELIEF = 0.02

_HINTS = np.array([FLAG_BITS[reason] for reason in REASONS if reason not in (TOUCHED, DISAGREES)], np.uint8)
# Log odds of an error before any decision: a constant, the classifier's own log odds, 1 - score, and each hint.
PRIOR = np.array([0.0, 1.0, 1.0, *[1.0] * len(_HINTS)])
_PRIOR_PRECISION = np.array([0.1, 10.0, 1.0, *[0.5] * len(_HINTS)])
_SEEN_WEIGHT = 1.1  # just enough to mark a label as confirmed: those seen first are the least typical
_BATCH = 1024
_REST_PER_FIT = 4
_POLL_S = 0.5


@dataclass(frozen=True)
class Lesson:
    """The classifier's `belief` that each proposed label is wrong, and the `weights` of the evidence.

    `decisions` counts those learnt from. It is not `classified` if there were too few classes or groups for folds.
    """

    sample_ids: list[str]
    belief: NDArray[np.float64]
    weights: NDArray[np.float64]
    decisions: int
    classified: bool


def evidence(rows: NDArray[Any], belief: NDArray[np.float64]) -> NDArray[np.float64]:
    """The columns that `PRIOR` weighs, for rows of the table and the classifier's belief that each is wrong."""
    belief = np.clip(belief, 1e-9, 1 - 1e-9)
    hints = rows["flags"][:, None] & _HINTS > 0
    return np.column_stack([np.ones(len(rows)), np.log(belief / (1 - belief)), np.nan_to_num(1 - rows["score"]), hints])


def fit_weights(columns: NDArray[np.float64], wrong: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Logistic regression that starts at the prior and leaves it only as far as the decisions warrant."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds, pull = columns @ weights, _PRIOR_PRECISION * (weights - PRIOR)
        value = np.logaddexp(0, odds).sum() - odds[wrong].sum() + pull @ (weights - PRIOR) / 2
        return value, (expit(odds) - wrong) @ columns + pull

    return minimize(loss, PRIOR, jac=True, method="L-BFGS-B").x


class Learner:
    """Keeps the features of a table's samples from one lesson to the next."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._descriptions = np.zeros((0, 0), np.float32)
        self._described: dict[int, CropBox] = {}
        self._cores = max(core_count() // 2, 1)  # the browser and the server need the rest

    def read(self, report: Callable[[float], None] = lambda share: None) -> None:
        """Compute the features of crops that are new or have moved, and `report` the share done."""
        from features.checks import describe

        samples = {row: self.table.outcome(row).sample for row in self._present().tolist()}
        stale = [row for row, each in samples.items() if self._described.get(row) != each.xyxy]
        for first in range(0, len(stale), _BATCH):
            report(first / len(stale))
            batch = stale[first : first + _BATCH]
            events = [self.table.ledger.project.sample_events(samples[row]) for row in batch]
            fresh = describe(events, jobs=self._cores)
            if stale[-1] >= len(self._descriptions):
                self._descriptions = np.resize(self._descriptions, (stale[-1] + 1, fresh.shape[1]))
            self._descriptions[batch] = fresh
            self._described.update((row, samples[row].xyxy) for row in batch)

    def learn(self) -> Lesson:
        """Fit the classifier to the labels as they stand, and the weights to the errors found."""
        import scipy.linalg  # noqa: F401 (its threads can be limited only once it is loaded)

        from features.checks import suspicion_from
        from ncars_tools.hardware import limit_threads

        self.read()
        present = self._present()
        rows, samples = self.table.rows.take(present), [self.table.outcome(row).sample for row in present.tolist()]
        trust = np.where(np.isin(rows["state"], (REJECTED, DISPUTED)), 0, np.where(rows["seen"], _SEEN_WEIGHT, 1))
        groups = [self.table.number(("group", sample.group)) for sample in samples]
        with limit_threads(self._cores):
            suspicion = suspicion_from(self._descriptions.take(present, axis=0), rows["label"], groups, trust)
        # What is learnt is how well the evidence foretold an error in the label that was proposed.
        belief = np.where(rows["relabelled"] & rows["seen"], 1 - suspicion, suspicion)
        belief[suspicion == 0] = NO_BELIEF
        judged = np.flatnonzero(rows["seen"] & np.isin(rows["state"], (ACCEPTED, REJECTED)))
        wrong = (rows["relabelled"] | (rows["state"] == REJECTED))[judged]
        weights = fit_weights(evidence(rows.take(judged), belief[judged]), wrong)
        return Lesson([each.sample_id for each in samples], belief, weights, len(judged), bool(suspicion.any()))

    def _present(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.table.rows["state"] != GONE)


def keep_learning(folder: Path, server: Connection) -> None:
    """Send the server a `Lesson` whenever the project has changed, until the server is gone.

    In between it sends the share of the samples read, and it ends with a text if some cannot be.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server
    _give_way()
    with suppress(ConnectionError):
        try:
            table = Table(Ledger(Project(folder)))
            learner, rest_s = Learner(table), 0.0
            while not server.poll(rest_s):  # the server never writes, so this is its end of the pipe closing
                rest_s = _POLL_S
                if table.refresh() and _awaits_a_look(table.rows).any():
                    learner.read(server.send)
                    began = time.monotonic()
                    server.send(learner.learn())
                    rest_s = max(_REST_PER_FIT * (time.monotonic() - began), _POLL_S)
        except NcarsError as error:
            server.send(str(error))


def _give_way() -> None:
    """Only Linux's idle class hands a core over the moment that the server or the browser wakes."""
    if sys.platform != "win32":
        os.setsid()  # Linux shares time out by session, and would charge the server for this work
        os.nice(19)
    if sys.platform == "linux":
        with suppress(OSError):  # some sandboxes refuse it
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _awaits_a_look(rows: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isin(rows["state"], (UNREVIEWED, ACCEPTED)) & ~rows["seen"]
