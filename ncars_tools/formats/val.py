"""The .val files of Garrick Orchard's ATIS software for Windows, versions 1 and 2."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.streams.sensor import ATIS_WH
from ncars_tools.streams.source import Columns, FileBytes, Source

_VERSION_2_SIGNATURES = (b"winv2\n", b"winv2\r\n")
_VERSION_2_RECORD = np.dtype([("p", "u1"), ("kind", "u1"), ("y", "<u2"), ("x", "<u2"), ("t", "<u2")])
_CHANGE, _CROSSING, _OVERFLOW = 0, 1, 2
_OVERFLOW_X, _OVERFLOW_Y = 305, 240


def open_source(file: FileBytes) -> Source:
    offset = next((len(signature) for signature in _VERSION_2_SIGNATURES if file.head.startswith(signature)), 0)
    record, unpack, time_bits = (_VERSION_2_RECORD, _version_2, 16) if offset else (np.dtype("<u4"), _version_1, 13)

    def packets(wanted: int, dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        overflows = 0
        for records, progress in file.records(offset, record, dropped if wanted == _CHANGE else Counter()):
            columns, kinds = unpack(records)
            counts = overflows + (kinds == _OVERFLOW).cumsum(dtype=np.int64)
            overflows = int(counts[-1])
            if wanted == _CHANGE:
                dropped["of an unknown kind"] += int((kinds > _OVERFLOW).sum())
            yield columns._replace(t=columns.t + (counts << time_bits)).take(np.flatnonzero(kinds == wanted)), progress

    events, crossings = partial(packets, _CHANGE), partial(packets, _CROSSING)
    return Source(f"ATIS .val {2 if offset else 1}", file.path.stem, (file.path,), events, ATIS_WH, crossings)


def _version_1(words: NDArray[Any]) -> tuple[Columns, NDArray[Any]]:
    x, y = (words >> 16 & 0xFF | words >> 5 & 0x100).astype(np.int16), (words >> 24).astype(np.int16)
    kinds = np.where((x == _OVERFLOW_X) & (y == _OVERFLOW_Y), _OVERFLOW, words >> 14 & 1)
    return Columns(words & 0x1FFF, x, y, words & 0x8000 > 0), kinds


def _version_2(records: NDArray[Any]) -> tuple[Columns, NDArray[Any]]:
    return Columns(records["t"], records["x"], records["y"], records["p"]), records["kind"]
