"""The `cnn` baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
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

# The largest random change to each entry of a picture's affine map: stretch, shear and shift.
_WARP = 0.1 * np.array([[1, 0.6, 1], [0.6, 1, 1]])
_WEIGHT_DECAY = 0.05


@dataclass(eq=False, repr=False, kw_only=True)
class Cnn(NetworkMethod):
    """A small convolutional network. `NetworkMethod` describes the parameters of training.

    Args:
        stretch: Samples are crops: each is stretched to fill the picture, and may be larger than the canvas.
            Otherwise the picture shows the canvas.
        use_size: The network is told each sample's width and height, which in N-CARS say much about its class.
        device: Where PyTorch runs, such as "cpu" or "cuda:1"; by default a GPU when there is one.
    """

    augmentation = Augmentation(shorten=0.6, drop=0.6, noise=0.2, erase=0.4)

    stretch: bool = True
    use_size: bool = True
    device: str | None = None

    @classmethod
    def for_dataset(cls, dataset: Any) -> dict[str, Any]:
        return {**super().for_dataset(dataset), "stretch": dataset.preset in ("ncars", "ncaltech101", None)}

    def _build(self, classes: int) -> ConvNetwork:
        parameters.flag("stretch", self.stretch)
        parameters.flag("use_size", self.use_size)
        return ConvNetwork(classes).to(best_device(self.device))

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        weights = list(self.network_.parameters())
        return [
            Muon([weight for weight in weights if weight.ndim == 4], 0.02, _WEIGHT_DECAY),
            torch.optim.AdamW([weight for weight in weights if weight.ndim < 4], 3e-3, weight_decay=_WEIGHT_DECAY),
        ]

    def _arrange(self, batch: Batch) -> list[Events]:
        if not self.stretch:
            require_fit(batch, self.canvas_wh)
        samples = unpack(batch)
        if self.canvas_wh[1] == 1:  # one line of channels is drawn against time, like a spectrogram
            for sample in filter(len, samples):
                sample["y"] = sample["t"] / (sample["t"][-1] + 1) * HEIGHT
        return samples

    def _forward(self, samples: list[Events], rng: np.random.Generator | None) -> Tensor:
        frame_wh = (1, 1) if self.stretch else parameters.canvas(self.canvas_wh)
        warps = np.tile(np.eye(2, 3), (len(samples), 1, 1))
        if rng:
            warps += _WARP * rng.uniform(-1, 1, warps.shape)
        pictures = np.zeros((len(samples), HEIGHT, WIDTH, CHANNELS), np.float32)
        sizes = np.array([draw_picture(sample, frame_wh, warps[i], pictures[i]) for i, sample in enumerate(samples)])
        sizes = sizes * warps.diagonal(axis1=1, axis2=2) if self.use_size else np.full(sizes.shape, WIDTH)
        device = next(self.network_.parameters()).device
        return self.network_(torch.from_numpy(pictures).to(device), torch.tensor(sizes).float().to(device)).cpu()
