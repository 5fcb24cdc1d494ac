"""The losses of both papers. `low_` ones supervise WDCI-Net's 1/8-size output."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from pytorch_msssim import SSIM, ssim
from torch import Tensor, nn

_SSIM_WINDOW = 11


def compute_frequency_loss(image: Tensor, target: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft2(image - target)).abs().mean()


def compute_spatial_loss(image: Tensor, target: Tensor) -> Tensor:
    min_side = min(image.shape[2:])
    window = _choose_window_size(min(_SSIM_WINDOW, min_side - 1 + min_side % 2), image.device)
    return 1 - ssim(image, target, data_range=1, win=window)


@cache
def _choose_window_size(size: int, device: torch.device) -> Tensor:
    """Made once, since a CUDA graph cannot upload it."""
    return SSIM(win_size=size).win.to(device)


def compute_total_variation(image: Tensor, _: Tensor) -> Tensor:
    return image.diff(dim=2).abs().mean() + image.diff(dim=3).abs().mean()


FULL_SIZE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "frequency": compute_frequency_loss,
    "spatial": compute_spatial_loss,
    "total_variation": compute_total_variation,
    "l1": F.l1_loss,
    "l2": F.mse_loss,
}
LOW_BAND = ("low_frequency", "low_spatial", "low_perceptual")


def create_haar_transforms(levels: int) -> tuple[nn.Module, nn.Module]:
    """pytorch-wavelets' forward and inverse transform. They need float32."""
    warnings.filterwarnings("ignore", ".*pkg_resources")
    from pytorch_wavelets import DWTForward, DWTInverse

    return DWTForward(J=levels, wave="haar"), DWTInverse(wave="haar")
