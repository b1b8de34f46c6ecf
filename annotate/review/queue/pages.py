"""Choosing a page of samples: the views and their filters."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from annotate.review.queue.ordering import Ordering
from annotate.review.queue.table import ACCEPTED, DISPUTED, FLAG_BITS, GONE, REJECTED, UNREVIEWED, SampleTable

SampleView = Literal["queue", "second", "disputed", "audit", "carried", "unseen", "accepted", "rejected", "samples"]
ObjectView = Literal["objects", "missed", "judged"]
View = SampleView | ObjectView

# Deciding takes nothing out of these, so they are leafed through in a fixed order, and nobody holds their pages.
LEAFED_VIEWS = ("accepted", "rejected", "samples", "judged")


@dataclass(frozen=True)
class Query:
    """A view and its filters. The audit takes no filters: it is all of the draw or nothing.

    `track` is an object's number within its `recording`. The view "samples" has the samples of every state.
    """

    view: View = "queue"
    label: str | None = None
    recording: str | None = None
    track: int | None = None
    flag: str | None = None
    min_score: float | None = None
    max_score: float | None = None

    def allows_scores(self, scores: NDArray[np.floating]) -> NDArray[np.bool_]:
        """What has no score passes as long as the range is all of 0 to 1."""
        low, high = self.min_score or 0, 1 if self.max_score is None else self.max_score
        return np.ones(len(scores), bool) if low <= 0 and high >= 1 else (scores >= low) & (scores <= high)


@dataclass(frozen=True)
class Page:
    """The `ids` of a page's samples or objects.

    `matching` counts all that the query finds, and `elsewhere` those on other reviewers' pages. In a view that is
    leafed through, `cursor` is where the next page starts.
    """

    ids: list[str]
    matching: int
    elsewhere: int = 0
    cursor: int | None = None

    @property
    def sample_ids(self) -> list[str]:
        return self.ids


class SampleQueue:
    """The samples' views."""

    def __init__(self, table: SampleTable, ordering: Ordering) -> None:
        self.table, self.ordering = table, ordering

    def views(self, reviewer: str) -> dict[View, NDArray[np.bool_]]:
        """The rows of each view. What the open audit has drawn is in no other, even once it is answered."""
        rows = self.table.rows
        state, only_reviewer = np.where(self.table.in_audit(), GONE, rows["state"]), rows["only_reviewer"]
        waiting = np.zeros(len(rows), bool)
        waiting[self.table.rows_of(self.table.ledger.withheld())] = True
        return {
            "queue": state == UNREVIEWED,
            "second": (only_reviewer >= 0) & (only_reviewer != self.table.number(reviewer)),
            "disputed": state == DISPUTED,
            "audit": waiting,
            "carried": rows["carried"] & ((state == ACCEPTED) | (state == REJECTED)),
            "unseen": (state == ACCEPTED) & ~rows["seen"],
            "accepted": state == ACCEPTED,
            "rejected": state == REJECTED,
            "samples": state != GONE,
        }

    def matching(self, reviewer: str, query: Query) -> NDArray[np.bool_]:
        rows, keep = self.table.rows, self.views(reviewer)[query.view]
        if query.view == "audit":
            return keep
        if query.label is not None:  # a second opinion must not learn the first from the filter
            keep &= rows["proposed_label" if query.view == "second" else "label"] == self.table.number(query.label)
        if query.recording is not None:
            keep &= rows["recording"] == self.table.number(query.recording)
        if query.track is not None:
            keep &= rows["track"] == self.table.number((query.recording, query.track))
        if query.flag is not None:
            keep &= self.ordering.flags() & FLAG_BITS.get(query.flag, 0) > 0
        return keep & query.allows_scores(rows["score"])

    def page(
        self, reviewer: str, query: Query, size: int, passed: Collection[str], held: Collection[str], cursor: int
    ) -> Page:
        """The next page, without the samples that the reviewer has `passed` and those `held` by others."""
        free = self.matching(reviewer, query)
        matching = int(free.sum())
        if query.view in LEAFED_VIEWS:
            rows = cursor + np.flatnonzero(free[cursor:])[:size]
            return Page(self._arranged(rows.tolist()), matching, cursor=int(rows.max(initial=cursor - 1)) + 1)
        free[self.table.rows_of(passed)] = False
        available = int(free.sum())
        free[self.table.rows_of(held)] = False
        chosen = self._choose(query.view, free, size)
        # Sorting an audit's page would give the proposed labels away.
        sample_ids = [self.table.ids[row] for row in chosen] if query.view == "audit" else self._arranged(chosen)
        return Page(sample_ids, matching, available - int(free.sum()))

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
        """Like beside like, so that the odd one stands out: by proposed label, then by object, then in time."""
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
