"""DCI-Net as published: a U-Net whose skips meet across views and then across scales."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wdci_ros.nets.layers import conv
from wdci_ros.nets.papers.blocks import (
    AttentionRange,
    ChannelAttention,
    ChannelNorm,
    PaperNetwork,
    compute_row_attention,
    get_attention_range,
)


def create_conv_unit(channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(channels, out_channels, stride=stride), nn.GELU())


def create_downsampler(channels: int) -> nn.Sequential:
    return create_conv_unit(channels, 2 * channels, stride=2)


def create_upsampler(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(channels, channels // 2, 4, 2, 1), nn.GELU())


class AddedChannelAttention(ChannelAttention):
    """Adds its weights where one would expect a product. The authors' checkpoint needs this."""

    def forward(self, features: Tensor) -> Tensor:
        return features + self.weights(features)


class Simb(nn.Module):
    """Long-range dependency capture (LRDC), then expanded channel information mining (ECIM)."""

    def __init__(self, width: int, kernel: int, lrdc: bool, ecim: bool) -> None:
        super().__init__()

        def create_stage(middle: nn.Module) -> nn.Sequential:
            widen, narrow = conv(width, 2 * width, 1), conv(2 * width, width, 1)
            return nn.Sequential(ChannelNorm(width), widen, middle, narrow)

        self.lrdc = (
            create_stage(conv(2 * width, 2 * width, kernel, groups=2 * width)) if lrdc else None
        )
        self.ecim = (
            create_stage(AddedChannelAttention(2 * width, width // 4, nn.GELU())) if ecim else None
        )

    def forward(self, features: Tensor) -> Tensor:
        for create_stage in (self.lrdc, self.ecim):
            if create_stage is not None:
                features = features + create_stage(features)
        return features


class Cvi(nn.Module):
    """Cross-view interaction at one scale."""

    def __init__(
        self, width: int, level: int, block: Simb, attention_range: AttentionRange
    ) -> None:
        super().__init__()
        self.block, self.describe, self.attention_range = (
            block,
            create_conv_unit(width, width),
            attention_range,
        )
        # Never run. The authors' checkpoints and their parameter count include it.
        self.unused = conv(4 ** (level + 1), width, 1)

    def forward(self, features: Tensor) -> Tensor:
        left_result, right_result = self.describe(self.block(features)).chunk(2)
        left, right = features.chunk(2)
        left = left + compute_row_attention(left_result, right_result, right, self.attention_range)
        return torch.cat(
            [
                left,
                right
                + compute_row_attention(right_result, left_result, left, self.attention_range),
            ]
        )


class Csi(nn.Module):
    """Cross-scale interaction in each view. High, middle and low mean resolution."""

    def __init__(self, width: int, blocks: Sequence[Simb]) -> None:
        super().__init__()
        self.low_up1, self.low_up2 = create_upsampler(4 * width), create_upsampler(2 * width)
        self.mid_up, self.mid_down = create_upsampler(2 * width), create_downsampler(2 * width)
        self.high_down1, self.high_down2 = create_downsampler(width), create_downsampler(2 * width)
        self.joins = nn.ModuleList(
            conv(3 * width << level, width << level, 1) for level in range(3)
        )
        self.blocks = nn.ModuleList(blocks)

    def forward(self, skips: Sequence[Tensor]) -> list[Tensor]:
        high, middle, low = skips
        upsampled, downsampled = self.low_up1(low), self.high_down1(high)
        scales = (
            [self.low_up2(upsampled), self.mid_up(middle), high],
            [upsampled, middle, downsampled],
            [low, self.mid_down(middle), self.high_down2(downsampled)],
        )
        return [
            block(join(torch.cat(parts, dim=1)))
            for block, join, parts in zip(self.blocks, self.joins, scales, strict=True)
        ]


class Dci(PaperNetwork):
    """`crop_width` is what it was trained on; see `blocks`. The rest are the ablations."""

    architecture = "dci"

    def __init__(
        self,
        width: int = 16,
        crop_width: AttentionRange = None,
        kernel: int = 7,
        lrdc: bool = True,
        ecim: bool = True,
        cvi: bool = True,
        csi: bool = True,
    ) -> None:
        super().__init__(
            width=width,
            crop_width=crop_width,
            kernel=kernel,
            lrdc=lrdc,
            ecim=ecim,
            cvi=cvi,
            csi=csi,
        )

        def create_simb(level: int) -> Simb:
            return Simb(width << level, kernel, lrdc, ecim)

        def create_simbs(level: int, count: int) -> nn.Sequential:
            return nn.Sequential(*(create_simb(level) for _ in range(count)))

        stages = list(enumerate((4, 4, 2)))
        self.first = create_conv_unit(3, width)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                create_conv_unit(width << level, width << level), create_simbs(level, count)
            )
            for level, count in stages
        )
        self.downs = nn.ModuleList(create_downsampler(width << level) for level in range(3))
        self.middle = create_simbs(3, 2)
        self.cvi = nn.ModuleList(
            Cvi(width << level, level, create_simb(level), get_attention_range(crop_width, level))
            for level in range(3 * cvi)
        )
        self.csi = Csi(width, [create_simb(level) for level in range(3)]) if csi else None
        self.ups = nn.ModuleList(create_upsampler(2 * width << level) for level in range(3))
        self.decoder = nn.ModuleList(
            nn.Sequential(
                create_conv_unit(2 * width << level, width << level), create_simbs(level, count)
            )
            for level, count in stages
        )
        self.refine = create_simbs(0, 4)
        self.last = conv(width, 3)

    def compute_outputs(self, views: Tensor) -> tuple[Tensor, None]:
        features, skips = self.first(views), []
        for encode, downsample in zip(self.encoder, self.downs, strict=True):
            skips.append(encode(features))
            features = downsample(skips[-1])
        features = self.middle(features)
        if self.cvi and self.options.cross_view:
            skips = [interact(skip) for interact, skip in zip(self.cvi, skips, strict=True)]
        if self.csi is not None:
            skips = self.csi(skips)
        for level in reversed(range(3)):
            features = self.decoder[level](
                torch.cat([self.ups[level](features), skips[level]], dim=1)
            )
        return (torch.tanh(self.last(self.refine(features)).float()) + 1) / 2, None
