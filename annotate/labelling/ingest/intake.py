"""Reading a drive from end to end, and finding what can be wrong with it only then."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from annotate.labelling.ingest.drives import OpenDrive
from annotate.labelling.ingest.repeats import Landmarks, claim, landmarks_of
from annotate.labelling.ingest.storing import CutPiece, cut_pieces, store_piece
from annotate.labelling.tracking.given_scene import BOXES_NAME, check_boxes
from annotate.project import Project, Recording
from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress


class UnusableDrive(FormatError):
    """A drive was read to its end, and can give no sample. Nothing stored of it is worth keeping."""


def store(project: Project, recording: Recording, drive: OpenDrive, jobs: int | None) -> Iterator[int]:
    """Store the drive, yielding the number of each piece once it is on disk."""
    pieces, survey, landmarks = project.pieces(recording), _Survey(drive), []

    def store_one(piece: CutPiece) -> tuple[int, list[Landmarks]]:
        return store_piece(pieces, piece), [*map(landmarks_of, piece.chunks)]

    for number, found in ordered_map(store_one, survey.pieces(), jobs=jobs):
        landmarks += found
        yield number
    try:
        stored = survey.conclude(recording)
    except FormatError as error:
        raise UnusableDrive(error) from None
    if drive.boxes is not None:
        with atomic_file(project.data_folder(recording) / BOXES_NAME) as path:
            np.save(path, drive.boxes)
    pieces.finish()
    repeats_us = claim(project, stored, np.concatenate(landmarks))
    project.save_recording(replace(stored, details=stored.details | {"repeats_us": repeats_us}))


def rehearse(recording: Recording, drive: OpenDrive) -> None:
    """Raise whatever `store` would, and write nothing."""
    survey = _Survey(drive)
    for _ in progress(survey.pieces(), "Checking", unit=" pieces", delay=1):
        pass
    survey.conclude(recording)


class _Survey:
    """Notes when a drive's pieces have events, and when they have gray levels, as they go by."""

    def __init__(self, drive: OpenDrive) -> None:
        self._drive = drive
        self._events_us: list[int] = []
        self._gray_us: list[int] = []

    def pieces(self) -> Iterator[CutPiece]:
        for piece in cut_pieces(self._drive.source, self._drive.start_us, self._drive.end_us):
            self._events_us += int(piece.chunks[0]["t"][0]), int(piece.chunks[-1]["t"][-1]) + 1
            for frame, _, _ in piece.frames:
                if self._gray_us or frame.valid.any():
                    self._gray_us.append(frame.t_us)
            yield piece

    def conclude(self, recording: Recording) -> Recording:
        """The recording as it is once stored."""
        source, boxes = self._drive.source, self._drive.boxes
        if not self._events_us:
            raise FormatError(f"{source.path} has no events from --from to --to. `ncars info` shows its clock.")
        details = recording.details | {"damaged": dict(source.dropped)}
        stored = replace(recording, start_us=self._events_us[0], end_us=self._events_us[-1], stage="stored")
        if boxes is not None:
            check_boxes(boxes, stored)
        elif not self._gray_us:
            raise FormatError(
                f"{source.path} has no gray frame during its events. "
                f"Check that {source.files[-1].name} is whole, and on the same clock."
            )
        if self._gray_us:
            details["gray_us"] = self._gray_us[0], self._gray_us[-1]
        return replace(stored, details=details)
