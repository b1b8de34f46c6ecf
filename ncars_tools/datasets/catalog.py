"""What every layout is read into and written from: a description, a row for each sample, and a way to its events."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, Literal, TypeVar

from ncars_tools.errors import DatasetError
from ncars_tools.events import Events
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress
from ncars_tools.protocol import BACKGROUND, Protocol

OBJECTS_FILE = "objects.csv"  # only an export for a detector has it
DESCRIPTION_FILE = "dataset.json"
MAKER = "ncars-tools"
VERSION = 1
HDF5_SUFFIXES = (".h5", ".hdf5")
HDF5_FILE = "samples.h5"
SPLITS = ("train", "validation", "test")
NCARS_CLASSES = (BACKGROUND, "cars")

_BATCH = 32

# A line of samples.csv. It has at least path, label, split and group.
Row = dict[str, str]
Result = TypeVar("Result")
Handle = TypeVar("Handle")
TimeUnit = Literal["s", "us"]

_SPLIT = re.compile(r"(?:^|[-_ ])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Description:
    """What a dataset's file names cannot say. `time_unit` is that of the text layout."""

    classes: tuple[str, ...]
    preset: str | None = None
    canvas_wh: tuple[int, int] | None = None
    protocol: Protocol | None = None
    time_unit: TimeUnit | None = None

    def __post_init__(self) -> None:
        # The preset sets a method's times and lets it mirror samples, which suits cars in the usual window alone.
        window_us = (self.protocol or Protocol()).window_us
        is_like_ncars = window_us == Protocol().window_us and {name.casefold() for name in self.classes} <= {
            *NCARS_CLASSES
        }
        if self.preset == "ncars" and not is_like_ncars:
            object.__setattr__(self, "preset", None)

    def to_json(self) -> str:
        return json.dumps({"made_by": MAKER, "version": VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, source: object) -> "Description | None":
        """Read `to_json`'s text. Another program's file of the same name gives None."""
        try:
            stored = json.loads(text)
            if not isinstance(stored, dict) or stored.get("made_by") != MAKER:
                return None
            if stored["version"] > VERSION:
                raise DatasetError(f"{source} was written by a newer ncars-tools. Upgrade to read it.")
            canvas = stored["canvas_wh"]
            canvas_wh = (int(canvas[0]), int(canvas[1])) if canvas else None
            protocol = Protocol(**stored["protocol"]) if stored.get("protocol") else None
            return cls(tuple(map(str, stored["classes"])), stored["preset"], canvas_wh, protocol, stored["time_unit"])
        except DatasetError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise DatasetError(f"{source} is damaged ({error!r}). Restore it, or write the dataset again.") from None


@dataclass(frozen=True)
class Catalog:
    """`read(i)` gives the events of `rows[i]`.

    `threaded` says that a sample is work enough for threads to pay. On small ones they only fight over the GIL.
    """

    description: Description
    rows: list[Row]
    read: Callable[[int], Events]
    threaded: bool = False

    def map(
        self, function: Callable[[int, Events], Result], title: str, indices: Sequence[int] | None = None
    ) -> Iterator[Result]:
        """Yield `function(index, events)` for those samples or for all, in order, with a progress bar."""
        indices = range(len(self.rows)) if indices is None else indices
        batches = (indices[start : start + _BATCH] for start in range(0, len(indices), _BATCH))
        with progress(None, title, total=len(indices), unit=" samples") as bar:
            for results in (ordered_map if self.threaded else map)(
                lambda batch: [function(i, self.read(i)) for i in batch], batches
            ):
                bar.update(len(results))
                yield from results


@dataclass(frozen=True)
class Naming:
    """How a layout names its samples.

    Attributes:
        template: makes a name of a number.
        folder: gives a key that is the same for rows whose names must differ.
        own_name: gives the name in this layout that a path stands for, or None.
        in_order: names all the rows of a dataset afresh.
    """

    template: str
    folder: Callable[[Row], str]
    own_name: Callable[[str], str | None]
    in_order: Callable[[list[Row]], list[str]]


class PerProcess(Generic[Handle]):
    """`opener(*arguments)`, called once in each process: an open file does not pickle, and forks share its position."""

    def __init__(self, opener: Callable[..., Handle], *arguments: Any) -> None:
        self._opener, self._arguments = opener, arguments
        self._opened: dict[int, Handle] = {}

    def get(self) -> Handle:
        process = os.getpid()
        if process not in self._opened:
            self._opened[process] = self._opener(*self._arguments)
        return self._opened[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._opener, *self._arguments)


def natural_order(name: str) -> str:
    """A sort key that puts 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name)


def class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Class names by label. Background is 0, and cars are 1 even where there are no backgrounds."""
    found = set(names)
    if found <= set(NCARS_CLASSES):
        return NCARS_CLASSES
    return tuple(sorted(found, key=lambda name: (name != BACKGROUND, natural_order(name), name)))


def split_named(name: str) -> str | None:
    """The split that a name such as `n-cars_train`, `Test` or `val` stands for."""
    match = _SPLIT.search(name)
    return SPLITS[match.lastindex - 1] if match and match.lastindex else None
