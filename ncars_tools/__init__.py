"""Events, recordings and datasets: the ground that `annotate` and `features` stand on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ncars_tools.datasets import Dataset
    from ncars_tools.errors import NcarsError
    from ncars_tools.gray.camera.rig import read_rig
    from ncars_tools.gray.camera.source import align
    from ncars_tools.protocol import Protocol
    from ncars_tools.streams.opening import open_events, read_events

__all__ = ["Dataset", "NcarsError", "Protocol", "align", "open_events", "read_events", "read_rig"]

_MODULE_OF = {
    "Dataset": "datasets",
    "NcarsError": "errors",
    "Protocol": "protocol",
    "align": "gray.camera.source",
    "open_events": "streams.opening",
    "read_events": "streams.opening",
    "read_rig": "gray.camera.rig",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `ncars --help` does not wait for NumPy and numba.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
