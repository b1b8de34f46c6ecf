"""Where a point of the second camera's picture lies on the sensor. The centre of the top left pixel is (0, 0)."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]
Image = NDArray[np.uint8]
Size = tuple[int, int]

MOST_COEFFICIENTS = {"opencv": 8, "fisheye": 4, "inverse": 2}

_SQUEEZED_FROM = 1.12  # parallax alone can make one axis seem nearly this much longer
_RADII = np.linspace(0, 8, 4096)  # in focal lengths: up to 83 degrees off the axis


@dataclass(frozen=True)
class Lens:
    """How a lens moves the points of an ideal pinhole picture. The default moves none.

    Attributes:
        model: "opencv" has OpenCV's coefficients (k1, k2, p1, p2, k3, k4, k5, k6) and "fisheye" those of
            `cv2.fisheye`. "inverse" goes the other way: a point seen at radius r belongs at r (1 + k1 r² + k2 r⁴).
            That suits wide lenses with few coefficients, so it is what alignment fits.
    """

    focal_xy: tuple[float, float] = (1.0, 1.0)
    centre_xy: tuple[float, float] = (0.0, 0.0)
    distortion: tuple[float, ...] = ()
    model: str = "opencv"

    @property
    def camera_matrix(self) -> NDArray[np.float64]:
        (fx, fy), (cx, cy) = self.focal_xy, self.centre_xy
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)

    def distort(self, ideal: Points) -> Points:
        """Where the lens shows ideal points; NaN beyond the part of the picture that the model describes."""
        return self._moved(ideal, backwards=self.model == "inverse")

    def undistort(self, seen: Points) -> Points:
        """The opposite of `distort`."""
        return self._moved(seen, backwards=self.model != "inverse")

    def _moved(self, points: Points, backwards: bool) -> Points:
        if not any(self.distortion) and self.model != "fisheye":
            return points
        given = (points - self.centre_xy) / self.focal_xy
        if backwards:
            moved = self._unbent(given)
            for _ in range(5 if self.model == "opencv" and any(self.distortion[2:4]) else 0):
                moved = self._unbent(given - self._tangential(moved))
        else:
            radius = np.hypot(*given.T)
            gain = np.where(radius <= self._table[0][-1], self._gain(radius), np.nan)
            moved = given * gain[:, None] + self._tangential(given)
        return moved * self.focal_xy + self.centre_xy

    def _gain(self, radius: NDArray[np.float64]) -> NDArray[np.float64]:
        k = (*self.distortion, *[0.0] * 8)
        if self.model == "fisheye":
            angle = np.arctan(radius := np.maximum(radius, 1e-9))
            return np.polyval((k[3], k[2], k[1], k[0], 1), angle**2) * angle / radius
        r2 = radius**2
        return (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])))

    def _tangential(self, points: Points) -> Points | float:
        if self.model != "opencv" or not any(self.distortion[2:4]):
            return 0.0
        p1, p2 = (*self.distortion, 0.0)[2:4]
        x, y = points.T
        return np.c_[2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y]

    def _unbent(self, points: Points) -> Points:
        radii, bent = self._table
        radius = np.maximum(np.hypot(*points.T), 1e-9)
        return points * (np.interp(radius, bent, radii, right=np.nan) / radius)[:, None]

    @cached_property
    def _table(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Radii and where the model puts them, up to where its polynomial turns back."""
        bent = _RADII * self._gain(_RADII)
        end = int(np.argmin(np.r_[np.diff(bent) > 0, False])) + 1
        return _RADII[:end], bent[:end]


@dataclass(frozen=True, eq=False)
class Geometry:
    """The mapping between the two pictures: out of the video's lens, through a homography, into the sensor's lens.

    Attributes:
        parallax_xy: A mapping is right at one depth only. Nearer and farther things lie up to about this many sensor
            pixels to either side of where it puts them, in this direction.
    """

    video_wh: Size
    sensor_wh: Size
    homography: NDArray[np.float64]
    video_lens: Lens = field(default_factory=Lens)
    sensor_lens: Lens = field(default_factory=Lens)
    parallax_xy: tuple[float, float] = (0.0, 0.0)

    def to_sensor(self, points: ArrayLike) -> Points:
        """Map (n, 2) video pixels to sensor pixels."""
        ideal = self.video_lens.undistort(np.asarray(points, float).reshape(-1, 2))
        return self.sensor_lens.distort(project(self.homography, ideal))

    def to_video(self, points: ArrayLike) -> Points:
        """Map (n, 2) sensor pixels to video pixels."""
        ideal = self.sensor_lens.undistort(np.asarray(points, float).reshape(-1, 2))
        return self.video_lens.distort(project(np.linalg.inv(self.homography), ideal))

    @cached_property
    def shared_points(self) -> tuple[Points, Points]:
        """A grid over the part of the sensor that the video reaches, in video pixels and in sensor pixels."""
        sensor = pixel_grid((32, 24), np.divide(self.sensor_wh, (32, 24)))
        video = self.to_video(sensor)
        inside = _inside(video, self.video_wh)
        return video[inside], sensor[inside]

    @property
    def coverage(self) -> float:
        """The share of the sensor that the video reaches."""
        return len(self.shared_points[0]) / (32 * 24)

    @property
    def magnification(self) -> float:
        """How many video pixels span one sensor pixel."""
        video, sensor = self.shared_points
        return float(np.sqrt(video.var(axis=0).sum() / sensor.var(axis=0).sum())) if len(video) > 1 else 1.0

    def distance(self, other: "Geometry", video_xy: Points) -> float:
        """How far from here `other` puts nearly all of these points, in sensor pixels, beyond what parallax allows."""
        apart = self.without_parallax(np.nan_to_num(other.to_sensor(video_xy) - self.to_sensor(video_xy), nan=1e3))
        return float(np.percentile(np.hypot(*apart.T), 95))

    def without_parallax(self, shifts: NDArray[np.floating]) -> Points:
        """What is left of shifts on the sensor when parallax has explained all that it can."""
        parallax = np.array(self.parallax_xy)
        explained = np.clip(shifts @ parallax / (parallax @ parallax or 1), -1.5, 1.5)
        return np.asarray(shifts - np.outer(explained, parallax), float)


class Warp:
    """Redraws the video's pictures on a grid of `size_wh` cells over the sensor, each `cell` sensor pixels wide.

    Attributes:
        reach: Which cells the video reaches.
    """

    def __init__(self, geometry: Geometry, size_wh: Size, cell: ArrayLike = 1) -> None:
        points = geometry.to_video(pixel_grid(size_wh, cell))
        self.reach = _inside(points, geometry.video_wh).reshape(size_wh[::-1])
        self._shares = (np.nan_to_num(points, nan=-1) + 0.5).reshape(*size_wh[::-1], 2) / geometry.video_wh
        self._needed_wh = np.ceil(
            np.divide(geometry.video_wh, geometry.magnification * np.asarray(cell).mean())
        ).astype(int)
        self._maps: dict[tuple[int, ...], NDArray[np.float32]] = {}

    def __call__(self, picture: Image) -> Image:
        """`picture` is a whole frame of the video, at any scale. Beyond the reach, its edge is drawn out."""
        while picture.shape[1] > 1.5 * self._needed_wh[0] and min(picture.shape[:2]) > 3:
            # Fine detail would alias. Halving is many times faster than shrinking by any other factor.
            shrink = 0.5 if picture.shape[1] >= 2 * self._needed_wh[0] else 0.7
            size = [round(side * shrink) for side in picture.shape[1::-1]]
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
        size_wh = picture.shape[1::-1]
        if size_wh not in self._maps:
            self._maps[size_wh] = (self._shares * size_wh - 0.5).astype(np.float32)
        return cv2.remap(picture, self._maps[size_wh], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def project(homography: NDArray[np.floating], points: Points) -> Points:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def plain_mapping(source: Points, target: Points) -> NDArray[np.float64]:
    """The rotation, scale and shift, mirrored or not, that best take `source` to `target`, as a homography.

    The source's two axes get scales of their own only if it has plainly been resized to another shape.
    """
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    source, target = source - source_mean, target - target_mean
    scales = np.linalg.norm(np.linalg.lstsq(source, target)[0], axis=1)
    if scales.max() < _SQUEEZED_FROM * scales.min() or scales.max() >= 2 * scales.min():
        scales = np.ones(2)
    left, strengths, right = np.linalg.svd(target.T @ (source * scales))
    linear = left @ right * scales * strengths.sum() / ((source * scales) ** 2).sum()
    return np.r_[np.c_[linear, target_mean - linear @ source_mean], [[0, 0, 1]]]


def pixel_grid(size_wh: Size, cell: ArrayLike = 1) -> Points:
    """The centres of a grid's cells, row by row, in pixels."""
    columns, rows = np.meshgrid(np.arange(size_wh[0]), np.arange(size_wh[1]))
    return (np.c_[columns.ravel(), rows.ravel()] + 0.5) * np.asarray(cell) - 0.5


def _inside(points: Points, size_wh: Size) -> NDArray[np.bool_]:
    x, y = points.T
    return (x >= -0.5) & (x <= size_wh[0] - 0.5) & (y >= -0.5) & (y <= size_wh[1] - 0.5)
