"""Cutting stereo crops out of scenes without breaking their geometry."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.recipe import Augmentation
from wdci_training.synthesis.light import Window


class CropViews(NamedTuple):
    """Arrays that share their first three axes: (left and right, H, W)."""

    bright: Image  # 8-bit sRGB, or floats of linear light in which white is 1
    dark: Image | None = None  # in 0..255; floats if the files have more than 8 bits
    disparity: Image | None = None

    def indexed(self, *index: slice) -> "CropViews":
        return CropViews(*(None if array is None else array[index] for array in self))  # type: ignore[arg-type]


def resample_frame(
    views: CropViews, size: tuple[int, int], shares: Augmentation, rng: Generator
) -> CropViews:
    """Applies a random flip, crop and resize to both views."""
    forward, backward = slice(None), slice(None, None, -1)
    mirror = backward if rng.random() < shares.mirror else forward  # it also swaps the cameras
    upright = backward if rng.random() < shares.upside_down else forward
    spans = []
    for length, minimum in zip(views.bright.shape[1:3], size, strict=True):
        crop_length = max(int(length * min(rng.uniform(0.55, 1.2), 1)), min(minimum, length))
        start = int(rng.integers(length - crop_length + 1))
        spans.append(slice(start, start + crop_length))
    return views.indexed(mirror, upright, mirror).indexed(forward, *spans)


def crop_views(
    views: CropViews, size: tuple[int, int], shares: Augmentation, rng: Generator
) -> tuple[CropViews, Window]:
    height, width = views.bright.shape[1:3]
    scale = 1.0
    # Resampling would change the real noise.
    if views.dark is None and rng.random() < shares.rescale:
        scale = 2 ** rng.uniform(-0.7, 0.4)
    scale = max(scale, size[0] / height, size[1] / width)
    rows, columns = min(round(size[0] / scale), height), min(round(size[1] / scale), width)
    top, start = int(rng.integers(height - rows + 1)), int(rng.integers(width - columns + 1))

    def resample(array: Image, interpolation: int) -> Image:
        parts = array[:, top : top + rows, start : start + columns]
        parts = parts.astype(
            np.uint8 if array.dtype == np.dtype(np.uint8) else np.float32, order="C"
        )
        return np.stack(
            [cv2.resize(part, size[::-1], interpolation=interpolation) for part in parts]
        )

    dark = None if views.dark is None else resample(views.dark, cv2.INTER_LINEAR)
    # Cubic interpolation would ring around the lamps in linear light.
    upscale_interpolation = (
        cv2.INTER_CUBIC if views.bright.dtype == np.dtype(np.uint8) else cv2.INTER_LINEAR
    )
    bright = resample(views.bright, cv2.INTER_AREA if scale < 1 else upscale_interpolation)
    window_area = Window.from_size(*size)
    window = Window(
        (top + window_area.rows * rows) / height, (start + window_area.columns * columns) / width
    )
    return CropViews(bright, dark), window
