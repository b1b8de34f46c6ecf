"""The `cnn` baseline, and what it shares with `resnet18`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from features.cnn.network import ConvNetwork
from features.cnn.pictures import CHANNELS, HEIGHT, WIDTH, draw_picture
from features.learning import parameters
from features.learning.augmentation import Augmentation
from features.learning.batches import Batch, require_fit, unpack
from features.learning.network_method import NetworkMethod
from ncars_tools.events import Events
from ncars_tools.hardware import best_device
from ncars_tools.muon import Muon

# How much each entry of a picture's affine map changes, for a `warp` of 1: stretch, shear and shift.
_WARP = np.array([[1, 0.6, 1], [0.6, 1, 1]])
_WEIGHT_DECAY = 0.05


@dataclass(eq=False, repr=False, kw_only=True)
class PictureMethod(NetworkMethod):
    """A network that sees each sample as a picture. `NetworkMethod` describes the parameters of training.

    Args:
        stretch: Samples are crops: each is stretched to fill the picture, and may be larger than the canvas.
            Otherwise the picture shows the canvas.
        device: Where PyTorch runs, such as "cpu", "cuda:1" or "mps"; by default an NVIDIA GPU when there is one.
    """

    picture_wh: ClassVar[tuple[int, int]]
    warp: ClassVar[float]

    stretch: bool = True
    device: str | None = None

    @classmethod
    def for_dataset(cls, dataset: Any) -> dict[str, Any]:
        return {**super().for_dataset(dataset), "stretch": dataset.preset in ("ncars", "ncaltech101", None)}

    def _arrange(self, batch: Batch) -> list[Events]:
        if not parameters.flag("stretch", self.stretch):
            require_fit(batch, self.canvas_wh)
        samples = unpack(batch)
        if self.canvas_wh[1] == 1:  # one line of channels is drawn against time, like a spectrogram
            for sample in filter(len, samples):
                sample["y"] = sample["t"] / (sample["t"][-1] + 1) * self.picture_wh[1]
        return samples

    def _draw(self, samples: list[Events], rng: np.random.Generator | None) -> tuple[Tensor, NDArray[np.float64]]:
        """The pictures on the network's device, warped at random in training, and the size that each shows."""
        frame_wh = (1, 1) if self.stretch else parameters.canvas(self.canvas_wh)
        warps = np.tile(np.eye(2, 3), (len(samples), 1, 1))
        if rng:
            warps += self.warp * _WARP * rng.uniform(-1, 1, warps.shape)
        pictures = np.zeros((len(samples), *self.picture_wh[::-1], CHANNELS), np.float32)
        sizes = np.array([draw_picture(sample, frame_wh, warps[i], pictures[i]) for i, sample in enumerate(samples)])
        device = next(self.network_.parameters()).device
        return torch.from_numpy(pictures).to(device), sizes * warps.diagonal(axis1=1, axis2=2)


@dataclass(eq=False, repr=False, kw_only=True)
class Cnn(PictureMethod):
    """A small convolutional network, trained from scratch.

    Args:
        use_size: The network is told each sample's width and height, which in N-CARS say much about its class.
    """

    augmentation = Augmentation(shorten=0.6, drop=0.6, noise=0.2, erase=0.4)
    picture_wh = (WIDTH, HEIGHT)
    warp = 0.1

    use_size: bool = True

    def _build(self, classes: int) -> ConvNetwork:
        parameters.flag("use_size", self.use_size)
        return ConvNetwork(classes).to(best_device(self.device))

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        weights = list(self.network_.parameters())
        return [
            Muon([weight for weight in weights if weight.ndim == 4], 0.02, _WEIGHT_DECAY),
            torch.optim.AdamW([weight for weight in weights if weight.ndim < 4], 3e-3, weight_decay=_WEIGHT_DECAY),
        ]

    def _forward(self, samples: list[Events], rng: np.random.Generator | None) -> Tensor:
        pictures, sizes = self._draw(samples, rng)
        sizes = sizes if self.use_size else np.full(sizes.shape, WIDTH)
        return self.network_(pictures, torch.tensor(sizes).float().to(pictures.device)).cpu()
