"""The convolutional network."""

import torch
from torch import Tensor, nn

from features.cnn.pictures import CHANNELS
from ncars_tools.hardware import fast_bfloat16

_TYPICAL_SIDE = 56
_NORM_MOMENTUM = 0.1


class ConvNetwork(nn.Module):
    """Seven convolutions, averaged over the picture. Scores come from those and from the size the picture had."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            _convolution(CHANNELS, 32, side=4, stride=2),
            _Residual(32),
            _convolution(32, 64, stride=2),
            _Residual(64),
            _convolution(64, 128, stride=2),
            _Residual(128),
            _convolution(128, 128, stride=2),
        )
        self.size = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 128))
        self.scores = nn.Linear(128, classes)

    def forward(self, pictures: Tensor, sizes_wh: Tensor) -> Tensor:
        """`pictures` is (samples, height, width, channels), the order in which convolutions run fastest."""
        with torch.autocast("cpu", torch.bfloat16, enabled=pictures.is_cpu and fast_bfloat16()):
            maps = self.convolutions(pictures.permute(0, 3, 1, 2))
        found = maps.float().mean(dim=(2, 3)) + self.size(3 * torch.log(sizes_wh / _TYPICAL_SIDE))
        return self.scores(found.relu())


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = _convolution(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.change(maps)


class _BatchNorm(nn.BatchNorm2d):
    """Its running statistics start from the first batch. The usual initial variance of 1 is thousands of times that
    of a sparse picture, and would outlast a short training."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and self.num_batches_tracked is not None:
            self.momentum = max(_NORM_MOMENTUM, 1 / (int(self.num_batches_tracked) + 1))
        return super().forward(maps)


def _convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding=1, bias=False)
    convolution.weight.data = convolution.weight.data.contiguous(memory_format=torch.channels_last)
    return nn.Sequential(convolution, _BatchNorm(outputs), nn.ReLU(inplace=True))
