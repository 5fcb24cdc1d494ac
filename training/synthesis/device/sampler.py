"""Random parameters for a batch, from torch's global generator."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

Value = Tensor | float
Parameters = TypeVar("Parameters", bound=tuple[Tensor, ...])


class Sampler:
    """Each draw has the shape (*shape, channels, 1, 1)."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.shape, self.device = shape, device

    def constant(self, value: float) -> Tensor:
        return self._allocate(1).fill_(value)

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        return self._allocate(channels).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp_()

    def normal(self, std: float, channels: int = 1) -> Tensor:
        return self._allocate(channels).normal_(0, std)

    def triangular(self, low: float, high: float) -> Tensor:
        return self.uniform(low / 2, high / 2) + self.uniform(low / 2, high / 2)

    def bernoulli(self, probability: Value) -> Tensor:
        return self.uniform() < probability

    def categorical(self, *weights: float) -> list[Tensor]:
        """One mask for each weight. Exactly one of them is true for each sample."""
        draw, bounds = self.uniform(), [0.0, *accumulate(weights)]
        is_below = [draw < bound / bounds[-1] for bound in bounds]
        return [upper & ~lower for lower, upper in pairwise(is_below)]

    def index(self, cumulative_probabilities: Tensor) -> Tensor:
        indices = torch.searchsorted(cumulative_probabilities, self.uniform(), right=True)
        return indices.clamp(max=len(cumulative_probabilities) - 1)

    def grid(self, rows: int, columns: int) -> Tensor:
        """Standard normal values, (*shape, 1, rows, columns)."""
        return torch.randn(*self.shape, 1, rows, columns, device=self.device)

    def _allocate(self, channels: int) -> Tensor:
        return torch.empty(*self.shape, channels, 1, 1, device=self.device)


def select(default: Value, *cases: tuple[Tensor, Value]) -> Tensor:
    """The value of the last case whose mask is true."""
    result = default
    for mask, value in cases:
        result = torch.where(mask, value, result)
    assert isinstance(result, Tensor)
    return result


def gather_samples(parameters: Parameters, indices: Tensor) -> Parameters:
    """Every field at these indices of the sample axis."""
    return type(parameters)(*(field.index_select(-4, indices) for field in parameters))  # type: ignore[call-arg]


def index_fields(parameters: Parameters, index: int | slice) -> Parameters:
    """Every field at this index of its first axis."""
    return type(parameters)(*(field[index] for field in parameters))  # type: ignore[call-arg]


def resize_field(field: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, for any leading axes."""
    resized = F.interpolate(field.reshape(-1, *field.shape[-3:]), tuple(size), mode="bilinear")
    return resized.reshape(*field.shape[:-2], *size)


def is_needed(strength: Tensor) -> bool:
    """Whether to compute an effect. A CPU skips it for a single sample, if `strength` is 0."""
    return not (strength.is_cpu and strength.shape[-4] == 1) or bool(strength.any())
