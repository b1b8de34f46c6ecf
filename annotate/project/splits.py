"""Which split a recording's samples go to, and the project's memory of it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from annotate.project.store import Project

OTHER = {"train": "test", "test": "train"}


@dataclass(frozen=True)
class Assignment:
    """A recording is in `split`, or only up to `gap_us` and in the other split after it.

    A track that runs across the gap is kept on one side, named in `track_splits`.
    """

    split: str
    gap_us: tuple[int, int] | None = None
    track_splits: dict[int, str] = field(default_factory=dict)
    by_user: bool = False

    def side(self, start_us: int, end_us: int) -> str | None:
        """The split of a half-open window, or None if it touches the gap."""
        if self.gap_us is None or end_us <= self.gap_us[0]:
            return self.split
        return OTHER[self.split] if start_us >= self.gap_us[1] else None

    def keeps(self, track: int | None, split: str) -> bool:
        return track is None or self.track_splits.get(track, split) == split

    def settle_tracks(self, sightings: Iterable[tuple[int | None, str | None]]) -> "Assignment":
        """Decide each track that is seen in both splits: as before if it was decided, else where it is seen most."""
        seen: dict[int, Counter[str]] = defaultdict(Counter)
        for track, split in sightings:
            if track is not None and split is not None:
                seen[track][split] += 1
        commonest = {track: max(OTHER, key=sides.__getitem__) for track, sides in seen.items() if len(sides) > 1}
        return replace(self, track_splits={t: self.track_splits.get(t, split) for t, split in commonest.items()})


def load_assignments(project: Project) -> dict[str, Assignment]:
    found = {}
    for name, split, start_us, end_us, tracks, by_user in project.query("SELECT * FROM assignments"):
        track_splits = {int(track): kept for track, kept in json.loads(tracks).items()}
        found[name] = Assignment(split, None if start_us is None else (start_us, end_us), track_splits, bool(by_user))
    return found


def save_assignments(project: Project, assignments: dict[str, Assignment]) -> None:
    rows = [
        (name, each.split, *(each.gap_us or (None, None)), json.dumps(each.track_splits), each.by_user)
        for name, each in assignments.items()
    ]
    with project.transaction() as db:
        db.executemany("INSERT OR REPLACE INTO assignments VALUES (?, ?, ?, ?, ?, ?)", rows)


def forget_planned_split(project: Project, name: str) -> None:
    """A split that was planned for other events would not suit the new ones. One that the user chose stays."""
    with project.transaction() as db:
        db.execute("DELETE FROM assignments WHERE recording = ? AND NOT by_user", (name,))
