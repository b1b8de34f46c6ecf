"""The `resnet18` baseline: a ResNet-18 that has learnt from ImageNet's photographs, fine-tuned on events."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from torch import Tensor, nn

from features.cnn.method import PictureMethod
from features.cnn.pictures import TIME_BINS
from features.learning import parameters
from features.learning.augmentation import Augmentation
from ncars_tools.errors import ModelError
from ncars_tools.events import Events
from ncars_tools.hardware import best_device, fast_bfloat16

log = logging.getLogger(__name__)

HUB_NAME, HUB_FILE = "timm/resnet18.a1_in1k", "model.safetensors"

# A small dataset gets more epochs, so that training sees about this many samples.
_SAMPLES_TO_SEE = 12_000
_EPOCH_RANGE = (12, 40)
_SCORES_LEARNING_RATE = 3e-3


class ResNet(nn.Module):
    """The first three of ResNet-18's four stages, averaged over the picture.

    The fourth has three quarters of the weights, and on a picture this small it sees a map of 2 x 2 and does harm.
    The first convolution stays as ImageNet left it, which saves a fifth of the time.
    """

    colours: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stages = timm.create_model("resnet18", features_only=True, out_indices=[3])
        self.stages.to(memory_format=torch.channels_last)
        self.stages.conv1.requires_grad_(False)
        self.stages.bn1.requires_grad_(False)
        self.scores = nn.Linear(self.stages.feature_info.channels()[-1], classes)
        nn.init.zeros_(self.scores.weight)  # random ones would send noise back through the pre-trained stages
        self.register_buffer("colours", _colours())

    def forward(self, pictures: Tensor) -> Tensor:
        """`pictures` is (samples, height, width, channels), as `draw_picture` fills them."""
        rgb = pictures @ self.colours
        spread, mean = torch.std_mean(rgb, dim=(1, 2, 3), keepdim=True)
        with torch.autocast("cpu", torch.bfloat16, enabled=pictures.is_cpu and fast_bfloat16()):
            (maps,) = self.stages(((rgb - mean) / (spread + 1e-3)).permute(0, 3, 1, 2))
        return self.scores(maps.float().mean(dim=(2, 3)))


@dataclass(eq=False, repr=False, kw_only=True)
class ResNet18(PictureMethod):
    """ResNet-18, fine-tuned from timm's ImageNet weights. `PictureMethod` describes the other parameters.

    Args:
        epochs: Passes over the training samples; by default 12, and up to 40 for a small dataset.
        learning_rate: Adam's peak rate for the pre-trained weights.
        pretrained: A safetensors file with the weights of timm's `resnet18`, for a machine with no network. By
            default they are downloaded once. A saved model needs neither.
    """

    augmentation = Augmentation(shorten=0.6, drop=0.6, noise=0.2, erase=0.4)
    picture_wh = (64, 64)
    warp = 0.15

    epochs: int | None = None
    batch_size: int = 32
    validation_share: float = 0.0
    learning_rate: float = 5e-3
    pretrained: str | Path | None = None

    def _build(self, classes: int) -> ResNet:
        return ResNet(classes).to(best_device(self.device))

    def _starting_network(self) -> nn.Module:
        network, path = super()._starting_network(), Path(self.pretrained or _download()).expanduser()
        stages = network.get_submodule("stages")
        try:
            weights = safetensors.torch.load_file(path)
            stages.load_state_dict({name: weights[name] for name in stages.state_dict()})
        except (SafetensorError, OSError, KeyError, RuntimeError) as error:
            raise ModelError(f"{path} does not hold timm's resnet18. Give {HUB_FILE} of {HUB_NAME}.") from error
        return network

    def _epochs(self, sample_count: int) -> int:
        if self.epochs is None:
            return int(np.clip(_SAMPLES_TO_SEE // max(sample_count, 1), *_EPOCH_RANGE))
        return super()._epochs(sample_count)

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        learning = [weight for weight in self.network_.parameters() if weight.requires_grad]
        rate = parameters.positive("learning_rate", self.learning_rate)
        groups = [{"params": learning[:-2], "lr": rate}, {"params": learning[-2:], "lr": _SCORES_LEARNING_RATE}]
        return [torch.optim.Adam(groups, fused=True)]

    def _forward(self, samples: list[Events], rng: np.random.Generator | None) -> Tensor:
        return self.network_(self._draw(samples, rng)[0]).cpu()


def _colours() -> Tensor:
    """The colour of each channel of a picture: polarity runs from red to blue, and time from purple to green."""
    polarities = torch.tensor([[1, 0.5, 0], [0, 0.5, 1]])
    times = torch.linspace(-1, 1, TIME_BINS)[:, None] * torch.tensor([-0.25, 0.5, -0.25])
    return (polarities[:, None] + times).flatten(0, 1)


def _download() -> str:
    """The file of ImageNet weights. Once it is on this machine, the hub is not asked again."""
    with suppress(OSError):
        return hf_hub_download(HUB_NAME, HUB_FILE, local_files_only=True)
    log.info("Downloading the ImageNet weights %s (47 MB), once.", HUB_NAME)
    try:
        return hf_hub_download(HUB_NAME, HUB_FILE)
    except Exception as error:  # the hub's client passes on those of whichever HTTP library it uses
        raise ModelError(
            f"The weights {HUB_NAME} cannot be downloaded ({str(error).partition(chr(10))[0]}). Try again, or copy "
            f"its {HUB_FILE} here and add --set pretrained=FILE. --method hats-tuned needs no download."
        ) from None
