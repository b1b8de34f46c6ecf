"""Finding out which layout a path has, and reading it into a catalogue."""

from dataclasses import replace
from pathlib import Path

from ncars_tools.datasets import folders
from ncars_tools.datasets.catalog import DESCRIPTION_FILE, Catalog, Description, Row
from ncars_tools.datasets.manifest import MANIFEST_FILE, decode_manifest
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError


def read_catalog(path: Path) -> Catalog:
    if not path.exists():
        raise DatasetError(f"{path} does not exist. Give a dataset's folder, zip archive or HDF5 file.")
    tree = Tree(path)
    listed: dict[str, Row] = {}
    if MANIFEST_FILE in tree.names:
        listed = decode_manifest(tree.read(MANIFEST_FILE), path / MANIFEST_FILE)
    catalog = folders.read_folders(tree, {name: row["group"] for name, row in listed.items()})
    if DESCRIPTION_FILE in tree.names:
        stored = Description.from_json(tree.read(DESCRIPTION_FILE), path / DESCRIPTION_FILE)
        catalog = replace(catalog, description=stored or catalog.description)
    return catalog
