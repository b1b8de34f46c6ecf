"""NumPy .npy files: a structured array of events, or four columns."""

import threading
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.columns import array_columns, array_titles, indexed_columns
from ncars_tools.streams.source import FileBytes, Source

# NumPy parses a header with `ast`, which in Python 3.11 can fail when two threads use it at once.
PARSING = threading.Lock()
BAD_HEADER = (ValueError, TypeError, OverflowError, SyntaxError, TokenError)


def open_source(file: FileBytes) -> Source:
    path = file.path
    if path.stem.lower().endswith("_bbox"):
        raise FormatError(f"{path} holds boxes, not events. Give the recording, and this file with --boxes.")

    def mapped() -> NDArray[Any]:
        # Mapped anew for each block, so that the pages already read do not stay in this process.
        array = load_array(path)
        return array.T if array.ndim == 2 and len(array) == 4 < array.shape[1] else array

    array = mapped()
    titles = array_titles(array.dtype, array.shape, path)
    events = indexed_columns(len(array), lambda start, stop: array_columns(mapped()[start:stop]), titles, file)
    return Source("NumPy", path.stem, (path,), events)


def load_array(path: Path) -> NDArray[Any]:
    """Map a .npy file. Nothing in it is unpickled, and nothing is allocated for the size that it claims."""
    if not path.is_file():
        raise FormatError(f"{path}: no such file. Check the path.")
    try:
        with PARSING:
            return np.atleast_1d(np.asarray(np.lib.format.open_memmap(path, mode="r")))
    except BAD_HEADER as error:
        raise FormatError(
            f"{path} is cut short, damaged or not a plain NumPy array ({error}). Save it again with numpy.save."
        ) from None
