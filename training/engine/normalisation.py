"""Batch normalisation that exists only in training, and is folded into the saved weights.

It keeps every unit's input centred. Without it, all units of a block can sink below zero, where
no gradient reaches them.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wdci_ros.nets.base import Network

_MOMENTUM = 0.02
_EPSILON = 1e-5


class NormalisedConv(nn.Module):
    """`is_frozen` is a tensor, so that a CUDA graph can change over to the running statistics."""

    mean: Tensor
    variance: Tensor
    is_frozen: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.scale = nn.Parameter(torch.full((conv.out_channels,), 0.5))
        self.shift = nn.Parameter(torch.zeros(conv.out_channels))
        self.register_buffer("mean", torch.zeros(conv.out_channels))
        self.register_buffer("variance", torch.ones(conv.out_channels))
        self.register_buffer("is_frozen", torch.zeros(()), persistent=False)
        conv.bias = None

    def forward(self, features: Tensor) -> Tensor:
        output = self.conv(features)
        mean, variance = self.mean, self.variance
        if self.training:
            variance, mean = torch.var_mean(output.float(), (0, 2, 3), correction=0)
            mean = mean.lerp(self.mean.clone(), self.is_frozen)
            variance = variance.lerp(self.variance.clone(), self.is_frozen)
            for running, current in ((self.mean, mean), (self.variance, variance)):
                running.lerp_(torch.where(current.isfinite(), current.detach(), running), _MOMENTUM)
        gain = self.scale * (variance + _EPSILON).rsqrt()
        offset = self.shift - mean * gain
        return offset[:, None, None].addcmul(output, gain[:, None, None]).to(output.dtype)

    @torch.no_grad()
    def fold(self) -> nn.Conv2d:
        gain, conv = self.scale * (self.variance + _EPSILON).rsqrt(), copy.deepcopy(self.conv)
        conv.weight *= gain[:, None, None, None]
        conv.bias = nn.Parameter(self.shift - self.mean * gain, requires_grad=False)
        return conv


def insert_normalisation(network: Network, layer_names: Sequence[str]) -> None:
    for name in layer_names:
        conv = network.get_submodule(name)
        assert isinstance(conv, nn.Conv2d)
        network.set_submodule(name, NormalisedConv(conv))


def freeze_normalisation(network: Network) -> None:
    """From here on, training computes exactly what the folded network does."""
    for module in network.modules():
        if isinstance(module, NormalisedConv):
            module.is_frozen.fill_(1)


def fold_normalisation(network: Network) -> Network:
    """A copy with plain convolutions."""
    folded = copy.deepcopy(network)
    for name, module in list(folded.named_modules()):
        if isinstance(module, NormalisedConv):
            folded.set_submodule(name, module.fold())
    return folded
