"""Convolutions for the processor, with normalisation, activation and shortcut done in the same pass over memory."""

from typing import Any

import torch
from torch import Tensor, nn


class FusedConv(nn.Module):
    """`activation(norm(conv(x)) + shortcut)` as one oneDNN call. `activation` is "none", "relu" or "swish"."""

    def __init__(self, conv: nn.Conv2d, norm: nn.Module | None, activation: str, dtype: torch.dtype) -> None:
        super().__init__()
        weight = conv.weight.detach().float()
        bias = torch.zeros(len(weight)) if conv.bias is None else conv.bias.detach().float()
        if norm is not None:
            # At inference any batch norm is a scale and a shift, which two probes reveal.
            shift, top = norm(torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(2, len(weight), 1, 1)).detach()
            weight, bias = weight * (top - shift)[:, None], (bias.view_as(shift) * (top - shift) + shift).flatten()
        self.kernel, self.offset, self.activation = weight.to(dtype), bias.to(dtype), activation
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = x.to(self.kernel.dtype).contiguous(memory_format=torch.channels_last)
        if x.shape not in self.packed:
            self.packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(self.kernel, *self.geometry, x.shape)
        convolution = (x, self.packed[x.shape], self.offset, *self.geometry)
        if shortcut is None:
            return torch.ops.mkldnn._convolution_pointwise(*convolution, self.activation, [], "")
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            shortcut, *convolution, "add", 1, self.activation, [], ""
        )


class FusedBottleneck(nn.Module):
    """Stands in for a ResNet bottleneck block. It writes over its input where that is the shortcut."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.narrow = FusedConv(block.conv1, block.bn1, "relu", dtype)
        self.spatial = FusedConv(block.conv2, block.bn2, "relu", dtype)
        self.widen = FusedConv(block.conv3, block.bn3, "relu", dtype)
        self.shortcut = FusedConv(down[0], down[1], "none", dtype) if (down := block.downsample) else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.widen(self.spatial(self.narrow(x)), self.shortcut(x))


def fuse_resnet(network: Any, dtype: torch.dtype) -> None:
    """Fuse a timm ResNet of plain bottlenecks in place. Any other network is left as it is."""
    from timm.models.resnet import Bottleneck

    stages = [stage for name, stage in network.named_children() if name.startswith("layer")]
    blocks = [block for stage in stages for block in stage.children()]
    if blocks and isinstance(network.conv1, nn.Conv2d) and all(isinstance(b, Bottleneck) and not b.se for b in blocks):
        network.conv1 = FusedConv(network.conv1, network.bn1, "relu", dtype)
        network.bn1 = network.act1 = nn.Identity()
        for stage in stages:
            for place, block in enumerate(stage):
                stage[place] = FusedBottleneck(block, dtype)
