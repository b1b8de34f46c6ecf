"""Writing a project's samples as a dataset."""

from annotate.export.run import FORMATS, ExportSummary, export

__all__ = ["FORMATS", "ExportSummary", "export"]
