"""Learning from the decisions made so far which samples are likeliest to be wrong.

This runs in a process of its own. As a thread of the server it would hold the GIL through imports and LAPACK calls,
and a decision would wait a quarter of a second for it.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from annotate.project import Project, Sample
from annotate.project.decisions import Ledger
from annotate.project.flags import DISAGREES, FLAGS, TOUCHED
from annotate.review.queue.table import ACCEPTED, DISPUTED, FLAG_BITS, GONE, REJECTED, UNREVIEWED, SampleTable
from ncars_tools.errors import NcarsError
from ncars_tools.events import Events
from ncars_tools.parallel import core_count

if TYPE_CHECKING:
    from features.learning.streaming import AnyRows

FEATURES_FOLDER = "features"
USUAL_SUSPICION = 0.02  # of a sample that the classifier has not judged

_MEASURED = np.array([FLAG_BITS[flag] for flag in FLAGS if flag not in (TOUCHED, DISAGREES)], np.uint16)
# Log odds of an error before any decision: a constant, the classifier's own log odds, 1 - score, and each flag.
PRIOR = np.array([0.0, 1.0, 1.0, *[1.0] * len(_MEASURED)])
_PRIOR_PRECISION = np.array([0.1, 10.0, 1.0, *[0.5] * len(_MEASURED)])
_SEEN_WEIGHT = 1.1  # just enough to mark a label as confirmed: those seen first are the least typical
_REPORT_EVERY = 512
_REST_PER_FIT = 4
_POLL_S = 0.5


@dataclass(frozen=True)
class Ranking:
    """The classifier's `suspicion` that each proposed label is wrong, and the `weights` of the evidence.

    `decisions` counts those learnt from. It is not `classified` if there were too few classes or groups for folds.
    """

    sample_ids: list[str]
    suspicion: NDArray[np.float64]
    weights: NDArray[np.float64]
    decisions: int
    classified: bool


def evidence(rows: NDArray[Any], suspicion: NDArray[np.float64]) -> NDArray[np.float64]:
    """The columns that `PRIOR` weighs, for rows of the table and the classifier's suspicion of each."""
    suspicion = np.clip(suspicion, 1e-9, 1 - 1e-9)
    log_odds, flags = np.log(suspicion / (1 - suspicion)), rows["flags"][:, None] & _MEASURED > 0
    return np.column_stack([np.ones(len(rows)), log_odds, np.nan_to_num(1 - rows["score"]), flags])


def fit_weights(columns: NDArray[np.float64], wrong: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Logistic regression that starts at the prior and leaves it only as far as the decisions warrant."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds, pull = columns @ weights, _PRIOR_PRECISION * (weights - PRIOR)
        value = np.logaddexp(0, odds).sum() - odds[wrong].sum() + pull @ (weights - PRIOR) / 2
        return value, (expit(odds) - wrong) @ columns + pull

    return minimize(loss, PRIOR, jac=True, method="L-BFGS-B").x


class Ranker:
    """Fits rankings to a table. The samples' features stay in the project's folder, from one review to the next.

    While it computes features, it calls `report` with the share that is done.
    """

    def __init__(self, table: SampleTable, report: Callable[[float], None] = lambda share: None) -> None:
        self.table, self.project, self._report = table, table.ledger.project, report
        self._described: tuple[list[str], AnyRows] | None = None
        self._cores = max(core_count() // 2, 1)  # the browser and the server need the rest
        self.fit_s = 0.0

    def fit(self) -> Ranking:
        """Fit the classifier to the labels as they stand, and the weights to the errors found."""
        import scipy.linalg  # noqa: F401 (its threads can be limited only once it is loaded)

        from features.checks import suspicion_from
        from ncars_tools.hardware import limit_threads

        present = np.flatnonzero(self.table.rows["state"] != GONE)
        rows, samples = self.table.rows.take(present), [self.table.outcome(row).sample for row in present.tolist()]
        features, began = self._features(samples), time.monotonic()
        trust = np.where(np.isin(rows["state"], (REJECTED, DISPUTED)), 0, np.where(rows["seen"], _SEEN_WEIGHT, 1))
        groups = [self.table.number(("group", sample.group)) for sample in samples]
        with limit_threads(self._cores):
            scores = suspicion_from(features, rows["label"], groups, trust)
        # What is learnt is how well the evidence foretold an error in the label that was proposed.
        suspicion = np.where(rows["relabelled"] & rows["seen"], 1 - scores, scores)
        suspicion[scores == 0] = USUAL_SUSPICION
        judged = np.flatnonzero(rows["seen"] & np.isin(rows["state"], (ACCEPTED, REJECTED)))
        wrong = (rows["relabelled"] | (rows["state"] == REJECTED))[judged]
        weights = fit_weights(evidence(rows.take(judged), suspicion[judged]), wrong)
        self.fit_s = time.monotonic() - began
        return Ranking([each.sample_id for each in samples], suspicion, weights, len(judged), bool(scores.any()))

    def _features(self, samples: list[Sample]) -> "AnyRows":
        from features.checks import describe
        from features.learning.streaming import LazySamples

        def read(index: int) -> Events:
            if index % _REPORT_EVERY == 0:
                self._report(index / len(samples))
            return self.project.sample_events(samples[index])

        sources = {name: each.fingerprint for name, each in self.project.imports().items()}
        sources |= {each.name: f"{each.fingerprint} {each.run.reading}" for each in self.project.recordings()}
        keys = [f"{sources.get(each.recording)} {each.position} {each.crop}" for each in samples]
        if not self._described or self._described[0] != keys:
            events, folder = LazySamples(read, range(len(samples))), self.project.folder / FEATURES_FOLDER
            self._described = keys, describe(events, folder=folder, keys=keys, jobs=self._cores)
        return self._described[1]


def keep_ranking(folder: Path, server: Connection) -> None:
    """Send the server a `Ranking` whenever the project has changed, until the server is gone.

    In between it sends the share of the samples read, and it ends with a text if some cannot be.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server
    tqdm.set_lock(threading.RLock())  # its usual lock is a semaphore, which would leak when this process is killed
    _give_way()
    with suppress(ConnectionError):
        try:
            table = SampleTable(Ledger(Project(folder)))
            ranker, rest_s = Ranker(table, server.send), 0.0
            while not server.poll(rest_s):  # the server never writes, so this is its end of the pipe closing
                rest_s, revision = _POLL_S, ranker.project.revision
                if table.refresh() and _awaits_a_look(table.rows).any():
                    try:
                        server.send(ranker.fit())
                    except NcarsError:
                        if ranker.project.revision == revision:  # or else a redo or a remove took the samples away
                            raise
                    rest_s = max(_REST_PER_FIT * ranker.fit_s, _POLL_S)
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
