"""Choosing a page of work: the views, their filters, and who is looking at what."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from annotate.review.queue.ordering import Ordering
from annotate.review.queue.table import ACCEPTED, DISPUTED, FLAG_BITS, REJECTED, UNREVIEWED, Table

View = Literal["queue", "second", "disputed", "audit", "unseen", "accepted", "rejected"]

# A hidden browser tab reports in only once a minute.
_LEASE_S = 150


@dataclass(frozen=True)
class Selection:
    """A view and its filters. The audit takes no filters: it is all of the draw or nothing."""

    view: View = "queue"
    label: str | None = None
    recording: str | None = None
    reason: str | None = None
    min_score: float | None = None
    max_score: float | None = None


@dataclass(frozen=True)
class Page:
    """`matching` counts the selection's samples, `elsewhere` those on other reviewers' pages.

    The views of finished work are leafed through in a fixed order: there `cursor` is where the next page starts.
    """

    sample_ids: list[str]
    matching: int
    elsewhere: int = 0
    cursor: int | None = None


class Pages:
    """Hands out pages. What a reviewer holds is kept in memory only, since looking never writes."""

    def __init__(self, table: Table, ordering: Ordering) -> None:
        self.table, self.ordering = table, ordering
        self._held: dict[str, NDArray[np.intp]] = {}
        self._heard_at: dict[str, float] = {}

    def heard_from(self, reviewer: str) -> None:
        self._heard_at[reviewer] = time.monotonic()

    def leave(self, reviewer: str) -> None:
        """Free a reviewer's pages now, and not only when the lease runs out."""
        self._heard_at.pop(reviewer, None)
        self._held.pop(reviewer, None)

    def others(self, reviewer: str) -> list[str]:
        """Who else is reviewing now."""
        return [name for name, at in self._heard_at.items() if name != reviewer and time.monotonic() - at < _LEASE_S]

    def views(self, reviewer: str) -> dict[View, NDArray[np.bool_]]:
        rows = self.table.rows
        audit = np.zeros(len(rows), bool)
        audit[self.table.rows_of(self.table.ledger.withheld())] = True
        state, only_reviewer = rows["state"].copy(), rows["only_reviewer"]
        return {
            "queue": (state == UNREVIEWED) & ~audit,
            "second": (only_reviewer >= 0) & (only_reviewer != self.table.number(reviewer)),
            "disputed": state == DISPUTED,
            "audit": audit,
            "unseen": self.table.accepted_unseen() & ~audit,
            "accepted": (state == ACCEPTED) & ~audit,
            "rejected": (state == REJECTED) & ~audit,
        }

    def next_page(self, reviewer: str, selection: Selection, size: int, passed: list[str], cursor: int) -> Page:
        """The next page after the samples `passed`, of which the reviewer keeps hold of the last page's worth."""
        self.heard_from(reviewer)
        free = self.views(reviewer)[selection.view] & self._filtered(selection)
        matching = int(free.sum())
        if selection.view in ("accepted", "rejected"):
            self._held.pop(reviewer, None)
            rows = cursor + np.flatnonzero(free[cursor:])[:size]
            return Page(self._arranged(rows.tolist()), matching, cursor=int(rows.max(initial=cursor - 1)) + 1)

        passed_rows = self.table.rows_of(passed)
        free[passed_rows] = False
        available = int(free.sum())
        for other in self.others(reviewer):
            free[self._held.get(other, [])] = False
        chosen = self._choose(selection.view, free, size)
        self._held[reviewer] = np.array([*passed_rows[-size:], *chosen], np.intp)
        # Sorting an audit's page would give the proposed labels away.
        sample_ids = [self.table.ids[row] for row in chosen] if selection.view == "audit" else self._arranged(chosen)
        return Page(sample_ids, matching, available - int(free.sum()))

    def _filtered(self, selection: Selection) -> NDArray[np.bool_]:
        rows = self.table.rows
        keep = np.ones(len(rows), bool)
        if selection.view == "audit":
            return keep
        if selection.label is not None:
            keep &= np.array([label == selection.label for label in self.table.labels])[rows["label"]]
        if selection.recording is not None:
            keep &= rows["recording"] == self.table.number(selection.recording)
        if selection.reason is not None:
            keep &= self.ordering.flags() & FLAG_BITS.get(selection.reason, 0) > 0
        if selection.min_score is not None:
            keep &= rows["score"] >= selection.min_score
        if selection.max_score is not None:
            keep &= rows["score"] <= selection.max_score
        return keep

    def _choose(self, view: View, free: NDArray[np.bool_], size: int) -> list[int]:
        candidates = np.flatnonzero(free)
        if view == "audit":
            drawn = self.table.rows_of(self.table.ledger.withheld())
            return drawn[free[drawn]][:size].tolist()
        if view == "second":  # at random, so that the agreement speaks for all of the work
            return candidates[np.argsort(self.table.rows["shuffle"][candidates])[:size]].tolist()
        chosen: dict[int, None] = {}
        for row in self.ordering.ranked(candidates, size).tolist():
            track = self.table.track_rows(row)
            chosen |= dict.fromkeys([row, *track[free[track]].tolist()])
            if len(chosen) >= size:
                break
        return list(chosen)[:size]

    def _arranged(self, rows: list[int]) -> list[str]:
        """Like beside like, so that the odd one stands out: by proposed label, then by track, then in time."""
        first_at: dict[object, int] = {}

        def place(row: int) -> tuple[int, int, int]:
            sample = self.table.ledger.proposals[self.table.ids[row]]
            track = sample.sample_id if sample.track is None else (sample.recording, sample.track)
            return (
                first_at.setdefault(sample.label, len(first_at)),
                first_at.setdefault(track, len(first_at)),
                sample.box_us,
            )

        return [self.table.ids[row] for row in sorted(rows, key=place)]
