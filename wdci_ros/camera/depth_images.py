"""Depth and confidence in the forms that image files have for them."""

import cv2
import numpy as np

from wdci_ros.camera.images import Image


def to_confidence_image(confidence: Image) -> Image:
    return np.asarray(np.rint(255 * confidence), np.uint8)


def to_disparity_image(disparity: Image) -> Image:
    """KITTI's form: pixels × 256, and 0 where unsure or over its limit of 256 pixels."""
    stored = np.rint(256 * disparity).clip(min=1)
    return np.where(stored <= 65535, stored, 0).astype(np.uint16)


def colourise_disparity(disparity: Image) -> Image:
    """RGB, from blue for far to red at a sixth of the width. Unsure pixels are black."""
    levels = cv2.convertScaleAbs(np.nan_to_num(disparity), alpha=255 * 6 / disparity.shape[1])
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1]
    return np.where(np.isnan(disparity)[..., None], np.uint8(0), colours)
