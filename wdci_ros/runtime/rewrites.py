"""Layers exchanged for equal ones that a given runtime runs faster."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.haar import HaarUp
from wdci_ros.nets.layers import conv
from wdci_ros.nets.papers.blocks import ChannelNorm, compute_global_mean
from wdci_ros.nets.papers.dci import AddedChannelAttention
from wdci_ros.nets.papers.wdci import Gate, Wdci
from wdci_ros.nets.pixels import sizes


def rewrite_for_cuda(network: nn.Module) -> None:
    """Merges each depthwise convolution with the 1x1 that follows it.

    That is more arithmetic, but on tensor cores, and at some sizes cuDNN's depthwise kernel is ten
    times slower than at others.
    """
    _fold_full_size(network)
    for steps, index, first, second in _iterate_conv_successors(network):
        if first.groups > 1 and isinstance(second, nn.Conv2d) and second.kernel_size == (1, 1):
            kernel = second.weight.float() * first.weight.float().transpose(0, 1)
            bias = _propagate_bias(first, second.weight) + _get_bias(second)
            steps[index], steps[index + 1] = (
                _create_conv(kernel, bias).to(second.weight),
                nn.Identity(),
            )


def rewrite_for_openvino(network: nn.Module) -> None:
    """It is quick at convolutions, and slow at whatever else reaches across channels."""
    _fold_full_size(network)
    for steps, index, first, second in _iterate_conv_successors(network):
        if isinstance(second, Gate):
            steps[index], steps[index + 1] = _GatedConv(first), nn.Identity()
        elif isinstance(second, AddedChannelAttention):
            steps[index] = _LinearEcim(first, second, steps[index + 2])
            steps[index + 1] = steps[index + 2] = nn.Identity()
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, ChannelNorm):
                setattr(parent, name, _ConvNorm(child))
            elif isinstance(child, HaarUp):
                setattr(parent, name, _PairsUp(child))


def _fold_full_size(network: nn.Module) -> None:
    """With its first and last convolutions folded into Haar, WDCI-Net has no full-size features."""
    for wdci in [module for module in network.modules() if isinstance(module, Wdci)]:
        first: Any = wdci.first
        last: Any = wdci.last
        haar = wdci.split[0].get_buffer("kernel").float()
        input_conv = _create_conv(
            _fold_into_blocks(haar, first.weight), _propagate_bias(first, haar)
        )
        kernel = _fold_into_blocks(haar, _transpose_kernel(last.weight))
        output_conv = _create_conv(_transpose_kernel(kernel), _get_bias(last).repeat_interleave(4))
        wdci.first, wdci.split[0] = nn.PixelUnshuffle(2), input_conv.to(first.weight)
        wdci.merge[0], wdci.last = output_conv.to(last.weight), nn.PixelShuffle(2)


def _fold_into_blocks(haar: Tensor, kernel: Tensor) -> Tensor:
    """A 3x3 convolution and then Haar, as one 3x3 convolution of an image's 2x2 blocks."""
    return F.pixel_unshuffle(F.pad(F.conv_transpose2d(haar, kernel.float()), (1, 1, 1, 1)), 2)


def _transpose_kernel(kernel: Tensor) -> Tensor:
    return kernel.flip(2, 3).transpose(0, 1).contiguous()


class _PairsUp(nn.Module):
    """Makes two neighbours as one position with twice the channels, which fills the vectors."""

    def __init__(self, up: HaarUp) -> None:
        super().__init__()
        kernel = up.get_kernel().permute(0, 3, 1, 2).flatten(1, 2)[..., None]
        self.kernel = nn.Parameter(kernel.contiguous(), False)

    def forward(self, features: Tensor) -> Tensor:
        pairs = F.conv_transpose2d(features, self.kernel, stride=(sizes(self.kernel)[2], 1))
        count, _, height, width = sizes(pairs)
        pairs = pairs.permute(0, 2, 3, 1)
        return pairs.reshape(count, height, 2 * width, -1).permute(0, 3, 1, 2)


class _GatedConv(nn.Module):
    def __init__(self, gated_conv: nn.Conv2d) -> None:
        super().__init__()
        self.first, self.second = map(
            _create_conv, gated_conv.weight.chunk(2), _get_bias(gated_conv).chunk(2)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.first(features) * self.second(features)


class _LinearEcim(nn.Module):
    """Its attention only adds a constant, so the wide features need never be made."""

    def __init__(self, widen: nn.Conv2d, attention: AddedChannelAttention, narrow: Any) -> None:
        super().__init__()
        self.widen, self.attention, self.narrow = widen, attention, narrow
        mix = narrow.weight.flatten(1).float()
        kernel = (mix @ widen.weight.flatten(1).float())[..., None, None]
        self.merged = _create_conv(kernel, _propagate_bias(widen, narrow.weight)).to(widen.weight)

    def forward(self, features: Tensor) -> Tensor:
        attention_offset = self.attention.weights(self.widen(compute_global_mean(features)))
        return self.merged(features) + self.narrow(attention_offset)


class _ConvNorm(nn.Module):
    def __init__(self, norm: ChannelNorm) -> None:
        super().__init__()
        self.weight, self.bias, count = norm.weight, norm.bias, len(norm.weight)
        mean, zeros = torch.full((count, count, 1, 1), 1 / count), torch.zeros(count)
        self.centre = _create_conv(torch.eye(count)[..., None, None] - mean, zeros).to(norm.weight)
        self.mean = _create_conv(mean[:1], zeros[:1] + norm.eps).to(norm.weight)

    def forward(self, features: Tensor) -> Tensor:
        centred = self.centre(features)
        unit = centred * self.mean(centred * centred).rsqrt()
        return unit * self.weight[:, None, None] + self.bias[:, None, None]


def _iterate_conv_successors(
    network: nn.Module,
) -> Iterator[tuple[nn.Sequential, int, nn.Conv2d, nn.Module]]:
    for steps in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (first, second) in enumerate(pairwise(list(steps))):
            if isinstance(first, nn.Conv2d):
                yield steps, index, first, second


def _get_bias(layer: nn.Conv2d) -> Tensor:
    return layer.get_parameter("bias")


def _propagate_bias(layer: nn.Conv2d, kernel: Tensor) -> Tensor:
    """What the layer's bias adds after an unpadded convolution with `kernel`."""
    return kernel.float().sum((2, 3)) @ _get_bias(layer).float()


def _create_conv(kernel: Tensor, bias: Tensor) -> nn.Conv2d:
    layer = conv(kernel.shape[1], kernel.shape[0], kernel.shape[2])
    layer.weight, layer.bias = (nn.Parameter(part.clone(), False) for part in (kernel, bias))
    return layer
