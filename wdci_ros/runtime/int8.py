"""Convolutions in int8, which x86 runs faster than any float, above all with VNNI."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.base import InputRange, Network
from wdci_ros.runtime.hardware import get_int8_weight_limit


class Int8Convolution(nn.Module):
    """Rounds as int8 would, in a form that OpenVINO turns into int8 kernels. Gives float32."""

    def __init__(self, expected: InputRange) -> None:
        super().__init__()
        self._limits = (-128, 127) if expected.signed else (0, 255)
        self._weight_limit = get_int8_weight_limit() or 127
        # Each channel gets the whole range of a byte, and the weights make up for that.
        self.steps = nn.Parameter(torch.tensor(expected.peaks)[:, None, None] / self._limits[1])

    def forward(
        self, features: Tensor, weight: Tensor, bias: Tensor, stride: Any, padding: Any
    ) -> Tensor:
        levels = _round(features.float() * self.steps.reciprocal(), *self._limits)
        weight = weight.float() * self.steps
        scales = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / self._weight_limit
        sums = F.conv2d(levels, _round(weight / scales, -128, 127), None, stride, padding)
        return sums * scales[:, 0] + bias.float()[:, None, None]


class Int8Conv2d(nn.Module):
    def __init__(self, conv: nn.Conv2d, expected: InputRange) -> None:
        super().__init__()
        self.conv, self.convolve = copy.deepcopy(conv), Int8Convolution(expected)

    def forward(self, features: Tensor) -> Tensor:
        conv = self.conv
        return self.convolve(features, conv.weight, conv.bias, conv.stride, conv.padding)


def _round(values: Tensor, lowest: int, highest: int) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(values, 1.0, 0, lowest, highest)


def quantise(network: Network, float_dtype: torch.dtype) -> None:
    """Converts the convolutions whose ranges training measured, and the others to `float_dtype`."""
    float_parts = network.int8_sensitive_parts if get_int8_weight_limit() < 127 else ()
    converted = {
        name: Int8Conv2d(layer, network.ranges[name])
        if isinstance(layer, nn.Conv2d)
        else Int8Convolution(network.ranges[name])
        for name, layer in network.named_modules()
        if name in network.ranges and not name.startswith(float_parts)
    }
    network.set_precision(float_dtype)
    for name, layer in converted.items():
        network.set_submodule(name, layer)
