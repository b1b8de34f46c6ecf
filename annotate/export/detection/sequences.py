"""Boxes in Prophesee's files: alone as `boxes`, or beside their events as `gen1` and `rvt`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from annotate.export.detection.contents import ROW_DTYPE, Contents, Part, Rows, rows_at
from annotate.project import Project
from annotate.settings import FRAME_PERIOD_US, Settings
from ncars_tools.boxes import sizes
from ncars_tools.datasets.manifest import encode_table
from ncars_tools.datasets.output import Output
from ncars_tools.errors import ProjectError
from ncars_tools.events import Events
from ncars_tools.formats.boxes import BOX_DTYPE, GEN1_CLASSES, LABEL_MAP_FILE, MEGAPIXEL_CLASSES, write_prophesee_boxes
from ncars_tools.formats.dat import dat_writer
from ncars_tools.progress import progress

FOLDERS = {"train": "train", "validation": "val", "test": "test"}
SEQUENCES_FILE = "sequences.csv"

_SEQUENCE_US = 60_000_000
_READ_US = 500_000
_GEN1_WIDEST = 640
_EVENT_COLUMNS = {"x": np.uint16, "y": np.uint16, "p": np.uint8, "t": np.int64}
_CHUNK_EVENTS = 65_536
_TWO_WHEELERS = {"bicycle": "motorcycle"}  # one class in the 1 Mpx dataset

_RVT_FIRST_US = 100_000  # it skips earlier labels, and fails if there are no others
_RVT_LONGEST_STEP_US = 250_000
_RVT_LEAST_SIDE, _RVT_MOST_WIDTH = 5, 0.9  # what its filters for the large sensor keep


@dataclass(frozen=True)
class RvtDataset:
    """What RVT's preprocessing insists on for one value of its `--dataset`."""

    name: str
    sensor_wh: tuple[int, int]
    suffix: str
    label_step_us: int
    classes: tuple[str, ...]


RVT_DATASETS = (
    RvtDataset("gen1", (304, 240), "_td.dat.h5", 250_000, GEN1_CLASSES),
    RvtDataset("gen4", (1280, 720), "_td.h5", 33_333, MEGAPIXEL_CLASSES[:3]),
)


def rvt_dataset(contents: Contents) -> RvtDataset:
    """The smaller of RVT's sensors that holds every recording."""
    for dataset in RVT_DATASETS:
        if not (
            larger := [
                p.recording for p in contents.parts if np.greater(p.recording.sensor_wh, dataset.sensor_wh).any()
            ]
        ):
            return dataset
    raise ProjectError(
        f"{larger[0].name} has {larger[0].width} x {larger[0].height} pixels, and RVT takes at most 1280 x 720. "
        "Use --format gen1."
    )


def write_boxes(output: Output, project: Project, contents: Contents, stems: dict[str, str]) -> list[Part]:
    """A file for each recording and split, on the recording's clock."""
    numbers = _write_label_map(output, project.settings, contents)
    files = defaultdict(list)
    for part in contents.parts:
        files[boxes_path(part, stems[part.recording.name])].append(part.rows)
    for path, rows in files.items():
        _write_box_file(output, path, np.concatenate(rows), numbers, 0)
    return contents.parts


def boxes_path(part: Part, stem: str) -> str:
    return f"{part.stretch.split}/{stem}_bbox.npy"


def write_sequences(
    output: Output, project: Project, contents: Contents, stems: dict[str, str], rvt: RvtDataset | None
) -> list[Part]:
    """Events and boxes in sequences that each start at time 0. Returns them, without any that would have no box."""
    numbers = _write_label_map(output, project.settings, contents, rvt)
    for folder in FOLDERS.values():
        output.make_folder(folder)
    sequences = [each for part in contents.parts for each in _sequences(part)]
    if rvt:
        sequences = [_for_rvt(each, rvt, numbers) for each in sequences]
    written, listed = [], []
    for sequence in progress(sequences, "Writing", unit=" sequences", delay=1):
        recording, (start_us, end_us, split) = sequence.recording, sequence.stretch
        if not len(sequence.rows) or not any(map(len, _events(project, sequence))):
            continue
        # RVT finds the events by cutting the name at its first "bbox".
        name = f"{FOLDERS[split]}/{stems[recording.name].replace('bbox', 'b-box')}_{start_us}_{end_us}"
        _write_box_file(output, f"{name}_bbox.npy", sequence.rows, numbers, start_us)
        with output.file(name + (rvt.suffix if rvt else "_td.dat")) as path:
            if rvt:
                _write_hdf5(path, _events(project, sequence), rvt.sensor_wh)
            else:
                with dat_writer(path, recording.sensor_wh) as append:
                    for events in _events(project, sequence):
                        append(events)
        written.append(sequence)
        listed.append({"name": name, "recording": recording.name, "start_us": str(start_us), "end_us": str(end_us)})
    output.write(SEQUENCES_FILE, encode_table(listed))
    return written


def _sequences(part: Part) -> Iterator[Part]:
    """They begin on a multiple of 100 ms, so that their instants do too."""
    start_us, end_us, _ = part.stretch
    is_first = start_us <= part.recording.start_us  # nothing of another split lies just before it
    start_us = (start_us + (0 if is_first else FRAME_PERIOD_US - 1)) // FRAME_PERIOD_US * FRAME_PERIOD_US
    # From the instants, since a clock that jumps leaves millions of empty minutes.
    for number in np.unique((part.instants[part.instants >= start_us] - start_us) // _SEQUENCE_US).tolist():
        yield part.between(start_us + number * _SEQUENCE_US, min(start_us + (number + 1) * _SEQUENCE_US, end_us))


def _for_rvt(sequence: Part, rvt: RvtDataset, numbers: list[int]) -> Part:
    """A sequence with labels at RVT's rate, and only of its classes."""
    later = sequence.instants[sequence.instants >= sequence.stretch.start_us + _RVT_FIRST_US].tolist()
    times = range(later[0], later[-1] + 1, rvt.label_step_us) if later else range(0)
    found = {t_us: rows for t_us in times if (rows := rows_at(sequence, t_us, _RVT_LONGEST_STEP_US)) is not None}
    rows = np.concatenate([np.empty(0, ROW_DTYPE), *found.values()])
    rows = rows[np.take(numbers, rows["kind"]) < len(rvt.classes)]
    if rvt.name == "gen4":  # it works out the rate from the labels that pass its filters, and fails on any other
        size_wh = sizes(rows["xyxy"])
        passing = (size_wh.min(axis=1) >= _RVT_LEAST_SIDE) & (size_wh[:, 0] <= _RVT_MOST_WIDTH * rvt.sensor_wh[0])
        steps_us = np.diff(np.unique(rows["t_us"][passing]))
        rows = rows if 2 * np.count_nonzero(steps_us == rvt.label_step_us) > len(steps_us) else rows[:0]
    return replace(sequence, instants=np.array(list(found), np.int64), rows=rows)


def _events(project: Project, sequence: Part) -> Iterator[Events]:
    start_us, end_us, _ = sequence.stretch
    for first_us in range(start_us, end_us, _READ_US):
        events = project.events(sequence.recording, first_us, min(first_us + _READ_US, end_us))
        events["t"] -= start_us
        yield events


def _write_hdf5(path: Path, chunks: Iterable[Events], sensor_wh: tuple[int, int]) -> None:
    with h5py.File(path, "w", locking=False) as file:
        file["events/width"], file["events/height"] = sensor_wh
        packing = {"maxshape": (None,), "chunks": (_CHUNK_EVENTS,), "compression": "lzf", "shuffle": True}
        columns = {
            key: file.create_dataset(f"events/{key}", (0,), kind, **packing) for key, kind in _EVENT_COLUMNS.items()
        }
        for events in filter(len, chunks):
            for key, column in columns.items():
                column.resize(len(column) + len(events), axis=0)
                column[-len(events) :] = events[key].astype(column.dtype)


def _write_label_map(
    output: Output, settings: Settings, contents: Contents, rvt: RvtDataset | None = None
) -> list[int]:
    """Each class's number: the one that Prophesee's dataset for such a sensor gives it. The other classes follow."""
    is_wide = rvt.name == "gen4" if rvt else contents.parts[0].recording.width > _GEN1_WIDEST
    usual, words = MEGAPIXEL_CLASSES if is_wide else GEN1_CLASSES, []
    for name in contents.classes:
        own = [settings.usual_word(word) for word in (*settings.classes.get(name, ()), name)]
        own += [_TWO_WHEELERS.get(word, word) for word in own if rvt]
        words.append(next((word for word in own if word in usual and (rvt or word not in words)), name))
    names = list(dict.fromkeys([*usual, *words]))
    output.write(LABEL_MAP_FILE, json.dumps(dict(enumerate(rvt.classes if rvt else names)), indent=2).encode())
    return [names.index(word) for word in words]


def _write_box_file(output: Output, name: str, rows: Rows, numbers: list[int], start_us: int) -> None:
    boxes = np.zeros(len(rows), BOX_DTYPE)
    boxes["t_us"], boxes["name"] = rows["t_us"] - start_us, np.take(numbers, rows["kind"])
    for column in ("xyxy", "score", "track"):
        boxes[column] = rows[column]
    with output.file(name) as path:
        write_prophesee_boxes(path, boxes, map(str, range(max(numbers) + 1)))
