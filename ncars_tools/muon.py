"""The Muon optimiser (Jordan et al. 2024): momentum, with each matrix's update made nearly orthogonal.

Event counts vary mostly with a sample's activity, which says little about its class. An orthogonal update moves the
weights as far along the faint directions as along that one, so both networks need far fewer epochs than with Adam.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from ncars_tools.hardware import fast_bfloat16

_MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """For weights of two or more dimensions. `shape_update` may alter an update before it is made orthogonal."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        learning_rate: float,
        weight_decay: float,
        shape_update: Callable[[Tensor], Tensor] = lambda update: update,
    ) -> None:
        super().__init__(weights, {"lr": learning_rate, "weight_decay": weight_decay})
        self.shape_update = shape_update

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = self.shape_update(weight.grad.lerp(momentum, _MOMENTUM))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(orthogonalise(update.flatten(1)).reshape(weight.shape), alpha=group["lr"])


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near to 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-20)
    if matrix.is_cpu and fast_bfloat16():
        matrix = matrix.bfloat16()
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
