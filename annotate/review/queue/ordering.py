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
from annotate.review.queue.learning import NO_BELIEF, PRIOR, Lesson, evidence, keep_learning
from annotate.review.queue.table import FLAG_BITS, Table

log = logging.getLogger(__name__)


class Ordering:
    """Ranks the table's rows. Until the first lesson, the hints alone do. `lock` guards the table."""

    def __init__(self, table: Table, lock: AbstractContextManager[Any]) -> None:
        self.table, self.lock = table, lock
        self.note = "by the hints alone"
        self.lessons = 0
        self._belief, self._weights = np.zeros(0), PRIOR
        self._odds = np.zeros(0)
        self._learning = False

    def flags(self) -> NDArray[np.uint8]:
        """Each row's reasons as bits. Those of a sample that was seen stay as they were then."""
        rows = self.table.rows
        disagrees = (self._beliefs() > 0.5) & ~rows["seen"]
        return rows["flags"] | disagrees * np.uint8(FLAG_BITS[DISAGREES])

    def ranked(self, candidates: NDArray[np.intp], count: int) -> NDArray[np.intp]:
        """The `count` likeliest errors among the rows `candidates`, in order."""
        rows = self.table.rows
        if len(self._odds) != len(rows):
            self._odds = evidence(rows, self._beliefs()) @ self._weights
        odds = (self._odds + 1e3 * (rows["flags"] & FLAG_BITS[TOUCHED] > 0))[candidates]
        best = np.flatnonzero(odds >= np.partition(odds, -count)[-count]) if len(odds) > count else np.arange(len(odds))
        return candidates[best[np.argsort(-odds[best], kind="stable")[:count]]]

    def adopt(self, lesson: Lesson) -> None:
        with self.lock:
            self.table.refresh()
            # A sample that came and went before this table heard of it lands in a spare place at the end.
            belief = np.full(len(self.table.rows) + 1, NO_BELIEF)
            belief[[self.table.row_of.get(each, -1) for each in lesson.sample_ids]] = lesson.belief
            self._belief, self._weights, self.lessons = belief[:-1], lesson.weights, self.lessons + 1
            self._odds = np.zeros(0)
            learnt = f", learnt from {lesson.decisions:,} decisions" if lesson.decisions else ""
            self.note = f"by {'classifier and hints' if lesson.classified else 'the hints'}{learnt}"

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Learn in another process for as long as the block lasts."""
        processes = multiprocessing.get_context("spawn")
        ours, theirs = processes.Pipe()
        learner = processes.Process(target=keep_learning, args=(self.table.ledger.project.folder, theirs), daemon=True)
        listener = threading.Thread(target=self._listen, args=(ours,), daemon=True)
        with ours:
            with theirs:
                learner.start()
            self._learning = True
            listener.start()
            try:
                yield
            finally:
                self._learning = False
                learner.kill()
                learner.join()
                listener.join()

    def _listen(self, learner: Connection) -> None:
        cause = "It may have run out of memory."
        with suppress(EOFError, OSError):
            while True:
                match learner.recv():
                    case Lesson() as lesson:
                        self.adopt(lesson)
                    case float(share) if not self.lessons:
                        self.note = f"by the hints for now: the classifier has read {share:.0%}"
                    case str(error):
                        cause = error
        if self._learning:
            self.note = "without further learning: see the server's terminal"
            log.warning("The classifier that orders the queue has stopped; the review goes on. %s", cause)

    def _beliefs(self) -> NDArray[np.float64]:
        return np.concatenate([self._belief, np.full(len(self.table.rows) - len(self._belief), NO_BELIEF)])
