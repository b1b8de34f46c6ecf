"""DETR's backbone, a ResNet of bottleneck blocks, in floating point or in 8-bit integers.

The backbone is five sixths of DETR's work, and integers halve it. The transformer's widest layers use them too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

_NORM_EPSILON = 1e-5
_WEIGHT_LEVELS = 64  # with more, a sum of two products overflows 16 bits on processors without VNNI
_LAST_HEADROOM = 0.6  # deep layers answer more strongly to real things than to the calibration picture

Features = TypeVar("Features")


@dataclass(eq=False)
class Convolution:
    """`relu(convolution(x) + shortcut)`, with the batch norm folded into the weights."""

    weight: Tensor
    bias: Tensor
    stride: int
    relu: bool = True

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = functional.conv2d(x, self.weight, self.bias, self.stride, self.weight.shape[-1] // 2)
        y = y if shortcut is None else y.add_(shortcut)
        return y.relu_() if self.relu else y


class Bottleneck(NamedTuple):
    narrow: Convolution
    spatial: Convolution
    widen: Convolution
    shortcut: Convolution | None


class Quantised(NamedTuple):
    """Bytes that stand for the numbers `(levels - zero) * step`."""

    levels: Tensor
    step: float
    zero: int = 0


@dataclass
class IntegerConvolution:
    """A convolution of bytes with 7-bit weights, each output channel's in its own `weight_steps`."""

    weight: Tensor
    weight_steps: Tensor
    bias: Tensor
    stride: int
    relu: bool
    peak: float  # the largest output that its bytes can hold
    packed: dict[torch.Size, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, exact: Convolution, peak: float) -> "IntegerConvolution":
        return cls(*_in_levels(exact.weight), exact.bias, exact.stride, exact.relu, peak)

    def __call__(self, x: Quantised, shortcut: Quantised | None = None) -> Quantised:
        """The result is written over `shortcut`."""
        onednn, shape = torch.ops.onednn, x.levels.shape
        geometry = ([self.stride] * 2, [self.weight.shape[-1] // 2] * 2, [1, 1], 1)
        if shape not in self.packed:
            self.packed[shape] = onednn.qconv_prepack(self.weight, self.weight_steps, *x[1:], *geometry, list(shape))
        operands = (*x, self.packed[shape], self.weight_steps, torch.zeros(len(self.weight), dtype=torch.long))
        scale, activation = ((self.peak / 255, 0), "relu") if self.relu else ((self.peak / 127, 128), "none")
        output = (self.bias, *geometry, *scale, None)
        if shortcut is None:
            return Quantised(onednn.qconv2d_pointwise(*operands, *output, activation, [], ""), *scale)
        adding = (shortcut.step, shortcut.zero, "sum", 1.0, activation)
        return Quantised(onednn.qconv2d_pointwise.binary(*operands, shortcut.levels, *output, *adding, [], ""), *scale)


class IntegerLinear:
    """A linear layer on bytes, between floats. Each row of its input is scaled by itself to use all of their range."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        levels, self.steps = _in_levels(weight)
        self.packed, self.bias = torch.ops.onednn.qlinear_prepack(levels, None), bias

    def __call__(self, x: Tensor, signed: bool) -> Tensor:
        steps = (x.abs() if signed else x).amax(-1, keepdim=True).clamp_(min=1e-9) / (127 if signed else 255)
        zero = 128 * signed
        levels = torch.addcdiv(torch.tensor(zero + 0.5), x, steps).to(torch.uint8)
        operands = (levels, 1.0, zero, self.packed, self.steps, torch.zeros(len(self.steps), dtype=torch.long))
        y = torch.ops.onednn.qlinear_pointwise(*operands, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(self.bias, y, steps, out=y)


def _in_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Weights as 7-bit integers, and what one level of each output channel is worth."""
    steps = weight.flatten(1).abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
    return (weight.flatten(1) / steps[:, None]).round_().to(torch.int8).view(weight.shape), steps


class ResNet:
    """The network whose tensors are `weights`, under torchvision's names."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        def folded(conv: str, norm: str, stride: int = 1, relu: bool = True) -> Convolution:
            scale = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + _NORM_EPSILON).sqrt()
            bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
            return Convolution(weights[f"{conv}.weight"] * scale[:, None, None, None], bias, stride, relu)

        self.stem, self.blocks = folded("conv1", "bn1", 2), []
        for stage in range(1, 5):
            names = takewhile(lambda name: f"{name}.conv1.weight" in weights, (f"layer{stage}.{n}" for n in count()))
            for place, name in enumerate(names):
                stride = 2 if stage > 1 and not place else 1
                path = (folded(f"{name}.conv{n}", f"{name}.bn{n}", stride if n == 2 else 1) for n in (1, 2, 3))
                shortcut = None if place else folded(f"{name}.downsample.0", f"{name}.downsample.1", stride, False)
                self.blocks.append(Bottleneck(next(path), next(path), next(path), shortcut))

    def __call__(self, pictures: Tensor) -> Tensor:
        return self.run_blocks(self.run_stem(pictures), lambda convolution: convolution)

    def run_stem(self, pictures: Tensor) -> Tensor:
        return functional.max_pool2d(self.stem(pictures.contiguous(memory_format=torch.channels_last)), 3, 2, 1)

    def run_blocks(self, x: Features, form: Callable[[Convolution], Callable[..., Any]]) -> Features:
        """Pass `x` through the blocks, with each convolution in the given `form`."""
        for narrow, spatial, widen, shortcut in self.blocks:
            x = form(widen)(form(spatial)(form(narrow)(x)), form(shortcut)(x) if shortcut else x)
        return x


class IntegerResNet:
    """The same network on bytes. Each layer's range is what `examples`, a batch of pictures, reach in it."""

    def __init__(self, exact: ResNet, examples: Tensor) -> None:
        self.exact, self.convolutions = exact, dict[Convolution, IntegerConvolution]()

        def measured(convolution: Convolution) -> Callable[..., Tensor]:
            def run(*inputs: Tensor) -> Tensor:
                y = convolution(*inputs)
                headroom = 1 + _LAST_HEADROOM * (len(self.convolutions) / (3 * len(exact.blocks))) ** 2
                peak = max(float(y.abs().max()), 1e-6) * headroom
                self.convolutions[convolution] = IntegerConvolution.of(convolution, peak)
                return y

            return run

        first = exact.run_stem(examples)
        self.step = float(first.max()) / 255
        exact.run_blocks(first, measured)

    def __call__(self, pictures: Tensor) -> Tensor:
        levels = self.exact.run_stem(pictures).div_(self.step).round_().clamp_(max=255).to(torch.uint8)
        y = self.exact.run_blocks(Quantised(levels, self.step), self.convolutions.__getitem__)
        return y.levels.float() * y.step


def calibration_picture() -> NDArray[np.uint8]:
    """Overlapping shapes of every size and shade. They have a photograph's edges, and stronger ones."""
    random, picture = np.random.default_rng(0), np.full((256, 320, 3), 128, np.uint8)
    for size in np.sort(2 / random.uniform(0.015, 1, 500))[::-1]:
        colour = np.clip(random.uniform(0, 255) + random.normal(0, 20, 3), 0, 255).tolist()
        x, y = random.integers(0, (320, 256)).tolist()
        across, down = (size * random.uniform(0.3, 1.5, 2)).astype(int).tolist()
        if random.random() < 0.5:
            cv2.ellipse(picture, (x, y), (across, down), random.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)
        else:
            cv2.rectangle(picture, (x - across, y - down), (x + across, y + down), colour, -1)
    return picture
