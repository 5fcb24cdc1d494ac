"""The 2-D Haar transform, alone and folded into a neighbouring convolution."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import Convolution
from wdci_ros.nets.pixels import sizes

# One 2x2 filter for each of LL, HL, LH and HH. They are orthonormal, so they also invert.
_FILTERS = (
    ((0.5, 0.5), (0.5, 0.5)),
    ((-0.5, 0.5), (-0.5, 0.5)),
    ((-0.5, -0.5), (0.5, 0.5)),
    ((0.5, -0.5), (-0.5, 0.5)),
)


class Haar(nn.Module):
    """Maps C channels to 4C at half the size, ordered [LL, HL, LH, HH], and back."""

    kernel: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = torch.einsum("byx,oi->boiyx", torch.tensor(_FILTERS), torch.eye(channels))
        self.register_buffer("kernel", kernel.flatten(0, 1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return F.conv2d(image, self.kernel, stride=2)

    def inverse(self, bands: Tensor) -> Tensor:
        return F.conv_transpose2d(bands, self.kernel, stride=2)


class InverseHaar(Haar):
    def forward(self, image: Tensor) -> Tensor:
        return self.inverse(image)


class HaarDown(nn.Module):
    """Haar, then a convolution over its bands, run as one strided convolution."""

    def __init__(self, channels: int, out_channels: int, size: int = 1) -> None:
        super().__init__()
        self.haar = Haar(channels)
        self.mix = nn.Conv2d(4 * channels, out_channels, size)
        self.padding, self.convolution = size - 1, Convolution()

    def get_kernel(self, channels: int) -> Tensor:
        """One input channel stands for equal values in all of them."""
        out_channels, _, size, _ = sizes(self.mix.weight)
        # `Haar.inverse` as a matrix product, which OpenVINO can fold into a constant.
        bands = self.mix.weight.reshape(out_channels, 4, -1).transpose(1, 2)
        filters = self.haar.kernel[:: self.mix.in_channels // 4, 0].flatten(1)
        blocks = (bands @ filters).reshape(out_channels, -1, size, size, 2, 2)
        kernel = blocks.transpose(3, 4).reshape(out_channels, -1, 2 * size, 2 * size)
        return kernel.sum(1, keepdim=True) if channels == 1 else kernel

    def forward(self, image: Tensor) -> Tensor:
        kernel = self.get_kernel(sizes(image)[1])
        return self.convolution(image, kernel, self.mix.bias, 2, self.padding).to(image.dtype)


class HaarUp(nn.Module):
    """A 1x1 convolution to bands, then inverse Haar, run as one transposed convolution.

    With `is_horizontal`, it has only the bands LL and HL, and doubles only the width.
    """

    def __init__(self, channels: int, out_channels: int, is_horizontal: bool = False) -> None:
        super().__init__()
        self.haar, self.out_channels = Haar(out_channels), out_channels
        self.stride = (1 if is_horizontal else 2, 2)
        self.mix = nn.Conv2d(channels, 2 * self.stride[0] * out_channels, 1, bias=False)

    def get_kernel(self) -> Tensor:
        filters = self.haar.kernel[: self.mix.out_channels, :, : self.stride[0]]
        return F.conv_transpose2d(self.mix.weight.transpose(0, 1), filters)

    def forward(self, features: Tensor) -> Tensor:
        return F.conv_transpose2d(features, self.get_kernel(), stride=self.stride)
