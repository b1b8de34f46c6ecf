"""What a project remembers of its exports: each recording's split, and each sample's split and file name."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from annotate.project.store import Project

OTHER = {"train": "test", "test": "train"}


@dataclass(frozen=True)
class Assignment:
    """A recording is in `split`, or only up to `gap_us` and in the other split after it.

    `track_splits` is where exports of version 1, which remembered no samples, kept the tracks that cross the gap.
    """

    split: str
    gap_us: tuple[int, int] | None = None
    by_user: bool = False
    track_splits: dict[int, str] = field(default_factory=dict)

    def shifted(self, offset_us: int) -> "Assignment":
        """The same on a clock that is `offset_us` ahead."""
        return replace(self, gap_us=self.gap_us and (self.gap_us[0] + offset_us, self.gap_us[1] + offset_us))


class FileName(NamedTuple):
    folder: str
    name: str
    sample_id: str


def load_assignments(project: Project) -> dict[str, Assignment]:
    found = {}
    for name, split, start_us, end_us, tracks, by_user in project.query("SELECT * FROM assignments"):
        track_splits = {int(track): kept for track, kept in json.loads(tracks).items()}
        found[name] = Assignment(split, None if start_us is None else (start_us, end_us), bool(by_user), track_splits)
    return found


def save_assignments(project: Project, assignments: Mapping[str, Assignment]) -> None:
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


def load_exported_splits(project: Project) -> dict[str, str]:
    """The split that each sample was last exported in, by its id."""
    return dict(project.query("SELECT sample_id, split FROM exported_samples"))


def save_exported_splits(project: Project, splits: Mapping[str, str]) -> None:
    with project.transaction() as db:
        db.executemany("INSERT OR REPLACE INTO exported_samples VALUES (?, ?)", sorted(splits.items()))


def load_file_names(project: Project, layout: str) -> list[FileName]:
    """The names that samples have had in a layout, oldest first."""
    query = "SELECT folder, name, sample_id FROM file_names WHERE layout = ? ORDER BY rowid"
    return list(map(FileName._make, project.query(query, (layout,))))


def save_file_names(project: Project, layout: str, names: Iterable[FileName]) -> None:
    with project.transaction() as db:
        db.executemany("INSERT OR IGNORE INTO file_names VALUES (?, ?, ?, ?)", ((layout, *name) for name in names))
