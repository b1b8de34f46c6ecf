"""Gray frames from events alone, drawn by a small network that was trained on simulated scenes."""

from ncars_tools.gray.reconstruction.source import Reconstruction, reconstruct

__all__ = ["Reconstruction", "reconstruct"]
