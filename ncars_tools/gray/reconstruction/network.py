"""The network that turns traces into log intensity: a small U-Net with no memory of its own."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import FormatError
from ncars_tools.gray.reconstruction.traces import CHANNELS, UNIT

WEIGHTS = Path(__file__).with_name("weights.safetensors")
FORMAT = "1"  # of the weights' file; it changes with the layers or with the traces

_WIDTHS = (24, 32, 64, 96)  # at a half, a quarter, an eighth and a sixteenth of the picture's size


class Network(nn.Module):
    """Takes traces as (pictures, rows, columns, channels), and gives (pictures, rows, columns).

    Nearly all of its work is done at a quarter of the picture's size or less, which is what makes it quick.
    """

    def __init__(self) -> None:
        super().__init__()
        self.halve = nn.ModuleList(nn.Conv2d(*pair, 2, stride=2) for pair in pairwise((CHANNELS, *_WIDTHS)))
        self.encode = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in _WIDTHS[1:])
        self.middle = nn.ModuleList(nn.Conv2d(_WIDTHS[-1], _WIDTHS[-1], 3, padding=1) for _ in range(3))
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(_WIDTHS[::-1]))
        self.decode = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in _WIDTHS[2:0:-1])
        self.refine = nn.Conv2d(_WIDTHS[0], 16, 3, padding=1)
        self.draw = nn.Conv2d(16, 4, 3, padding=1)
        self.to(memory_format=torch.channels_last)

    def forward(self, traces: Tensor) -> Tensor:
        x = self.halve[0](traces.permute(0, 3, 1, 2).float()).mul_(1 / UNIT).relu_()
        skipped = []
        for halve, encode in zip(self.halve[1:], self.encode, strict=True):
            skipped.append(x)
            x = halve(x)
            x = x + encode(x.relu())
        for middle in self.middle:
            x = x + middle(x.relu())
        for level, narrow in enumerate(self.narrow):
            x = functional.interpolate(narrow(x), scale_factor=2).add_(skipped.pop())
            if level < len(self.decode):
                x = x + self.decode[level](x.relu())
        return functional.pixel_shuffle(self.draw(self.refine(x.relu_()).relu_()), 2)[:, 0]


def save_network(network: Network, path: Path, recipe: dict[str, str]) -> None:
    """Write the weights at half precision, with their format and the `recipe` that trained them."""
    weights = {name: tensor.half().contiguous() for name, tensor in network.state_dict().items()}
    with atomic_file(path) as partial:
        save_file(weights, partial, {"format": FORMAT, **recipe})


@cache
def load_network(path: Path = WEIGHTS) -> Network:
    """The trained network, which threads may share."""
    with safe_open(path, "pt") as file:
        if (found := (file.metadata() or {}).get("format")) != FORMAT:
            raise FormatError(f"{path} holds weights of format {found}, not {FORMAT}. Install ncars-tools again.")
        network = Network()
        network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return network.requires_grad_(False)
