"""What happens to the light before the sensor: colour, illumination, and the faults of lenses."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.pixels import to_luma
from wdci_training.recipe import Augmentation
from wdci_training.synthesis.device.sampler import Sampler, is_needed, resize_field, select
from wdci_training.synthesis.device.sensor import CameraKinds, filter_3x3, raise_to_power

_FIELD_SIZE = (24, 32)


class Optics(NamedTuple):
    saturation: Tensor
    contrast: Tensor  # an exponent on the linear light
    gain: Tensor  # per view and channel
    log_shading: Tensor  # a smooth field per view, which the target keeps
    log_unevenness: Tensor  # a smooth field that the network should undo
    softness: Tensor  # per view; below 0 it sharpens
    defocus: Tensor  # per view: 0 is none, 1 is a sigma of 2 pixels, and 2 of 7
    dust: Tensor  # per view, a field that covers the lens where it is above 0
    lamp_x: Tensor  # per view
    lamp_y: Tensor
    lamp_radius: Tensor
    lamp_colour: Tensor  # 0 if there is no lamp
    smear_width: Tensor
    smear_length: Tensor
    smear_tilt: Tensor
    smear_gain: Tensor


def draw_optics(
    random: Sampler,
    kinds: CameraKinds,
    shares: Augmentation,
    size: tuple[int, int],
    is_covered: Tensor,
) -> Optics:
    per_view, (height, width) = Sampler((2, *random.shape), random.device), size
    is_right = torch.arange(2, device=random.device).view(2, 1, 1, 1, 1) == 1
    is_faulty_view = is_right == random.bernoulli(0.6)
    is_physical = ~kinds.paper

    def draw_field(sampler: Sampler, rows: int, columns: int) -> Tensor:
        knots = sampler.grid(rows, columns).reshape(-1, 1, rows, columns).tanh()
        field = F.interpolate(knots, _FIELD_SIZE, mode="bicubic", align_corners=True)
        return field.reshape(*sampler.shape, 1, *_FIELD_SIZE)

    is_recoloured, is_high_contrast = (
        random.bernoulli(shares.recolour),
        random.bernoulli(shares.harsh),
    )
    tint = select(0.05 * is_recoloured, (kinds.street, 0.35)) * random.normal(1, 3)
    exposure = random.normal(0.25) * is_recoloured + random.uniform(0, 0.9) * is_high_contrast
    mismatch = select(0.03, (random.bernoulli(0.08), 0.55 * is_faulty_view))
    gain = (tint + exposure + mismatch * per_view.normal(1) + per_view.normal(0.012, 3)).exp()
    gain = gain * ~(is_covered & is_faulty_view | random.bernoulli(shares.blank))

    rows = torch.linspace(0, 1, _FIELD_SIZE[0], device=random.device)[:, None]
    edge = random.uniform(0.08, 0.45)
    opening = torch.sigmoid(40 * (edge - torch.where(random.bernoulli(0.75), rows, 1 - rows)))
    opening_gain = select(0.0, (kinds.robot & random.bernoulli(0.1), random.uniform(2, 5.5)))
    is_shade = kinds.daylight & random.bernoulli(0.4 * shares.crisp)
    log_shading = (
        random.uniform(0, 0.08) * draw_field(per_view, 3, 5)
        + random.uniform(1, 2.5) * kinds.street * (draw_field(random, 4, 8) - 0.4)
        + opening * select(opening_gain, (is_shade, random.uniform(1, 3)))
        - random.uniform(0.3, 1.3) * is_shade
    )
    uneven_share = select(shares.uneven_sensor, (kinds.paper, shares.uneven_paper))
    is_uneven = random.bernoulli(uneven_share) & ~kinds.daylight & ~kinds.street
    unevenness = select(draw_field(random, 3, 4), (random.bernoulli(0.5), draw_field(random, 2, 3)))

    is_defocused = random.bernoulli(0.04) & is_faulty_view
    dust_knots = per_view.grid(height // 6, width // 6)
    rain_knots = resize_field(per_view.grid(height // 16, width // 16), dust_knots.shape[-2:])
    is_dusty, is_wet, _ = random.categorical(0.025, 0.025, 0.95)
    dust = select(-9.0, (is_dusty & is_faulty_view, dust_knots), (is_wet, 1.3 * rain_knots))
    has_lamp = random.bernoulli(select(0.14, (kinds.street, 0.8), (kinds.daylight, 0.05)))
    return Optics(
        saturation=select(1.0, (is_recoloured, random.uniform(0.2, 1.4))),
        contrast=1
        + random.normal(0.08) * is_recoloured
        + random.uniform(0, 0.45) * is_high_contrast,
        gain=gain,
        log_shading=log_shading,
        log_unevenness=unevenness * random.uniform(0.25, 1.1) * is_uneven,
        softness=random.uniform(-0.5, 0.9) * random.bernoulli(0.55) + per_view.normal(0.06),
        defocus=random.uniform(0.3, 2) * is_defocused,
        dust=dust - random.uniform(0.7, 1.6),
        lamp_x=random.uniform(0, width) - random.uniform(0, 16) * is_right,
        lamp_y=random.uniform(-0.3, 1) * height,
        lamp_radius=random.log_uniform(2, 30),
        lamp_colour=random.log_uniform(1, 150)
        * random.uniform(0.3, 1, 3)
        * (has_lamp & is_physical),
        smear_width=random.log_uniform(1, 16),
        smear_length=random.log_uniform(40, 1000),
        smear_tilt=random.normal(0.03) * random.bernoulli(0.5),
        smear_gain=random.log_uniform(0.003, 0.1) * random.bernoulli(0.8),
    )


def apply_optics(light: Tensor, optics: Optics, is_mono: Tensor) -> tuple[Tensor, Tensor]:
    """The light that the target shows, and the uneven light that reaches the sensor."""
    size = light.shape[-2:]
    luma = to_luma(light)
    light = (luma + (light - luma) * optics.saturation).clamp(min=1e-9)
    if is_needed(optics.contrast - 1):
        light = light * raise_to_power(light.clamp(max=1), optics.contrast - 1)
    light = light.lerp(filter_3x3(light, 0.25), optics.softness).clamp(min=0)
    if is_needed(optics.defocus) or is_needed(optics.dust > 0):
        light = _apply_lens_faults(light, optics)
    light = light * resize_field(optics.log_shading, size).exp()
    if is_needed(optics.lamp_colour):
        light = light + _compute_glare(optics, size)
    light = light * optics.gain
    if is_needed(is_mono):
        light = torch.where(is_mono, to_luma(light), light)
    if not is_needed(optics.log_unevenness):
        return light, light
    return light, light * resize_field(optics.log_unevenness, size).exp()


def _apply_lens_faults(light: Tensor, optics: Optics) -> Tensor:
    size = light.shape[-2:]
    quarter = F.avg_pool2d(light.flatten(0, 1), 4).unflatten(0, light.shape[:2])
    blurred = resize_field(filter_3x3(filter_3x3(filter_3x3(quarter, 0.33), 0.33), 0.33), size)
    light = light.lerp(resize_field(quarter, size), optics.defocus.clamp(max=1))
    light = light.lerp(blurred, (optics.defocus - 1).clamp(min=0))
    return light.lerp(1.6 * blurred, (2 * resize_field(optics.dust, size)).clamp(0, 1))


def _compute_glare(optics: Optics, size: Sequence[int]) -> Tensor:
    """A distant lamp's halo and smear have the lamp's disparity, and not that of the surface."""
    dx = torch.arange(size[1], device=optics.gain.device) - optics.lamp_x
    dy = torch.arange(size[0], device=optics.gain.device)[:, None] - optics.lamp_y
    halo = (1 + (dx * dx + dy * dy) / optics.lamp_radius**2) ** -2
    lateral = (dx + optics.smear_tilt * dy) / optics.smear_width
    smear = torch.exp(-lateral * lateral - (dy / optics.smear_length).square())
    return optics.lamp_colour * (halo + optics.smear_gain * smear)
