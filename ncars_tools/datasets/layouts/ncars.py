"""Writing the layout of the N-CARS release: `n-cars_SPLIT/CLASS/obj_NNNNNN_td.dat`."""

import re
from collections import Counter
from dataclasses import replace

from ncars_tools.datasets.catalog import Catalog, Row
from ncars_tools.datasets.output import Output
from ncars_tools.errors import DatasetError, FormatError
from ncars_tools.events import Events
from ncars_tools.formats.dat import encode_dat

_RELEASE_NAME = re.compile(r"obj_\d{6}_td\.dat")
_CLOCK_US = 2**31  # a longer step would be read as a wrap


def write_release(output: Output, catalog: Catalog, keep_names: bool) -> Catalog:
    """The release has no validation split, so that goes back into train.

    With `keep_names`, samples that had names of the release get them again.
    """
    splits = ["test" if row["split"] == "test" else "train" for row in catalog.rows]
    folders = [f"n-cars_{split}/{row['label']}" for split, row in zip(splits, catalog.rows, strict=True)]
    names = (keep_names and _former_names(catalog.rows, folders)) or _numbered_names(catalog.rows)
    for label in catalog.description.classes:
        if label.startswith(".") or re.search(r"[/\\\0]|^$", label):
            raise DatasetError(f"The class {label!r} cannot name a folder. Rename it, or use --format hdf5.")
        for split in ("train", "test"):
            output.make_folder(f"n-cars_{split}/{label}")

    def write(index: int, events: Events) -> Row:
        row, path = catalog.rows[index], f"{folders[index]}/{names[index]}"
        if len(events) and not 0 <= events["t"][0] <= events["t"][-1] < _CLOCK_US:
            row = row | {"first_event_us": str(events["t"][0])}
            events["t"] -= events["t"][0]
        try:
            output.write(path, encode_dat(events))
        except FormatError as error:
            raise DatasetError(f"{row['path']} does not fit in a DAT file: {error} Use --format hdf5.") from None
        return row | {"path": path, "split": splits[index]}

    return replace(catalog, rows=list(catalog.map(write, "Writing")))


def _numbered_names(rows: list[Row]) -> list[str]:
    """Numbered within each class, test first."""
    names, used = [""] * len(rows), Counter[str]()
    for index in sorted(range(len(rows)), key=lambda index: rows[index]["split"] != "test"):
        names[index] = f"obj_{used[rows[index]['label']]:06d}_td.dat"
        used[rows[index]["label"]] += 1
    return names


def _former_names(rows: list[Row], folders: list[str]) -> list[str] | None:
    names = [row.get("source", "").rpartition("/")[2] for row in rows]
    distinct = len(set(zip(folders, names, strict=True))) == len(rows)
    return names if distinct and all(map(_RELEASE_NAME.fullmatch, names)) else None
