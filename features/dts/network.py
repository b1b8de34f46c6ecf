"""DTS-SNN as a PyTorch module. Its work is done sample by sample, on threads, and only where there are events."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from features.dts import neurons as layer
from features.dts.neurons import Neurons, Spikes
from features.dts.surfaces import Floats, Grid, Patches, cell_sums, cell_weight_gradient, event_patches
from ncars_tools.events import Events
from ncars_tools.hardware import limit_threads
from ncars_tools.parallel import ordered_map

Result = TypeVar("Result")


class DtsNetwork(nn.Module):
    """Takes a batch of time-sorted samples that start at time 0, and gives the output neurons' spikes per step.

    The weights of a layer are (inputs, outputs). It runs on the CPU, on `torch.get_num_threads()` threads.
    """

    def __init__(self, grid: Grid, neurons: Neurons, hidden: int, classes: int) -> None:
        super().__init__()
        self.grid, self.neurons = grid, neurons
        # Xavier's bound for the 3-D convolution that the authors hold these weights in.
        bound = (6 / ((grid.polarities + 1) * grid.cell_height * grid.cell_width)) ** 0.5
        self.cell_weights = nn.Parameter(torch.empty(grid.cell_shape).uniform_(-bound, bound))
        self.hidden_weights = nn.Parameter(nn.init.xavier_uniform_(torch.empty(grid.size, hidden)))
        self.output_weights = nn.Parameter(nn.init.xavier_uniform_(torch.empty(hidden, classes)))

    def forward(self, samples: Sequence[Events], *, hold_cell_weights: bool = False) -> Tensor:
        """With `hold_cell_weights` those get no gradient, and the way back is shorter."""
        if torch.is_grad_enabled():
            cell_weights = self.cell_weights.detach() if hold_cell_weights else self.cell_weights
            weights = cell_weights.flatten(), self.hidden_weights, self.output_weights
            return _FiringRates.apply(samples, self.grid, self.neurons, *weights)
        return torch.from_numpy(np.stack(self._each_trace(samples, lambda trace: trace.rates)))

    def synaptic_operations(self, samples: Sequence[Events]) -> float:
        """The additions that spikes cause in the two dense layers, in an average step of these samples."""
        hidden, classes = self.output_weights.shape

        def count(trace: _Trace) -> float:
            return len(trace.input_spikes.steps) * hidden + float(trace.hidden_spikes.sum()) * classes

        return float(np.mean(self._each_trace(samples, count))) / self.grid.steps

    def _each_trace(self, samples: Sequence[Events], read: Callable[["_Trace"], Result]) -> list[Result]:
        weights = _Weights.of(self.cell_weights.flatten(), self.hidden_weights, self.output_weights)
        return _on_threads(lambda i: read(_run(samples[i], self.grid, self.neurons, weights)), len(samples))


class _Weights(NamedTuple):
    cell: Floats
    hidden: Floats
    output: Floats

    @classmethod
    def of(cls, *tensors: Tensor) -> "_Weights":
        return cls(*(tensor.detach().numpy() for tensor in tensors))


class _Trace(NamedTuple):
    """One sample's way through the network."""

    patches: Patches
    input_potential: Floats
    input_spikes: Spikes
    hidden: tuple[Floats, Floats]
    hidden_spikes: Any
    output: tuple[Floats, Floats]
    rates: Floats


def _run(events: Events, grid: Grid, neurons: Neurons, weights: _Weights) -> _Trace:
    patches = event_patches(events, grid)
    potential = layer.integrate(cell_sums(patches, weights.cell, grid.steps), neurons)
    spikes = layer.find_spikes(potential, neurons.threshold)
    hidden = layer.respond(layer.transmit(spikes, weights.hidden, patches.entries, grid.steps), neurons)
    hidden_spikes = hidden[0] > neurons.threshold
    output = layer.respond(hidden_spikes.astype(np.float32) @ weights.output, neurons)
    rates = (output[0] > neurons.threshold).mean(axis=0, dtype=np.float32)
    return _Trace(patches, potential, spikes, hidden, hidden_spikes, output, rates)


class _FiringRates(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, samples: Sequence[Events], grid: Grid, neurons: Neurons, *tensors: Tensor) -> Tensor:
        weights = _Weights.of(*tensors)
        context.save_for_backward(*tensors)
        context.neurons = neurons
        context.traces = _on_threads(lambda i: _run(samples[i], grid, neurons, weights), len(samples))
        return torch.from_numpy(np.stack([trace.rates for trace in context.traces]))

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        weights, traces, neurons = _Weights.of(*context.saved_tensors), context.traces, context.neurons
        rate_gradients = output_gradients[0].numpy()

        def run_backwards(i: int) -> tuple[Floats, Floats, Floats]:
            trace = traces[i]
            steps = len(trace.input_potential)
            output = layer.respond_backwards(np.tile(rate_gradients[i] / steps, (steps, 1)), *trace.output, neurons)
            hidden = layer.respond_backwards(output @ weights.output.T, *trace.hidden, neurons)
            cell = np.zeros_like(weights.cell)
            if context.needs_input_grad[3]:
                spikes = hidden @ weights.hidden[trace.patches.entries].T
                drive = layer.integrate_backwards(spikes, trace.input_potential, neurons)
                cell = cell_weight_gradient(trace.patches, drive, len(cell))
            return cell, hidden, trace.hidden_spikes.astype(np.float32).T @ output

        cell, hidden_currents, output = zip(*_on_threads(run_backwards, len(traces)), strict=True)
        hidden, shares = np.zeros_like(weights.hidden), torch.get_num_threads()

        def add_share(share: int) -> None:
            for trace, current in zip(traces, hidden_currents, strict=True):
                layer.add_weight_gradient(hidden, trace.input_spikes, trace.patches.entries, current, share, shares)

        _on_threads(add_share, shares)
        return None, None, None, *map(torch.from_numpy, (np.sum(cell, axis=0), hidden, np.sum(output, axis=0)))


def _on_threads(function: Callable[[int], Result], count: int) -> list[Result]:
    """`function` of 0 to `count - 1`."""
    jobs = torch.get_num_threads()
    with limit_threads(1):
        return list(map(function, range(count)) if jobs == 1 else ordered_map(function, range(count), jobs=jobs))
