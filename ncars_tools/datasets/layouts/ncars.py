"""Writing the layout of the N-CARS release: `n-cars_SPLIT/CLASS/obj_NNNNNN_td.dat`."""

import re
from collections import Counter
from dataclasses import replace

from ncars_tools.datasets.catalog import Catalog, Naming, Row
from ncars_tools.datasets.output import Output
from ncars_tools.errors import DatasetError, FormatError
from ncars_tools.events import Events
from ncars_tools.formats.dat import encode_dat

_TEMPLATE = "obj_{:06d}_td.dat"
_FILE_NAME = re.compile(r"(?:^|/)(?!events\.txt$)(\w[\w .()-]*)\.\w+$")
_CLOCK_US = 2**31  # a longer step would be read as a wrap


def write_release(output: Output, catalog: Catalog, names: list[str]) -> Catalog:
    """Write each row's sample under its name. The release has no validation split, so that goes back into train."""
    splits = ["test" if row["split"] == "test" else "train" for row in catalog.rows]
    folders = list(map(_folder, catalog.rows))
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
        names[index] = _TEMPLATE.format(used[rows[index]["label"]])
        used[rows[index]["label"]] += 1
    return names


def _folder(row: Row) -> str:
    return f"n-cars_{'test' if row['split'] == 'test' else 'train'}/{row['label']}"


def _own_name(path: str) -> str | None:
    found = _FILE_NAME.search(path)
    return f"{found[1]}.dat" if found else None


def former_names(rows: list[Row]) -> list[str] | None:
    """The names that the samples had in this layout, if all had one."""
    for column in ("path", "source"):
        names = [row.get(column, "").rpartition("/")[2] for row in rows]
        distinct = len(set(zip(map(_folder, rows), names, strict=True))) == len(rows)
        if distinct and all(re.fullmatch(r"obj_\d{6}_td\.dat", name) for name in names):
            return names
    return None


NAMING = Naming(_TEMPLATE, _folder, _own_name, _numbered_names)
