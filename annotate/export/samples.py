"""The chosen samples as a catalogue that any layout can be written from."""

from dataclasses import dataclass

from annotate.export.selection import Selection
from annotate.project import Project
from annotate.project.decisions import Outcome
from ncars_tools.datasets.catalog import Catalog, Description, Row
from ncars_tools.datasets.hdf5 import read_hdf5
from ncars_tools.events import Events


def catalog_of(project: Project, selection: Selection) -> Catalog:
    """A row's `first_event_us` and `events` are filled in when its sample is read."""
    imported = {name: read_hdf5(project.imported_file(name)) for name in selection.imports}
    rows = [_row(outcome, split, imported.get(outcome.sample.recording)) for outcome, split in selection.chosen]
    reader = _Reader(project, selection, imported, rows)
    return Catalog(_description(project, selection, imported, rows), rows, reader, threaded=not imported)


def _description(project: Project, selection: Selection, imported: dict[str, Catalog], rows: list[Row]) -> Description:
    sources = [catalog.description for catalog in imported.values()]
    for settings in (each.settings for each in selection.recordings.values()):
        for rules in map(settings.protocol_of, settings.classes):
            sources.append(Description(settings.labels, "ncars", (rules.max_width, rules.max_height), rules))
    classes = dict.fromkeys([*(name for source in sources for name in source.classes), *(row["label"] for row in rows)])
    canvases = [source.canvas_wh for source in sources if source.canvas_wh]
    return Description(
        tuple(classes),
        sources[0].preset if len({source.preset for source in sources}) == 1 else None,
        (max(w for w, _ in canvases), max(h for _, h in canvases)) if len(canvases) == len(sources) else None,
        sources[0].protocol if len({source.protocol for source in sources}) == 1 else None,
    )


def _row(outcome: Outcome, split: str, imported: Catalog | None) -> Row:
    sample = outcome.sample
    origin = {
        "recording": sample.recording,
        "group": sample.group,
        "track": sample.track,
        "box_us": sample.box_us,
        "start_us": sample.start_us,
        "first_event_us": None if imported is None else sample.start_us,
        "x": sample.xyxy[0],
        "y": sample.xyxy[1],
        "width": sample.size_wh[0],
        "height": sample.size_wh[1],
        "events": sample.events,
        "score": None if sample.score is None else f"{sample.score:.4f}",
    }
    review = {"review": outcome.state, "seen": int(outcome.seen), "relabelled": int(outcome.relabelled)}
    row = {"sample_id": sample.sample_id, "path": sample.sample_id, "label": sample.label, "split": split}
    row |= {column: "" if value is None else str(value) for column, value in (origin | review).items()}
    if imported and sample.position is not None:
        source = imported.rows[sample.position]
        if source.get("sample_id") == sample.sample_id:  # one of our exports, which knows where it came from
            row |= {column: source[column] for column in origin if column in source}
        row["source"] = source.get("source") or source["path"]
    return row


@dataclass
class _Reader:
    project: Project
    selection: Selection
    imported: dict[str, Catalog]
    rows: list[Row]

    def __call__(self, index: int) -> Events:
        sample = self.selection.chosen[index][0].sample
        if sample.position is not None:
            return self.imported[sample.recording].read(sample.position)
        events = self.project.sample_events(sample)
        first_us = int(events["t"][0]) if len(events) else sample.start_us
        self.rows[index].update(first_event_us=str(first_us), events=str(len(events)))
        events["t"] -= first_us  # as in the release
        return events
