"""Gray pictures from events alone: of a whole recording, as a frame source, and of a single sample."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import dropwhile, pairwise, takewhile
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.events import Events, as_events, crop, extent, select, time_slice
from ncars_tools.gray.frames import GrayFrame
from ncars_tools.gray.reconstruction.stream import stream_traces
from ncars_tools.gray.reconstruction.traces import Grid, Tracer, Traces, pack
from ncars_tools.gray.sources import FrameSource, between
from ncars_tools.parallel import ordered_map
from ncars_tools.streams.event_file import EventFile
from ncars_tools.streams.sensor import ATIS_WH, checked_size

logger = logging.getLogger(__name__)

_WARM_UP_US = 6_000_000  # what came earlier than this has all but faded from the traces
_MOST_WARM_UP_FRAMES = 300
_NEAR_US = 200_000
_MID_GRAY = 128
_GRAY_SPREAD = 110
_MOST_GAIN = 260
_SPREAD_PERCENTILE = 99
_PIXELS_SAMPLED = 4096


class Reconstruction(FrameSource):
    """The frames that the package's network draws from a recording's change events."""

    kind = "reconstruction"

    def describe(self) -> dict[str, Any]:
        from ncars_tools.gray.reconstruction.network import WEIGHTS

        return {"kind": self.kind, "weights": sha256(WEIGHTS.read_bytes()).hexdigest()[:12]}

    def frames(
        self, period_us: int = 100_000, start_us: int | None = None, end_us: int | None = None
    ) -> Iterator[GrayFrame]:
        """As for any source. Through a pause, frames share their arrays."""
        grid = Grid.of(checked_size(*self.sensor_wh, self.recording.path))
        chunks = self.recording.events()
        if start_us is not None:
            first_us = start_us - min(_WARM_UP_US, _MOST_WARM_UP_FRAMES * period_us)
            chunks = (time_slice(chunk, first_us, 2**63) for chunk in chunks)
        later = dropwhile(
            lambda each: start_us is not None and each[0][-1] < start_us, stream_traces(chunks, grid, period_us)
        )
        wanted = takewhile(lambda each: end_us is None or each[0][0] < end_us, later)

        def frames() -> Iterator[GrayFrame]:
            for times_us, image in ordered_map(lambda each: (each[0], _picture(each[1], grid)), wanted, jobs=self.jobs):
                frame = GrayFrame(times_us[0], image, np.broadcast_to(np.int64(times_us[0]), image.shape))
                yield from (replace(frame, t_us=t_us, taken_us=t_us) for t_us in times_us)

        return between(frames(), start_us, end_us)


def announced_reconstruction(recording: EventFile) -> Reconstruction:
    """The source for a recording with no gray levels. Says so, since its owner may have better pictures to give."""
    notice = f"{recording.path} has no gray levels, so they are reconstructed from its events."
    width, height = recording.sensor_wh
    if recording.format.startswith("DAT") and width <= ATIS_WH[0] and height <= ATIS_WH[1]:
        exposures = f"{recording.name}_{'em' if recording.path.stem.lower().endswith('_cd') else 'aps'}.dat"
        logger.warning("%s If an ATIS recorded it, put its exposure file, %s, beside it.", notice, exposures)
    else:
        logger.info("%s A second camera's video can be given with --frames.", notice)
    return Reconstruction(recording)


def reconstruct(events: Events, sensor_wh: tuple[int, int] | None = None, t_us: int | None = None) -> NDArray[np.uint8]:
    """A gray picture of what some events show, such as those of one sample.

    Args:
        events: Any structured array with fields t, x, y and p. Those before and after `t_us` all help.
        sensor_wh: The picture's width and height. By default it just holds the events.
        t_us: The instant to show. By default it is the middle of the events' span.
    """
    events = as_events(events)
    width, height = sensor_wh or extent(events)
    grid = Grid.of((max(width, 1), max(height, 1)))
    events = crop(events, (0, 0, width, height))
    events = select(events, np.argsort(events["t"], kind="stable"))
    if t_us is None:
        t_us = (int(events["t"][0]) + int(events["t"][-1])) // 2 if len(events) else 0
    edges = [t_us + offset for offset in (-_WARM_UP_US, -_NEAR_US, 0, _NEAR_US, _WARM_UP_US)]
    stretches = [pack([time_slice(events, *span)], *span, grid) for span in pairwise(edges)]
    _, traces = Tracer(grid).advance(stretches[:2], stretches[2:])
    return _picture(traces, grid)


def _picture(traces: Traces, grid: Grid) -> NDArray[np.uint8]:
    """Run the network, and map its log intensity to gray levels of the sensor's size."""
    import torch

    from ncars_tools.gray.reconstruction.network import load_network
    from ncars_tools.hardware import limit_threads

    with limit_threads(1), torch.inference_mode():
        light = load_network()(torch.from_numpy(traces[None]))[0, : grid.used[0], : grid.used[1]].numpy()
    # Events tell neither brightness nor contrast, so the median is made mid-gray and the rest spread about it.
    sampled = light.ravel()[:: light.size // _PIXELS_SAMPLED | 1]
    middle = float(np.median(sampled))
    gain = _GRAY_SPREAD / max(
        float(np.percentile(abs(sampled - middle), _SPREAD_PERCENTILE)), _GRAY_SPREAD / _MOST_GAIN
    )
    image = cv2.addWeighted(light, gain, light, 0, _MID_GRAY - gain * middle, dtype=cv2.CV_8U)
    if grid.binning == 1:
        return image
    image = cv2.resize(image, None, fx=grid.binning, fy=grid.binning, interpolation=cv2.INTER_CUBIC)
    return np.ascontiguousarray(image[: grid.sensor_wh[1], : grid.sensor_wh[0]])
