"""Frames from an ordinary camera beside the event camera."""
