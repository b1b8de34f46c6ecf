"""Trains a tiny YOLO on drawn scenes through the real library: bright blocks are cars, and dark discs are people.

python -m tests.detectors.tiny_yolo FOLDER        writes FOLDER/tiny.pt
"""

import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 304, 240
NETWORK = """
nc: 2
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C2f, [32, True]]
head:
  - [[3], 1, Detect, [nc]]
"""


def draw(cars, people=(), seed=0):
    rng = np.random.default_rng(seed)
    image = rng.normal(rng.uniform(100, 160), rng.uniform(5, 15), (HEIGHT, WIDTH)).astype(np.uint8)
    for x0, y0, x1, y1 in people:
        cv2.circle(image, ((x0 + x1) // 2, (y0 + y1) // 2), (x1 - x0) // 2, 10, -1)
    for x0, y0, x1, y1 in cars:
        image[y0:y1, x0:x1] = 235
    return image


def random_scene(seed):
    """A picture, its car and its person, one in each half."""
    rng = np.random.default_rng(seed)
    (width, height), side = rng.integers((45, 35), (110, 80)), rng.integers(40, 60)
    car_half, person_half = rng.permutation([0, WIDTH // 2])
    x, y = car_half + rng.integers(WIDTH // 2 - width), rng.integers(HEIGHT - height)
    left, top = person_half + rng.integers(WIDTH // 2 - side), rng.integers(HEIGHT - side)
    car, person = tuple(map(int, (x, y, x + width, y + height))), tuple(map(int, (left, top, left + side, top + side)))
    return draw([car], [person], seed), car, person


def train(folder):
    import matplotlib

    # With a font already in its folder, the library downloads nothing.
    (folder / "Ultralytics").mkdir(parents=True)
    shutil.copy(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", folder / "Ultralytics/Arial.ttf")
    os.environ.update(YOLO_CONFIG_DIR=str(folder), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics import YOLO

    for split, seeds in {"train": range(192), "val": range(192, 196)}.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for seed in seeds:
            image, *boxes = random_scene(seed)
            cv2.imwrite(str(folder / f"images/{split}/{seed}.png"), image)
            corners = np.reshape(boxes, (2, 2, 2)) / (WIDTH, HEIGHT)
            rows = np.c_[[0, 1], corners.mean(axis=1), corners[:, 1] - corners[:, 0]]
            np.savetxt(folder / f"labels/{split}/{seed}.txt", rows, "%g")
    (folder / "tiny.yaml").write_text(NETWORK)
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images/train\nval: images/val\nnames: [car, person]\n")
    plain = dict.fromkeys(("mosaic", "hsv_h", "hsv_s", "hsv_v", "scale", "translate", "warmup_epochs", "workers"), 0)
    schedule = {"epochs": 24, "batch": 8, "nbs": 8, "optimizer": "AdamW", "lr0": 0.01, "imgsz": 128, "cache": "ram"}
    quiet = {"val": False, "plots": False, "amp": False, "device": "cpu", "project": folder, "name": "run"}
    YOLO(folder / "tiny.yaml", task="detect").train(data=folder / "data.yaml", **plain, **schedule, **quiet)
    shutil.copy(folder / "run/weights/last.pt", folder / "tiny.pt")


if __name__ == "__main__":
    train(Path(sys.argv[1]).resolve())
