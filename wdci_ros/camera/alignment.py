"""Measures the relative alignment of two views from feature matches."""

from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.images import PLAIN_LEVEL, Image, to_grey

_WIDTH = 640  # larger images are shrunk to this
_MIN_SIDE = 96
_MIN_MATCH_COUNT = 25
_MAX_ROW_ERROR = 1.0  # pixels at that size
_MAX_ERROR_RATIO = 0.6  # a row error counts as smaller below this ratio


class Alignment(NamedTuple):
    """Of the features that both views show, in pixels."""

    row_error: float  # the median distance between their rows
    disparities: tuple[float, float]  # the lower and upper quartile
    is_rectified: bool

    @property
    def is_vertical(self) -> bool:
        return not self.is_rectified and self.row_error > 4 * max(map(abs, self.disparities))

    def get_view_order(self, offset: float = 0.0) -> int:
        """1 if left and right are as named, -1 if swapped, 0 if the features are too far to say.

        `offset` is the disparity of a point at infinity.
        """
        low, high = (value - offset for value in self.disparities)
        return int(low > -1 and high > 1) - int(high < 1 and low < -1) if self.is_rectified else 0


class AlignmentMeasurement(NamedTuple):
    without_lenses: Alignment
    with_lenses: Alignment | None  # if they are taken for raw images of the calibrated cameras

    @property
    def is_raw(self) -> bool | None:
        """None if the rectified and the raw hypothesis fit equally well, or neither fits."""
        plain, raw = self
        if raw is None or not raw.is_rectified:
            return False if plain.is_rectified else None
        if not plain.is_rectified or raw.row_error < _MAX_ERROR_RATIO * plain.row_error:
            return True
        return False if plain.row_error < _MAX_ERROR_RATIO * raw.row_error else None


def measure_alignment(
    left: Image, right: Image, rig: Rig | None = None
) -> AlignmentMeasurement | None:
    """None if the pair is too dark, plain or repetitive to tell. `rig` is of raw cameras."""
    min_downscale = max(left.shape[1] / _WIDTH, 1)
    for downscale in (min_downscale, 2 * min_downscale):  # the smaller copy has less noise
        if result := _match_features(left, right, downscale):
            break
    else:
        return None
    plain, raw = _compute_alignment(result[0] - result[1], downscale), None
    if rig:
        first, second = map(lenses.compute_ray_angles, map(lenses.unproject_pixels, rig, result))
        offsets = (first - second) * np.cos(first[:, :1] * [0, 1]) * rig[0].k[0]
        is_known = np.isfinite(offsets).all(1)
        raw = _compute_alignment(offsets[is_known], downscale) if is_known.mean() > 0.5 else None
    if not plain.is_rectified and not (raw and raw.is_rectified):
        # Chance matches, as between tiles, lie on no common geometry.
        _, inliers = cv2.findFundamentalMat(*result, cv2.FM_RANSAC, 1.5 * downscale, 0.99)
        if inliers is None or inliers.mean() < 0.7:
            return None
    return AlignmentMeasurement(plain, raw)


def _compute_alignment(offsets: Image, downscale: float) -> Alignment:
    residual, (low, high) = np.median(np.abs(offsets[:, 1])), np.percentile(offsets[:, 0], [25, 75])
    return Alignment(
        float(residual), (float(low), float(high)), bool(residual <= _MAX_ROW_ERROR * downscale)
    )


def _match_features(left: Image, right: Image, downscale: float) -> tuple[Image, Image] | None:
    """Returns the positions of the matched features in each view."""
    if min(left.shape[:2]) / downscale < _MIN_SIDE:
        return None
    first, second = (normalise_brightness(view, downscale) for view in (left, right))
    orb = cv2.ORB.create(1000, nlevels=2, edgeThreshold=16, fastThreshold=8)
    (points, descriptors), (others, other_descriptors) = (
        orb.detectAndCompute(v, None) for v in (first, second)
    )
    if min(len(points), len(others)) < _MIN_MATCH_COUNT:
        return None
    candidates = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors, other_descriptors, 2)
    matches = [best for best, runner_up in candidates if best.distance < 0.7 * runner_up.distance]
    if len(matches) < _MIN_MATCH_COUNT:
        return None
    left_points = np.array([points[match.queryIdx].pt for match in matches], np.float32)
    right_points: Image = np.array([others[match.trainIdx].pt for match in matches], np.float32)
    right_points, *_ = cv2.calcOpticalFlowPyrLK(
        first, second, left_points, right_points, maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    return (left_points + 0.5) * downscale - 0.5, (right_points + 0.5) * downscale - 0.5


def normalise_brightness(view: Image, downscale: float = 1.0) -> Image:
    """Converts to smoothed 8-bit grey with a fixed mean level."""
    small = cv2.resize(
        to_grey(view).astype(np.float32), None, None, 1 / downscale, 1 / downscale, cv2.INTER_AREA
    )
    smooth = cv2.GaussianBlur(small, (0, 0), 1.5)
    return cv2.convertScaleAbs(smooth, alpha=255 * PLAIN_LEVEL / max(float(smooth.mean()), 1e-3))
