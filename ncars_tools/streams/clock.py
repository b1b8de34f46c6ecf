"""Tell a pause, a wrap of the clock and a corrupt timestamp apart.

All three are jumps in time. What follows decides: after a pause or a wrap the recording carries on from the new
time, and after a corrupt timestamp it returns to the old one. So a pause of any length survives.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import select
from ncars_tools.streams.source import JUMP_US, Block

CORRUPT = "corrupt timestamp"
LOOK_AHEAD = 1024

_STEP_BACK_US = 1_000_000  # up to here, going back is disorder that sorting mends
# At either end of a file nothing can return, so there one event is doubted if it lies this far from a busy stretch.
_LONE_US = 10_000_000
_BUSY_EVENTS = 100

Times = NDArray[np.int64]
_NO_TIMES: Times = np.empty(0, np.int64)


class Clock:
    """Follows the timestamps of one stream, whose counter has `bits` bits and has already wrapped `wraps` times."""

    def __init__(self, path: Path, bits: int, dropped: Counter[str], wraps: int = 0) -> None:
        self._path, self._period, self._dropped = path, 1 << bits, dropped
        self._offset = wraps * self._period
        self._last = 0  # the latest trusted time, as stored
        self._kept = 0
        self._since_jump = 0
        self._skip = 0  # corrupt events that reach into the next block

    def follow(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Yield the blocks with time unwrapped and corrupt timestamps left out."""
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            yield self._mend(block, following.events["t"][:LOOK_AHEAD] if following else _NO_TIMES)
            block = following
        self._refuse_beyond(3 + self._kept // 4)

    def _mend(self, block: Block, ahead: Times) -> Block:
        t = block.events["t"]
        run_ends = np.array([len(t)])
        if not block.steady:
            steps = np.diff(t)
            run_ends = np.append(np.flatnonzero((steps > JUMP_US) | (steps < -JUMP_US)) + 1, len(t))
        is_first_block = not self._kept
        start, corrupt = self._skip, [slice(self._skip)] if self._skip else []
        while start < len(t):
            if self._kept and abs(int(t[start]) - self._last) > JUMP_US:
                window = np.concatenate([t[start : start + LOOK_AHEAD], ahead])[:LOOK_AHEAD]
                if count := self._count_corrupt(window):
                    corrupt.append(slice(start, start + count))
                    start += count
                    self._drop(count)
                    continue
                if is_first_block and self._began_falsely(window):
                    corrupt.append(slice(start))
                    self._drop(self._kept)
                    self._kept = 0
                else:
                    self._jump_to(int(t[start]))
            stop = int(run_ends[run_ends.searchsorted(start, "right")])
            self._last = int(t[stop - 1])
            self._kept += stop - start
            self._since_jump += stop - start
            if self._offset:
                t[start:stop] += self._offset
            start = stop
        self._skip = start - len(t)
        if not corrupt:
            return block
        keep = np.ones(len(t), bool)
        for run in corrupt:
            keep[run] = False
        return block._replace(events=select(block.events, keep))

    def _step_to(self, time: int) -> int:
        """The step from the last trusted time: a little way back, or else forward around the clock."""
        return (time - self._last + _STEP_BACK_US) % self._period - _STEP_BACK_US

    def _is_reset(self, time: int) -> bool:
        return _STEP_BACK_US < self._last - time <= self._period // 2

    def _count_corrupt(self, window: Times) -> int:
        """How many events to drop at a jump to `window[0]`."""
        time = int(window[0])
        step = self._step_to(time)
        if step <= JUMP_US:
            return int(self._period == 1 << 32 and self._last + self._offset + step < 0)
        later = (window[1:] - self._last + _STEP_BACK_US).view(np.uint64) & (self._period - 1)
        returned = later < step + _STEP_BACK_US - JUMP_US
        soon, close = returned[:3], returned & (later < 2 * _STEP_BACK_US)
        if 2 * soon.sum() > len(soon) or 2 * close.sum() > len(close):
            return 1 + int(returned.argmax())
        if self._is_reset(time):
            # A short tail that starts again, such as the zeros that a power cut leaves.
            return len(window) if len(window) < min(LOOK_AHEAD, self._kept) else 0
        return int(len(window) == 1 and step > _LONE_US and self._since_jump >= _BUSY_EVENTS)

    def _began_falsely(self, window: Times) -> bool:
        """Whether the few events so far are stale or corrupt, and the recording really begins with `window`."""
        time = int(window[0])
        if self._is_reset(time):
            return self._kept <= len(window)
        is_busy = len(window) > _BUSY_EVENTS and 0 <= int(window[_BUSY_EVENTS]) - time < _STEP_BACK_US
        return self._kept == 1 and is_busy and abs(time - self._last) > _LONE_US

    def _jump_to(self, time: int) -> None:
        if self._is_reset(time):
            raise FormatError(
                f"{self._path}: after {self._kept:,} events, time goes back from {self._last / 1e6:.3f} s to "
                f"{time / 1e6:.3f} s and stays there. The file is damaged, is not sorted by time, or joins several "
                "recordings. Sort it, or split it there."
            )
        if self._period < 1 << 64:
            self._offset += self._step_to(time) - (time - self._last)
        self._since_jump = 0

    def _drop(self, count: int) -> None:
        self._dropped[CORRUPT] += count
        self._refuse_beyond(2 * LOOK_AHEAD + self._kept // 4)

    def _refuse_beyond(self, most: int) -> None:
        if self._dropped[CORRUPT] > most:
            raise FormatError(
                f"{self._path}: its timestamps are in no order. The file is damaged, is not sorted by time, or is "
                "not in the format that its name suggests. Sort it, or copy it again from its source."
            )
