"""Following a box that a person drew through a recording, forwards and backwards."""

from collections.abc import Iterator
from itertools import count

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotate.labelling.tracking.motion import motions
from annotate.objects.tracks import make_track
from annotate.project import Project, Recording
from annotate.project.edits import TrackBoxes
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import as_boxes, clip_boxes, sizes

_REACH_US = 6_000_000


def follow(project: Project, recording: Recording, t_us: int, xyxy: ArrayLike) -> TrackBoxes:
    """The boxes of the thing in `xyxy` at `t_us`, every 100 ms for as long as it can be followed."""
    found = {t_us: as_boxes(xyxy)[0]}
    for step_us in (-FRAME_PERIOD_US, FRAME_PERIOD_US):
        found.update(_onwards(project, recording, t_us, found[t_us], step_us))
    return make_track(sorted(found), [found[each] for each in sorted(found)])


def _onwards(
    project: Project, recording: Recording, t_us: int, box: NDArray[np.float64], step_us: int
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    before = _picture(project, recording, t_us)
    for now_us in count(t_us + step_us, step_us):
        if abs(now_us - t_us) > _REACH_US or not recording.start_us <= now_us < recording.end_us:
            return
        after = _picture(project, recording, now_us)
        scale, shift, likeness = motions([before, after])[0][0].follow(box[None])
        box, before = clip_boxes(scale * box + shift, recording.sensor_wh)[0], after
        if likeness[0] < 0.3 or sizes(box).min() < 4:
            return
        yield now_us, box


def _picture(project: Project, recording: Recording, t_us: int) -> NDArray[np.uint8]:
    if (image := project.frame(recording, t_us)) is not None:
        return image
    events = project.events(recording, t_us - FRAME_PERIOD_US // 4, t_us + FRAME_PERIOD_US // 4)
    counts = np.bincount(
        events["y"].astype(int) * recording.width + events["x"], minlength=np.prod(recording.sensor_wh)
    )
    picture = (np.minimum(counts, 4) * 60).astype(np.uint8).reshape(recording.height, recording.width)
    return cv2.GaussianBlur(picture, (0, 0), 2) * 3
