"""The ledger as columns, so that a page is chosen and progress counted in a millisecond however large the project."""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from annotate.project.decisions import Ledger, Outcome, class_names
from annotate.project.flags import FLAGS, TOUCHED

GONE, UNREVIEWED, ACCEPTED, REJECTED, DISPUTED = range(5)
FLAG_BITS = {flag: 1 << place for place, flag in enumerate(FLAGS)}

_STATES = {"unreviewed": UNREVIEWED, "accepted": ACCEPTED, "rejected": REJECTED, "disputed": DISPUTED}
_ROW = np.dtype(
    [
        ("state", "i1"),
        ("seen", "?"),
        ("relabelled", "?"),
        ("carried", "?"),
        ("flags", "u2"),
        ("label", "i4"),
        ("proposed_label", "i4"),
        ("recording", "i4"),
        ("track", "i4"),
        ("only_reviewer", "i4"),
        ("shuffle", "u4"),
        ("score", "f8"),
        ("box_us", "i8"),
    ],
    align=True,
)
_GONE_ROW = (GONE, False, False, False, 0, -1, -1, -1, -1, -1, 0, np.nan, 0)


class SampleTable:
    """A row for each sample that the ledger has ever held. Names are stored as their `number`, and None as -1.

    It knows nothing of an open audit's answers, so nothing that is counted or ordered with it can give them away.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.ids: list[str] = []
        self.row_of: dict[str, int] = {}
        self.rows = np.zeros(0, _ROW)
        self.labels: tuple[str, ...] = ()
        self.revision: int | None = None
        self._numbers: dict[object, int] = {None: -1}
        self._before_audit: dict[str, Outcome] = {}

    def refresh(self) -> bool:
        """Catch up with the project, and say whether any sample changed."""
        if (revision := self.ledger.project.revision) != self.revision:
            self.labels, self.revision = class_names(self.ledger.project), revision
        actions, changed = len(self.ledger.actions), self.ledger.refresh()
        if not changed and actions == len(self.ledger.actions):
            return False
        masked, self._before_audit = self._before_audit, self.ledger.before_audit()
        changed = list(dict.fromkeys([*changed, *(masked.keys() ^ self._before_audit.keys())]))
        if added := [sample_id for sample_id in changed if sample_id not in self.row_of]:
            self.row_of.update(zip(added, range(len(self.ids), len(self.ids) + len(added)), strict=True))
            self.ids += added
            self.rows = np.concatenate([self.rows, np.zeros(len(added), _ROW)], dtype=_ROW)
        if changed:
            outcomes = (self._before_audit.get(each) or self.ledger.outcomes.get(each) for each in changed)
            self.rows[self.rows_of(changed)] = [self._row(each) if each else _GONE_ROW for each in outcomes]
        return bool(changed)

    def number(self, name: object) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def rows_of(self, sample_ids: Iterable[str]) -> NDArray[np.intp]:
        return np.array([self.row_of[each] for each in sample_ids if each in self.row_of], np.intp)

    def ids_where(self, mask: NDArray[np.bool_]) -> list[str]:
        return [self.ids[row] for row in np.flatnonzero(mask).tolist()]

    def untouched(self) -> NDArray[np.bool_]:
        """The rows that may be decided without a look: unreviewed, and not sent back to the queue by a new box."""
        return (self.rows["state"] == UNREVIEWED) & (self.rows["flags"] & FLAG_BITS[TOUCHED] == 0)

    def accepted_unseen(self) -> NDArray[np.bool_]:
        return (self.rows["state"] == ACCEPTED) & ~self.rows["seen"]

    def outcome(self, row: int) -> Outcome:
        return self._before_audit.get(self.ids[row]) or self.ledger.outcomes[self.ids[row]]

    def in_audit(self) -> NDArray[np.bool_]:
        """The rows that the open audit has drawn, answered or not."""
        drawn, audit = np.zeros(len(self.rows), bool), self.ledger.open_audit
        drawn[self.rows_of(audit.drawn if audit else ())] = True
        return drawn

    def track_rows(self, row: int) -> NDArray[np.intp]:
        """The rows of a sample's object, or its own if it has none."""
        track = self.rows["track"][row]
        return np.flatnonzero(self.rows["track"] == track) if track >= 0 else np.array([row])

    def class_counts(self, state: int) -> list[int]:
        labels = self.rows["label"][self.rows["state"] == state]
        numbers = [self.number(label) for label in self.labels]
        return np.bincount(labels, minlength=len(self._numbers))[numbers].tolist()

    def _row(self, outcome: Outcome) -> tuple[Any, ...]:
        sample = outcome.sample
        return (
            _STATES[outcome.state],
            outcome.seen,
            outcome.relabelled,
            outcome.carried,
            sum(FLAG_BITS[flag] for flag in outcome.flags),
            self.number(sample.label),
            self.number(self.ledger.proposals[sample.sample_id].label),
            self.number(sample.recording),
            self.number(None if sample.track is None else (sample.recording, sample.track)),
            self.number(outcome.reviewers[0] if outcome.seen and len(outcome.reviewers) == 1 else None),
            crc32(sample.sample_id.encode()),
            np.nan if sample.score is None else sample.score,
            sample.box_us,
        )
