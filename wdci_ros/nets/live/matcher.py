"""Parallax attention along rows, aggregated by a U-Net with the disparity bins as channels."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.haar import HaarUp
from wdci_ros.nets.layers import as_rows, conv, for_both, split_views
from wdci_ros.nets.live import ops, rules
from wdci_ros.nets.live.config import LiveConfig
from wdci_ros.nets.live.ops import ResidualBlock
from wdci_ros.nets.pixels import arithmetic_type, full_precision, sizes

_DESCRIPTOR_WIDTH = 16
_REFINEMENT_WIDTH = 32
_LEARNED_HINT_COUNT = 3
_MAX_BLEND = 0.25  # cells of disparity


class Match(NamedTuple):
    """For both views, at 1/4 size."""

    scores: Tensor  # logits of the disparity bins, with `matcher_row_stride` times fewer rows
    disparity: Tensor  # in cells
    peak_probability: Tensor  # the probability near that disparity
    hints: Tensor  # about the match's ambiguity, for the confidence head


class Matcher(nn.Module):
    def __init__(self, config: LiveConfig) -> None:
        super().__init__()
        (_, channels, context_channels), width = config.widths, config.matcher_width
        self._bin_count, self._peak_sharpness = config.disparity_bins, config.peak_sharpness
        bins, self._uses_rules = config.disparity_bins, config.uses_rules
        self._row_stride = config.matcher_row_stride
        cell_shape = (self._row_stride, 1)
        self.describe = nn.Conv2d(channels, _DESCRIPTOR_WIDTH, cell_shape, cell_shape)
        self.fine_context = nn.Conv2d(channels, bins, cell_shape, cell_shape)
        self.context = conv(context_channels, width - bins, 1)
        self.order = conv(bins, bins, 1)
        self.down = nn.ModuleList(ResidualBlock(width) for _ in range(3))
        self.up = nn.ModuleList(ResidualBlock(width) for _ in range(2))
        upsamplers = [HaarUp(width, width), HaarUp(width, width)]
        upsamplers.append(HaarUp(width, bins, is_horizontal=self._row_stride == 2))
        self.upsamplers = nn.ModuleList(upsamplers)
        self.refine = ResidualBlock(bins, _REFINEMENT_WIDTH)
        self.bottleneck = nn.Sequential(
            *(ResidualBlock(width) for _ in range(config.matcher_context_blocks))
        )
        self.hints = conv(width, _LEARNED_HINT_COUNT, 1)
        with torch.no_grad():
            for parameter in self.hints.parameters():
                parameter.zero_()
            # Initially a plain average of the costs over several scales.
            self.order.weight.copy_(torch.eye(bins).flip(0)[..., None, None])
            for upsampler in upsamplers:
                low_band = upsampler.mix.weight.zero_()[: upsampler.out_channels]
                low_band.copy_(torch.eye(*low_band.shape[:2])[..., None, None])

    def forward(
        self, features: Tensor, context: Tensor, block_scores: Tensor, block_weight: Tensor
    ) -> Match:
        """`features` has 1/4 size. The left view's `context` and `block_scores` have 1/8."""
        descriptors = self.describe(features)
        count, _, height, width = sizes(descriptors)
        energy = (descriptors * descriptors).mean(1, keepdim=True, dtype=torch.float32)
        descriptors = descriptors * ops.affine(energy, 0.35**-2, 1e-3 * 0.35**-2).rsqrt().to(
            descriptors.dtype
        )
        left, right = split_views(as_rows(descriptors).reshape(count, height, width, -1))
        volume = self.order(correlate_rows(left, right, self._bin_count))
        weighted = (block_weight * block_scores).to(volume.dtype)
        volume = volume + F.interpolate(weighted, (height, width), mode="bilinear").to(volume.dtype)

        pooled = F.avg_pool2d(volume, (2 // self._row_stride, 2))
        coarse = self.down[0](torch.cat([pooled, self.context(context)], dim=1))
        skips = []
        for block in self.down[1:]:
            skips.append(coarse)
            coarse = block(F.avg_pool2d(coarse, 2))
        coarse = self.bottleneck(coarse)
        for index, block in enumerate(self.up):
            coarse = block(skips.pop() + self.upsamplers[index](coarse))
        guide = self.fine_context(features.chunk(2)[0])
        scores = ops.add_right_view(
            self.refine(volume + guide + self.upsamplers[-1](coarse))
        ).float()

        disparity, peak_probability = (
            plane.reshape(count, 1, height, width)
            for plane in regress_disparity(scores, self._peak_sharpness)
        )
        if self._row_stride > 1:
            disparity = _upsample_rows(disparity)
            peak_probability = ops.repeat_pixels(peak_probability, 2, 1)
        if self._uses_rules:
            hints = rules.summarise_block_scores(
                block_scores.to(arithmetic_type(volume)), disparity
            )
        else:
            hints = self._compute_hints(coarse, disparity.detach())
        return Match(scores.reshape(count, -1, height, width), disparity, peak_probability, hints)

    def _compute_hints(self, coarse: Tensor, disparity: Tensor) -> Tensor:
        """Three learned planes, and the difference between the two views' disparities."""
        left = ops.upsample(self.hints(coarse).float(), 2)
        planes = torch.cat([for_both(left), disparity], dim=1)
        aligned, other_disparity = ops.warp_other_view(
            planes, disparity, sizes(disparity)[3]
        ).split([_LEARNED_HINT_COUNT, 1], dim=1)
        learned = torch.cat([left, split_views(aligned)[1]])
        return torch.cat([learned, (other_disparity - disparity).clamp(-1, 1)], dim=1)


def _upsample_rows(disparity: Tensor) -> Tensor:
    """Linear along a surface, and nearest across a depth edge."""
    nearest = ops.repeat_pixels(disparity, 2, 1)
    linear = ops.resize(disparity, *sizes(nearest)[2:])
    return nearest + (linear - nearest).clamp(-_MAX_BLEND, _MAX_BLEND)


def correlate_rows(left: Tensor, right: Tensor, bin_count: int) -> Tensor:
    """Dot products of each left cell with the right cells bin_count - 1, ..., 1, 0 to its left.

    The inputs are (pairs, rows, columns, channels). Rows are cut into segments, so that memory
    grows linearly with the width.
    """
    count, height, width, channels = sizes(left)
    segment_count = -(-width // bin_count)
    padding = segment_count * bin_count - width
    queries = F.pad(left, (0, 0, 0, padding)).reshape(-1, segment_count, bin_count, channels)
    keys = F.pad(right, (0, 0, bin_count - 1, padding + 1))
    keys = keys.reshape(-1, segment_count + 1, bin_count, channels)
    keys = torch.cat([keys[:, :-1], keys[:, 1:]], dim=2)
    volume = ops.shear(queries @ keys.transpose(2, 3), bin_count)
    return volume.reshape(count, height, -1, bin_count)[:, :, :width].permute(0, 3, 1, 2)


def regress_disparity(scores: Tensor, sharpness: float) -> tuple[Tensor, Tensor]:
    """The mean around the best bin only, and its probability. `scores` is (views, bins, cells)."""
    bins = torch.arange(sizes(scores)[1], device=scores.device, dtype=scores.dtype)
    moments = torch.stack([bins, torch.ones_like(bins)]).expand(sizes(scores)[0], -1, -1)
    with full_precision(scores):
        best = moments[:, :1] @ (sharpness * scores.detach()).softmax(1)
        window = (2.25 - (bins[:, None] - best).abs()).clamp(0, 1)
        weighted, probability = (moments @ (scores.softmax(1) * window)).chunk(2, dim=1)
        return torch.add(weighted, best, alpha=1e-4) / (probability + 1e-4), probability


def compute_subpixel_step(difference: Tensor, total: Tensor) -> Tensor:
    """Twice a Lucas-Kanade step, in pixels at 1/4 size, from the views' difference and sum."""
    count = sizes(total)[0]
    padded = F.pad(total, (1, 1, 0, 0), "replicate")
    gradient = padded[..., 2:] - padded[..., :-2]  # four times that of the views' mean
    products = ops.average_pool(gradient * torch.cat([difference, gradient], dim=1), 4)
    correlation, energy = ops.box_filter(products, 3).chunk(2, dim=1)
    signs = 4 - 8.0 * (torch.arange(count, device=total.device) >= count // 2)
    step = (correlation / (energy + 16e-4)).clamp(-0.25, 0.25) * (4 * signs[:, None, None, None])
    return ops.upsample(step, 2)
