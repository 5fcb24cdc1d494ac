"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal.

torch's own takes one matrix at a time and its rate as a number, so a CUDA graph cannot follow a
schedule with it. JetPack's torch lacks it altogether.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import torch
from torch import Tensor

from wdci_ros.runtime.hardware import has_bf16

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_SIZE = 0.2  # the RMS of Adam's updates; matching it lets both share one rate


class Muon(torch.optim.Optimizer):
    """A kernel counts as a matrix with one row for each output channel."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                by_shape[kernel.flatten(1).shape].append(kernel)
        for shape, kernels in by_shape.items():
            gradients = [kernel.grad.reshape(shape) for kernel in kernels]
            for kernel in kernels:
                if not self.state[kernel]:
                    self.state[kernel]["momentum_buffer"] = kernel.new_zeros(shape)
            momenta = [self.state[kernel]["momentum_buffer"] for kernel in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            nesterov_gradients = torch.stack(gradients).lerp(torch.stack(momenta), _MOMENTUM)
            matrices = [kernel.view(shape) for kernel in kernels]
            updates = _ADAM_SIZE * max(shape) ** 0.5 * _orthogonalise(nesterov_gradients).float()
            updates += group["weight_decay"] * torch.stack(matrices)
            torch._foreach_sub_(matrices, (group["lr"] * updates).contiguous().unbind())


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    size = torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    matrices = (matrices / size).to(_select_dtype(matrices.device))
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices


@cache
def _select_dtype(device: torch.device) -> torch.dtype:
    """Emulated, bfloat16 would take longer than the rest of a training step."""
    return torch.bfloat16 if has_bf16(device) else torch.float32
