"""The first stage: a recording's events, frames and given boxes go into the project, unless they are there already."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile, groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.labelling.ingest.drives import OpenDrive
from annotate.labelling.ingest.repeats import Landmarks, landmarks_of, save_landmarks
from annotate.labelling.tracking.given_scene import check_boxes
from annotate.project import Project, Recording
from annotate.project.pieces import PIECE_US, StoredFrame
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.errors import FormatError
from ncars_tools.events import EventCursor, Events
from ncars_tools.formats.boxes import BoxTable
from ncars_tools.gray import GrayFrame
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress

_BOXES_NAME = "boxes.npy"
_STALE_AFTER_US = 500_000
_STALE_CELL = 16
_CHANGE_CELL = 8
_CHANGE_LEVELS = 8
_CHANGED_CELLS = 3  # the smallest sample covers a dozen


class UnusableDrive(FormatError):
    """A drive was read to its end, and can give no sample. Nothing stored of it is worth keeping."""


def store_events(project: Project, recording: Recording, drive: OpenDrive, jobs: int | None) -> Recording:
    """Store the events, and return the recording with what they tell of it."""
    folder, pieces = recording.run.events_folder, project.event_pieces(recording)
    if recording.end_us > recording.start_us and project.is_whole(folder):
        return recording

    landmarks: list[Landmarks] = []
    span_us: list[int] = []

    def chunks() -> Iterator[Events]:
        for chunk, found in ordered_map(lambda chunk: (chunk, landmarks_of(chunk)), _cut(drive), jobs=jobs):
            landmarks.append(found)
            span_us[:] = span_us[0] if span_us else int(chunk["t"][0]), int(chunk["t"][-1]) + 1
            yield chunk

    with progress(None, "Reading", total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", delay=1) as bar:
        by_piece = groupby(chunks(), key=lambda chunk: int(chunk["t"][0]) // PIECE_US)
        # One piece goes to the disk while the next is compressed.
        encoded = ((number, pieces.encode(number, own)) for number, own in by_piece)
        for _ in ordered_map(lambda piece: pieces.save(*piece), encoded, jobs=1):
            bar.update(drive.source.progress - bar.n)
    if not span_us:
        raise UnusableDrive(f"{drive.source.path} has no events from --from to --to. `ncars info` shows its clock.")
    save_landmarks(project, recording, np.concatenate(landmarks))
    project.save_checksums(folder)
    details = recording.details | {"damaged": dict(drive.source.dropped)}
    return replace(recording, start_us=span_us[0], end_us=span_us[1], details=details)


def _cut(drive: OpenDrive) -> Iterator[Events]:
    """The events that were asked for, in chunks that each lie within one piece."""
    events, (start_us, end_us) = EventCursor(drive.source.events()), drive.reading["range_us"]
    for _ in events.until(start_us):
        pass
    while events.next_us is not None and events.next_us < end_us:
        yield from events.until(min((events.next_us // PIECE_US + 1) * PIECE_US, end_us))


def store_boxes(project: Project, recording: Recording, drive: OpenDrive) -> None:
    if drive.boxes is None or recording.run.boxes is None:
        return
    try:
        check_boxes(drive.boxes, recording)
    except FormatError as error:
        raise UnusableDrive(error) from None
    if not project.is_whole(folder := recording.run.boxes["folder"]):
        np.save(content := io.BytesIO(), drive.boxes)
        project.data_folder(folder).write(_BOXES_NAME, content.getbuffer())
        project.save_checksums(folder)


def stored_boxes(project: Project, recording: Recording) -> BoxTable:
    assert recording.run.boxes
    return np.load(project.data_folder(recording.run.boxes["folder"]).checked(_BOXES_NAME))


def store_frames(project: Project, recording: Recording, drive: OpenDrive | None, jobs: int | None) -> Iterator[int]:
    """Yield the number of each piece of frames once it is on disk. Where the events are silent, no frame is kept."""
    folder, pieces = recording.run.frames_folder, project.frame_pieces(recording)
    if folder is None or drive is None or drive.frames is None or project.is_whole(folder):
        yield from pieces.numbers()
        return

    def encoded(frames: Iterable[tuple[GrayFrame, GrayFrame]]) -> Iterator[StoredFrame]:
        last = None
        for frame, shown in frames:
            if last is None or frame is shown:
                picture = shown.image if shown.picture is None else shown.picture
                last = StoredFrame.encode(
                    frame.t_us, picture, _stale_map(frame), sensor_wh=recording.sensor_wh, reach=frame.reach
                )
            yield replace(last, t_us=frame.t_us, taken_us=frame.taken_us, changed=frame is shown)

    def store(piece: tuple[int, list[StoredFrame]]) -> int:
        pieces.write(*piece)
        return piece[0]

    numbers, (start_us, end_us) = project.event_pieces(recording).numbers(), drive.reading["range_us"]
    span_us = max(start_us, numbers[0] * PIECE_US), min(end_us, (numbers[-1] + 1) * PIECE_US)
    drive.frames.jobs = jobs
    made = dropwhile(lambda frame: not frame.valid.any(), drive.frames.frames(FRAME_PERIOD_US, *span_us))
    with_events = set(numbers)
    frames = (frame for frame in made if frame.t_us // PIECE_US in with_events)
    by_piece = groupby(_with_shown(frames), key=lambda pair: pair[0].t_us // PIECE_US)
    yield from ordered_map(store, ((number, list(encoded(pairs))) for number, pairs in by_piece), jobs=jobs)
    if not pieces.numbers() and drive.boxes is None:
        raise UnusableDrive(
            f"{drive.source.path} has no gray frame during its events. "
            f"Check that {(drive.frames.files or drive.source.files)[-1].name} is whole, and on the same clock."
        )
    project.save_checksums(folder)


def _with_shown(frames: Iterable[GrayFrame]) -> Iterator[tuple[GrayFrame, GrayFrame]]:
    """Each frame with the one whose picture stands for it: itself, or an earlier one if nothing has changed since.

    Frames are compared with the last one shown, so a slow change adds up until it counts.
    """
    shown = shown_cells = previous = None
    for frame in frames:
        if frame.image is not previous:
            cells = _shrink(frame.image, _CHANGE_CELL)
            if shown_cells is None or (cv2.absdiff(cells, shown_cells) > _CHANGE_LEVELS).sum() >= _CHANGED_CELLS:
                shown, shown_cells = frame, cells
        previous = frame.image
        yield frame, shown or frame


def _stale_map(frame: GrayFrame) -> NDArray[np.uint8]:
    return _shrink((frame.dated_us < frame.t_us - _STALE_AFTER_US).view(np.uint8) * np.uint8(255), _STALE_CELL)


def _shrink(image: NDArray[np.uint8], cell: int) -> NDArray[np.uint8]:
    return cv2.resize(image, [max(side // cell, 1) for side in image.shape[::-1]], interpolation=cv2.INTER_AREA)
