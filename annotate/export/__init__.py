"""Writing a project's samples as a dataset."""

import sys
from types import ModuleType

from annotate.export.run import FORMATS, ExportSummary, export
from annotate.export.verdicts import import_verdicts

__all__ = ["FORMATS", "ExportSummary", "export", "import_verdicts"]


class _CallablePackage(ModuleType):
    """`from annotate import export` can only give this package, so calling the package calls the function."""

    __call__ = staticmethod(export)


sys.modules[__name__].__class__ = _CallablePackage
