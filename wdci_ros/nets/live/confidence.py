"""Per cell: whether a match is right and visible, and whether its disparity is right."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import conv
from wdci_ros.nets.live import ops

CONFIDENCE_WIDTH = 16


class ConfidenceHead(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        width = CONFIDENCE_WIDTH
        self.features, self.hints = conv(channels, width, 1), conv(3, width, 1)
        self.support = conv(5, width, 1, bias=False)
        self.context = conv(width, width)
        self.decide = conv(width, 2, 1)
        for parameter in self.decide.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, features: Tensor, peak_probability: Tensor, hints: Tensor, support: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The hidden features, and offsets to the match logit and to the confidence logit."""
        peak = ops.affine(peak_probability.detach(), 0.5, -0.25)
        inputs = torch.cat([peak, hints[:, :2], support, hints[:, 2:]], dim=1)
        weight = 8 * torch.cat([self.hints.weight, self.support.weight], dim=1)
        hidden = self.features(features) + F.conv2d(inputs.to(weight), weight, self.hints.bias)
        hidden = F.relu(self.context(F.relu(hidden))).to(features.dtype)
        weight, bias = (4 * parameter for parameter in self.decide.parameters())
        return hidden, F.conv2d(hidden, weight, bias).float()


def compute_support(detail: Tensor, difference: Tensor) -> Tensor:
    """How much detail the views have in common around each cell, in 0..1.

    The inputs have 1/2 size: a view's high-pass luma, and the aligned other view's minus that. The
    channels are the correlation over 12 pixels, that over 44, and the ratio of their covariances.
    """
    products = torch.cat([detail * (detail + difference), difference * difference], dim=1)
    products = ops.average_pool(products, 2)
    local, energy = ops.box_filter(products, 3).chunk(2, dim=1)
    covariances = torch.cat([local, ops.box_filter(products[:, :1], 11)], dim=1).clamp(min=0)
    noise = ops.affine(energy, 0.5, 1e-6)
    # The noise term makes the ratio 1 where the texture is too faint to measure.
    ratio = torch.div(*torch.add(covariances, noise, alpha=0.1).chunk(2, dim=1)).clamp(max=1)
    return torch.cat([covariances / (covariances + noise), ratio], dim=1)
