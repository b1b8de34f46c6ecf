"""The chosen samples as a catalogue that any layout can be written from, under names that they keep."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from annotate.export.selection import Selection, chosen_by_version_1
from annotate.export.splits import Place
from annotate.project import Project, Sample
from annotate.project.decisions import Outcome
from annotate.project.splits import FileName, load_file_names
from features.checks.shortcuts import Shortcuts, find_shortcuts, recorded_size, sample_statistics
from ncars_tools.datasets.catalog import Catalog, Description, Naming, Row
from ncars_tools.datasets.changes import listed_rows
from ncars_tools.datasets.layouts.hdf5 import read_hdf5
from ncars_tools.datasets.writing import naming_of
from ncars_tools.events import Events


@dataclass
class Crops:
    """The samples of a selection. A row's `first_event_us` and `events` are filled in when its sample is read."""

    project: Project
    selection: Selection
    _statistics: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._imported = {name: read_hdf5(self.project.imported_file(name)) for name in self.selection.imports}
        places = self.selection.split.places
        rows = [self._row(outcome, split, places[outcome.sample.sample_id]) for outcome, split in self.selection.chosen]
        self.catalog = Catalog(self._description(rows), rows, self._read, threaded=not self._imported)

    def shortcuts(self) -> Shortcuts | None:
        """What trivial statistics predict. Every sample must have been read."""
        rows = self.catalog.rows
        statistics = np.array([self._statistics[index] for index in range(len(rows))])
        labels, splits, groups = (np.array([row[column] for row in rows]) for column in ("label", "split", "group"))
        return find_shortcuts(statistics, labels, splits == "test", groups)

    def file_names(self, layout: str, out: Path, include_unreviewed: bool) -> tuple[list[str], list[FileName]]:
        """Each sample's name in a layout, and all the names that the project has to remember.

        A sample has the name that it had, unless in its folder that has been another's. That can happen only to a
        relabelled or moved sample whose name came from elsewhere. It gets a new number.
        """
        if (naming := naming_of(layout)) is None:
            return [], []
        rows = self.catalog.rows
        owners: dict[tuple[str, str], str] = {}
        earlier = defaultdict(list)
        remembered = load_file_names(self.project, layout)
        released = [] if remembered else self._names_in_version_1(naming, out, include_unreviewed)
        for each in (*remembered, *self._imported_names(naming), *released):
            owners.setdefault((each.folder.casefold(), each.name.casefold()), each.sample_id)
            earlier[each.sample_id].append(each)
        numbers = (re.search(r"\d{1,9}", name) for _, name in owners)
        fresh = map(naming.template.format, count(max((int(found[0]) + 1 for found in numbers if found), default=0)))

        def choose(row: Row) -> FileName:
            folder, own = naming.folder(row), row["sample_id"]
            had = (each.name for each in sorted(earlier[own], key=lambda each: each.folder != folder))
            is_free = (
                name
                for names in (had, fresh)
                for name in names
                if owners.setdefault((folder.casefold(), name.casefold()), own) == own
            )
            return FileName(folder, next(is_free), own)

        # As in the N-CARS release, the numbers begin in the test split.
        names = {row["sample_id"]: choose(row) for row in sorted(rows, key=lambda row: row["split"] != "test")}
        return [names[row["sample_id"]].name for row in rows], [*names.values(), *released]

    def _imported_names(self, naming: Naming) -> Iterator[FileName]:
        for outcome in self.selection.outcomes:
            source = self._source(outcome.sample)
            if source and (name := naming.own_name(source["path"]) or naming.own_name(source.get("source", ""))):
                yield FileName(naming.folder(source), name, outcome.sample.sample_id)

    def _names_in_version_1(self, naming: Naming, out: Path, include_unreviewed: bool) -> list[FileName]:
        """It recorded none. They are those of the export that is being replaced, or else those that it would give."""
        if not self.project.fact("exported by version 1"):
            return []
        listed = [
            FileName(naming.folder(row), name, row["sample_id"])
            for row in listed_rows(out)
            if row.get("sample_id") and (name := naming.own_name(row["path"])) and name in row["path"]
        ]
        if listed:
            return listed
        rows = [
            {"sample_id": outcome.sample.sample_id, "label": outcome.sample.label, "split": split}
            for outcome, split in chosen_by_version_1(self.project, include_unreviewed)
        ]
        names = zip(rows, naming.in_order(rows), strict=True)
        return [FileName(naming.folder(row), name, row["sample_id"]) for row, name in names]

    def _source(self, sample: Sample) -> Row | None:
        """An imported sample's row in the dataset that it came from."""
        imported = self._imported.get(sample.recording)
        return imported.rows[sample.position] if imported and sample.position is not None else None

    def _read(self, index: int) -> Events:
        sample, row = self.selection.chosen[index][0].sample, self.catalog.rows[index]
        if sample.position is not None:
            events = self._imported[sample.recording].read(sample.position)
        else:
            events = self.project.sample_events(sample)
            first_us = int(events["t"][0]) if len(events) else sample.start_us
            row.update(first_event_us=str(first_us), events=str(len(events)))
            events["t"] -= first_us  # as in the release
        self._statistics[index] = sample_statistics(events, recorded_size(row))
        return events

    def _description(self, rows: list[Row]) -> Description:
        sources = [catalog.description for catalog in self._imported.values()]
        for settings in (each.settings for each in self.selection.recordings.values()):
            for rules in map(settings.protocol_of, settings.classes):
                sources.append(Description(settings.labels, "ncars", (rules.max_width, rules.max_height), rules))
        classes = [*(name for source in sources for name in source.classes), *(row["label"] for row in rows)]
        canvases = [source.canvas_wh for source in sources if source.canvas_wh]
        return Description(
            tuple(dict.fromkeys(classes)),
            sources[0].preset if len({source.preset for source in sources}) == 1 else None,
            (max(w for w, _ in canvases), max(h for _, h in canvases)) if len(canvases) == len(sources) else None,
            sources[0].protocol if len({source.protocol for source in sources}) == 1 else None,
        )

    def _row(self, outcome: Outcome, split: str, place: Place) -> Row:
        sample = outcome.sample
        origin = {
            "recording": sample.recording,
            "group": sample.group,
            "track": sample.track,
            "box_us": sample.box_us,
            "start_us": sample.start_us,
            "first_event_us": sample.start_us if sample.imported else None,
            "x": sample.xyxy[0],
            "y": sample.xyxy[1],
            "width": sample.size_wh[0],
            "height": sample.size_wh[1],
            "events": sample.events,
            "score": None if sample.score is None else f"{sample.score:.4f}",
        }
        review = {"review": outcome.state, "seen": int(outcome.seen), "relabelled": int(outcome.relabelled)}
        ties = {"object": place.object, "matched_to": sample.matched_to}
        row = {"sample_id": sample.sample_id, "path": sample.sample_id, "label": sample.label, "split": split}
        row |= {column: "" if value is None else str(value) for column, value in (origin | review | ties).items()}
        if source := self._source(sample):
            if source.get("sample_id") == sample.sample_id:  # one of our exports, which knows where it came from
                row |= {column: source[column] for column in (*origin, *ties) if column in source}
            row["source"] = source.get("source") or source["path"]
        return row | ({"group": place.group, "object": place.object} if place.group else {})
