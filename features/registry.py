"""The baselines by name. A method's libraries load only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ncars_tools.errors import SettingsError

if TYPE_CHECKING:
    from features.method import Method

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


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise SettingsError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    module, class_name = METHODS[name]
    return getattr(import_module(module), class_name)


def method_name(method: "Method") -> str:
    place = (type(method).__module__, type(method).__name__)
    for name, registered in METHODS.items():
        if registered == place:
            return name
    raise SettingsError(f"{place[1]} is not a known method. Add it to features.registry.METHODS.")


def make_method(name: str, dataset: Any = None, **parameters: Any) -> "Method":
    """The untrained method `name`, with the preset for `dataset` and then `parameters` over its defaults."""
    cls = method_class(name)
    known = cls().get_params()
    if unknown := sorted(parameters.keys() - known.keys()):
        raise SettingsError(f"{name} has no parameter {', '.join(unknown)}. It has {', '.join(known)}.")
    return cls(**{**(cls.for_dataset(dataset) if dataset is not None else {}), **parameters})
