"""Blocks that WDCI-Net and DCI-Net share.

Both train on crops, and then run on rows that are many times as long. `attention_range`, the width
of a training crop at that layer, limits attention to the range that it was trained with. Without it
they are exactly as published. Global means stay global, which only helps.
"""

from collections.abc import Collection
from typing import TypeAlias

import torch
from torch import Tensor, nn

from wdci_ros.nets.base import Network, NetworkOutput, Tensors
from wdci_ros.nets.layers import as_rows, conv, from_rows
from wdci_ros.nets.pixels import sizes, to_luma

AttentionRange: TypeAlias = int | None
_MIN_SCORE_BUDGET = 2**22  # attention scores held at once; larger images get more, in proportion
_SCORES_PER_PIXEL = 16
_EDGE = 4  # columns


def get_attention_range(crop_width: AttentionRange, level: int) -> AttentionRange:
    return None if crop_width is None else max(crop_width >> level, 2)


class PaperNetwork(Network):
    """A network with no state, which works on (views, 3, H, W)."""

    def compute_outputs(self, views: Tensor) -> tuple[Tensor, Tensor | None]:
        """The enhanced views, and their 1/8-size low band if the network gives one."""
        raise NotImplementedError

    def forward(
        self, pixels: Tensor, state: Tensors, state_decay: Tensor, maps: Collection[str] = ()
    ) -> NetworkOutput:
        dtype = next(self.parameters()).dtype
        is_grey = sizes(pixels)[3] == 1
        colours = torch.cat([pixels] * 3, dim=3) if is_grey else pixels
        views, low = self.compute_outputs(colours.to(dtype).permute(0, 3, 1, 2))
        enhanced = (to_luma(views.float()) if is_grey else views.float()).permute(0, 2, 3, 1)
        if self.options.strength >= 0:
            enhanced = pixels.float() + self.options.strength * (enhanced - pixels.float())
        mean = enhanced.flatten(2).mean(2).mean()
        return NetworkOutput(enhanced, mean, torch.ones_like(mean), {}, {}, low)


class ChannelNorm(nn.LayerNorm):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def compute_global_mean(features: Tensor) -> Tensor:
    return features.mean((2, 3), keepdim=True)


class ChannelAttention(nn.Module):
    def __init__(self, channels: int, hidden: int, activation: nn.Module) -> None:
        super().__init__()
        self.weigh = nn.Sequential(conv(channels, hidden, 1), activation, conv(hidden, channels, 1))

    def weights(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.weigh(compute_global_mean(features)))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.weights(features)


def _build_windows(width: int, block: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each block of a row: its query columns, and its key columns.

    A crop always includes its two ends, which networks learn to use as attention sinks, so every
    window includes the row's ends.
    """
    starts = torch.arange(0, width, block, device=device)[:, None]
    query_indices = (starts + torch.arange(block, device=device)).clamp(max=width - 1)
    first = (starts - block).clamp(_EDGE, width - _EDGE - 3 * block)
    near = first + torch.arange(3 * block, device=device)
    ends = torch.arange(-_EDGE, _EDGE, device=device) % width
    return query_indices, torch.cat([near, ends + 0 * starts], dim=1)


def compute_row_attention(
    queries: Tensor, keys: Tensor, values: Tensor, attention_range: AttentionRange
) -> Tensor:
    """softmax(queries · keysᵀ) · values within each row, a few rows at a time."""
    count, _, height, width = sizes(queries)
    queries, keys, values = map(as_rows, (queries, keys, values))
    if attention_range is not None and width > 2 * attention_range + 2 * _EDGE:
        query_indices, key_indices = _build_windows(width, attention_range // 2, queries.device)
        queries, keys, values = (
            x.index_select(1, index.flatten()).reshape(-1, sizes(index)[1], sizes(x)[2])
            for x, index in ((queries, query_indices), (keys, key_indices), (values, key_indices))
        )
    budget = max(_MIN_SCORE_BUDGET, _SCORES_PER_PIXEL * count * height * width)
    rows = max(budget // (sizes(queries)[1] * sizes(keys)[1]), 1)
    parts = zip(queries.split(rows), keys.split(rows), values.split(rows), strict=True)
    # DCI-Net does not scale its scores, and they run far past the range of half precision.
    attention_output = torch.cat(
        [(q.float() @ k.float().transpose(1, 2)).softmax(-1).to(v) @ v for q, k, v in parts]
    )
    return from_rows(
        attention_output.reshape(count * height, -1, sizes(values)[2])[:, :width], count
    )
