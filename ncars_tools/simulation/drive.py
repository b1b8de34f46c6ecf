"""A simulated drive down a drawn street, with the true box of every car and person."""

import csv
from collections.abc import Iterator
from math import sin
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import SettingsError
from ncars_tools.progress import progress
from ncars_tools.simulation import street
from ncars_tools.simulation.atis import Atis
from ncars_tools.simulation.camera import SUBROWS, Camera, Thing, new_canvas
from ncars_tools.simulation.pixel import Frame, Pixel
from ncars_tools.streams.sensor import ATIS_WH

_STEP_US = 5_000
_BOX_PERIOD_US = 100_000
_LONGEST_S = 24 * 3600
_BEHIND_M, _AHEAD_M = 15, 110
_TRACKS_A_BLOCK = 1000
_SMALLEST_PX = 6
_LEAST_VISIBLE = 0.3

BoxRow = tuple[int, str, int, float, float, float, float, float]


def simulate_street(out_stem: Path | str, seconds: float = 10, seed: int = 0, atis: Pixel | None = None) -> Path:
    """Simulate a drive down a drawn street, and return the path of its events.

    Args:
        out_stem: The events go to `STEM_td.dat`, and an ATIS's exposures to `STEM_aps.dat`. `STEM_boxes.csv` has the
            box, every 100 ms, of each car and person of which at least 30% can be seen.
        seconds: The drive's length.
        seed: Chooses the street.
        atis: An `Atis`, or a `Pixel` for events only. By default it is an ideal `Atis`; see `Pixel.realistic`.
    """
    if not _STEP_US / 1e6 <= seconds <= _LONGEST_S:
        raise SettingsError(f"A simulated drive lasts from {_STEP_US / 1e6} to {_LONGEST_S} seconds, not {seconds}.")
    drive = Drive(seed)
    with atomic_file(Path(f"{out_stem}_boxes.csv")) as partial, partial.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["t_us", "name", "track", "x0", "y0", "x1", "y1", "visible"])

        def frames() -> Iterator[Frame]:
            for t_us in progress(range(0, round(seconds * 1e6) + 1, _STEP_US), "Simulating", unit="step"):
                if t_us and t_us % _BOX_PERIOD_US == 0:
                    table.writerows(drive.boxes(t_us))
                yield t_us, drive.image(t_us)

        return (atis or Atis(seed=seed)).record(frames(), ATIS_WH, Path(out_stem))


def street_picture(seed: int = 0) -> NDArray[np.uint8]:
    """One gray picture of the street. That of seed 0 has three cars in clear view."""
    return Drive(seed).image(2_000_000).astype(np.uint8)


class Drive:
    """What the camera sees at any instant."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._blocks: dict[int, list[Thing]] = {}
        self._sky = np.linspace(205, 255, ATIS_WH[1] * SUBROWS, dtype=np.float32)[:, None]

    def image(self, t_us: int) -> NDArray[np.float32]:
        """Gray levels from 0 to 255."""
        return self.image_from(t_us, (0, 0, 0), (0, 0, *ATIS_WH))

    def image_from(
        self, t_us: int, offset_m: tuple[float, float, float], xyxy: tuple[int, int, int, int]
    ) -> NDArray[np.float32]:
        """What a camera like ours sees from `offset_m` beside it, in a box of pixels that may exceed the sensor."""
        camera, things = self._scene(t_us)
        x0, y0, x1, y1 = xyxy
        position = tuple(np.add(camera.position, offset_m).tolist())
        camera = Camera(camera.seconds, position, (camera.centre_xy[0] - x0, camera.centre_xy[1] - y0))
        canvas = np.empty(((y1 - y0) * SUBROWS, x1 - x0), np.float32)
        horizon = max(round(camera.centre_xy[1] * SUBROWS), 0)
        sky = self._sky.take(np.arange(y0 * SUBROWS, y1 * SUBROWS)[:horizon], axis=0, mode="clip")
        canvas[:horizon], canvas[horizon:] = sky, street.ROAD_SHADE
        for thing in things:
            camera.paint(canvas, thing)
        return canvas.reshape(-1, SUBROWS, x1 - x0).sum(axis=1) / SUBROWS

    def boxes(self, t_us: int) -> list[BoxRow]:
        """Each box holds its object's hidden parts too, but ends at the edge of the picture."""
        camera, things = self._scene(t_us)
        owners, alone = new_canvas(), new_canvas()
        boxes = [camera.paint(owners, thing, number) for number, thing in enumerate(things, 1)]
        rows = []
        for number, (thing, (x0, y0, x1, y1)) in enumerate(zip(things, boxes, strict=True), 1):
            if thing.name and min(x1 - x0, y1 - y0) >= _SMALLEST_PX:
                region = np.s_[int(y0 * SUBROWS) : int(y1 * SUBROWS), int(x0) : int(x1) + 1]
                alone[region] = 0
                camera.paint(alone, thing, number)
                is_object = alone[region] == number
                visible = int((owners[region][is_object] == number).sum()) / max(int(is_object.sum()), 1)
                if visible >= _LEAST_VISIBLE:
                    box = round(x0, 1), round(y0, 1), round(x1, 1), round(y1, 1)
                    rows.append((t_us, thing.name, self._track(thing), *box, round(visible, 2)))
        return rows

    def _track(self, thing: Thing) -> int:
        return next(i * _TRACKS_A_BLOCK + things.index(thing) for i, things in self._blocks.items() if thing in things)

    def _scene(self, t_us: int) -> tuple[Camera, list[Thing]]:
        s = t_us / 1e6
        z, phase = street.SPEED_M_S * s, self._seed % 1000
        shake_x, shake_y = 5 * sin(0.9 * s + phase), 1.2 * sin(7 * s + phase) + 0.4 * sin(17 * s)
        camera = Camera(s, (0.25 * sin(0.5 * s + phase), 1.5, z), (ATIS_WH[0] / 2 + shake_x, 115 + shake_y))
        near = range(max(int((z - _BEHIND_M) // street.BLOCK_M), 0), int((z + _AHEAD_M) // street.BLOCK_M) + 1)
        self._blocks = {index: self._blocks.get(index) or street.block(self._seed, index) for index in near}
        things = (thing for block in self._blocks.values() for thing in block)
        in_view = (thing for thing in things if not thing.layer or -_BEHIND_M < camera.offset(thing)[2] < _AHEAD_M)
        return camera, camera.far_to_near(in_view)
