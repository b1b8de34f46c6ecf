"""Taking a recording into a project: is it new, one seen before, or one that has changed since?"""

import logging
import shutil
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import xxhash

from annotate.labelling.ingest.drives import OpenDrive
from annotate.labelling.ingest.intake import rehearse
from annotate.project import Project, Recording
from ncars_tools.errors import ProjectError
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress
from ncars_tools.streams.event_file import EventFile

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_PART_BYTES = 1 << 25  # fingerprints are stored in projects, and depend on this


def admit(project: Project, drive: OpenDrive, redo: bool) -> Recording:
    """The project's record of a drive, made now if it is new. Recordings are told apart by content, not by name."""
    source, known = drive.source, project.recordings()
    place, files = str(source.path.resolve()), _files(source.files)
    # Reading 50 GB takes minutes, so files that were not touched since the last run are not read again.
    facts = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    stamp = xxhash.xxh3_64_hexdigest(ascii(facts).encode())
    untouched = (each.fingerprint for each in known if each.details.get("stamp") == stamp)
    fingerprint = next(untouched, None) or _digest(files)
    boxes = None if drive.boxes is None else xxhash.xxh3_64_hexdigest(drive.boxes.tobytes())
    asked = {"range_us": [drive.start_us, drive.end_us], "boxes": boxes}
    new = Recording(source.name, "drive", place, fingerprint, *source.sensor_wh, details={"stamp": stamp, **asked})

    old = next((each for each in known if each.fingerprint == fingerprint), None)
    old = old or next((each for each in known if each.source == place), None)
    if old is None:
        return project.save_recording(replace(new, name=_free_name(source, {each.name for each in known})))
    changes = {
        "has changed since it was labelled": old.fingerprint != fingerprint,
        "was labelled with another --from or --to": old.details["range_us"] != asked["range_us"],
        "was labelled with other --boxes": old.details["boxes"] != boxes,
    }
    if not any(changes.values()):
        if old.source != place:
            logger.info("%s is the recording that the project already has as %s.", source.path, old.name)
        return project.save_recording(replace(old, source=place, details=old.details | {"stamp": stamp}))
    if not redo:
        rename = " If it is another drive, give it another name." if old.fingerprint != fingerprint else ""
        raise ProjectError(
            f"{source.path} {next(cause for cause, holds in changes.items() if holds)}. "
            f"Add --redo to replace its proposals in {project.folder}, or use a new project.{rename}"
        )
    rehearse(new, drive)
    forget(project, old)
    return project.save_recording(replace(new, name=old.name))


def withdraw_proposals(project: Project, recording: Recording, detections: bool) -> None:
    """Remove a recording's samples, and if asked its detections. Refused once a person has judged any."""
    try:
        with project.transaction() as db:
            for table in ("samples", "objects", "detections")[: 2 + detections]:
                db.execute(f"DELETE FROM {table} WHERE recording = ?", (recording.name,))
            db.execute("UPDATE recordings SET stage = 'stored' WHERE id = ? AND stage = 'done'", (recording.id,))
            if db.execute("SELECT 1 FROM decisions WHERE recording = ?", (recording.name,)).fetchone():
                raise sqlite3.IntegrityError
    except sqlite3.IntegrityError:
        raise ProjectError(
            f"People have reviewed {recording.name} in {project.folder}, and their work is never discarded. "
            "Label it into a new project instead."
        ) from None


def forget(project: Project, recording: Recording) -> None:
    with project.transaction() as db:
        withdraw_proposals(project, recording, detections=True)
        # A split that was planned for other samples would not suit the new ones. One that the user chose stays.
        db.execute("DELETE FROM assignments WHERE recording = ? AND NOT by_user", (recording.name,))
        db.execute("DELETE FROM recordings WHERE id = ?", (recording.id,))
    shutil.rmtree(project.data_folder(recording), ignore_errors=True)


def _free_name(source: EventFile, taken: set[str]) -> str:
    """Names become file names in exports, so they must differ in more than case."""
    name, folder = (text.encode(errors="replace").decode() for text in (source.name, source.path.resolve().parent.name))
    choices = chain([name, f"{folder}_{name}"], (f"{folder}_{name}_{number}" for number in count(2)))
    free = next(each for each in choices if each.casefold() not in map(str.casefold, taken))
    if free != name:
        logger.info("The project has another recording named %s, so %s is called %s.", name, source.path, free)
    return free


def _files(paths: Iterable[Path]) -> list[Path]:
    return [
        file for path in paths for file in (sorted(path.glob("[!.]*.*")) if path.is_dir() else [path]) if file.is_file()
    ]


def _digest(files: list[Path]) -> str:
    parts = [(path, start) for path in files for start in range(0, path.stat().st_size, _PART_BYTES)]
    digests = progress(ordered_map(_digest_part, parts), "Checking", total=len(parts), unit="part", delay=1)
    return xxhash.xxh3_128_hexdigest(b"".join(digests))


def _digest_part(part: tuple[Path, int]) -> bytes:
    path, start = part
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(_PART_BYTES // _BLOCK_BYTES):
            digest.update(file.read(_BLOCK_BYTES))
    return digest.digest()
