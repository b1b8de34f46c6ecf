"""Feature extractors, the baseline classifiers built on them, their evaluation, and dataset checks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from features.dts import DTS
    from features.hats import HATS
    from features.registry import make_method
    from features.saved import load_model, save_model

__all__ = ["DTS", "HATS", "load_model", "make_method", "save_model"]

_MODULE_OF = {"DTS": "dts", "HATS": "hats", "load_model": "saved", "make_method": "registry", "save_model": "saved"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command's help does not wait for scikit-learn and numba.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
