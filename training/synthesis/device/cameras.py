"""The distributions from which each kind of camera is drawn."""

import torch
from torch import Tensor

from wdci_training.recipe import Augmentation, Recipe
from wdci_training.synthesis.cameras import PAPER_DARKEST, PAPER_RANGES
from wdci_training.synthesis.device.sampler import Sampler, resize_field, select
from wdci_training.synthesis.device.sensor import CameraKinds, Sensor
from wdci_training.synthesis.measured import (
    DEFECT_SPREAD,
    EDGE_SPARING_SHARE,
    GAIN_SPREAD,
    LIGHT_SPREAD,
    MIN_PATTERN_NOISE,
    MeasuredCamera,
)


def draw_sensor(
    random: Sampler, kinds: CameraKinds, recipe: Recipe, size: tuple[int, int]
) -> Sensor:
    sensor = _draw_physical_sensor(random, kinds, recipe.augmentation, size)
    variants = [(kinds.paper, _convert_to_paper_camera(sensor, random, recipe.augmentation))]
    if recipe.measured:
        variants.append((kinds.measured, _convert_to_measured(sensor, random, recipe.measured)))
    for mask, variant in variants:
        sensor = Sensor(
            *(torch.where(mask, *fields) for fields in zip(variant, sensor, strict=True))
        )
    return sensor


def _draw_physical_sensor(
    random: Sampler, kinds: CameraKinds, shares: Augmentation, size: tuple[int, int]
) -> Sensor:
    is_amplified = kinds.robot & random.bernoulli(shares.amplified)
    is_low_photon = kinds.robot & ~is_amplified & random.bernoulli(shares.starved)
    is_sharp_frame = kinds.daylight & random.bernoulli(shares.crisp)
    has_auto_gain, is_linear, _ = (
        mask & kinds.robot & ~is_amplified for mask in random.categorical(0.24, 0.14, 0.62)
    )
    is_steep = is_sharp_frame & random.bernoulli(0.4)
    gamma = select(
        select(2.2, (random.bernoulli(0.6), random.uniform(1.9, 2.4))),
        (is_steep, random.uniform(1.1, 2.2)),
        (is_linear, 1.0),
    )
    stops = select(
        random.triangular(2, 8),
        (kinds.robot, random.triangular(2, 9.5)),
        (kinds.street, random.uniform(1.5, 4.5)),
        (is_low_photon, random.uniform(8, 10.5)),
        (is_amplified, random.uniform(4, 7.5)),
        (kinds.daylight, 0.0),
        (is_sharp_frame, random.uniform(-0.4, 1.1) - 1.3 * (2.2 - gamma) * is_steep),
    )
    read_noise = random.log_uniform(1.2, 6)
    electrons = select(
        (random.log_uniform(1200, 20000) * 2**-stops).clamp(min=8),
        ((stops < 3.5) & random.bernoulli(0.6), random.log_uniform(60, 600)),
        (is_low_photon, read_noise * random.log_uniform(1.1, 6)),
        (kinds.daylight, random.log_uniform(2000, 30000)),
    )
    electrons = select(electrons, (has_auto_gain | is_amplified, electrons.clamp(max=600)))
    bits = select(12.0, (random.bernoulli(0.5), 2 * random.uniform(5, 9).floor()))
    auto_gain = (stops - random.uniform(0, 1.7).square()).clamp(min=0)
    gain = select(0.0, (has_auto_gain, auto_gain), (is_linear, (stops - bits + 4).clamp(min=0)))
    is_deep = is_linear | random.bernoulli(0.08) & ~is_amplified
    output_steps = select(255.0, (is_deep, 65535.0), (is_linear, 2**bits - 1))

    is_mono = random.bernoulli(shares.mono)
    balance = random.uniform(1.1, 2.4, 3)
    balance[:, 1].fill_(1)
    has_pedestal = kinds.robot & ~is_amplified & random.bernoulli(0.22)
    pedestal = select(random.uniform(2, 18), (random.bernoulli(0.5), 16.0)) / 255
    is_compressed = random.bernoulli(0.12) & ~is_deep
    phase = (3 * resize_field(random.grid(2, 3), size)) % 1
    return Sensor(
        electrons=electrons,
        level=2 ** (gain - stops),
        read_noise=read_noise,
        relative_noise=random.constant(0),
        row_noise=read_noise * random.uniform(-0.1, 0.3).clamp(min=0),
        column_noise=read_noise * random.uniform(0, 0.2) * random.bernoulli(0.2),
        fixed_pattern=read_noise * _draw_fixed_pattern(random, size, kinds.robot),
        is_mono=is_mono,
        has_mosaic=~is_mono & random.bernoulli(0.92),
        is_flipped_mosaic=random.bernoulli(0.5),
        interpolates_chroma=random.bernoulli(0.35),
        white_balance=balance,
        colour_cast=(random.normal(0.03, 3) * ~is_mono).exp(),
        converter_steps=2
        ** torch.maximum(bits, select((stops - gain + 5).ceil(), (is_linear, 0.0))),
        is_srgb=random.bernoulli(0.55) & ~is_linear & ~is_steep,
        gamma=gamma,
        darkening_gain=random.uniform(1, 1, 3),
        darkening_exponent=random.uniform(1, 1, 3),
        smoothing=select(
            random.uniform(-0.8, 1) * random.bernoulli(0.12),
            (is_sharp_frame, random.uniform(-1.2, 0.3)),
        ),
        filtering_share=random.constant(0),
        edge_threshold=random.constant(1),
        digital_gain=select(1.0, (is_amplified, 2 ** (stops / 2.2) * random.uniform(0.7, 1.4))),
        pedestal=pedestal * has_pedestal,
        jpeg_step=random.log_uniform(0.6, 4) / 255 * is_compressed,
        is_greyed=random.bernoulli(shares.greyed),
        resampling=0.8 * phase * (1 - phase) * random.bernoulli(shares.resampled),
        output_steps=output_steps,
        output_scale=select(1.0, (is_linear & random.bernoulli(0.6), output_steps / 65535)),
    )


def _draw_fixed_pattern(random: Sampler, size: tuple[int, int], has_defects: Tensor) -> Tensor:
    """Offsets of the frame, the columns and the pixels, and hot pixels, in units of read noise."""
    per_view = Sampler((2, *random.shape), random.device)
    offsets = per_view.grid(*size)
    hot_threshold = select(9.0, (random.bernoulli(0.3), random.uniform(3.3, 4.3)))
    defects = (
        offsets * random.uniform(-0.3, 0.6).clamp(min=0)
        + 40 * (offsets - hot_threshold).clamp(min=0)
        + per_view.grid(1, size[1]) * random.uniform(-0.15, 0.25).clamp(min=0)
    )
    return defects * has_defects + (0.1 + random.normal(0.5)) * random.bernoulli(0.15)


def _convert_to_paper_camera(sensor: Sensor, random: Sampler, shares: Augmentation) -> Sensor:
    """LFENet's recipe, which has no shot noise. Its demosaicing is unspecified, so that varies."""
    ranges = [PAPER_DARKEST, *PAPER_RANGES.values()]
    masks = random.categorical(0.2, *[0.8 / len(PAPER_RANGES)] * len(PAPER_RANGES))

    def draw_channels(field: int) -> Tensor:
        draws = (random.uniform(*bounds[field], 3) for bounds in ranges)
        values = select(0.0, *zip(masks, draws, strict=True))
        return torch.where(sensor.is_mono, values[:, :1], values)

    alpha, beta, exponent = draw_channels(0), draw_channels(0), draw_channels(1)
    is_varied = random.bernoulli(shares.varied_paper)
    noise_scale = select(1.0, (is_varied, random.log_uniform(0.5, 1.6)))
    zero, one, electrons = random.constant(0), random.constant(1), 1e7
    return sensor._replace(
        electrons=electrons * one,
        level=one,
        read_noise=noise_scale * random.uniform(0.006, 0.007) * electrons,
        relative_noise=noise_scale * random.uniform(0.09, 0.1),
        white_balance=one,
        colour_cast=one,
        converter_steps=65535 * one,
        is_srgb=one > 0,
        darkening_gain=beta * alpha**exponent,
        darkening_exponent=exponent,
        smoothing=random.uniform(-1.2, 0) * is_varied,
        jpeg_step=zero,
        resampling=zero,
        output_steps=255 * one,
    )


def _convert_to_measured(sensor: Sensor, random: Sampler, camera: MeasuredCamera) -> Sensor:
    """The camera on other nights, and within the error of measuring it."""
    per_view, size = Sampler((2, *random.shape), random.device), sensor.fixed_pattern.shape[-2:]
    stops = (camera.stops + random.normal(LIGHT_SPREAD)).clamp(min=min(camera.stops, 0))
    column_factor, row_factor = (2 ** random.normal(DEFECT_SPREAD) for _ in range(2))
    columns = camera.fixed_column_noise * column_factor * per_view.grid(1, size[1])
    zero, one = random.constant(0), random.constant(1)
    return sensor._replace(
        electrons=camera.electrons_at_white * 2 ** (random.normal(GAIN_SPREAD) - stops),
        level=2**-stops,
        read_noise=camera.read_noise * one,
        row_noise=camera.row_noise * row_factor,
        column_noise=camera.column_noise * column_factor,
        fixed_pattern=columns + MIN_PATTERN_NOISE * camera.read_noise * per_view.grid(*size),
        converter_steps=65535 * one,
        is_srgb=random.bernoulli(float(camera.gamma is None)),
        gamma=(camera.gamma or 2.2) * one,
        smoothing=zero,
        filtering_share=random.uniform(0.8, 1.15),
        edge_threshold=select(1e3, (random.bernoulli(EDGE_SPARING_SHARE), random.uniform(2.5, 6))),
        pedestal=camera.black_level * one,
        jpeg_step=zero,
        output_steps=(2**camera.bits - 1) * one,
    )
