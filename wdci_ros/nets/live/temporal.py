"""The temporal filter: a motion-compensated running mean of each view's exposed luma."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import conv
from wdci_ros.nets.live import ops, rules
from wdci_ros.nets.live.flow import INPUT_STRIDE, KNOT_SPACING, LEVELS, RULE_LEVELS, FlowEstimator
from wdci_ros.nets.pixels import sizes

GATE_CELL_SIZE = 8  # pixels per side of the area that shares one history weight
_MAX_HISTORY_WEIGHT = 0.86  # an error in the mean decays within half a second
_GATE_WIDTH = 16
_FEATURE_COUNT, _PEAK_FEATURE_COUNT = 12, 2
GATE_FEATURE_COUNT = _FEATURE_COUNT + _PEAK_FEATURE_COUNT  # and after them a constant 1
_MIN_VARIANCE = 1e-7
_DUPLICATE_VARIANCE = 1e-5  # frames that differ by less are copies, with the same noise


class TemporalState(NamedTuple):
    """All zeros means no history. The field names are ports of exported models."""

    past_luma: Tensor
    past_count: Tensor  # per cell, the effective number of frames in the mean
    past_flow: Tensor  # the initial estimate of the next flow

    @classmethod
    def create_initial(cls, pixels: Tensor) -> "TemporalState":
        count, height, width, _ = sizes(pixels)
        shapes = (1, 1), (1, GATE_CELL_SIZE), (2, KNOT_SPACING)
        return cls(
            *(
                torch.zeros(
                    count, channels, height // stride, width // stride, device=pixels.device
                )
                for channels, stride in shapes
            )
        )


class TemporalFilterOutput(NamedTuple):
    change: Tensor  # the filtered luma minus the current luma
    state: TemporalState
    flow: Tensor
    history_weight: Tensor  # per cell
    gate_features: Tensor


class TemporalGate(nn.Module):
    """Separates noise from scene changes. Its output is the share of the history to use."""

    def __init__(self) -> None:
        super().__init__()
        width = _GATE_WIDTH
        self.near = nn.Sequential(
            conv(_FEATURE_COUNT, width, 1), nn.ReLU(), conv(width, width), nn.ReLU()
        )
        self.wide = nn.Sequential(conv(width, 2 * width), nn.ReLU(), conv(2 * width, width))
        self.decide = conv(width, 1)
        self.peak_weight = nn.Parameter(torch.zeros(width, _PEAK_FEATURE_COUNT, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        constant_weight = self.peak_weight.new_zeros(_GATE_WIDTH, 1, 1, 1)
        weight = torch.cat(
            [self.peak_weight, self.near.get_parameter("0.weight"), constant_weight], 1
        )
        local = F.conv2d(features, weight, self.near.get_parameter("0.bias"))
        local = F.relu(self.near[2](F.relu(local)))
        context = F.interpolate(self.wide(F.avg_pool2d(local, 4)), scale_factor=4, mode="bilinear")
        return ops.affine(
            torch.sigmoid(4 * self.decide(F.relu(local + context))), 1.1, -0.05
        ).clamp(0, 1)


class TemporalFilter(nn.Module):
    def __init__(self, uses_rules: bool) -> None:
        super().__init__()
        self._uses_rules = uses_rules
        self.flow_estimator = FlowEstimator(RULE_LEVELS if uses_rules else LEVELS)
        self.gate = TemporalGate()

    def forward(
        self, luma: Tensor, state: TemporalState, state_weight: Tensor
    ) -> TemporalFilterOutput:
        """`state_weight`, which broadcasts to (views, 1), scales the frame count of the history."""
        quarter, past_quarter = (
            ops.average_pool(plane, INPUT_STRIDE) for plane in (luma, state.past_luma)
        )
        flow = self.flow_estimator(quarter, past_quarter, state.past_flow)
        difference = ops.warp(state.past_luma, flow) - luma
        count = ops.warp(state.past_count, flow, "zeros") * state_weight[..., None, None]

        optimal_weight = count / (count + 1)
        half_difference = ops.average_pool(difference, 2)
        quarter_difference = ops.average_pool(half_difference, 2)
        features, variance, cell_difference = compute_gate_features(
            quarter, half_difference, quarter_difference, optimal_weight
        )
        weight = optimal_weight.clamp(max=_MAX_HISTORY_WEIGHT) * self.gate(features)
        if self._uses_rules:
            weight = weight * rules.limit_history_weight(quarter_difference, variance)
        change = compute_change(difference, cell_difference, weight)

        noise_ratio = (1 - weight).square().addcmul(weight, weight / count.clamp(min=1))
        # A duplicate frame, whose variance is 0, restarts the count at 1.
        count = (variance / noise_ratio + _DUPLICATE_VARIANCE) / (variance + _DUPLICATE_VARIANCE)
        # Only a flow that the gate accepted initialises the next one.
        flow_confidence = 4 * weight.detach().mean((2, 3), keepdim=True).clamp(max=0.25)
        next_state = TemporalState(luma + change, count, flow_confidence * ops.blur(flow, 2))
        return TemporalFilterOutput(change, next_state, flow, weight, features)


def compute_change(difference: Tensor, cell_difference: Tensor, weight: Tensor) -> Tensor:
    """`weight * difference` without its low frequencies, so that brightness never lags."""
    total, total_weight = ops.blur(torch.cat([weight * cell_difference, weight], 1), 4).chunk(2, 1)
    offset = total / (total_weight + 1e-3)
    return ops.upsample(weight, GATE_CELL_SIZE) * (
        difference - ops.upsample(offset, GATE_CELL_SIZE)
    )


def compute_gate_features(
    quarter: Tensor, half_difference: Tensor, quarter_difference: Tensor, optimal_weight: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Per cell: the gate's input, the noise variance at 1/2 size, and the mean difference."""
    half_energy = half_difference * half_difference
    planes = torch.cat([quarter_difference, quarter], dim=1)
    difference_detail, detail = ops.high_pass(planes, 4).chunk(2, 1)
    past_detail = detail + difference_detail
    products = quarter_difference * torch.cat([quarter_difference, past_detail, detail], dim=1)
    pooled = ops.average_pool(torch.cat([planes, products, detail * past_detail], dim=1), 2)
    mean_difference, mean, correlations = pooled.split([1, 1, 4], dim=1)

    fine_energy = ops.average_pool(half_energy, 4) - correlations[:, :1]
    log_energy = fine_energy.clamp(min=_MIN_VARIANCE).log()
    local = torch.cat([log_energy, mean + mean_difference], dim=1)
    smooth = ops.blur(local, 3)
    relative_energy, past_shapes = (local - smooth).chunk(2, 1)
    log_variance = smooth[:, :1]
    variance = log_variance.exp()

    # Shapes that the history has and the current frame lacks correlate with the difference.
    shapes = mean_difference * torch.cat([past_shapes, mean_difference], dim=1)
    wide = ops.blur(torch.cat([shapes, ops.blur(mean_difference, 1).square()], dim=1), 2)
    peaks = F.max_pool2d(half_energy, 4), F.max_pool2d(products[:, :1], 2)
    ratios = torch.cat([*peaks, mean_difference * variance.sqrt(), correlations, wide], dim=1)
    ratios = ratios * ops.get_channel_constant((0.2, 1, 2, 2, 2, 2, 2, 8, 8, 30), ratios) / variance
    compressed = (
        ratios * ops.get_channel_constant((1,), ratios).addcmul(ratios, ratios, value=1 / 9) ** -0.4
    )
    centred_variance = log_variance - log_variance.mean((2, 3), keepdim=True)
    levels = centred_variance, log_variance, optimal_weight
    features = torch.cat([compressed, relative_energy, *levels, optimal_weight], dim=1)
    scale = ops.get_channel_constant((1.0,) * 12 + (1 / 3, -3, 0), features)
    offset = ops.get_channel_constant((0.0,) * 12 + (2.5, 2, 1), features)
    return offset.addcmul(features, scale).clamp(-12, 12), variance, mean_difference
