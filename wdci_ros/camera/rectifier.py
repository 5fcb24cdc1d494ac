"""Undistorting and rectifying one view."""

from dataclasses import replace
from functools import lru_cache

import cv2

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import FISHEYE_MODELS, Calibration, to_floats
from wdci_ros.camera.images import Image


def rectify(
    image: Image, calibration: Calibration, degrees: float = 0.0
) -> tuple[Image, Calibration]:
    """`Calibration.with_view` explains `degrees`. As in image_proc, R is preserved."""
    maps, rectified = _build_maps(calibration, degrees)
    return cv2.remap(image, maps[0], maps[1], cv2.INTER_LINEAR), rectified


@lru_cache(maxsize=4)
def _build_maps(
    calibration: Calibration, degrees: float
) -> tuple[tuple[Image, Image], Calibration]:
    delivered = calibration.as_delivered()
    distortion = lenses.get_distortion(delivered)
    delivered = delivered.with_view(degrees)
    build_maps = (
        cv2.fisheye.initUndistortRectifyMap
        if delivered.distortion_model in FISHEYE_MODELS
        else cv2.initUndistortRectifyMap
    )
    size = delivered.width, delivered.height
    maps = build_maps(
        delivered.camera,
        distortion,
        delivered.rotation,
        delivered.projection[:, :3],
        size,
        cv2.CV_32FC1,
    )
    return maps, replace(lenses.to_rectified(delivered), r=to_floats(delivered.rotation))
