"""A small error in the right camera's orientation: its model, its fit, and its correction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import Calibration, to_floats
from wdci_ros.camera.images import Image

_OUTLIER_SCALE = 0.4  # pixels
_INLIER_LIMIT = 0.8
_YAW_DAMPING = 1e-3  # a prior of about 0.01 rad, for matches that are good to 0.2 px
_MAX_HOMOGRAPHY_ERROR = 0.01
_GRID_SIZE = 33  # points per side, between which a correction is interpolated
_HOMOGRAPHY_GRID_SIZE = 6


class Misalignment(NamedTuple):
    """Of the right camera against its calibration. Rows say too little about its yaw."""

    pitch: float = 0.0  # radians; above 0 moves the image down
    roll: float = 0.0  # radians; above 0 moves its right side down
    scale: float = 0.0  # the relative change of the focal length

    @property
    def rotation(self) -> Image:
        """From rays as they should be to rays as the camera reports them."""
        return np.asarray(cv2.Rodrigues(np.array([-self.pitch, 0, self.roll]))[0])

    def compute_row_errors(self, rays: Image) -> Image:
        """In focal lengths, at these (N, 2) points of the normalised image plane."""
        return np.asarray(_build_jacobian(rays) @ self)

    def apply_to(self, camera: Calibration) -> Calibration:
        """The calibration that describes the misaligned camera."""
        zoomed = camera.camera * [[1 + self.scale, 1, 1], [1, 1 + self.scale, 1], [1, 1, 1]]
        return replace(camera, k=to_floats(zoomed), r=to_floats(self.rotation.T @ camera.rotation))


class MisalignmentFit(NamedTuple):
    misalignment: Misalignment
    inlier_share: float
    covariance: Image  # of `misalignment`
    # Fitted only because it would otherwise bias the others. It is too uncertain to correct by.
    yaw: float

    def compute_uncertainty(self, rays: Image) -> float:
        """The RMS standard error of the row errors at these points."""
        jacobian = _build_jacobian(rays)
        return float(np.sqrt(((jacobian @ self.covariance) * jacobian).sum(1).mean()))

    def predict_row_errors(self, rays: Image) -> Image:
        return np.asarray(self.misalignment.compute_row_errors(rays) + self.yaw * rays.prod(1))


def _build_jacobian(rays: Image) -> Image:
    x, y = rays.T
    return np.column_stack([1 + y * y, x, y])


def fit_misalignment(
    rays: Image, row_errors: Image, focal_length: float, fits_scale: bool = True
) -> MisalignmentFit:
    """Iteratively reweighted least squares, with a Cauchy weight whose scale shrinks."""
    jacobian, weights = np.column_stack([_build_jacobian(rays), rays.prod(1)]), np.ones(len(rays))
    damping = np.diag([1e-6, 1e-6, 1e-6 if fits_scale else 1e12, _YAW_DAMPING])
    for scale in (8, 4, 2, 1, 1, 1, 1):
        inverse = np.linalg.inv((jacobian.T * weights) @ jacobian + damping)
        solution = inverse @ ((jacobian.T * weights) @ row_errors)
        residuals = (row_errors - jacobian @ solution) * focal_length
        weights = 1 / (1 + (residuals / (scale * _OUTLIER_SCALE)) ** 2) ** 2
    sigma = max(1.5 * float(np.median(np.abs(residuals))), 0.05) / focal_length
    inlier_share = float((np.abs(residuals) < _INLIER_LIMIT).mean())
    *parameters, yaw = solution.tolist()
    return MisalignmentFit(Misalignment(*parameters), inlier_share, sigma**2 * inverse[:3, :3], yaw)


class Correction(NamedTuple):
    """Resamples the right view of a pair, whose calibration is `camera`."""

    camera: Calibration
    misalignment: Misalignment

    def apply(self, image: Image) -> Image:
        """What `camera` would have seen without the misalignment."""
        return _resample(image, self.camera, _apply_misalignment(self.misalignment, self.camera))

    def revert(self, image: Image) -> Image:
        return _resample(image, _apply_misalignment(self.misalignment, self.camera), self.camera)


def correct_views(views: Sequence[Image], correction: Correction | None) -> Sequence[Image]:
    return (views[0], correction.apply(views[1])) if correction else views


def _resample(image: Image, target: Calibration, source: Calibration) -> Image:
    if image.ndim == 3:  # OpenCV resamples four channels twice as fast as three
        padded = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        return cv2.cvtColor(_warp(padded, target, source), cv2.COLOR_RGBA2RGB)
    return _warp(image, target, source)


def _warp(image: Image, target: Calibration, source: Calibration) -> Image:
    border = cv2.BORDER_REPLICATE
    if (homography := _fit_homography(target, source)) is None:
        return cv2.remap(image, _build_map(target, source), None, cv2.INTER_LINEAR, None, border)  # type: ignore[call-overload]
    size, flags = (target.width, target.height), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, homography, size, None, flags, border)


_apply_misalignment = lru_cache(maxsize=4)(Misalignment.apply_to)


@lru_cache(maxsize=4)
def _fit_homography(target: Calibration, source: Calibration) -> Image | None:
    """Without lens distortion the map is a homography, which OpenCV applies twice as fast."""
    grid, offsets = _compute_offsets(target, source, _HOMOGRAPHY_GRID_SIZE)
    points, expected = grid.reshape(-1, 1, 2), (grid + offsets).reshape(-1, 1, 2)
    homography, _ = cv2.findHomography(points, expected)
    error = np.abs(cv2.perspectiveTransform(points, homography) - expected).max()
    return homography if error < _MAX_HOMOGRAPHY_ERROR else None


@lru_cache(maxsize=4)
def _build_map(target: Calibration, source: Calibration) -> Image:
    """For each pixel of `target`, where `source` has the same ray."""
    size, (_, offsets) = (target.width, target.height), _compute_offsets(target, source, _GRID_SIZE)
    return cv2.resize(offsets.astype(np.float32), size) + _get_identity_map(size)


def _compute_offsets(target: Calibration, source: Calibration, side: int) -> tuple[Image, Image]:
    """`side` × `side` pixels of `target`, and their offsets to the same rays in `source`."""
    shares = (np.arange(side) + 0.5) / side
    grid = np.dstack(np.meshgrid(shares, shares)) * (target.width, target.height) - 0.5
    rays = lenses.unproject_pixels(target, grid)
    offsets = lenses.project_rays(source, np.nan_to_num(rays, nan=1)) - grid
    return grid, np.where(np.isnan(rays[..., :2]), 0, offsets)


@lru_cache(maxsize=2)
def _get_identity_map(size: tuple[int, int]) -> Image:
    return lenses.build_pixel_grid(*size).astype(np.float32)
