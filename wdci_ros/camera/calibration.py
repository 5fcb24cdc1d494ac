"""One camera's calibration, and its transformation when the image is cropped or resized."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError

Numbers = tuple[float, ...]
IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
FISHEYE_MODELS = ("equidistant", "fisheye")
# In degrees: the widest usable field of view, and the one that replaces a wider one.
_MAX_FIELD_OF_VIEW, _FISHEYE_VIEW = 135, 100
_ROI_FIELDS = ("x_offset", "y_offset", "height", "width", "do_rectify")


def to_floats(values: Any) -> Numbers:
    return tuple(np.asarray(values, float).ravel().tolist())


@dataclass(frozen=True)
class Calibration:
    """The fields of sensor_msgs/CameraInfo."""

    width: int
    height: int
    k: Numbers
    p: Numbers
    r: Numbers = IDENTITY
    d: Numbers = (0.0,) * 5
    distortion_model: str = "plumb_bob"
    binning_x: int = 0
    binning_y: int = 0
    roi: tuple[int, int, int, int, bool] = (0, 0, 0, 0, False)

    @classmethod
    def from_message(cls, info: Any) -> "Calibration":
        k, p, r, d = map(to_floats, (info.k, info.p, info.r, info.d))
        roi: Any = tuple(getattr(info.roi, field) for field in _ROI_FIELDS)
        return cls(
            info.width,
            info.height,
            k,
            p,
            r,
            d,
            info.distortion_model,
            info.binning_x,
            info.binning_y,
            roi,
        )

    @classmethod
    def rectified(cls, width: int, height: int, projection: Any) -> "Calibration":
        return cls(
            width, height, to_floats(np.reshape(projection, (3, 4))[:, :3]), to_floats(projection)
        )

    def to_message_fields(self, region_type: Any) -> dict[str, Any]:
        """Everything but the header, for building a message."""
        return vars(self) | {"roi": region_type(**dict(zip(_ROI_FIELDS, self.roi, strict=True)))}

    @property
    def is_calibrated(self) -> bool:
        is_finite = np.isfinite(self.k + self.p + self.r + self.d).all()
        return bool(is_finite and self.k[0] > 0 and self.p[0] > 0)

    @property
    def is_rectified(self) -> bool:
        is_straight = not any(self.d) and self.distortion_model not in FISHEYE_MODELS
        return is_straight and np.allclose(self.rotation, np.eye(3))

    @property
    def camera(self) -> Image:
        return np.reshape(self.k, (3, 3)).astype(float)

    @property
    def rotation(self) -> Image:
        """From the raw camera to the rectified one. Some drivers leave R at zero."""
        return np.reshape(self.r if any(self.r) else IDENTITY, (3, 3))

    @property
    def projection(self) -> Image:
        return np.reshape(self.p, (3, 4))

    def as_delivered(self) -> "Calibration":
        """The same geometry in the pixels of the image itself, with no binning or region left."""
        start, top, height, width, _ = self.roi
        scale_x, scale_y = max(self.binning_x, 1), max(self.binning_y, 1)
        size = (width or self.width) // scale_x, (height or self.height) // scale_y
        return self._transform_pixels(size, 1 / scale_x, 1 / scale_y, start, top)

    def resized(self, old_size: tuple[int, int], new_size: tuple[int, int]) -> "Calibration":
        return self.as_delivered()._transform_pixels(
            new_size, new_size[0] / old_size[0], new_size[1] / old_size[1]
        )

    def with_view(self, degrees: float = 0.0) -> "Calibration":
        """Sets the rectified horizontal field of view. 0 changes only an unusably wide one.

        For a wide fisheye, OpenCV fits the whole image, and so shrinks its centre to a few pixels.
        """
        delivered, max_tangent = self.as_delivered(), np.tan(np.radians(_MAX_FIELD_OF_VIEW) / 2)
        middle = (np.array([delivered.width, delivered.height]) - 1) / 2
        is_in_view = (np.abs(delivered.projection[:2, 2] - middle) < middle / 2).all()
        is_usable = is_in_view and delivered.p[0] * max_tangent > middle[0]
        if not degrees and (is_usable or self.is_rectified):
            return self
        degrees = degrees or min(_FISHEYE_VIEW, np.degrees(delivered.width / delivered.k[0]))
        focal = delivered.width / 2 / np.tan(np.radians(degrees) / 2)
        scale_x, scale_y = delivered.projection[:2, 3] / delivered.p[0] * focal
        projection = [[focal, 0, middle[0], scale_x], [0, focal, middle[1], scale_y], [0, 0, 1, 0]]
        return replace(delivered, p=to_floats(projection))

    def _transform_pixels(
        self, size: tuple[int, int], scale_x: float, scale_y: float, start: int = 0, top: int = 0
    ) -> "Calibration":
        # Pixel centres are whole numbers, so the image's corner, which stays put, is at -0.5.
        change = np.array(
            [
                [scale_x, 0, (0.5 - start) * scale_x - 0.5],
                [0, scale_y, (0.5 - top) * scale_y - 0.5],
                [0, 0, 1],
            ]
        )
        k, p = to_floats(change @ self.camera), to_floats(change @ self.projection)
        return Calibration(*size, k, p, self.r, self.d, self.distortion_model)


Rig = tuple[Calibration, Calibration]


def parse_camera_infos(infos: Sequence[Any]) -> tuple[Calibration | None, ...]:
    return tuple(info and Calibration.from_message(info) for info in infos)


def to_rig(calibrations: Sequence[Calibration | None]) -> Rig | None:
    left, right = calibrations
    return (left, right) if left and right else None


class StaticTransform(NamedTuple):
    """The pose of one frame in another that has the same origin."""

    parent: str
    child: str
    quaternion: Numbers


def to_quaternion(rotation: Image) -> Numbers:
    """Returns (x, y, z, w), for a rotation of less than 180 degrees."""
    w = np.sqrt(1 + np.trace(rotation)) / 2
    skew = (rotation - rotation.T) / (4 * w)
    return to_floats([skew[2, 1], skew[0, 2], skew[1, 0], w])


def compute_depth(disparity: Image, rig: Rig) -> Image:
    """Metres, as REP 118 has them. Under a quarter of a pixel, a point is too far to measure."""
    left, right = (camera.as_delivered() for camera in rig)
    if right.p[3] >= left.p[3]:
        raise WdciError("the rig has no baseline from the left camera to the right one")
    parallax = disparity - np.float32(left.p[2] - right.p[2])
    with np.errstate(divide="ignore"):
        return np.asarray(
            np.float32(left.p[3] - right.p[3]) / np.where(parallax < 0.25, 0, parallax)
        )
