"""How two releases of a dataset differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from ncars_tools.datasets.catalog import OBJECTS_FILE, Row
from ncars_tools.datasets.layouts import read_catalog
from ncars_tools.datasets.manifest import MANIFEST_FILE, decode_rows
from ncars_tools.datasets.output import CHECKSUMS_FILE
from ncars_tools.events import Events
from ncars_tools.formats.tables import read_table

_CONTENT = "\0content"  # a column that no table can have
_CROP_COLUMNS = ("start_us", "x", "y", "width", "height", "events")


@dataclass(frozen=True)
class Change:
    """A sample's path in the newer release, or in the older if it is gone, and what it `was` and is `now`."""

    path: str
    was: str = ""
    now: str = ""


@dataclass
class Changes:
    """The samples that differ, by kind. One that was both relabelled and moved is in both lists.

    `moved` ones are in another split, and `recut` ones have another crop box or other events.
    """

    added: list[Change] = field(default_factory=list)
    removed: list[Change] = field(default_factory=list)
    relabelled: list[Change] = field(default_factory=list)
    moved: list[Change] = field(default_factory=list)
    recut: list[Change] = field(default_factory=list)
    unchanged: int = 0

    def by_kind(self) -> dict[str, list[Change]]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "unchanged"}

    def summary(self) -> str:
        """The counts in words, or nothing if no sample differs."""
        return ", ".join(f"{len(changes):,} {kind}" for kind, changes in self.by_kind().items() if changes)


def diff(old: str | PathLike[str], new: str | PathLike[str]) -> Changes:
    """Compare two datasets of any layouts, `old` and `new`, sample by sample. Exports for a detector go by object."""
    return compare_rows(*(_rows_with_contents(Path(path).expanduser()) for path in (old, new)))


def listed_rows(dataset: Path) -> list[Row]:
    """A dataset's rows, without opening its samples. One that has no list of them has none."""
    if dataset.is_file():
        return read_catalog(dataset).rows
    manifest = dataset / MANIFEST_FILE
    if (dataset / OBJECTS_FILE).is_file():
        return _object_rows(dataset / OBJECTS_FILE)
    return decode_rows(manifest.read_bytes(), manifest) if manifest.is_file() else []


def compare_rows(old: list[Row], new: list[Row]) -> Changes:
    """Pair the samples by the surest thing that they share: an id, an original, their events, or a path."""
    changes = Changes()
    keys: list[Callable[[Row], Hashable]] = [
        lambda row: row.get("sample_id"),
        lambda row: row.get(_CONTENT) and (row[_CONTENT], row.get("source") or row["path"]),
        lambda row: row.get(_CONTENT),
        # Where both have ids, a name that two different ones share was only reused.
        lambda row: not by_id and (row.get("source") or row["path"]),
    ]
    by_id = all(row.get("sample_id") for row in old + new)
    for key_of in keys:
        waiting = defaultdict(list)
        for row in reversed(old):
            waiting[key_of(row) or id(row)].append(row)
        unpaired = []
        for row in new:
            if same := waiting.get(key_of(row)):
                _compare(same.pop(), row, changes)
            else:
                unpaired.append(row)
        left = {id(row) for rows in waiting.values() for row in rows}
        old, new = [row for row in old if id(row) in left], unpaired
    changes.added = [Change(row["path"], now=row["label"]) for row in new]
    changes.removed = [Change(row["path"], was=row["label"]) for row in old]
    return changes


def _compare(old: Row, new: Row, changes: Changes) -> None:
    # A layout without a validation split keeps those samples in train.
    was_test, is_test = old["split"] == "test", new["split"] == "test"
    # The events decide where they were read. An import, say, forgets where a crop lay.
    compared = [_CONTENT] if _CONTENT in old else _CROP_COLUMNS
    is_recut = any(old[name] != new[name] for name in compared if old.get(name) and new.get(name))
    if old["label"] != new["label"]:
        changes.relabelled.append(Change(new["path"], old["label"], new["label"]))
    if was_test != is_test:
        changes.moved.append(Change(new["path"], old["split"], new["split"]))
    if is_recut:
        changes.recut.append(Change(new["path"]))
    changes.unchanged += old["label"] == new["label"] and was_test == is_test and not is_recut


def _rows_with_contents(path: Path) -> list[Row]:
    if path.is_dir() and (path / CHECKSUMS_FILE).is_file() and _is_for_a_detector(rows := listed_rows(path)):
        return rows
    catalog = read_catalog(path)
    return list(catalog.map(lambda index, events: catalog.rows[index] | {_CONTENT: _digest(events)}, "Reading"))


def _is_for_a_detector(rows: list[Row]) -> bool:
    """Such an export lists its objects or, in version 1, samples by the picture or box file that they are in."""
    return any(_CONTENT in row or row["path"].endswith((".jpg", "_bbox.npy")) for row in rows)


def _object_rows(path: Path) -> list[Row]:
    extent = ("recording", "first_us", "last_us", "boxes", "key_frames")
    return [
        {
            "path": f"{row['recording']}/{row['track']}",
            "label": row["class"],
            "split": row["split"],
            _CONTENT: " ".join(row[key] for key in extent),
        }
        for row in read_table(path, (*extent, "track", "class", "split")).records()
    ]


def _digest(events: Events) -> str:
    """The same whatever time the sample starts at. Empty samples have none, since all are alike."""
    if not len(events):
        return ""
    events["t"] -= events["t"][0]
    return xxh3_128_hexdigest(events.view("u1").data)
