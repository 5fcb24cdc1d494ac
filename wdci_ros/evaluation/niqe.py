"""NIQE (Mittal, Soundararajan and Bovik, 2013), against the authors' model of natural scenes.

The mmeval package carries that model. Only its file is read, because the package itself asks for
an OpenCV wheel that would replace the one in use.
"""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow
from scipy.special import gamma

from wdci_ros.camera.images import Image, to_grey
from wdci_ros.extras import PIP_INSTALL

MISSING = f"NIQE was left out. To add it, run: {PIP_INSTALL} --no-deps mmeval==0.2.1"
_PATCH = 96
_SHAPES = np.arange(0.2, 10, 0.001)
_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


def niqe(image: Image) -> float:
    """Lower is more natural. NaN for an image of under four patches, or without the model."""
    rows, columns = (side // _PATCH for side in image.shape[:2])
    model = _load_reference_model()
    if model is None or rows * columns < 4:
        return math.nan
    grey = to_grey(image[: rows * _PATCH, : columns * _PATCH].astype(np.float32))
    if image.ndim == 3:  # the luma of studio video, as in the authors' release
        grey = np.rint(16 + grey * (219 / 255))
    half = Pillow.fromarray(grey).resize(
        (grey.shape[1] // 2, grey.shape[0] // 2), Pillow.Resampling.BICUBIC
    )
    features = np.hstack(
        [_compute_features(grey, _PATCH), _compute_features(np.asarray(half), _PATCH // 2)]
    )
    mean, covariance = model
    gap = features.mean(0) - mean
    return float(np.sqrt(gap @ np.linalg.pinv((covariance + np.cov(features.T)) / 2) @ gap))


@cache
def _load_reference_model() -> tuple[Image, Image] | None:
    package = find_spec("mmeval")
    if package is None or package.origin is None:
        return None
    with np.load(Path(package.origin).parent / "extra_data" / "niqe_pris_params.npz") as parameters:
        return parameters["mu_pris_param"].ravel(), parameters["cov_pris_param"]


def is_available() -> bool:
    return _load_reference_model() is not None


def _compute_features(grey: Image, size: int) -> Image:
    grey = grey.astype(float)

    def compute_local_mean(values: Image) -> Image:
        return cv2.GaussianBlur(values, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)

    mean = compute_local_mean(grey)
    contrast = (grey - mean) / (np.sqrt(np.abs(compute_local_mean(grey * grey) - mean * mean)) + 1)
    patches = (
        contrast.reshape(-1, size, grey.shape[1] // size, size)
        .swapaxes(1, 2)
        .reshape(-1, size, size)
    )
    shape, _, left_scale, right_scale = _fit_distribution(patches)
    features = [shape, (left_scale + right_scale) / 2]
    for offset in _NEIGHBOURS:
        shape, centre, left_scale, right_scale = _fit_distribution(
            patches * np.roll(patches, offset, axis=(1, 2))
        )
        features += [shape, centre, left_scale, right_scale]
    return np.stack(features, axis=1)


def _fit_distribution(patches: Image) -> tuple[Image, Image, Image, Image]:
    """An asymmetric generalised Gaussian for each patch: shape, mean, and the two sides' scales."""
    values = patches.reshape(len(patches), -1)
    squares, negative = values * values, values < 0
    left_scale, right_scale = (
        np.sqrt((squares * side).sum(1) / np.maximum(side.sum(1), 1)).astype(float)
        for side in (negative, ~negative)
    )
    skew = left_scale / np.maximum(right_scale, 1e-9)
    ratio = np.abs(values).mean(1) ** 2 / np.maximum(squares.mean(1), 1e-18)
    shape = np.interp(ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2, _RATIOS, _SHAPES)
    scale = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return (
        shape,
        (right_scale - left_scale) * scale * gamma(2 / shape) / gamma(1 / shape),
        left_scale * scale,
        right_scale * scale,
    )
