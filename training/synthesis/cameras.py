"""What simulated cameras share, and the papers' one.

A camera maps a view's linear light (H, W, 1 or 3) to a dark image in 0..1.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image

# Where red lies in each 2x2 block, and OpenCV's bilinear and edge-aware codes for that layout.
_BAYER = (
    ((0, 0), cv2.COLOR_BayerBG2RGB, cv2.COLOR_BayerBG2RGB_EA),
    ((0, 1), cv2.COLOR_BayerGB2RGB, cv2.COLOR_BayerGB2RGB_EA),
    ((1, 0), cv2.COLOR_BayerGR2RGB, cv2.COLOR_BayerGR2RGB_EA),
    ((1, 1), cv2.COLOR_BayerRG2RGB, cv2.COLOR_BayerRG2RGB_EA),
)
# LFENet's ranges of (alpha and beta, gamma), by the source of the image.
PAPER_RANGES = {
    "holopix": ((0.53, 0.58), (1.3, 1.5)),
    "flickr": ((0.62, 0.65), (1.5, 1.7)),
    "kitti": ((0.65, 0.68), (1.55, 1.65)),
}
PAPER_DARKEST = ((0.80, 0.85), (3.0, 3.2))
_UINT8_LEVELS, _UINT16_LEVELS = (
    np.linspace(0, 1, count, dtype=np.float32) for count in (2**8, 2**16)
)
_SRGB = np.where(
    _UINT16_LEVELS <= 0.0031308, _UINT16_LEVELS * 12.92, 1.055 * _UINT16_LEVELS ** (1 / 2.4) - 0.055
)


def decode_srgb_table(level: Image) -> Image:
    """The light that the sRGB curve shows at these levels in 0..1."""
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)


_LINEAR = decode_srgb_table(_UINT8_LEVELS)


def to_linear(image: Image) -> Image:
    """From 8-bit sRGB. Floats are linear already, and are copied."""
    if image.dtype != np.dtype(np.uint8):
        return image.astype(np.float32)
    return cv2.LUT(image, _LINEAR).reshape(image.shape)


def to_srgb(linear: Image) -> Image:
    return np.asarray(_SRGB.take(_to_uint16(linear)))


def to_photograph(light: Image) -> Image:
    """Converts linear light to 8-bit sRGB. 8-bit input is returned unchanged."""
    if light.dtype == np.dtype(np.uint8):
        return light
    return np.rint(255 * to_srgb(light.astype(np.float32))).astype(np.uint8)


def to_extended_srgb(linear: Image) -> Image:
    """The same curve, continued past white."""
    encoded_highlights = (
        1.055 * cv2.pow(np.maximum(linear, 1), 1 / 2.4).reshape(linear.shape) - 1.055
    )
    return np.asarray(to_srgb(linear) + encoded_highlights)


def _to_uint16(image: Image) -> Image:
    return np.asarray(np.clip(image * 65535 + 0.5, 0, 65535)).astype(np.uint16)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_gaussian(rng: Generator, *shape: int) -> Image:
    return rng.standard_normal(shape, dtype=np.float32)


def quantise(image: Image, bits: int) -> Image:
    return np.asarray(np.rint(image * (2**bits - 1)) / (2**bits - 1))


@dataclass(frozen=True)
class Mosaic:
    """A Bayer filter and its demosaicing. Mono images pass through."""

    layout: int = 0
    edge_aware: bool = False

    @classmethod
    def draw(cls, rng: Generator) -> "Mosaic":
        return cls(int(rng.integers(4)), bool(rng.random() < 0.4))

    def sample(self, image: Image, gains: tuple[float, ...] = (1, 1, 1)) -> Image:
        if image.shape[2] == 1:
            return image[..., 0]
        (row, column), *_ = _BAYER[self.layout]
        raw = image[..., 1] * gains[1]
        raw[row::2, column::2] = image[row::2, column::2, 0] * gains[0]
        raw[1 - row :: 2, 1 - column :: 2] = image[1 - row :: 2, 1 - column :: 2, 2] * gains[2]
        return np.asarray(raw)

    def demosaic(self, raw: Image, channels: int) -> Image:
        if channels == 1:
            return raw[..., None]
        _, bilinear, edge_aware = _BAYER[self.layout]
        rgb = cv2.cvtColor(_to_uint16(raw), edge_aware if self.edge_aware else bilinear)
        return rgb.astype(np.float32) / 65535


@dataclass(frozen=True)
class PaperCamera:
    """LFENet's recipe, which both papers train on."""

    signal_noise: float
    constant_noise: float
    mosaic: Mosaic
    alpha: Image
    beta: Image
    gamma: Image
    sharpness: float = 0.0  # better demosaicing keeps more detail, and more fine noise

    @classmethod
    def draw(cls, rng: Generator, source: str) -> "PaperCamera":
        scales, gammas = PAPER_DARKEST if rng.random() < 0.2 else PAPER_RANGES[source]
        alpha, beta, gamma = (
            rng.uniform(*r, 3).astype(np.float32) for r in (scales, scales, gammas)
        )
        noise = rng.uniform(0.09, 0.10), rng.uniform(0.006, 0.007)
        return cls(*noise, Mosaic.draw(rng), alpha, beta, gamma)

    def __call__(self, radiance: Image, rng: Generator) -> Image:
        channels = radiance.shape[2]
        raw = self.mosaic.sample(radiance)
        noise_sigma = np.sqrt((self.signal_noise * raw) ** 2 + self.constant_noise**2)
        linear = self.mosaic.demosaic(raw + noise_sigma * draw_gaussian(rng, *raw.shape), channels)
        if self.sharpness:
            linear = linear + self.sharpness * (
                linear - cv2.GaussianBlur(linear, (3, 3), 0).reshape(linear.shape)
            )
        image = to_srgb(linear)
        alpha, beta, gamma = (
            np.tile(value[:channels], (raw.shape[1], 1))
            for value in (self.alpha, self.beta, self.gamma)
        )
        return quantise(beta * (alpha * image) ** gamma, 8)
