"""The left view's disparity and confidence for each pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.haar import HaarUp
from wdci_ros.nets.layers import Convolution, conv
from wdci_ros.nets.live import ops
from wdci_ros.nets.live.config import CELL_SIZE
from wdci_ros.nets.live.ops import ResidualBlock
from wdci_ros.nets.pixels import convolve_to_pixels, sizes

_FILTER_COUNT, _WIDTH, _CONTEXT_WIDTH = 16, 32, 48
_INPUT_GAIN = 8.0
_MIN_AMPLITUDE = 0.015


class DepthHead(nn.Module):
    """Finds what the cells miss, such as a wire, in the full-size residual between the views.

    A learned filter bank reads that residual, the luma and the temporal change. The logarithms of
    its rectified means give the residual relative to the noise, and the direction of the gradient.
    Each pixel then gets a confidence, and a weight that moves its disparity from the bilinear value
    towards the nearest or the farthest of the 3×3 cells around it.
    """

    def __init__(self, feature_channels: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(3, _FILTER_COUNT, 6, stride=2, padding=2)
        self.downsample = nn.Conv2d(_FILTER_COUNT, _WIDTH, 2, stride=2)
        self.merge = conv(_FILTER_COUNT + feature_channels + 3, _WIDTH, 1)
        self.context = nn.Sequential(
            nn.Conv2d(_WIDTH, _CONTEXT_WIDTH, 4, stride=4),
            ResidualBlock(_CONTEXT_WIDTH),
            nn.ConvTranspose2d(_CONTEXT_WIDTH, _WIDTH, 4, stride=4, bias=False),
        )
        self.block = ResidualBlock(_WIDTH)
        self.upsample = HaarUp(_WIDTH, _FILTER_COUNT)
        self.output = conv(_FILTER_COUNT, 2 * 2**2)
        self.input_convolution, self.output_convolution = Convolution(), Convolution()
        with torch.no_grad():
            self.filters.weight -= self.filters.weight.mean((2, 3), keepdim=True)
            for parameter in self.output.parameters():
                parameter.zero_()

    def forward(
        self, planes: list[Tensor], features: Tensor, disparity: Tensor, logit: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`planes` have full size. `features`, `disparity` and its confidence `logit` have 1/4."""
        dtype = features.dtype
        signs = ops.get_channel_constant((1, -1), disparity)
        cells = disparity.detach()
        extremes = signs * F.max_pool2d(cells * signs, 3, 1, 1)  # the largest and the smallest
        columns = torch.arange(sizes(disparity)[3], device=disparity.device) * CELL_SIZE
        references = torch.cat([extremes, columns.to(disparity).expand_as(disparity)], dim=1)
        offsets = references - cells
        geometry = (offsets / (offsets.abs() + CELL_SIZE)).to(dtype)

        stacked = torch.cat(planes, dim=1).to(dtype, memory_format=torch.channels_last)
        weight = _INPUT_GAIN * self.filters.weight
        responses = self.input_convolution(stacked, weight, self.filters.bias, 2, 2).to(dtype)
        responses = F.relu(responses)
        amplitudes = F.avg_pool2d(responses, 4, 2, 1) + _MIN_AMPLITUDE
        hidden = self.merge(torch.cat([amplitudes.log().to(dtype), features, geometry], dim=1))
        hidden = hidden + self.downsample(responses).to(dtype)
        hidden = self.block(hidden + self.context(hidden))
        hidden = F.relu(self.upsample(hidden) + responses)
        kernels = zip(
            self.output.weight.chunk(2), self.output.get_parameter("bias").chunk(2), strict=True
        )
        selection, logit_offset = (
            convolve_to_pixels(hidden, weight, bias, self.output_convolution).permute(0, 3, 1, 2)
            for weight, bias in kernels
        )

        disparity, logit = ops.upsample(disparity, CELL_SIZE), ops.upsample(logit, CELL_SIZE)
        largest, smallest = (
            ops.repeat_pixels(plane, CELL_SIZE, CELL_SIZE) for plane in extremes.split([1, 1], 1)
        )
        selection = torch.tanh(selection)
        target = torch.where(selection >= 0, largest - disparity, disparity - smallest)
        return disparity.addcmul(selection, target), logit + logit_offset
