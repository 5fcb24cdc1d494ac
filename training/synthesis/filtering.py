"""A camera's own denoising and sharpening, as what they do to each spatial frequency."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wdci_ros.camera.images import Image, to_grey
from wdci_ros.nets.live.corrections import FREQUENCIES, build_filter_kernel


@dataclass(frozen=True)
class Filtering:
    """The gains at `FREQUENCIES`, which are the same in every direction."""

    luma: tuple[float, ...] = (1.0,) * len(FREQUENCIES)
    chroma: tuple[float, ...] = (1.0,) * len(FREQUENCIES)

    @cached_property
    def _build_kernels(self) -> tuple[Image, Image]:
        return build_filter_kernel(self.luma), build_filter_kernel(self.chroma)

    def __call__(self, image: Image) -> Image:
        """Of floats, (H, W, 1 or 3)."""
        luma, chroma = self._build_kernels
        if image.shape[2] == 1:
            return cv2.filter2D(image, -1, luma)[..., None]
        difference = cv2.filter2D(to_grey(image), -1, luma - chroma)
        return cv2.filter2D(image, -1, chroma) + difference[..., None]


def compute_sharpening(gains: Sequence[float]) -> tuple[float, ...]:
    """The frequency response at strong edges, given the response that noise gets.

    The denoiser preserves edges, so they get the full sharpening. The exponents were fitted on
    validation scenes, behind a bilateral filter and an unsharp mask.
    """
    highest = np.maximum.accumulate(np.maximum(gains, 1))
    return tuple(np.maximum(highest * np.power(gains, 0.4), 1).tolist())


@dataclass(frozen=True)
class EdgePreservingFilter:
    """The filtering, except that detail over `threshold` times the usual one is only sharpened."""

    filtering: Filtering
    threshold: float

    def __call__(self, image: Image) -> Image:
        sharpening = compute_sharpening(self.filtering.luma)
        denoising = np.divide(self.filtering.luma, sharpening).tolist()
        grey = to_grey(image) if image.shape[2] == 3 else image[..., 0]
        detail = grey - cv2.filter2D(grey, -1, build_filter_kernel(denoising))
        limit = self.threshold * float(np.median(np.abs(detail[::2, ::2])))
        edge_preserved = cv2.filter2D(
            detail - detail.clip(-limit, limit), -1, build_filter_kernel(sharpening)
        )
        return self.filtering(image) + edge_preserved[..., None]
