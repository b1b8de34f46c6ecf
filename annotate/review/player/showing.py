"""A recording and its objects in the form that the player draws."""

import io
from typing import Any

import numpy as np
from PIL import Image

from annotate.objects.reviewed import REASONS, SceneObject
from annotate.project import Project, Recording
from annotate.project.edits import last_action, place_of
from annotate.project.log import Refusal
from annotate.review.desk import Desk

Json = dict[str, Any]

_EVENTS_US = 50_000  # short enough for a fast car to keep its shape
_WIDEST_PICTURE = 640
_SEARCH_STEP_US = 60_000_000
_BACKDROP, _DARKER, _BRIGHTER = np.array([(22, 24, 29), (64, 156, 255), (255, 176, 46)])
_STRENGTHS = np.array([0, 0.5, 0.75, 0.9, 1])[:, None]  # by the surplus of one polarity at a pixel
_PALETTE = _BACKDROP + np.vstack([_STRENGTHS[:0:-1] * (_DARKER - _BACKDROP), _STRENGTHS * (_BRIGHTER - _BACKDROP)])


def opened_recording(project: Project, name: str | None) -> Recording:
    """The recording of this name, or the first."""
    for recording in project.recordings():
        if name in (None, recording.name):
            return recording
    raise Refusal(f"The project has no recording named {name!r}." if name else "The project has no recording to play.")


def overview(desk: Desk, name: str | None) -> Json:
    """What stays the same until the recording is labelled again."""
    project, recording = desk.project, opened_recording(desk.project, name)
    return {
        "project": project.folder.resolve().name,
        "recordings": [each.name for each in project.recordings()],
        "name": recording.name,
        "run": recording.run.id,
        "size": recording.sensor_wh,
        "instants": project.scene(recording.name).instants.tolist(),
        "has_frames": recording.run.frames_folder is not None,
        "classes": desk.objects.names(recording.name),
        "reasons": REASONS,
    }


def version(project: Project) -> str:
    """Changes whenever anything that the player shows may have."""
    return f"{project.revision}/{last_action(project)}"


def stretch(
    desk: Desk, reviewer: str, recording: Recording, first_us: int, last_us: int, doubtful: bool, selected: int | None
) -> Json:
    """The objects from `first_us` to `last_us` with their boxes there, and what the reviewer can undo and redo.

    Doubtful objects are many, so they come only on request, but for the selected one.
    """
    with desk.current():
        found = desk.objects.objects_between(recording.name, first_us, last_us, doubtful)
        if selected not in (None, *(each.number for each in found)):
            found += filter(None, [desk.objects.scene(recording.name).object(selected or 0)])
        steps = {kind: desk.ledger.next_to(kind, reviewer) for kind in ("undo", "redo")}
        return {
            "version": version(desk.project),
            "run": recording.run.id,
            "first_us": first_us,
            "last_us": last_us,
            "objects": [_described(each, recording, first_us, last_us) for each in found],
            "complete_us": desk.objects.scene(recording.name).complete_us,
        } | {
            kind: action and {"id": action.id, "summary": action.summary, "place": place_of(desk.project, action.id)}
            for kind, action in steps.items()
        }


def next_unjudged(desk: Desk, recording: Recording, t_us: int, after: int | None) -> Json:
    """The next sure object with no verdict, in the order in which they appear, and round to the start again.

    It comes after the object numbered `after`, or else is the first that has not gone by `t_us`.
    """
    with desk.current():
        current = None if after is None else desk.objects.scene(recording.name).object(after)
        passed = (current.shown["t_us"][0], current.number) if current else None
        for start_us, beyond in ((passed[0] if passed else t_us, passed), (recording.start_us, None)):
            for first_us in range(start_us, recording.end_us, _SEARCH_STEP_US):
                found = desk.objects.objects_between(recording.name, first_us, first_us + _SEARCH_STEP_US, False)
                waiting = {(e.shown["t_us"][0], e.number): e for e in found if e.state == "unjudged" and not e.doubtful}
                if places := [place for place in waiting if beyond is None or place > beyond]:
                    boxes = waiting[min(places)].shown
                    return {"number": waiting[min(places)].number, "t_us": int(boxes["t_us"][len(boxes) // 2])}
    return {}


def event_picture(project: Project, recording: Recording, t_us: int) -> bytes:
    """A PNG file of the events around an instant, in the colours of the review's clips."""
    events = project.events(recording, t_us - _EVENTS_US // 2, t_us + _EVENTS_US // 2)
    shrink, most = -(-recording.width // _WIDEST_PICTURE), len(_STRENGTHS) - 1
    width, height = (-(-side // shrink) for side in recording.sensor_wh)
    pixels = (events["y"] // shrink).astype(np.intp) * width + events["x"] // shrink
    surplus = np.bincount(pixels, events["p"] * 2.0 - 1, width * height)
    image = Image.fromarray((surplus.clip(-most, most) + most).astype(np.uint8).reshape(height, width))
    image.putpalette(_PALETTE.astype(np.uint8).tobytes())
    image.save(content := io.BytesIO(), "png", compress_level=1)
    return content.getvalue()


def _described(found: SceneObject, recording: Recording, first_us: int, last_us: int) -> Json:
    boxes = found.boxes[(found.boxes["t_us"] >= first_us) & (found.boxes["t_us"] <= last_us)]
    return {
        "number": found.number,
        "stamp": found.stamp,
        "name": recording.settings.label_of(found.name) or found.name,
        "state": found.state,
        "reason": found.reason,
        "doubtful": found.doubtful,
        "drawn": found.drawn,
        "implied": found.implied,
        "span_us": found.shown["t_us"][[0, -1]].tolist(),
        "xyxy": boxes["xyxy"].astype(float).round(1).tolist(),
    } | {column: boxes[column].tolist() for column in ("t_us", "sure", "key")}
