"""HATS on events as they arrive."""

from typing import Self

import numpy as np

from features.hats import kernel
from features.learning.batches import Rows, checked
from ncars_tools.errors import FormatError
from ncars_tools.events import Events, time_slice


class HatsStream:
    """Made by `HATS.stream`. However a sample is cut into chunks, `descriptor` equals its row of `HATS.transform`.

    Only the events of the last `window_us` are held, so memory stays flat however long the stream.
    """

    def __init__(self, settings: kernel.Settings) -> None:
        self._settings = settings
        self._state = kernel.new_state(settings)
        self._rows = np.zeros(kernel.row_length(settings), np.float32).reshape(settings.windows, -1)
        self._held = np.empty(0, kernel.HELD_DTYPE)
        self._window = 0
        self._first_us: int | None = None
        self._last_us = 0

    def update(self, chunk: Events) -> Self:
        """Take the next events. None may be earlier than one of a chunk before."""
        events = checked(chunk, (self._settings.width, self._settings.height))
        if not len(events):
            return self
        start_us = int(events["t"][0])
        if self._first_us is None:
            self._first_us = start_us
        elif start_us < self._last_us:
            raise FormatError(f"This chunk starts at {start_us} us, but the stream is already at {self._last_us} us.")
        self._last_us = int(events["t"][-1])
        while self._window < self._settings.windows - 1:
            end_us = self._first_us + (self._window + 1) * self._settings.window_us
            if self._last_us < end_us:
                break
            inside = time_slice(events, start_us, end_us)
            self._take(inside)
            events = events[len(inside) :]
            kernel.average(self._state, self._settings, self._rows[self._window])
            kernel.clear(self._state, self._settings)
            self._window += 1
        self._take(events)
        return self

    def descriptor(self) -> Rows:
        """The row for the events so far. The stream can go on afterwards."""
        rows = self._rows.copy()
        kernel.average(self._state, self._settings, rows[self._window])
        return rows.ravel()

    def _take(self, events: Events) -> None:
        cursor = self._state.cursor
        expired, done = cursor[kernel.EXPIRED], cursor[kernel.DONE]
        if done + len(events) > len(self._held):
            # Room for twice what is needed, so that copying costs a fixed amount per event even with tiny chunks.
            spare = np.empty(done - expired + 2 * len(events), kernel.HELD_DTYPE)
            self._held = np.concatenate([self._held[expired:done], spare])
            cursor[: kernel.DONE + 1] -= expired
        kernel.accumulate(events, self._held, self._state, self._settings)
