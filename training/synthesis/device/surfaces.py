"""The random surfaces of generated scenes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wdci_training.synthesis.device.compositing import Geometry, Outline, Paint
from wdci_training.synthesis.device.sampler import Sampler, select
from wdci_training.synthesis.device.textures import NOISE_FIELD_COUNT, Textures

OBJECT_COUNT = 14
# The cost of publishing a pixel as too far. A small obstacle has few pixels, so each costs more.
DEFAULT_MISS_WEIGHT, LARGE_MISS_WEIGHT = 2.5, 10.0
UNBOUNDED = 1e4


class Layers(NamedTuple):
    """The first axis of each field is the layer."""

    geometry: Geometry
    outline: Outline
    paint: Paint


def draw_scene_layers(
    is_generated: Tensor, max_disparity: Tensor, size: tuple[int, int], textures: Textures
) -> Layers:
    """A background, the ground, a wall, and objects from far to near."""
    count, device = 3 + OBJECT_COUNT, max_disparity.device
    random, per_scene = (
        Sampler(shape, device) for shape in ((count, len(max_disparity)), (len(max_disparity),))
    )
    layer = torch.arange(count, device=device).view(-1, 1, 1, 1, 1)
    is_background, is_ground, is_wall, is_object = layer == 0, layer == 1, layer == 2, layer > 2
    height, width = size
    background_disparity = max_disparity * per_scene.uniform() ** 2 * 0.7
    is_sparse = per_scene.bernoulli(0.14)  # little but the background, which often has a pattern

    nearness = (layer / count + random.normal(0.2)).clamp(0.02, 1)
    disparity = background_disparity + (max_disparity - background_disparity) * nearness * is_object
    geometry = draw_geometry(random, size, disparity, max_disparity / 600)
    horizon = random.uniform(-0.4, 0.7) * height
    ground_slope = (max_disparity * random.uniform(0.3, 1) / (height - horizon)).clamp(max=0.45)
    wall_slope = (max_disparity / width * random.uniform(-1, 1)).clamp(-0.35, 0.35)
    background_slope = (
        background_disparity / max(size) * random.uniform(-0.4, 0.4, 2) * random.bernoulli(0.7)
    )
    geometry = geometry._replace(
        centre_y=select(geometry.centre_y, (is_ground, horizon)),
        slope_x=select(
            geometry.slope_x,
            (is_background, background_slope[:, :, :1]),
            (is_ground, 0.1 * geometry.slope_x),
            (is_wall, wall_slope),
        ),
        slope_y=select(
            geometry.slope_y,
            (is_background, background_slope[:, :, 1:]),
            (is_ground, ground_slope),
            (is_wall, 0.1 * geometry.slope_y),
        ),
        crease_slope=geometry.crease_slope * is_object,
        wave_amplitude=geometry.wave_amplitude * is_object,
        angle=geometry.angle * ~is_ground,
    )

    is_solid, is_pole, is_fence, is_foliage = random.categorical(0.72, 0.12, 0.04, 0.12)
    is_pole, is_fence, is_foliage = (mask & is_object for mask in (is_pole, is_fence, is_foliage))
    radius = random.log_uniform(10, 170)
    inclusion_probability = select(per_scene.uniform(0.4, 1.3), (is_ground, 0.7), (is_wall, 0.4))
    inclusion_probability = select(inclusion_probability, (is_sparse, 0.04), (is_background, 1.0))
    outline = draw_outline(random, is_fence)._replace(
        radius_u=select(radius, (is_pole, random.log_uniform(1, 12)), (~is_object, UNBOUNDED)),
        radius_v=select(
            radius * random.log_uniform(0.5, 2),
            (is_pole, random.uniform(40, 400)),
            (~is_object, UNBOUNDED),
        ),
        is_box=random.bernoulli(0.6) | is_pole | ~is_object,
        roughness=random.log_uniform(0.02, 0.5) * (random.bernoulli(0.4) & is_solid & is_object),
        noise_threshold=select(-UNBOUNDED, (is_foliage, random.uniform(-0.7, 0.4))),
        opacity=(random.bernoulli(inclusion_probability) & is_generated).float(),
        miss_weight=select(DEFAULT_MISS_WEIGHT, (is_pole | is_fence, LARGE_MISS_WEIGHT)),
    )

    pattern_share = select(0.08, (~is_object, 0.14), (is_sparse & is_background, 0.7))
    paint = draw_paint(random, textures, per_scene.uniform(0, 0.4), pattern_share)
    # Objects of one real scene often look alike, so colour alone does not separate them.
    is_camouflaged = random.bernoulli(per_scene.uniform(-0.3, 0.8))
    paint = Paint(*(torch.where(is_camouflaged, field[:1], field) for field in paint))._replace(
        texture_offset=paint.texture_offset
    )
    is_black = random.bernoulli(select(0.008, (is_background, 0.09)))
    is_overexposed = random.bernoulli(select(0.004, (is_background, 0.07)))
    foreshortening = select(1.0, (is_ground, random.log_uniform(1, 4)))
    paint = paint._replace(
        scale_v=paint.scale_v * foreshortening,
        emission=select(1.0, (is_overexposed, random.log_uniform(3, 30)), (is_black, 0.0)),
    )
    return Layers(geometry, outline, paint)


def draw_geometry(
    random: Sampler, size: tuple[int, int], disparity: Tensor, typical_slope: Tensor
) -> Geometry:
    slope = typical_slope * random.bernoulli(0.7)
    frequency = random.log_uniform(0.01, 0.15)
    amplitude = torch.minimum(0.06 * disparity, 0.3 / frequency) * random.uniform()
    upright = random.normal(0.06) * random.bernoulli(0.5) + math.pi / 2 * random.bernoulli(0.25)
    return Geometry(
        centre_x=random.uniform(0, size[1]),
        centre_y=random.uniform(0, size[0]),
        disparity=disparity,
        slope_x=(slope * random.normal(0.6)).clamp(-0.35, 0.35),
        slope_y=(slope * random.normal(0.6)).clamp(-0.5, 0.5),
        crease_slope=slope * random.uniform(-0.3, 0.8) * random.bernoulli(0.3),
        wave_amplitude=amplitude * random.bernoulli(0.45),
        wave_frequency=frequency,
        angle=select(upright, (random.bernoulli(0.35), random.uniform(0, math.pi))),
    )


def draw_outline(random: Sampler, is_fence: Tensor) -> Outline:
    """The bars. The caller sets the other fields."""
    period, zero, never = random.log_uniform(10, 90), random.constant(0), random.bernoulli(0)
    bar_radius = (period * random.uniform(0.03, 0.25)).clamp(min=0.7)
    return Outline(*[zero] * len(Outline._fields))._replace(
        bar_period=period,
        bar_radius=select(UNBOUNDED, (is_fence, bar_radius)),
        is_mesh=random.bernoulli(0.3),
        is_reflection=never,
        is_glossy=never,
    )


def draw_paint(
    random: Sampler, textures: Textures, plain_share: Tensor, pattern_share: Tensor
) -> Paint:
    photograph = random.uniform(0, len(textures.mean_colours) - 1e-3).long()
    mean_colour = textures.mean_colours[photograph[..., 0, 0, 0]][..., None, None]
    has_pattern = random.bernoulli(pattern_share)
    is_plain = random.bernoulli(plain_share) & ~has_pattern
    is_uniform = is_plain & random.bernoulli(0.45)
    is_noise = ~is_plain & ~has_pattern & random.bernoulli(0.16)
    is_tiles, is_bricks, is_checkers, is_stripes, is_wallpaper, is_dotted = (
        mask & has_pattern for mask in random.categorical(0.3, 0.22, 0.12, 0.16, 0.12, 0.08)
    )
    saturation = select(0.08, (random.bernoulli(0.25), 0.35))
    own_colour = random.uniform(0.1, 0.88) * (1 + saturation * random.normal(1, 3)).clamp(0.2, 1.6)
    keeps_colour = ~(is_plain | has_pattern | is_noise) & random.bernoulli(0.7)
    contrast = select(
        random.uniform(0.6, 1.25),
        (is_plain | has_pattern & ~is_wallpaper, random.log_uniform(0.02, 0.3)),
        (is_uniform | is_noise | has_pattern & ~is_wallpaper & random.bernoulli(0.6), 0.0),
    )
    grain = select(
        random.log_uniform(0.008, 0.12) * (random.bernoulli(0.45) & ~is_uniform),
        (has_pattern, random.log_uniform(0.01, 0.1) * random.bernoulli(0.72)),
        (is_noise, random.log_uniform(0.05, 0.35)),
    )
    scale, period = random.log_uniform(0.6, 1.45), random.log_uniform(7, 70)
    aspect = select(1.0, (random.bernoulli(0.3), random.log_uniform(0.5, 2)))
    noise_field = random.uniform(0, NOISE_FIELD_COUNT - 1e-3).long()
    joint_contrast = random.uniform(0.15, 0.7) * select(-1.0, (random.bernoulli(0.3), 1.0))
    return Paint(
        colour=select(own_colour, (keeps_colour, mean_colour)),
        photograph=photograph,
        contrast=contrast,
        texture_offset=random.uniform(0, 1500, 2),
        scale_u=scale,
        scale_v=scale * random.log_uniform(0.8, 1.25),
        noise_field=select(noise_field, (is_dotted, NOISE_FIELD_COUNT - 1)),
        noise_scale=random.log_uniform(0.5, 1.5),
        grain=grain,
        dots=random.log_uniform(0.3, 2) * is_dotted,
        period_u=period,
        period_v=period * select(aspect, (is_bricks, random.uniform(0.3, 0.6))),
        repeats_photograph=is_wallpaper,
        row_shift=0.5 * is_bricks,
        joint_radius=random.uniform(0.4, 1.2) * (period / 20).clamp(min=1).sqrt(),
        joint_contrast=joint_contrast * (is_tiles | is_bricks),
        cell_contrast=random.log_uniform(0.01, 0.2)
        * ((is_tiles | is_bricks) & random.bernoulli(0.5)),
        checker_contrast=random.uniform(0.15, 0.7) * is_checkers,
        stripe_contrast=random.uniform(0.1, 0.6) * is_stripes,
        shading=random.normal(0.001, 2) * random.bernoulli(select(0.8, (is_uniform, 0.35))),
        emission=random.constant(1),
    )
