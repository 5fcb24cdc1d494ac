"""What generated surfaces are painted with: photographs and noise fields."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from wdci_ros.camera.images import Image
from wdci_training.synthesis.device.image_store import ImageStore

NOISE_FIELD_COUNT = 16  # the last has a flat spectrum, and the others fall ever more steeply
_NOISE_SIDE = 512
_SHARPENING = 0.6  # offsets the mean blur of bilinear sampling


class Textures(NamedTuple):
    photographs: ImageStore  # sRGB in 0..1, minus each photograph's mean
    mean_colours: Tensor  # (photographs, 3)
    noise: ImageStore  # two independent channels of unit variance

    @classmethod
    def create(cls, photographs: Sequence[Image], device: torch.device) -> "Textures":
        """From 8-bit RGB. Without any, noise fields take their place."""
        noise = _generate_noise_fields()
        images = [photograph.astype(np.float32) / 255 for photograph in photographs]
        images = images or [0.45 + 0.12 * field[..., [0, 0, 0]] for field in noise]
        means = np.array([image.mean((0, 1)) for image in images], np.float32)
        details = [
            image - mean + _SHARPENING * (image - cv2.GaussianBlur(image, (3, 3), 0.6))
            for image, mean in zip(images, means, strict=True)
        ]
        return cls(
            ImageStore.create(details, device),
            torch.tensor(means, device=device),
            ImageStore.create(noise, device),
        )


def _generate_noise_fields() -> list[Image]:
    rng = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(_NOISE_SIDE)[:, None], np.fft.rfftfreq(_NOISE_SIDE))
    fields = []
    for exponent in (*np.linspace(-2.0, -0.8, NOISE_FIELD_COUNT - 1), 0):
        cutoff = 20 if exponent == 0 else np.exp(rng.uniform(np.log(3), np.log(80)))
        response = (frequency + rng.uniform(0.004, 0.02)) ** exponent
        spectrum = np.fft.rfft2(rng.standard_normal((2, _NOISE_SIDE, _NOISE_SIDE)))
        field = np.fft.irfft2(
            spectrum * response * np.exp(-cutoff * frequency**2) * (frequency > 0)
        )
        fields.append((field / field.std()).transpose(1, 2, 0).astype(np.float32))
    return fields
