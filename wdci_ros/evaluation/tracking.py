"""Feature tracks between consecutive left frames, and a short stereo odometry on them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.images import Image, to_grey

_FEATURES = 2000
_MIN_CONTRAST = 7  # of a corner; what ORB-SLAM3 falls back on in a dim image
_MIN_INLIER_COUNT = 20
_CANDIDATES, _BUCKETS = 8000, 10  # for the odometry: features found, and buckets across the image
_WIDTHS = (4, 3, 2, *[1] * 7)  # the pixels of error at which a match counts half, round by round
_INLIER = 2.5  # pixels
_NO_DISTORTION = np.zeros(4)
_MIN_DISPARITY = 2.0  # pixels; further points say too little about translation


class Features(NamedTuple):
    points: Image
    descriptors: Image
    scales: Image  # of the pyramid level that each was found on

    @classmethod
    def detect_strongest(cls, view: Image) -> "Features":
        return cls._compute_descriptors(
            *cv2.ORB.create(_FEATURES).detectAndCompute(to_grey(view), None)
        )

    @classmethod
    def detect_uniformly(cls, view: Image) -> "Features":
        """Detects features as SLAM systems do: with a low threshold, in buckets over the image."""
        orb, grey = cv2.ORB.create(_CANDIDATES, fastThreshold=_MIN_CONTRAST), to_grey(view)
        side, counts, ranked = view.shape[1] / _BUCKETS, Counter[tuple[float, ...]](), []
        for keypoint in sorted(orb.detect(grey), key=lambda item: -item.response):
            bucket = keypoint.octave, *(location // side for location in keypoint.pt)
            counts[bucket] += 1
            ranked.append((counts[bucket] * orb.getScaleFactor() ** keypoint.octave, keypoint))
        best = sorted(ranked, key=lambda item: item[0])[:_FEATURES]
        return cls._compute_descriptors(*orb.compute(grey, [keypoint for _, keypoint in best]))

    @classmethod
    def _compute_descriptors(
        cls, keypoints: Sequence[cv2.KeyPoint], descriptors: Image | None
    ) -> "Features":
        return cls(
            np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2),
            np.zeros((0, 32), np.uint8) if descriptors is None else descriptors,
            np.array([1.2**keypoint.octave for keypoint in keypoints]),
        )

    def find_matches(self, other: "Features") -> tuple[Image, Image]:
        """The positions of the cross-checked matches, in each."""
        result: Sequence[cv2.DMatch] = ()
        if len(self.points) and len(other.points):
            matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
            result = matcher.match(self.descriptors, other.descriptors)
        previous_indices, others = (
            np.array([(m.queryIdx, m.trainIdx) for m in result], int).reshape(-1, 2).T
        )
        return previous_indices, others


def count_tracks(previous: Features, current: Features) -> int:
    """The inliers of a fundamental matrix."""
    previous_indices, others = previous.find_matches(current)
    if len(previous_indices) < 15:  # with fewer, OpenCV does not use RANSAC
        return 0
    _, inliers = cv2.findFundamentalMat(
        previous.points[previous_indices], current.points[others], cv2.FM_RANSAC, 1.0, 0.99
    )
    return 0 if inliers is None else int(inliers.sum())


class Odometry:
    """Frame-to-frame PnP. If tracking fails, it assumes constant velocity."""

    def __init__(self) -> None:
        self.pose = np.eye(4)
        self.motion = np.eye(4)  # takes points from the frame before to the latest
        self._last: Features | None = None

    def advance(
        self, view: Image, disparity_before: Image | None, right: Calibration
    ) -> bool | None:
        """Returns whether tracking succeeded, or None for the first view."""
        previous, self._last = self._last, Features.detect_uniformly(view)
        if previous is None or disparity_before is None:
            return None
        columns, rows = np.rint(previous.points).astype(int).T
        motion = _estimate_motion(
            previous, disparity_before[rows, columns], self._last, right, self.motion
        )
        self.motion = self.motion if motion is None else motion
        self.pose = self.pose @ np.linalg.inv(self.motion)
        return motion is not None


def _estimate_motion(
    previous: Features, disparities: Image, current: Features, right: Calibration, last: Image
) -> Image | None:
    previous_indices, others = previous.find_matches(current)
    usable = disparities[previous_indices] >= _MIN_DISPARITY
    previous_indices, others, camera = (
        previous_indices[usable],
        others[usable],
        right.projection[:, :3],
    )
    if len(previous_indices) < _MIN_INLIER_COUNT:
        return None
    rays = (
        np.column_stack([previous.points[previous_indices], np.ones(len(previous_indices))])
        @ np.linalg.inv(camera).T
    )
    points, observed = (
        rays * -right.p[3] / disparities[previous_indices, None],
        current.points[others].astype(float),
    )
    scales = np.maximum(previous.scales[previous_indices], current.scales[others])

    def refine_pose(rotation: Image, shift: Image) -> tuple[int, Image]:
        """Refines the RANSAC pose, whose randomness would hide differences between methods."""
        initial_estimate = np.concatenate([rotation.ravel(), shift.ravel()])
        for width in _WIDTHS:
            expected, slopes = cv2.projectPoints(
                points, initial_estimate[:3], initial_estimate[3:], camera, _NO_DISTORTION
            )
            errors = observed - expected[:, 0]
            distances = np.linalg.norm(errors, axis=1) / scales
            weights = np.repeat(1 / scales / (1 + (distances / width) ** 2), 2)
            initial_estimate += np.linalg.lstsq(
                slopes[:, :6] * weights[:, None], errors.ravel() * weights, None
            )[0]
        return int((distances < _INLIER).sum()), initial_estimate

    solved, rotation, shift, _ = cv2.solvePnPRansac(
        points, observed, camera, None, iterationsCount=300, reprojectionError=2.0, confidence=0.999
    )
    starts = [(cv2.Rodrigues(last[:3, :3])[0], last[:3, 3])]
    starts += [(rotation, shift)] if solved and np.isfinite(shift).all() else []
    inliers, best = max((refine_pose(*start) for start in starts), key=lambda item: item[0])
    if inliers < _MIN_INLIER_COUNT:
        return None
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(best[:3])[0], best[3:]
    return motion
