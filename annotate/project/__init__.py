"""The project: a folder that holds all that review and export need."""

from annotate.project.samples import ObjectBox, Recording, Sample, sample_id
from annotate.project.store import Project

__all__ = ["ObjectBox", "Project", "Recording", "Sample", "sample_id"]
