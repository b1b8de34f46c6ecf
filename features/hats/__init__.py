"""Histograms of averaged time surfaces (Sironi et al. 2018)."""

from features.hats.stream import HatsStream
from features.hats.transformer import HATS

__all__ = ["HATS", "HatsStream"]
