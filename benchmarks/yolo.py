"""Our YOLO path beside a plain `predict` loop, on the same weights, frames and input size.

    python -m benchmarks.yolo [WEIGHTS.pt]

Without weights, YOLO11s is built untrained: that gives the speed, but no boxes to compare.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from annotate.detectors import find_weights, load_detector
from annotate.detectors.yolo import import_ultralytics
from ncars_tools.boxes import iou
from ncars_tools.hardware import limit_threads
from ncars_tools.parallel import core_count, ordered_map
from ncars_tools.simulation import street_picture

FRAMES = 48


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="?", type=Path)
    path = parser.parse_args().weights
    import_ultralytics()
    from ultralytics import YOLO

    frames = [street_picture(seed) for seed in range(FRAMES)]
    with TemporaryDirectory() as folder:
        if not path:
            path = Path(folder) / "untrained.pt"
            YOLO("yolo11s.yaml").save(path)
        model, detector = YOLO(path), load_detector(find_weights(path))

    def plain():
        torch.set_num_threads(core_count())
        colour = (np.dstack([frame] * 3) for frame in frames)
        return [model.predict(frame, agnostic_nms=True, verbose=False)[0].boxes.xyxy.cpu().numpy() for frame in colour]

    def detect(first):
        with limit_threads(1):
            return detector(frames[first : first + 2], 0.25)

    def ours():
        return [found.xyxy for batch in ordered_map(detect, range(0, FRAMES, 2)) for found in batch]

    spent, boxes = {plain: np.inf, ours: np.inf}, {}
    for method in (plain, ours) * 3:
        start = time.perf_counter()
        boxes[method] = method()
        spent[method] = min(spent[method], (time.perf_counter() - start) / FRAMES)
    print(f"plain {spent[plain] * 1e3:.1f} ms, ours {spent[ours] * 1e3:.1f} ms a frame")
    print(f"ours is {spent[plain] / spent[ours]:.1f} times as fast")
    overlaps = np.concatenate(
        [iou(a, b).max(axis=1, initial=0) for a, b in zip(boxes[plain], boxes[ours], strict=True)]
    )
    if len(overlaps):
        print(f"{len(overlaps)} plain boxes, {sum(map(len, boxes[ours]))} ours")
        print(f"{np.mean(overlaps > 0.95):.1%} agree to IoU 0.95")


if __name__ == "__main__":
    main()
