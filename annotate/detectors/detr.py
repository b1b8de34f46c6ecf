"""DETR (Carion et al. 2020), run straight from its weights: importing transformers takes longer than a short clip."""

import json
from collections.abc import Callable, Sequence
from math import tau
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from annotate.detectors.interface import Found, Picture, in_colour, resized
from annotate.detectors.resnet import IntegerLinear, IntegerResNet, ResNet, calibration_picture
from ncars_tools.hardware import limit_threads

_BACKBONE = "model.backbone.conv_encoder.model."
_PLAIN = {
    "model_type": "detr",
    "backbone": "resnet50",
    "dilation": False,
    "position_embedding_type": "sine",
    "activation_function": "relu",
}
_POSITION_TEMPERATURE = 10_000


def is_plain_detr(folder: Path) -> bool:
    """Whether a model has the layout of facebook/detr-resnet-50, as those fine-tuned from it do."""
    config = json.loads((folder / "config.json").read_bytes())
    if not _PLAIN.items() <= config.items() or not (folder / "model.safetensors").exists():
        return False
    with safe_open(folder / "model.safetensors", "pt") as file:
        return {f"{_BACKBONE}conv1.weight", "model.encoder.layers.0.fc1.weight"} <= set(file.keys())


class DetrDetector:
    batch_frames = 8  # they share one pass over the transformer's weights

    def __init__(self, folder: Path, image_size: int, device: torch.device) -> None:
        self.image_size, self.device = image_size, device
        self.config = json.loads((folder / "config.json").read_bytes())
        processor = json.loads((folder / "preprocessor_config.json").read_bytes())
        self.mean, self.spread = (
            255 * torch.tensor(processor[key], device=device) for key in ("image_mean", "image_std")
        )
        self.weights = {name: each.float().to(device) for name, each in load_file(folder / "model.safetensors").items()}
        self.backbone: Callable[[Tensor], Tensor]
        self.backbone = self.resnet = ResNet({key.removeprefix(_BACKBONE): each for key, each in self.weights.items()})
        self.integer_layers: dict[str, IntegerLinear] = {}
        classes = len(self.weights["class_labels_classifier.bias"]) - 1  # the last stands for no object
        self.names = [self.config["id2label"].get(str(number), "n/a") for number in range(classes)]

    def speed_up(self, full_precision: bool) -> None:
        if not full_precision:
            with limit_threads(1):  # with more, sums come out in another order, and the bytes' ranges with them
                self.backbone = IntegerResNet(self.resnet, self._normalised(calibration_picture()))
            for name in (key.removesuffix(".bias") for key in self.weights if key.endswith(("fc1.bias", "fc2.bias"))):
                self.integer_layers[name] = IntegerLinear(self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    @torch.inference_mode()
    def __call__(self, images: Sequence[Picture], min_score: float) -> list[Found]:
        # The backbone takes one picture at a time, which fits the processor's cache.
        features = torch.cat([self.backbone(self._normalised(resized(image, self.image_size))) for image in images])
        answers = self._transformer(features)
        best = self._linear("class_labels_classifier", answers).softmax(-1)[..., :-1].max(-1)
        for layer in range(2):
            answers = self._linear(f"bbox_predictor.layers.{layer}", answers).relu()
        centres, sides = self._linear("bbox_predictor.layers.2", answers).sigmoid().split(2, -1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], -1).cpu().double().numpy()
        corners *= images[0].shape[1::-1] * 2
        return [
            Found(xyxy[kept], scores[kept], [self.names[number] for number in numbers[kept]])
            for xyxy, scores, numbers in zip(
                corners, best.values.cpu().double().numpy(), best.indices.cpu().numpy(), strict=True
            )
            for kept in [np.flatnonzero(scores > min_score)]
        ]

    def _normalised(self, image: Picture) -> Tensor:
        return ((torch.from_numpy(in_colour(image)).to(self.device) - self.mean) / self.spread)[None].permute(
            0, 3, 1, 2
        )

    def _transformer(self, features: Tensor) -> Tensor:
        """What each object query found, (pictures, queries, channels)."""
        weight, bias = self.weights["model.input_projection.weight"], self.weights["model.input_projection.bias"]
        memory = functional.linear(features.flatten(2).mT, weight.flatten(1), bias)
        places = _sine_positions(features.shape[2], features.shape[3], len(bias)).to(self.device)
        for layer in (f"model.encoder.layers.{number}" for number in range(self.config["encoder_layers"])):
            memory = self._feed_forward(layer, self._attend(f"{layer}.self_attn", memory, places, memory, places))
        queries = self.weights["model.query_position_embeddings.weight"]
        x = torch.zeros_like(queries).expand(len(features), -1, -1)
        for layer in (f"model.decoder.layers.{number}" for number in range(self.config["decoder_layers"])):
            x = self._attend(f"{layer}.self_attn", x, queries, x, queries)
            x = self._feed_forward(layer, self._attend(f"{layer}.encoder_attn", x, queries, memory, places))
        return self._norm("model.decoder.layernorm", x)

    def _attend(self, name: str, x: Tensor, x_places: Tensor, source: Tensor, source_places: Tensor) -> Tensor:
        heads = self.config[f"{name.split('.')[1]}_attention_heads"]
        query, key, value = (
            self._linear(f"{name}.{part}_proj", given).unflatten(-1, (heads, -1)).transpose(1, 2)
            for part, given in (("q", x + x_places), ("k", source + source_places), ("v", source))
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}.out_proj", attended))

    def _feed_forward(self, layer: str, x: Tensor) -> Tensor:
        hidden = self._linear(f"{layer}.fc1", x).relu_()
        return self._norm(f"{layer}.final_layer_norm", x + self._linear(f"{layer}.fc2", hidden))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        if name in self.integer_layers:
            return self.integer_layers[name](x, signed=name.endswith("fc1"))
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])


def _sine_positions(rows: int, columns: int, channels: int) -> Tensor:
    """The paper's encoding of each feature cell's row and column, (cells, channels)."""
    periods = _POSITION_TEMPERATURE ** (torch.arange(channels // 4) / (channels // 4))
    cells = torch.cartesian_prod(torch.arange(1, rows + 1) / rows, torch.arange(1, columns + 1) / columns)
    angles = tau * cells[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
