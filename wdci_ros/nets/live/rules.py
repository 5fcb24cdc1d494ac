"""Hand-written safety rules, for weights that were not trained on the hazards.

`LiveConfig.uses_rules` turns them on. They take the place of the depth head and of `fusion`.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.live import ops
from wdci_ros.nets.live.config import CELL_SIZE, LiveConfig
from wdci_ros.nets.live.exposure_estimator import PATCH_GRID, PATCH_SIZE
from wdci_ros.nets.live.outputs import StereoOutput
from wdci_ros.nets.pixels import sizes, to_luma

# Each ramp holds the values at which a factor is 0 and 1.
_PEAK_RAMP, _ENERGY_RAMP = (4.6, 3.0), (2.2, 1.4)
_CORRELATION_RAMP, _PATTERN_RAMP, _STRONG_TEXTURE_RAMP = (0.1, 0.2), (0.3, 0.7), (0.3, 0.6)
_TEXTURE_RAMP = (0.08, 0.2)
_BRIGHTNESS_RAMP, _NOISE_RAMP = (0.22, 0.25), (4.5 / 255, 3.2 / 255)
_MAX_EXPOSURE_DIFFERENCE = 0.2  # between the views' means; fusion fades from here to twice this
_GRAIN_FLOOR = 0.6  # times `grain`; below that level the grain would be clipped
_RESTORED_SHARE = 0.3  # of what denoising removes, which includes real specks
_NEIGHBOUR_CELLS = ((0, -1), (0, 1), (-1, 0), (1, 0), (0, -2), (0, 2))
_DISTANCE_COST, _UNCERTAINTY_COST = 0.002, 0.15  # in luma: per pixel, and for no confidence
_MIN_DISPARITY_JUMP = 1.5


def detect_clean_daylight(patches: Tensor) -> Tensor:
    """In 0..1 for each pair: whether it is bright and has little noise."""
    luma = torch.cat(to_luma(patches).chunk(2), dim=2)
    luma = luma.reshape(-1, 2 * PATCH_GRID[0], PATCH_SIZE, PATCH_GRID[1], PATCH_SIZE)
    residual = luma - luma.mean(2, keepdim=True)
    residual = residual - residual.mean(4, keepdim=True)  # what no axis-aligned edge explains
    noise = (residual * residual).mean((2, 4)).sqrt().flatten(1) * PATCH_SIZE / (PATCH_SIZE - 1)
    level, floor = luma.mean((2, 4)).flatten(1), 0.5 / 255
    is_unclipped = (level > 0.03).float() * (level < 0.9).float() + 1e-6
    # A harmonic mean follows the textureless patches.
    typical_noise = is_unclipped.sum(1) / (is_unclipped / (noise + floor)).sum(1) - floor
    # The clamp keeps a tunnel's exit from outweighing its inside.
    is_bright = ops.ramp(level.clamp(max=0.5).mean(1), *_BRIGHTNESS_RAMP)
    return (is_bright * ops.ramp(typical_noise, *_NOISE_RAMP))[:, None]


def limit_history_weight(quarter_difference: Tensor, variance: Tensor) -> Tensor:
    """Per cell, 0 where the temporal difference has a peak or an energy that noise does not."""
    energy = ops.blur(quarter_difference, 0.8) ** 2
    relative = ops.blur(ops.average_pool(energy, 2), 2) / variance
    typical = (relative + 1e-7).log().mean((2, 3), keepdim=True).exp()
    peaks = F.max_pool2d(energy, 6, 2, 2) / (typical * variance)
    return ops.ramp(peaks.sqrt(), *_PEAK_RAMP) * ops.ramp(relative / typical, *_ENERGY_RAMP)


def compare_exposures(centre_values: Tensor, other: Tensor) -> Tensor:
    """In 0..1 for each view. A far darker one has only noise and weak contrast to contribute."""
    first, second = (plane.mean((2, 3), keepdim=True) for plane in (centre_values, other))
    difference = 2 * (first - second).abs() / ((first + second).abs() + 0.01)
    return (2 - difference / _MAX_EXPOSURE_DIFFERENCE).clamp(0, 1)


def summarise_block_scores(scores: Tensor, disparity: Tensor) -> Tensor:
    """Per cell, `BlockCostVolume`'s best score near `disparity`, its best elsewhere, and its mean.

    The scores are smooth, so each even row of cells also stands for the next one.
    """
    count, _, height, width = sizes(disparity)
    scores = ops.add_right_view(F.interpolate(scores, (height // 2, width), mode="bilinear"))
    even_rows = disparity.detach().reshape(count, height // 2, 2, width)[:, :, 0]
    bins = torch.arange(sizes(scores)[1], device=scores.device, dtype=scores.dtype)
    distance = (4 * bins[:, None] - (4 * even_rows).to(scores.dtype).reshape(count, 1, -1)).abs()
    near, far = (scores - penalty.clamp(min=0) for penalty in (distance - 3, 8 - distance))
    planes = near.amax(1), far.amax(1), scores.clamp(min=-1.5).mean(1)
    rows = torch.stack(planes, dim=1).clamp(min=-2).float().reshape(count, 3, -1, width)
    return torch.cat([rows, rows], dim=3).reshape(count, 3, height, width)


def compute_hints(block_scores: Tensor, support: Tensor) -> Tensor:
    """In place of the matcher's learned hints. `block_scores` is from `summarise_block_scores`."""
    best, second, mean = block_scores.chunk(3, dim=1)
    ambiguity = _compute_ambiguity(block_scores, support, _TEXTURE_RAMP)
    return torch.cat([best, best - second, mean, ambiguity], dim=1)


def _compute_ambiguity(
    block_scores: Tensor, support: Tensor, texture_ramp: tuple[float, float]
) -> Tensor:
    """1 where a cell has texture, and yet another disparity fits nearly as well as its own."""
    best, second, mean = block_scores.chunk(3, dim=1)
    contrast = (torch.maximum(best, second) - mean).clamp(min=0.05)
    has_texture = ops.ramp(support[:, 1:2] * support[:, 2:], *texture_ramp)
    return ops.ramp((best - second) / contrast, 0.2, 0.08) * has_texture


def apply_output_mode(
    luma: Tensor, change: Tensor, stereo: StereoOutput | None, config: LiveConfig, is_viewing: bool
) -> Tensor:
    """The luma to which `change`, which is what denoising adds, is then applied."""
    config = replace(config, grain=0.0) if is_viewing else config
    if stereo is None:
        return _restore_noise_everywhere(luma, change, config.grain)
    return _fuse_views(luma, change, stereo, config)


def _fuse_views(luma: Tensor, change: Tensor, stereo: StereoOutput, config: LiveConfig) -> Tensor:
    """Moves each view's fine luma half way to the other's, where no rule doubts the match."""
    assert stereo.exposure_similarity is not None
    disparity = upsample_disparity(stereo.disparity, CELL_SIZE, config.blend_limit)
    block_scores, support = stereo.match.hints, stereo.support
    restored_share = _RESTORED_SHARE if config.grain else 0.0
    source = torch.add(luma, change, alpha=1 - restored_share).float()
    residual = ops.high_pass(ops.warp_other_view(source, disparity, sizes(luma)[3]) - source, 16)
    probability = torch.sigmoid(stereo.match_logit)
    gate = ops.ramp(probability, *config.trust_ramp)

    # A thin object gets the background's disparity, and there the views differ unusually.
    error = ops.average_pool(residual.abs(), CELL_SIZE)
    total, weight = (plane.mean((2, 3), keepdim=True) for plane in (error * gate, gate))
    is_similar = (2 - error / (total / (weight + 1e-3) + 1e-3)).clamp(0, 1)
    gate, is_pattern = gate * stereo.exposure_similarity * is_similar, 0 * gate
    if config.evidence_ramp:
        # Denoising would remove the faint texture that tells a pattern's periods apart.
        area = ops.box_filter(_compute_ambiguity(block_scores, support, _STRONG_TEXTURE_RAMP), 15)
        is_pattern = ops.ramp(area, *_PATTERN_RAMP) * ops.ramp(probability, *config.doubt_ramp)
        has_margin = ops.ramp(block_scores[:, :1] - block_scores[:, 1:2], *config.evidence_ramp)
        has_texture = ops.ramp(support[:, 1:2], *_CORRELATION_RAMP)
        gate = gate * has_texture * has_margin * (1 - is_pattern)
    undone_share = is_pattern + restored_share * (1 + gate - is_pattern) / 2
    grain_share = (1 - 2 * gate - is_pattern).clamp(min=0)
    luma = _restore_noise(luma, change, undone_share, grain_share, config.grain)
    step = residual.clamp(-2 * config.share_limit, 2 * config.share_limit).to(luma.dtype)
    return luma.addcmul(step, ops.upsample((gate / 2).to(luma.dtype), CELL_SIZE))


def _restore_noise_everywhere(luma: Tensor, change: Tensor, grain: float) -> Tensor:
    """For a pair whose rows do not match."""
    count, _, height, width = sizes(luma)
    ones = torch.ones(count, 1, height // CELL_SIZE, width // CELL_SIZE, device=luma.device)
    return _restore_noise(luma, change, _RESTORED_SHARE / 2 * bool(grain) * ones, ones, grain)


def _restore_noise(
    luma: Tensor, change: Tensor, undone_share: Tensor, grain_share: Tensor, grain: float
) -> Tensor:
    result = luma.addcmul(change, ops.upsample(-undone_share.to(luma.dtype), CELL_SIZE))
    if not grain:
        return result
    result = result + (grain * _GRAIN_FLOOR - luma - change).clamp(min=0)
    limit = ops.upsample((grain * grain_share).to(luma.dtype), CELL_SIZE)
    return result - torch.minimum(torch.maximum(ops.high_pass(change, 4), -limit), limit)


def estimate_depth(
    luma: Tensor, disparity: Tensor, logit: Tensor, config: LiveConfig
) -> tuple[Tensor, Tensor, Tensor]:
    """From the cells' disparity and logit to each pixel's disparity, logit and confidence."""
    disparity, confidence = (
        upsample_disparity(disparity, CELL_SIZE, config.blend_limit),
        logit.sigmoid(),
    )
    disparity = snap_to_image_edges(disparity, luma, confidence)
    probability = ops.upsample(confidence, CELL_SIZE).clamp(1e-6, 1 - 1e-6)
    return disparity, (probability / (1 - probability)).log(), probability


def snap_to_image_edges(disparity: Tensor, luma: Tensor, confidence: Tensor) -> Tensor:
    """Beside a jump, a pixel takes the disparity of the nearby cell with the most similar luma."""
    count, _, height, width = sizes(luma)
    device, rows, columns = luma.device, height // CELL_SIZE, width // CELL_SIZE
    cells = [ops.average_pool(plane, CELL_SIZE) for plane in (disparity, luma)]
    cells.append(_UNCERTAINTY_COST * (1 - confidence))
    centre_values, pixels = (
        plane.reshape(count, rows, CELL_SIZE, width) for plane in (disparity, luma)
    )
    x, y = torch.arange(width, device=device), torch.arange(CELL_SIZE, device=device)[:, None]
    own_column, centre = (x / CELL_SIZE).long(), (CELL_SIZE - 1) / 2

    def get_candidate(down: int, right: int) -> tuple[Tensor, Tensor]:
        row = (torch.arange(rows, device=device) + down).clamp(0, rows - 1)
        column = (own_column + right).clamp(0, columns - 1)
        value, shade, penalty = (
            plane.flatten(0, 1).index_select(1, row).index_select(2, column)[:, :, None]
            for plane in cells
        )
        distance = (y - centre - CELL_SIZE * down).abs()
        distance = distance + (x - centre - CELL_SIZE * (own_column + right)).abs()
        return value, (pixels - shade).abs() + penalty + _DISTANCE_COST * distance

    best, min_cost = centre_values, get_candidate(0, 0)[1]
    for offset in _NEIGHBOUR_CELLS:
        value, cost = get_candidate(*offset)
        best, min_cost = torch.where(cost < min_cost, value, best), cost.minimum(min_cost)
    return torch.where(
        (best - centre_values).abs() < _MIN_DISPARITY_JUMP, centre_values, best
    ).reshape(sizes(luma))


def upsample_disparity(disparity: Tensor, factor: int, limit: float | None) -> Tensor:
    """Bilinear, except that a neighbouring cell, maybe of another surface, adds at most `limit`."""
    if limit is None:
        return ops.upsample(disparity, factor)
    count, _, height, width = sizes(disparity)
    device = disparity.device
    offsets = (torch.arange(factor, device=device) + 0.5) / factor - 0.5
    nearest = (torch.arange(width * factor, device=device) / factor).long()
    neighbour = (nearest + torch.where(offsets < 0, -1, 1).repeat(width)).clamp(0, width - 1)
    centre_values, other = (
        disparity.flatten(0, 1).index_select(2, index) for index in (nearest, neighbour)
    )
    wide = centre_values + (offsets.abs().repeat(width) * (other - centre_values)).clamp(
        -limit, limit
    )
    rows, centre_values, offsets = (
        torch.arange(height, device=device),
        wide[:, :, None],
        offsets[:, None],
    )
    above, below = (
        wide.index_select(1, (rows + step).clamp(0, height - 1))[:, :, None] for step in (-1, 1)
    )
    change = offsets.abs() * (torch.where(offsets < 0, above, below) - centre_values)
    return (centre_values + change.clamp(-limit, limit)).reshape(count, 1, height * factor, -1)
