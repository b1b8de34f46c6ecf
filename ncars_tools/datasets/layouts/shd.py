"""Spiking Heidelberg Digits: `shd_train.h5` and `shd_test.h5`. A channel is an `x`; `y` is 0 and `p` is 1."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ncars_tools.datasets.catalog import Catalog, Description, PerProcess, split_named
from ncars_tools.datasets.layouts.hdf5 import open_file, reading
from ncars_tools.events import Events, make_events

_DESCRIPTION = Description(tuple(map(str, range(20))), "shd", (700, 1))


def read_shd(paths: list[Path]) -> Catalog:
    """A speaker is a group."""
    rows, places = [], []
    for path in paths:
        with reading(path), open_file(path) as file:
            labels = file["labels"][:].tolist()
            speakers = file["extra/speaker"][:].tolist() if "extra/speaker" in file else range(len(labels))
            spikes = PerProcess(_open_spikes, path)
            for index, (label, speaker) in enumerate(zip(labels, speakers, strict=True)):
                place = {"path": f"{path.name}/{index}", "split": split_named(path.stem) or "train"}
                rows.append(place | {"label": _DESCRIPTION.classes[label], "group": f"speaker {speaker}"})
                places.append((path, spikes, index))
    return Catalog(_DESCRIPTION, rows, partial(_read_sample, places))


def _open_spikes(path: Path) -> tuple[Any, Any]:
    file = open_file(path)
    return file["spikes/times"], file["spikes/units"]


def _read_sample(places: list[tuple[Path, PerProcess[tuple[Any, Any]], int]], index: int) -> Events:
    path, spikes, position = places[index]
    with reading(path):
        seconds, units = (column[position] for column in spikes.get())
        # Stored as float16, which cannot hold a count of microseconds.
        times = np.rint(seconds.astype(np.float64) * 1e6)
        order = np.argsort(times, kind="stable")
        return make_events(times[order], units[order], 0, 1)
