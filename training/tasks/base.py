"""A network together with its data and losses, as one module that DDP can wrap."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from wdci_ros.errors import WdciError
from wdci_ros.nets.base import Network, Tensors
from wdci_training.data.clips import Clip
from wdci_training.engine.processes import Process
from wdci_training.recipe import Recipe


class Task(nn.Module):
    network: Network
    loss_names: ClassVar[tuple[str, ...]]
    labelled: ClassVar[bool] = False  # whether its scenes need disparities

    def __init__(self, network: Network, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__()
        if unknown := [name for name in recipe.losses if name not in self.loss_names]:
            known_names = ", ".join(self.loss_names)
            raise WdciError(f"losses.{unknown[0]}: {network.architecture} has only {known_names}")
        if any(side % network.multiple for side in recipe.crop):
            raise WdciError(f"crop: {network.architecture} needs multiples of {network.multiple}")
        self.network, self.recipe, self.dtype = network, recipe, dtype
        self.weights = {name: weight for name, weight in recipe.losses.items() if weight}

    @staticmethod
    def list_normalised_layers(network: nn.Module) -> list[str]:
        """The convolutions that get batch normalisation, if the recipe asks for it."""
        return []

    def load_data(self, clips: Sequence[Clip], rendered: Sequence[Clip], process: Process) -> None:
        raise NotImplementedError

    def iterate_batches(self, steps: range, worker_count: int) -> Iterable[Tensors]:
        """This process's part of each batch. It depends only on the seed and the step."""
        raise NotImplementedError

    def compute_losses(self, batch: Tensors) -> Mapping[str, Tensor]:
        raise NotImplementedError

    def forward(self, batch: Tensors) -> tuple[Tensor, dict[str, Tensor]]:
        """The weighted sum, and each loss alone."""
        losses = self.compute_losses(batch)
        total = torch.stack([weight * losses[name] for name, weight in self.weights.items()]).sum()
        return total, {name: losses[name].detach() for name in self.weights}

    def mixed_precision(self, tensor: Tensor) -> torch.autocast:
        is_enabled = self.dtype != torch.float32
        return torch.autocast(tensor.device.type, self.dtype, enabled=is_enabled)

    def fuse(self) -> None:
        """Compiles the parts that Triton accelerates."""

    def finish(self, network: nn.Module) -> None:
        """Adds inference metadata, such as int8 ranges, to the trained `network`."""
