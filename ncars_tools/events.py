"""The event array: `t` in microseconds, `x` and `y` from the top left, `p` 1 for brighter and 0 for darker."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError

EVENT_DTYPE = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("p", "i1")])
MAX_COORDINATE = np.iinfo(np.int16).max

Events = NDArray[np.void]

# NumPy copies structured arrays field by field; as opaque records they move many times faster.
_RECORD = np.dtype((np.void, EVENT_DTYPE.itemsize))


def make_events(t: Any, x: Any, y: Any, p: Any) -> Events:
    """Build the event array from its four columns. Any positive `p` is brighter, so -1/+1 works too."""
    events = np.empty(len(t), EVENT_DTYPE)
    events["t"], events["x"], events["y"], events["p"] = t, x, y, np.asarray(p) > 0
    return events


def as_events(array: Any) -> Events:
    """Convert a structured array with fields t, x, y and p, in any order and integer width, to the event array."""
    if getattr(array, "dtype", None) == EVENT_DTYPE and array.ndim == 1:
        return np.ascontiguousarray(array)
    names = getattr(getattr(array, "dtype", None), "names", None) or ()
    if not set("txyp") <= set(names) or array.ndim != 1:
        found = f"fields {', '.join(names)} and shape {array.shape}" if names else f"a plain {type(array).__name__}"
        raise FormatError(f"Events must be a 1-D structured array with fields t, x, y and p, but this has {found}.")
    if array["t"].dtype.kind == "f" and not np.all(array["t"] % 1 == 0):
        raise FormatError("Event times must be whole microseconds. If they are seconds, multiply by 1e6 and round.")
    for axis in "xy":
        if len(array) and not -MAX_COORDINATE <= array[axis].min() <= array[axis].max() <= MAX_COORDINATE:
            raise FormatError(f"Event {axis} must be a pixel index of at most {MAX_COORDINATE}.")
    return make_events(array["t"], array["x"], array["y"], array["p"])


def concatenate(chunks: Iterable[Events]) -> Events:
    """Join event arrays; none at all gives an empty one."""
    return np.concatenate([np.empty(0, _RECORD), *(chunk.view(_RECORD) for chunk in chunks)]).view(EVENT_DTYPE)


def select(events: Events, which: NDArray[Any]) -> Events:
    """`events[which]` for a mask or indices, but faster."""
    return events.view(_RECORD)[which].view(EVENT_DTYPE)


def time_slice(events: Events, start_us: int, end_us: int) -> Events:
    """A view of the time-sorted events with `start_us <= t < end_us`."""
    # np.searchsorted would first copy the whole strided column.
    times = events["t"]
    return events[bisect_left(times, start_us) : bisect_left(times, end_us)]


def crop(events: Events, xyxy: Sequence[int]) -> Events:
    """The events inside a half-open box, shifted so that its top left corner is the origin. Times are kept."""
    x0, y0, x1, y1 = map(int, xyxy)
    events = as_events(events)
    x, y = events["x"], events["y"]
    inside = select(events, (x >= x0) & (x < x1) & (y >= y0) & (y < y1))
    inside["x"] -= x0
    inside["y"] -= y0
    return inside


def extent(events: Events) -> tuple[int, int]:
    """Width and height of the smallest canvas at the origin that holds the events."""
    return (int(events["x"].max()) + 1, int(events["y"].max()) + 1) if len(events) else (0, 0)


class EventCursor:
    """Walks along time-sorted chunks of events, one stretch of time after another."""

    def __init__(self, chunks: Iterable[Events]) -> None:
        self._chunks = filter(len, chunks)
        self._rest = next(self._chunks, None)

    @property
    def next_us(self) -> int | None:
        """Time of the first event not yet taken, or None at the end."""
        return None if self._rest is None else int(self._rest["t"][0])

    def until(self, end_us: int) -> Iterator[Events]:
        """Take the events before `end_us`, as views that are never empty."""
        while self._rest is not None and (count := bisect_left(self._rest["t"], end_us)):
            taken, rest = self._rest[:count], self._rest[count:]
            self._rest = rest if len(rest) else next(self._chunks, None)
            yield taken
