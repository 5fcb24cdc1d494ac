"""Kalibr's camera chains, also as VIO projects store them, and EuRoC's sensor.yaml."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, PositiveInt, field_validator

from wdci_ros.camera.calibration import Calibration, Rig
from wdci_ros.camera.images import Image
from wdci_ros.camera.topics import find_stereo_pairs, strip_transport
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations.common import (
    ImageSource,
    Matrix,
    RigFile,
    create_raw_camera,
    parse_entries,
    read_opencv_yaml,
    rectify_pair,
    reshape_matrix,
)

_SHAPE_PARAMETER_COUNTS = {"pinhole": 0, "omni": 1, "ds": 2, "eucm": 2}  # before fu, fv, pu, pv
_FIT_ANGLES = np.radians(np.linspace(0.1, 100, 400))  # from the optical axis


class _Camera(BaseModel):
    camera_model: Literal["pinhole", "omni", "ds", "eucm"] = Field(
        "pinhole", description="pinhole, omni, ds or eucm"
    )
    resolution: tuple[PositiveInt, PositiveInt] = Field(description="a width and a height")
    intrinsics: Matrix
    distortion_model: Literal[
        "radial-tangential", "radtan", "plumb_bob", "equidistant", "equi", "fisheye", "none"
    ] = Field(description="radtan, equidistant or none")
    distortion: Matrix = Field(
        validation_alias=AliasChoices("distortion_coeffs", "distortion_coefficients")
    )
    rostopic: str = Field("", description="a topic's name")
    T_BS: Matrix | None = None
    T_cn_cnm1: Matrix | None = None
    T_cam_imu: Matrix | None = None
    T_imu_cam: Matrix | None = None  # as OpenVINS may have it
    timeshift_cam_imu: FiniteFloat | None = Field(None, description="a number")

    @field_validator("camera_model", "distortion_model", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> str:
        return str(value).lower()

    @property
    def pose_on_body(self) -> Image | None:
        if self.T_cam_imu:
            return np.linalg.pinv(_to_pose(self.T_cam_imu, "T_cam_imu"))
        if self.T_BS:
            return _to_pose(self.T_BS, "T_BS")
        return _to_pose(self.T_imu_cam, "T_imu_cam") if self.T_imu_cam else None

    def to_calibration(self) -> Calibration:
        count, model = _SHAPE_PARAMETER_COUNTS[self.camera_model], self.distortion_model
        name = f"for camera_model {self.camera_model}, intrinsics"
        *shape, fx, fy, cx, cy = reshape_matrix(self.intrinsics, (count + 4,), name)
        is_fisheye = model in ("equidistant", "equi", "fisheye")
        distortion = self.distortion if model != "none" else [0.0] * 4
        if len(distortion) not in (4, 4 if is_fisheye else 5):
            raise WdciError(f"{model} does not have {len(distortion)} coefficients")
        if min(fx, fy) <= 0:
            raise WdciError("intrinsics has a focal length that is not above zero")
        if shape:
            corner = np.hypot(*(np.divide(self.resolution, 2) / (fx, fy)))
            scale, distortion = _fit_equidistant(self.camera_model, shape, distortion, corner)
            fx, fy, is_fisheye = scale * fx, scale * fy, True
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        if is_fisheye:
            return create_raw_camera(self.resolution, matrix, distortion, "equidistant")
        return create_raw_camera(self.resolution, matrix, [*distortion, 0.0][:5], "plumb_bob")


def _to_pose(values: list[float], name: str) -> Image:
    return reshape_matrix([*values, 0, 0, 0, 1] if len(values) == 12 else values, (4, 4), name)


def _fit_equidistant(
    model: str, shape: Sequence[float], distortion: Sequence[float], max_radius: float
) -> tuple[float, list[float]]:
    """camera_info has no such lens, so this gives a factor on the focal length, and k1 to k4."""
    sine, cosine = np.sin(_FIT_ANGLES), np.cos(_FIT_ANGLES)
    if model == "omni":
        denominator = cosine + shape[0]
    elif model == "ds":
        shifted = cosine + shape[0]
        denominator = shape[1] * np.hypot(sine, shifted) + (1 - shape[1]) * shifted
    else:
        denominator = shape[0] * np.sqrt(shape[1] * sine**2 + cosine**2) + (1 - shape[0]) * cosine
    radius = sine / denominator
    radius = radius * (1 + distortion[0] * radius**2 + distortion[1] * radius**4)
    is_used = np.logical_and.accumulate((np.diff(radius, prepend=0) > 0) & (radius < max_radius))
    if is_used.sum() < 20:
        raise WdciError(f"intrinsics describes no usable {model} lens")
    powers = _FIT_ANGLES[is_used, None] ** np.arange(1, 10, 2)
    scale, *terms = np.linalg.lstsq(powers, radius[is_used], rcond=None)[0]
    return float(scale), [float(term / scale) for term in terms]


def read_euroc(paths: Sequence[Path]) -> RigFile:
    cameras = [parse_entries(_Camera, read_opencv_yaml(path), path) for path in paths]
    return _create_rig_file(cameras, 0, len(cameras) - 1, "T_BS")


def read_kalibr(path: Path) -> RigFile:
    entries = _find_chain(read_opencv_yaml(path))
    cameras: list[_Camera] = []
    while (name := f"cam{len(cameras)}") in entries:
        cameras.append(parse_entries(_Camera, entries[name], f"{path}: {name}"))
    if not cameras:
        raise WdciError(f"{path} has no cam0")
    get_rig = partial(_select_rig, cameras, path)
    default = _select_indices(cameras, ())
    return RigFile(get_rig, *(_create_rig_file(cameras, *default, path)[1:] if default else ()))


def _find_chain(content: Any) -> dict[str, Any]:
    """A ROS 2 parameter file nests it under the node's name and `ros__parameters`."""
    if not isinstance(content, dict):
        return {}
    return (
        content if "cam0" in content else next(filter(None, map(_find_chain, content.values())), {})
    )


def _select_indices(cameras: Sequence[_Camera], topics: Sequence[str]) -> tuple[int, int] | None:
    names = [camera.rostopic.strip("/") for camera in cameras]
    requested = [strip_transport(topic).strip("/") for topic in topics]
    if requested and all(names.count(topic) == 1 for topic in requested):
        return names.index(requested[0]), names.index(requested[-1])
    if len(pairs := find_stereo_pairs(names)) == 1:
        return names.index(pairs[0][0]), names.index(pairs[0][1])
    return (0, len(cameras) - 1) if len(cameras) <= 2 else None


def _select_rig(cameras: Sequence[_Camera], path: Path, source: ImageSource) -> Rig:
    if not (indices := _select_indices(cameras, source.topics)):
        listing = ", ".join(
            f"cam{n} ({c.rostopic or 'no rostopic'})" for n, c in enumerate(cameras)
        )
        raise WdciError(f"{path} has {listing}; give two of them the images' topics as rostopic")
    return _create_rig_file(cameras, *indices, path).get_rig(source)


def _create_rig_file(cameras: Sequence[_Camera], left: int, right: int, source: object) -> RigFile:
    first, second = cameras[left], cameras[right]
    extras = first.pose_on_body, (first.timeshift_cam_imu, second.timeshift_cam_imu)
    if left == right:
        camera = first.to_calibration()
        return RigFile.from_rig((camera, camera), *extras)
    links = [camera.T_cn_cnm1 for camera in cameras[min(left, right) + 1 : max(left, right) + 1]]
    if all(links):
        pose = np.eye(4)
        for link in links:
            pose = _to_pose(link or [], "T_cn_cnm1") @ pose
        pose = pose if left < right else np.linalg.pinv(pose)
    elif first.pose_on_body is not None and second.pose_on_body is not None:
        pose = np.linalg.pinv(second.pose_on_body) @ first.pose_on_body
    else:
        raise WdciError(
            f"{source} has neither T_cn_cnm1 for cam{max(left, right)}, "
            "nor T_cam_imu for both cameras"
        )
    rig = rectify_pair(first.to_calibration(), second.to_calibration(), pose, source)
    return RigFile.from_rig(rig, *extras)
