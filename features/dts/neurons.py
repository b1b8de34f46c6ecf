"""Spiking neurons and synapses of one sample, forwards and backwards. Arrays are (steps, neurons).

A spike's gradient is the boxcar of Eq. 12, and it also flows back through the reset, as in the authors' code.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from features.dts.surfaces import Floats, Indices

_ZERO = np.float32(0)


class Neurons(NamedTuple):
    """The decays in one step, `tau_m / (tau_m - tau_s)`, and the threshold, which is also half the boxcar's width."""

    membrane_decay: np.float32
    synapse_decay: np.float32
    gain: np.float32
    threshold: np.float32


class Spikes(NamedTuple):
    """Neuron `n` fires in `steps[starts[n]:starts[n + 1]]`."""

    starts: Indices
    steps: Indices


@njit(cache=True, nogil=True, fastmath=True)
def integrate(drive: Floats, neurons: Neurons) -> Floats:
    """The leaky input layer: turn `drive` into potentials, in place."""
    for t in range(1, len(drive)):
        before, now = drive[t - 1], drive[t]
        for n in range(len(now)):
            now[n] += _ZERO if before[n] > neurons.threshold else before[n] * neurons.membrane_decay
    return drive


@njit(cache=True, nogil=True, fastmath=True)
def integrate_backwards(gradient: Floats, potential: Floats, neurons: Neurons) -> Floats:
    """Turn the gradient of the input layer's spikes into that of its drive, in place."""
    decay, _, _, threshold = neurons
    later = np.zeros(potential.shape[1], np.float32)
    for t in range(len(potential) - 1, -1, -1):
        now, potentials = gradient[t], potential[t]
        for n in range(len(now)):
            u, carried = potentials[n], later[n] * decay
            through_spike = now[n] - carried * u
            through_spike = through_spike if abs(u - threshold) < threshold else _ZERO
            now[n] = later[n] = through_spike + (_ZERO if u > threshold else carried)
    return gradient


@njit(cache=True, nogil=True, fastmath=True)
def respond(current: Floats, neurons: Neurons) -> tuple[Floats, Floats]:
    """A spike-response layer (Eq. 10): its potentials, written over `current`, and the slower of its two traces."""
    membrane = np.empty_like(current)
    m, c = np.zeros(current.shape[1], np.float32), np.zeros(current.shape[1], np.float32)
    for t in range(len(current)):
        now, trace = current[t], membrane[t]
        for n in range(len(now)):
            trace[n] = slow = m[n] + now[n]
            fast = c[n] + now[n]
            now[n] = u = (slow - fast) * neurons.gain
            m[n] = _ZERO if u > neurons.threshold else slow * neurons.membrane_decay
            c[n] = _ZERO if u > neurons.threshold else fast * neurons.synapse_decay
    return current, membrane


@njit(cache=True, nogil=True, fastmath=True)
def respond_backwards(gradient: Floats, potential: Floats, membrane: Floats, neurons: Neurons) -> Floats:
    """Turn the gradient of a spike-response layer's spikes into that of its current, in place."""
    membrane_decay, synapse_decay, gain, threshold = neurons
    later_m, later_c = np.zeros(potential.shape[1], np.float32), np.zeros(potential.shape[1], np.float32)
    for t in range(len(potential) - 1, -1, -1):
        now, potentials, trace = gradient[t], potential[t], membrane[t]
        for n in range(len(now)):
            u, m, c = potentials[n], later_m[n] * membrane_decay, later_c[n] * synapse_decay
            through_spike = (now[n] - m * trace[n] - c * (trace[n] - u / gain)) * gain
            through_spike = through_spike if abs(u - threshold) < threshold else _ZERO
            m, c = (_ZERO, _ZERO) if u > threshold else (m, c)
            now[n], later_m[n], later_c[n] = m + c, m + through_spike, c - through_spike
    return gradient


@njit(cache=True, nogil=True)
def find_spikes(potential: Floats, threshold: np.float32) -> Spikes:
    """List the steps in which each neuron is above the threshold."""
    starts = np.zeros(potential.shape[1] + 1, np.uint32)
    steps = np.empty(potential.size + 1, np.uint32)
    count = np.uint64(0)
    for n in range(potential.shape[1]):
        for t in range(len(potential)):
            # Always written and only sometimes kept: spikes are too irregular for a branch.
            steps[count] = t
            count += np.uint64(potential[t, n] > threshold)
        starts[n + 1] = count
    return Spikes(starts, steps[:count].copy())


@njit(cache=True, nogil=True, fastmath=True)
def transmit(spikes: Spikes, weights: Floats, rows: Indices, steps: int) -> Floats:
    """The current that the spikes cause in the next layer. Neuron `n` has the synapses `weights[rows[n]]`."""
    current = np.zeros((steps, weights.shape[1]), np.float32)
    for n, row in enumerate(rows):
        for spike in range(spikes.starts[n], spikes.starts[n + 1]):
            t = spikes.steps[spike]
            for target in range(weights.shape[1]):
                current[t, target] += weights[row, target]
    return current


@njit(cache=True, nogil=True, fastmath=True)
def add_weight_gradient(
    total: Floats, spikes: Spikes, rows: Indices, current_gradient: Floats, share: int, shares: int
) -> None:
    """Carry a gradient back through `transmit` to one share of the weights' rows, so that threads never meet."""
    for n, row in enumerate(rows):
        if row % shares == share:
            for spike in range(spikes.starts[n], spikes.starts[n + 1]):
                t = spikes.steps[spike]
                for target in range(total.shape[1]):
                    total[row, target] += current_gradient[t, target]
