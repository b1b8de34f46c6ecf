"""Exports for a detector: whole frames, with every object box in them."""

from annotate.export.detection.frames import Frame, select_frames
from annotate.export.detection.writing import write_detection

FORMATS = ("boxes", "yolo", "coco")

__all__ = ["FORMATS", "Frame", "select_frames", "write_detection"]
