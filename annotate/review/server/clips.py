"""Events and gray levels in the form that the page draws."""

from base64 import b64encode
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate.project import Project, Recording, Sample
from annotate.review.queue.objects import ObjectViews
from ncars_tools.events import Events, crop
from ncars_tools.protocol import CropBox
from ncars_tools.streams.sensor import MAX_SIDE

SLICES = 16

_TILE_SIDE = 256
_RASTER_ROWS = 128
_MARGIN = 7
_OBJECT_MARGIN, _OBJECT_MARGIN_SHARE = 12, 0.25  # an object is judged with more around it than a crop is
_TILE_RATIO, _CLEAREST_RATIO, _SMALL_VIEW_RATIO = 1.3, 1.2, 1.5
_DARKEST_MEAN, _WANTED_MEAN = 40, 90


def pack_clip(events: Events, size_wh: tuple[int, int], start_us: int, span_us: int, max_side: int) -> dict[str, Any]:
    """A 32-bit word for each pixel. Bit `16 * p + s` says that polarity `p` fired there in slice `s` of the window.

    Its size does not depend on the number of events. A picture beyond `max_side` is shrunk by a whole factor.
    """
    width, height = size_wh
    elapsed = events["t"] - start_us
    x, y = events["x"].astype(np.intp), events["y"].astype(np.intp)
    if height == 1:  # audio channels and the like: a raster, with time running down
        height = min(width, _RASTER_ROWS)
        y = elapsed * height // span_us
    shrink_x = -(-max(width, height) // max_side)
    shrink_y = shrink_x if size_wh[1] > 1 else 1
    width, height = -(-width // shrink_x), -(-height // shrink_y)
    fired = np.zeros(height * width * 2 * SLICES, bool)
    fired[((y // shrink_y * width + x // shrink_x) * 2 + events["p"]) * SLICES + elapsed * SLICES // span_us] = True
    return {"width": width, "height": height, "span_us": span_us, "bits": _text(np.packbits(fired, bitorder="little"))}


@lru_cache(512)
def sample_pictures(project: Project, revision: int | None, sample: Sample) -> dict[str, Any]:
    """A sample's clip and its gray crop, with a byte for each pixel. An imported one has no gray crop.

    The project's `revision` tells kept pictures from those of a later run, which may have other frames.
    """
    events = project.sample_events(sample)
    if sample.imported:
        first_us, last_us = map(int, events["t"][[0, -1]]) if len(events) else (0, 0)
        size_wh = (max(sample.size_wh[0], 1), max(sample.size_wh[1], 1))
        return {"clip": pack_clip(events, size_wh, first_us, last_us + 1 - first_us, _TILE_SIDE), "gray": None}
    frame = _frame(project, project.recording(sample.recording), sample.box_us, sample.xyxy)
    return {
        "clip": pack_clip(events, sample.size_wh, sample.start_us, sample.end_us - sample.start_us, _TILE_SIDE),
        "gray": None if frame is None else _gray_crop(frame, sample.xyxy, _MARGIN, _TILE_RATIO),
    }


def object_pictures(project: Project, revision: int | None, recording: Recording, views: ObjectViews) -> dict[str, Any]:
    """An object's `views` in gray, or as events if there are no frames, and a `clip` of the clearest one.

    That clip is the sample's own, where there is one.
    """
    protocol = recording.settings.protocol

    def clip(t_us: int, xyxy: CropBox) -> dict[str, Any]:
        start_us, (x0, y0, x1, y1) = protocol.start_us(t_us), xyxy
        events = crop(project.events(recording, start_us, start_us + protocol.window_us), xyxy)
        return pack_clip(events, (x1 - x0, y1 - y0), start_us, protocol.window_us, _TILE_SIDE)

    places = [(int(box["t_us"]), _whole_pixels(box["xyxy"], recording.sensor_wh)) for box in views.boxes]
    pictures = []
    for (t_us, xyxy), ratio in zip(places, (_CLEAREST_RATIO, *[_SMALL_VIEW_RATIO] * 3), strict=True):
        frame = _frame(project, recording, t_us, xyxy)
        margin = max(_OBJECT_MARGIN, round(_OBJECT_MARGIN_SHARE * (xyxy[3] - xyxy[1])))
        pictures.append(clip(t_us, xyxy) if frame is None else _gray_crop(frame, xyxy, margin, ratio))
    own = views.sample and sample_pictures(project, revision, views.sample)["clip"]
    return {"views": pictures, "clip": own or clip(*places[0])}


def scene_pictures(project: Project, recording: Recording, box_us: int) -> dict[str, Any]:
    """The events and the gray frame of the whole sensor, at any instant."""
    protocol = recording.settings.protocol
    start_us, (width, height) = protocol.start_us(box_us), recording.sensor_wh
    events = project.events(recording, start_us, start_us + protocol.window_us)
    frame = project.frame(recording, box_us)
    return {
        "clip": pack_clip(events, (width, height), start_us, protocol.window_us, 640),
        "gray": None if frame is None else _gray(frame),
    }


def _frame(project: Project, recording: Recording, t_us: int, xyxy: CropBox) -> NDArray[np.uint8] | None:
    from annotate.labelling.tracking.parallax import settled_frame  # slow to import, and a dataset has no frames

    return settled_frame(project, recording, t_us, xyxy)


def can_reconstruct(sample: Sample) -> bool:
    """Audio channels and the like, in a single row, have no picture."""
    return sample.imported and min(sample.size_wh) > 1 and max(sample.size_wh) <= MAX_SIDE


@lru_cache(512)
def reconstructed_crop(project: Project, sample: Sample) -> dict[str, Any] | None:
    """The gray crop that an imported sample's own events give."""
    if not can_reconstruct(sample):
        return None
    from ncars_tools.gray.reconstruction import reconstruct

    step = max(max(sample.size_wh) // _TILE_SIDE, 1)
    return _gray(reconstruct(project.sample_events(sample), sample.size_wh)[::step, ::step])


def _whole_pixels(xyxy: NDArray[np.floating], sensor_wh: tuple[int, int]) -> CropBox:
    """The part of an object box that lies on the sensor, at least a pixel each way."""
    x0, y0 = np.clip(np.rint(xyxy[:2]), 0, np.subtract(sensor_wh, 1)).astype(int).tolist()
    x1, y1 = np.clip(np.rint(xyxy[2:]), (x0 + 1, y0 + 1), sensor_wh).astype(int).tolist()
    return x0, y0, x1, y1


def _gray_crop(frame: NDArray[np.uint8], xyxy: CropBox, margin: int, ratio: float) -> dict[str, Any]:
    """The `crop` amid a little of its surroundings, without which a small or cut-off car is hard to tell."""
    x0, y0, x1, y1 = xyxy
    beside = max(margin, round((ratio * (y1 - y0 + 2 * margin) - (x1 - x0)) / 2))
    left, top = max(x0 - beside, 0), max(y0 - margin, 0)
    around = frame[top : y1 + margin, left : x1 + beside]
    step = max(max(around.shape) // _TILE_SIDE, 1)
    levels = _brightening(frame[y0:y1, x0:x1].mean())[around[::step, ::step]]
    return _gray(levels) | {"crop": [each // step for each in (x0 - left, y0 - top, x1 - left, y1 - top)]}


def _brightening(mean: float) -> NDArray[np.uint8]:
    """A table of levels that lifts a dark crop towards mid-gray, since a car in the shade must be judged too."""
    gamma = np.log(_WANTED_MEAN / 255) / np.log(np.clip(mean, _DARKEST_MEAN, _WANTED_MEAN) / 255)
    return np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)


def _gray(levels: NDArray[np.uint8]) -> dict[str, Any]:
    return {"width": levels.shape[1], "height": levels.shape[0], "levels": _text(levels)}


def _text(array: NDArray[np.uint8]) -> str:
    return b64encode(array.tobytes()).decode("ascii")
