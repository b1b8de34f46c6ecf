"""FireNet (Scheerlinck et al. 2020), a published fast reconstruction network, run from its authors' checkpoint."""

import numpy as np
import torch
from torch.nn import functional

from ncars_tools.events import time_slice

WINDOW_US = 33_000
BINS = 5


class FireNet:
    def __init__(self, checkpoint):
        self.weights = torch.load(checkpoint, map_location="cpu", weights_only=True)["state_dict"]

    @torch.inference_mode()
    def __call__(self, events, sensor_wh, t_us, windows=20):
        """The picture at `t_us`, after some windows of the events before it."""
        memory = {}
        for end_us in range(t_us - (windows - 1) * WINDOW_US, t_us + 1, WINDOW_US):
            if len(window := time_slice(events, end_us - WINDOW_US, end_us)) or (end_us == t_us and not memory):
                x = self._recurrent(
                    self._conv(_voxels(window, sensor_wh, end_us), "head.conv.conv2d").relu_(), "head", memory
                )
                x = self._recurrent(self._residual(x, "resblocks.0.conv"), "resblocks.0", memory)
                x = self._conv(self._residual(x, "resblocks.1"), "pred.conv2d")
        return x[0, 0].numpy()

    def _conv(self, x, name):
        return functional.conv2d(x, self.weights[f"net.{name}.weight"], self.weights[f"net.{name}.bias"], 1, "same")

    def _residual(self, x, name):
        return (x + self._conv(self._conv(x, f"{name}.conv1").relu_(), f"{name}.conv2")).relu_()

    def _recurrent(self, x, name, memory):
        def gate(kind, state):
            return self._conv(torch.cat([x, state], dim=1), f"{name}.recurrent_block.{kind}_gate")

        state = memory.get(name, torch.zeros_like(x))
        new = gate("out", state * gate("reset", state).sigmoid_()).tanh_()
        memory[name] = state.lerp(new, gate("update", state).sigmoid_())
        return memory[name]


def _voxels(events, sensor_wh, end_us):
    """Signed events shared between the two nearest bins of time, and scaled to unit deviation where there are any."""
    width, height = sensor_wh
    bins, share = np.divmod((events["t"] - end_us + WINDOW_US) * (BINS - 1) / WINDOW_US, 1)
    cells, signs = (events["y"].astype(int) * width + events["x"]) * BINS + bins.astype(int), events["p"] * 2 - 1
    grid = np.bincount(np.r_[cells, cells + 1], np.r_[signs * (1 - share), signs * share], height * width * BINS)
    if (used := grid != 0).any():
        grid[used] = (grid[used] - grid[used].mean()) / max(grid[used].std(), 1e-6)
    return torch.from_numpy(grid.reshape(1, height, width, BINS)).float().permute(0, 3, 1, 2)
