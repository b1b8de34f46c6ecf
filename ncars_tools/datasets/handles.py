"""Open files that survive being handed to a DataLoader's workers."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Handle = TypeVar("Handle")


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
