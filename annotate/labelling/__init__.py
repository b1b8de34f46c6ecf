"""The labelling run: recordings are stored, looked at by a detector, tracked and sampled."""

from annotate.labelling.ingest.drives import Drive
from annotate.labelling.run import label

__all__ = ["Drive", "label"]
