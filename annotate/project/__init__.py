"""The project: a folder that holds all that review and export need. All SQL is in this package."""

from annotate.project.records import ImportedDataset, Recording, Run, Sample, sample_id
from annotate.project.store import Project

__all__ = ["ImportedDataset", "Project", "Recording", "Run", "Sample", "sample_id"]
