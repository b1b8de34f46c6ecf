"""Writing a catalogue in one of our layouts, and converting a dataset to one."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path

from ncars_tools.datasets.catalog import (
    DESCRIPTION_FILE,
    HDF5_FILE,
    HDF5_SUFFIXES,
    SPLITS,
    Catalog,
    Naming,
    Row,
    TimeUnit,
)
from ncars_tools.datasets.layouts import read_catalog
from ncars_tools.datasets.layouts.ncars import former_names, write_release
from ncars_tools.datasets.manifest import MANIFEST_FILE, encode_table
from ncars_tools.datasets.output import Output, staged_output
from ncars_tools.errors import DatasetError

LAYOUTS = ("ncars", "hdf5", "text")


@dataclass(frozen=True)
class Written:
    """Where a dataset was written, and its samples by split and class."""

    path: Path
    classes: tuple[str, ...]
    counts: Counter[tuple[str, str]]

    @classmethod
    def of(cls, path: Path, classes: tuple[str, ...], rows: list[Row]) -> "Written":
        return cls(path, classes, Counter((row["split"], row["label"]) for row in rows))

    def __len__(self) -> int:
        return self.counts.total()

    def size(self, split: str) -> int:
        return sum(self.counts[split, label] for label in self.classes)

    @property
    def can_be_scored(self) -> bool:
        """Whether there are two classes to train on, and a test split."""
        return len({label for split, label in self.counts if split != "test"}) > 1 and self.size("test") > 0

    def lines(self) -> list[str]:
        lines = [f"Wrote {len(self):,} samples to {self.path}"]
        for split in SPLITS:
            if (size := self.size(split)) or split != "validation":
                each = ", ".join(f"{self.counts[split, label]:,} {label}" for label in self.classes)
                shown = each if len(self.classes) <= 5 else f"{len(self.classes)} classes"
                lines.append(f"  {split:<10} {size:>7,} {size / len(self):>4.0%}   {shown}")
        return lines


def convert(
    source: str | PathLike[str],
    out: str | PathLike[str],
    format: str,
    *,
    time_unit: str | None = None,
    loader: str = "asynet",
    replace: bool = False,
) -> Written:
    """Rewrite any dataset in another layout, whole or not at all.

    Args:
        source: the dataset's folder, zip archive or HDF5 file.
        out: the folder to write or, for hdf5, a single file whose name ends in `.h5`.
        format: "ncars", "hdf5" or "text".
        time_unit: "s", "ms", "us" or "ns", the unit of text or NumPy samples in `source`. If `format` is "text", then
            "s" (the default) or "us" is the unit that is written instead.
        loader: "asynet" or "aegnn", which names the text layout's folders.
        replace: write over an earlier dataset at `out` even if its contents change.
    """
    source, out = Path(source).expanduser(), Path(out)
    check_format(format, LAYOUTS)
    here, there = source.resolve(), out.expanduser().resolve()
    if there.is_relative_to(here) or here.is_relative_to(there):
        raise DatasetError(f"{out} and {source} overlap. Write the converted dataset beside the original.")
    is_written = format == "text" and time_unit in ("s", "us")
    catalog = read_catalog(source, None if is_written else time_unit)
    for row in catalog.rows:
        row["source"] = row.get("source") or row["path"]
    with staged_output(out, is_single_file(out, format), replace) as output:
        names = (format == "ncars" and former_names(catalog.rows)) or []
        catalog = write_layout(output, catalog, format, "us" if time_unit == "us" else "s", loader, names)
    return Written.of(out, catalog.description.classes, catalog.rows)


def check_format(format: str, choices: tuple[str, ...]) -> None:
    if format not in choices:
        raise DatasetError(f"There is no format {format!r}. Choose from {', '.join(choices)}.")


def is_single_file(out: Path, format: str) -> bool:
    if format != "hdf5" and out.suffix.lower() in HDF5_SUFFIXES:
        raise DatasetError(f"{out} names an HDF5 file, but {format} is a folder. Add --format hdf5 or rename it.")
    return out.suffix.lower() in HDF5_SUFFIXES


def naming_of(layout: str) -> Naming | None:
    """How a layout names its samples. In hdf5 they have no names of their own."""
    return None if layout == "hdf5" else import_module(f"ncars_tools.datasets.layouts.{layout}").NAMING


def write_layout(
    output: Output, catalog: Catalog, layout: str, time_unit: TimeUnit, loader: str, names: list[str]
) -> Catalog:
    """Write the samples, samples.csv and dataset.json. Returns the catalogue with the rows as they were written.

    The samples get `names`, or are numbered if there are none.
    """
    if not names and (naming := naming_of(layout)):
        names = naming.in_order(catalog.rows)
    catalog = dataclasses.replace(catalog, description=dataclasses.replace(catalog.description, time_unit=None))
    if layout == "hdf5":
        from ncars_tools.datasets.layouts.hdf5 import write_hdf5

        with output.file(HDF5_FILE) as path:
            write_hdf5(path, catalog, catalog.map(lambda _, events: events, "Writing"))
    elif layout == "text":
        from ncars_tools.datasets.layouts.text import write_text

        catalog = write_text(output, catalog, names, time_unit, loader)
    else:
        catalog = write_release(output, catalog, names)
    write_records(output, catalog)
    return catalog


def write_records(output: Output, catalog: Catalog) -> None:
    output.write(MANIFEST_FILE, encode_table(catalog.rows))
    output.write(DESCRIPTION_FILE, catalog.description.to_json().encode())
