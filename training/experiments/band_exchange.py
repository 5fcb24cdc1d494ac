"""Figure 1 of the WDCI-Net paper: an image's illumination is in its low-frequency band."""

import numpy as np
import torch

from wdci_ros.camera.images import Image
from wdci_training.tasks.paper_losses import create_haar_transforms


def exchange_bands(dark: Image, bright: Image, levels: int) -> tuple[Image, Image]:
    """The bright low band with the dark details, and the dark low band with the bright details."""
    forward, inverse = create_haar_transforms(levels)
    low, details = forward(torch.from_numpy(np.stack([dark, bright])).permute(0, 3, 1, 2).float())
    mixed = inverse((low.flip(0), details))[:, :, : dark.shape[0], : dark.shape[1]]
    brightened, darkened = (
        mixed.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()
    )
    return brightened, darkened
