"""The first stage: a recording's events and gray frames go into the project, piece by piece."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.project.pieces import PIECE_US, Pieces, StoredFrame
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.events import EventCursor, Events
from ncars_tools.gray import GrayFrame, gray_frames
from ncars_tools.streams.event_file import EventFile

_STALE_AFTER_US = 500_000
_STALE_CELL = 16
_CHANGE_CELL = 8
_CHANGE_LEVELS = 8
_CHANGED_CELLS = 3  # the smallest sample covers a dozen


@dataclass(frozen=True)
class CutPiece:
    """A piece that is not yet written. Each frame comes with the picture to keep, and whether that is a new one."""

    number: int
    chunks: list[Events]
    frames: list[tuple[GrayFrame, NDArray[np.uint8], bool]]


def cut_pieces(source: EventFile, start_us: int, end_us: int) -> Iterator[CutPiece]:
    """The pieces of `source` that hold events from `start_us` to before `end_us`."""
    events = EventCursor(source.events())
    for _ in events.until(start_us):
        pass
    all_frames = gray_frames(source, FRAME_PERIOD_US) if source.has_gray else iter(())
    frames = _mark_changes(frame for frame in all_frames if frame.t_us >= start_us)
    ahead = next(frames, None)
    while events.next_us is not None and events.next_us < end_us:
        number = events.next_us // PIECE_US
        piece_end_us = min((number + 1) * PIECE_US, end_us)
        piece = CutPiece(number, list(events.until(piece_end_us)), [])
        while ahead and ahead[0].t_us < piece_end_us:
            if ahead[0].t_us >= number * PIECE_US:
                piece.frames.append(ahead)
            ahead = next(frames, None)
        yield piece


def store_piece(pieces: Pieces, piece: CutPiece) -> int:
    """Write a piece unless an earlier run did. Returns its number."""
    if not pieces.path(piece.number).exists():
        stored: list[StoredFrame] = []
        for frame, image, changed in piece.frames:
            if stored and not changed:
                stored.append(StoredFrame(frame.t_us, stored[-1].jpeg, stored[-1].stale, changed))
            else:
                stored.append(StoredFrame.encode(frame.t_us, image, _stale_map(frame), changed))
        pieces.write(piece.number, piece.chunks, stored)
    return piece.number


def _mark_changes(frames: Iterable[GrayFrame]) -> Iterator[tuple[GrayFrame, NDArray[np.uint8], bool]]:
    """Frames are compared with the last one kept, so a slow change adds up until it counts."""
    kept = kept_cells = previous = None
    for frame in frames:
        changed = False
        if frame.image is not previous:
            cells = _shrink(frame.image, _CHANGE_CELL)
            if kept_cells is None or (cv2.absdiff(cells, kept_cells) > _CHANGE_LEVELS).sum() >= _CHANGED_CELLS:
                kept, kept_cells, changed = frame.image, cells, True
        previous = frame.image
        yield frame, frame.image if kept is None else kept, changed


def _stale_map(frame: GrayFrame) -> NDArray[np.uint8]:
    return _shrink((frame.dated_us < frame.t_us - _STALE_AFTER_US).view(np.uint8) * np.uint8(255), _STALE_CELL)


def _shrink(image: NDArray[np.uint8], cell: int) -> NDArray[np.uint8]:
    return cv2.resize(image, [max(side // cell, 1) for side in image.shape[::-1]], interpolation=cv2.INTER_AREA)
