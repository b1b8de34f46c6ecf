"""Cutting samples from a scene."""
