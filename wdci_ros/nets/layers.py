"""Layers that every network uses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.pixels import sizes


def conv(channels: int, out_channels: int, size: int = 3, **options: int) -> nn.Conv2d:
    """Biased, and keeps the size."""
    return nn.Conv2d(channels, out_channels, size, padding=size // 2, **options)  # type: ignore[arg-type]


class Convolution(nn.Module):
    """Applies a kernel that its caller derives. As a module, it can be measured and quantised."""

    def forward(
        self, features: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int
    ) -> Tensor:
        return F.conv2d(features, weight, bias, stride, padding)


def split_views(views: Tensor) -> tuple[Tensor, Tensor]:
    """The lefts and the rights. `Tensor.chunk` would export as two copies."""
    left, right = views.split([sizes(views)[0] // 2] * 2)
    return left, right


def for_both(per_pair: Tensor) -> Tensor:
    """Views are stacked [lefts, rights]."""
    return torch.cat([per_pair, per_pair])


def for_each_view(per_pair: Tensor, views: Tensor) -> Tensor:
    """The values of a single pair, or of one camera, are left to broadcast."""
    return for_both(per_pair) if sizes(views)[0] > 2 else per_pair


def as_rows(features: Tensor) -> Tensor:
    """To (rows, width, channels), in steps that a channels-last runtime knows to be free."""
    _, channels, _, width = sizes(features)
    return features.flatten(2).transpose(1, 2).reshape(-1, width, channels)


def from_rows(rows: Tensor, count: int) -> Tensor:
    _, width, channels = sizes(rows)
    return rows.reshape(count, -1, channels).transpose(1, 2).reshape(count, channels, -1, width)
