"""Estimates one exposure for both views, from a grid of small patches over the frame."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.layers import conv
from wdci_ros.nets.live.exposure import BRIGHTNESS_GRID, EMBEDDING_SIZE, GAIN_GRID, Exposure
from wdci_ros.nets.live.ops import ResidualBlock, affine, cache_constant
from wdci_ros.nets.pixels import LUMA, sizes

PATCH_GRID = (24, 32)  # rows and columns of patches
PATCH_SIZE = 4  # pixels per side: enough to tell noise from texture
STRENGTH_MARGIN = 0.1  # the strength passes 0 and 1 by this, so that clipping gives them exactly
_WIDTH = 32
_MAX_FLOOR = 0.002  # half a grey level; keeps logarithms finite on black
_MIN_FLOOR = 1e-6  # the floor falls with the level, since 16-bit frames can be far darker


@cache_constant
def get_patch_indices(
    length: int, patch_count: int, margin: int = 0, device: torch.device | None = None
) -> Tensor:
    """The rows or columns of the patches along one axis."""
    centres = (torch.arange(patch_count, device=device) + 0.5) * (length / patch_count)
    offsets = torch.arange(-margin, PATCH_SIZE + margin, device=device) - PATCH_SIZE // 2
    return (centres.long()[:, None] + offsets).flatten().clamp(0, length - 1)


def sample_patches(planes: Tensor) -> Tensor:
    _, _, height, width = sizes(planes)
    rows = get_patch_indices(height, PATCH_GRID[0], device=planes.device)
    columns = get_patch_indices(width, PATCH_GRID[1], device=planes.device)
    return to_rgb_pair(planes.index_select(2, rows).index_select(3, columns).float())


def to_rgb_pair(patches: Tensor) -> Tensor:
    """A single view stands for both, and grey for three equal channels."""
    return patches.expand(max(sizes(patches)[0], 2), 3, -1, -1)


class SceneContext(nn.Module):
    """Lets the estimator see shapes, such as a sky that was white, at half the grid's size."""

    def __init__(self, channels: int, block_count: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(ResidualBlock(2 * channels) for _ in range(block_count)))

    def forward(self, cells: Tensor) -> Tensor:
        return F.relu(self.blocks(torch.cat([F.avg_pool2d(cells, 2), F.max_pool2d(cells, 2)], 1)))


class ExposureEstimator(nn.Module):
    statistics_kernel: Tensor

    def __init__(self, block_count: int, min_level: float) -> None:
        super().__init__()
        self._min_log_level = math.log(min_level)
        width = _WIDTH
        self.register_buffer("statistics_kernel", _build_statistics_kernel(), persistent=False)
        self.describe = nn.Sequential(
            conv(8, width, 1), nn.ReLU(), conv(width, width, 1), nn.ReLU()
        )
        self.context = SceneContext(width, block_count) if block_count else nn.Identity()
        width *= 2 if block_count else 1
        self.summarise = nn.Sequential(
            nn.Linear(2 * width + 1, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU()
        )
        self.decide = nn.Linear(96, 2 + 12 + EMBEDDING_SIZE)
        self.shade = nn.Sequential(
            conv(2 * width + EMBEDDING_SIZE, width), nn.ReLU(), conv(width, width), nn.ReLU()
        )
        self.field = conv(width, 1)
        nn.init.zeros_(self.field.weight)
        with torch.no_grad():  # initially a square root
            self.decide.weight[:14] = 0
            self.decide.bias[:14] = torch.tensor([0.0] * 5 + [4.0] * 3 + [0.0] * 6)

    def forward(self, patches: Tensor, black_level: Tensor) -> Exposure:
        # The first two axes are the view and the pair.
        signal = (_split_views(patches) - black_level[..., None, None]).clamp(min=0)
        statistics = F.conv2d(signal.flatten(0, 1), self.statistics_kernel, stride=2).abs()
        colour, noise = F.avg_pool2d(statistics[:, :5], 2).split([3, 2], dim=1)
        peak = F.max_pool2d(statistics[:, 5:], 2)
        colour, noise, peak = map(_split_views, (colour, noise, peak))
        levels = colour.mean((2, 3, 4), keepdim=True)
        floor = affine(levels.amax(0), 0.1, _MIN_FLOOR).clamp(max=_MAX_FLOOR)
        levels = levels + floor
        # The brighter view has more weight, so that a covered lens does not overexpose the other.
        energies = levels * levels
        weights = energies / energies.sum(0)
        log_level = (levels * weights).sum(0).log().flatten(1)

        cells = torch.add(torch.cat([colour, peak, noise], dim=2), floor, alpha=0.5)
        log_colour = (colour + floor).log()
        tint = 4 * (log_colour[:, :, ::2] - log_colour[:, :, 1:2]).clamp(-0.7, 0.7)
        cells = self.describe(torch.cat([(cells / levels).log(), tint], dim=2).flatten(0, 1))
        cells = self.context((_split_views(cells) * weights).sum(0))

        stride = sizes(cells)[2] // GAIN_GRID[0]
        means, peaks = F.avg_pool2d(cells, stride), F.max_pool2d(cells, stride)
        darkness = log_level.clamp(min=self._min_log_level) + 2.5
        summary = [means.mean((2, 3)), 0.5 * peaks.amax((2, 3)), darkness]
        output = self.decide(self.summarise(torch.cat(summary, dim=1)))
        log_gain, _, curves, _ = (0.25 * output).split([1, 1, 12, EMBEDDING_SIZE], dim=1)
        _, strength, _, embedding = torch.tanh(output).split([1, 1, 12, EMBEDDING_SIZE], dim=1)
        tiled = embedding[:, :, None, None].expand(-1, -1, *GAIN_GRID)
        shading = self.field(self.shade(torch.cat([means, peaks, tiled], dim=1)))
        log_gain_map = affine(shading, 0.25, -0.8).flatten(1) + (log_gain - log_level)
        brightness = (colour * weights).sum(0).mean(1, keepdim=True)
        brightness = F.avg_pool2d(brightness, PATCH_GRID[0] // BRIGHTNESS_GRID[0]).flatten(1)
        strength = affine(strength, 0.5 + STRENGTH_MARGIN, 0.5)
        return Exposure(
            log_level,
            strength,
            curves,
            log_gain_map,
            black_level,
            brightness + black_level,
            embedding,
        )


def _build_statistics_kernel() -> Tensor:
    """From 2×2 pixels: RGB, the diagonal detail (mostly noise) of luma and chroma, and luma."""
    mean, diagonal = torch.full((1, 4), 0.25), torch.tensor([[1.0, -1.0, -1.0, 1.0]])
    luma, chroma = torch.tensor([LUMA]), torch.tensor([[1.0, 0.0, -1.0]])
    pairs = [(torch.eye(3), mean), (luma, diagonal), (chroma, diagonal), (luma, mean)]
    kernels = [torch.kron(colours, pixels) for colours, pixels in pairs]
    return torch.cat(kernels).reshape(-1, 3, 2, 2)


def _split_views(stack: Tensor) -> Tensor:
    """`Tensor.unflatten` would export as arithmetic on shapes."""
    return stack.reshape(2, -1, *sizes(stack)[1:])
