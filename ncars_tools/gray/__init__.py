"""Gray frames, from an ATIS sensor's exposures or from the pictures that come with a recording."""

from ncars_tools.gray.frames import GrayFrame, gray_frames

__all__ = ["GrayFrame", "gray_frames"]
