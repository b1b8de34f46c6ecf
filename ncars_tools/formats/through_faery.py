"""What the formats that faery decodes have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.source import Columns


@contextmanager
def faery_for(path: Path) -> Iterator[Any]:
    """Yield the library, and turn its absence and its failures into messages about `path`."""
    try:
        import faery
    except ImportError:
        raise FormatError(f"{path}: this format needs faery. Install it: pip install 'faery>=0.7,<0.8'") from None
    try:
        yield faery
    except BaseException as error:
        # A panic in its Rust code arrives as a BaseException of a class that cannot be imported.
        if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
            raise
        raise FormatError(
            f"{path} cannot be decoded ({error}). It is cut short or damaged: copy it again from its source."
        ) from None


def as_columns(events: NDArray[np.void]) -> Columns:
    return Columns(events["t"].view(np.int64), events["x"], events["y"], events["on"])
