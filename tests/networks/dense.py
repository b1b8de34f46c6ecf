"""DTS-SNN as the paper defines it, every pixel at every step, with autograd: the oracle for the event-driven code."""

from math import ceil, exp

import torch
from torch.nn import functional


class Boxcar(torch.autograd.Function):
    @staticmethod
    def forward(context, potential, threshold):
        context.inside = (potential - threshold).abs() < threshold
        return (potential > threshold).float()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.inside, None


def dense_surfaces(samples, settings, cell_weights):
    """Yield each step's surfaces, (samples, values), for `settings` with the attributes of a DTS."""
    polarities, cell_height, cell_width = cell_weights.shape
    width, height = settings.canvas_wh
    radius = (settings.radius if height > 1 else 0, settings.radius)
    width, height = ceil(width / cell_width) * cell_width, ceil(height / cell_height) * cell_height
    maps = torch.zeros(settings.steps, len(samples), polarities, height, width, dtype=torch.bool)
    for index, events in enumerate(samples):
        t, x, y, p = (torch.tensor(events[name].tolist(), dtype=torch.long) for name in "txyp")
        step = (t - t[:1]) // settings.step_us
        kept = step < settings.steps
        maps[step[kept], index, p[kept] * (polarities - 1), y[kept], x[kept]] = True

    fast = slow = torch.zeros(maps.shape[1:])
    for fired in maps:
        fast = fast * exp(-settings.step_us / settings.tau1_us) + fired
        slow = slow * exp(-settings.step_us / settings.tau2_us) + settings.tau1_us / settings.tau2_us * fired
        patches = functional.unfold(fast - settings.b * slow, [2 * r + 1 for r in radius], padding=radius)
        patches = patches.reshape(len(samples), polarities, -1, height, width) * fired[:, :, None]
        patches = functional.normalize(patches, dim=2)
        yield functional.conv3d(patches, cell_weights[None, :, None], stride=(1, cell_height, cell_width)).flatten(1)


def dense_rates(samples, settings, cell_weights, *layer_weights):
    """The output neurons' spikes per step, for `settings` with the attributes of a DtsSnn."""
    membrane_decay, synapse_decay = (exp(-settings.step_us / tau) for tau in (settings.tau_m_us, settings.tau_s_us))
    gain = settings.tau_m_us / (settings.tau_m_us - settings.tau_s_us)
    potential = input_spikes = total = 0
    states = [(0, 0, 0) for _ in layer_weights]
    for surfaces in dense_surfaces(samples, settings, cell_weights):
        potential = potential * membrane_decay * (1 - input_spikes) + surfaces
        spikes = input_spikes = Boxcar.apply(potential, settings.threshold)
        for layer, weights in enumerate(layer_weights):
            (m, c, fired), current = states[layer], spikes @ weights
            m, c = m * membrane_decay * (1 - fired) + current, c * synapse_decay * (1 - fired) + current
            spikes = Boxcar.apply((m - c) * gain, settings.threshold)
            states[layer] = m, c, spikes
        total = total + spikes
    return total / settings.steps
