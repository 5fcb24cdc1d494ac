"""WDCI-Net as published: illumination on the low band, the other view's help on the high bands."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.haar import Haar, InverseHaar
from wdci_ros.nets.layers import as_rows, conv, from_rows
from wdci_ros.nets.papers.blocks import (
    AttentionRange,
    ChannelAttention,
    ChannelNorm,
    PaperNetwork,
    compute_global_mean,
    compute_row_attention,
    get_attention_range,
)
from wdci_ros.nets.pixels import sizes

Bands = Sequence[Tensor]  # HL, LH, HH


class Gate(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        first, second = features.chunk(2, dim=1)
        return first * second


class Iam(nn.Module):
    """Illumination adjustment: a spatial stage, then a channel stage."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = nn.Sequential(
            ChannelNorm(width), conv(width, width, 5), Gate(), conv(width // 2, width, 1)
        )
        self.channel = nn.Sequential(
            ChannelNorm(width),
            ChannelAttention(width, width // 2, nn.LeakyReLU(0.1)),
            conv(width, 8 * width, 1),
            Gate(),
            conv(4 * width, width, 1),
        )

    def forward(self, low: Tensor) -> Tensor:
        low = low + self.spatial(low)
        return low + self.channel(low)


class Skff(nn.Module):
    """Selective fusion of the three high bands."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(width // 8, 4)
        self.squeeze = nn.Sequential(conv(width, hidden, 1, bias=False), nn.PReLU())
        self.select = nn.ModuleList(conv(hidden, width, 1, bias=False) for _ in range(3))

    def forward(self, bands: Bands) -> Tensor:
        summary = self.squeeze(compute_global_mean(bands[0] + bands[1] + bands[2]))
        shares = torch.stack([select(summary) for select in self.select]).softmax(0)
        first, second, third = (band * shares[index] for index, band in enumerate(bands))
        return first + second + third


class HfCim(nn.Module):
    """Cross-view interaction on the high bands, by parallax attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fuse = Skff(width)
        self.norms = nn.ModuleList(ChannelNorm(width) for _ in range(2))
        self.queries = nn.ModuleList(conv(width, width, 1) for _ in range(2))
        self.values = nn.ModuleList(conv(width, width, 1) for _ in range(2))
        self.beta = nn.Parameter(torch.zeros(1, width, 1, 1))
        self.gamma = nn.Parameter(torch.zeros(1, width, 1, 1))

    def forward(self, bands: Bands, attention_range: AttentionRange) -> Bands:
        scale = sizes(bands[0])[1] ** -0.25
        fused = self.fuse(bands).chunk(2)
        left, right = (scale * self.queries[view](self.norms[view](fused[view])) for view in (0, 1))
        left_result, right_result = (
            torch.cat([self.values[view](band.chunk(2)[view]) for band in bands], dim=1)
            for view in (0, 1)
        )
        to_left = compute_row_attention(left, right, right_result, attention_range).chunk(3, dim=1)
        to_right = compute_row_attention(right, left, left_result, attention_range).chunk(3, dim=1)
        return [
            band
            + torch.cat(
                [self.beta.to(band) * to_left[index], self.gamma.to(band) * to_right[index]]
            )
            for index, band in enumerate(bands)
        ]


def create_separable_conv(channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(conv(channels, channels, groups=channels), conv(channels, out_channels, 1))


class ChannelCrossAttention(nn.Module):
    """Attends across channels within each row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (create_separable_conv(width, width) for _ in range(3))

    def forward(self, guide: Tensor, band: Tensor, attention_range: AttentionRange) -> Tensor:
        count, channels, _, width = sizes(band)
        queries, keys, values = map(as_rows, (self.query(guide), self.key(band), self.value(band)))
        # The published sum over the row grows with its width, and overflows in half precision.
        means = (keys.transpose(1, 2) @ (queries * (1 / width))).float()
        scores = means * ((attention_range or width) / math.sqrt(channels / 8))
        return from_rows(values @ scores.softmax(1).to(values), count)


class Dtem(nn.Module):
    """Detail and texture enhancement of one view's high bands."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen = create_separable_conv(width, 2 * width)
        self.fuse = Skff(2 * width)
        self.attend = nn.ModuleList(ChannelCrossAttention(2 * width) for _ in range(2))
        self.join = conv(4 * width, 2 * width)
        self.narrow = create_separable_conv(2 * width, width)

    def forward(self, bands: Bands, attention_range: AttentionRange) -> Bands:
        hl, lh, hh = wide = [self.widen(band) for band in bands]
        fused = self.fuse(wide)
        first, second = self.attend
        hl, lh = first(fused, hl, attention_range), first(fused, lh, attention_range)
        hh = self.join(
            torch.cat([first(lh, hh, attention_range), second(hl, hh, attention_range)], dim=1)
        )
        return [
            band + self.narrow(detail) for band, detail in zip(bands, (hl, lh, hh), strict=True)
        ]


class Wdci(PaperNetwork):
    """`crop_width` is what it was trained on; see `blocks`. The four switches are the ablations."""

    architecture = "wdci"

    def __init__(
        self,
        width: int = 48,
        crop_width: AttentionRange = None,
        iam: bool = True,
        hf_cim: bool = True,
        dtem: bool = True,
        image_fusion: bool = True,
    ) -> None:
        super().__init__(
            width=width,
            crop_width=crop_width,
            iam=iam,
            hf_cim=hf_cim,
            dtem=dtem,
            image_fusion=image_fusion,
        )

        def create_iams(level: int) -> nn.Sequential:
            return nn.Sequential(*(Iam(width) for _ in range(iam * (4 - level))))

        levels = (1, 2, 3)
        self.first: nn.Module = conv(3, width)
        self.split = nn.ModuleList(Haar(width) for _ in levels)
        self.merge = nn.ModuleList(InverseHaar(width) for _ in levels)
        self.images = nn.ModuleList(
            conv(3 * 4**level, width, 1) for level in levels if image_fusion
        )
        self.joins = nn.ModuleList(conv((1 + image_fusion) * width, width) for _ in levels)
        self.down = nn.ModuleList(create_iams(level) for level in levels)
        self.up = nn.ModuleList(create_iams(level) for level in levels)
        self.hf_cim = HfCim(width) if hf_cim else None
        self.dtem = Dtem(width) if dtem else None
        self.low = conv(width, 3)
        self.last: nn.Module = conv(width, 3)

    def compute_outputs(self, views: Tensor) -> tuple[Tensor, Tensor]:
        low, details = self.first(views), []
        for index in range(3):
            low, *bands = self.split[index](low).chunk(4, dim=1)
            if self.images:
                image = self.images[index](F.pixel_unshuffle(views, 2 ** (index + 1)))
                low = torch.cat([low, image], dim=1)
            low = self.down[index](self.joins[index](low))
            details.append(
                self._restore_details(
                    bands, get_attention_range(self.settings["crop_width"], index + 1)
                )
            )
        for index in reversed(range(3)):
            low = self.up[index](low)
            if index == 2:
                eighth = self.low(low)
            low = self.merge[index](torch.cat([low, *details[index]], dim=1))
        return views + self.last(low), eighth

    def _restore_details(self, bands: Bands, attention_range: AttentionRange) -> Bands:
        if self.hf_cim is not None and self.options.cross_view:
            bands = self.hf_cim(bands, attention_range)
        if self.dtem is None:
            return bands
        # One view at a time, since this block needs the most memory.
        views = [
            self.dtem([band.chunk(2)[view] for band in bands], attention_range) for view in (0, 1)
        ]
        return [torch.cat(view_bands) for view_bands in zip(*views, strict=True)]
