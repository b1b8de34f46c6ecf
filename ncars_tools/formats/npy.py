"""NumPy .npy files: a structured array of events, or four columns."""

import io
import threading
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.streams.columns import array_columns, array_titles, indexed_columns
from ncars_tools.streams.source import FileBytes, Source

# NumPy parses a header with `ast`, which in Python 3.11 can fail when two threads use it at once.
_PARSING = threading.Lock()
BAD_HEADER = (ValueError, TypeError, OverflowError, SyntaxError, TokenError)


def open_source(file: FileBytes) -> Source:
    path = file.path
    if path.stem.lower().endswith("_bbox"):
        raise FormatError(f"{path} holds boxes, not events. Give the recording, and this file with --boxes.")
    loaded = None if file.on_disk else load_array(path, file.head)

    def mapped() -> NDArray[Any]:
        # Mapped anew for each block, so that the pages already read do not stay in this process.
        array = load_array(path) if loaded is None else loaded
        return array.T if array.ndim == 2 and len(array) == 4 < array.shape[1] else array

    array = mapped()
    titles = array_titles(array.dtype, array.shape, path)
    events = indexed_columns(len(array), lambda start, stop: array_columns(mapped()[start:stop]), titles, file)
    return Source("NumPy", path.stem, (path,), events)


def load_array(path: Path, data: bytes | None = None) -> NDArray[Any]:
    """Map a .npy file, or view its `data`. Nothing is unpickled, and nothing allocated for the size that it claims."""
    if data is None and not path.is_file():
        raise FormatError(f"{path}: no such file. Check the path.")
    try:
        if data is not None:
            shape, is_by_column, dtype = read_header(stream := io.BytesIO(data))
            array = np.frombuffer(data, dtype, prod(shape), stream.tell())
            return np.atleast_1d(array.reshape(shape, order="F" if is_by_column else "C"))
        with _PARSING:
            return np.atleast_1d(np.asarray(np.lib.format.open_memmap(path, mode="r")))
    except BAD_HEADER as error:
        raise FormatError(
            f"{path} is cut short, damaged or not a plain NumPy array ({error}). Save it again with numpy.save."
        ) from None


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored column by column, and its type. The stream is left at its data."""
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    with _PARSING:
        return (np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0)(
            stream
        )
