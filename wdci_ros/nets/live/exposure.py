"""The exposure of a pair: its parameters, their smoothing over time, and their application."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.layers import for_each_view
from wdci_ros.nets.live import ops
from wdci_ros.nets.pixels import sizes

GAIN_GRID = (6, 8)  # knots of the gain map
BRIGHTNESS_GRID = (12, 16)
EMBEDDING_SIZE = 32
_PART_SIZES = (
    *(1, 1, 3 * 4, GAIN_GRID[0] * GAIN_GRID[1]),
    *(1, BRIGHTNESS_GRID[0] * BRIGHTNESS_GRID[1], EMBEDDING_SIZE),
)
EXPOSURE_SIZE = sum(_PART_SIZES)
_CURVE_FLOOR = 1e-4  # keeps the slope of the tone curve's roots finite
_HEADROOM = 1.2  # times white, so that noise in bright areas is not clipped
_HIGHLIGHT_RAMP = (1.25, 1.7)  # local peaks, times white, for no and for full compression
_SCENE_CUT = 0.5  # a change of log level well beyond this is a new scene, not flicker
_MAX_ADAPTATION = 0.19  # of log gain, in one time constant
_OUTLIER_SCALE = 0.15  # a cell whose log change is this far from the others' has half the weight
_NEW_CONTENT_RAMP, _LAG_RAMP = (0.12, 0.22), (0.02, 0.06)  # of log brightness, and of log gain
_MOTION_JITTER = 0.015  # log changes of this size come from the camera's motion


class Exposure(NamedTuple):
    """Each part is (pairs, values). A stream's state holds them as one vector."""

    log_level: Tensor  # of the frame's mean above black
    strength: Tensor  # at most 0 in daylight, which passes unchanged, and at least 1 in the dark
    curves: Tensor  # four tone curve coefficients for each channel
    log_gain_map: Tensor
    black_level: Tensor
    brightness_map: Tensor  # to compare the next frame with
    embedding: Tensor  # describes the camera to the rest of the network

    @classmethod
    def from_vector(cls, vector: Tensor) -> "Exposure":
        return cls(*vector.split(_PART_SIZES, dim=1))

    def to_vector(self) -> Tensor:
        return torch.cat(list(self), dim=1)


def smooth_exposure(current: Exposure, previous: Exposure, state_decay: Tensor) -> Exposure:
    """Compensates at once for a change that the whole frame shares, and slowly for any other.

    Mains flicker is thus cancelled, while a passing headlight leaves the rest of the frame alone.
    """
    change, residual = (part.detach() for part in _estimate_global_change(current, previous))
    previous = Exposure(
        previous.log_level + change,
        previous.strength,
        previous.curves,
        previous.log_gain_map - change,
        previous.black_level,
        current.brightness_map,
        previous.embedding,
    )
    # The larger the distance to the current estimate, the smaller the share that one frame covers.
    current_vector = current.to_vector()
    difference = previous.to_vector() - current_vector
    distances = Exposure.from_vector(difference.detach().abs())
    distance = distances.log_gain_map.mean(1, keepdim=True) + distances.strength
    decay = state_decay ** ops.affine(distance, 1 / _MAX_ADAPTATION, 1).reciprocal()
    decay = decay * torch.exp(change**4 * -(_SCENE_CUT**-4))
    smoothed = Exposure.from_vector(current_vector.addcmul(decay, difference))

    # Where new content has come into view, the gain map of the former content must not persist.
    lag = current.log_gain_map - smoothed.log_gain_map
    knot_residual = F.avg_pool2d(residual.reshape(-1, 1, *BRIGHTNESS_GRID), 2).flatten(1)
    is_new = ops.ramp(knot_residual.abs(), *_NEW_CONTENT_RAMP)
    lag = lag - _compute_weighted_mean(lag, 1.01 - is_new)
    weight = is_new * ops.ramp(lag.detach().abs(), *_LAG_RAMP)
    return Exposure(*smoothed[:3], smoothed.log_gain_map.addcmul(weight, lag), *smoothed[4:])


def compute_exposure_similarity(current: Exposure, previous: Exposure) -> Tensor:
    """In 0..1. After the lights go on or off, the history has another noise level."""
    change = current.log_level - previous.log_level
    return torch.exp(change * change * -(_SCENE_CUT**-2))


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ values[..., None])[:, 0] / weights.sum(1, keepdim=True)


def _estimate_global_change(current: Exposure, previous: Exposure) -> tuple[Tensor, Tensor]:
    """A robust mean of the cells' log brightness ratios, and each cell's residual from it."""
    noise_floor = 0.05 * current.log_level.exp()
    maps = torch.stack([current.brightness_map, previous.brightness_map])
    current_map, previous_map = (maps - current.black_level).clamp(min=0) + noise_floor
    ratios = (current_map / previous_map).log()
    # Black cells cannot change.
    prior = weights = current_map / torch.add(current_map, noise_floor, alpha=6)
    scale = torch.full((), _OUTLIER_SCALE**2, device=ratios.device)
    # `noise_floor` does not change with the light, so the ratios show only a share of the change.
    ones = torch.ones(sizes(ratios), device=ratios.device)
    terms = torch.stack([ratios, noise_floor / current_map, ones], dim=2)
    for _ in range(3):
        total, _, total_weight = (weights[:, None] @ terms)[:, 0].chunk(3, dim=1)
        change = total / total_weight
        residual = ratios - change
        weights = prior / scale.addcmul(residual, residual)
    _, total, total_weight = (weights[:, None] @ terms)[:, 0].chunk(3, dim=1)
    visible_share = (1 - total / total_weight).clamp(min=0.7)
    jitter = torch.full((), _MOTION_JITTER**2, device=ratios.device)
    return change**3 / (jitter.addcmul(change, change) * visible_share), residual


def apply_exposure(
    planes: Tensor, exposure: Exposure, keep_hue: float, hold_highlights: bool
) -> Tensor:
    """Subtracts the black level, and applies the gain map and the tone curves."""
    _, channels, height, width = sizes(planes)
    dtype, device = planes.dtype, planes.device
    gain = ops.filter_separably(
        exposure.log_gain_map.exp().reshape(-1, 1, *GAIN_GRID),
        _build_spline_matrix(height, GAIN_GRID[0], device),
        _build_spline_matrix(width, GAIN_GRID[1], device),
    )
    curves = exposure.curves.reshape(-1, 4, 3, 1, 1)
    black_level = exposure.black_level[..., None, None]
    gain, curves, black_level = (
        for_each_view(part, planes) for part in (gain, curves, black_level)
    )

    mean_curve = curves.mean(2, keepdim=True)
    black_level = black_level.to(dtype)
    peak = compute_peak(planes, keep_hue) - black_level
    white_point = _compute_white_point(mean_curve).to(dtype) if hold_highlights else None
    # As rows, so that a fusing runtime stores the gain, and does not recompute it for each channel.
    gain = limit_gain(gain.to(dtype), peak, white_point).flatten(2)
    signal = (planes.flatten(2) - black_level[..., 0]).clamp(min=0)
    root = ops.get_channel_constant((_CURVE_FLOOR,), signal).addcmul(signal, gain).sqrt()
    offset, linear, square_root, fourth_root = (
        (mean_curve if channels == 1 else curves)[..., 0].to(dtype).unbind(1)
    )
    offset = torch.sub(offset, linear, alpha=_CURVE_FLOOR)
    offset = offset.addcmul(square_root.addcmul(linear, root), root)
    return offset.addcmul(fourth_root, root.sqrt()).reshape(sizes(planes))


def compute_peak(planes: Tensor, keep_hue: float) -> Tensor:
    """The level by which a pixel's gain is limited. By its mean, a red lamp would turn yellow."""
    if sizes(planes)[1] == 1:
        return planes
    peak = ops.compute_channel_maximum(planes)
    return peak if keep_hue == 1 else torch.lerp(planes.mean(1, keepdim=True), peak, keep_hue)


def limit_gain(gain: Tensor, level: Tensor, white_point: Tensor | None) -> Tensor:
    """Lowers each pixel's gain so that its `level` does not pass white by more than the headroom.

    With a `white_point`, highlights are compressed: only the brightest area within about 24 pixels
    may reach white. A lit sign thus keeps its letters.
    """
    epsilon = 3e-5 if level.dtype == torch.float16 else 1e-7
    level = level.clamp(min=epsilon)
    if white_point is None:
        return torch.minimum(gain, _HEADROOM / level)
    peaks = F.max_pool2d(ops.average_pool(level, 4), 12, 4, 4)
    inverse_peak = ops.upsample(peaks.reciprocal(), 16)
    ratio = (level * inverse_peak).clamp(max=2)
    base, headroom = ops.get_channel_constant((0.54, _HEADROOM), ratio)
    cube = ratio * ratio * ratio
    curve = torch.add(base, ratio, alpha=0.14).addcmul(cube, cube, value=0.44)
    compressed = white_point * curve.clamp(max=_HEADROOM)
    share = ops.ramp(gain / inverse_peak, *_HIGHLIGHT_RAMP)
    return torch.minimum(gain, torch.lerp(headroom, compressed, share) / level)


def _compute_white_point(curve: Tensor) -> Tensor:
    """The input at which the tone curve reaches 1, in 0.5..1, by one Newton step from 1."""
    slope = (curve * ops.get_channel_constant((0, 1, 0.5, 0.25), curve)[:, None]).sum(1)
    return ((1 - curve.sum(1)) / slope.clamp(min=0.3) + 1).clamp(0.5, 1.0)


@ops.cache_constant
def _build_spline_matrix(length: int, knot_count: int, device: torch.device) -> Tensor:
    positions = (torch.arange(length, device=device)[:, None] + 0.5) * (knot_count / length)
    distance = positions - 0.5 - torch.arange(knot_count, device=device)
    return torch.softmax(-distance * distance, dim=-1)
