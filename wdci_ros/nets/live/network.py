"""wdci-live: WDCI-Net's design, sized for live cameras."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.base import DEPTH_MAPS, Network, NetworkOutput, Tensors
from wdci_ros.nets.haar import HaarDown, HaarUp
from wdci_ros.nets.layers import Convolution, conv, for_each_view, split_views
from wdci_ros.nets.live import ops, rules
from wdci_ros.nets.live.black_level import BlackLevel, BlackLevelEstimator
from wdci_ros.nets.live.confidence import CONFIDENCE_WIDTH, ConfidenceHead, compute_support
from wdci_ros.nets.live.config import CELL_SIZE, LiveConfig
from wdci_ros.nets.live.corrections import CameraCorrections
from wdci_ros.nets.live.cost_volume import BlockCostVolume
from wdci_ros.nets.live.depth_head import DepthHead
from wdci_ros.nets.live.exposure import (
    EMBEDDING_SIZE,
    EXPOSURE_SIZE,
    Exposure,
    apply_exposure,
    compute_exposure_similarity,
    smooth_exposure,
)
from wdci_ros.nets.live.exposure_estimator import (
    PATCH_GRID,
    STRENGTH_MARGIN,
    ExposureEstimator,
    get_patch_indices,
    sample_patches,
    to_rgb_pair,
)
from wdci_ros.nets.live.fusion import compute_residual_noise
from wdci_ros.nets.live.matcher import Match, Matcher, compute_subpixel_step
from wdci_ros.nets.live.ops import ResidualBlock
from wdci_ros.nets.live.outputs import AuxiliaryOutputs, DepthEstimate, FrontEndOutput, StereoOutput
from wdci_ros.nets.live.temporal import (
    GATE_FEATURE_COUNT,
    TemporalFilter,
    TemporalFilterOutput,
    TemporalState,
)
from wdci_ros.nets.pixels import (
    add_plane,
    arithmetic_type,
    convolve_to_pixels,
    full_precision,
    pixels_to_luma,
    sizes,
    to_luma,
)

_NO_SIGNAL_RAMP = (-13.0, -12.0)  # log levels below the least step of a 16-bit word
_AFFINE = ("weight", "bias")
_WIDTHS_PER_RANGE = 10  # the default disparity range is a tenth of the width


class Illumination(nn.Module):
    """WDCI-Net's IAM, with its channel attention from the camera embedding."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spatial = conv(channels, channels)
        self.attention = conv(EMBEDDING_SIZE, channels, 1)
        self.mix = conv(channels, channels, 1)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        weighted = F.relu(self.spatial(features)) * (2 * torch.sigmoid(self.attention(embedding)))
        return features + self.mix(weighted.to(features.dtype))


class WdciLive(Network):
    """Takes the fields of `LiveConfig` as arguments."""

    architecture = "wdci-live"
    multiple = 32
    max_pixels = 4096 * 4096
    map_names = DEPTH_MAPS
    int8_sensitive_parts = ("matcher.",)
    accepts_single_view = True

    def __init__(self, **settings: Any) -> None:
        config = LiveConfig(**settings)
        super().__init__(**asdict(config))
        self.config = config
        half, quarter, eighth = config.widths
        self.meter = ExposureEstimator(config.meter_blocks, config.min_level)
        self.corrections = CameraCorrections(config.stripes, config.equaliser)
        self.down1 = HaarDown(3, half, 3)
        self.down2 = HaarDown(half, quarter)
        self.camera = conv(EMBEDDING_SIZE, quarter, 1)
        self.encode = ResidualBlock(quarter)
        self.down3 = HaarDown(quarter, eighth)
        self.illumination = Illumination(eighth)
        self.up3 = HaarUp(eighth, quarter)
        self.matcher = Matcher(config)
        self.difference = HaarDown(1, quarter)
        self.peak_input = conv(1, quarter, 1)
        self.refine = ResidualBlock(quarter)
        self.step_size = conv(quarter, 1, 1)
        self.match_head = conv(quarter, 1, 1)
        self.up2 = HaarUp(quarter, half)
        self.detail = conv(half, 2 * 2 * 3)  # ordered (row, column, colour)
        self.black = BlackLevelEstimator()
        self.cost_volume = BlockCostVolume(config.disparity_bins, config.matcher_row_stride)
        self.confidence_head = ConfidenceHead(quarter)
        self.memory = TemporalFilter(config.uses_rules)
        self.noise_input = conv(1, eighth, 1, bias=False)
        self.temporal_input = nn.Parameter(torch.zeros(half, 1, 6, 6))
        self.history_input = nn.Parameter(torch.zeros(eighth, GATE_FEATURE_COUNT, 1, 1))
        self.depth_head = DepthHead(CONFIDENCE_WIDTH)
        self.output_convolution = Convolution()
        with torch.no_grad():
            self.noise_input.weight.zero_()
            self.detail.weight *= 0.1
            self.detail.get_parameter("bias").zero_()

    @property
    def dtype(self) -> torch.dtype:
        return self.camera.weight.dtype

    @property
    def has_history(self) -> bool:
        return self.config.has_temporal_filter and self.options.memory

    def set_precision(self, dtype: torch.dtype) -> None:
        float32_parts = self.meter, self.black, self.corrections, self.cost_volume, self.memory
        for part in self.children():
            part.to(torch.float32 if part in float32_parts else dtype)

    def create_initial_state(self, pixels: Tensor) -> dict[str, Tensor]:
        pair_count = (sizes(pixels)[0] + 1) // 2
        history = TemporalState.create_initial(pixels)._asdict() if self.has_history else {}
        return {"exposure": torch.zeros(pair_count, EXPOSURE_SIZE, device=pixels.device), **history}

    def forward(
        self,
        pixels: Tensor,
        state: Tensors,
        state_decay: Tensor,
        maps: Collection[str] = (),
        cross_view_mask: Tensor | None = None,
    ) -> NetworkOutput:
        """`cross_view_mask` is 0 for each view of a batch that must not use its partner."""
        dtype = arithmetic_type(pixels)
        planes = pixels.permute(0, 3, 1, 2).to(dtype, memory_format=torch.contiguous_format)
        front_end = self.run_front_end(planes, state, state_decay)
        half, quarter, eighth = self._encode(front_end)
        stereo = None
        if self.options.cross_view:
            match = self._match(front_end, quarter, eighth)
            quarter, stereo = self._refine(front_end.luma, quarter, match, cross_view_mask)
        else:
            zeros = (torch.zeros_like(features[:, :1]) for features in (half, quarter))
            quarter = self.refine(quarter + self._encode_difference(*zeros))
        change = self._decode(F.relu(half + self.up2(quarter)), sizes(pixels)[3]).to(dtype)
        luma, luma_change = front_end.luma.to(dtype), pixels_to_luma(change)

        depth = None
        if stereo is not None and maps:
            depth = self._estimate_depth(front_end, luma_change, stereo)
        if sizes(pixels)[0] > 1:
            luma = self._apply_output_mode(luma, luma_change, stereo)
        restored = add_plane(change, luma)
        strength = self._get_strength(front_end.exposure)
        share = for_each_view(strength.to(dtype), pixels)[..., None]
        gain = self.config.output_gain
        scaled = restored.flatten(2) if gain == 1 else gain * restored.flatten(2)
        enhanced = torch.lerp(pixels.flatten(2).to(dtype), scaled, share)

        # Sampling can hide a flow or a disparity that is not finite. Adding 0 times each shows it.
        coordinates = [strength.flatten()]
        coordinates += [front_end.temporal.flow.flatten()] if front_end.temporal else []
        coordinates += [stereo.disparity.flatten()] if stereo else []
        mean = (luma + luma_change).mean(3, dtype=torch.float32).mean()
        mean = mean.add(torch.cat(coordinates).mean(), alpha=0)
        return NetworkOutput(
            enhanced.reshape(sizes(pixels)),
            mean,
            strength.mean(),
            front_end.get_state(),
            depth.get_maps() if depth else {},
            AuxiliaryOutputs(front_end, restored, stereo, depth),
        )

    def run_front_end(self, planes: Tensor, state: Tensors, state_decay: Tensor) -> FrontEndOutput:
        """Exposure and temporal filter. Each has its own loss, so their outputs are detached."""
        with full_precision(planes):
            black_level, exposure = self.measure_exposure(
                sample_patches(planes), state, state_decay
            )
            detached = Exposure(*(part.detach() for part in exposure))
            corrected = self.corrections(planes, for_each_view(detached.black_level, planes))
            exposed = apply_exposure(
                corrected, detached, self.config.keep_hue, self.config.hold_highlights
            )
            luma, temporal = to_luma(exposed).float(), None
            if TemporalState._fields[0] in state:
                history = TemporalState(*(state[name] for name in TemporalState._fields))
                previous = Exposure.from_vector(state["exposure"])
                weight = (state_decay > 0) * compute_exposure_similarity(detached, previous)
                temporal = self.memory(luma, history, for_each_view(weight, planes))
                luma = temporal.state.past_luma.detach()
        return FrontEndOutput(exposed, luma, exposure, black_level, temporal)

    def measure_exposure(
        self, patches: Tensor, state: Tensors, state_decay: Tensor
    ) -> tuple[BlackLevel, Exposure]:
        black_level = self.black(patches)
        exposure = self.meter(patches, black_level.compute_level().detach())
        if self.config.passes_clean and not self.training:
            is_clean = rules.detect_clean_daylight(patches)
            limit = 1 + STRENGTH_MARGIN - (1 + 2 * STRENGTH_MARGIN) * is_clean
            exposure = Exposure(exposure.log_level, exposure.strength.minimum(limit), *exposure[2:])
        return black_level, smooth_exposure(
            exposure, Exposure.from_vector(state["exposure"]), state_decay
        )

    def get_metering_indices(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        return get_patch_indices(height, PATCH_GRID[0]), get_patch_indices(width, PATCH_GRID[1])

    def try_daylight_bypass(self, patches: Tensor, state: Tensors, state_decay: Tensor) -> Tensors:
        _, exposure = self.measure_exposure(
            to_rgb_pair(patches.permute(0, 3, 1, 2)), state, state_decay
        )
        return {"exposure": exposure.to_vector()} if self._get_strength(exposure) == 0 else {}

    def _get_strength(self, exposure: Exposure) -> Tensor:
        if self.options.strength >= 0:
            return 0 * exposure.strength + self.options.strength
        return exposure.strength.clamp(0, 1) * ops.ramp(exposure.log_level, *_NO_SIGNAL_RAMP)

    def _encode(
        self, front_end: FrontEndOutput, size: list[int] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Features at 1/2, 1/4 and 1/8 of `size`, which defaults to the frame's."""
        planes, _, exposure, _, temporal = front_end
        embedding = for_each_view(exposure.embedding.to(self.dtype), planes)[..., None, None]
        kernel = self.down1.get_kernel(sizes(planes)[1])
        if temporal and self.config.uses_rules:
            planes = planes + temporal.change.detach().to(planes.dtype)
        elif temporal:
            # One convolution reads the filtered frame and the change from the current one.
            planes = torch.cat([planes, temporal.change.detach().to(planes.dtype)], dim=1)
            change_kernel = kernel.sum(1, keepdim=True) + self.temporal_input.to(kernel.dtype)
            kernel = torch.cat([kernel, change_kernel], dim=1)
        planes = ops.resize(planes, *size) if size else planes
        planes = planes.to(self.dtype, memory_format=torch.channels_last)
        half = F.relu(self.down1.convolution(planes, kernel, self.down1.mix.bias, 2, 2))
        half = half.to(self.dtype, memory_format=torch.channels_last)
        quarter = self.encode(self.down2(half) + self.camera(embedding))
        eighth = self.down3(quarter)
        if temporal:
            eighth = eighth + self._encode_history(temporal, *sizes(eighth)[2:])
        eighth = self.illumination(eighth, embedding)
        return half, quarter + self.up3(eighth), eighth

    def _encode_history(self, temporal: TemporalFilterOutput, height: int, width: int) -> Tensor:
        """The gate's features, times the share of the noise that the filter has removed.

        They reveal a faint new obstacle that is too uncertain for the gate to drop the history.
        """
        features, count = temporal.gate_features.detach(), temporal.state.past_count.detach()
        features = ops.resize(features.addcmul(features, count.rsqrt(), value=-1), height, width)
        weight = torch.cat([self.history_input.to(self.dtype), 4 * self.noise_input.weight], dim=1)
        return F.conv2d(features.to(self.dtype), weight)

    def _match(self, front_end: FrontEndOutput, quarter: Tensor, eighth: Tensor) -> Match:
        """A range beyond the matcher's is searched on a smaller copy of the frame."""
        luma = front_end.luma
        _, _, height, width = sizes(luma)
        requested_range = self.options.max_disparity or width / _WIDTHS_PER_RANGE
        scale = self.config.disparity_range / requested_range
        size = [max(int(n * scale) // self.multiple, 1) * self.multiple for n in (height, width)]
        is_resized = size[1] < width
        if is_resized:
            _, quarter, eighth = self._encode(front_end, size)
            luma = ops.resize(luma, *size)
        block_scores = self.cost_volume(luma)
        match: Match = self.matcher(
            quarter, eighth.chunk(2)[0], block_scores, self.cost_volume.weight
        )
        if not is_resized:
            return match
        disparity, *others = (
            ops.resize(planes, height // CELL_SIZE, width // CELL_SIZE) for planes in match[1:]
        )
        return Match(match.scores, disparity * (width / size[1]), *others)

    def _refine(
        self, luma: Tensor, quarter: Tensor, match: Match, mask: Tensor | None
    ) -> tuple[Tensor, StereoOutput]:
        """Refines the features and the disparity by the difference of the views at 1/2 size."""
        width = sizes(luma)[3]
        half_luma = ops.average_pool(luma, 2)
        coarse = match.disparity.detach()
        if self.config.uses_rules and self.config.blend_limit:
            coarse = rules.upsample_disparity(coarse, 2, self.config.blend_limit / CELL_SIZE)
        other = ops.warp_other_view(half_luma, coarse, width // CELL_SIZE)
        difference, detail = ops.high_pass(other - half_luma, 8), ops.high_pass(half_luma, 8)
        inputs = difference, match.peak_probability.detach()
        inputs = inputs if mask is None else (inputs[0] * mask, inputs[1] * mask)
        quarter = self.refine(quarter + self._encode_difference(*inputs))

        heads = self.step_size, self.match_head
        weight, bias = (torch.cat([head.get_parameter(name) for head in heads]) for name in _AFFINE)
        step_logit, match_logit = F.conv2d(quarter, weight, bias).float().chunk(2, dim=1)
        step = compute_subpixel_step(difference, half_luma + other)
        disparity = (CELL_SIZE * match.disparity).addcmul(torch.sigmoid(step_logit), step)
        support = compute_support(detail, difference)
        hints = rules.compute_hints(match.hints, support) if self.config.uses_rules else match.hints
        features, offsets = self.confidence_head(quarter, match.peak_probability, hints, support)
        match_logit = match_logit + offsets[:, :1]
        cells = match, disparity, match_logit, match_logit + offsets[:, 1:], features, support
        if self.config.uses_rules:
            return quarter, StereoOutput(*cells, None, rules.compare_exposures(half_luma, other))

        residual = ops.warp_other_view(luma, disparity.detach(), width) - luma
        return quarter, StereoOutput(*cells, residual)

    def _encode_difference(self, difference: Tensor, peak_probability: Tensor) -> Tensor:
        features: Tensor = self.difference((4 * difference).to(self.dtype))
        return features + self.peak_input(peak_probability.to(self.dtype))

    def _decode(self, features: Tensor, channels: int) -> Tensor:
        """What to add to the filtered luma for each colour. Grey input gets the luma of that."""
        weight: Tensor = self.detail.weight
        bias: Tensor = self.detail.get_parameter("bias")
        if channels == 1:
            weight, bias = (
                to_luma(part.reshape(4, 3, 1, -1)).reshape(4, *sizes(part)[1:])
                for part in (weight, bias)
            )
        return convolve_to_pixels(features, weight, bias, self.output_convolution)

    def _apply_output_mode(
        self, luma: Tensor, change: Tensor, stereo: StereoOutput | None
    ) -> Tensor:
        is_viewing = self.options.output_mode == "viewing"
        if self.config.uses_rules:
            return rules.apply_output_mode(luma, change, stereo, self.config, is_viewing)
        if is_viewing:
            return luma
        match = None
        if stereo is not None and stereo.residual is not None:
            match = stereo.residual, stereo.match_logit
        return luma + compute_residual_noise(change, match, self.config)

    def _estimate_depth(
        self, front_end: FrontEndOutput, luma_change: Tensor, stereo: StereoOutput
    ) -> DepthEstimate:
        luma, disparity, logit = _get_left(
            front_end.luma, stereo.disparity, stereo.confidence_logit
        )
        if stereo.residual is None:
            denoised = luma + luma_change.chunk(2)[0].detach()
            return DepthEstimate(*rules.estimate_depth(denoised, disparity, logit, self.config))
        temporal = front_end.temporal
        change = temporal.change.detach() if temporal else torch.zeros_like(front_end.luma)
        planes = [luma, *_get_left(stereo.residual, change)]
        features = stereo.confidence_features.chunk(2)[0]
        disparity, logit = self.depth_head(planes, features, disparity, logit)
        calibrated = ops.affine(logit, self.config.confidence_scale, self.config.confidence_bias)
        return DepthEstimate(disparity, logit, torch.sigmoid(calibrated))


def _get_left(*stacks: Tensor) -> list[Tensor]:
    return [split_views(views)[0] for views in stacks]
