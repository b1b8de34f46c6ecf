"""Writing frames and object boxes as `yolo`, `coco` or Prophesee's `boxes`."""

import json
import re
from collections import defaultdict
from typing import Any

import numpy as np

from annotate.export.detection.frames import Frame, ObjectBox
from annotate.project import Project, Recording
from ncars_tools.datasets.output import Output
from ncars_tools.formats.boxes import BOX_DTYPE, GEN1_CLASSES, MEGAPIXEL_CLASSES, write_prophesee_boxes
from ncars_tools.progress import progress

_GEN1_WIDEST = 640


def write_detection(output: Output, project: Project, frames: list[Frame], format: str) -> list[str]:
    """Returns each frame's path. Vehicles of no class are classes here, so that a tuned detector still finds them."""
    stems = _file_stems({frame.recording.name: frame.recording for frame in frames})
    paths = [f"images/{frame.split}/{stems[frame.recording.name]}_{frame.t_us:012d}.jpg" for frame in frames]
    for split in ("train", "test"):
        output.make_folder(f"images/{split}")
    for frame, path in zip(progress(frames, "Writing", unit=" frames"), paths, strict=True):
        if stored := project.frame_pieces(frame.recording).nearest(frame.t_us):
            output.write(path, stored.jpeg)

    found = sorted({_class_of(box) for frame in frames for box in frame.boxes})
    classes = list(dict.fromkeys([*project.settings.classes, *project.settings.avoid, *found]))
    if format == "yolo":
        _write_yolo(output, frames, paths, classes)
    elif format == "coco":
        _write_coco(output, frames, paths, classes)
    else:
        paths = [f"{frame.split}/{stems[frame.recording.name]}_bbox.npy" for frame in frames]
        _write_boxes(output, frames, paths, {name: project.settings.classes.get(name, (name,)) for name in classes})
    return paths


def _class_of(box: ObjectBox) -> str:
    return box.label or box.name


def _file_stems(recordings: dict[str, Recording]) -> dict[str, str]:
    """The recordings' names, changed only where a file system could not hold one or tell it from another."""
    stems: dict[str, str] = {}
    for name in recordings:
        stem = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", name)
        while stem.casefold() in map(str.casefold, stems.values()):
            stem += "_"
        stems[name] = stem
    return stems


def _write_yolo(output: Output, frames: list[Frame], paths: list[str], classes: list[str]) -> None:
    for frame, path in zip(frames, paths, strict=True):
        width, height = frame.recording.sensor_wh
        lines = []
        for box in frame.boxes:
            x0, y0, x1, y1 = box.xyxy
            shape = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            lines.append(f"{classes.index(_class_of(box))} {' '.join(f'{value:.6f}' for value in shape)}\n")
        output.write(f"labels{path.removeprefix('images').removesuffix('jpg')}txt", "".join(lines).encode())
    # Ultralytics cannot train without `val`, and finds these folders from the file's own place.
    held_out = "test" if any(frame.split == "test" for frame in frames) else "train"
    names = "".join(f"  {number}: {json.dumps(name, ensure_ascii=False)}\n" for number, name in enumerate(classes))
    output.write("data.yaml", f"train: images/train\nval: images/{held_out}\nnames:\n{names}".encode())


def _write_coco(output: Output, frames: list[Frame], paths: list[str], classes: list[str]) -> None:
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    for split in ("train", "test"):
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id, (frame, path) in enumerate(zip(frames, paths, strict=True), 1):
            if frame.split != split:
                continue
            width, height = frame.recording.sensor_wh
            origin = {"recording": frame.recording.name, "t_us": frame.t_us}
            images.append({"id": image_id, "file_name": path, "width": width, "height": height} | origin)
            for box in frame.boxes:
                x0, y0, x1, y1 = (round(value, 2) for value in box.xyxy)
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": classes.index(_class_of(box)) + 1,
                        "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
                        "area": round((x1 - x0) * (y1 - y0), 2),
                        "iscrowd": 0,
                        "track": box.track,
                        "score": round(box.score, 4),
                    }
                )
        info = {"description": f"Made with ncars-tools: {split} split"}
        content = {"info": info, "licenses": [], "images": images, "annotations": annotations, "categories": categories}
        output.write(f"annotations/instances_{split}.json", json.dumps(content).encode())


def _write_boxes(output: Output, frames: list[Frame], paths: list[str], words: dict[str, tuple[str, ...]]) -> None:
    """Classes have the numbers that Prophesee's dataset for such a sensor gives them. The others follow."""
    usual = MEGAPIXEL_CLASSES if frames[0].recording.width > _GEN1_WIDEST else GEN1_CLASSES
    word_of = {name: next((word for word in words[name] if word in usual), name)[:32] for name in words}
    classes = list(dict.fromkeys([*usual, *word_of.values()]))
    files: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for frame, path in zip(frames, paths, strict=True):
        files[path] += [(frame.t_us, box.xyxy, word_of[_class_of(box)], box.score, box.track) for box in frame.boxes]
    for path, boxes in files.items():
        with output.file(path) as file:
            write_prophesee_boxes(file, np.array(boxes, BOX_DTYPE), classes)
    output.write("label_map_dictionary.json", json.dumps(dict(enumerate(classes)), indent=2).encode())
