"""NumPy .npy files: a structured array of events, or four columns."""

import threading
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.arrays import array_table
from ncars_tools.streams.source import FileBytes, Source

# NumPy parses a header with `ast`, which in Python 3.11 can fail when two threads use it at once.
_PARSING = threading.Lock()


def open_source(file: FileBytes) -> Source:
    path = file.path
    if path.stem.lower().endswith("_bbox"):
        raise FormatError(f"{path} holds boxes, not events. Give the recording, and this file with --boxes.")
    # Mapped anew for each block, so that the pages already read do not stay in this process.
    table = array_table(len(load_array(path)), lambda start, stop: load_array(path)[start:stop], path)
    return Source("NumPy", path.stem, (path,), table)


def load_array(path: Path) -> NDArray[Any]:
    """Map a .npy file. Nothing in it is unpickled, and nothing is allocated for the size that it claims."""
    if not path.is_file():
        raise FormatError(f"{path}: no such file. Check the path.")
    try:
        with _PARSING:
            return np.atleast_1d(np.asarray(np.lib.format.open_memmap(path, mode="r")))
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise FormatError(
            f"{path} is cut short, damaged or not a plain NumPy array ({error}). Save it again with numpy.save."
        ) from None
