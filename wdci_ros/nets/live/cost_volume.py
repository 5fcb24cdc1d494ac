"""Block matching at full size, with no learned features.

The matcher's features have 1/4 size, where tiles look alike. This volume resolves the faint
texture that tells them apart, and it is flat where there is no texture.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import as_rows, from_rows, split_views
from wdci_ros.nets.live import ops
from wdci_ros.nets.live.config import CELL_SIZE
from wdci_ros.nets.pixels import full_precision, sizes

_BLOCK_SIZE = 8
_FREQUENCY_COUNT = 4  # DCT coefficients per axis; the higher ones are mostly noise
_MIN_COST = 2e-4  # the squared difference of two clean blocks
_PADDING_LUMA = 0.375
_MIN_SCORE = -1.5
_OUTSIDE_COST = 1.0  # added where the right block lies outside the image


class BlockCostVolume(nn.Module):
    """`row_stride` blocks above one another share one cost, which is the mean of theirs."""

    cosines: Tensor

    def __init__(self, bin_count: int, row_stride: int) -> None:
        super().__init__()
        self._range, self._row_stride = CELL_SIZE * bin_count, row_stride
        phases = (torch.arange(_BLOCK_SIZE) + 0.5) * math.pi / _BLOCK_SIZE
        waves = F.normalize(torch.cos(torch.arange(_FREQUENCY_COUNT)[:, None] * phases))
        cosines = torch.einsum("ay,bx->abyx", waves, waves).reshape(-1, _BLOCK_SIZE, 1, _BLOCK_SIZE)
        cosines[0] = 0  # the views' exposures may differ, so this channel holds the energy instead
        cosines = cosines.repeat(row_stride, 1, 1, 1) / math.sqrt(row_stride)
        self.register_buffer("cosines", cosines, persistent=False)
        self.gain = nn.Parameter(torch.zeros(1))

    @property
    def weight(self) -> Tensor:
        """Of these scores in the matcher's volume."""
        return 20 * self.gain

    def forward(self, luma: Tensor) -> Tensor:
        """(pairs, bins, H / 8 / row_stride, W / 8): log(least cost / cost), which is at most 0."""
        with full_precision(luma):
            costs = self.compute_costs(luma.detach().float())
            count, rows, columns, _ = sizes(costs)
            # Aggregates over about 40 pixels, and takes the least cost within each bin.
            vertical = _build_aggregation_matrix(rows, self._row_stride, luma.device)
            costs = vertical @ costs.flatten(2)
            costs = costs.reshape(-1, columns, self._range)
            costs = _build_aggregation_matrix(columns, 1, luma.device) @ costs
            costs = costs.reshape(count * rows, columns, -1, CELL_SIZE).amin(3)
            log_costs = ops.flip_last_axis((costs.clamp(min=0) + _MIN_COST).log())
            scores = (log_costs.amin(2, keepdim=True) - log_costs).clamp(min=_MIN_SCORE)
            return from_rows(scores, count)

    def compute_costs(self, luma: Tensor) -> Tensor:
        """Squared differences of each left block, at disparities from range - 3 down to -2."""
        count, _, height, width = sizes(luma)
        rows, columns = height // (_BLOCK_SIZE * self._row_stride), width // _BLOCK_SIZE
        segment_count, channels = -(-width // self._range), sizes(self.cosines)[0]
        left, right = split_views(luma.reshape(count, rows, -1, width).transpose(1, 2))
        padding, margin = segment_count * self._range - width, self._range - 3
        left = F.pad(left, (0, padding))
        right = F.pad(right, (margin, padding + _BLOCK_SIZE + 2), value=_PADDING_LUMA)
        left = F.conv2d(left, self.cosines, stride=(1, _BLOCK_SIZE), groups=self._row_stride)
        right = F.conv2d(right, self.cosines, groups=self._row_stride)

        # |a - b|² = |a|² + (-2a, 1) · (b, |b|²), for one segment of each row at a time.
        first = (torch.arange(channels, device=luma.device) == 0).float()
        is_outside = torch.arange(sizes(right)[3], device=luma.device) < margin - 2
        penalty = first * _OUTSIDE_COST * is_outside.float()[:, None]
        left, right = as_rows(left), as_rows(right)
        right = (right * right) @ first.expand(channels, -1) + right + penalty
        keys = right.reshape(-1, segment_count + 1, self._range, channels)
        keys = torch.cat([keys[:, :-1], keys[:, 1:]], dim=2)
        queries = torch.sub(first, left, alpha=2).reshape(*sizes(keys)[:2], -1, channels)
        products = ops.shear(queries @ keys.transpose(2, 3), self._range, _BLOCK_SIZE)
        energy = (left * left).sum(2).reshape(*sizes(queries)[:3], 1)
        costs = (products + energy).reshape(count // 2, rows, -1, self._range)
        return costs[:, :, :columns]


@ops.cache_constant
def _build_aggregation_matrix(length: int, stride: int, device: torch.device) -> Tensor:
    """Two passes of a box filter over three blocks, for `length` groups of `stride` blocks."""
    indices = torch.arange(length * stride, device=device)
    box = ((indices[:, None] - indices).abs() < 2).float() / 3
    return (box @ box).reshape(length, stride, length, stride).sum(3).mean(1)
