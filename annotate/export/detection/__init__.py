"""Exports for a detector: the boxes of the reviewed scene, with the events or the frames that they lie on."""

from annotate.export.detection.contents import Contents, select_contents
from annotate.export.detection.summary import DetectionSummary
from annotate.export.detection.writing import FORMATS, write_detection

__all__ = ["FORMATS", "Contents", "DetectionSummary", "select_contents", "write_detection"]
