"""Off-the-shelf object detectors behind one interface."""

from annotate.detectors.interface import Detector, Found, Tuning
from annotate.detectors.loading import load_detector
from annotate.detectors.weights import Weights, find_weights

__all__ = ["Detector", "Found", "Tuning", "Weights", "find_weights", "load_detector"]
