"""Disparity labels, computed by SGBM on the daylight pairs. Unknown disparities are NaN."""

import hashlib

import cv2
import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.evaluation import depth
from wdci_ros.files.cache import get_cache_directory
from wdci_ros.files.outputs import atomic_write

_METHOD = b"sgbm-hh-filled-1"  # changing the method must change this, since it keys the cache
_MAX_GAP = 40


def get_disparity_labels(left: Image, right: Image) -> Image:
    """Both views' maps, (2, H, W), kept on disk."""
    key = hashlib.sha256(_METHOD + left.tobytes() + right.tobytes()).hexdigest()
    path = get_cache_directory("labels") / f"{key}.npy"
    if not path.exists():
        with atomic_write(path) as partial:
            np.save(partial, _compute_labels(left, right).astype(np.float16))
    return np.asarray(np.load(path))


def _compute_labels(left: Image, right: Image) -> Image:
    disparity_count = min(
        depth.round_disparity_count(left.shape[1] / 4),
        max(160, depth.round_disparity_count(left.shape[1] / 8)),
    )
    # SGBM skips a left margin of the disparity range, so pad by that much.
    padded = [
        cv2.copyMakeBorder(view, 0, 0, disparity_count, disparity_count, cv2.BORDER_REPLICATE)
        for view in (left, right)
    ]
    left_result, right_result = (
        match(padded[0], padded[1], disparity_count, cv2.STEREO_SGBM_MODE_HH)[
            :, disparity_count:-disparity_count
        ]
        for match in (depth.run_sgbm, depth.run_sgbm_on_right)
    )
    maps = []
    for view_disparity, other, sign in (
        (left_result, right_result, -1),
        (right_result, left_result, 1),
    ):
        is_consistent = (
            np.abs(depth.sample_at_match(other, sign * view_disparity) - view_disparity) <= 1
        )
        sixteenths = np.where(is_consistent, 16 * view_disparity, -16).astype(np.int16)
        cv2.filterSpeckles(sixteenths, -16, 150, 16)
        maps.append(_fill_gaps(np.where(sixteenths < 0, np.nan, sixteenths / 16)))
    return np.stack(maps)


def _fill_gaps(disparity: Image) -> Image:
    """Bridges short gaps within a surface, and gives an occlusion the surface behind it."""
    width = disparity.shape[1]
    is_known, columns = ~np.isnan(disparity), np.arange(width)
    previous_valid = np.maximum.accumulate(np.where(is_known, columns, 0), axis=1)
    next_valid = np.minimum.accumulate(np.where(is_known, columns, width - 1)[:, ::-1], axis=1)[
        :, ::-1
    ]
    first, last = (
        np.take_along_axis(disparity, index, axis=1) for index in (previous_valid, next_valid)
    )
    gap, jump = next_valid - previous_valid, np.abs(last - first)
    interpolated = first + (last - first) * (columns - previous_valid) / np.maximum(gap, 1)
    occluded = np.where(gap <= jump + 6, np.minimum(first, last), np.nan)
    return np.where((jump <= 1.5) & (gap <= _MAX_GAP), interpolated, occluded)
