"""Events as text, one to a line, with any delimiter and order of columns: alone, or in a zip or gzip file.

`tables` finds the layout from the first lines, and polars parses the rest a block at a time. A block that is not plain
enough for it goes to NumPy and, failing that, row by row, so that an odd line costs only itself.
"""

import gzip
import io
import multiprocessing
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.formats.tables import TOP_LINES, Row, as_text, column_key, find_layout, is_number, split_rows
from ncars_tools.streams.blocks import on_threads, pack
from ncars_tools.streams.columns import MOST_COLUMNS, Arrays, find_meaning, titled_places
from ncars_tools.streams.opening import TEXT_SUFFIXES
from ncars_tools.streams.sensor import checked_size, frame_size
from ncars_tools.streams.source import CUT_SHORT, Block, FileBytes, Frames, Indexed, Packets, Size, Source

UNREADABLE = "unreadable line"

_BLOCK_BYTES = 1 << 22
_POLARS_FROM_BYTES = 1 << 20  # below this, NumPy has finished before polars is imported
_TOP_BYTES = 1 << 15
_ALWAYS_ALLOWED = 3  # unreadable lines; beyond them, one in a thousand
_POLARITY_WORDS = {"true": 1, "false": 0, "on": 1, "off": 0, "+": 1, "-": 0}
_THOUSANDS, _MILLIONS = (re.compile(rf"[1-9]\d{{0,2}}(\D\d{{3}}){{{groups},}}") for groups in (1, 2))
_SIZE_LINE = re.compile(r"[#%\s]*(\d+)[\s,;|]+(\d+)[\s,;|]*")
_SIZE_IN_A_NOTE = re.compile(
    r"width\W+(\d+).*?height\W+(\d+)|(?:geometry|resolution|size)\W+(\d+) ?x ?(\d+)", re.I | re.S
)


class Parsed(NamedTuple):
    columns: Arrays
    unreadable: list[Row]  # with lines counted from the start of the block


@dataclass(frozen=True)
class Dialect:
    """How the lines of a table of numbers are written."""

    delimiter: str
    kinds: dict[int, str]  # of each column that is read: "whole", "fraction" or "word"
    width: int  # how many cells a line has
    has_decimal_comma: bool = False

    def parse(self, lines: bytes, source: object, one_of_many: bool = False) -> Parsed:
        """Few lines are worth importing polars for only if their file is `one_of_many`."""
        plain = lines.replace(b",", b".") if self.has_decimal_comma else lines
        # polars hangs in a forked process, such as a worker of a PyTorch DataLoader.
        suits_polars = (one_of_many or len(lines) >= _POLARS_FROM_BYTES) and multiprocessing.parent_process() is None
        columns = (suits_polars and self._by_polars(plain)) or self._by_numpy(plain)
        is_plain = columns and not any(column.dtype.kind == "f" and np.isnan(column.sum()) for column in columns)
        return Parsed(columns, []) if columns and is_plain else self._by_rows(lines, source)

    def can_read(self, row: Row) -> bool:
        try:
            return bool(self.numbers(row))
        except FormatError:
            return False

    def numbers(self, row: Row) -> list[int | float]:
        if row.width > self.width:
            raise row.error("it has more cells than the lines before it. Correct or delete the row.")
        values: list[int | float] = []
        for column, kind in self.kinds.items():
            if (sign := _POLARITY_WORDS.get(row.text(column).lower())) is not None and kind == "word":
                values.append(sign)
            elif kind == "fraction" and _MILLIONS.fullmatch(row.text(column)):
                raise row.error("its numbers have thousands marks, which look like decimals. Save it without them.")
            else:
                number = row.number(column, f"cell {column + 1}", kind == "whole")
                values.append(int(number) if abs(number) < 2**63 and not number % 1 else float(number))
        return values

    def _by_polars(self, lines: bytes) -> Arrays | None:
        import polars as pl

        types = {"whole": pl.Int64, "fraction": pl.Float64, "word": pl.String}
        schema = {str(column): types[self.kinds.get(column, "word")] for column in range(self.width)}
        try:
            table = pl.read_csv(lines, has_header=False, separator=self.delimiter, schema=schema)
            columns = [table[str(column)] for column in self.kinds]
            for place, column in enumerate(columns):
                if column.dtype == pl.String:
                    columns[place] = column.str.to_lowercase().replace_strict(_POLARITY_WORDS)
        except pl.exceptions.PolarsError:
            return None
        return None if any(column.has_nulls() for column in columns) else [column.to_numpy() for column in columns]

    def _by_numpy(self, lines: bytes) -> Arrays | None:
        types = {"whole": "i8", "fraction": "f8", "word": "i8", None: "S1"}
        words: Any = {column: _polarity_of for column, kind in self.kinds.items() if kind == "word"}
        width = max(self.kinds) + 1 if self.delimiter == " " else self.width
        dtype = np.dtype([(str(column), types[self.kinds.get(column)]) for column in range(width)])
        if not lines.strip():
            return None
        try:
            text = io.StringIO(lines.decode("ascii"))
            table = np.loadtxt(text, dtype, None, self.delimiter.strip(" ") or None, words, quotechar='"', ndmin=1)
        except ValueError:
            return None
        return [table[str(column)] for column in self.kinds]

    def _by_rows(self, lines: bytes, source: object) -> Parsed:
        numbers, unreadable = [], []
        text = lines.decode("utf-8", "replace").replace("\0", "\N{REPLACEMENT CHARACTER}")
        for row in split_rows(text, self.delimiter, source):
            try:
                numbers += [] if row.is_comment else [self.numbers(row)]
            except FormatError:
                unreadable.append(row)
        columns = zip(*numbers, strict=True) if numbers else [np.empty(0, np.int64)] * len(self.kinds)
        return Parsed([np.array(column) for column in columns], unreadable)


def _polarity_of(word: str) -> int:
    return _POLARITY_WORDS[word.strip().lower()]


class _Top(NamedTuple):
    """What the first lines say."""

    dialect: Dialect
    titles: list[str]  # of the columns that are read
    skipped: int  # lines before the first event
    sensor_wh: Size | None


def open_source(file: FileBytes) -> Source:
    path = file.path
    with _opened(file) as (stream, _):
        head = stream.read(_TOP_BYTES)
    newline = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    top = _read_top(head.replace(newline, b"\n"), path)

    def blocks() -> Iterator[tuple[bytes, float]]:
        """Whole lines, of which only the last of all may lack its end."""
        with _opened(file) as (stream, progress):
            rest = stream.read(_TOP_BYTES).replace(newline, b"\n").removeprefix(b"\xef\xbb\xbf")
            rest = b"".join(rest.split(b"\n", top.skipped)[top.skipped :])
            while data := stream.read(_BLOCK_BYTES):
                data = data if newline == b"\n" else data.replace(newline, b"\n")
                end = data.rfind(b"\n") + 1
                if not end and len(rest) > _BLOCK_BYTES:
                    raise FormatError(f"{path} has a line of megabytes, so it is damaged or is not events as text.")
                if end:
                    yield b"".join((rest, memoryview(data)[:end])), progress()
                rest = data[end:] if end else rest + data
            if rest:
                yield rest, 1

    first_blocks = list(islice(blocks(), 3))
    lines, share = first_blocks[0] if first_blocks else (b"", 1)
    if is_small := len(first_blocks) < 3:
        lines, share = b"".join(block for block, _ in first_blocks), 1
    first = top.dialect.parse(lines, path)
    meaning = find_meaning(first.columns, top.titles, share, file)

    def decode(block: tuple[bytes, float]) -> tuple[bytes, Block | None, list[Row]]:
        columns, unreadable = top.dialect.parse(block[0], path)
        return block[0], pack(meaning(columns), block[1]) if len(columns[0]) else None, unreadable

    def packets(dropped: Counter[str]) -> Iterator[Block]:
        count, last_us = 0, None
        for number, (lines, block, unreadable) in enumerate(on_threads(decode, blocks())):
            if not lines.endswith(b"\n"):
                block = _without_a_cut_line(block, unreadable, lines.count(b"\n"), last_us, dropped)
            count += len(block.events) if block else 0
            dropped[UNREADABLE] += len(unreadable)
            if unreadable and dropped[UNREADABLE] > _ALWAYS_ALLOWED + count // 1000:
                above = top.skipped + sum(earlier.count(b"\n") for earlier, _ in islice(blocks(), number))
                top.dialect.numbers(Row(path, above + unreadable[0].line, unreadable[0].cells))  # raises the cause
            if block:
                last_us = block.events["t"][-1]
                yield block

    events: Indexed | Packets = packets
    if is_small and not first.unreadable and lines.endswith(b"\n"):
        events = Indexed.of(meaning(first.columns))
    frames, frames_wh = _listed_frames(file) or (None, None)
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return Source("text", name, (path,), events, top.sensor_wh or frames_wh, frames=frames)


def _without_a_cut_line(
    block: Block | None, unreadable: list[Row], whole_lines: int, last_us: int | None, dropped: Counter[str]
) -> Block | None:
    """A recorder that is killed leaves part of a line. That may still be numbers, with a time that is too small."""
    if unreadable and unreadable[-1].line > whole_lines:
        unreadable.pop()
        dropped[CUT_SHORT] += 1
    elif block:
        t = block.events["t"]
        if (before_us := t[-2] if len(t) > 1 else last_us) is not None and 2 * t[-1] < before_us:
            dropped[CUT_SHORT] += 1
            return block._replace(events=block.events[:-1]) if len(t) > 1 else None
    return block


@contextmanager
def _opened(file: FileBytes) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The text, and a function that says how much of it has been read."""
    try:
        with file.open() as stored:
            if file.head.startswith(b"PK"):
                with ZipFile(stored) as archive:
                    member = archive.getinfo(_events_member(archive, file.path))
                    with archive.open(member) as stream:
                        yield stream, lambda: stream.tell() / member.file_size
            else:
                text: Any = gzip.GzipFile(fileobj=stored) if file.head.startswith(b"\x1f\x8b") else stored
                yield text, lambda: stored.tell() / file.size
    except (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, NotImplementedError, RuntimeError) as error:
        raise FormatError(f"{file.path} cannot be unpacked ({error}). Unpack it yourself, or copy it again.") from None


def _events_member(archive: ZipFile, path: Path) -> str:
    texts = [name for name in archive.namelist() if name.lower().endswith(TEXT_SUFFIXES) and Path(name).name[0] != "."]
    texts = [name for name in texts if "event" in Path(name).name.lower()] or texts
    if len(texts) != 1:
        raise FormatError(
            f"{path} holds {len(texts):,} text files of events, and a zip file is read only if it holds one. Unpack "
            "it, and give the recording in it. If it is a dataset, open it with `ncars check` or `ncars import`."
        )
    return texts[0]


def _read_top(head: bytes, path: Path) -> _Top:
    text = as_text(head[: head.rfind(b"\n") + 1] if len(head) == _TOP_BYTES else head.rstrip(b"\0"), path)
    delimiter, header, rows = find_layout(text, path, lambda keys: {"x", "y"} <= set(titled_places(keys)))
    rows = [row for row in rows if not row.is_comment and sum(map(is_number, row.cells)) >= 3]
    # pandas titles columns with their numbers, if they have no names.
    if rows and [cell for cell in rows[0].cells if cell] == list(map(str, range(sum(map(bool, rows[0].cells))))):
        rows = rows[1:] or rows
    lines = text.split("\n", TOP_LINES)[:TOP_LINES]
    skipped = rows[0].line - 1 if rows else len(lines)
    sensor_wh = _stated_size(lines[:skipped], path)
    if not rows and (header or sensor_wh or not text.strip()) and len(lines) < 20:
        return _Top(Dialect(",", dict.fromkeys(range(4), "whole"), 4), list("txyp"), skipped, sensor_wh)
    sample = [row for row in rows if row.width == rows[len(rows) // 2].width]
    titles = header.cells if header else []
    if sample and titles and len(titles) == sample[0].width - 1 and delimiter == " ":
        titles = ["", *titles]  # the row numbers of pandas and R have no title
    if {"w", "h"} <= set(titles) or {"width", "height"} <= set(titles):
        raise FormatError(f"{path} holds boxes, not events. Give the recording, and this file with --boxes.")
    width = sample[0].width if sample else 0
    if titles and width > len(titles):
        raise sample[0].error("it has more cells than the header. If commas part the cells, numbers need a point.")
    titles, known = titles or [""] * width, titled_places(titles)
    kinds = {column: _kind([row.text(column) for row in sample], titles[column]) for column in range(width)}
    used = {column: kind for column, kind in kinds.items() if kind and (len(known) < 4 or column in known.values())}
    if len(used) < 4 or len(used) > MOST_COLUMNS:
        raise FormatError(
            f"{path} is not a table of events. Each line needs a time, x, y and a polarity, all as numbers, and the "
            "first line may give their titles: t, x, y, p."
        )
    body = "\n".join(lines[skipped:])
    dialect = Dialect(delimiter, used, len(sample[0].cells), delimiter != "," and "," in body and "." not in body)
    # polars would accept a time that a spreadsheet has rounded.
    if not any(map(dialect.can_read, sample[:_ALWAYS_ALLOWED])):
        dialect.numbers(sample[0])  # raises the cause
    return _Top(dialect, [titles[column] for column in used], skipped, sensor_wh)


def _kind(cells: list[str], title: str) -> str | None:
    """What most of a column's first cells are, or None if that is neither a number nor a polarity."""
    numbers = [cell for cell in cells if is_number(cell)]
    if 2 * len(numbers) <= len(cells):
        return "word" if 2 * sum(cell.lower() in _POLARITY_WORDS for cell in cells) > len(cells) else None
    if set(numbers) == {"0"} or max(map(len, numbers)) > 24:  # times in seconds may begin with a run of zeros
        return "fraction"
    marked = [cell for cell in numbers if not cell.lstrip("+-").isdecimal()]
    if not marked:
        return "whole"
    # 1,005 has a thousands mark if it follows 998, if it stands beside 1,005,000, or if it counts microseconds.
    is_count = column_key(title).endswith(("_us", "_ns")) or (numbers[0].isdecimal() and len(numbers[0]) > 1)
    is_grouped = all(map(_THOUSANDS.fullmatch, marked)) and (is_count or any(map(_MILLIONS.fullmatch, marked)))
    return "whole" if is_grouped else "fraction"


def _stated_size(notes: list[str], path: Path) -> Size | None:
    """E2VID's files begin with a line of the width and the height. Others name them in a comment."""
    stated = next(filter(None, map(_SIZE_LINE.fullmatch, notes)), None) or _SIZE_IN_A_NOTE.search("\n".join(notes))
    if stated is None:
        return None
    width, height = map(int, filter(None, stated.groups()))
    return checked_size(width, height, path)


def _listed_frames(file: FileBytes) -> tuple[Frames, Size] | None:
    """In the datasets of the Robotics and Perception Group, images.txt lists the time and the file of each frame."""
    listing = file.path.with_name("images.txt")
    if not (file.on_disk and file.path.name == "events.txt" and listing.is_file()):
        return None
    import cv2

    from ncars_tools.formats.timestamps import read_timestamps

    rows = split_rows(as_text(listing.read_bytes(), listing), " ", listing)
    paths = [listing.parent / row.cells[row.width - 1] for row in rows if not row.is_comment]
    if len(paths) < 2 or not all(path.is_file() for path in (paths[0], paths[-1])):
        return None
    times_us = read_timestamps(listing)

    def image(path: Path) -> NDArray[Any]:
        data = np.fromfile(path, np.uint8)
        pixels = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH) if len(data) else None
        if pixels is None:
            raise FormatError(f"{path} is not a readable image. Replace it, or remove its line from {listing.name}.")
        return pixels

    return lambda: zip(times_us, map(image, paths), strict=False), frame_size(image(paths[0]).shape, paths[0])
