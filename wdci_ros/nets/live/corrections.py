"""Corrects the faults of one camera, which `wdci tune` measures. Shipped models have none.

Both faults extend beyond the denoiser's receptive field, and the block cost volume, which does not
learn, would take them for texture.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from wdci_ros.nets.live import ops
from wdci_ros.nets.pixels import sizes, to_luma

FREQUENCIES = (0.06, 0.125, 0.2, 0.28, 0.375, 0.5)  # cycles per pixel
_KERNEL_RADIUS, _SPECTRUM_SIZE = 6, 32
_BLOCK_SIZE = 4
_BAND_HEIGHT, _SMOOTHING_SIGMA = 8, 11
_ITERATION_COUNT = 3
_CLIPPING_RAMP = (0.95, 0.85)
_BLACK_RAMP = (0.3, 1.2)  # levels in units of the stripes' amplitude; pure black shows none
_OUTLIER_RAMP = (9.0, 5.0)  # in the same units; a stronger line belongs to the scene


def build_filter_kernel(gains: Sequence[float]) -> NDArray[np.float32]:
    """An isotropic filter with these gains at `FREQUENCIES`, and a DC gain of 1."""
    frequency = np.hypot(np.fft.fftfreq(_SPECTRUM_SIZE)[:, None], np.fft.rfftfreq(_SPECTRUM_SIZE))
    response = np.fft.irfft2(np.interp(frequency, (0, *FREQUENCIES), (1, *gains)))
    side = 2 * _KERNEL_RADIUS + 1
    kernel = np.roll(response, (_KERNEL_RADIUS, _KERNEL_RADIUS), (0, 1))[:side, :side]
    return np.asarray(kernel + (1 - kernel.sum()) / kernel.size, np.float32)


class CameraCorrections(nn.Module):
    """`stripes` is the standard deviation of the column offsets, as a share of white, and the
    gamma of the tone curve after them. `equaliser` holds luma gains for `build_filter_kernel`.
    """

    kernels: Tensor

    def __init__(
        self, stripes: tuple[float, float] | None, equaliser: Sequence[float] | None
    ) -> None:
        super().__init__()
        self._stripes, self._has_equaliser = stripes, equaliser is not None
        if equaliser is not None:
            change = build_filter_kernel(equaliser)
            change[_KERNEL_RADIUS, _KERNEL_RADIUS] -= 1
            # Convolutions are slow with one output channel, so each pixel of a block gets its own.
            shifted = [
                np.pad(change, [(start, _BLOCK_SIZE - 1 - start) for start in position])
                for position in np.ndindex(_BLOCK_SIZE, _BLOCK_SIZE)
            ]
            kernels = torch.from_numpy(np.stack(shifted)[:, None])
            self.register_buffer("kernels", kernels, persistent=False)

    def forward(self, planes: Tensor, black_level: Tensor) -> Tensor:
        """`black_level` is (views, 1), or (1, 1) for all."""
        corrected = planes
        if self._stripes:
            corrected = _remove_stripes(corrected.float(), black_level, *self._stripes)
        if self._has_equaliser:
            luma = F.pad(to_luma(corrected.float()), (_KERNEL_RADIUS,) * 4, mode="replicate")
            blocks = F.conv2d(luma, self.kernels, stride=_BLOCK_SIZE)
            corrected = corrected + F.pixel_shuffle(blocks, _BLOCK_SIZE)
        return corrected.to(planes.dtype)


def _remove_stripes(planes: Tensor, black_level: Tensor, amplitude: float, gamma: float) -> Tensor:
    """A column's offset is its robust mean difference from its neighbours in textureless areas."""
    count, channels, _, width = sizes(planes)
    reduction = ops.build_gaussian_matrix(width, 1, _BAND_HEIGHT, _SMOOTHING_SIGMA, planes.device)
    expansion = ops.build_interpolation_matrix(width, _BAND_HEIGHT, planes.device)

    def smooth_rows(rows: Tensor) -> Tensor:
        return rows @ reduction.T @ expansion.T

    banded = planes.reshape(count * channels, -1, _BAND_HEIGHT, width)
    bands = banded.mean(2)
    level = smooth_rows(bands)
    signal = (level.reshape(count, -1) - black_level).clamp(min=0).reshape(sizes(level))
    # The stripes' amplitude after the tone curve, which expands them in the shadows.
    unit = amplitude / gamma * (signal**gamma + amplitude) ** (1 / gamma - 1)
    offsets = (bands - level) / unit
    is_unclipped = ops.ramp(level, *_CLIPPING_RAMP) * ops.ramp(level / unit, *_BLACK_RAMP)
    estimate = 0 * offsets[:, :1]
    for _ in range(_ITERATION_COUNT):
        error = (offsets - estimate) ** 2
        weight = is_unclipped / (smooth_rows(error) + error / 2 + 0.1)
        estimate = (weight * offsets).sum(1, keepdim=True) / (weight.sum(1, keepdim=True) + 1)
    stripes = estimate * ops.ramp(estimate.abs(), *_OUTLIER_RAMP) * unit * is_unclipped
    return (banded - stripes[:, :, None]).reshape(sizes(planes))
