"""The published datasets that are folders of event files, and how each is recognised."""

import re
from dataclasses import dataclass

from ncars_tools.datasets.catalog import Description
from ncars_tools.protocol import Protocol


@dataclass(frozen=True)
class Preset:
    """`pattern` matches every sample's path. Its group `label`, if it has one, stands in for the class folder.

    `test_share` serves where the files come without a split. `independent` samples are unrelated to their
    neighbours, and so each is a group of its own. `transposed` files show their pictures with x and y swapped.
    """

    name: str | None
    canvas_wh: tuple[int, int] | None = None
    pattern: str = ""
    test_share: float = 0.2
    independent: bool = False
    protocol: Protocol | None = None
    transposed: bool = False

    def description(self, classes: tuple[str, ...]) -> Description:
        return Description(classes, self.name, self.canvas_wh, self.protocol)


ANY_CLASSES = Preset(None)
NCARS = Preset("ncars", (120, 100), r"(^|/)(cars|background)/obj_\d+_td\.dat$", 0.36, protocol=Protocol())
MNIST_DVS = Preset("mnist-dvs", (128, 128), r"mnist_(?P<label>\d)_scale(?P<scale>\d+)_\d+\.aedat$", 0.1, True)

_PRESETS = (
    NCARS,
    Preset("nmnist", (34, 34), r"(^|/)\d/\d{5}\.bin$", 1 / 7, True),
    Preset("ncaltech101", (240, 180), r"/image_\d{4}\.bin$", 1 / 3, True),
    MNIST_DVS,
    Preset("cifar10-dvs", (128, 128), r"cifar10_(?P<label>[a-z]+)_\d+\.aedat4?$", 0.1, True, transposed=True),
)


def recognise(names: list[str]) -> tuple[Preset, list[dict[str, str]]]:
    """The preset that all these paths fit, and the named groups of its pattern in each."""
    for preset in _PRESETS:
        search = re.compile(preset.pattern, re.IGNORECASE).search
        if search(names[0]) and all(matches := list(map(search, names))):
            return preset, [match.groupdict() for match in matches if match]
    return ANY_CLASSES, [{} for _ in names]
