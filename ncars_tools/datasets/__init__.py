"""Labelled collections of event samples: one class that reads every layout, and a writer for each of ours."""

from ncars_tools.datasets.dataset import Dataset

__all__ = ["Dataset"]
