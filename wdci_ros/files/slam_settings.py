"""A rectified rig in the forms that SLAM systems read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, PositiveFloat

from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.images import Image
from wdci_ros.camera.topics import SIDES, get_output_topic
from wdci_ros.files.calibrations.common import read_opencv_yaml
from wdci_ros.files.schemas import validate_model

_START = (
    "%YAML 1.1\n---\n# The rectified cameras, from `wdci rig`."  # both OpenCV and PyYAML read it
)
_LENS = "fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"
# ORB-SLAM3 requires these. They are its default values.
_TRACKING = {
    "Stereo.ThDepth": 60.0,
    "ORBextractor.nFeatures": 1200,
    "ORBextractor.scaleFactor": 1.2,
    "ORBextractor.nLevels": 8,
    "ORBextractor.iniThFAST": 20,
    "ORBextractor.minThFAST": 7,
}
_VIEWER = {
    "KeyFrameSize": 0.05,
    "KeyFrameLineWidth": 1.0,
    "GraphLineWidth": 0.9,
    "PointSize": 2.0,
    "CameraSize": 0.08,
    "CameraLineWidth": 3.0,
    "ViewpointX": 0.0,
    "ViewpointY": -0.7,
    "ViewpointZ": -1.8,
    "ViewpointF": 500.0,
}


class Imu(BaseModel):
    gyroscope_noise_density: PositiveFloat
    accelerometer_noise_density: PositiveFloat
    gyroscope_random_walk: PositiveFloat
    accelerometer_random_walk: PositiveFloat
    update_rate: PositiveFloat = Field(validation_alias=AliasChoices("update_rate", "rate_hz"))

    @classmethod
    def read(cls, path: Path) -> "Imu":
        """Kalibr's input or output, or EuRoC's sensor.yaml."""
        values = read_opencv_yaml(path)
        return validate_model(
            cls, values.get("imu0", values) if isinstance(values, dict) else values, path
        )


class RectifiedRig(NamedTuple):
    cameras: Rig  # as `rectify` publishes them, with their rotations in R
    left_on_body: Image | None  # of the raw camera
    time_shifts: tuple[float | None, ...]

    @property
    def left_to_right(self) -> Image:
        left, right = (camera.projection[:2, 3] / camera.p[0] for camera in self.cameras)
        pose = np.eye(4)
        pose[:2, 3] = right - left
        return pose

    @property
    def imu_to_left(self) -> Image | None:
        rotation = np.eye(4)
        rotation[:3, :3] = self.cameras[0].rotation
        return None if self.left_on_body is None else rotation @ np.linalg.inv(self.left_on_body)

    def format_camchain(self) -> str:
        lines = [_START]
        for side, (camera, shift) in enumerate(zip(self.cameras, self.time_shifts, strict=True)):
            poses = {"T_cn_cnm1": self.left_to_right} if side else {}
            if self.imu_to_left is not None:
                poses["T_cam_imu"] = poses.get("T_cn_cnm1", np.eye(4)) @ self.imu_to_left
            lines.append(f"cam{side}:")
            for name, pose in poses.items():
                lines += [f"  {name}:", *(f"    - {_format_row(row)}" for row in pose)]
            lines += [
                f"  cam_overlaps: [{1 - side}]",
                "  camera_model: pinhole",
                "  distortion_model: radtan",
                "  distortion_coeffs: [0.0, 0.0, 0.0, 0.0]",
                f"  intrinsics: {_format_row(np.take(camera.p, [0, 5, 2, 6]))}",
                f"  resolution: [{camera.width}, {camera.height}]",
                f"  rostopic: /{get_output_topic(SIDES[side])}",
            ]
            lines += [] if shift is None else [f"  timeshift_cam_imu: {shift:.12f}"]
        return "\n".join([*lines, ""])

    def format_orb_slam3(self, rate: float, imu: Imu | None) -> str:
        # Its type "Rectified" crashes version 1.0, so these are pinholes that need no rectifying.
        values: dict[str, object] = {"File.version": '"1.0"', "Camera.type": '"PinHole"'}
        for number, camera in enumerate(self.cameras, 1):
            lens = zip(_LENS, [*np.take(camera.p, [0, 5, 2, 6]).tolist(), *[0.0] * 4], strict=True)
            values |= {f"Camera{number}.{name}": value for name, value in lens}
        values |= {
            "Camera.width": self.cameras[0].width,
            "Camera.height": self.cameras[0].height,
            "Camera.fps": round(rate),
            "Camera.RGB": 1,
            "Stereo.b": -float(self.left_to_right[0, 3]),
            "Stereo.T_c1_c2": _format_matrix(np.linalg.inv(self.left_to_right)),
        }
        if self.imu_to_left is not None:
            values["IMU.T_b_c1"] = _format_matrix(np.linalg.inv(self.imu_to_left))
        if imu:
            names = "NoiseGyro", "NoiseAcc", "GyroWalk", "AccWalk", "Frequency"
            noises = zip(names, imu.model_dump().values(), strict=True)
            values |= {f"IMU.{name}": f"{value:.12f}" for name, value in noises}
        values |= _TRACKING | {f"Viewer.{name}": value for name, value in _VIEWER.items()}
        return "\n".join([_START, *(f"{name}: {value}" for name, value in values.items()), ""])


def _format_matrix(pose: Image) -> str:
    return f"!!opencv-matrix\n  rows: 4\n  cols: 4\n  dt: f\n  data: {_format_row(pose.ravel())}"


def _format_row(values: Image) -> str:
    """With no exponents, which YAML 1.1 reads as text unless they have a point."""
    return f"[{', '.join(f'{value:.12f}' for value in values)}]"
