"""The one class through which every dataset is read."""

import logging
import operator
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ncars_tools.datasets.catalog import SPLITS, split_named
from ncars_tools.datasets.groups import joined_by_tracks
from ncars_tools.datasets.layouts import read_catalog
from ncars_tools.errors import DatasetError
from ncars_tools.events import Events

log = logging.getLogger(__name__)


class Dataset:
    """One split of a dataset in any layout, or with `split=None` all of it. `dataset[i]` is `(events, label)`.

    It serves a PyTorch DataLoader with any number of workers. `transform`, one of tonic's for instance, is applied
    to the events. `time_unit` ("s", "ms", "us" or "ns") is for text or NumPy samples whose unit is guessed wrongly.

    Attributes:
        classes: class names, by label.
        labels, groups: an integer for each sample. Samples of one group may be near-copies.
        paths, splits: each sample's path, relative to the dataset, and its split.
        rows: each sample's line of samples.csv, or as much of one as is known.
        preset: the name of the published dataset that this is, or is made like, or None.
        canvas_wh: the size that holds every sample, or None if the dataset does not say.
        protocol: the rules that the samples were made under, or None.
        slow_to_read: whether reading a sample is work enough to be worth several threads.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = "train",
        transform: Callable[[Events], Any] | None = None,
        time_unit: str | None = None,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self.split = split = split and (split_named(split) or split)
        self.transform = transform
        if split not in (*SPLITS, None):
            raise DatasetError(f"There is no split {split!r}. Choose from {', '.join(SPLITS)}, or None for all.")
        self._catalog = catalog = read_catalog(self.path, time_unit)
        self._indices = [index for index, row in enumerate(catalog.rows) if split in (None, row["split"])]
        if not self._indices and split == "validation":
            raise DatasetError(
                f"{path} has no validation split. Take one from train with datasets.groups.validation_split."
            )
        if not self._indices:
            log.warning("%s has no %s samples.", path, split)

        self.classes = list(catalog.description.classes)
        self.preset = catalog.description.preset
        self.canvas_wh = catalog.description.canvas_wh
        self.protocol = catalog.description.protocol
        self.slow_to_read = catalog.threaded
        self.rows = [catalog.rows[index] for index in self._indices]
        self.paths = [row["path"] for row in self.rows]
        self.splits = [row["split"] for row in self.rows]
        label_of = {name: label for label, name in enumerate(self.classes)}
        self.labels = np.array([label_of[row["label"]] for row in self.rows], np.int64)
        # Numbered over all splits, so that a number means the same group in each.
        names = joined_by_tracks(catalog.rows)
        group_of = {name: group for group, name in enumerate(dict.fromkeys(names))}
        self.groups = np.array([group_of[names[index]] for index in self._indices], np.int64)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        index = operator.index(index)
        events = self._catalog.read(self._indices[index])
        return self.transform(events) if self.transform else events, int(self.labels[index])

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.path}, {self.split or 'all splits'}: {len(self)} samples of {len(self.classes)} classes>"
        )

    def load(self) -> list[Any]:
        """Every sample's events, in order."""
        return list(self.stream())

    def stream(self, title: str = "Reading") -> Iterator[Any]:
        """Every sample's events, in order and without keeping them. `title` is that of the progress bar."""
        samples = self._catalog.map(lambda _, events: events, title, self._indices)
        return map(self.transform, samples) if self.transform else samples
