"""DVS128 Gesture: long recordings, each with a table of the gestures in it."""

import re
import threading
from dataclasses import dataclass, field
from typing import Any

from ncars_tools.datasets.catalog import Catalog, Description
from ncars_tools.datasets.layouts.folders import read_file
from ncars_tools.datasets.manifest import decode_table
from ncars_tools.datasets.tree import Tree
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events, concatenate, time_slice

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
_LAST_TRAINING_USER = 23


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
    return Catalog(Description(_CLASSES, "dvs-gesture", (128, 128)), rows, _Reader(tree, windows))


def _gestures(tree: Tree, name: str) -> list[tuple[str, int, int]]:
    label_of = {str(number): label for number, label in enumerate(_CLASSES, 1)}
    lines = decode_table(tree.read(name), tree.root / name)
    try:
        return [(label_of[line["class"]], int(line["startTime_usec"]), int(line["endTime_usec"])) for line in lines]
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
