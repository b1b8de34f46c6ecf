"""An open event file of any format, read as clean chunks in flat memory."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ncars_tools.events import EVENT_DTYPE, Events, extent
from ncars_tools.streams.blocks import pack, read_blocks
from ncars_tools.streams.cleaning import in_order, on_sensor
from ncars_tools.streams.clock import LOOK_AHEAD, Clock
from ncars_tools.streams.pictures import as_gray
from ncars_tools.streams.sensor import ATIS_WH, Geometry, infer_geometry, is_short
from ncars_tools.streams.source import Block, FileBytes, Indexed, Packets, Size, Source

_MOST_GROWTH = 400


class EventFile:
    """Made by `open_events`. Each of its iterators reads the file anew.

    Attributes:
        path: What opens it again: the file, or the folder of its parts.
        files: All the files that are read.
        has_gray: Whether it has gray levels of its own: the crossings of an ATIS, or frames.
        size_is_inferred: Whether `sensor_wh` comes from the events, because the file does not state it.
        clock_shift_us: The time that the recorder's own tools call zero, if that is not the events' zero.
        time_unit: The unit that its times were read in, if the format does not fix one.
        cameras: The names of the cameras in a format that may hold several, of which `camera` is read.
        notes: A sentence for each thing that had to be assumed in order to read it.
    """

    def __init__(self, source: Source, file: FileBytes | None = None) -> None:
        self._source = source
        self.path = source.folder or source.files[0]
        self.files = source.files
        self.size_is_inferred = source.sensor_wh is None
        self.clock_shift_us = source.clock_shift_us
        self.time_unit, self.camera = (file.time_unit, file.camera) if file else (None, None)
        self.cameras, self.notes = (file.cameras, file.notes) if file else ([], [])
        self.name = source.name
        self.format = source.format
        self.has_crossings = source.crossings is not None
        self.has_gray = self.has_crossings or source.frames is not None
        self.progress = 0.0
        self._dropped: dict[str, Counter[str]] = {}

    def __repr__(self) -> str:
        return f"<EventFile {self.path} ({self.format})>"

    @cached_property
    def sensor_wh(self) -> Size:
        """Width and height from the header, or else inferred from the events."""
        if self._geometry.sensor_wh:
            return self._geometry.sensor_wh
        extents = [(0, 0), *map(extent, EventFile(self._source).events())]
        return max(width for width, _ in extents), max(height for _, height in extents)

    @property
    def dropped(self) -> Counter[str]:
        """What the latest pass over the events and over the crossings left out, by reason."""
        return sum((counts.copy() for counts in list(self._dropped.values())), Counter())

    def events(self) -> Iterator[Events]:
        """Change events in chunks: sorted within and across, on the sensor, the clock unwrapped."""
        return self._clean("events", self._source.events)

    def events_with_bar(self, description: str) -> Iterator[Events]:
        """`events`, with a progress bar if they take a while."""
        from ncars_tools.progress import progress

        with progress(None, description, total=1, delay=1, bar_format="{l_bar}{bar}| {remaining} left") as bar:
            for chunk in self.events():
                bar.update(self.progress - bar.n)
                yield chunk

    def crossings(self) -> Iterator[Events]:
        """The threshold crossings of an ATIS, in the same way and on the same clock. `p` is as stored."""
        return iter(()) if self._source.crossings is None else self._clean("crossings", self._source.crossings)

    def frames(self) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Time and gray image of each frame that the file holds, such as those of a DAVIS."""
        return as_gray(self._source.frames()) if self._source.frames else iter(())

    def read(self) -> Events:
        """All change events as one array."""
        records = self._source.events
        if not isinstance(records, Indexed):
            return self._gathered()
        # Blocks are decoded in their final place, and only move if something before them was dropped.
        out = np.empty(records.length, EVENT_DTYPE)
        count = 0
        for chunk in self._clean("events", records, out):
            place = out[count : count + len(chunk)]
            if not np.may_share_memory(place[:1], chunk[:1]):
                place.view(np.uint8)[:] = chunk.view(np.uint8)
            count += len(chunk)
        return out[:count]

    def _gathered(self) -> Events:
        """Room is made for as many events as the progress so far suggests. What is not used costs no memory."""
        out, count = np.empty(0, EVENT_DTYPE), 0
        for chunk in self.events():
            if count + len(chunk) > len(out):
                room = int((count + len(chunk)) * min(1.5 / (self.progress or 0.75), _MOST_GROWTH))
                out, earlier = np.empty(room, EVENT_DTYPE), out[:count]
                out[:count].view(np.uint8)[:] = earlier.view(np.uint8)
            out[count : count + len(chunk)].view(np.uint8)[:] = chunk.view(np.uint8)
            count += len(chunk)
        out.resize(count, refcheck=False)
        return out

    def _clean(self, stream: str, records: Indexed | Packets, out: Events | None = None) -> Iterator[Events]:
        dropped = self._dropped[stream] = Counter()
        path = self.path if stream == "events" or self._source.frames else self.files[-1]
        blocks = read_blocks(records, dropped, out)
        if stream == "events":
            blocks = self._with_progress(blocks)
        blocks = Clock(path, self._source.clock_bits, dropped, int(stream == self._stream_after_wrap)).follow(blocks)
        return in_order(on_sensor(blocks, self._limit_for, path, dropped), dropped)

    def _with_progress(self, blocks: Iterator[Block]) -> Iterator[Block]:
        self.progress = 0.0
        for block in blocks:
            self.progress = block.progress
            yield block
        self.progress = 1.0

    def _limit_for(self, extent_wh: Size) -> Size:
        # The limit of a sample is never below the ATIS's size, so most samples are spared the inference.
        fits_atis = extent_wh[0] <= ATIS_WH[0] and extent_wh[1] <= ATIS_WH[1]
        if self.size_is_inferred and fits_atis and is_short(self._source.events):
            return ATIS_WH
        return self._geometry.limit_wh

    @cached_property
    def _geometry(self) -> Geometry:
        size = self._source.sensor_wh
        is_whole_sensor = self.has_crossings or self._source.is_whole_sensor
        return Geometry(size, size) if size else infer_geometry(self._source.events, is_whole_sensor)

    @cached_property
    def _stream_after_wrap(self) -> str | None:
        """Which stream, if either, begins just after a wrap of the clock while the other begins just before it."""
        if self._source.crossings is None or self._source.clock_bits == 64:
            return None
        events_us, crossings_us = self._first_us(self._source.events), self._first_us(self._source.crossings)
        if events_us is None or crossings_us is None or abs(events_us - crossings_us) < 2**self._source.clock_bits / 2:
            return None
        return "events" if events_us < crossings_us else "crossings"

    def _first_us(self, records: Indexed | Packets) -> int | None:
        if isinstance(records, Indexed) and records.length > 4 * LOOK_AHEAD:
            blocks = iter([pack(records.rows(0, 4 * LOOK_AHEAD))])
        else:
            blocks = islice(read_blocks(records, Counter()), 1)
        first = next(Clock(self.path, self._source.clock_bits, Counter()).follow(blocks), None)
        return int(first.events["t"][0]) if first and len(first.events) else None
