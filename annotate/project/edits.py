"""What people made of objects: the rows that go with the log's actions, and how they are written and read.

An edit holds the whole object as it was left, with every box. So it needs no track number to find its object again,
and what a person judged stays the same when another detector proposes other objects.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from hashlib import sha256
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from annotate.project.database import Database
from annotate.project.records import Recording, Sample
from annotate.project.samples import SampleRow

if TYPE_CHECKING:  # `ncars status` counts the edits, and need not wait for NumPy if there are none
    import numpy as np
    from numpy.typing import NDArray

# An object's boxes in the order of time. One that is not `sure` gives no sample, and a `key` was placed by a person.
TRACK_DTYPE = [("t_us", "<i8"), ("xyxy", "<f4", 4), ("score", "<f4"), ("sure", "?"), ("key", "?")]
TrackBoxes: TypeAlias = "NDArray[np.void]"

State = Literal["unjudged", "accepted", "rejected"]

_UNDONE = "SELECT target FROM actions WHERE kind IN ('undo', 'redo') GROUP BY target HAVING count(*) % 2"


@dataclass(frozen=True, eq=False)
class ObjectEdit:
    """An object as one action left it. With no `boxes` it is gone, since it was joined to another.

    Attributes:
        key: What all the edits of one object share.
        state, reason: The verdict, and why it is a rejection.
        name: Its class, or the word for a thing of no class.
        proposed_name: What the detector or the given boxes called it. None if a person drew it.
        boxes: Where it is.
        replaces: The proposed boxes that it was made from.
        id, action: Its row and its action, once it is saved.
    """

    key: str
    state: State
    name: str
    proposed_name: str | None
    reason: str | None
    boxes: TrackBoxes
    replaces: TrackBoxes
    id: int = 0
    action: int = 0


class StretchMark(NamedTuple):
    """Says whether every object from `start_us` to before `end_us` has a box."""

    start_us: int
    end_us: int
    complete: bool = True
    action: int = 0


@dataclass(frozen=True)
class Edits:
    """All that was ever done to a recording's objects, oldest first, and the actions that are `undone`."""

    objects: tuple[ObjectEdit, ...] = ()
    marks: tuple[StretchMark, ...] = ()
    undone: frozenset[int] = field(default_factory=frozenset)


def read_edits(database: Database, recording: Recording, known: Edits | None = None) -> Edits:
    """A recording's edits. `known` is an earlier answer, whose rows are not read again."""
    earlier, place = known.objects if known else (), (recording.name, _origin(recording))
    after = earlier[-1].id if earlier else 0
    objects = tuple(_object_edits(database, "recording = ? AND origin = ? AND id > ?", (*place, after)))
    query = (
        "SELECT start_us, end_us, complete, action FROM stretch_marks WHERE recording = ? AND origin = ? ORDER BY id"
    )
    marks = tuple(map(StretchMark._make, database.query(query, place)))
    return Edits(earlier + objects, marks, frozenset(action for (action,) in database.query(_UNDONE)))


def append_edits(
    database: Database,
    action: int,
    recording: Recording,
    objects: Iterable[ObjectEdit] = (),
    marks: Iterable[StretchMark] = (),
) -> None:
    place = (action, recording.name, _origin(recording))
    rows = (
        (*place, e.key, e.state, e.name, e.proposed_name, e.reason, e.boxes.tobytes(), e.replaces.tobytes())
        for e in objects
    )
    with database.transaction() as db:
        db.executemany("INSERT INTO object_edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        db.executemany("INSERT INTO stretch_marks VALUES (NULL, ?, ?, ?, ?, ?, ?)", ((*place, *m[:3]) for m in marks))


def edits_by(database: Database, action: int, recording: str) -> list[ObjectEdit]:
    """The objects of a recording as one action left them, whether or not it is undone."""
    return _object_edits(database, "action = ? AND recording = ?", (action, recording))


def append_overwritten(database: Database, action: int, recording: Recording, rows: Sequence[SampleRow]) -> None:
    """Remember how samples stood before an action, or before its last undo or redo."""
    names = [each.name for each in fields(Sample)]
    content = json.dumps([({name: getattr(sample, name) for name in names}, *rest) for sample, *rest in rows])
    with database.transaction() as db:
        db.execute("INSERT INTO overwritten_samples VALUES (NULL, ?, ?, ?)", (action, recording.run.id, content))


def read_overwritten(database: Database, action: int, recording: Recording) -> list[SampleRow] | None:
    """What was last remembered, or None if the recording has had another run since."""
    query = "SELECT content FROM overwritten_samples WHERE action = ? AND run = ? ORDER BY id DESC LIMIT 1"
    for (content,) in database.query(query, (action, recording.run.id)):
        rows = json.loads(content)
        return [SampleRow(Sample(**values | {"xyxy": tuple(values["xyxy"])}), *rest) for values, *rest in rows]
    return None


def tracked_samples(database: Database, recording: str, first_us: int, last_us: int) -> list[str]:
    """The ids of the current samples that have an object, from one instant to another."""
    query = "SELECT sample_id FROM samples WHERE recording = ? AND box_us BETWEEN ? AND ? AND current AND track >= 0"
    return [name for (name,) in database.query(query, (recording, first_us, last_us))]


def recordings_edited_by(database: Database, action: int) -> list[str]:
    """The recordings whose objects an action changed."""
    return [
        name for (name,) in database.query("SELECT DISTINCT recording FROM object_edits WHERE action = ?", (action,))
    ]


def place_of(database: Database, action: int) -> tuple[str, int, int] | None:
    """Where an action happened: a recording, and the first and the last instant. None if it is only about samples."""
    for name, start_us, end_us in database.query(
        "SELECT recording, start_us, end_us FROM stretch_marks WHERE action = ?", (action,)
    ):
        return name, start_us, end_us - 1
    query = "SELECT recording, boxes FROM object_edits WHERE action = ? AND length(boxes) ORDER BY id LIMIT 1"
    for name, content in database.query(query, (action,)):
        return name, *_boxes(content)["t_us"][[0, -1]].tolist()
    return None


def last_action(database: Database) -> int:
    """A number that grows with every action, in any process."""
    return database.query("SELECT coalesce(max(id), 0) FROM actions")[0][0]


def _object_edits(database: Database, condition: str, values: tuple[object, ...]) -> list[ObjectEdit]:
    columns = '"key", state, name, proposed_name, reason, boxes, replaces, id, action'
    rows = database.query(f"SELECT {columns} FROM object_edits WHERE {condition} ORDER BY id", values)
    return [
        ObjectEdit(key, state, name, proposed, reason, _boxes(boxes), _boxes(replaces), *numbers)
        for key, state, name, proposed, reason, boxes, replaces, *numbers in rows
    ]


def _boxes(content: bytes) -> TrackBoxes:
    import numpy as np

    return np.frombuffer(content, TRACK_DTYPE)


def _origin(recording: Recording) -> str:
    """Edits hold for any stretch of the same file, read in the same way, and not for another file of that name."""
    reading = {key: value for key, value in recording.run.reading.items() if key != "range_us"}
    return sha256(json.dumps([recording.fingerprint, reading], sort_keys=True).encode()).hexdigest()[:16]
