"""The output for stereo matchers: the denoised luma, with a uniform amount of the noise restored.

A matcher follows the blotches of a denoised, textureless area to a wrong disparity, whereas noise
makes it report none. Where the network trusts its match, both views get the same noise, which
adds texture at the right disparity. Elsewhere each view keeps its own, independent noise.
"""

import torch
from torch import Tensor

from wdci_ros.nets.live import ops
from wdci_ros.nets.live.config import CELL_SIZE, LiveConfig


def compute_residual_noise(
    luma_change: Tensor, match: tuple[Tensor, Tensor] | None, config: LiveConfig
) -> Tensor:
    """What to add to the luma, which denoising changes by `luma_change`. It is at most `grain`.

    `match` holds the aligned other view minus this one, and each cell's match logit.
    """
    removed = luma_change
    if match is not None:
        residual, logit = match
        gate = ops.ramp(torch.sigmoid(logit), *config.trust_ramp).to(removed.dtype)
        gate = ops.upsample(gate, CELL_SIZE)
        removed = removed.addcmul(residual.to(removed.dtype), gate, value=-0.5)
    smooth = ops.upsample(ops.average_pool(removed, CELL_SIZE), CELL_SIZE)
    return (smooth - removed).clamp(-config.grain, config.grain)
