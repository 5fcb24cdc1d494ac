"""Coarse-to-fine Lucas-Kanade optical flow. It has no learned parameters.

A flow is (views, 2, rows, columns), as `ops.warp` takes it: the offset from each knot to the same
surface point in the previous frame.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.live import ops
from wdci_ros.nets.pixels import sizes

KNOT_SPACING = 16  # pixels
INPUT_STRIDE = 4  # the input planes have 1/4 of the frame's size


class PyramidLevel(NamedTuple):
    """Lengths are in pixels. Each prior is the standard deviation of the remaining flow error."""

    stride: int
    wide_sigma: float  # of the window that propagates the flow into textureless areas
    wide_prior: float
    local_sigma: float
    local_prior: float
    step_size: float = 1.0  # central differences underestimate fine gradients, so 1 overshoots


LEVELS = (
    PyramidLevel(16, 300, 8, 60, 0.5),
    PyramidLevel(8, 120, 1.5, 50, 0.35),
    PyramidLevel(4, 60, 1.5, 26, 0.15, 0.75),
)
# For `LiveConfig.uses_rules`: those weights' temporal gate was trained behind these.
RULE_LEVELS = (
    PyramidLevel(32, 250, 1.4, 100, 0.7),
    LEVELS[0],
    PyramidLevel(8, 120, 7, 50, 0.35),
    PyramidLevel(4, 80, 3, 30, 0.3),
    PyramidLevel(4, 40, 4, 24, 0.35),
)
_NOISE_GRADIENT = 0.15  # the squared gradient of noise with unit variance
_MIN_WEIGHT = 0.1
_MIN_VARIANCE = 1e-6
# Channels of the structure tensor: x and y are the gradients, and e is the temporal error.
_XX, _XY, _YY, _XE, _YE = range(5)


class FlowEstimator(nn.Module):
    def __init__(self, levels: tuple[PyramidLevel, ...] = LEVELS) -> None:
        super().__init__()
        self._levels = levels

    def forward(self, current: Tensor, previous: Tensor, flow: Tensor) -> Tensor:
        """Refines the initial `flow`."""
        pair = torch.cat([current, previous], dim=1)
        for level in self._levels:
            factor = level.stride // INPUT_STRIDE
            planes = (
                ops.average_pool(pair, factor).chunk(2, 1) if factor > 1 else (current, previous)
            )
            flow = self._refine(planes[0], planes[1], flow, level)
        return flow

    def _refine(
        self, current: Tensor, previous: Tensor, flow: Tensor, level: PyramidLevel
    ) -> Tensor:
        """One Gauss-Newton step, in this level's pixels. A wide window gives the local prior."""
        _, _, height, width = sizes(current)
        frame_size, device = (height * level.stride, width * level.stride), current.device

        def build_windows(input_step: int, sigma: float) -> list[Tensor]:
            return [
                ops.build_gaussian_matrix(side, input_step, KNOT_SPACING, sigma, device)
                for side in frame_size
            ]

        padding = "reflect" if min(height, width) > 1 else "replicate"  # no gradient at the border
        pair = F.pad(torch.cat([current, ops.warp(previous, flow)], 1), (1,) * 4, padding)
        floor = ops.get_channel_constant((0.5, 0, 0.5, 0, 0, 1), flow) * _MIN_VARIANCE
        products = floor.addcmul(*F.conv2d(pair, _build_factor_kernel(device)).chunk(2, 1))
        moments = ops.filter_separably(products, *build_windows(level.stride, level.local_sigma))
        tensor, variance = moments.split([5, 1], dim=1)

        # Knots are weighted by inverse residual variance, less the gradient that is only noise.
        trace = tensor[:, _XX, None] + tensor[:, _YY, None]
        signal_share = ops.affine(variance / trace, -_NOISE_GRADIENT, 1).clamp(min=_MIN_WEIGHT)
        local = tensor * (signal_share / variance)

        wide_damping = (level.stride**2 / (level.wide_sigma * level.wide_prior)) ** 2
        local_damping = (level.stride**2 / (level.local_sigma * level.local_prior)) ** 2
        wide = ops.filter_separably(local, *build_windows(KNOT_SPACING, level.wide_sigma))
        prior = _solve(wide, wide_damping, (local_damping, local_damping), _XE)
        units = 2 * level.step_size / width, 2 * level.step_size / height
        return flow + _solve(local + prior, local_damping, units, 0)


def _solve(tensor: Tensor, damping: float, scales: tuple[float, float], start: int) -> Tensor:
    """Solves the 2×2 normal equations at each knot, and multiplies x and y by `scales`.

    These are the channels from `start` on. The channels before them are 0.
    """
    kernel = _build_cramer_kernel(scales, start, tensor.device)
    bias = damping * (kernel[:, _XX] + kernel[:, _YY]).flatten()
    products = torch.mul(*F.conv2d(tensor, kernel, bias).chunk(2, 1))
    numerators, determinant = torch.sub(*products.chunk(2, 1)).split([start + 2, 1], dim=1)
    return numerators / determinant


@ops.cache_constant
def _build_factor_kernel(device: torch.device) -> Tensor:
    """From (current, warped) to the first factors of xx, xy, yy, xe, ye and ee, and the second."""
    first, centre, last = torch.eye(3, device=device)
    x = (centre[:, None] * (last - first) / 4).expand(2, 3, 3)
    y, pixel = x.transpose(1, 2), centre[:, None] * centre
    error = torch.stack([pixel, -pixel])
    return torch.stack([x, x, y, x, y, error, x, y, y, error, error, error])


@ops.cache_constant
def _build_cramer_kernel(scales: tuple[float, float], start: int, device: torch.device) -> Tensor:
    """Selects the first factors of the products in Cramer's rule, and then the second ones."""
    unit = torch.eye(5, device=device)
    xx, xy, yy, xe, ye = unit
    x_scale, y_scale = scales
    # The factor 1.001 keeps the determinant positive.
    groups = (
        (x_scale * yy, y_scale * xx, 1.001 * xx),
        (x_scale * xy, y_scale * xy, xy),
        (xe, ye, yy),
        (ye, xe, xy),
    )
    rows = [row for group in groups for row in (*0 * unit[:start], *group)]
    return torch.stack(rows)[..., None, None]
