"""Trains the reconstruction network on simulated clips: `python -m ncars_tools.gray.reconstruction.training OUT`."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ncars_tools.events import time_slice
from ncars_tools.gray.reconstruction.network import Network, save_network
from ncars_tools.gray.reconstruction.traces import CHANNELS, Grid, Stretch, Tracer, Traces, pack
from ncars_tools.hardware import limit_threads
from ncars_tools.muon import Muon
from ncars_tools.progress import progress
from ncars_tools.simulation.clips import CLIP_WH, Clip, random_clip

VALIDATION_SEEDS = range(1_000_000, 1_000_040)

_EXAMPLES_A_CLIP = 6
_LONE_SAMPLE_SHARE = 0.12
_PATCH_WH = (128, 96)
_BATCH = 10
_MATRIX_RATE, _OTHER_RATE, _WEIGHT_DECAY = 0.008, 0.0015, 0.03
_WARM_UP_STEPS = 100
_REPORTS = 10


class Examples(NamedTuple):
    traces: Traces
    truth: NDArray[np.float16]


def make_examples(seeds: range) -> Examples:
    """Traces and true pictures at a few instants of each seed's clip."""
    shape = (len(seeds) * _EXAMPLES_A_CLIP, *CLIP_WH[::-1])
    examples = Examples(np.empty((*shape, CHANNELS), np.int8), np.empty(shape, np.float16))
    pairs = (pair for seed in progress(seeds, "Drawing clips") for pair in _examples_of(random_clip(seed), seed))
    for index, (traces, truth) in enumerate(pairs):
        examples.traces[index], examples.truth[index] = traces, truth
    return examples


def _examples_of(clip: Clip, seed: int) -> Iterator[tuple[Traces, NDArray[np.floating]]]:
    rng = np.random.default_rng([seed, 1])
    grid = Grid((CLIP_WH[0] * clip.binning, CLIP_WH[1] * clip.binning), clip.binning)

    def stretch(start_us: int, end_us: int) -> Stretch:
        return pack([time_slice(clip.events, start_us, end_us)], start_us, end_us, grid)

    first_us = int(clip.events["t"].min(initial=-1))
    traces = list(Tracer(grid).advance([stretch(*span) for span in pairwise([first_us, *clip.times_us])]))
    # Events do not tell how large the threshold is, so the network is asked for only half of its effect on contrast.
    gain = (0.3 / (clip.pixel.threshold * clip.pixel.off_ratio**0.5)) ** 0.5
    for index in rng.choice(len(traces), _EXAMPLES_A_CLIP, replace=False):
        if rng.random() < _LONE_SAMPLE_SHARE:
            t_us, half_us = clip.times_us[index], int(rng.uniform(40_000, 150_000))
            (traces[index],) = Tracer(grid).advance([stretch(t_us - half_us, t_us)], [stretch(t_us, t_us + half_us)])
        yield traces[index], gain * (clip.truth[index] - clip.truth[index].mean())


def picture_loss(drawn: Tensor, truth: Tensor) -> Tensor:
    """How unlike two batches of pictures are, whatever their mean brightness.

    The error of brightness and of its gradients, alone, is least for a timid and blurred picture. The last term, the
    contrast and structure of SSIM (Wang et al. 2004), asks for the edges that a detector needs.
    """
    pair = torch.stack([drawn, truth], dim=1)
    pair = pair - pair.mean((2, 3), keepdim=True)
    loss = (pair[:, 0] - pair[:, 1]).abs().mean()
    for _ in range(4):
        error = pair[:, 0] - pair[:, 1]
        loss = loss + 0.5 * (error.diff(dim=1).abs().mean() + error.diff(dim=2).abs().mean())
        moments = functional.avg_pool2d(torch.cat([pair, pair.square(), error.square()[:, None]], dim=1), 4)
        means, squares, error_square = moments[:, :2], moments[:, 2:4], moments[:, 4]
        error_variance = error_square - (means[:, 0] - means[:, 1]).square()
        loss = loss + 0.25 * (error_variance / ((squares - means.square()).sum(dim=1) + 0.01)).mean()
        pair = functional.avg_pool2d(pair, 2)
    return loss


def _batch(examples: Examples, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Random patches, half of them mirrored."""
    traces, truths = [], []
    for index in rng.integers(len(examples.truth), size=_BATCH):
        x, y = rng.integers(np.subtract(CLIP_WH, _PATCH_WH) + 1)
        patch, mirror = np.s_[index, y : y + _PATCH_WH[1], x : x + _PATCH_WH[0]], rng.choice((-1, 1))
        traces.append(examples.traces.view(f"V{CHANNELS}")[patch][:, ::mirror])
        truths.append(examples.truth[patch][:, ::mirror])
    return torch.from_numpy(np.stack(traces).view(np.int8)), torch.from_numpy(np.stack(truths)).float()


@torch.no_grad()
def validation_loss(network: Network, examples: Examples) -> float:
    """The mean of `picture_loss` over the examples."""
    batches = zip(*(torch.from_numpy(part).split(_EXAMPLES_A_CLIP) for part in examples), strict=True)
    return float(np.mean([picture_loss(network(traces), truth.float()) for traces, truth in batches]))


def train(examples: Examples, steps: int, seed: int = 0) -> Iterator[tuple[int, Network]]:
    """Train a new network for `steps` batches. Yield the steps so far and the network, now and then and at the end."""
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), Network()
    matrices = [weight for weight in network.parameters() if weight.ndim > 1 and weight is not network.draw.weight]
    others = [weight for weight in network.parameters() if weight.ndim == 1 or weight is network.draw.weight]
    optimisers = [Muon(matrices, _MATRIX_RATE, _WEIGHT_DECAY), torch.optim.Adam(others, _OTHER_RATE)]

    def rate(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, rate) for optimiser in optimisers]
    for step in progress(range(1, steps + 1), "Training"):
        traces, truth = _batch(examples, rng)
        network.zero_grad()
        picture_loss(network(traces), truth).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        if step * _REPORTS % steps < _REPORTS:
            yield step, network


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--clips", type=click.IntRange(1, VALIDATION_SEEDS[0]), default=1800, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=15_000, show_default=True)
def command(out: Path, clips: int, steps: int) -> None:
    """Draw clips, train the network on them with one core, and write its weights to OUT.

    The defaults made the weights that the package ships. A thousand clips take 1.8 GB of memory.
    """
    with limit_threads(1):
        validation = make_examples(VALIDATION_SEEDS[:clips])
        for step, network in train(make_examples(range(clips)), steps):
            save_network(network, out, {"clips": str(clips), "steps": f"{step} of {steps}"})
            click.echo(f"Step {step:,} of {steps:,}: validation loss {validation_loss(network, validation):.4f}")
    click.echo(f"Wrote {out}.")


if __name__ == "__main__":
    command()
