"""DVS128 Gesture: long recordings, each with a table of the gestures in it, or as tonic offers it, already cut."""

import re
import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ncars_tools.datasets.catalog import Catalog, Description, natural_order
from ncars_tools.datasets.layouts.folders import read_file
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events, concatenate, make_events, time_slice
from ncars_tools.formats.npy import load_array
from ncars_tools.formats.tables import read_table

_CLASSES = (
    "hand_clapping",
    "right_hand_wave",
    "left_hand_wave",
    "right_arm_clockwise",
    "right_arm_counter_clockwise",
    "left_arm_clockwise",
    "left_arm_counter_clockwise",
    "arm_roll",
    "air_drums",
    "air_guitar",
    "other_gestures",
)
_LABELS = re.compile(r"(?P<stem>(?:.*/)?(?P<name>user(?P<user>\d+)_[^/]+))_labels\.csv", re.IGNORECASE)
_PRECUT = re.compile(
    r"(?:^|/)ibmGesture(?P<split>Train|Test)/user(?P<user>\d+)_[^/]+/(?P<label>\d|10)\.npy$", re.IGNORECASE
)
_LAST_TRAINING_USER = 23
_DESCRIPTION = Description(_CLASSES, "dvs-gesture", (128, 128))


def is_gesture(tree: Tree) -> bool:
    return any(_LABELS.fullmatch(name) for name in tree.names if name[-4:].lower() == ".csv")


def read_gesture(tree: Tree) -> Catalog:
    """A person is a group. Time restarts at each gesture."""
    files = {name.lower(): name for name in tree.names}
    listed = {
        trial.removesuffix(".aedat"): split
        for split in ("train", "test")
        for name in files
        if name.endswith(f"trials_to_{split}.txt")
        for trial in tree.read(files[name]).decode("utf-8-sig", "replace").lower().split()
    }
    rows, windows = [], []
    for table in filter(None, map(_LABELS.fullmatch, tree.names)):
        by_user = "train" if int(table["user"]) <= _LAST_TRAINING_USER else "test"
        split = listed.get(table["name"].lower()) if listed else by_user
        if split is None:
            continue
        if (recording := files.get(f"{table['stem']}.aedat".lower())) is None:
            raise DatasetError(f"{tree.root / table[0]} has no {table['name']}.aedat beside it. Unpack it again.")
        for number, (label, start_us, end_us) in enumerate(_gestures(tree, table[0])):
            rows.append({"path": f"{recording}/{number}", "label": label, "split": split, "group": table["user"]})
            windows.append((recording, start_us, end_us))
    return Catalog(_DESCRIPTION, rows, _Reader(tree, windows))


def is_precut_gesture(tree: Tree) -> bool:
    return any(_PRECUT.search(f"{tree.root.name}/{name}") for name in tree.names if name.endswith(".npy"))


def read_precut_gesture(tree: Tree) -> Catalog:
    """`ibmGestureTrain/user01_led/3.npy` is that person's gesture of label 3."""
    rows = [
        {"path": name, "label": _CLASSES[int(found["label"])], "split": found["split"].lower(), "group": found["user"]}
        for name in tree.names
        if (found := _PRECUT.search(f"{tree.root.name}/{name}"))
    ]
    rows.sort(key=lambda row: (row["split"] != "train", natural_order(row["path"])))
    return Catalog(_DESCRIPTION, rows, partial(_read_precut, tree, [row["path"] for row in rows]), threaded=True)


def _read_precut(tree: Tree, names: list[str], index: int) -> Events:
    with tree.on_disk(names[index]) as path:
        table = load_array(path)
        if table.ndim != 2 or table.shape[1] != 4:
            raise DatasetError(f"{tree.root / names[index]} must have the four columns x, y, p and t. Unpack it again.")
        x, y, p, t_ms = table.T
        return make_events((t_ms.astype(float) * 1000).round(), x, y, p)


def _gestures(tree: Tree, name: str) -> list[tuple[str, int, int]]:
    label_of = {str(number): label for number, label in enumerate(_CLASSES, 1)}
    lines = read_table(tree.root / name, ("class", "starttime_usec", "endtime_usec"), tree.read(name)).records()
    try:
        return [(label_of[line["class"]], int(line["starttime_usec"]), int(line["endtime_usec"])) for line in lines]
    except (KeyError, ValueError) as error:
        raise DatasetError(
            f"{tree.root / name} must have a class from 1 to 11 and whole numbers under startTime_usec and "
            f"endTime_usec on every line ({error!r}). Restore the original."
        ) from None


@dataclass
class _Reader:
    """Each thread keeps the recording it read last, since a dozen gestures in a row come from it."""

    tree: Tree
    windows: list[tuple[str, int, int]]
    recent: threading.local = field(default_factory=threading.local)

    def __call__(self, index: int) -> Events:
        name, start_us, end_us = self.windows[index]
        if getattr(self.recent, "name", None) != name:
            self.recent.events, self.recent.name = read_file(self.tree, name), name
        events = concatenate([time_slice(self.recent.events, start_us, end_us)])
        events["t"] -= start_us
        return events

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.tree, self.windows)
