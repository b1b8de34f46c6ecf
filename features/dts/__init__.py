"""Dynamic time surfaces and their spiking classifier (Yoo and Jeong 2022)."""

from features.dts.transformer import DTS

__all__ = ["DTS"]
