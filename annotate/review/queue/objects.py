"""Choosing a page of objects, and the views of each that tell the most."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate.objects.reviewed import Proposed, ReviewedScene, SceneObject
from annotate.objects.tracks import make_track
from annotate.project import Recording, Sample
from annotate.project.edits import TrackBoxes
from annotate.project.flags import DISAGREES, LOW_SCORE, sure_score
from annotate.review.queue.ordering import Ordering
from annotate.review.queue.pages import LEAFED_VIEWS, Page, Query, View
from annotate.review.queue.table import ACCEPTED, DISPUTED, FLAG_BITS, GONE, REJECTED, SampleTable
from annotate.scene import MOVER_NAME, Role
from ncars_tools.boxes import areas

if TYPE_CHECKING:
    from annotate.objects.editor import ObjectEditor

SAMPLE_REJECTED, BRIEF, JUMPS = "a sample was rejected", "seen briefly", "box jumps"
OBJECT_FLAGS = (SAMPLE_REJECTED, DISAGREES, LOW_SCORE, BRIEF, JUMPS)

_BRIEF_US = 450_000
_CUT_OFF_CLARITY = 0.2  # how much a box at the sensor's edge shows, beside a whole one of its size
_JUMP = 0.25  # of the box's size, away from where its two neighbours put it
# A doubtful object is offered if it has this share of a sure score, and reaches this share of a crop's least height.
_OFFERED_SCORE, _OFFERED_HEIGHT = 1 / 3, 0.75
_ROW = np.dtype(
    [
        ("recording", object),
        ("number", "i8"),
        ("name", object),
        ("track", "i8"),  # its number in the table of samples
        ("judged", "?"),
        ("doubtful", "?"),
        ("score", "f4"),
        ("sure_score", "f4"),
        ("least_height", "f4"),
        ("boxes", "i4"),
        ("span_us", "i8"),
        ("height", "f4"),
        ("jump", "f4"),
    ],
    align=True,
)


def object_id(recording: str, number: int) -> str:
    return f"{recording}#{number}"


def parse_object_id(text: str) -> tuple[str, int]:
    """An id's recording and number. The number is -1 if the text is no object's id."""
    recording, _, number = text.rpartition("#")
    return recording, int(number) if number.isdecimal() and len(number) < 18 else -1


def jumps(boxes: TrackBoxes) -> NDArray[np.float32]:
    """How far each box lies from the mean of its two neighbours, as a share of its size. At a gap or an end, 0."""
    xyxy, steps_us, found = boxes["xyxy"], np.diff(boxes["t_us"]), np.zeros(len(boxes), np.float32)
    size = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1).clip(1)
    is_even = np.abs(np.diff(steps_us)) < steps_us[1:] / 4
    found[1:-1] = np.abs(np.diff(xyxy, 2, axis=0)).max(axis=1) / 2 / size[1:-1] * is_even
    return found


class ObjectViews(NamedTuple):
    """An object's `boxes` at its clearest, first, worst and last instants, and its `sample` at the clearest, if any.

    The first and the last are mostly a speck or a sliver, so the clearest is there to tell what the object is.
    """

    boxes: TrackBoxes
    sample: Sample | None


@dataclass(frozen=True)
class _Evidence:
    """For each row, its view, its flags, and how early it should be seen."""

    views: dict[View, NDArray[np.bool_]]
    flags: dict[str, NDArray[np.bool_]]
    urgency: NDArray[np.float64]


class ObjectQueue:
    """A row for each object of the project. After an edit, only the rows of the edited objects are made again."""

    def __init__(self, table: SampleTable, ordering: Ordering, editor: Callable[[], "ObjectEditor"]) -> None:
        self.table, self.ordering, self._editor = table, ordering, editor
        self.rows = np.zeros(0, _ROW)
        self._parts: dict[str, tuple[ReviewedScene, NDArray[Any]]] = {}
        self._firsts: dict[str, int] = {}
        self._state: object = None
        self._known = _Evidence({}, {}, np.zeros(0))

    def views(self) -> dict[View, NDArray[np.bool_]]:
        return self._evidence().views

    def matching(self, query: Query) -> NDArray[np.bool_]:
        evidence = self._evidence()
        keep = evidence.views[query.view] & query.allows_scores(self.rows["score"])
        if query.label is not None:
            keep &= self.rows["name"] == query.label
        if query.recording is not None:
            keep &= self.rows["recording"] == query.recording
        return keep & evidence.flags.get(query.flag, False) if query.flag else keep

    def page(self, query: Query, size: int, passed: Collection[str], held: Collection[str], cursor: int) -> Page:
        """The next page, without the objects that the reviewer has `passed` and those `held` by others."""
        free = self.matching(query)
        matching = int(free.sum())
        if query.view in LEAFED_VIEWS:
            rows = cursor + np.flatnonzero(free[cursor:])[:size]
            return Page(self._ids(rows), matching, cursor=int(rows.max(initial=cursor - 1)) + 1)
        free[self._rows_of(passed)] = False
        available = int(free.sum())
        free[self._rows_of(held)] = False
        rows = np.flatnonzero(free)
        chosen = rows[np.argsort(-self._known.urgency[rows], kind="stable")[:size]]
        return Page(self._ids(chosen), matching, available - len(rows))

    def view_of(self, name: str) -> View | None:
        evidence, rows = self._evidence(), self._rows_of([name])
        return next((view for view, members in evidence.views.items() if members[rows].any()), None)

    def flags_of(self, name: str) -> list[str]:
        evidence, rows = self._evidence(), self._rows_of([name])
        return [flag for flag in OBJECT_FLAGS if evidence.flags[flag][rows].any()]

    def sample_rows(self, recording: str, number: int) -> NDArray[np.intp]:
        """The rows of an object's samples, in the table of samples."""
        return np.flatnonzero(self.table.rows["track"] == self.table.number((recording, number)))

    def views_of(self, recording: Recording, found: SceneObject) -> ObjectViews:
        """The instants at which to show an object."""
        boxes, table = found.shown, self.table
        rows = self.sample_rows(recording.name, found.number)
        rows = rows[~table.in_audit()[rows]]
        at = np.abs(boxes["t_us"][:, None] - table.rows["box_us"][rows]).argmin(axis=0)  # each sample's box
        is_whole = ((boxes["xyxy"][:, :2] > 1) & (boxes["xyxy"][:, 2:] < np.subtract(recording.sensor_wh, 1))).all(
            axis=1
        )
        clarity = areas(boxes["xyxy"]) * np.where(is_whole, 1, _CUT_OFF_CLARITY)
        row = int(rows[clarity[at].argmax()]) if len(rows) else None
        clearest = int(at[clarity[at].argmax()] if len(rows) else clarity.argmax())

        # A box that jumps is the worst; failing that, the sample likeliest to be wrong; failing that, the middle.
        badness = 1e6 * np.where(jumps(boxes) > _JUMP, jumps(boxes), 0) - np.abs(np.linspace(-1e-3, 1e-3, len(boxes)))
        badness[at] += 100 + self.ordering.odds()[rows]
        badness[[0, clearest, -1]] -= 1e9  # these are shown anyway
        sample = None if row is None else table.outcome(row).sample
        return ObjectViews(boxes[[clearest, 0, int(badness.argmax()), -1]], sample)

    def _ids(self, rows: NDArray[np.intp]) -> list[str]:
        return [object_id(*each) for each in self.rows[["recording", "number"]][rows].tolist()]

    def _rows_of(self, names: Collection[str]) -> list[int]:
        rows = []
        for recording, number in map(parse_object_id, names):
            if recording in self._parts:
                numbers = self._parts[recording][1]["number"]
                rows += (self._firsts[recording] + np.flatnonzero(numbers == number)).tolist()
        return rows

    def _evidence(self) -> _Evidence:
        state = self.table.revision, len(self.table.ledger.actions), len(self.table.rows), self.ordering.rankings
        if state != self._state:
            self._read_scenes()
            self._state, self._known = state, self._weigh()
        return self._known

    def _weigh(self) -> _Evidence:
        rows, samples = self.rows, self.table.rows
        own = (samples["track"] >= 0) & (samples["state"] != GONE)
        length = max(samples["track"].max(initial=0), rows["track"].max(initial=0)) + 1

        def total(values: NDArray[Any]) -> NDArray[np.float64]:
            return np.bincount(samples["track"][own], values[own], length)[rows["track"]]

        count, is_rejected = total(own), samples["state"] == REJECTED
        # As in the reviewed scene, an object whose samples all have a verdict is judged if a person saw one of them.
        implied = (total(is_rejected | (samples["state"] == ACCEPTED)) == count) & (total(samples["seen"]) > 0)
        judged, doubtful = rows["judged"] | implied, rows["doubtful"]
        flags = {
            SAMPLE_REJECTED: total(is_rejected | (samples["state"] == DISPUTED)) > 0,
            DISAGREES: total(self.ordering.flags() & FLAG_BITS[DISAGREES] > 0) > count / 3,
            LOW_SCORE: (rows["score"] < rows["sure_score"]) & ~doubtful,
            BRIEF: rows["span_us"] < _BRIEF_US,
            JUMPS: rows["jump"] > _JUMP,
        }
        sample_errors = total(1 / (1 + np.exp(-self.ordering.odds().clip(-30, 30)))) / count.clip(1)
        wrong = 4 * (1 - rows["score"]) + 2 * sample_errors + 2 * flags[SAMPLE_REJECTED] + flags[BRIEF] + flags[JUMPS]
        # What was not proposed is an error if it is real: the surer, longer and larger, the likelier.
        score = np.where(rows["name"] == MOVER_NAME, rows["sure_score"], rows["score"])
        real = score * np.sqrt(rows["boxes"]) * rows["height"]
        offered = (score >= _OFFERED_SCORE * rows["sure_score"]) & (
            rows["height"] >= _OFFERED_HEIGHT * rows["least_height"]
        )
        views: dict[View, NDArray[np.bool_]] = {
            "objects": ~judged & ~doubtful,
            "missed": ~judged & doubtful & offered,
            "judged": judged,
        }
        return _Evidence(views, flags, np.where(doubtful, real, wrong))

    def _read_scenes(self) -> None:
        scenes = {each.name: self._editor().scene(each.name) for each in self.table.ledger.project.recordings()}
        if list(scenes.items()) == [(name, scene) for name, (scene, _) in self._parts.items()]:
            return
        self._parts = {name: (scene, self._rows_for(name, scene)) for name, scene in scenes.items()}
        parts = [rows for _, rows in self._parts.values()]
        self._firsts = dict(zip(scenes, np.cumsum([0, *map(len, parts)]).tolist(), strict=False))
        self.rows = np.concatenate([np.zeros(0, _ROW), *parts], dtype=_ROW)

    def _rows_for(self, name: str, scene: ReviewedScene) -> NDArray[Any]:
        before, rows = self._parts.get(name, (None, None))
        if before is None or rows is None or before.proposed is not scene.proposed:
            before, rows = ReviewedScene(scene.proposed, {}, []), self._proposed_rows(name, scene.proposed)
        if not (numbers := scene.differences(before)):
            return rows
        objects = [each for number in sorted(numbers) if (each := scene.object(number))]
        fresh = self._measured(name, [each.number for each in objects], [each.shown for each in objects])
        fresh["judged"], fresh["doubtful"] = [e.state != "unjudged" for e in objects], [e.doubtful for e in objects]
        self._classify(fresh, name, [each.name for each in objects])
        rows = np.concatenate([rows[~np.isin(rows["number"], list(numbers))], fresh], dtype=_ROW)
        return rows[np.argsort(rows["number"], kind="stable")]

    def _proposed_rows(self, name: str, proposed: Proposed) -> NDArray[Any]:
        """The rows of the objects as proposed, without the cost of making a `SceneObject` of each."""
        objects = proposed.scene.objects
        boxes, is_sure = make_track(objects["t_us"], objects["xyxy"], objects["score"]), objects["role"] == Role.SURE
        shown = [sure if len(sure := own[is_sure[own]]) else own for own in proposed.rows_of.values()]
        rows = self._measured(name, list(proposed.rows_of), [boxes.take(own) for own in shown])
        firsts = np.array([own[0] for own in shown], np.intp)
        rows["doubtful"] = ~is_sure[firsts]
        self._classify(rows, name, objects["name"][firsts].tolist())
        return rows

    def _measured(self, name: str, numbers: list[int], tracks: list[TrackBoxes]) -> NDArray[Any]:
        rows = np.zeros(len(numbers), _ROW)
        if not numbers:
            return rows
        rows["recording"], rows["number"], rows["boxes"] = name, numbers, [len(each) for each in tracks]
        rows["track"] = [self.table.number((name, number)) for number in numbers]
        boxes = np.frombuffer(b"".join(each.tobytes() for each in tracks), tracks[0].dtype)
        lasts = np.cumsum(rows["boxes"]) - 1
        firsts, jumped = lasts + 1 - rows["boxes"], jumps(boxes)
        jumped[firsts] = jumped[lasts] = 0
        rows["score"] = np.add.reduceat(boxes["score"], firsts) / rows["boxes"]
        rows["span_us"] = boxes["t_us"][lasts] - boxes["t_us"][firsts]
        rows["height"] = np.maximum.reduceat(boxes["xyxy"][:, 3] - boxes["xyxy"][:, 1], firsts)
        rows["jump"] = np.maximum.reduceat(jumped, firsts)
        return rows

    def _classify(self, rows: NDArray[Any], recording: str, words: list[str]) -> None:
        project = self.table.ledger.project
        settings, known = project.settings_of(recording), {}
        for word in set(words):
            label = settings.label_of(word)
            known[word] = label or word, sure_score(project, recording, label), settings.protocol_of(label).min_height
        rows[["name", "sure_score", "least_height"]] = [known[each] for each in words]
