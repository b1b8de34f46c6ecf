"""Datasets that are a file for each sample, in a folder for each class, perhaps in a folder for each split."""

import logging
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ncars_tools.datasets.catalog import (
    NCARS_CLASSES,
    Catalog,
    Row,
    class_order,
    natural_order,
    split_named,
)
from ncars_tools.datasets.layouts.presets import MNIST_DVS, recognise
from ncars_tools.datasets.manifest import complete_rows
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events
from ncars_tools.streams.opening import (
    IN_MEMORY_SUFFIXES,
    SUFFIXES,
    TEXT_SUFFIXES,
    decode_events,
    open_sample,
)

log = logging.getLogger(__name__)

_THREADED_BYTES = 300_000
_PROBED_SAMPLES = 5
_COMPANION = re.compile(r"(_aps\.dat|_em\.dat|_bbox\.npy|/annotation_\d+\.bin)$", re.IGNORECASE)
_NOTE = re.compile(r"(^|/)(readme|licen[cs]e|samples|labels|classes)[^/]*$", re.IGNORECASE)


@dataclass(frozen=True)
class _Place:
    split: str | None
    label: str | None


def sample_files(names: list[str]) -> list[str]:
    """Text files count only in folders, and where there are no others: most are notes and tables."""
    files = [name for name in names if name.lower().endswith(SUFFIXES) and not _COMPANION.search(name)]
    texts = (name for name in names if name.lower().endswith(TEXT_SUFFIXES))
    return files or [name for name in texts if "/" in name and not _NOTE.search(name)]


def read_folders(tree: Tree, listed: dict[str, Row], time_unit: str | None = None) -> Catalog:
    """Catalogue the sample files. `listed` is the manifest, by path."""
    names = sample_files(tree.names)
    places = _places(tree.root, {name.rpartition("/")[0] for name in names})
    preset, fields = recognise([name for name in names if "/" in name] or names)
    if "label" not in fields[0]:
        names = _in_class_folders(tree, names, places)
    preset, fields = recognise(names)

    rows = []
    for name, field in zip(names, fields, strict=True):
        place = places[name.rpartition("/")[0]]
        rows.append({"path": name, "label": field.get("label") or place.label or "", "split": place.split or ""})
    if preset is MNIST_DVS and len(scales := {field["scale"] for field in fields}) > 1:
        log.info("%s has each digit at %d scales. Only the smallest is read.", tree.root, len(scales))
        rows = [row for row, field in zip(rows, fields, strict=True) if field["scale"] == min(scales, key=int)]
    rows.sort(key=lambda row: (row["split"] != "train", natural_order(row["path"])))

    for row in rows if preset.independent else ():
        row["group"] = row["path"]
    complete_rows(rows, listed, tree.root, preset.test_share)
    description = preset.description(class_order(row["label"] for row in rows))
    names = [row["path"] for row in rows]
    threaded = tree.is_packed(names[0]) or (tree.root / names[0]).lstat().st_size > _THREADED_BYTES
    return Catalog(
        description,
        rows,
        partial(_read_sample, tree, names, preset.transposed, time_unit or _shared_unit(tree, names)),
        threaded,
    )


def _shared_unit(tree: Tree, names: list[str]) -> str | None:
    """An unusual unit of time that the samples show. A sample with few events could not show it by itself."""
    if names[0].lower().endswith((".dat", ".bin")) or not names[0].lower().endswith(IN_MEMORY_SUFFIXES):
        return None
    probed = names[:: -(-len(names) // _PROBED_SAMPLES)]
    units = [open_sample(tree.read(name), f"{tree.root}/{name}").time_unit for name in probed]
    unit = next((unit for unit in ("ms", "ns") if 2 * units.count(unit) > len(units)), None)
    if unit:
        log.info("%s: its samples' times are read as %s.", tree.root, unit)
    return unit


def read_file(tree: Tree, name: str, time_unit: str | None = None) -> Events:
    if name.lower().endswith(IN_MEMORY_SUFFIXES):
        return decode_events(tree.read(name), f"{tree.root}/{name}", time_unit)
    with tree.on_disk(name) as path:
        return decode_events(None, str(path), time_unit)


def _read_sample(tree: Tree, names: list[str], transposed: bool, time_unit: str | None, index: int) -> Events:
    events = read_file(tree, names[index], time_unit)
    if transposed:
        events["x"], events["y"] = events["y"], events["x"].copy()
    return events


def _in_class_folders(tree: Tree, names: list[str], places: dict[str, _Place]) -> list[str]:
    """Leave out, with a notice, files beside the class folders, or beside the split folders where there are any."""
    has_splits = any(place.split and place.label for place in places.values())
    placed = {folder for folder, place in places.items() if place.label and (place.split or not has_splits)}
    strays = [name for name in names if name.rpartition("/")[0] not in placed]
    if not placed:
        raise DatasetError(
            f"{tree.root} holds event files, such as {strays[0]}, but no folders of classes. "
            "Give the folder that has one subfolder for each class, or the one above its train and test folders."
        )
    if strays:
        kind = "split's class" if has_splits else "class"
        log.warning("%s: left out %d files in no %s folder, such as %s.", tree.root, len(strays), kind, strays[0])
    return [name for name in names if name.rpartition("/")[0] in placed]


def _places(root: Path, folders: set[str]) -> dict[str, _Place]:
    """The split and class of each folder that holds samples."""
    paths = {folder: folder.split("/") if folder else [] for folder in folders}
    # Archives unpack into wrappers, often more than one.
    while len(tops := {parts[0] for parts in paths.values() if parts}) == 1 and not split_named(*tops):
        if all(len(parts) < 2 for parts in paths.values()) or tops <= set(NCARS_CLASSES):
            break
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    own_split = split_of_root(root)
    return {folder: _place(parts, own_split) for folder, parts in paths.items()}


def _place(parts: list[str], own_split: str | None) -> _Place:
    splits = list(map(split_named, parts))
    # A lone folder called "train" is a class: trains are photographed too.
    split = next(filter(None, splits), None) if len(parts) > 1 else None
    place = splits.index(split) if split else 0
    # The class is the first folder below the split's, or else the one above it.
    below = [part for part, named in zip(parts[place:], splits[place:], strict=True) if not split or named != split]
    label = next(iter(below or parts[place + 1 :] or parts[place - 1 : place]), None)
    if label and label.lower() in NCARS_CLASSES:
        label = label.lower()
    return _Place(split or own_split, label)


def split_of_root(root: Path) -> str | None:
    """One split's folder, given alone, is all of that split. A folder that is merely called "test" is not."""
    name = root.stem if root.is_file() else root.name
    split = split_named(name)
    if split and not name.lower().startswith("n-cars"):
        beside = {split_named(path.stem) for path in root.parent.iterdir()}
        return split if {"train", "test"} <= beside else None
    return split
