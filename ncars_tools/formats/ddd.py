"""The HDF5 recordings of DDD17 and DDD20. Each row of `dvs/data` has the header and the body of a libcaer packet."""

from collections import Counter
from collections.abc import Iterator

from ncars_tools.formats.aedat3 import PACKET_HEADER, Packet, packet_source
from ncars_tools.formats.hdf5 import opened
from ncars_tools.streams.source import DAMAGED, FileBytes, Source

_DAVIS346_WH = (346, 260)
_ROWS = 128  # as the recorder writes them


def open_source(file: FileBytes) -> Source:
    def packets(dropped: Counter[str]) -> Iterator[Packet]:
        with opened(file.path) as root:
            table = root["dvs/data"]
            for start in range(0, len(table), _ROWS):
                progress = min((start + _ROWS) / len(table), 1)
                for _, header, body in table[start : start + _ROWS]:
                    if not len(header):  # the recorder makes room for rows ahead
                        continue
                    kind, _, size, _, overflows, *_ = PACKET_HEADER.unpack_from(
                        header.tobytes().ljust(PACKET_HEADER.size)
                    )
                    if len(header) != PACKET_HEADER.size or size <= 0 or len(body) % size:
                        dropped[DAMAGED] += 1
                    else:
                        yield Packet(kind, size, overflows, body.tobytes(), progress)

    return packet_source("DDD17 or DDD20", file, packets, _DAVIS346_WH)
