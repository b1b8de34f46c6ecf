"""Opening an existing dataset for review: its events are copied into the project, and its labels become proposals."""

import hashlib
import logging
import re
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike
from pathlib import Path

import numpy as np

from annotate.project import Project, Recording, Sample, sample_id
from ncars_tools.atomic import atomic_file
from ncars_tools.datasets.catalog import HDF5_FILE, Catalog, Row
from ncars_tools.datasets.hdf5 import write_hdf5
from ncars_tools.datasets.layouts import read_catalog
from ncars_tools.errors import ProjectError
from ncars_tools.events import Events, extent
from ncars_tools.protocol import BACKGROUND

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Measures:
    events: int
    size_wh: tuple[int, int]
    first_us: int
    last_us: int
    checksum: int


def import_dataset(dataset_path: str | PathLike[str], project_folder: str | PathLike[str]) -> Recording:
    """Add a dataset to a project, which is made if need be. Importing the same samples again changes nothing."""
    source = Path(dataset_path).expanduser().resolve()
    if Path(project_folder).resolve().is_relative_to(source):
        raise ProjectError(f"{project_folder} is inside the dataset {source}. Put the project beside it.")
    catalog = _with_plain_classes(read_catalog(source))
    project = Project.open_or_create(project_folder)
    with project.exclusive("import again"):
        _discard_unfinished(project)
        try:
            return _import(project, catalog, source)
        except OSError as error:
            raise ProjectError(
                f"{source} could not be copied into {project.folder}: {error}. Nothing was added. "
                "Check the permissions and the free space, then run the command again."
            ) from None
        finally:
            _discard_unfinished(project)


def _import(project: Project, catalog: Catalog, source: Path) -> Recording:
    earlier = project.recordings()
    classes = catalog.description.classes
    unknown = [label for label in classes if label not in project.settings.labels]
    if unknown and earlier:
        raise ProjectError(
            f"{source} has the class {unknown[0]!r}, but {project.folder} has only "
            f"{', '.join(project.settings.labels)}. Import it into a new project."
        )
    stem = source.stem if source.is_file() else source.name
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(name for name in names if all(name != other.name for other in earlier))
    recording = project.save_recording(Recording(name, "dataset", str(source), "", 0, 0))
    measures = _copy_events(catalog, project.data_folder(recording) / HDF5_FILE)

    fingerprint = _fingerprint(catalog.rows, measures)
    for other in earlier:
        if other.fingerprint == fingerprint:
            log.info("%s was imported before. Nothing has changed.", source)
            return other
        if other.source == str(source):
            raise ProjectError(f"{source} has changed since it was imported. Import it into a new project.")
    samples = _samples(name, catalog.rows, measures)
    if {sample.sample_id for sample in samples} & {sample.sample_id for sample in project.samples()}:
        raise ProjectError(f"{project.folder} already holds samples of {source}. Import it into a new project.")

    width, height = np.max([catalog.description.canvas_wh or (1, 1), *(s.size_wh for s in samples)], axis=0).tolist()
    end_us = max(each.last_us - each.first_us for each in measures) + 1
    details = {"classes": classes, "samples": len(samples)}
    recording = replace(recording, fingerprint=fingerprint, width=width, height=height, end_us=end_us, details=details)
    with project.transaction():
        if unknown:
            wanted: dict[str, tuple[str, ...]] = {label: (label,) for label in classes if label != BACKGROUND}
            project.record_settings(replace(project.settings, classes=wanted))
        project.add_samples(samples)
        return project.save_recording(replace(recording, stage="done"))


def _copy_events(catalog: Catalog, path: Path) -> list[_Measures]:
    measures = []

    def measure(_: int, events: Events) -> tuple[Events, _Measures]:
        first_us, last_us = events["t"][[0, -1]].tolist() if len(events) else (0, 0)
        return events, _Measures(len(events), extent(events), first_us, last_us, zlib.crc32(events.view(np.uint8).data))

    def samples() -> Iterator[Events]:
        for events, measured in catalog.map(measure, "Importing"):
            measures.append(measured)
            yield events

    with atomic_file(path) as partial:
        write_hdf5(partial, catalog, samples())
    return measures


def _samples(name: str, rows: list[Row], measures: list[_Measures]) -> list[Sample]:
    """One of our own exports keeps its ids and its boxes' sizes. Elsewhere the events' extent is all there is."""
    own_ids = [row.get("sample_id", "") for row in rows]
    keep_ids = len(set(own_ids)) == len(rows) and all(re.fullmatch(r"s[0-9a-f]{16}", each) for each in own_ids)
    samples = []
    for position, (row, measured) in enumerate(zip(rows, measures, strict=True)):
        stated = (int(row[side]) if keep_ids and row.get(side, "").isdecimal() else 1 for side in ("width", "height"))
        width, height = map(max, stated, measured.size_wh)
        path, group = (_storable(row[column]) for column in ("path", "group"))
        samples.append(
            Sample(
                own_ids[position] if keep_ids else sample_id(name, path),
                name,
                row["label"],
                f"{name}/{group}",
                track=None,
                box_us=(measured.first_us + measured.last_us) // 2,
                start_us=measured.first_us,
                events=measured.events,
                xyxy=(0, 0, width, height),
                position=position,
                split=row["split"],
                path=path,
            )
        )
    return samples


def _storable(text: str) -> str:
    """A file name that is not UTF-8 would not go into the database as it is."""
    return text.encode("utf-8", "backslashreplace").decode()


def _fingerprint(rows: list[Row], measures: list[_Measures]) -> str:
    """The same for the same samples, whatever their layout, names and order."""
    lines = (f"{row['label']} {each.events} {each.checksum}" for row, each in zip(rows, measures, strict=True))
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def _with_plain_classes(catalog: Catalog) -> Catalog:
    """A project's classes are plain words."""
    plain: dict[str, str] = {}
    for label in catalog.description.classes:
        word = re.sub(r"[^\w .-]|^\W|\W$|^$", "_", label)
        while word in plain.values() or (word != label and word in catalog.description.classes):
            word += "_"
        if word != label:
            log.info("The class %r is called %r in the project.", label, word)
        plain[label] = word
    rows = [row | {"label": plain[row["label"]]} for row in catalog.rows]
    return replace(catalog, description=replace(catalog.description, classes=tuple(plain.values())), rows=rows)


def _discard_unfinished(project: Project) -> None:
    for recording in project.recordings():
        if recording.kind == "dataset" and recording.stage != "done":
            shutil.rmtree(project.data_folder(recording), ignore_errors=True)
            with project.transaction() as db:
                db.execute("DELETE FROM recordings WHERE id = ?", (recording.id,))
