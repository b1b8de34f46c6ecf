"""Object boxes that came with a recording: Prophesee's `_bbox.npy` in both spellings, and CSV."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ncars_tools.atomic import atomic_file
from ncars_tools.boxes import sizes
from ncars_tools.errors import FormatError, SettingsError
from ncars_tools.formats.npy import load_array
from ncars_tools.formats.tables import Row, column_key, read_table, words
from ncars_tools.streams.sensor import ATIS_WH
from ncars_tools.streams.units import MICROSECONDS, TIME_WORD, UNIT_SUFFIX, to_microseconds, unit_of

logger = logging.getLogger(__name__)

BOX_DTYPE = np.dtype([("t_us", "<i8"), ("xyxy", "<f8", 4), ("name", "U32"), ("score", "<f8"), ("track", "<i8")])
BoxTable = NDArray[np.void]

GEN1_CLASSES = ("car", "person")
MEGAPIXEL_CLASSES = ("person", "motorcycle", "car", "truck", "bus", "stop sign", "traffic light")
# What each class number means in the public datasets, in COCO's words.
DATASET_CLASSES = {
    "gen1": GEN1_CLASSES,
    "1mpx": MEGAPIXEL_CLASSES,
    "dsec-det": ("person", "rider", "car", "bus", "truck", "bicycle", "motorcycle", "train"),
    "etram": ("person", "car", "bicycle", "bus", "motorcycle", "truck", "train", "wheelchair"),
}
LABEL_MAP_FILE = "label_map_dictionary.json"
UNLABELLED = "dontcare"  # a region that may hold objects which have no boxes

_PROPHESEE_DTYPE = np.dtype(
    {
        "names": ["t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence"],
        "formats": ["<i8", "<f4", "<f4", "<f4", "<f4", "<u4", "<u4", "<f4"],
    }
)
_NO_TRACK = 2**32 - 1
_FEWEST_SHAPES = 5  # boxes of a class, from which their shape says what they can be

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
    "x0": ("x0", "xmin", "x_min", "left"),
    "y0": ("y0", "ymin", "y_min", "top"),
    "x": ("x",),
    "y": ("y",),
    "cx": ("cx", "x_center", "x_centre", "center_x", "centre_x"),
    "cy": ("cy", "y_center", "y_centre", "center_y", "centre_y"),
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
_TIME_TITLE = re.compile(rf"(?:{TIME_WORD}|box(?=_)){UNIT_SUFFIX}")
_CORNERS = (
    *(("x0", "y0", "x1", "y1"), ("x", "y", "x1", "y1"), ("x1", "y1", "x2", "y2")),
    *(("x0", "y0", "w", "h"), ("cx", "cy", "w", "h"), ("x", "y", "w", "h")),
)
_METAVISION_TITLES = ("t_us", "class_id", "track_id", "x0", "y0", "w", "h", "score")


class BoxFile(NamedTuple):
    """The boxes of a file before their unit of time is settled."""

    boxes: BoxTable
    times: NDArray[Any]  # as they are written
    unit: str | None  # if a title states it

    def timed(self, unit: str, shift_us: int = 0) -> BoxTable:
        boxes = self.boxes.copy()
        boxes["t_us"] = to_microseconds(self.times, unit) + shift_us
        return boxes[boxes["t_us"].argsort(kind="stable")]


def read_boxes(
    path: str | PathLike[str], sensor_wh: tuple[int, int] | None = None, classes: str | Sequence[str] | None = None
) -> BoxTable:
    """The boxes of a file, sorted by time, with classes as COCO's words. Boxes with no area are left out.

    Their times are taken as they are written. `ncars_tools.streams.given_boxes.boxes_on` also tests them against
    a recording's events.

    Args:
        path: A .npy or CSV file.
        sensor_wh: The size of the sensor, for boxes that run from 0 to 1, and as a hint of their dataset.
        classes: What class numbers mean: a dataset ("gen1", "1mpx", "dsec-det" or "etram"), or names in order, as a
            list or with commas between them. By default a label_map_dictionary.json beside or above the file says, or
            else the dataset that fits the sensor and the boxes' shapes.
    """
    file = read_box_file(Path(path), sensor_wh, classes)
    if file.unit is None and (file.times % 1).any():
        raise FormatError(f"{path}: its times are not whole microseconds. If they are seconds, name the column t_s.")
    return file.timed(file.unit or "us")


def read_box_file(path: Path, sensor_wh: tuple[int, int] | None, classes: str | Sequence[str] | None) -> BoxFile:
    file, corners = _read_npy(path) if path.suffix.lower() == ".npy" else _read_csv(path)
    boxes = file.boxes
    if not all(np.isfinite(numbers).all() for numbers in (boxes["xyxy"], boxes["score"], file.times)):
        raise FormatError(f"{path} holds boxes whose corners or scores are not finite numbers. Remove those rows.")
    if not boxes["track"].any():  # files with no tracks fill the field with zeros, which would make one object of all
        boxes["track"] = -1
    _scale_to_pixels(boxes, corners, sensor_wh, path)
    _scale_scores(boxes, path)
    has_area = (sizes(boxes["xyxy"]) > 0).all(axis=1)
    if not has_area.all():
        logger.warning("%s: %d of %d boxes have no area and were dropped", path, (~has_area).sum(), len(boxes))
    file = BoxFile(boxes[has_area], file.times[has_area], file.unit)
    _name_numbered_classes(file.boxes, sensor_wh, classes, path)
    return file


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


@np.errstate(invalid="ignore", over="ignore")  # what is not finite is refused later
def _read_npy(path: Path) -> tuple[BoxFile, tuple[str, ...]]:
    array = load_array(path)
    names = array.dtype.names or ()
    columns, unit = _find_columns(names)
    fields = {key: array[names[index]] for key, index in columns.items()}
    corners = _corners(columns)
    if not corners or not all(field.ndim == 1 and field.dtype.kind in "iuf" for field in fields.values()):
        found = f"the fields {', '.join(names)}" if names else "no fields"
        raise FormatError(f"{path} has {found}, but a box file needs the numbers t (or ts), x, y, w and h.")
    boxes = np.zeros(len(array), BOX_DTYPE)
    boxes["xyxy"] = _as_xyxy(np.stack([fields[key].astype(float) for key in corners], axis=1), corners)
    boxes["name"] = fields["name"].astype(np.int64) if "name" in fields else "car"
    boxes["score"], boxes["track"] = fields.get("score", 1), fields.get("track", -1)
    boxes["track"][boxes["track"] == _NO_TRACK] = -1
    return BoxFile(boxes, np.array(fields["t"]), unit), corners


def _read_csv(path: Path) -> tuple[BoxFile, tuple[str, ...]]:
    table = read_table(path, lambda keys: bool(_corners(_find_columns(keys)[0])), titles_optional=True)
    rows = [row for row in table.rows if not row.is_comment]
    is_metavision = rows and all(row.width == 8 for row in rows) and all(map(str.isdigit, rows[0].cells[:3]))
    if not table.titles and not is_metavision:
        raise FormatError(
            f"{path} has no header row that names a time and a box. Use the columns t_us, x0, y0, x1, y1 (or t_us, "
            "x, y, w, h), and optionally name, score and track."
        )
    columns, unit = _find_columns(table.titles or _METAVISION_TITLES)
    corners = _corners(columns)
    if "name" not in columns:
        logger.warning("%s has no column called name, class, label or type, so every box is taken for a car", path)

    def optional(row: Row, key: str, default: int) -> Any:
        return row.number(columns[key], key, key == "track") if key in columns and row.text(columns[key]) else default

    boxes, times = np.zeros(len(rows), BOX_DTYPE), []
    is_whole = unit in ("us", "ns") or (
        unit is None and not any(re.match(r"0[.,]", row.text(columns["t"])) for row in rows)
    )
    for i, row in enumerate(rows):
        time, track = row.number(columns["t"], "the time", is_whole), optional(row, "track", -1)
        if max(abs(time) * max(int(MICROSECONDS[unit or "us"]), 1), abs(track)) >= 2**63:
            raise row.error("its time or track number is too large. Correct or delete the row.")
        if unit == "us" and time % 1:
            raise row.error(f"the time {time} is not whole microseconds. If it is seconds, name the column t_s.")
        times.append(float(time) if time % 1 else int(time))
        place = [float(row.number(columns[key], key)) for key in corners]
        boxes[i] = 0, place, _class_in(row, columns.get("name")), optional(row, "score", 1), int(track)
    boxes["xyxy"] = _as_xyxy(boxes["xyxy"], corners)
    if (is_reversed := (boxes["xyxy"][:, 2:] < boxes["xyxy"][:, :2]).any(axis=1)).any():
        raise rows[is_reversed.argmax()].error(
            "the box ends before it begins. If the columns hold its size, name them w and h."
        )
    return BoxFile(boxes, np.array(times), unit), corners


def _class_in(row: Row, column: int | None) -> str:
    name = "car" if column is None else _coco_word(re.sub(r"^(\d+)\.0+$", r"\1", row.text(column)))
    if not name:
        raise row.error("the box has no class. Fill it in, or delete the row.")
    return name


def _coco_word(text: str) -> str:
    name = " ".join(words(text))
    return _COCO_WORDS.get(name, name)


def _find_columns(titles: Iterable[str]) -> tuple[dict[str, int], str | None]:
    """The place of each column that has a known title, and the unit in the title of the time."""
    keys = ["t_s" if key == "seconds" else key for key in map(column_key, titles)]
    places = {key: [keys.index(title) for title in known if title in keys] for key, known in _TITLES.items()}
    columns = {key: found[0] for key, found in places.items() if found}
    times = [title for key in keys if (title := _TIME_TITLE.fullmatch(key))]
    if not times:
        return columns, None
    time = next((title for title in times if unit_of(title)), times[0])
    return columns | {"t": keys.index(time[0])}, unit_of(time)


def _corners(columns: dict[str, int]) -> tuple[str, ...]:
    """The four columns that place a box, or none if those or the time are missing."""
    return next((keys for keys in _CORNERS if {"t", *keys} <= set(columns)), ())


def _as_xyxy(places: NDArray[np.float64], corners: tuple[str, ...]) -> NDArray[np.float64]:
    if "w" not in corners:
        return places
    first = places[:, :2] - places[:, 2:] / 2 if "cx" in corners else places[:, :2]
    return np.hstack([first, first + places[:, 2:]])


def _scale_to_pixels(boxes: BoxTable, corners: tuple[str, ...], sensor_wh: tuple[int, int] | None, path: Path) -> None:
    if not len(boxes) or boxes["xyxy"].max() >= 2 or not (boxes["xyxy"] % 1).any():
        return
    if sensor_wh is None:
        raise FormatError(f"{path}: its boxes run from 0 to 1. Give the sensor's size, or save them in pixels.")
    if corners[0] == "x" and "w" in corners and path.suffix.lower() != ".npy":
        raise FormatError(
            f"{path}: its boxes run from 0 to 1, and in such files x and y may be the centre or the corner. Name "
            "those columns cx and cy, or left and top."
        )
    logger.info("%s: its boxes run from 0 to 1, and are scaled to the sensor's %d x %d pixels", path, *sensor_wh)
    boxes["xyxy"] *= sensor_wh * 2


def _scale_scores(boxes: BoxTable, path: Path) -> None:
    highest = boxes["score"].max(initial=0)
    if highest > 100:
        raise FormatError(f"{path}: its scores reach {highest:g}. Save them as 0 to 1, or leave the column out.")
    if highest > 1.5:
        logger.info("%s: its scores reach %g, and are read as percent", path, highest)
        boxes["score"] /= 100


def _name_numbered_classes(
    boxes: BoxTable, sensor_wh: tuple[int, int] | None, classes: str | Sequence[str] | None, path: Path
) -> None:
    names = _given_names(classes) if classes else None
    numbers = [name for name in np.unique(boxes["name"]).tolist() if name.isdecimal()]
    if not numbers:
        return
    if names is None and (names := _label_map(path)) is None:
        dataset = _fitting_dataset(boxes, sensor_wh, path)
        names = dict(enumerate(DATASET_CLASSES[dataset]))
        read = ", ".join(f"{number} {names[int(number)]}" for number in numbers if int(number) in names)
        logger.info("%s: class numbers are read as in %s (%s). --box-classes says otherwise.", path, dataset, read)
    for number in numbers:
        boxes["name"][boxes["name"] == number] = names.get(int(number)) or number
    if unnamed := [number for number in numbers if int(number) not in names]:
        logger.warning("%s: the classes numbered %s have no name. --box-classes gives it.", path, ", ".join(unnamed))


def _given_names(classes: str | Sequence[str]) -> dict[int, str]:
    if isinstance(classes, str):
        datasets = {"".join(words(dataset)): names for dataset, names in DATASET_CLASSES.items()}
        if "".join(words(classes)) not in datasets and re.fullmatch(r"[^,]*(\d|dsec)[^,]*", classes):
            raise SettingsError(
                f"--box-classes {classes} is none of {', '.join(DATASET_CLASSES)}, nor a list of names."
            )
        classes = datasets.get("".join(words(classes))) or classes.split(",")
    return dict(enumerate(map(_coco_word, classes)))


def _label_map(path: Path) -> dict[int, str] | None:
    """Prophesee's datasets and our exports name their classes in a file beside the folders of their splits."""
    folders = path.resolve().parents[:3]
    if not (
        found := next((folder / LABEL_MAP_FILE for folder in folders if (folder / LABEL_MAP_FILE).is_file()), None)
    ):
        return None
    try:
        names = {int(number): _coco_word(name) for number, name in json.loads(found.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        raise FormatError(f'{found} must name each class number, as in {{"0": "car"}}. Correct it.') from None
    logger.info("%s: class numbers are read as in %s", path, found)
    return names


def _fitting_dataset(boxes: BoxTable, sensor_wh: tuple[int, int] | None, path: Path) -> str:
    """The public dataset of that sensor whose class numbers these boxes bear out."""
    width, height = sensor_wh or (np.percentile(boxes["xyxy"][:, 2], 99), 0)
    if width > 640:
        is_etram = re.match(r"(train|val|test)_(day|night)", path.name) or (boxes["name"] == "7").any()
        dataset = "etram" if is_etram else "1mpx"
    elif path.name == "tracks.npy" or (width > 480 and height > 360 and path.suffix.lower() == ".npy"):
        dataset = "dsec-det"
    else:
        dataset = "gen1" if sensor_wh is None or (width <= ATIS_WH[0] and height <= ATIS_WH[1]) else ""
    widths, heights = sizes(boxes["xyxy"]).T
    shapes = {
        int(number): np.median((widths / heights)[boxes["name"] == number])
        for number, count in zip(*np.unique(boxes["name"], return_counts=True), strict=True)
        if number.isdecimal() and count >= _FEWEST_SHAPES
    }

    def fits(names: Sequence[str]) -> bool:
        """Cars are wider than tall or nearly so, people and most cycles are not, and every common number has a name."""
        shape_of = {names[number]: shape for number, shape in shapes.items() if number < len(names)}
        if len(shape_of) < len(shapes):
            return False
        return shape_of.get("car", 1) > 0.8 and shape_of.get("person", 0) < 1 and shape_of.get("motorcycle", 0) < 1.3

    if dataset and fits(DATASET_CLASSES[dataset]):
        return dataset
    found = ", ".join(sorted(name for name in np.unique(boxes["name"]).tolist() if name.isdecimal())[:12])
    raise FormatError(
        f"{path} gives its classes as numbers ({found}), and nothing shows what they mean. Say so with --box-classes: "
        f"a dataset ({', '.join(DATASET_CLASSES)}), or the names in order from 0, such as person,car."
    )
