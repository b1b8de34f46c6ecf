"""From recordings to a reviewed dataset: detectors, proposals, the project, review and export.

`annotate.export` is both the package and, when called, its function `export`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from annotate.export import import_verdicts
    from annotate.importing import import_dataset
    from annotate.labelling import Drive, label
    from annotate.project import Project
    from annotate.project.decisions import outcomes
    from annotate.removing import remove
    from annotate.settings import Settings

__all__ = ["Drive", "Project", "Settings", "export", "import_dataset", "import_verdicts", "label", "outcomes", "remove"]

_MODULE_OF = {
    "Drive": "labelling",
    "Project": "project",
    "Settings": "settings",
    "import_dataset": "importing",
    "import_verdicts": "export",
    "label": "labelling",
    "outcomes": "project.decisions",
    "remove": "removing",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `ncars status` does not wait for OpenCV and numba.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
