"""Removes the depth pixels that a costmap would turn into obstacles in free space."""

import cv2
import numpy as np

from wdci_ros.camera.images import Image

_EDGE_WINDOW = np.ones((3, 3), np.uint8)
_FLYING_DISPARITY = 1.25  # pixels from both of the surfaces that meet at an edge
_MAX_SPECKLE_SHARE = 1 / 1500  # of the image's area: 200 pixels at 640x480
_MAX_SURFACE_STEP = 2.0  # pixels of disparity between two neighbouring samples of one surface
_FIXED_POINT_SCALE = 8  # `cv2.filterSpeckles` takes int16, and disparities reach 2048
_INVALID = -1000


def reject_outliers(disparity: Image, confidence: Image, min_confidence: float) -> Image:
    """`confidence`, with 0 at flying pixels and in speckles, among those of `min_confidence`."""
    is_confident = confidence >= min_confidence
    surfaces = np.empty(disparity.shape, np.int16)
    np.multiply(disparity, _FIXED_POINT_SCALE, out=surfaces, casting="unsafe")
    # In place and in integers, since the time goes to memory traffic.
    to_nearest, to_farthest = cv2.dilate(surfaces, _EDGE_WINDOW), cv2.erode(surfaces, _EDGE_WINDOW)
    np.subtract(to_nearest, surfaces, out=to_nearest)
    np.subtract(surfaces, to_farthest, out=to_farthest)
    separation = np.minimum(to_nearest, to_farthest, out=to_nearest)
    is_kept = is_confident & (separation <= round(_FLYING_DISPARITY * _FIXED_POINT_SCALE))

    # Speckles are searched at half size, where one pixel decides for its block of 2x2.
    samples = np.where(is_kept[::2, ::2], surfaces[::2, ::2], np.int16(_INVALID))
    max_size = round(_MAX_SPECKLE_SHARE * samples.size)
    cv2.filterSpeckles(samples, _INVALID, max_size, _MAX_SURFACE_STEP * _FIXED_POINT_SCALE)
    blocks = cv2.resize((samples != _INVALID).view(np.uint8), None, None, 2, 2, cv2.INTER_NEAREST)
    is_kept &= blocks.view(bool)[: len(disparity), : disparity.shape[1]]
    return np.asarray(confidence * (is_kept | ~is_confident))
