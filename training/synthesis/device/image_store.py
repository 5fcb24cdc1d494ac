"""Images of different sizes in one tensor, which a batch samples without copying them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wdci_ros.camera.images import Image


class ImageStore(NamedTuple):
    pixels: Tensor  # (channels, all pixels), in float16
    starts: Tensor
    heights: Tensor
    widths: Tensor

    @classmethod
    def create(cls, images: Sequence[Image], device: torch.device) -> "ImageStore":
        """From arrays (H, W, C). An array that is listed twice is stored once."""
        distinct = {id(image): image for image in images}
        counts = [image.shape[0] * image.shape[1] for image in distinct.values()]
        starts = dict(zip(distinct, np.cumsum([0, *counts]).tolist(), strict=False))
        pixels = torch.empty(images[0].shape[2], sum(counts), dtype=torch.float16, device=device)
        for (key, image), count in zip(distinct.items(), counts, strict=True):
            values = torch.tensor(image.reshape(count, -1), device=device)
            pixels[:, starts[key] : starts[key] + count] = values.T
        table = [(starts[id(image)], *image.shape[:2]) for image in images]
        return cls(pixels, *torch.tensor(table, device=device).T.contiguous())

    def sample(self, index: Tensor, x: Tensor, y: Tensor, is_nearest: bool = False) -> Tensor:
        """Bilinear, with mirrored repetition. The channel axis of the coordinates has size 1."""
        start, height, width = self.starts[index], self.heights[index], self.widths[index]
        x, y = _mirror(x, width - 1), _mirror(y, height - 1)
        channel_count, pixel_count = self.pixels.shape
        channels = torch.arange(channel_count, device=x.device)[:, None, None] * pixel_count

        def fetch(offsets: Tensor) -> Tensor:
            return self.pixels.take(offsets + channels).float()

        if is_nearest:
            return fetch(start + y.round().long() * width + x.round().long())
        column, row = torch.minimum(x.floor(), width - 2), torch.minimum(y.floor(), height - 2)
        corner = start + row.long() * width + column.long()
        upper, lower = (
            fetch(offsets).lerp(fetch(offsets + 1), x - column)
            for offsets in (corner, corner + width)
        )
        return upper.lerp(lower, y - row)


def _mirror(position: Tensor, last: Tensor) -> Tensor:
    wrapped = position - 2 * last * (position / (2 * last)).floor()
    return (last - (wrapped - last).abs()).clamp(min=0)
