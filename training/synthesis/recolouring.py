"""Colour and tone augmentation of daylight scenes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image, to_grey

_MIDDLE = 0.45  # the fixed point of the high-contrast tone curve


class Recolouring(NamedTuple):
    """Photographs get `order` and `curve`. Rendered light does not."""

    order: tuple[int, ...] = (0, 1, 2)  # of the channels
    curve: Image = np.arange(256, dtype=np.uint8)
    is_mono: bool = False

    def with_shuffled_channels(self, rng: Generator) -> "Recolouring":
        order = tuple(rng.permutation(3))
        curve = self._apply_curve(2 ** rng.uniform(-0.3, 0.3), rng.uniform(1, 1.12))
        return self._replace(order=order, curve=curve)

    def with_higher_contrast(self, rng: Generator) -> "Recolouring":
        contrast = rng.uniform(1.05, 1.8)
        gain = _MIDDLE ** (1 - contrast) * 2 ** rng.normal(-0.27, 0.18)
        return self._replace(curve=self._apply_curve(contrast, gain))

    def blank(self, level: int) -> "Recolouring":
        return self._replace(curve=np.full_like(self.curve, level))

    def __call__(self, image: Image) -> Image:
        if image.dtype == np.dtype(np.uint8):
            changed = cv2.LUT(cv2.transform(image, np.eye(3)[list(self.order)]), self.curve)
        else:
            changed = image.astype(np.float32)
        return to_grey(changed)[..., None] if self.is_mono else changed

    def _apply_curve(self, power: float, gain: float) -> Image:
        levels = gain * (self.curve / 255) ** power
        return np.asarray(np.rint(255 * np.minimum(levels, 1)), np.uint8)
