"""Operations that the parts of wdci-live share.

Planes are (views, channels, height, width), with the views stacked as [lefts, rights].
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import ParamSpec

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import conv, split_views
from wdci_ros.nets.pixels import overridable, sizes

_CACHED_CONSTANT_COUNT = 256  # per function; a frame size needs up to 25
Arguments = ParamSpec("Arguments")


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, hidden_channels: int | None = None) -> None:
        super().__init__()
        hidden = hidden_channels or channels
        self.body = nn.Sequential(conv(channels, hidden), nn.ReLU(), conv(hidden, channels))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features).to(features.dtype)


def affine(values: Tensor, scale: float, offset: float) -> Tensor:
    """`values * scale + offset`, in one kernel."""
    return torch.rsub(values, offset, alpha=-scale)


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """0 up to `start`, and 1 from `end` on."""
    return affine(value, 1 / (end - start), start / (start - end)).clamp(0, 1)


def cache_constant(build: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    """For tensors that depend only on sizes and a device. A CUDA graph cannot upload them."""
    cached: Callable[..., Tensor] = lru_cache(_CACHED_CONSTANT_COUNT)(build)

    @wraps(build)
    def get_constant(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Tensor:
        return (build if torch.compiler.is_compiling() else cached)(*arguments, **keywords)

    return get_constant


def get_channel_constant(values: tuple[float, ...], like: Tensor) -> Tensor:
    """(channels, 1, 1), with the type and device of `like`."""
    return _build_channel_constant(values, like.dtype, like.device)


@cache_constant
def _build_channel_constant(
    values: tuple[float, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    channels = torch.arange(len(values), device=device)[:, None, None]
    terms = [(channels == index) * float(value) for index, value in enumerate(values)]
    return sum(terms[1:], terms[0]).to(dtype)


@overridable
def average_pool(planes: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(planes, factor)


@overridable
def resize(planes: Tensor, height: int, width: int) -> Tensor:
    if sizes(planes)[2:] == [height, width]:
        return planes
    return F.interpolate(planes, (height, width), mode="bilinear")


def upsample(planes: Tensor, factor: int) -> Tensor:
    _, _, height, width = sizes(planes)
    return resize(planes, height * factor, width * factor)


@overridable
def repeat_pixels(planes: Tensor, vertical: int, horizontal: int) -> Tensor:
    return F.interpolate(planes, scale_factor=(vertical, horizontal))


@overridable
def flip_last_axis(values: Tensor) -> Tensor:
    return values.flip(-1)


@overridable
def compute_channel_maximum(planes: Tensor) -> Tensor:
    return planes.amax(1, keepdim=True)


def high_pass(planes: Tensor, size: int) -> Tensor:
    return planes - upsample(average_pool(planes, size), size)


@overridable
def box_filter(planes: Tensor, side: int) -> Tensor:
    """The mean over `side` × `side` values, with zero padding."""
    return F.avg_pool2d(planes, side, stride=1, padding=side // 2)


@cache_constant
def build_interpolation_matrix(length: int, step: int, device: torch.device) -> Tensor:
    """Linear interpolation to `length` values, from one value per `step`."""
    knots = torch.arange(length // step, device=device)
    positions = (torch.arange(length, device=device) + 0.5) / step - 0.5
    return (1 - (positions.clamp(0, length // step - 1)[:, None] - knots).abs()).clamp(min=0)


@cache_constant
def build_gaussian_matrix(
    length: int, input_step: int, output_step: int, sigma: float, device: torch.device
) -> Tensor:
    """Normalised Gaussian filtering of `length` pixels, between two sampling steps."""
    inputs, outputs = (
        (torch.arange(length // step, device=device) + 0.5) * step
        for step in (input_step, output_step)
    )
    distance = (outputs[:, None] - inputs) / sigma
    weights = torch.exp(-0.5 * distance.clamp(-5, 5) ** 2) * (distance.abs() < 5)
    return weights / weights.sum(1, keepdim=True)


def filter_separably(planes: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """`vertical @ planes @ horizontal.T`, in two products that copy nothing."""
    count, channels, height, width = sizes(planes)
    rows = planes.reshape(-1, width) @ horizontal.T
    matrices = vertical.expand(count * channels, -1, -1)
    result = torch.bmm(matrices, rows.reshape(count * channels, height, -1))
    return result.reshape(count, channels, *sizes(result)[1:])


def blur(planes: Tensor, sigma: float) -> Tensor:
    """Gaussian, and normalised at the borders."""
    matrices = (build_gaussian_matrix(n, 1, 1, sigma, planes.device) for n in sizes(planes)[2:])
    return filter_separably(planes, *matrices)


@overridable
def warp(planes: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """Samples `planes` at each position plus `flow`, which may have any resolution.

    `flow` is (views, 2, rows, columns): x and y, in units of half the width and half the height.
    """
    _, _, height, width = sizes(planes)
    identity = _build_identity_grid(height, width, planes.device)
    grid = (resize(flow, height, width) + identity).permute(0, 2, 3, 1)
    return F.grid_sample(planes, grid, "bilinear", padding, align_corners=False)


@cache_constant
def _build_identity_grid(height: int, width: int, device: torch.device) -> Tensor:
    x, y = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (width, height))
    return torch.stack(torch.broadcast_tensors(x, y[:, None]))


@overridable
def warp_other_view(planes: Tensor, disparity: Tensor, frame_width: int) -> Tensor:
    """Each view's partner, aligned with it. `disparity` is in pixels of a `frame_width` image."""
    count = sizes(planes)[0]
    signs = (torch.arange(count, device=planes.device) >= count // 2) * 2.0 - 1
    scale = signs[:, None, None, None] * get_channel_constant((2 / frame_width, 0.0), disparity)
    return warp(torch.cat(split_views(planes)[::-1]), disparity * scale)


def shear(rows: Tensor, length: int, step: int = 1) -> Tensor:
    """result[..., i, j] = rows[..., i, step * i + j], by reshapes, which any runtime has."""
    *batch, count, width = sizes(rows)
    flat = F.pad(rows.reshape(*batch, count * width), (0, step * count))
    return flat.reshape(*batch, count, width + step)[..., :length]


def add_right_view(volume: Tensor) -> Tensor:
    """(2 * pairs, bins, cells), where right[d, x] = left[d, x + d] within each row."""
    _, bin_count, height, width = sizes(volume)
    columns = torch.arange(width, device=volume.device).repeat(height)
    is_outside = columns + torch.arange(bin_count, device=volume.device)[:, None] >= width
    left = volume.flatten(2)
    return torch.cat([left, shear(left, height * width) - (30.0 * is_outside).to(left.dtype)])
