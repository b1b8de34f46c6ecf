"""Events in general containers (.npy, HDF5, MATLAB), where names, column order and the unit of time vary."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.source import Columns, Table

logger = logging.getLogger(__name__)

_NAMES = (
    ("t", "ts", "t_us", "time", "times", "timestamp", "timestamps"),
    ("x", "xs"),
    ("y", "ys"),
    ("p", "ps", "pol", "polarity", "polarities", "on"),
)
# Where t, x, y and p are in the orders x y t p, t x y p and x y p t.
_ORDERS = ((2, 0, 1, 3), (0, 1, 2, 3), (3, 0, 1, 2))
_PROBE_ROWS = 1 << 16

Rows = Callable[[int, int], Sequence[NDArray[Any]]]


def column_names(names: Iterable[str]) -> list[str] | None:
    """Which of `names` are t, x, y and p, if all four are there."""
    spelled = {name.lower(): name for name in names}
    found = [next((spelled[name] for name in known if name in spelled), "") for known in _NAMES]
    return found if all(found) else None


def array_table(length: int, rows: Callable[[int, int], NDArray[Any]], path: Path, offset_us: int = 0) -> Table:
    """The events of one array, which has either named fields or four columns."""
    probe = rows(0, min(length, _PROBE_ROWS))
    if probe.ndim == 1 and (names := column_names(probe.dtype.names or ())):
        return column_table(length, lambda start, stop: _pick(rows(start, stop), names), path, offset_us)
    if probe.ndim == 2 and probe.shape[1] == 4 and probe.dtype.kind in "iuf":
        order = _column_order(probe, path)
        return column_table(length, lambda start, stop: _pick(rows(start, stop).T, order), path, offset_us)
    found = f"the fields {', '.join(probe.dtype.names)}" if probe.dtype.names else f"shape {(length, *probe.shape[1:])}"
    raise FormatError(f"{path} holds an array with {found}. Events need the fields t, x, y and p, or four columns.")


def column_table(length: int, rows: Rows, path: Path, offset_us: int = 0) -> Table:
    """The events of the four columns t, x, y and p. Times with fractions are seconds, and others microseconds."""
    probe = rows(0, min(length, _PROBE_ROWS))
    if any(column.ndim != 1 or column.dtype.kind not in "biuf" for column in probe):
        raise FormatError(f"{path}: t, x, y and p must each be one number for each event. Save them so.")
    in_seconds = probe[0].dtype.kind == "f" and bool((np.modf(probe[0])[0] > 0).any())
    if in_seconds:
        logger.info("%s: its times have fractions, so they are read as seconds", path)
    darker = 1 if (probe[3] == 2).any() and probe[3].min() == 1 else 0  # MATLAB code often counts polarity from 1

    def columns(start: int, stop: int) -> Columns:
        t, x, y, p = rows(start, stop)
        if t.dtype.kind == "f":
            # A time that is no number becomes a wild one, which cleaning drops and counts.
            seconds_or_us = np.nan_to_num(t.astype(np.float64), nan=np.inf).clip(-(2.0**62), 2.0**62)
            t = np.rint(seconds_or_us * (1e6 if in_seconds else 1)).clip(-(2.0**62), 2.0**62)
        return Columns(t.astype(np.int64) + offset_us, x, y, p > darker)

    return Table(length, columns)


def _pick(array: NDArray[Any], keys: Sequence[Any]) -> list[NDArray[Any]]:
    return [array[key] for key in keys]


def _column_order(probe: NDArray[Any], path: Path) -> tuple[int, ...]:
    rises = (probe[1:] >= probe[:-1]).sum(axis=0) >= 0.9 * (len(probe) - 1)
    orders = [order for order in _ORDERS if rises[order[0]] and np.isin(probe[:, order[3]], (-1, 0, 1)).all()]
    if len(orders) > 1 and len(probe):
        # A dense recording steps along a row of pixels too, but only time goes on rising.
        orders = [order for order in orders if probe[:, order[0]].max() == probe.max()]
    if len(orders) != 1 and len(probe):
        raise FormatError(f"{path}: cannot tell which of its four columns is which. Save it with fields t, x, y, p.")
    return orders[0]
