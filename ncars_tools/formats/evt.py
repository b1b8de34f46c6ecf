"""Prophesee RAW, in the encodings EVT 2.0 and 3.0."""

import re
from collections import Counter
from collections.abc import Iterator

from ncars_tools.errors import FormatError
from ncars_tools.formats.through_faery import as_columns, faery_for
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import CUT_SHORT, Columns, FileBytes, Size, Source

_HEADER = re.compile(rb"(?:%(?! end\r?\n)[^\x00-\x08\n]{2,}\n)*(?:% end\r?\n)?")
_ENCODING = re.compile(r"^% (?:evt (\d)\.(\d)|format evt(\d)\.?(\d?))", re.MULTILINE)
_SIZE_BY_CAMERA = {"gen3": (640, 480), "gen4": (1280, 720), "imx636": (1280, 720), "genx320": (320, 320)}
_ADDRESS_SPACE = (2048, 2048)
_WORD_BYTES = {"2": 4, "3": 2}
_BYTES_AN_EVENT = 4  # roughly, for the progress bar


def open_source(file: FileBytes) -> Source:
    path = file.path
    match = _HEADER.match(file.head)
    header = match[0].decode("latin-1").lower() if match else ""
    encoding = _ENCODING.search(header)
    version = "".join(filter(None, encoding.groups())).removesuffix("0") if encoding else ""
    if version not in _WORD_BYTES:
        found = f"is encoded as EVT {'.'.join(version)}" if version else "has no header that names its encoding"
        raise FormatError(f"{path} {found}. Only EVT 2.0 and 3.0 are read: convert it to DAT with Metavision.")

    def packets(dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        count = 0
        with faery_for(path) as faery, faery.evt.Decoder(path, _ADDRESS_SPACE, f"evt{version}") as decoder:
            for packet in decoder:
                if "events" in packet:
                    count += len(packet["events"])
                    yield as_columns(packet["events"]), min(count * _BYTES_AN_EVENT / file.size, 1)
        dropped[CUT_SHORT] += (file.size - len(header)) % _WORD_BYTES[version] > 0

    size = _stated_size(header)
    return Source(f"EVT {version}.0", path.stem, (path,), packets, size and checked_size(*size, path))


def _stated_size(header: str) -> Size | None:
    width, height = (re.search(rf"\b{side}[= ](\d{{1,30}})", header) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    if geometry := re.search(r"% geometry (\d{1,30})x(\d{1,30})", header):
        return int(geometry[1]), int(geometry[2])
    return next((size for name, size in _SIZE_BY_CAMERA.items() if re.search(f"plugin_name .*{name}", header)), None)
