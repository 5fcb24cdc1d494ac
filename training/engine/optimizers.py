"""The optimisers and the schedule of their rate."""

from typing import Any

import torch
from torch import Tensor, nn

from wdci_ros.nets.migrations import get_introducing_format
from wdci_training.engine.muon import Muon
from wdci_training.recipe import Optimizer

_MIN_RANK = 8  # thinner matrices gain nothing from orthogonal updates


def compute_learning_rate(settings: Optimizer, step: int, steps: int) -> float:
    warmup = min((step + 1) / (settings.warmup_steps + 1), 1)
    if settings.halvings is not None:
        return float(settings.rate * warmup * 0.5 ** (step * (settings.halvings + 1) // steps))
    return settings.rate * warmup * min((1 - step / steps) / (1 - settings.hold), 1)


class Optimizers:
    """Adam alone, or Muon for the weight matrices with Adam for the rest."""

    def __init__(self, network: nn.Module, settings: Optimizer) -> None:
        # Stored states are matched by position, so parts that later formats added come last.
        named_parameters = sorted(
            network.named_parameters(), key=lambda item: get_introducing_format(item[0])
        )
        self.parameters = [part for _, part in named_parameters if part.requires_grad]
        self.settings = settings
        self.rate = self.parameters[0].new_zeros(())  # a tensor, so that a CUDA graph can follow it
        matrices, others = list[Tensor](), list[Tensor]()
        for parameter in self.parameters:
            rank = min(len(parameter), parameter[0].numel())
            is_matrix = settings.name == "muon" and rank >= _MIN_RANK
            (matrices if is_matrix else others).append(parameter)
        decay = 0.0 if matrices else settings.weight_decay
        adam = torch.optim.AdamW(others, betas=settings.betas, weight_decay=decay, fused=True)
        self.optimizers: list[torch.optim.Optimizer] = [adam]
        if matrices:
            self.optimizers.append(Muon(matrices, settings.weight_decay))

    def clip_gradients(self) -> Tensor:
        """Returns the gradient norm before clipping."""
        return nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm or float("inf"))

    def step(self) -> None:
        for optimizer in self.optimizers:
            optimizer.param_groups[0].update(lr=self.rate, capturable=self.rate.is_cuda)
            optimizer.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self.optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self.optimizers, states, strict=True):
            # Parts that the network has gained since then come last, and start with no state.
            numbers = optimizer.state_dict()["param_groups"][0]["params"]
            groups = [state["param_groups"][0] | {"params": numbers}]
            optimizer.load_state_dict(state | {"param_groups": groups})
