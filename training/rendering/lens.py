"""Optical effects before the sensor: blur, glare, smear and motion blur."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.synthesis.cameras import log_uniform

_GLARE_DOWNSCALE = 4  # glare is smooth, so it is worked out at a smaller size
_STREAK = 61  # cells long
_BLUR_STEPS = 7


@dataclass(frozen=True)
class Lens:
    softness: float  # pixels
    glare: float  # the share of a lamp's light that spreads around it
    streak: float  # the share that a dirty window spreads into a streak
    streak_angle: float
    column_smear: float  # the share that a CCD adds to the lamp's columns

    @classmethod
    def draw(cls, rng: Generator) -> "Lens":
        streak = log_uniform(rng, 0.005, 0.05) * (rng.random() < 0.35)
        smear = log_uniform(rng, 0.001, 0.02) * (rng.random() < 0.15)
        softness, glare = rng.uniform(0.3, 0.75), log_uniform(rng, 0.003, 0.03)
        return cls(softness, glare, streak, rng.uniform(0, np.pi), smear)

    def __call__(self, light: Image, view: int) -> Image:
        """Each view has its own window, so the streaks do not match."""
        height, width = light.shape[:2]
        small = width // _GLARE_DOWNSCALE, height // _GLARE_DOWNSCALE
        lamps = cv2.resize(np.maximum(light - 2, 0), small, interpolation=cv2.INTER_AREA)
        angle, middle = self.streak_angle + 0.25 * view, _STREAK // 2
        y_offsets, x_offsets = np.mgrid[:_STREAK, :_STREAK] - middle
        axial = x_offsets * np.cos(angle) + y_offsets * np.sin(angle)
        line = np.exp(
            -((y_offsets * np.cos(angle) - x_offsets * np.sin(angle)) ** 2) - abs(axial) / 8
        )
        halo = (1 + (y_offsets**2 + x_offsets**2) / 6) ** -1.5
        kernel = self.streak * line / line.sum() + self.glare * halo / halo.sum()
        kernel *= np.maximum(1 - (y_offsets**2 + x_offsets**2) / middle**2, 0)
        stray_light = cv2.filter2D(lamps, -1, kernel, borderType=cv2.BORDER_CONSTANT).clip(min=0)
        stray_light += self.column_smear * lamps.mean(0)
        return cv2.GaussianBlur(light, (0, 0), self.softness) + cv2.resize(
            stray_light, (width, height)
        )


def apply_motion_blur(light: Image, travel: Image) -> Image:
    """`travel` is each pixel's displacement during the exposure."""
    if np.abs(travel).max() < 0.5:
        return light
    locations = np.dstack(np.meshgrid(*map(np.arange, light.shape[1::-1]))).astype(np.float32)
    total = np.zeros_like(light)
    for share in np.linspace(-0.5, 0.5, _BLUR_STEPS, dtype=np.float32):
        x, y = cv2.split(locations + share * travel)
        total += cv2.remap(light, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return total / _BLUR_STEPS
