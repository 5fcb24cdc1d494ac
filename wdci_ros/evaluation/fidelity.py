"""How close an 8-bit image is to its reference."""

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from wdci_ros.camera.images import Image

IDENTICAL = 100.0  # the PSNR given to equal images, so that means stay finite


def psnr(image: Image, reference: Image) -> float:
    return min(float(cv2.PSNR(image, reference)), IDENTICAL)


def levelled_psnr(image: Image, reference: Image) -> float:
    """PSNR after scaling the image to the reference's mean."""
    gain = reference.mean() / max(image.mean(), 1e-6)
    return psnr(cv2.convertScaleAbs(image, alpha=gain), reference)


def ssim(image: Image, reference: Image) -> float:
    return float(
        structural_similarity(
            image.astype(np.float32),
            reference.astype(np.float32),
            data_range=255,
            channel_axis=2 if image.ndim == 3 else None,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
    )


SCORES = (psnr, levelled_psnr, ssim)
