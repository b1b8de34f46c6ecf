"""Methods by name: the baselines, whose libraries load only when they are asked for, and a user's `module:Class`."""

import inspect
import sys
from collections.abc import Callable
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

from ncars_tools.errors import SettingsError

METHODS = {
    "hats": ("features.hats.method", "HatsSvm"),
    "hats-tuned": ("features.hats.method", "TunedHatsSvm"),
    "dts-snn": ("features.dts.method", "DtsSnn"),
    "cnn": ("features.cnn.method", "Cnn"),
    "resnet18": ("features.cnn.resnet", "ResNet18"),
    "hots": ("features.comparisons.hots", "Hots"),
    "hfirst": ("features.comparisons.hfirst", "HFirst"),
    "gabor-snn": ("features.comparisons.hfirst", "GaborSnn"),
}


def method_class(name: str) -> Callable[..., Any]:
    """The class of a baseline, or what `module:Class` or `path/to/file.py:Class` names. That module is imported."""
    if name in METHODS:
        return getattr(import_module(METHODS[name][0]), METHODS[name][1])
    where, colon, class_name = name.rpartition(":")
    if not (colon and where and class_name):
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name.lower(), METHODS, 1))
        raise SettingsError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or MODULE:CLASS.{guess}")
    found = getattr(_import(where), class_name, None)
    if not callable(found):
        raise SettingsError(f"{where} has no class {class_name}. Check the name after the colon.")
    return found


def method_name(method: Any) -> str:
    """A baseline's name, or `module:Class` for any other classifier."""
    place = (type(method).__module__, type(method).__name__)
    return next((name for name, registered in METHODS.items() if registered == place), ":".join(place))


def parameter_names(name: str) -> list[str]:
    """What `make_method` takes for a method. A scikit-learn pipeline's include those of its steps."""
    make = method_class(name)
    named = _named_parameters(make)
    if name in METHODS or any(parameter.default is parameter.empty for parameter in named.values()):
        return list(named)
    method = make()
    return list(named | (method.get_params() if hasattr(method, "get_params") else {}))


def make_method(name: str, dataset: Any = None, **parameters: Any) -> Any:
    """An untrained classifier.

    Args:
        name: A baseline's, or `module:Class` for any class with `fit` and `predict`, or a function that makes one.
        dataset: A `Dataset`, whose canvas, window and classes a baseline's defaults then follow.
        parameters: Values for the method's parameters, which win over those.
    """
    make, known = method_class(name), parameter_names(name)
    if unknown := sorted(parameters.keys() - set(known)):
        raise SettingsError(f"{name} has no parameter {', '.join(unknown)}. It has {', '.join(known) or 'none'}.")
    if dataset is not None and hasattr(make, "for_dataset"):
        parameters = make.for_dataset(dataset) | parameters
    named = _named_parameters(make)
    if needed := [key for key, each in named.items() if each.default is each.empty and key not in parameters]:
        raise SettingsError(f"{name} needs a value for {', '.join(needed)}. Give it as --set {needed[0]}=VALUE.")
    method = make(**{key: value for key, value in parameters.items() if key in named})
    if not (hasattr(method, "fit") and hasattr(method, "predict")):
        raise SettingsError(f"{name} is no classifier. Give it fit(samples, labels) and predict(samples).")
    if of_steps := {key: value for key, value in parameters.items() if key not in named}:
        method.set_params(**of_steps)
    return method


def _named_parameters(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(make).parameters.items()
    return {key: each for key, each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def _import(where: str) -> Any:
    """A module is looked for in the working folder too, as `python -m` would. A file is imported from its folder."""
    path, is_file = Path(where).expanduser(), where.endswith(".py")
    folder, module = (path.parent, path.stem) if is_file else (Path(), where)
    missing = SettingsError(f"There is no module {where}. Run ncars in its folder, or give PATH/FILE.py:CLASS.")
    if not all(module.split(".")) or (is_file and not path.is_file()):
        raise missing
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))  # last, so that no file there takes the place of a library
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        if f"{module}.".startswith(f"{error.name}."):
            raise missing from None
        raise SettingsError(f"{where} needs {error.name}. Install it where ncars-tools is installed.") from None
    source, own = getattr(imported, "__file__", None), folder / f"{module}.py"
    if own.is_file() and not (source and own.samefile(source)):
        raise SettingsError(f"{own} has the name of another module, which Python finds first. Rename the file.")
    return imported
