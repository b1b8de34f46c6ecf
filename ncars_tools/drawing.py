"""RGB pictures of events and boxes. Orange is brighter and blue darker, a pair that colour-blind eyes tell apart."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from ncars_tools.boxes import as_boxes
from ncars_tools.events import Events, as_events, extent

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]

BRIGHTER: Colour = (255, 176, 46)
DARKER: Colour = (64, 156, 255)
BACKDROP: Colour = (22, 24, 29)
BOX: Colour = (255, 255, 255)

_PAPER: Colour = (44, 47, 54)
_OPACITY_BY_COUNT = np.array([0, 0.6, 0.8, 0.92, 1], np.float32)
_GRAY_UNDER_EVENTS = 0.7
_GAP, _CAPTION_HEIGHT = 4, 14


def draw_events(events: Events, size_wh: tuple[int, int] | None = None, background: Picture | None = None) -> Picture:
    """Colour each pixel by its commoner polarity, more strongly the more events it has.

    `background` is a gray or RGB picture of the same size to draw over. Events beyond `size_wh` are not drawn.
    """
    events = as_events(events)
    width, height = size_wh or (extent(events) if background is None else background.shape[1::-1])
    x, y = events["x"].astype(np.intp), events["y"].astype(np.intp)
    cells = ((y * width + x) * 2 + (events["p"] > 0))[(x >= 0) & (x < width) & (y >= 0) & (y < height)]
    darker, brighter = np.bincount(cells, minlength=2 * width * height).reshape(-1, 2).T
    picture = np.empty((height, width, 3), np.uint8)
    picture[:] = BACKDROP if background is None else np.atleast_3d(background) * np.float32(_GRAY_UNDER_EVENTS)
    pixels = picture.reshape(-1, 3)
    active = np.flatnonzero(darker + brighter)
    darker, brighter = darker[active], brighter[active]
    opacity = _OPACITY_BY_COUNT.take(darker + brighter, mode="clip")[:, None]
    colour = np.array([DARKER, BRIGHTER], np.float32).take((brighter >= darker).view(np.uint8), axis=0)
    pixels[active] = pixels.take(active, axis=0) * (1 - opacity) + colour * opacity
    return picture


def draw_boxes(picture: Picture, xyxy: ArrayLike, captions: Sequence[str] = (), colour: Colour = BOX) -> Picture:
    """An RGB copy of a gray or RGB picture with half-open boxes outlined, and a caption above each if given."""
    image = Image.fromarray(picture).convert("RGB")
    pen = ImageDraw.Draw(image)
    for i, (x0, y0, x1, y1) in enumerate(as_boxes(xyxy).round().tolist()):
        pen.rectangle((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), outline=colour)
        if i < len(captions):
            place = (max(x0, 0), max(y0 - _CAPTION_HEIGHT, 0))
            pen.text(place, captions[i], colour, stroke_width=1, stroke_fill=BACKDROP)
    return np.array(image)


def contact_sheet(samples: Sequence[Events], captions: Sequence[str] = (), columns: int = 8) -> Picture:
    """Samples side by side at their own size, each centred in a cell that holds the largest."""
    tiles = [Image.fromarray(draw_events(events, _at_least_a_pixel(extent(events)))) for events in samples]
    width, height = (max((tile.size[axis] for tile in tiles), default=1) for axis in (0, 1))
    width = max(width, 64 if len(captions) else 0)
    cell_height = height + (_CAPTION_HEIGHT if len(captions) else 0)
    columns = max(min(columns, len(tiles)), 1)
    rows = ceil(len(tiles) / columns)
    sheet = Image.new("RGB", (columns * (width + _GAP) + _GAP, rows * (cell_height + _GAP) + _GAP), _PAPER)
    for i, tile in enumerate(tiles):
        cell = Image.new("RGB", (width, cell_height), BACKDROP)
        cell.paste(tile, ((width - tile.width) // 2, (height - tile.height) // 2))
        if i < len(captions):
            ImageDraw.Draw(cell).text((2, height), captions[i], BOX)
        row, column = divmod(i, columns)
        sheet.paste(cell, (_GAP + column * (width + _GAP), _GAP + row * (cell_height + _GAP)))
    return np.array(sheet)


def _at_least_a_pixel(size_wh: tuple[int, int]) -> tuple[int, int]:
    return max(size_wh[0], 1), max(size_wh[1], 1)
