"""The black level: what a camera outputs for no light. Gain would turn it into grey fog."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets.live.exposure_estimator import PATCH_SIZE
from wdci_ros.nets.live.ops import affine
from wdci_ros.nets.pixels import to_luma

_MAX_BLACK_LEVEL = 0.08  # 20 grey levels. A higher offset counts as a part of the scene.
_SCALE_COUNT = 8
_EPSILON = 1e-6


class BlackLevel(NamedTuple):
    """Each is (pairs, 1)."""

    logit: Tensor  # that the camera has a black level at all
    estimate: Tensor  # of it, if so

    def compute_level(self) -> Tensor:
        return self.estimate * affine(torch.sigmoid(self.logit), 4, -2).clamp(0, 1)


class BlackLevelEstimator(nn.Module):
    """Reads the histogram just above the darkest pixel, and the noise there."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(2 * _SCALE_COUNT + 5, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU()
        )
        self.decide = nn.Linear(48, 2)
        nn.init.zeros_(self.decide.weight)
        nn.init.zeros_(self.decide.bias)  # untrained, it reports no black level

    def forward(self, patches: Tensor) -> BlackLevel:
        plane = torch.cat(to_luma(patches).chunk(2), dim=2)
        minimum = plane.flatten(1).amin(1, keepdim=True)
        plane = plane - minimum[..., None, None]
        cells = F.avg_pool2d(plane, PATCH_SIZE).flatten(1)
        differences = (plane[:, :, ::2] - plane[:, :, 1::2]).abs()
        noise = F.avg_pool2d(differences, (PATCH_SIZE // 2, PATCH_SIZE)).flatten(1)

        # A harmonic mean, so that lamps do not set the scale.
        offset = torch.add(cells.mean(1, keepdim=True), minimum, alpha=0.02) + _EPSILON
        inverse_spread = torch.add(cells, offset, alpha=0.5).reciprocal().mean(1, keepdim=True)
        exponents = 4.5 - 0.7 * torch.arange(_SCALE_COUNT, device=patches.device)[:, None]
        slopes, one = inverse_spread[:, None] * -(2**exponents), torch.ones((), device=plane.device)
        histograms = [
            one.addcmul(values[:, None], slopes).clamp(min=0).mean(2)
            for values in (plane.flatten(1), cells)
        ]
        shadow_weights = torch.softmax(cells * (-20 * inverse_spread), dim=1)
        shadow_statistics = (torch.stack([noise, cells], dim=1) @ shadow_weights[..., None])[..., 0]
        scales = torch.cat([minimum, shadow_statistics, noise.mean(1, keepdim=True)], dim=1)
        features = [
            4 * torch.cat(histograms, dim=1).sqrt(),
            (0.01 * one).addcmul(scales, inverse_spread).log(),
            affine((minimum + 1e-4).log(), 0.5, 2),
        ]
        logit, correction = self.decide(self.hidden(torch.cat(features, dim=1))).chunk(2, dim=1)
        estimate = minimum + correction.clamp(max=0.6) / inverse_spread
        return BlackLevel(4 * logit, estimate.clamp(0.0, _MAX_BLACK_LEVEL))
