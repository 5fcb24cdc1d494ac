"""Draws one surface into both views, with exact disparity.

A surface is defined in cyclopean coordinates, so both views resample its texture alike.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from wdci_training.synthesis.device.sampler import index_fields
from wdci_training.synthesis.device.sensor import raise_to_power
from wdci_training.synthesis.device.textures import Textures

UNKNOWN_DISPARITY = -1000.0
_MAX_NOISE = 5.5  # standard deviations


class Canvas(NamedTuple):
    light: Tensor  # linear, with white at 1
    disparity: Tensor
    miss_weight: Tensor  # the cost of publishing this pixel as too far, against other errors
    is_glossy: Tensor  # 1 where reflections show


class PixelCoordinates(NamedTuple):
    x: Tensor
    y: Tensor  # the right view's includes the rectification error
    side: Tensor  # the view's position, in baselines: 0.5 for the left one and -0.5 for the right


class Geometry(NamedTuple):
    """In pixels. The disparity is a plane, plus a wave, plus a crease."""

    centre_x: Tensor
    centre_y: Tensor
    disparity: Tensor
    slope_x: Tensor
    slope_y: Tensor
    crease_slope: Tensor
    wave_amplitude: Tensor
    wave_frequency: Tensor
    angle: Tensor  # of the axes u and v, along which the outline and the paint are defined


class Outline(NamedTuple):
    radius_u: Tensor
    radius_v: Tensor
    is_box: Tensor  # otherwise an ellipse
    roughness: Tensor
    bar_period: Tensor  # of a fence
    bar_radius: Tensor  # at least half the period makes the surface solid
    is_mesh: Tensor  # whether bars run along both axes
    noise_threshold: Tensor  # keeps where the noise exceeds this, which makes foliage or dots
    opacity: Tensor  # 0 leaves the surface out
    is_reflection: Tensor  # shows only on glossy surfaces, and keeps their disparity
    is_glossy: Tensor
    miss_weight: Tensor


class Paint(NamedTuple):
    """Colours are sRGB, and each pattern is a factor on them."""

    colour: Tensor
    photograph: Tensor
    contrast: Tensor
    texture_offset: Tensor  # two channels, for u and v
    scale_u: Tensor
    scale_v: Tensor
    noise_field: Tensor
    noise_scale: Tensor
    grain: Tensor
    dots: Tensor
    period_u: Tensor
    period_v: Tensor
    repeats_photograph: Tensor
    row_shift: Tensor  # of alternate rows, as in a brick wall
    joint_radius: Tensor
    joint_contrast: Tensor
    cell_contrast: Tensor  # between one tile and another
    checker_contrast: Tensor
    stripe_contrast: Tensor
    shading: Tensor  # two channels: the log gradient along u and v
    emission: Tensor  # a factor on the linear light


def composite_layer(
    canvas: Canvas,
    pixels: PixelCoordinates,
    geometry: Geometry,
    outline: Outline,
    paint: Paint,
    textures: Textures,
) -> Canvas:
    u, v, disparity = _intersect_surface(pixels, geometry)
    offset_u, offset_v = paint.texture_offset.chunk(2, dim=-3)
    outline_noise, paint_noise = textures.noise.sample(
        paint.noise_field, u * paint.noise_scale + offset_u, v * paint.noise_scale + offset_v
    ).chunk(2, dim=-3)
    coverage = (_compute_signed_distance(u, v, outline_noise, outline) + 0.5).clamp(0, 1)
    coverage = coverage * ((disparity - canvas.disparity) * 20 + 0.5).clamp(0, 1)
    alpha = outline.opacity * torch.where(outline.is_reflection, canvas.is_glossy, coverage)
    is_front = (alpha > 0.5) & ~outline.is_reflection
    return Canvas(
        canvas.light.lerp(_compute_light(u, v, paint_noise, paint, textures), alpha),
        torch.where(is_front, disparity, canvas.disparity),
        torch.where(is_front, outline.miss_weight, canvas.miss_weight),
        torch.where(is_front, outline.is_glossy.float(), canvas.is_glossy),
    )


def composite_layer_sparsely(
    canvas: Canvas,
    pixels: PixelCoordinates,
    geometry: Geometry,
    outline: Outline,
    paint: Paint,
    textures: Textures,
) -> Canvas:
    """The same, in place and only where the surface is. On a CPU that is six times as fast."""
    for index in outline.opacity.flatten().nonzero()[:, 0].tolist():
        sample = slice(index, index + 1)
        region_geometry, region_outline = (
            index_fields(geometry, sample),
            index_fields(outline, sample),
        )
        region_paint = index_fields(paint, sample)
        region_pixels = pixels._replace(y=pixels.y[:, sample])
        region = Canvas(*(field[:, sample] for field in canvas))
        if region_outline.is_reflection:
            is_affected = region.is_glossy > 0
        else:
            u, v, disparity = _intersect_surface(region_pixels, region_geometry)
            radius = torch.minimum(region_outline.radius_u, region_outline.radius_v)
            extent = 1 + (_MAX_NOISE * region_outline.roughness + 1 / radius)
            is_affected = disparity > region.disparity - 0.1
            is_affected &= u.abs() < region_outline.radius_u * extent
            is_affected &= v.abs() < region_outline.radius_v * extent
        rows, columns = (is_affected.any((0, 1, 2, axis)).nonzero()[:, 0] for axis in (4, 3))
        if not len(rows):
            continue
        box = ..., slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        region = Canvas(*(field[box] for field in region))
        region_pixels = region_pixels._replace(x=pixels.x[box[2]], y=region_pixels.y[box])
        composited = composite_layer(
            region, region_pixels, region_geometry, region_outline, region_paint, textures
        )
        for destination, source in zip(region, composited, strict=True):
            destination.copy_(source)
    return canvas


def _intersect_surface(pixels: PixelCoordinates, shape: Geometry) -> tuple[Tensor, Tensor, Tensor]:
    """Solves x = cyclopean x + side * disparity: exactly for the plane, then by iteration."""
    dy = pixels.y - shape.centre_y
    row_disparity = shape.disparity + shape.slope_y * dy
    stretch = 1 / (1 + pixels.side * shape.slope_x)
    dx = plane_dx = (pixels.x - shape.centre_x - pixels.side * row_disparity) * stretch
    amplitude = shape.wave_amplitude * torch.cos(0.7 * shape.wave_frequency * dy + shape.centre_x)
    for _ in range(3):
        wave = amplitude * torch.sin(shape.wave_frequency * dx + shape.centre_y)
        displacement = wave - shape.crease_slope * dx.abs()
        dx = plane_dx - pixels.side * displacement * stretch
    cosine, sine = shape.angle.cos(), shape.angle.sin()
    disparity = row_disparity + shape.slope_x * dx + displacement
    return cosine * dx + sine * dy, cosine * dy - sine * dx, disparity


def _compute_signed_distance(u: Tensor, v: Tensor, noise: Tensor, outline: Outline) -> Tensor:
    """Approximate, in pixels, and positive inside."""
    radius = torch.minimum(outline.radius_u, outline.radius_v)
    box = torch.minimum(outline.radius_u - u.abs(), outline.radius_v - v.abs())
    squared = (u / outline.radius_u).square() + (v / outline.radius_v).square()
    distance = torch.where(outline.is_box, box, (1 - squared.sqrt()) * radius)
    distance = distance + noise * outline.roughness * radius
    along_u, along_v = (
        outline.bar_radius - _compute_grid_distance(w, outline.bar_period) for w in (u, v)
    )
    bars = torch.where(outline.is_mesh, torch.maximum(along_u, along_v), along_u)
    return torch.minimum(torch.minimum(distance, bars), 6 * (noise - outline.noise_threshold))


def _compute_grid_distance(position: Tensor, period: Tensor) -> Tensor:
    """To the nearest multiple of `period`."""
    return (position - period * (position / period).round()).abs()


def _compute_light(u: Tensor, v: Tensor, noise: Tensor, paint: Paint, textures: Textures) -> Tensor:
    row = (v / paint.period_v).floor()
    row_sign = 1 - 2 * (row % 2)
    shifted_u = u + paint.row_shift * paint.period_u * (row % 2)
    column = (shifted_u / paint.period_u).floor()
    to_column_edge = _compute_grid_distance(shifted_u, paint.period_u)
    to_row_edge = _compute_grid_distance(v, paint.period_v)

    offset_u, offset_v = paint.texture_offset.chunk(2, dim=-3)
    detail = textures.photographs.sample(
        paint.photograph,
        torch.where(paint.repeats_photograph, to_column_edge, u) * paint.scale_u + offset_u,
        torch.where(paint.repeats_photograph, to_row_edge, v) * paint.scale_v + offset_v,
    )
    to_edge = torch.minimum(to_column_edge, to_row_edge)
    stripes = row_sign * (2 * to_row_edge).clamp(max=1)
    checkers = stripes * (1 - 2 * (column % 2)) * (2 * to_column_edge).clamp(max=1)
    cell_shade = torch.sin(column * (column * 1.3 + 12.9) + row * (row * 2.1 + column * 3.7 + 78.2))
    pattern = (
        paint.joint_contrast * (paint.joint_radius + 0.5 - to_edge).clamp(0, 1)
        + paint.cell_contrast * cell_shade * to_edge.clamp(max=1)
        + paint.checker_contrast * checkers
        + paint.stripe_contrast * stripes
        + paint.grain * noise
        + paint.dots * (noise - 1.3).clamp(min=0)
    )
    shading_u, shading_v = paint.shading.chunk(2, dim=-3)
    shading = (u * shading_u + v * shading_v).clamp(-0.5, 0.4).exp()
    colour = (paint.colour + paint.contrast * detail) * ((1 + pattern) * shading)
    return raise_to_power(colour.clamp(1e-6, 1), 2.2) * paint.emission
