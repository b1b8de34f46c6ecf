"""A recording as a picture or a video, drawn in flat memory."""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import ceil, isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from ncars_tools.atomic import atomic_file
from ncars_tools.drawing import BACKDROP, BOX, Picture, draw_boxes, draw_events
from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.events import Events, concatenate, time_slice
from ncars_tools.formats.boxes import BoxTable
from ncars_tools.parallel import ordered_map
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.opening import describe_dropped, open_events
from ncars_tools.streams.sensor import checked_size

if TYPE_CHECKING:
    from ncars_tools.gray import FrameSource

logger = logging.getLogger(__name__)

_PICTURES = (".png", ".jpg", ".jpeg")
_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_FPS = 25
_MOST_PANELS = 6
_MOST_GIF_FRAMES = 500
_LONGEST_PAUSE = 25  # empty windows shown before the rest of a pause is skipped
_GRAY_MAY_LAG_US = 500_000
_FRAMES_WORTH_SKIPPING = 100
_EASY_TO_SEE_PX = 240
_BOX_AGE_US = 50_000
_GAP = 4


@dataclass(frozen=True)
class Moment:
    """The events of one window, and the gray frame at its end."""

    start_us: int
    end_us: int
    events: Events
    gray: Picture | None = None


def render(
    file: EventFile | str | PathLike[str],
    out: str | PathLike[str],
    *,
    show: str | None = None,
    from_s: float | None = None,
    to_s: float | None = None,
    window_us: int | None = None,
    scale: int | None = None,
    boxes: BoxTable | None = None,
    source: "FrameSource | None" = None,
) -> int:
    """Write a picture or a video, by the suffix of `out`, and return how many moments it shows.

    Args:
        file: The recording, open or as a path.
        out: A .png or .jpg for up to six moments, or an .mp4, .avi or .gif for all of them.
        show: "gray", "events", "both" (side by side) or "overlay". By default it is both, or the events alone where
            gray levels would have to be reconstructed.
        from_s: The start, in seconds on the recording's clock.
        to_s: The end, likewise.
        window_us: The time that one moment covers. By default it is 100 ms in a picture and 40 ms in a video.
        scale: How many times to enlarge. By default, until it is easy to see.
        boxes: Boxes to draw, as `read_boxes` gives them.
        source: Where the gray levels come from. By default, `frame_source` chooses.
    """
    file, out = file if isinstance(file, EventFile) else open_events(file), Path(out)
    suffix = out.suffix.lower()
    if suffix not in (*_PICTURES, *_CODECS, ".gif"):
        raise SettingsError(f"{out}: the name must end in .png or .jpg for a picture, or .mp4, .avi or .gif.")
    show = show or ("both" if file.has_gray or source else "events")
    window_us = window_us or (100_000 if suffix in _PICTURES else 1_000_000 // _FPS)
    from_us, to_us = _microseconds(from_s, -(2**63)), _microseconds(to_s, 2**63)
    if from_us >= to_us:
        raise SettingsError(f"--from ({from_s}) must come before --to ({to_s}).")

    moments = _windows(file, window_us, from_us, to_us)
    if (first := next(moments, None)) is None:
        when = "" if from_s is None and to_s is None else " in that time. `ncars info` shows its span"
        raise FormatError(f"{file.path} has no events to draw{when}.")
    moments = chain([first], moments)
    if suffix in _PICTURES:
        moments = iter(_spread(moments))
    if show != "events":
        from ncars_tools.gray import frame_source

        source = source or frame_source(file)
        moments = _with_gray(moments, source, window_us)
    sensor_wh = checked_size(*(source or file).sensor_wh, file.path)
    zoom = scale or min(ceil(_EASY_TO_SEE_PX / max(sensor_wh)), 8)

    def draw(moment: Moment) -> Image.Image:
        return _panel(moment, sensor_wh, show, zoom, boxes)

    with atomic_file(out) as partial:
        if suffix in _PICTURES:
            count = _write_sheet([draw(moment) for moment in moments], 2 if show == "both" else 3, partial)
        elif suffix == ".gif":
            count = _write_gif(map(draw, moments), partial)
        else:
            count = _write_video(ordered_map(draw, moments), partial, out)
    if file.dropped:
        logger.warning("%s: records dropped: %s", file.path, describe_dropped(file.dropped))
    return count


def _microseconds(seconds: float | None, otherwise: int) -> int:
    if seconds is not None and not isfinite(seconds):
        raise SettingsError(f"--from and --to are seconds, not {seconds}.")
    return otherwise if seconds is None else round(seconds * 1e6)


def _windows(file: EventFile, window_us: int, from_us: int, to_us: int) -> Iterator[Moment]:
    """Windows that end on multiples of `window_us`, as gray frames do, cut to the time asked for."""
    number, parts = None, []

    def moment(number: int, parts: list[Events]) -> Moment:
        return Moment(max(number * window_us, from_us), min((number + 1) * window_us, to_us), concatenate(parts))

    for chunk in file.events_with_bar("Drawing"):
        rest = time_slice(chunk, from_us, to_us)
        while len(rest):
            next_number = int(rest["t"][0]) // window_us
            if number is not None and next_number > number:
                yield moment(number, parts)
                yield from (moment(empty, []) for empty in range(number + 1, next_number)[:_LONGEST_PAUSE])
                parts = []
            number = next_number
            parts.append(time_slice(rest, from_us, (number + 1) * window_us))
            rest = rest[len(parts[-1]) :]
        if chunk["t"][-1] >= to_us:
            break
    if number is not None:
        yield moment(number, parts)


def _with_gray(moments: Iterable[Moment], source: "FrameSource", window_us: int) -> Iterator[Moment]:
    file, frames, shown, coming, farthest_us = source.recording, None, None, None, 0
    is_costly = source.kind == "reconstruction"  # so it is made only from where it is needed
    for moment in moments:
        if frames is None or (
            is_costly and coming and moment.end_us - coming.t_us > _FRAMES_WORTH_SKIPPING * window_us
        ):
            frames = source.frames(window_us, moment.end_us if is_costly else None)
            shown = coming = next(frames, shown)
        while coming and coming.t_us < moment.end_us + window_us:
            shown, coming = coming, next(frames, None)
        if shown is None:
            raise FormatError(f"{file.path} has too few gray levels for a frame. Draw it with --show events.")
        farthest_us = max(farthest_us, abs(shown.t_us - moment.end_us) - window_us)
        yield replace(moment, gray=shown.image)
    if farthest_us > _GRAY_MAY_LAG_US:
        remedy = "Check that they are whole, and on the same clock."
        logger.warning("%s: the gray levels miss its events by up to %.1f s. %s", file.path, farthest_us / 1e6, remedy)


def _spread(moments: Iterable[Moment]) -> list[Moment]:
    """A few moments spread over a stream of unknown length, of which every second, then fourth, and so on is kept."""
    kept, stride = [], 1
    for index, moment in enumerate(moment for moment in moments if len(moment.events)):
        if index % stride == 0:
            kept.append(moment)
            if len(kept) > 4 * _MOST_PANELS:
                kept, stride = kept[::2], 2 * stride
    count = min(len(kept), _MOST_PANELS)
    return [kept[(2 * i + 1) * len(kept) // (2 * count)] for i in range(count)]


def _panel(moment: Moment, sensor_wh: tuple[int, int], show: str, zoom: int, boxes: BoxTable | None) -> Image.Image:
    views: list[Any] = [moment.gray] if show in ("gray", "both") else []
    if show != "gray":
        views.append(draw_events(moment.events, sensor_wh, moment.gray if show == "overlay" else None))
    width, height = sensor_wh[0] * zoom, sensor_wh[1] * zoom
    panel = Image.new("RGB", (width * len(views), height))
    for i, view in enumerate(views):
        image = Image.fromarray(view).resize((width, height), Image.Resampling.NEAREST)
        if boxes is not None:
            image = Image.fromarray(draw_boxes(np.asarray(image), _boxes_near(boxes, moment.end_us) * zoom))
        panel.paste(image, (i * width, 0))
    pen, caption = ImageDraw.Draw(panel), f"{moment.start_us / 1e6:.3f} - {moment.end_us / 1e6:.3f} s"
    pen.rectangle((0, 0, pen.textlength(caption) + 5, 12), BACKDROP)
    pen.text((3, 0), caption, BOX)
    return panel


def _boxes_near(boxes: BoxTable, t_us: int) -> Any:
    times = boxes["t_us"]
    near = boxes[bisect_left(times, t_us - _BOX_AGE_US) : bisect_left(times, t_us + _BOX_AGE_US)]
    ages = np.abs(near["t_us"] - t_us)
    return near["xyxy"][ages == ages.min(initial=_BOX_AGE_US)]


def _write_sheet(panels: list[Image.Image], columns: int, path: Path) -> int:
    columns = 2 if len(panels) == 4 else min(columns, len(panels))
    width, height = (side + _GAP for side in panels[0].size)
    sheet = Image.new("RGB", (columns * width - _GAP, ceil(len(panels) / columns) * height - _GAP), BOX)
    for i, panel in enumerate(panels):
        sheet.paste(panel, (i % columns * width, i // columns * height))
    sheet.save(path, quality=92)
    return len(panels)


def _write_gif(panels: Iterator[Image.Image], path: Path) -> int:
    frames = [panel.quantize(128, Image.Quantize.FASTOCTREE) for panel in islice(panels, _MOST_GIF_FRAMES + 1)]
    if len(frames) > _MOST_GIF_FRAMES:
        raise SettingsError(f"A GIF holds at most {_MOST_GIF_FRAMES} moments. Use --from and --to, or write an .mp4.")
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=1000 // _FPS, loop=0)
    return len(frames)


def _write_video(panels: Iterator[Image.Image], path: Path, out: Path) -> int:
    import cv2

    first = next(panels)
    even_wh = first.width + first.width % 2, first.height + first.height % 2  # as the codecs need
    path.touch()  # OpenCV would not say why it cannot write
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter_fourcc(*_CODECS[path.suffix.lower()]), _FPS, even_wh)
    if not writer.isOpened():
        raise SettingsError(f"{out}: OpenCV cannot encode this video. Try a smaller --scale, or write a .gif.")
    count = 0
    try:
        for panel in chain([first], panels):
            writer.write(cv2.cvtColor(np.asarray(panel.crop((0, 0, *even_wh))), cv2.COLOR_RGB2BGR))
            count += 1
    finally:
        writer.release()
    return count
