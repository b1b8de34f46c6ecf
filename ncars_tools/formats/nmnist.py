"""The .bin samples of N-MNIST and N-Caltech101: five bytes an event, and no header."""

import re

import numpy as np

from ncars_tools.errors import FormatError
from ncars_tools.streams.source import Columns, FileBytes, Indexed, Source

_RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
_OVERFLOW_ROW = 240
_OVERFLOW_US = 1 << 13
_MOST_BYTES = 1 << 28  # samples are under a second long and a few megabytes


def open_source(file: FileBytes) -> Source:
    if file.size > _MOST_BYTES or re.match(rb"(v\d+\r?\n)?#[ -~]{12}", file.head):
        raise FormatError(
            f"{file.path} is not an N-MNIST or N-Caltech101 sample. If it is a recording from the ATIS Linux "
            "software, load it with that software's MATLAB reader and save TD and EM as a .mat file."
        )
    count, rest = divmod(file.size, _RECORD.itemsize)
    records = file.read(0, count, _RECORD)
    t = (records["high"] & 0x7F).astype(np.int64) << 16 | records["low"]
    columns = Columns(t, records["x"].astype(np.int16), records["y"].astype(np.int16), records["high"] >= 0x80)
    if (is_overflow := columns.y == _OVERFLOW_ROW).any():
        t += is_overflow.cumsum() * _OVERFLOW_US
        columns = columns.take(~is_overflow)
    return Source("N-MNIST", file.path.stem, (file.path,), Indexed.of(columns, rest > 0))
