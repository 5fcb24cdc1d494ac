"""A measured camera's own denoising and sharpening. `synthesis.filtering` defines them."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.live.corrections import build_filter_kernel
from wdci_ros.nets.pixels import to_luma
from wdci_training.synthesis.filtering import Filtering, compute_sharpening
from wdci_training.synthesis.measured import MeasuredCamera

_MEDIAN_PER_MEAN = 0.845  # of the absolute value of Gaussian noise


class FilterKernels(NamedTuple):
    luma: Tensor
    chroma: Tensor
    denoising: Tensor
    sharpening: Tensor

    @classmethod
    def create(cls, camera: MeasuredCamera | None, device: torch.device) -> "FilterKernels | None":
        if camera is None or Filtering(camera.luma_gains, camera.chroma_gains) == Filtering():
            return None
        sharpening = compute_sharpening(camera.luma_gains)
        denoising = np.divide(camera.luma_gains, sharpening).tolist()
        gains = camera.luma_gains, camera.chroma_gains, denoising, sharpening
        return cls(*(torch.tensor(build_filter_kernel(g), device=device) for g in gains))


def apply_filtering(image: Tensor, kernels: FilterKernels, edge_threshold: Tensor) -> Tensor:
    """Detail over `edge_threshold` times the typical one is sharpened, but not denoised."""
    luma = to_luma(image)
    detail = luma - _convolve(luma, kernels.denoising)
    limit = edge_threshold * _MEDIAN_PER_MEAN * detail.abs().mean((-2, -1), keepdim=True)
    edges = _convolve(detail - detail.clamp(-limit, limit), kernels.sharpening)
    return _convolve(image, kernels.chroma) + _convolve(luma, kernels.luma - kernels.chroma) + edges


def _convolve(images: Tensor, kernel: Tensor) -> Tensor:
    planes = F.pad(images.flatten(0, 2)[None], (len(kernel) // 2,) * 4, "reflect")
    count = planes.shape[1]
    return F.conv2d(planes, kernel.expand(count, 1, -1, -1), groups=count).view_as(images)
