"""Opening an existing dataset for review: its events are copied into the project, and its labels become proposals."""

import hashlib
import logging
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike
from pathlib import Path

import numpy as np

from annotate.project import ImportedDataset, Project, Sample, sample_id
from annotate.project.checksums import checksum_of
from annotate.project.store import IMPORTED_FILE
from annotate.settings import Settings
from ncars_tools.atomic import atomic_file, sync_folder
from ncars_tools.datasets.catalog import Catalog, Row
from ncars_tools.datasets.layouts import read_catalog
from ncars_tools.datasets.layouts.hdf5 import write_hdf5
from ncars_tools.errors import ProjectError
from ncars_tools.events import Events, extent
from ncars_tools.protocol import BACKGROUND

log = logging.getLogger(__name__)

_COPY_IN_PROGRESS = ".importing.h5"


@dataclass(frozen=True, slots=True)
class _Measures:
    events: int
    size_wh: tuple[int, int]
    first_us: int
    last_us: int
    checksum: int


def import_dataset(dataset_path: str | PathLike[str], project_folder: str | PathLike[str]) -> ImportedDataset:
    """Add a dataset to a project, which is made if need be. Importing the same samples again changes nothing."""
    source = Path(dataset_path).expanduser().resolve()
    if Path(project_folder).resolve().is_relative_to(source):
        raise ProjectError(f"{project_folder} is inside the dataset {source}. Put the project beside it.")
    catalog = _with_plain_classes(read_catalog(source))
    project = Project.open_or_create(project_folder)
    with project.exclusive("import again"):
        copy = project.folder / _COPY_IN_PROGRESS
        try:
            return _import(project, catalog, source, copy)
        except OSError as error:
            raise ProjectError(
                f"{source} could not be copied into {project.folder}: {error}. Nothing was added. "
                "Check the permissions and the free space, then run the command again."
            ) from None
        finally:
            copy.unlink(missing_ok=True)


def _import(project: Project, catalog: Catalog, source: Path, copy: Path) -> ImportedDataset:
    classes = catalog.description.classes
    unknown = [label for label in classes if label not in project.settings.labels]
    if unknown and project.names():
        raise ProjectError(
            f"{source} has the class {unknown[0]!r}, but {project.folder} has only "
            f"{', '.join(project.settings.labels)}. Import it into a new project."
        )
    measures = _copy_events(catalog, copy)
    fingerprint = _fingerprint(catalog.rows, measures)
    before = next((each for each in project.imports().values() if each.fingerprint == fingerprint), None)
    if before and project.is_whole(before.folder):
        log.info("%s was imported before. Nothing has changed.", source)
        return before
    if not before and any(each.source == str(source) for each in project.imports().values()):
        raise ProjectError(f"{source} has changed since it was imported. Import it into a new project.")

    name = before.name if before else _free_name(project, source, fingerprint)
    samples = _samples(name, catalog.rows, measures)
    held = {sample.sample_id for sample in samples} & {sample.sample_id for sample in project.samples()}
    if before and len(held) != len(samples):
        raise ProjectError(f"To rebuild {name}, import it from where it first came: {before.source}.")
    if held and not before:
        raise ProjectError(f"{project.folder} already holds samples of {source}. Import it into a new project.")

    checksum = checksum_of(copy)
    dataset = ImportedDataset(name, str(source), fingerprint, f"imports/{checksum.digest}", classes, len(samples))
    folder = project.data_folder(dataset.folder)
    folder.path.mkdir(parents=True, exist_ok=True)
    copy.replace(folder.path / IMPORTED_FILE)
    sync_folder(folder.path)
    folder.checksums[IMPORTED_FILE] = checksum
    with project.transaction():
        if unknown:
            wanted: dict[str, tuple[str, ...]] = {label: (label,) for label in classes if label != BACKGROUND}
            project.record_settings(Settings(wanted))
        project.save_checksums(dataset.folder)
        project.save_import(dataset)
        project.add_samples(samples)
    project.discard_folders([before.folder] if before else [])
    return dataset


def _free_name(project: Project, source: Path, fingerprint: str) -> str:
    """A dataset that was removed gets its name back, and so its verdicts. No other dataset may have that name."""
    removed = project.removed_imports()
    taken = {*project.imports(), *removed, *(entry.name for entry in project.entries())}
    stem = source.stem if source.is_file() else source.name
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    own = (name for name, earlier in removed.items() if earlier == fingerprint)
    return next(own, None) or next(name for name in names if name not in taken)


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
                end_us=measured.last_us + 1,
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
