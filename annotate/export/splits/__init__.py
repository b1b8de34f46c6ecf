"""Dividing a project into train and test, so that no event, group or object is in both.

Recordings that are parts or copies of one drive share a timeline (`timelines`). Tracks that show one thing are one
object (`identity`). A timeline's stretches get their splits once (`planning`), and keep them (`dividing`).
"""

from annotate.export.splits.dividing import Place, Split, make_split
from annotate.export.splits.stretches import Stretch

__all__ = ["Place", "Split", "Stretch", "make_split"]
