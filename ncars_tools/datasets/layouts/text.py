"""The text layout of AsyNet and AEGNN: `SPLIT/sequence_N/` with `events.txt` and `is_car.txt`."""

import logging
import re
from dataclasses import replace
from functools import partial

from ncars_tools.datasets.catalog import (
    NCARS_CLASSES,
    SPLITS,
    Catalog,
    Description,
    Naming,
    Row,
    TimeUnit,
    natural_order,
    split_named,
)
from ncars_tools.datasets.groups import joined_by_tracks, validation_split
from ncars_tools.datasets.layouts.folders import split_of_root
from ncars_tools.datasets.layouts.presets import NCARS
from ncars_tools.datasets.layouts.text_events import decode_text, encode_text
from ncars_tools.datasets.manifest import complete_rows
from ncars_tools.datasets.output import Output
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events

log = logging.getLogger(__name__)

SPLIT_FOLDERS = {"asynet": ("train", "val", "test"), "aegnn": ("training", "validation", "test")}
NAMING = Naming(
    "sequence_{}",
    lambda row: "test" if row["split"] == "test" else "train",  # which samples are validation is decided in writing
    lambda path: found[1] if (found := re.search(r"(?:^|/)(sequence_\d+)/events\.txt$", path)) else None,
    lambda rows: [f"sequence_{index}" for index in range(len(rows))],
)


def read_text(
    tree: Tree, names: list[str], listed: dict[str, Row], stored: Description | None, time_unit: str | None
) -> Catalog:
    description = stored or NCARS.description(NCARS_CLASSES)
    files = {name.lower(): name for name in tree.names}
    # Our sequences are numbered across the splits, so this is the order they were written in.
    names = sorted(names, key=lambda name: natural_order(name.split("/")[-2] if stored else name))
    own_split = split_of_root(tree.root) or ""
    rows = []
    for name in names:
        folder = name.rpartition("/")[0]
        split = next(filter(None, map(split_named, reversed(folder.split("/")))), own_split)
        label = _read_label(tree, folder, files.get(f"{folder}/is_car.txt".lower()), description.classes)
        rows.append({"path": name, "label": label, "split": split})
    if len({bool(row["split"]) for row in rows}) > 1:
        stray = next(row["path"] for row in rows if not row["split"])
        raise DatasetError(f"{tree.root / stray} is in no split's folder, unlike other samples. Move it into one.")
    complete_rows(rows, listed, tree.root, NCARS.test_share)
    return Catalog(
        description, rows, partial(_read_sample, tree, names, description.time_unit or time_unit), threaded=True
    )


def write_text(output: Output, catalog: Catalog, names: list[str], unit: TimeUnit, loader: str) -> Catalog:
    """`is_car.txt` holds the label's number, whatever the classes are. `loader` picks the folders' names."""
    folder_of = dict(zip(SPLITS, SPLIT_FOLDERS[loader], strict=True))
    splits = _with_validation(catalog.rows)
    folders = [f"{folder_of[split]}/{name}" for split, name in zip(splits, names, strict=True)]
    for folder in folder_of.values():
        output.make_folder(folder)

    def write(index: int, events: Events) -> Row:
        row, folder = catalog.rows[index], folders[index]
        output.write(f"{folder}/events.txt", encode_text(events, unit))
        output.write(f"{folder}/is_car.txt", b"%d" % catalog.description.classes.index(row["label"]))
        return row | {"path": f"{folder}/events.txt", "split": splits[index]}

    rows = list(replace(catalog, threaded=True).map(write, "Writing"))
    return replace(catalog, description=replace(catalog.description, time_unit=unit), rows=rows)


def _with_validation(rows: list[Row]) -> list[str]:
    """Each sample's split, after a fifth of the training groups have become validation if there was none."""
    splits = [row["split"] for row in rows]
    train = [index for index, split in enumerate(splits) if split == "train"]
    if train and "validation" not in splits:
        groups = joined_by_tracks([rows[i] for i in train])
        _, held_out = validation_split([rows[i]["label"] for i in train], groups)
        for place in held_out:
            splits[train[place]] = "validation"
        if not len(held_out):
            log.warning("The validation split is empty: the training samples come from too few groups to spare one.")
    return splits


def _read_label(tree: Tree, folder: str, name: str | None, classes: tuple[str, ...]) -> str:
    if name is None:
        raise DatasetError(f"{tree.root / folder} has no is_car.txt. Add one with 1 or 0, or remove the folder.")
    text = tree.read(name).decode("utf-8-sig", "replace")
    try:
        return classes[range(len(classes)).index(float(text))]  # type: ignore[arg-type]
    except ValueError:
        raise DatasetError(
            f"{tree.root / name} must hold a label from 0 to {len(classes) - 1}, but it holds {text[:20]!r}."
        ) from None


def _read_sample(tree: Tree, names: list[str], unit: str | None, index: int) -> Events:
    return decode_text(tree.read(names[index]), unit, f"{tree.root}/{names[index]}")
