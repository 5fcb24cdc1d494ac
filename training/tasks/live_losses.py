"""wdci-live's losses on the exposure, the temporal filter and the denoised image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.nets.layers import for_both
from wdci_ros.nets.live import ops
from wdci_ros.nets.live.black_level import BlackLevel
from wdci_ros.nets.live.config import LiveConfig
from wdci_ros.nets.live.exposure import Exposure, apply_exposure, compute_peak, limit_gain
from wdci_ros.nets.live.exposure_estimator import PATCH_SIZE, STRENGTH_MARGIN
from wdci_ros.nets.live.temporal import GATE_CELL_SIZE, TemporalFilterOutput, compute_change

_BLUR_WEIGHT, _GHOST_WEIGHT = 2.0, 1.2  # of the temporal filter's fine and coarse errors
_MIN_NOISE = 0.004
_VISIBLE_CONTRAST = 0.04  # a ghost of this contrast counts, however noisy the frame is


def _compute_error(image: Tensor, target: Tensor) -> Tensor:
    """Values past white or black cost little, since the output is clipped."""
    return image - 0.9 * F.relu(image - 1) + 0.95 * F.relu(-image) - target


def _match_mean(image: Tensor, target: Tensor) -> Tensor:
    expected, actual = (side.clamp(0, 1).mean((1, 2, 3), keepdim=True) for side in (target, image))
    return image * ((expected + 0.01) / (actual + 0.01)).clamp(0.5, 2)


def compute_exposure_losses(
    exposure: Exposure,
    black_level: BlackLevel,
    patches: Tensor,
    target_patches: Tensor,
    true_black_level: Tensor,
    true_strength: Tensor,
    config: LiveConfig,
) -> dict[str, Tensor]:
    """On the means of the left view's patches, where noise plays little part."""
    dark, target = (ops.average_pool(side, PATCH_SIZE) for side in (patches, target_patches))
    target = target / target.amax(1, keepdim=True).clamp(min=1)
    exposed = apply_exposure(for_both(dark), exposure, config.keep_hue, False).chunk(2)[0]
    errors = (_compute_error(image, target) for image in (exposed, _match_mean(exposed, target)))
    # A logarithm, as in PSNR, so that ambiguous scenes do not outweigh the others.
    tone = torch.stack([(error.square().mean((1, 2, 3)) / 3e-4).log1p() for error in errors])

    probability = (exposure.strength + STRENGTH_MARGIN) / (1 + 2 * STRENGTH_MARGIN)
    likelihood = torch.where(true_strength, probability, 1 - probability)

    # The black level's error counts against the signal above it, which the gain multiplies.
    has_pedestal = (true_black_level > 0).float()
    signal = (patches.mean((1, 2, 3))[:, None] - true_black_level).abs()
    error = (black_level.estimate - true_black_level).abs()
    relative_error = error / (signal + 0.02 * true_black_level + 1e-6)
    detection = F.binary_cross_entropy_with_logits(black_level.logit, has_pedestal)
    return {
        "tone": 0.08 * tone.mean(),
        "strength": -(likelihood + 1e-4).log().mean(),
        "black": detection + 4 * (has_pedestal * relative_error.log1p()).mean(),
    }


def compute_image_losses(denoised: Tensor, target: Tensor, config: LiveConfig) -> dict[str, Tensor]:
    """All but `plain` disregard errors of exposure, which would outweigh the noise."""
    one = target.new_ones(())
    white_point = one if config.hold_highlights else None
    target = (target * limit_gain(one, compute_peak(target, 1), white_point)).clamp(max=1)
    coarse, coarse_target = (ops.average_pool(side, 8) for side in (denoised, target))
    expected, actual = (ops.blur(side.detach().clamp(0, 1), 3) for side in (coarse_target, coarse))
    local_gain = ((expected + 0.02) / (actual + 0.02)).clamp(0.4, 2.5)
    error = _compute_error(denoised * ops.upsample(local_gain, 8), target)

    # SSIM's contrast and structure term is 1 - var(error) / (the sum of both variances).
    bias, mean = ops.average_pool(error, 8), coarse_target
    error_variance = ops.average_pool(error * error, 8) - bias * bias
    second_moments = ops.average_pool((error + target).square() + target * target, 8)
    variances = (second_moments - mean * mean - (mean + bias).square()).clamp(min=0)
    # Each cell's error is compressed, so that a few bright edges do not decide a frame's.
    frame_error = (error_variance + bias * bias + 1e-5).clamp(min=1e-6).sqrt().mean((1, 2, 3))
    return {
        "detail": 0.025 * (frame_error / 0.004).log1p().mean(),
        "structure": (error_variance / (variances + 0.03**2)).mean(),
        "shading": _compute_error(_match_mean(coarse, coarse_target), coarse_target).abs().mean(),
        "plain": _compute_error(coarse, coarse_target).abs().mean(),
    }


def filter_target(past_target: Tensor, target: Tensor, temporal: TemporalFilterOutput) -> Tensor:
    """The change that the dark frames' flow and weights make to a noise-free luma: pure error."""
    difference = ops.warp(past_target, temporal.flow) - target
    cell_difference = ops.average_pool(difference, GATE_CELL_SIZE)
    return compute_change(difference, cell_difference, temporal.history_weight)


def compute_temporal_loss(
    temporal: TemporalFilterOutput, past_target: Tensor, target: Tensor
) -> Tensor:
    """The noise that remains, plus the blur and the ghosts that the filter adds."""
    error = ops.average_pool(filter_target(past_target, target, temporal), 2)
    noise = _estimate_noise((temporal.state.past_luma - temporal.change).detach(), target)
    blur = ops.average_pool(error * error, GATE_CELL_SIZE // 2) / noise**2
    ghost = ops.average_pool(error, GATE_CELL_SIZE // 2).abs() / noise.clamp(max=_VISIBLE_CONTRAST)
    peak = F.relu(F.max_pool2d(error.abs(), GATE_CELL_SIZE // 2) / noise - 1).clamp(max=6)
    total = (1 / temporal.state.past_count + _BLUR_WEIGHT * blur).sqrt()
    return (total + _GHOST_WEIGHT * ghost.log1p() + 0.3 * ghost + peak).mean()


def _estimate_noise(luma: Tensor, target: Tensor) -> Tensor:
    """Per cell, the standard deviation at 1/2 size of the detail that `target` does not explain."""
    noisy_detail, expected = (
        ops.high_pass(ops.average_pool(plane, 2), 4) for plane in (luma, target)
    )
    products = torch.cat(
        [noisy_detail * noisy_detail, noisy_detail * expected, expected * expected], dim=1
    )
    moments = ops.blur(ops.average_pool(products, GATE_CELL_SIZE // 2), 2)
    energy, covariance, expected_energy = moments.chunk(3, dim=1)
    unexplained = energy - covariance * covariance / (expected_energy + 1e-6)
    return (unexplained.clamp(min=0) + _MIN_NOISE**2).sqrt()
