"""One pair's depth, as the messages that ROS consumers expect."""

from typing import Any, Literal, NamedTuple

import numpy as np

from wdci_ros.camera import codec
from wdci_ros.camera.calibration import (
    Calibration,
    Rig,
    StaticTransform,
    compute_depth,
    to_quaternion,
)
from wdci_ros.camera.depth_images import to_confidence_image
from wdci_ros.camera.images import Image

DepthEncoding = Literal["32FC1", "16UC1"]
_MAX_MILLIMETRES = 65535
_DISPARITY_STEP = 1 / 16  # pixels, as stereo_image_proc states it
_MIN_DISPARITY_RANGE = 128


class DepthFormat(NamedTuple):
    encoding: DepthEncoding = "32FC1"
    min_depth: float = 0.0
    max_depth: float = 0.0  # 0 is no limit


class DepthOutput(NamedTuple):
    disparity: Image  # NaN where the network is unsure
    confidence: Image
    rig: Rig  # rectified
    rotation: Image | None  # from the left camera's frame to the depth's, if we rectified it
    format: DepthFormat = DepthFormat()

    @property
    def camera(self) -> Calibration:
        return self.rig[0]

    def get_frame_id(self, camera_frame: str) -> str:
        return (
            f"{camera_frame}_rect" if camera_frame and self.rotation is not None else camera_frame
        )

    def get_transform(self, camera_frame: str) -> StaticTransform | None:
        """The static transform from `camera_frame` to the rectified frame, if they differ."""
        if self.rotation is None or not camera_frame:
            return None
        return StaticTransform(
            camera_frame, self.get_frame_id(camera_frame), to_quaternion(self.rotation.T)
        )

    def encode_depth(self) -> codec.RawImage:
        """By REP 117 and 118: -inf is too near, +inf too far, and 16UC1 has 0 for both and NaN."""
        encoding, min_depth, max_depth = self.format
        metres = compute_depth(self.disparity, self.rig)
        metres[metres > (max_depth or np.inf)] = np.inf
        metres[metres < min_depth] = -np.inf
        if encoding == "32FC1":
            return _encode_plane(metres.astype("<f4", copy=False), encoding)
        millimetres = np.rint(1000 * metres)
        is_valid = (millimetres > 0) & (millimetres <= _MAX_MILLIMETRES)
        return _encode_plane(np.where(is_valid, millimetres, 0).astype("<u2"), encoding)

    def encode_confidence(self) -> codec.RawImage:
        return codec.encode(to_confidence_image(self.confidence), "mono8")

    def encode_disparity(self) -> tuple[codec.RawImage, dict[str, Any]]:
        """A DisparityImage's `image`, and its scalar fields.

        As in stereo_image_proc, the principal points' offset is subtracted, and invalid pixels are
        one below `min_disparity`.
        """
        left, right = (camera.as_delivered() for camera in self.rig)
        offset = left.p[2] - right.p[2]
        pixels = np.nan_to_num(self.disparity, nan=-1) - np.float32(offset)
        search_range = max(pixels.shape[1] / 10, _MIN_DISPARITY_RANGE)
        return _encode_plane(pixels.astype("<f4", copy=False), "32FC1"), {
            "f": right.p[0],
            "t": (left.p[3] - right.p[3]) / right.p[0],
            "min_disparity": 0.0 - offset,
            "max_disparity": max(search_range - offset, float(pixels.max())),
            "delta_d": _DISPARITY_STEP,
        }


def decode_disparity(message: Any) -> Image:
    """The inverse of `DepthOutput.encode_disparity`, from its DisparityImage."""
    image = message.image
    pixels = np.frombuffer(image.data, "<f4").reshape(image.height, image.width)
    return np.where(pixels >= message.min_disparity, pixels - message.min_disparity, np.nan)


def _encode_plane(plane: Image, encoding: str) -> codec.RawImage:
    height, width = plane.shape
    data = np.ascontiguousarray(plane).reshape(-1).view(np.uint8)
    return codec.RawImage(height, width, encoding, 0, plane.itemsize * width, data)
