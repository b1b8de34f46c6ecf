"""Frames with their boxes, as `yolo` or `coco`."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from annotate.export.detection.contents import Contents, Part, Rows, rows_at
from annotate.labelling.tracking.parallax import boxes_in_frame
from annotate.project import Project
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.datasets.output import Output
from ncars_tools.progress import progress

NO_FRAME = "with no gray frame of their own"

_SPLITS = ("train", "test")


class Frame(NamedTuple):
    """An image that was written. Its boxes are in its own pixels, of which a second camera has more than the sensor."""

    path: str
    part: Part
    t_us: int
    size_wh: tuple[int, int]
    rows: Rows


def write_images(
    output: Output, project: Project, contents: Contents, stems: dict[str, str], format: str
) -> list[Part]:
    """Write the frames and their boxes, and return the parts with only the instants that had a frame."""
    for split in _SPLITS:
        output.make_folder(f"images/{split}")
    frames, parts = [], []
    for part in contents.parts:
        own = list(_write_frames(output, project, part, stems[part.recording.name]))
        instants = np.array([frame.t_us for frame in own], np.int64)
        parts.append(replace(part, instants=instants, rows=part.rows[np.isin(part.rows["t_us"], instants)]))
        frames += own
    (_write_yolo if format == "yolo" else _write_coco)(output, frames, contents.classes)
    return parts


def image_path(part: Part, stem: str, t_us: int) -> str:
    return f"images/{part.stretch.split}/{stem}_{t_us:012d}.jpg"


def _write_frames(output: Output, project: Project, part: Part, stem: str) -> Iterator[Frame]:
    """Each picture once, with its boxes where they were when it was taken."""
    pieces, last = project.frame_pieces(part.recording), b""
    # Given boxes can come faster than frames do.
    frames_us = (part.instants + FRAME_PERIOD_US // 2) // FRAME_PERIOD_US * FRAME_PERIOD_US
    order = np.lexsort((np.abs(part.instants - frames_us), frames_us))
    instants = part.instants[order[np.unique(frames_us[order], return_index=True)[1]]]
    for t_us in progress(instants.tolist(), part.recording.name, unit=" frames", delay=1):
        if (stored := pieces.nearest(t_us)) is None or (stored.jpeg == last and not stored.changed):
            continue
        if (rows := rows_at(part, stored.taken_us, FRAME_PERIOD_US)) is None:
            rows = part.between(t_us, t_us + 1).rows
        rows, size_wh, last = rows.copy(), Image.open(io.BytesIO(stored.jpeg)).size, stored.jpeg
        rows["xyxy"] = boxes_in_frame(project, part.recording, t_us, rows["xyxy"])
        rows["xyxy"] *= np.divide(size_wh * 2, part.recording.sensor_wh * 2)
        output.write(path := image_path(part, stem, t_us), stored.jpeg)
        yield Frame(path, part, t_us, size_wh, rows)


def _write_yolo(output: Output, frames: list[Frame], classes: list[str]) -> None:
    for frame in frames:
        corners = frame.rows["xyxy"] / (frame.size_wh * 2)
        shapes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]).tolist()
        lines = (
            f"{kind} {' '.join(f'{value:.6f}' for value in shape)}\n"
            for kind, shape in zip(frame.rows["kind"].tolist(), shapes, strict=True)
        )
        output.write(f"labels{frame.path.removeprefix('images').removesuffix('jpg')}txt", "".join(lines).encode())
    # Ultralytics cannot train without `val`, and finds these folders from the file's own place.
    held_out = "test" if any(frame.part.stretch.split == "test" for frame in frames) else "train"
    names = "".join(f"  {number}: {json.dumps(name, ensure_ascii=False)}\n" for number, name in enumerate(classes))
    output.write("data.yaml", f"train: images/train\nval: images/{held_out}\nnames:\n{names}".encode())


def _write_coco(output: Output, frames: list[Frame], classes: list[str]) -> None:
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    for split in _SPLITS:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id, (path, part, t_us, (width, height), rows) in enumerate(frames, 1):
            if part.stretch.split != split:
                continue
            origin = {"recording": part.recording.name, "t_us": t_us}
            images.append({"id": image_id, "file_name": path, "width": width, "height": height} | origin)
            for _, xyxy, kind, score, track in rows.tolist():
                x0, y0, x1, y1 = xyxy.round(2).tolist()
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": kind + 1,
                        "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
                        "area": round((x1 - x0) * (y1 - y0), 2),
                        "iscrowd": 0,
                        "track": track,
                        "score": round(score, 4),
                    }
                )
        info = {"description": f"Made with ncars-tools: {split} split"}
        content = {"info": info, "licenses": [], "images": images, "annotations": annotations, "categories": categories}
        output.write(f"annotations/instances_{split}.json", json.dumps(content).encode())
