"""A simulated second camera beside the event camera, with the truth about its geometry and its clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from math import radians
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import SettingsError
from ncars_tools.gray.camera.geometry import Geometry, Image, Lens, Size, pixel_grid
from ncars_tools.gray.camera.rig import Rig, Stretch
from ncars_tools.progress import progress
from ncars_tools.simulation.camera import FOCAL_PX
from ncars_tools.simulation.drive import Drive, simulate_street
from ncars_tools.simulation.pixel import Pixel
from ncars_tools.streams.sensor import ATIS_WH

_TYPICAL_DEPTH_M = 20
_WIDEST_MARGIN_PX = 1000
_FRAMES_A_KEYFRAME = 30


@dataclass(frozen=True)
class SecondCamera:
    """An ordinary camera that films the drawn street from beside the event camera.

    Attributes:
        size_wh: The size of its pictures.
        view: How many times wider its view is than the sensor's, by the scale at the centre.
        turn_degrees: How far it is turned about its own axis. 180 is upside down.
        aim_degrees: How far it looks to the right, and up.
        mirrored: Whether its pictures are flipped left to right.
        distortion: OpenCV's k1 and k2. A negative k1 is the barrel of a wide lens.
        baseline_m: Where it stands, to the right of, above and ahead of the event camera.
        fps: Its frame rate.
        unsteadiness: By what share the time between frames varies. The video records each frame's true time.
        first_frame_us: When it starts, on the events' clock.
        drift_ppm: How much faster the events' clock runs than its own.
    """

    size_wh: Size = (640, 360)
    view: float = 1.6
    turn_degrees: float = 2.0
    aim_degrees: tuple[float, float] = (0.0, 0.0)
    mirrored: bool = False
    distortion: tuple[float, float] = (-0.1, 0.02)
    baseline_m: tuple[float, float, float] = (0.1, 0.0, 0.0)
    fps: float = 25.0
    unsteadiness: float = 0.0
    first_frame_us: int = -500_000
    drift_ppm: float = 0.0

    def __post_init__(self) -> None:
        if min(self.size_wh) < 32 or any(side % 2 for side in self.size_wh):
            raise SettingsError(f"A second camera's width and height must be even and at least 32, not {self.size_wh}.")
        if not (0.1 <= self.view <= 5 and 1 <= self.fps <= 1000 and 0 <= self.unsteadiness < 1):
            raise SettingsError(
                "A second camera needs a view from 0.1 to 5, 1 to 1000 fps and an unsteadiness below 1."
            )

    @classmethod
    def random(cls, seed: int) -> "SecondCamera":
        """A camera as anyone might strap it on: a third of them are upside down, on their side or askew."""
        rng = np.random.default_rng(seed)
        barrel, side = rng.uniform(-0.15, 0.03), rng.uniform(0, 2 * np.pi)
        return cls(
            size_wh=[(320, 240), (480, 270), (640, 360), (640, 480)][rng.integers(4)],
            view=float(np.exp(rng.uniform(np.log(0.7), np.log(2.6)))),
            turn_degrees=rng.choice([0, 180, 90, 270, rng.uniform(0, 360)], p=[0.65, 0.15, 0.05, 0.05, 0.1])
            + rng.normal(0, 3),
            aim_degrees=(rng.normal(0, 4), rng.normal(0, 3)),
            mirrored=bool(rng.random() < 0.25),
            distortion=(barrel, barrel**2),
            baseline_m=tuple(rng.uniform(0.03, 0.15) * np.array([np.cos(side), np.sin(side), rng.normal(0, 0.1)])),
            fps=[10, 15, 24, 25, 29.97, 30][rng.integers(6)],
            unsteadiness=0.3 * (rng.random() < 0.3),
            first_frame_us=round(rng.uniform(-2e6, 1e6)),
            drift_ppm=rng.uniform(-100, 100),
        )

    def geometry(self, depth_m: float = _TYPICAL_DEPTH_M) -> Geometry:
        """The true mapping for things at one depth."""
        (width, height), (right, up, ahead) = self.size_wh, self.baseline_m
        focal = FOCAL_PX * width / ATIS_WH[0] / self.view
        lens = Lens((focal, focal), ((width - 1) / 2, (height - 1) / 2), self.distortion)
        pinhole = Lens((FOCAL_PX, FOCAL_PX), ((ATIS_WH[0] - 1) / 2, (ATIS_WH[1] - 1) / 2)).camera_matrix
        aim = cv2.Rodrigues(np.radians([self.aim_degrees[1], self.aim_degrees[0], 0.0]))[0]
        turn = cv2.Rodrigues(np.array([0, 0, radians(self.turn_degrees)]))[0]
        shift = np.eye(3) + np.outer([right, -up, ahead], [0, 0, 1 / depth_m])
        mirror = np.diag([-1 if self.mirrored else 1, 1, 1])
        homography = pinhole @ shift @ aim @ turn @ mirror @ np.linalg.inv(lens.camera_matrix)
        return Geometry(self.size_wh, ATIS_WH, homography, lens)

    def film(self, seconds: float, seed: int = 0) -> Iterator[tuple[int, Image]]:
        """Yield the frames of the street of `seed`, each with its time from the first on the camera's own clock."""
        rng, drive = np.random.default_rng(seed), Drive(seed)
        # The street is painted by a pinhole camera with the sensor's focal length and a larger canvas.
        points = self.geometry(np.inf).to_sensor(pixel_grid(self.size_wh))
        points = np.nan_to_num(points, nan=-2 * _WIDEST_MARGIN_PX).astype(np.float32)
        seen = points[np.abs(points).max(axis=1) < _WIDEST_MARGIN_PX]
        corner, far_corner = np.floor(seen.min(axis=0)), np.ceil(seen.max(axis=0)) + 1
        window = (int(corner[0]), int(corner[1]), int(far_corner[0]), int(far_corner[1]))
        places = (points - corner).reshape(*self.size_wh[::-1], 2)
        video_us = 0.0
        while video_us <= seconds * 1e6:
            t_us = round(self.first_frame_us + video_us * (1 + self.drift_ppm / 1e6))
            image = drive.image_from(t_us, self.baseline_m, window)
            yield round(video_us), cv2.remap(cv2.convertScaleAbs(image), places, None, cv2.INTER_LINEAR)
            video_us += 1e6 / self.fps * (1 + self.unsteadiness * rng.uniform(-1, 1))

    def truth(self) -> Rig:
        """The true clock, and the true mapping for things 20 m away."""
        geometry = self.geometry()
        return Rig(geometry, (Stretch(0, 2**62, self.first_frame_us, self.drift_ppm, geometry),))


def simulate_rig(
    out_stem: Path | str,
    camera: SecondCamera | None = None,
    seconds: float = 10,
    seed: int = 0,
    pixel: Pixel | None = None,
) -> Rig:
    """Simulate a drive that both cameras record, and return the truth.

    Args:
        out_stem: The files are `STEM_td.dat`, `STEM_boxes.csv`, the video `STEM.mp4` and the truth `STEM_rig.toml`.
        camera: The second camera. It films until the events end.
        seconds: The length of the event recording.
        seed: Chooses the street.
        pixel: The event camera's pixel. By default it is `Pixel.realistic()`.
    """
    camera = camera or SecondCamera()
    if camera.first_frame_us >= seconds * 1e6:
        raise SettingsError("The second camera must start before the drive ends.")
    simulate_street(out_stem, seconds, seed, pixel or Pixel.realistic(seed=seed))
    write_video(Path(f"{out_stem}.mp4"), camera.film(seconds - camera.first_frame_us / 1e6, seed))
    camera.truth().write(f"{out_stem}_rig.toml")
    return camera.truth()


def write_video(path: Path, frames: Iterable[tuple[int, NDArray[np.uint8]]]) -> None:
    """Write gray frames, each with its time in microseconds, as H.264."""
    frames = iter(progress(frames, "Filming", unit="frame"))
    first = next(frames)
    with atomic_file(path) as partial, av.open(str(partial), "w") as container:
        stream = container.add_stream("libx264", options={"preset": "ultrafast", "g": str(_FRAMES_A_KEYFRAME)})
        height, width = stream.codec_context.height, stream.codec_context.width = first[1].shape
        stream.time_base = stream.codec_context.time_base = Fraction(1, 10**6)
        planes = np.full((height * 3 // 2, width), 128, np.uint8)
        for t_us, image in chain([first], frames):
            planes[:height] = cv2.convertScaleAbs(image, alpha=219 / 255, beta=16)  # video's narrower range
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts, frame.time_base = t_us, stream.codec_context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
