"""The order of the queue, likeliest error first, kept up with what is being learnt."""

import logging
import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate.project.flags import DISAGREES, TOUCHED
from annotate.review.queue.learning import PRIOR, USUAL_SUSPICION, Ranking, evidence, keep_ranking
from annotate.review.queue.table import FLAG_BITS, SampleTable

log = logging.getLogger(__name__)


class Ordering:
    """Ranks the table's rows. Until the first ranking, the flags alone do. `lock` guards the table."""

    def __init__(self, table: SampleTable, lock: AbstractContextManager[Any]) -> None:
        self.table, self.lock = table, lock
        self.note = "by the flags alone"
        self.rankings = 0
        self._suspicion, self._weights = np.zeros(0), PRIOR
        self._odds = np.zeros(0)
        self._learning = False

    def flags(self) -> NDArray[np.uint16]:
        """Each row's flags as bits. Those of a sample that was seen stay as they were then."""
        rows = self.table.rows
        disagrees = (self._suspicions() > 0.5) & ~rows["seen"]
        return rows["flags"] | disagrees * np.uint16(FLAG_BITS[DISAGREES])

    def odds(self) -> NDArray[np.float64]:
        """Each row's log odds of being wrong. A background that a new box touches comes before all others."""
        rows = self.table.rows
        if len(self._odds) != len(rows):
            self._odds = evidence(rows, self._suspicions()) @ self._weights
        return self._odds + 1e3 * (rows["flags"] & FLAG_BITS[TOUCHED] > 0)

    def ranked(self, candidates: NDArray[np.intp], count: int) -> NDArray[np.intp]:
        """The `count` likeliest errors among the rows `candidates`, in order."""
        odds = self.odds()[candidates]
        best = np.flatnonzero(odds >= np.partition(odds, -count)[-count]) if len(odds) > count else np.arange(len(odds))
        return candidates[best[np.argsort(-odds[best], kind="stable")[:count]]]

    def adopt(self, ranking: Ranking) -> None:
        with self.lock:
            self.table.refresh()
            # A sample that came and went before this table heard of it lands in a spare place at the end.
            suspicion = np.full(len(self.table.rows) + 1, USUAL_SUSPICION)
            suspicion[[self.table.row_of.get(each, -1) for each in ranking.sample_ids]] = ranking.suspicion
            self._suspicion, self._weights, self.rankings = suspicion[:-1], ranking.weights, self.rankings + 1
            self._odds = np.zeros(0)
            learnt = f", learnt from {ranking.decisions:,} decisions" if ranking.decisions else ""
            self.note = f"by {'classifier and flags' if ranking.classified else 'the flags'}{learnt}"

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Learn in another process for as long as the block lasts."""
        processes = multiprocessing.get_context("spawn")
        ours, theirs = processes.Pipe()
        ranker = processes.Process(target=keep_ranking, args=(self.table.ledger.project.folder, theirs), daemon=True)
        listener = threading.Thread(target=self._listen, args=(ours,), daemon=True)
        with ours:
            with theirs:
                ranker.start()
            self._learning = True
            listener.start()
            try:
                yield
            finally:
                self._learning = False
                ranker.kill()
                ranker.join()
                listener.join()

    def _listen(self, ranker: Connection) -> None:
        cause = "It may have run out of memory."
        with suppress(EOFError, OSError):
            while True:
                match ranker.recv():
                    case Ranking() as ranking:
                        self.adopt(ranking)
                    case float(share) if not self.rankings:
                        self.note = f"by the flags for now: the classifier has read {share:.0%}"
                    case str(error):
                        cause = error
        if self._learning:
            self.note = "without further learning: see the server's terminal"
            log.warning("The classifier that orders the queue has stopped; the review goes on. %s", cause)

    def _suspicions(self) -> NDArray[np.float64]:
        return np.concatenate([self._suspicion, np.full(len(self.table.rows) - len(self._suspicion), USUAL_SUSPICION)])
