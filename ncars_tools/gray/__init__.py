"""Gray frames: from an ATIS's exposures, a DAVIS's frames, a second camera, or the events alone."""

from ncars_tools.gray.frames import GrayFrame, gray_frames
from ncars_tools.gray.sources import FrameSource, frame_source

__all__ = ["FrameSource", "GrayFrame", "frame_source", "gray_frames"]
