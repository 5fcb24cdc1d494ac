"""From light to a camera's image: noise, mosaic, gain, tone curve, filtering and compression."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.pixels import to_luma
from wdci_training.synthesis.device.filtering import FilterKernels, apply_filtering
from wdci_training.synthesis.device.sampler import is_needed


class CameraKinds(NamedTuple):
    """A mask for each camera of a recipe."""

    paper: Tensor
    sensor: Tensor
    street: Tensor
    daylight: Tensor
    real: Tensor
    robot: Tensor
    measured: Tensor


class Sensor(NamedTuple):
    """Noise figures are in electrons."""

    electrons: Tensor  # for a well-exposed white
    level: Tensor  # of that white, as a share of the converter's range
    read_noise: Tensor
    relative_noise: Tensor  # in proportion to the light, as in the papers' recipe
    row_noise: Tensor
    column_noise: Tensor
    fixed_pattern: Tensor  # per view and pixel
    is_mono: Tensor
    has_mosaic: Tensor
    is_flipped_mosaic: Tensor
    interpolates_chroma: Tensor  # demosaics colour differences, instead of each channel alone
    white_balance: Tensor
    colour_cast: Tensor
    converter_steps: Tensor
    is_srgb: Tensor
    gamma: Tensor  # otherwise
    darkening_gain: Tensor  # the papers' recipe: gain * image ** exponent, per channel
    darkening_exponent: Tensor
    smoothing: Tensor  # below 0 it sharpens
    filtering_share: Tensor  # of a measured camera's own filtering
    edge_threshold: Tensor  # of that filtering
    digital_gain: Tensor  # a factor on the finished 8-bit image
    pedestal: Tensor
    jpeg_step: Tensor  # of the lowest frequency; 0 is no compression
    is_greyed: Tensor
    resampling: Tensor  # a field of the blur that rectification adds
    output_steps: Tensor
    output_scale: Tensor  # the share of its word's range that the output uses

    @property
    def saturation(self) -> Tensor:
        """The light at which the image clips."""
        return 1 / (self.level * self.digital_gain**2.2)


def filter_3x3(images: Tensor, side_weight: Tensor | float) -> Tensor:
    """Separable, with the taps (side_weight, 1 - 2 * side_weight, side_weight)."""
    padded = F.pad(images.flatten(0, 1), (1, 1, 1, 1), "reflect").unflatten(0, images.shape[:2])
    centre = padded[..., 1:-1, 1:-1]
    edges = (
        padded[..., 1:-1, :-2]
        + padded[..., 1:-1, 2:]
        + padded[..., :-2, 1:-1]
        + padded[..., 2:, 1:-1]
    )
    corners = (
        padded[..., :-2, :-2] + padded[..., :-2, 2:] + padded[..., 2:, :-2] + padded[..., 2:, 2:]
    )
    centre_weight = 1 - 2 * side_weight
    return (
        centre_weight**2 * centre + centre_weight * side_weight * edges + side_weight**2 * corners
    )


def raise_to_power(values: Tensor, exponent: Tensor | float) -> Tensor:
    """For positive values. On a CPU, `Tensor.pow` takes several times as long."""
    return (values.log() * exponent).exp()


def encode_srgb(light: Tensor) -> Tensor:
    """Continues past white."""
    power_segment = 1.055 * raise_to_power(light.clamp(min=0.0031308), 1 / 2.4) - 0.055
    return torch.where(light < 0.0031308, 12.92 * light, power_segment)


def expose_sensor(radiance: Tensor, sensor: Sensor, noise: Tensor) -> Tensor:
    """The image after the tone curve. `noise` is standard normal, with one more row and column."""
    balance = torch.where(sensor.has_mosaic, sensor.white_balance, 1.0)
    electrons = radiance * (sensor.electrons * sensor.colour_cast / balance)
    noise = torch.where(sensor.is_mono, noise[:, :, :1], noise)
    variance = electrons + sensor.read_noise**2 + (sensor.relative_noise * electrons).square()
    electrons = electrons + variance.sqrt() * noise[..., 1:, 1:] + sensor.fixed_pattern
    electrons = electrons + sensor.row_noise * noise[:, :, :1, 1:, :1]
    electrons = electrons + sensor.column_noise * noise[:, :, :1, :1, 1:]

    # A linear sensor's pedestal preserves the noise below black. A tone curve clips it.
    is_linear = (sensor.gamma == 1) & ~sensor.is_srgb
    linear_pedestal = sensor.pedestal * is_linear
    raw = _quantise(
        electrons * (sensor.level / sensor.electrons) + linear_pedestal, sensor.converter_steps
    )
    if is_needed(sensor.has_mosaic):
        raw = torch.where(sensor.has_mosaic, _demosaic(raw, sensor), raw)
    linear = (raw - linear_pedestal) * balance
    encoded = linear.clamp(1e-12, 1)
    if is_needed(sensor.is_srgb):
        encoded = torch.where(sensor.is_srgb, encode_srgb(encoded), encoded)
    exponent = sensor.darkening_exponent / torch.where(sensor.is_srgb, 1.0, sensor.gamma)
    if is_needed(exponent - 1):
        encoded = raise_to_power(encoded, exponent)
    return torch.where(is_linear, linear, sensor.darkening_gain * encoded)


def process_image(image: Tensor, sensor: Sensor, kernels: FilterKernels | None) -> Tensor:
    """What the camera, its driver and rectification do after the tone curve."""
    if is_needed(sensor.smoothing):
        image = image.lerp(filter_3x3(image, 0.25), sensor.smoothing)
    if kernels is not None:
        filtered = apply_filtering(image, kernels, sensor.edge_threshold)
        image = image.lerp(filtered, sensor.filtering_share)
    if is_needed(sensor.digital_gain - 1):
        amplified = (image * 255).round() * (sensor.digital_gain / 255)
        image = torch.where(sensor.digital_gain == 1, image, amplified)
    image = (image + sensor.pedestal).clamp(0, 1)
    if is_needed(sensor.jpeg_step):
        image = torch.where(sensor.jpeg_step > 0, _compress(image, sensor.jpeg_step), image)
    image = _quantise(image, sensor.output_steps)
    if is_needed(sensor.is_greyed):
        image = torch.where(sensor.is_greyed, to_luma(image), image)
    if is_needed(sensor.resampling):
        image = filter_3x3(image, sensor.resampling)
    return _quantise(image, sensor.output_steps) * sensor.output_scale


def _quantise(image: Tensor, steps: Tensor) -> Tensor:
    return (image.clamp(0, 1) * steps).round() / steps


def _demosaic(raw: Tensor, sensor: Sensor) -> Tensor:
    """Keeps one channel per pixel, as a Bayer filter does, and interpolates the others."""
    height, width = raw.shape[-2:]
    row = torch.arange(height, device=raw.device)[:, None] % 2
    column = (torch.arange(width, device=raw.device) + sensor.is_flipped_mosaic) % 2
    mask = row + column == torch.arange(3, device=raw.device)[:, None, None]
    is_green = mask[:, 1:2]
    # At a red or blue pixel, the green among the 3x3 neighbours has half of the filter's weight.
    green = raw[:, :, 1:2]
    green = torch.where(is_green, green, 2 * filter_3x3(green * is_green, 0.25))
    base = green * sensor.interpolates_chroma
    red, blue = (base + 4 * filter_3x3((raw[:, :, ::2] - base) * mask[:, ::2], 0.25)).chunk(2, 2)
    return torch.cat([red, green, blue], dim=2)


def _compress(image: Tensor, step: Tensor) -> Tensor:
    """Quantises the luma's 8×8 DCT, and smooths the chroma, as JPEG does."""
    index = torch.arange(8.0, device=image.device)
    waves = F.normalize(torch.cos(index[:, None] * (index + 0.5) * math.pi / 8))
    basis = (waves[:, None, :, None] * waves[None, :, None, :]).reshape(64, 64)
    luma = to_luma(image)
    steps = (step + 1e-6) * (1 + 0.55 * (index[:, None] + index).flatten())
    blocks = F.pixel_unshuffle(luma, 8).movedim(2, -1)
    blocks = ((blocks @ basis.T / steps).round() * steps) @ basis
    return F.pixel_shuffle(blocks.movedim(-1, 2), 8) + filter_3x3(image - luma, 0.33)
