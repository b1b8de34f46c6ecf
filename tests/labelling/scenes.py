"""A scene whose truth is known: a bright block crosses above a dark disc, then everything stands still."""

import sys

import cv2
import numpy as np

from annotate.project import Project

STOP_US, END_US = 4_500_000, 6_500_000
NCARS = [sys.executable, "-c", "from ncars_tools.cli import main; main()"]


def block_box(t_us):
    left = 10 + min(t_us, STOP_US) // 25_000
    return left, 30, left + 80, 90


def block_frames(rng):
    ground, paint = rng.normal(110, 12, (240, 304)).astype(np.uint8), rng.integers(215, 256, (60, 80), np.uint8)
    for t_us in range(0, END_US, 25_000):
        x0, y0, x1, y1 = block_box(t_us)
        image = np.roll(ground, -x0 // 2, axis=1)
        cv2.circle(image, (290 - x0, 180), 25, 10, -1)
        image[y0:y1, x0:x1] = paint
        yield t_us, image


def contents(folder):
    """All that labelling decides."""
    project = Project(folder)
    return [
        (each.name, each.details["dropped_by_class"], project.scene(each.name).to_bytes())
        for each in project.recordings()
    ], project.samples()
