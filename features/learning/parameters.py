"""Checks of constructor parameters, which may come from a command line or a saved file."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from ncars_tools.errors import SettingsError

MAX_CANVAS_SIDE = 4096


def whole(name: str, value: Any, low: int, high: int = 2**62) -> int:
    if not isinstance(value, Real) or not low <= float(value) <= high or value % 1:
        limit = f"from {low} to {high}" if high < 2**62 else f"of at least {low}"
        raise SettingsError(f"{name} must be a whole number {limit}, but it is {value!r}.")
    return int(value if isinstance(value, Integral) else float(value))


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise SettingsError(f"{name} must be a number above 0, but it is {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise SettingsError(f"{name} must be true or false, but it is {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)}, but it is {value!r}.")
    return value


def canvas(value: Any) -> tuple[int, int]:
    if isinstance(value, str) or not isinstance(value, Collection) or len(value) != 2:
        raise SettingsError(f"canvas_wh must be a width and a height, such as [120, 100], but it is {value!r}.")
    width, height = (whole("Each side of canvas_wh", side, 1, MAX_CANVAS_SIDE) for side in value)
    return width, height
