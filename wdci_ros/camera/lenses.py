"""Between a camera's raw pixels and rays in its rectified frame."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from wdci_ros.camera.calibration import FISHEYE_MODELS, Calibration, Rig
from wdci_ros.camera.images import Image, check_size
from wdci_ros.errors import WdciError

_COEFFICIENTS = {
    **dict.fromkeys(("", "plumb_bob", "rational_polynomial"), (0, 4, 5, 8, 12, 14)),
    **dict.fromkeys(FISHEYE_MODELS, (4,)),
}
_ANGLES = np.radians(np.linspace(0, 110, 2201))  # from a fisheye's axis
_TIMEOUT = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 40, 1e-3)
_CHUNK = 2**16  # OpenCV works out 30 derivatives for each point that it projects


def get_distortion(camera: Calibration) -> Image:
    """Checked, and as OpenCV takes it."""
    model, count = camera.distortion_model, len(camera.d)
    if not camera.is_calibrated:
        raise WdciError("cannot rectify: the camera is not calibrated (K or P is empty)")
    if model not in _COEFFICIENTS:
        raise WdciError(f"cannot rectify: distortion model {model!r} is not supported")
    distortion = camera.d[:4] if model in FISHEYE_MODELS and not any(camera.d[4:]) else camera.d
    if len(distortion) not in _COEFFICIENTS[model]:
        raise WdciError(f"cannot rectify: {model} does not have {count} coefficients")
    check_size(camera.width, camera.height)
    return np.array(distortion or [0.0] * 4)


def check_image_size(rig: Rig, width: int, height: int) -> None:
    for delivered in (camera.as_delivered() for camera in rig):
        if (delivered.width, delivered.height) != (width, height):
            raise WdciError(
                f"the rig is for {delivered.width}x{delivered.height}, not {width}x{height}"
            )


@lru_cache(maxsize=8)
def to_rectified(camera: Calibration) -> Calibration:
    """Of the image once it is rectified, whatever K and distortion came with the camera."""
    delivered = camera.as_delivered()
    return Calibration.rectified(delivered.width, delivered.height, delivered.p)


def unproject_pixels(camera: Calibration, locations: Image) -> Image:
    """(..., 2) to (..., 3). A pixel that the lens's model does not reach gets NaN."""
    distortion, flat = get_distortion(camera), locations.reshape(-1, 1, 2).astype(float)
    if camera.distortion_model in FISHEYE_MODELS:
        offsets = (flat[:, 0] - camera.camera[:2, 2]) / camera.camera.diagonal()[:2]
        radius = np.hypot(*offsets.T)[:, None] + 1e-12
        angle = np.interp(radius, *_sample_fisheye_curve(distortion)[::-1], right=np.nan)
        result = np.hstack([offsets / radius * np.sin(angle), np.cos(angle)])
    else:
        library: Any = cv2  # version 5 merged the two functions
        undistort = getattr(library, "undistortPointsIter", library.undistortPoints)
        plane = undistort(flat, camera.camera, distortion, R=None, P=None, criteria=_TIMEOUT)
        result = np.column_stack([plane[:, 0], np.ones(len(plane))])
    result = result @ camera.rotation.T
    result[~(np.abs(project_rays(camera, result) - flat[:, 0]).max(1) < 0.05)] = np.nan
    return result.reshape(*locations.shape[:-1], 3)


def project_rays(camera: Calibration, directions: Image) -> Image:
    """(..., 3) to (..., 2)."""
    distortion, delivered = get_distortion(camera), directions.reshape(-1, 3) @ camera.rotation
    if camera.distortion_model in FISHEYE_MODELS:  # OpenCV's stops short of 90 degrees
        off_axis = np.hypot(*delivered[:, :2].T)[:, None] + 1e-12
        radius = np.interp(
            np.arctan2(off_axis, delivered[:, 2:]), *_sample_fisheye_curve(distortion)
        )
        result = (
            delivered[:, :2] / off_axis * radius * camera.camera.diagonal()[:2]
            + camera.camera[:2, 2]
        )
    else:
        lens = np.zeros(3), np.zeros(3), camera.camera, distortion
        parts = np.split(delivered, range(_CHUNK, len(delivered), _CHUNK))
        result = np.concatenate([cv2.projectPoints(part, *lens)[0] for part in parts])
    return result.reshape(*directions.shape[:-1], 2)


def compute_ray_angles(directions: Image) -> Image:
    """Each ray's angle towards the baseline, and the tilt of its epipolar plane."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.stack([np.arctan2(x, np.hypot(y, z)), np.arctan2(y, z)], -1)


def _sample_fisheye_curve(distortion: Image) -> tuple[Image, Image]:
    """Angles from the axis and their radii in the image, for as long as those grow."""
    radii = _ANGLES * np.polyval([*distortion[::-1], 1], _ANGLES**2)
    is_monotonic = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
    return _ANGLES[is_monotonic], radii[is_monotonic]


def build_pixel_grid(width: int, height: int) -> Image:
    """(height, width, 2), with x before y."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(float)
