"""What each kind of correction makes of an object. Nothing here reads or writes a project."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from annotate.objects.reviewed import ReviewedScene, SceneObject
from annotate.objects.tracks import at_instants, bridged, make_track, merged, overlaps, with_key_frame
from annotate.project import Recording
from annotate.project.edits import ObjectEdit, TrackBoxes
from annotate.project.log import Refusal

_SAME_OBJECT_IOU = 0.5
_SAME_BOX_IOU = 0.7


def accepted(found: SceneObject) -> ObjectEdit:
    """The object accepted as it was shown, so that a doubtful one becomes sure."""
    boxes = found.boxes.copy()
    boxes["sure"] |= found.doubtful
    return replace(found.edit, state="accepted", reason=None, boxes=boxes)


def corrected(
    scene: ReviewedScene,
    recording: Recording,
    found: SceneObject,
    t_us: int,
    xyxy: Sequence[float],
    follow: Callable[[tuple[int, ...]], TrackBoxes],
) -> list[ObjectEdit]:
    """The object with a new key frame, and the objects that it grew into. `follow` tracks that box in some directions.

    Beyond the object's ends, the gap is filled. A drawn object is followed afresh on each side that has no other key
    frame, since its boxes there drifted with the one that is being corrected.
    """
    edit, instants = accepted(found), scene.proposed.scene.instants
    boxes, sure_us = edit.boxes, edit.boxes["t_us"][edit.boxes["sure"]]
    if t_us not in sure_us:
        nearest_us = int(sure_us[np.abs(sure_us - t_us).argmin()])
        boxes = bridged(merged(boxes, make_track(t_us, xyxy)), instants, min(nearest_us, t_us), max(nearest_us, t_us))
    boxes = with_key_frame(boxes, t_us, xyxy, recording.sensor_wh)
    for direction, end_us in ((-1, sure_us[0]), (1, sure_us[-1])):
        if found.drawn and not ((boxes["t_us"][boxes["key"]] - t_us) * direction > 0).any():
            followed, grows = at_instants(follow((direction,)), instants), (t_us - end_us) * direction > 0
            boxes = merged(followed if grows else followed[np.isin(followed["t_us"], sure_us)], boxes)
    edit = replace(edit, boxes=boxes)
    return [edit] if sure_us[0] <= t_us <= sure_us[-1] else _with_its_doubles(scene, recording, edit, t_us)


def drawn(scene: ReviewedScene, recording: Recording, edit: ObjectEdit, t_us: int) -> list[ObjectEdit]:
    """A new object that was drawn at `t_us` and followed from there, and the objects that it turned out to be."""
    boxes = at_instants(edit.boxes, scene.proposed.scene.instants)
    boxes["key"] = boxes["t_us"] == t_us
    for other in scene.objects_between(t_us, t_us):
        sure = other.boxes[other.boxes["sure"]]
        if other.state != "rejected" and (overlaps(boxes[boxes["key"]], sure) > _SAME_BOX_IOU).any():
            raise Refusal(f"Object {other.number} has a box in that place already. Correct that one instead.")
    return _with_its_doubles(scene, recording, replace(edit, boxes=boxes), t_us)


def joined(scene: ReviewedScene, found: SceneObject, other: SceneObject) -> list[ObjectEdit]:
    first, second = accepted(found), accepted(other)
    ends_us = np.array([each.shown["t_us"][[0, -1]] for each in (found, other)])
    gap_us = ends_us[:, 1].min(), ends_us[:, 0].max()
    boxes = bridged(merged(first.boxes, second.boxes), scene.proposed.scene.instants, *gap_us)
    return [replace(first, boxes=boxes), replace(second, boxes=boxes[:0])]


def shortened(found: SceneObject, first_us: int | None, last_us: int | None) -> ObjectEdit:
    edit = accepted(found)
    boxes, times = edit.boxes, edit.boxes["t_us"]
    kept = (times >= (times[0] if first_us is None else first_us)) & (
        times <= (times[-1] if last_us is None else last_us)
    )
    if not (boxes["sure"] & kept).any():
        raise Refusal("That would leave the object no box. Delete it instead.")
    if not (boxes["sure"] & ~kept).any():
        raise Refusal("The object has no box beyond this instant.")
    boxes["sure"] &= kept
    boxes["key"] &= kept
    return edit


def _with_its_doubles(scene: ReviewedScene, recording: Recording, edit: ObjectEdit, t_us: int) -> list[ObjectEdit]:
    """An object that was followed from `t_us`, joined with those that lie on it, so that no thing has two boxes.

    A sure object is another thing if it was on the screen beside the drawn box, or has another class. Where the
    followed box jumps onto such a thing, it ends.
    """
    label_of, boxes, doubles = recording.settings.label_of, edit.boxes, []
    near = scene.objects_between(boxes["t_us"][0], boxes["t_us"][-1])
    # Those that it meets first come first: where it is cut short, it never reaches the others.
    for other in sorted(near, key=lambda each: (each.doubtful, np.abs(each.shown["t_us"] - t_us).min())):
        shared, sure = overlaps(boxes, other.shown), other.boxes[other.boxes["sure"]]
        if other.edit.key == edit.key or other.state == "rejected" or not len(shared):
            continue
        is_alike = (label_of(other.name) or other.name) == (label_of(edit.name) or edit.name)
        if other.doubtful or (is_alike and t_us not in sure["t_us"]):
            if np.median(shared) >= _SAME_OBJECT_IOU:
                boxes = merged(sure, _up_to(boxes, sure["t_us"], t_us))
                doubles.append(replace(other.edit, boxes=boxes[:0]))
        else:
            boxes = _up_to(boxes, np.intersect1d(boxes["t_us"], sure["t_us"])[shared > _SAME_BOX_IOU], t_us)
    return [replace(edit, boxes=boxes), *doubles]


def _up_to(boxes: TrackBoxes, stops_us: NDArray[np.int64], t_us: int) -> TrackBoxes:
    """Without what was followed from `t_us` as far as one of these instants, or beyond. Key frames stay."""
    times, keys_us = boxes["t_us"], boxes["t_us"][boxes["key"]]
    after_us, before_us = stops_us[stops_us > keys_us.max(initial=t_us)], stops_us[stops_us < keys_us.min(initial=t_us)]
    return boxes[(times < after_us.min(initial=times[-1] + 1)) & (times > before_us.max(initial=times[0] - 1))]
