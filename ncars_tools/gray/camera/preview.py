"""A picture by which to judge an alignment: events drawn over the video's frames."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ncars_tools.atomic import atomic_file
from ncars_tools.drawing import BRIGHTER, draw_boxes, draw_events
from ncars_tools.events import EventCursor, concatenate
from ncars_tools.gray.camera.footage import frame_period_us
from ncars_tools.gray.camera.source import CameraFrames

_COLUMNS, _ROWS = 3, 2
_PANEL_WIDTH = 608
_LONGEST_WINDOW_US = 20_000


def write_preview(source: CameraFrames, path: Path) -> None:
    """Draw five moments from all over the drive, and the video's whole picture with the sensor's outline on it."""
    window_us = int(min(frame_period_us(source.footage.times_at(source.rig.fps)), _LONGEST_WINDOW_US))
    cursor = EventCursor(source.recording.events())
    frames = source.nearest_frames(window_us)
    chosen = frames[np.unique(np.linspace(0, len(frames) - 1, 4 * _COLUMNS * _ROWS - 3)[2::4].astype(int))]
    size_wh = (_PANEL_WIDTH, round(_PANEL_WIDTH * source.sensor_wh[1] / source.sensor_wh[0]))
    sheet = Image.new("RGB", (_COLUMNS * size_wh[0], _ROWS * size_wh[1]))
    panels = [_outline(source, int(chosen["number"][-1]), size_wh)]
    for frame in source.frames_of(chosen):
        for _ in cursor.until(frame.taken_us - window_us // 2):
            pass
        events = concatenate(cursor.until(frame.taken_us + window_us // 2))
        panel = cv2.resize(draw_events(events, background=frame.image), size_wh, interpolation=cv2.INTER_AREA)
        panels.append(draw_boxes(panel, [(0, 0, *size_wh)], [f" {frame.taken_us / 1e6:.2f} s"]))
    for number, panel in enumerate(panels):
        sheet.paste(Image.fromarray(panel), (number % _COLUMNS * size_wh[0], number // _COLUMNS * size_wh[1]))
    with atomic_file(path) as partial:
        sheet.save(partial, compress_level=1)


def _outline(source: CameraFrames, number: int, size_wh: tuple[int, int]) -> np.ndarray:
    (width, height), along = source.sensor_wh, np.linspace(0, 4, 200)
    edge = np.c_[
        np.interp(along, range(5), [0, width, width, 0, 0]), np.interp(along, range(5), [0, 0, height, height, 0])
    ]
    scale = min(np.divide(size_wh, source.footage.size_wh))
    points = source.rig.to_video(edge - 0.5) * scale
    picture = cv2.resize(
        next(source.footage.read([number], colour=True)), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    cv2.polylines(picture, [points[np.isfinite(points).all(axis=1)].round().astype(np.int32)], True, BRIGHTER, 2)
    return draw_boxes(picture, [(0, 0, *picture.shape[1::-1])], [" the video, and what the sensor sees of it"])
