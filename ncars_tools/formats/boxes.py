"""Object boxes that came with a recording: Prophesee's `_bbox.npy` in both spellings, and CSV."""

import logging
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.formats.npy import load_array
from ncars_tools.formats.tables import Row, column_key, read_table, words

logger = logging.getLogger(__name__)

BOX_DTYPE = np.dtype([("t_us", "<i8"), ("xyxy", "<f8", 4), ("name", "U32"), ("score", "<f8"), ("track", "<i8")])
BoxTable = NDArray[np.void]

GEN1_CLASSES = ("car", "person")
MEGAPIXEL_CLASSES = ("person", "motorcycle", "car", "truck", "bus", "stop sign", "traffic light")
UNLABELLED = "dontcare"  # a region that may hold objects which have no boxes

_PROPHESEE_DTYPE = np.dtype(
    {
        "names": ["t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence"],
        "formats": ["<i8", "<f4", "<f4", "<f4", "<f4", "<u4", "<u4", "<f4"],
    }
)
_NO_TRACK = 2**32 - 1

_COCO_WORDS = {
    "cars": "car",
    "pedestrian": "person",
    "pedestrians": "person",
    "person sitting": "person",
    "cyclist": "bicycle",
    "two wheeler": "motorcycle",
    "tram": "train",
    "dont care": UNLABELLED,
}
_TITLES = {
    "t_us": ("t_us", "box_us", "time_us", "timestamp_us", "t", "ts", "time", "timestamp"),
    "t_ms": ("t_ms", "time_ms", "timestamp_ms"),
    "t_s": ("t_s", "time_s", "timestamp_s", "seconds"),
    "x0": ("x0", "xmin", "x_min", "left", "x"),
    "y0": ("y0", "ymin", "y_min", "top", "y"),
    "x1": ("x1", "xmax", "x_max", "right"),
    "y1": ("y1", "ymax", "y_max", "bottom"),
    "x2": ("x2",),
    "y2": ("y2",),
    "w": ("w", "width"),
    "h": ("h", "height"),
    "name": ("name", "type", "class", "class_name", "label", "category", "class_id"),
    "score": ("score", "confidence", "class_confidence", "conf"),
    "track": ("track", "track_id"),
}
_MICROSECONDS = {"t_us": 1, "t_ms": 1_000, "t_s": 1_000_000}
_CORNERS = (("x0", "y0", "x1", "y1"), ("x0", "y0", "w", "h"), ("x1", "y1", "x2", "y2"))
_METAVISION_COLUMNS = {key: i for i, key in enumerate(("t_us", "name", "track", "x0", "y0", "w", "h", "score"))}


def read_boxes(path: str | PathLike[str], sensor_wh: tuple[int, int] | None = None) -> BoxTable:
    """The boxes of a file, sorted by time, with classes as COCO's words. Boxes with no area are left out.

    Prophesee's two datasets number their classes differently, and `sensor_wh` tells which is meant: up to 640 pixels
    wide 0 is a car, and beyond that 2 is. Without it, the boxes' own extent decides.
    """
    path = Path(path)
    boxes = _read_npy(path) if path.suffix.lower() == ".npy" else _read_csv(path)
    if not (np.isfinite(boxes["xyxy"]).all() and np.isfinite(boxes["score"]).all()):
        raise FormatError(f"{path} holds boxes whose corners or scores are not finite numbers. Remove those rows.")
    _name_numbered_classes(boxes, sensor_wh, path)
    has_area = (boxes["xyxy"][:, 2:] > boxes["xyxy"][:, :2]).all(axis=1)
    if not has_area.all():
        logger.warning("%s: %d of %d boxes have no area and were dropped", path, (~has_area).sum(), len(boxes))
    boxes = boxes[has_area]
    return boxes[boxes["t_us"].argsort(kind="stable")]


def write_prophesee_boxes(path: Path, boxes: BoxTable, classes: Iterable[str] = GEN1_CLASSES) -> None:
    """Write `_bbox.npy` in the newer spelling. A box's class number is the place of its name in `classes`."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := sorted(set(boxes["name"].tolist()) - set(numbers)):
        raise FormatError(f"{path}: no class number for {', '.join(unknown)}. Add them to the classes.")
    boxes = boxes[boxes["t_us"].argsort(kind="stable")]
    x0, y0, x1, y1 = boxes["xyxy"].T
    out = np.zeros(len(boxes), _PROPHESEE_DTYPE)
    out["t"], out["x"], out["y"], out["w"], out["h"] = boxes["t_us"], x0, y0, x1 - x0, y1 - y0
    out["class_id"] = [numbers[name] for name in boxes["name"].tolist()]
    out["track_id"] = np.where(boxes["track"] < 0, _NO_TRACK, boxes["track"])
    out["class_confidence"] = boxes["score"]
    with atomic_file(path) as partial, partial.open("wb") as file:
        np.save(file, out)


@np.errstate(invalid="ignore", over="ignore")  # read_boxes refuses what is not finite
def _read_npy(path: Path) -> BoxTable:
    array = load_array(path)
    names = array.dtype.names or ()
    fields = {key: array[names[index]] for key, index in _find_columns(names).items()}
    is_numeric = all(field.ndim == 1 and field.dtype.kind in "iuf" for field in fields.values())
    if not {"t_us", "x0", "y0", "w", "h"} <= set(fields) or not is_numeric:
        found = f"the fields {', '.join(names)}" if names else "no fields"
        raise FormatError(f"{path} has {found}, but a box file needs the numbers t (or ts), x, y, w and h.")
    boxes = np.zeros(len(array), BOX_DTYPE)
    x, y, w, h = (fields[key].astype(float) for key in ("x0", "y0", "w", "h"))
    boxes["t_us"], boxes["xyxy"] = fields["t_us"], np.stack([x, y, x + w, y + h], axis=1)
    boxes["name"] = fields["name"].astype(np.int64) if "name" in fields else "car"
    boxes["score"], boxes["track"] = fields.get("score", 1), fields.get("track", -1)
    boxes["track"][boxes["track"] == _NO_TRACK] = -1
    _forget_repeated_tracks(boxes)
    return boxes


def _forget_repeated_tracks(boxes: BoxTable) -> None:
    """Files with no tracks fill the field with zeros, which would join every box into one object."""
    if not boxes["track"].any():
        boxes["track"] = -1


def _read_csv(path: Path) -> BoxTable:
    rows, columns = _find_table(path)
    unit = next(key for key in _MICROSECONDS if key in columns)
    corners = next(keys for keys in _CORNERS if set(keys) <= set(columns))

    if "name" not in columns:
        logger.warning("%s has no column called name, class, label or type, so every box is taken for a car", path)

    def optional(row: Row, key: str, default: int) -> Any:
        return row.number(columns[key], key, key == "track") if key in columns and row.text(columns[key]) else default

    boxes = np.zeros(len(rows), BOX_DTYPE)
    for i, row in enumerate(rows):
        t_us, track = row.number(columns[unit], unit, unit == "t_us") * _MICROSECONDS[unit], optional(row, "track", -1)
        if max(abs(t_us), abs(track)) >= 2**63:
            raise row.error("its time or track number is too large. Correct or delete the row.")
        if unit == "t_us" and t_us % 1:
            raise row.error(f"the time {t_us} is not whole microseconds. If it is seconds, name the column t_s.")
        xyxy = [float(row.number(columns[key], key)) for key in corners]
        if "w" in corners:
            xyxy[2:] = xyxy[0] + xyxy[2], xyxy[1] + xyxy[3]
        if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
            raise row.error("the box ends before it begins. If the columns hold its size, name them w and h.")
        name = " ".join(words(re.sub(r"^(\d+)\.0+$", r"\1", row.text(columns["name"])))) if "name" in columns else "car"
        if not name:
            raise row.error("the box has no class. Fill it in, or delete the row.")
        boxes[i] = round(t_us), xyxy, _COCO_WORDS.get(name, name), optional(row, "score", 1), int(track)
    _forget_repeated_tracks(boxes)
    return boxes


def _find_table(path: Path) -> tuple[list[Row], dict[str, int]]:
    """The rows of boxes, and the place of each column."""

    def is_header(keys: list[str]) -> bool:
        found = set(_find_columns(keys))
        return bool(found & set(_MICROSECONDS)) and any(set(corners) <= found for corners in _CORNERS)

    table = read_table(path, is_header, titles_optional=True)
    rows = [row for row in table.rows if not row.is_comment]
    if table.titles:
        return rows, _find_columns(table.titles)
    if rows and all(row.width == 8 for row in rows) and all(map(str.isdigit, rows[0].cells[:3])):
        return rows, _METAVISION_COLUMNS
    raise FormatError(
        f"{path} has no header row that names a time and a box. Use the columns t_us, x0, y0, x1, y1 (or t_us, x, y, "
        "w, h), and optionally name, score and track."
    )


def _find_columns(titles: Iterable[str]) -> dict[str, int]:
    keys = [column_key(title) for title in titles]
    places = {key: [keys.index(title) for title in known if title in keys] for key, known in _TITLES.items()}
    return {key: found[0] for key, found in places.items() if found}


def _name_numbered_classes(boxes: BoxTable, sensor_wh: tuple[int, int] | None, path: Path) -> None:
    numbers = [name for name in np.unique(boxes["name"]).tolist() if name.isdecimal()]
    if not numbers:
        return
    width = sensor_wh[0] if sensor_wh else np.percentile(boxes["xyxy"][:, 2], 99)
    classes = MEGAPIXEL_CLASSES if width > 640 else GEN1_CLASSES
    for number in numbers:
        if int(number) < len(classes):
            boxes["name"][boxes["name"] == number] = classes[int(number)]
    if unnamed := [number for number in numbers if int(number) >= len(classes)]:
        known = ", ".join(f"{number} {name}" for number, name in enumerate(classes))
        logger.warning("%s: classes are read as %s; those numbered %s have no name", path, known, ", ".join(unnamed))
