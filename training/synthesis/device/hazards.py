"""Obstacles that a matcher or a temporal filter tends to miss, to put in front of any scene."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_training.synthesis.device.compositing import Geometry, Paint
from wdci_training.synthesis.device.sampler import Sampler, select
from wdci_training.synthesis.device.surfaces import (
    LARGE_MISS_WEIGHT,
    UNBOUNDED,
    Layers,
    draw_geometry,
    draw_outline,
    draw_paint,
)
from wdci_training.synthesis.device.textures import NOISE_FIELD_COUNT, Textures

HAZARD_COUNT, APPEARING_COUNT = 4, 3
_THIN_MISS_WEIGHT = 30.0
_COLOUR_CELL_SIZE = 32  # pixels over which a camouflaged obstacle matches the background


def draw_hazard_layers(
    has_hazards: Tensor, max_disparity: Tensor, background: Tensor, textures: Textures
) -> Layers:
    """Obstacles, and last a reflection. `background` is the left view's linear light."""
    count, device = HAZARD_COUNT + 1, max_disparity.device
    random = Sampler((count, len(max_disparity)), device)
    size = background.shape[2], background.shape[3]
    layer = torch.arange(count, device=device).view(-1, 1, 1, 1, 1)
    is_reflection = (layer == HAZARD_COUNT).expand(*random.shape, 1, 1, 1)
    is_wire, is_pole, is_small, is_fence, is_large, is_light, is_dots = random.categorical(
        0.2, 0.17, 0.27, 0.08, 0.19, 0.05, 0.04
    )
    is_line, is_thin = is_wire | is_pole, ~(is_fence | is_large)

    is_near, is_out_of_range, _ = random.categorical(0.17, 0.05, 0.78)
    disparity = select(
        _draw_disparity(random, max_disparity),
        (is_near, random.uniform(90, 188)),
        (is_out_of_range, random.uniform(188, 300)),
        (is_reflection, random.uniform(0, 25)),
    )
    geometry = draw_geometry(random, size, disparity, 0.04 * ~is_reflection)
    tilt = random.log_uniform(0.002, 0.4) * random.normal(1) * random.bernoulli(0.6)
    is_diagonal = is_fence & random.bernoulli(0.3)
    is_curved = (is_large | is_small) & ~is_reflection & random.bernoulli(0.4)
    geometry = geometry._replace(
        angle=select(geometry.angle, (is_line, tilt + math.pi / 2 * is_wire), (is_diagonal, 0.785)),
        crease_slope=geometry.crease_slope * is_curved,
        wave_amplitude=geometry.wave_amplitude * is_curved,
    )

    radius = select(
        random.uniform(45, 200),
        (
            is_line,
            select(random.log_uniform(0.6, 3), (random.bernoulli(0.5), random.uniform(2, 16))),
        ),
        (is_small, random.log_uniform(4, 36)),
        (is_light, random.log_uniform(1, 40)),
        (is_dots | is_fence & random.bernoulli(0.4), UNBOUNDED),
    )
    length = select(UNBOUNDED, (random.bernoulli(0.35), random.uniform(40, 300)))
    outline = draw_outline(random, is_fence)
    outline = outline._replace(
        radius_u=radius,
        radius_v=select(radius * random.log_uniform(0.6, 1.6), (is_line, length)),
        is_box=random.bernoulli(0.7) | is_line,
        roughness=random.log_uniform(0.02, 0.3)
        * (random.bernoulli(0.2) & (is_small | is_large) & (radius < 300)),
        is_mesh=outline.is_mesh | is_diagonal,
        noise_threshold=select(-UNBOUNDED, (is_dots, random.uniform(2.7, 3.6))),
        opacity=has_hazards
        * select(random.bernoulli(0.45).float(), (is_reflection, random.uniform(0.05, 0.6))),
        is_reflection=is_reflection,
        is_glossy=is_large & random.bernoulli(0.18),
        miss_weight=select(LARGE_MISS_WEIGHT, (is_thin & ~is_dots, _THIN_MISS_WEIGHT)),
    )

    plain_share = select(0.3, (is_line | is_fence | is_dots, 0.7), (is_reflection, 0.0))
    paint = draw_paint(random, textures, plain_share, select(0.05, (is_large | is_light, 0.5)))
    paint = _camouflage(paint, is_small & random.bernoulli(0.5), random, geometry, background)
    is_emissive = (is_light | is_dots) & ~is_reflection
    paint = paint._replace(
        colour=select(paint.colour, (is_emissive, random.uniform(0.5, 1, 3))),
        noise_field=select(paint.noise_field, (is_dots, NOISE_FIELD_COUNT - 1)),
        noise_scale=select(paint.noise_scale, (is_dots, random.log_uniform(0.35, 1))),
        emission=select(1.0, (is_emissive, 300 ** random.uniform().square())),
    )
    return Layers(geometry, outline, paint)


def draw_appearing_layers(
    probability: Tensor, max_disparity: Tensor, background: Tensor, textures: Textures
) -> Layers:
    """Faint patches and small lights, which a temporal filter mistakes for noise as they appear."""
    random = Sampler((APPEARING_COUNT, len(max_disparity)), max_disparity.device)
    is_light, size = random.bernoulli(0.3), (background.shape[2], background.shape[3])
    geometry = draw_geometry(
        random, size, _draw_disparity(random, max_disparity), random.constant(0.02)
    )
    radius = select(random.log_uniform(7, 45), (is_light, random.log_uniform(0.8, 4)))
    outline = draw_outline(random, random.bernoulli(0))._replace(
        radius_u=radius,
        radius_v=radius * random.log_uniform(0.6, 1.6),
        is_box=random.bernoulli(0.6),
        noise_threshold=random.constant(-UNBOUNDED),
        opacity=random.bernoulli(probability).float(),
        miss_weight=random.constant(LARGE_MISS_WEIGHT),
    )
    paint = draw_paint(random, textures, random.constant(0.1), random.constant(0))
    paint = _camouflage(paint, ~is_light, random, geometry, background)
    paint = paint._replace(
        colour=select(paint.colour, (is_light, random.uniform(0.6, 1, 3))),
        emission=select(1.0, (is_light, random.log_uniform(1, 60))),
    )
    return Layers(geometry, outline, paint)


def _draw_disparity(random: Sampler, max_disparity: Tensor) -> Tensor:
    return max_disparity * random.uniform(0.6, 1.05) + random.log_uniform(4, 50)


def _camouflage(
    paint: Paint, mask: Tensor, random: Sampler, geometry: Geometry, background: Tensor
) -> Paint:
    """Gives the layers in `mask` a weak texture, and nearly the colour of what is behind them."""
    height, width = background.shape[2:]
    x = (geometry.centre_x + geometry.disparity / 2) * (2 / width) - 1
    y = geometry.centre_y * (2 / height) - 1
    grid = torch.cat([x, y], dim=2).flatten(3).permute(1, 0, 3, 2)
    colours = F.avg_pool2d(background, _COLOUR_CELL_SIZE).clamp(1e-6, 1) ** (1 / 2.2)
    local = F.grid_sample(colours, grid, "bilinear", "border", False).permute(2, 0, 1, 3)[..., None]
    return paint._replace(
        colour=select(paint.colour, (mask, local * (1 + random.normal(0.12)))),
        contrast=select(paint.contrast, (mask, paint.contrast * random.uniform().square())),
        grain=select(paint.grain, (mask, random.log_uniform(0.03, 0.25))),
    )
