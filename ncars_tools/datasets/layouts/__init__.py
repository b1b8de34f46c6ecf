"""Finding out which layout a path has, and reading it into a catalogue."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from ncars_tools.datasets.catalog import (
    DESCRIPTION_FILE,
    HDF5_FILE,
    HDF5_SUFFIXES,
    OBJECTS_FILE,
    Catalog,
    Description,
    Row,
    split_named,
)
from ncars_tools.datasets.layouts.folders import read_folders, sample_files
from ncars_tools.datasets.layouts.gesture import is_gesture, is_precut_gesture, read_gesture, read_precut_gesture
from ncars_tools.datasets.manifest import MANIFEST_FILE, decode_rows
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError
from ncars_tools.formats.tables import NoTitlesError
from ncars_tools.streams.units import check_unit

log = logging.getLogger(__name__)

_SHD_FILE = re.compile(r"shd_(train|test)\.h5", re.IGNORECASE)
_WHOLE_SPLITS = (HDF5_FILE, "shd_train.h5", "shd_test.h5")
_EXPECTED = "Give a dataset's folder, zip archive or HDF5 file."


def read_catalog(path: Path, time_unit: str | None = None) -> Catalog:
    """`time_unit` is for samples that do not state it. HDF5 and numba are loaded only for layouts that need them."""
    check_unit(time_unit)
    if not path.exists():
        raise DatasetError(f"{path} does not exist. {_EXPECTED}")
    if (path / "project.sqlite").exists():
        raise DatasetError(f"{path} is a project, not a dataset. Make one of it with `ncars export`.")
    if shd_files := _shd_files(path):
        from ncars_tools.datasets.layouts.shd import read_shd

        return read_shd(shd_files)
    if (file := path / HDF5_FILE if path.is_dir() else path).suffix.lower() in HDF5_SUFFIXES and file.exists():
        from ncars_tools.datasets.layouts.hdf5 import read_hdf5

        return read_hdf5(file)
    if path.is_file() and path.suffix.lower() != ".zip":
        raise DatasetError(f"{path} is a single file, not a dataset. {_EXPECTED}")
    return _read_tree(Tree(path), time_unit)


def _shd_files(path: Path) -> list[Path]:
    if path.is_file() and not _SHD_FILE.fullmatch(path.name):
        return []
    folder = path if path.is_dir() else path.parent
    return sorted((file for file in folder.iterdir() if _SHD_FILE.fullmatch(file.name)), reverse=True)


def _read_tree(tree: Tree, time_unit: str | None) -> Catalog:
    _open_archives(tree)
    if inner := next((name for name in tree.names if name.lower().endswith(_WHOLE_SPLITS)), None):
        raise DatasetError(f"{tree.root} has a dataset inside it, {inner}. Give that file, unpacked if it is zipped.")
    stored, listed = _own_records(tree)
    if stored and OBJECTS_FILE in tree.names:
        raise DatasetError(f"{tree.root} holds boxes for a detector, not samples. Export it with --format ncars.")
    if names := _text_samples(tree):
        from ncars_tools.datasets.layouts.text import read_text

        catalog = read_text(tree, names, listed, stored, time_unit)
    elif is_gesture(tree):
        catalog = read_gesture(tree)
    elif is_precut_gesture(tree):
        catalog = read_precut_gesture(tree)
    elif sample_files(tree.names):
        catalog = read_folders(tree, listed, time_unit)
    else:
        raise DatasetError(f"{tree.root} holds no event files. {_EXPECTED} Unpack any archive other than a zip.")

    splits = {row["split"] for row in catalog.rows}
    if splits == {"train", "validation"} and not stored:
        log.info("%s has no test split. Its validation split serves as one.", tree.root)
        for row in catalog.rows:
            row["split"] = row["split"].replace("validation", "test")
    if stored:
        spelling = {name.casefold(): name for name in stored.classes}
        for row in (row for row in catalog.rows if row["label"] not in stored.classes):
            row["label"] = spelling.get(row["label"].casefold(), row["label"])
        added = sorted({row["label"] for row in catalog.rows} - set(stored.classes))
        return replace(catalog, description=replace(stored, classes=(*stored.classes, *added)))
    return catalog


def _text_samples(tree: Tree) -> list[str]:
    return [name for name in tree.names if name.lower().endswith("/events.txt")]


def _open_archives(tree: Tree) -> None:
    """Look inside zip files for samples that are not there unpacked. The N-CARS release is two zips in a zip."""
    for _ in range(2):
        archives = [name for name in tree.names if name.lower().endswith(".zip")]
        if archives and (found := sample_files(tree.names) or _text_samples(tree)):
            folders = {name.rpartition("/")[0] for name in found}
            unpacked = {split_named(part) for folder in folders for part in folder.split("/")}
            archives = [name for name in archives if split_named(Path(name).stem) not in {None, *unpacked}]
        if archives:
            tree.open_archives(archives)


def _own_records(tree: Tree) -> tuple[Description | None, dict[str, Row]]:
    """The description and the manifest, which lie a few folders down if the dataset was zipped or wrapped."""
    found = [name for name in tree.names if name.endswith((DESCRIPTION_FILE, MANIFEST_FILE))]
    prefix = min((name[: name.rfind("/") + 1] for name in found), key=len, default="")
    stored, listed = None, {}
    if (name := prefix + DESCRIPTION_FILE) in found:
        stored = Description.from_json(tree.read(name), tree.root / name)
    if (name := prefix + MANIFEST_FILE) in found:
        try:
            listed = {prefix + row["path"]: row for row in decode_rows(tree.read(name), tree.root / name)}
        except NoTitlesError:
            if stored:
                raise
            log.warning("%s has no columns path and group, and is not used.", tree.root / name)
    return stored, listed
