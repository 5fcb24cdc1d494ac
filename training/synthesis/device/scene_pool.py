"""Photographs, stereo pairs and rendered stills on the device, and random crops of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wdci_ros.nets.live.exposure_estimator import PATCH_GRID
from wdci_training.data.clips import TrainingFrame
from wdci_training.recipe import Augmentation
from wdci_training.synthesis.cameras import to_linear
from wdci_training.synthesis.device.compositing import UNKNOWN_DISPARITY, PixelCoordinates
from wdci_training.synthesis.device.image_store import ImageStore
from wdci_training.synthesis.device.sampler import Sampler, select

TILE_SIZE = 8  # pixels per side: one of the exposure estimator's patches, with a margin


class Crop(NamedTuple):
    """Source coordinates and image indices."""

    image: Tensor  # 2 * scene + view
    x: Tensor
    y: Tensor
    disparity_offset: Tensor
    step: Tensor  # source pixels per pixel


class ScenePool(NamedTuple):
    """Each store has two images for each scene."""

    light: ImageStore
    disparity: ImageStore
    dark: ImageStore | None  # a scene without real dark views has a placeholder
    is_stereo: Tensor
    max_disparity: Tensor

    @classmethod
    def create(cls, frames: Sequence[TrainingFrame], device: torch.device) -> "ScenePool":
        placeholder = np.zeros((2, 2, 3), np.float16)
        lights, disparities, darks, max_disparities = [], [], [], []
        for frame in frames:
            bright, dark, disparity = frame.load(labelled=True)
            assert disparity is not None
            views = range(2 if frame.is_stereo else 1)
            is_linear, repeats = bright.dtype == np.dtype(np.float16), 2 // len(views)
            lights += repeats * [
                bright[view] if is_linear else to_linear(bright[view]).astype(np.float16)
                for view in views
            ]
            labels = np.nan_to_num(disparity[: len(views), ..., None], nan=UNKNOWN_DISPARITY)
            disparities += repeats * list(labels)
            max_disparities.append(max(np.percentile(labels[0, ::8, ::8].astype(float), 97), 0))
            darks += repeats * [
                placeholder if dark is None else dark[view].astype(np.float32) / 255
                for view in views
            ]
        return cls(
            ImageStore.create(lights, device),
            ImageStore.create(disparities, device),
            ImageStore.create(darks, device) if any(frame.has_dark for frame in frames) else None,
            torch.tensor([frame.is_stereo for frame in frames], device=device),
            torch.tensor(max_disparities, dtype=torch.float32, device=device),
        )

    def draw_crop(
        self,
        random: Sampler,
        scene: Tensor,
        pixels: PixelCoordinates,
        shares: Augmentation,
        is_real: Tensor,
    ) -> Crop:
        """Real dark views keep their scale and their pixel grid, and so their noise."""
        height, width = pixels.y.shape[-2:]
        source_height, source_width = self.light.heights[2 * scene], self.light.widths[2 * scene]
        is_shifted = (random.bernoulli(shares.reconverge) | ~self.is_stereo[scene]) & ~is_real
        offset = (60 * random.uniform().square()).round() * is_shifted
        is_rescaled = random.bernoulli(shares.rescale) & ~is_real
        step = select(1.0, (is_rescaled, random.log_uniform(0.8, 1.5)))
        largest_step = torch.minimum(source_height / height, source_width / (width + offset))
        step = torch.minimum(step, largest_step)
        left = (random.uniform() * (source_width - (width + offset) * step)).floor()
        top = (random.uniform() * (source_height - height * step)).floor()
        is_right = pixels.side < 0
        x, y = left + (pixels.x + offset * is_right) * step, top + pixels.y * step
        is_mirrored = random.bernoulli(shares.mirror)  # a mirror also swaps the cameras
        return Crop(
            2 * scene + (is_right ^ is_mirrored),
            torch.where(is_mirrored, source_width - 1 - x, x),
            torch.where(random.bernoulli(shares.upside_down), source_height - 1 - y, y),
            offset,
            step,
        )

    def draw_tiles(self, random: Sampler, scene: Tensor) -> Crop:
        """A small image in which the exposure estimator reads what it would in a whole frame."""
        coordinates = []
        lengths = self.light.heights[2 * scene], self.light.widths[2 * scene]
        for length, count in zip(lengths, PATCH_GRID, strict=True):
            extent = length * random.uniform(0.55, 1.2).clamp(max=1)
            positions = torch.arange(count * TILE_SIZE, device=random.device)
            centres = (positions // TILE_SIZE + 0.5) * extent / count
            starts = (centres + random.uniform() * (length - extent)).floor()
            coordinates.append(starts + positions % TILE_SIZE - TILE_SIZE // 2)
        y, x = coordinates
        x = torch.where(random.bernoulli(0.5), lengths[1] - 1 - x, x)
        return Crop(2 * scene[None], x[None], y.mT[None], random.constant(0), random.constant(1))


def sample_crop(pool: ScenePool, crop: Crop) -> tuple[Tensor, Tensor]:
    """The light and the disparity."""
    disparity = pool.disparity.sample(crop.image, crop.x, crop.y, is_nearest=True)
    light = pool.light.sample(crop.image, crop.x, crop.y)
    return light, disparity / crop.step + crop.disparity_offset
