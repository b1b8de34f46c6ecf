"""The rig file: how a second camera's pictures and clock lie against the event camera's."""

import json
import re
import tomllib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.gray.camera.geometry import MOST_COEFFICIENTS, Geometry, Lens, Points

VERSION = 1

_MOST_BYTES = 1 << 20
_PREAMBLE = "# A second camera beside an event camera. docs/second-camera.md of ncars-tools explains each line.\n"


@dataclass(frozen=True)
class Stretch:
    """The frames numbered from `first_frame` to before `end_frame`, which share one clock and one geometry.

    A frame that the video's own clock puts t after the first was taken at `offset_us + t * (1 + drift_ppm / 1e6)`
    on the events' clock.
    """

    first_frame: int
    end_frame: int
    offset_us: int
    drift_ppm: float
    geometry: Geometry

    def events_us(self, video_us: Any) -> Any:
        return self.offset_us + video_us * (1 + self.drift_ppm / 1e6)


@dataclass(frozen=True)
class Rig:
    """A second camera's geometry and, for one drive, its clock.

    Attributes:
        geometry: The mapping between the pictures. If the camera was bumped, it is that of the last stretch.
        stretches: The parts of the video that are aligned, in order. A rig with only a geometry has none.
        fps: The frame rate, where the frames have no times of their own.
        match: The share of the events' busy tiles that were found where they should be in the video.
        made_for: A fingerprint of the recording and the video whose clock this is.
        reversed_polarity: Whether that recording's brighter events go with a darker video.
    """

    geometry: Geometry
    stretches: tuple[Stretch, ...] = ()
    fps: float | None = None
    match: float | None = None
    made_for: str | None = None
    reversed_polarity: bool = False

    @property
    def first_frame_us(self) -> int | None:
        """When the video's first frame was taken, on the events' clock. None if the rig has only a geometry."""
        return self.stretches[0].offset_us if self.stretches else None

    @property
    def drift_ppm(self) -> float:
        """How much faster the events' clock runs than the video's, in parts per million."""
        return self.stretches[0].drift_ppm if self.stretches else 0.0

    def to_sensor(self, points: ArrayLike) -> Points:
        """Map (n, 2) video pixels to sensor pixels."""
        return self.geometry.to_sensor(points)

    def to_video(self, points: ArrayLike) -> Points:
        """Map (n, 2) sensor pixels to video pixels."""
        return self.geometry.to_video(points)

    def as_dict(self) -> dict[str, Any]:
        """What the file holds."""
        content: dict[str, Any] = {"version": VERSION}
        if self.stretches:
            content |= {"first_frame_us": self.first_frame_us, "drift_ppm": self.drift_ppm}
        content |= {key: value for key in ("fps", "match", "made_for") if (value := getattr(self, key)) is not None}
        content |= {"reversed_polarity": True} if self.reversed_polarity else {}
        content |= _geometry_as_dict(self.geometry)
        if self.made_for:
            content["stretches"] = [
                {"frames": [each.first_frame, each.end_frame], "offset_us": each.offset_us, "drift_ppm": each.drift_ppm}
                | ({} if each.geometry is self.geometry else _geometry_as_dict(each.geometry))
                for each in self.stretches
            ]
        return content

    def write(self, path: str | PathLike[str]) -> None:
        """Write the rig as TOML, or as JSON if the name ends in .json."""
        content = self.as_dict()
        text = json.dumps(content, indent=2) if Path(path).suffix.lower() == ".json" else _PREAMBLE + _toml(content)
        with atomic_file(Path(path)) as partial:
            partial.write_text(text + "\n", encoding="utf-8")


def read_rig(path: str | PathLike[str]) -> Rig:
    """Read a rig file that `ncars align` wrote, or one written by hand from a calibration."""
    path = Path(path)
    remedy = "Mend it as the manual's page on a second camera shows, or write it anew with `ncars align`."
    if not path.is_file():
        raise FormatError(f"{path}: no such rig file. Check the path, or make one with `ncars align`.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is far too large")
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        if isinstance(version := content.get("version"), int) and version > VERSION:
            raise FormatError(f"{path} is a rig file of version {version}, which needs a newer ncars-tools.")
        return _RigFile.model_validate(content).rig()
    except FormatError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise FormatError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. {remedy}") from None
    except UnicodeDecodeError:
        raise FormatError(f"{path} is no rig file, or is not saved as UTF-8. {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not a valid rig file: {error}. {remedy}") from None


_Row = tuple[float, float, float]
_Matrix = tuple[_Row, _Row, _Row]
_Side = Annotated[int, Field(gt=0, le=2**15)]
_Drift = Annotated[float, Field(gt=-5e5, lt=5e5)]
_Time = Annotated[int, Field(gt=-(2**62), lt=2**62)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Camera(_Table):
    size: tuple[_Side, _Side]
    camera_matrix: _Matrix | None = None
    model: Literal["opencv", "fisheye", "inverse"] = "opencv"
    distortion: tuple[float, ...] = ()

    def lens(self, is_needed: bool) -> Lens:
        if self.camera_matrix is None:
            if is_needed or self.distortion:
                raise ValueError("a rotation and a distortion each need the camera_matrix")
            return Lens()
        (fx, _, cx), (_, fy, cy), last_row = self.camera_matrix
        if min(fx, fy) <= 0 or last_row != (0, 0, 1):
            raise ValueError("a camera_matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        if any(self.distortion[MOST_COEFFICIENTS[self.model] :]):
            raise ValueError(f"the model {self.model} has at most {MOST_COEFFICIENTS[self.model]} coefficients")
        return Lens((fx, fy), (cx, cy), self.distortion[: MOST_COEFFICIENTS[self.model]], self.model)


class _Mapping(_Table):
    homography: _Matrix | None = None
    rotation: _Matrix | None = None
    parallax: tuple[float, float] = (0, 0)
    video: _Camera | None = None
    sensor: _Camera | None = None

    def geometry(self) -> Geometry:
        if self.video is None or self.sensor is None or (self.homography is None) == (self.rotation is None):
            raise ValueError("it needs either a homography or a rotation and, after that, [video] and [sensor]")
        video, sensor = (camera.lens(self.rotation is not None) for camera in (self.video, self.sensor))
        matrix = np.array(self.homography or self.rotation)
        if self.rotation:
            if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.02):
                raise ValueError("its rotation is not a rotation matrix")
            matrix = sensor.camera_matrix @ matrix @ np.linalg.inv(video.camera_matrix)
        if np.linalg.matrix_rank(matrix) < 3:
            raise ValueError("its homography has no inverse")
        geometry = Geometry(self.video.size, self.sensor.size, matrix, video, sensor, self.parallax)
        if not geometry.coverage:
            raise ValueError("it puts no part of the video on the sensor")
        return geometry


class _StretchTable(_Mapping):
    frames: tuple[Annotated[int, Field(ge=0)], int]
    offset_us: _Time
    drift_ppm: _Drift = 0


class _RigFile(_Mapping):
    version: Literal[1]
    first_frame_us: _Time | None = None
    drift_ppm: _Drift = 0
    fps: Annotated[float, Field(ge=0.1, le=1e5)] | None = None
    match: float | None = None
    made_for: str | None = None
    reversed_polarity: bool = False
    stretches: list[_StretchTable] = []

    def rig(self) -> Rig:
        geometry = self.geometry()
        stretches = [
            Stretch(*each.frames, each.offset_us, each.drift_ppm, each.geometry() if each.video else geometry)
            for each in self.stretches
        ]
        if stretches and (self.first_frame_us, self.drift_ppm) != (stretches[0].offset_us, stretches[0].drift_ppm):
            raise ValueError(
                "first_frame_us and drift_ppm must be those of the first stretch, or [[stretches]] must go"
            )
        if not stretches and self.first_frame_us is not None:
            stretches = [Stretch(0, 2**62, self.first_frame_us, self.drift_ppm, geometry)]
        return Rig(geometry, tuple(stretches), self.fps, self.match, self.made_for, self.reversed_polarity)


def _geometry_as_dict(geometry: Geometry) -> dict[str, Any]:
    def rounded(numbers: ArrayLike) -> list[Any]:
        return np.vectorize(lambda number: float(f"{number:.7g}"), otypes=[float])(numbers).tolist()

    def camera(size_wh: tuple[int, int], lens: Lens) -> dict[str, Any]:
        table = {"camera_matrix": rounded(lens.camera_matrix), "model": lens.model}
        return {"size": list(size_wh)} | ({} if lens == Lens() else table | {"distortion": rounded(lens.distortion)})

    return {
        "homography": rounded(geometry.homography / np.linalg.norm(geometry.homography[2])),
        "parallax": np.round(geometry.parallax_xy, 2).tolist(),
        "video": camera(geometry.video_wh, geometry.video_lens),
        "sensor": camera(geometry.sensor_wh, geometry.sensor_lens),
    }


def _toml(content: dict[str, Any], prefix: str = "") -> str:
    """tomli-w would give every number of a matrix its own line. Values like these are the same in JSON and TOML."""
    lines = []
    for key, value in content.items():
        if isinstance(value, dict):
            lines.append(f"\n[{prefix}{key}]\n{_toml(value)}")
        elif key == "stretches":
            lines += [f"\n[[{key}]]\n{_toml(table, f'{key}.')}" for table in value]
        else:
            lines.append(f"{key} = " + re.sub(r"\], ", "],\n" + " " * (len(key) + 4), json.dumps(value)))
    return "\n".join(lines)
