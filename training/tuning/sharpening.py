"""How strong a camera's own sharpening is, from how its frames overshoot beside edges.

Noise shows a filter's shape, but not its scale: a gain at every fine scale looks like more noise.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.special import erf

from wdci_ros.camera.images import Image
from wdci_training.synthesis.filtering import Filtering

_NEAR, _FAR = np.arange(2, 5), np.arange(7, 11)  # pixels from an edge
_EDGES = 150  # the strongest of each frame, in each direction
_BLUR = 1.3  # pixels, of a scene's usual edge
_FACTORS = np.arange(1, 3, 0.05)
_MIN_OVERSHOOT = 1.02


def measure_edge_profile(planes: Sequence[Image]) -> Image:
    """The median edge height at each near offset, relative to its height at the far offsets."""
    profiles = np.concatenate(
        [_sample_profiles(oriented) for plane in planes for oriented in (plane, plane.T)]
    )
    return np.asarray(np.median(profiles, axis=0)) if len(profiles) else np.zeros(len(_NEAR))


def compute_sharpening_factor(gains: Image, profile: Image) -> float:
    """The factor on `gains` that best reproduces `profile`. It is 1 without overshoot."""
    if profile.max() < _MIN_OVERSHOOT:
        return 1.0
    middle = 2 * _FAR[-1]
    edge = erf(np.arange(-middle, middle + 1, dtype=np.float32) / _BLUR / 2**0.5)[None, :, None]
    filtered = [Filtering(tuple(factor * gains))(edge)[0, middle:, 0] for factor in _FACTORS]
    fit_errors = [np.square(row[_NEAR] / row[_FAR].mean() - profile).sum() for row in filtered]
    return float(_FACTORS[np.argmin(fit_errors)])


def _sample_profiles(plane: Image) -> Image:
    """Of the clearest edges along the rows."""
    smooth, max_offset = cv2.blur(plane, (1, 5)), _FAR[-1]
    length = plane.shape[1] - 2 * max_offset

    def sample_at_offset(distance: Any) -> Image:
        right_side, left_side = (
            smooth[:, max_offset + step :][:, :length] for step in (distance, -distance)
        )
        return np.asarray(right_side - left_side)

    heights = np.array([sample_at_offset(distance) for distance in _FAR])
    height = heights.mean(0)
    slope = (sample_at_offset(1) + sample_at_offset(2)) * np.sign(height)
    is_centre = slope == cv2.dilate(slope, np.ones((1, 2 * max_offset + 1), np.uint8))
    is_unclipped = (
        cv2.dilate(smooth, np.ones((1, 2 * max_offset + 1), np.uint8))[:, max_offset:-max_offset]
        < 0.95
    )
    is_sharp = slope > np.abs(height)
    clarity = (
        (np.abs(height) - 3 * heights.std(0)) * (is_centre & is_unclipped & is_sharp)
    ).ravel()
    best = np.argsort(clarity)[-_EDGES:]
    best = best[clarity[best] > 0]
    return np.array(
        [sample_at_offset(distance).ravel()[best] / height.ravel()[best] for distance in _NEAR]
    ).T
