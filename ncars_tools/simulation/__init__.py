"""Simulated recordings, from ordinary video or from drawn streets whose boxes are known."""

from ncars_tools.simulation.atis import Atis
from ncars_tools.simulation.drive import simulate_street, street_picture
from ncars_tools.simulation.pixel import Pixel
from ncars_tools.simulation.video import simulate_video

__all__ = ["Atis", "Pixel", "simulate_street", "simulate_video", "street_picture"]
