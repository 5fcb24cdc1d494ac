"""What the readers of all calibration formats share."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, BeforeValidator, FiniteFloat, ValidationError

from wdci_ros.camera.calibration import Calibration, Rig, to_floats
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import parse_yaml

KNOWN_FORMATS = (
    "we read Kalibr's camchain.yaml, KITTI's calib.txt or calib_cam_to_cam.txt, OpenCV's "
    "intrinsics.yml with extrinsics.yml, and a ROS camera_info YAML or EuRoC sensor.yaml for each "
    "camera, all as UTF-8 text"
)
Schema = TypeVar("Schema", bound=BaseModel)


class ImageSource(NamedTuple):
    """Some files have no image size, or several cameras, so the rig depends on the images."""

    size: tuple[int, int] = (0, 0)
    is_colour: bool = False
    topics: tuple[str, ...] = ()


class RigFile(NamedTuple):
    get_rig: Callable[[ImageSource], Rig]  # one camera alone is there twice
    size: tuple[int, int] | None = None  # if the file states it
    left_on_body: Image | None = None  # the raw left camera's pose, where the file has an IMU
    time_shifts: tuple[float | None, ...] = (None, None)  # Kalibr's, from each camera to the IMU

    @classmethod
    def from_rig(cls, rig: Rig, *extras: Any) -> "RigFile":
        return cls(lambda _: rig, (rig[0].width, rig[0].height), *extras)


def _flatten_matrix(value: Any) -> Any:
    """Files write a matrix as rows, as one list, or as a mapping with `data`."""
    value = value.get("data") if isinstance(value, dict) else value
    if isinstance(value, list) and all(isinstance(row, list) for row in value):
        return [number for row in value for number in row]
    return value


Matrix = Annotated[list[FiniteFloat], BeforeValidator(_flatten_matrix)]


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig", errors="replace")  # only comments are not ASCII
    except OSError as error:
        raise WdciError(f"cannot read the calibration {path}: {error}") from error
    return unicodedata.normalize("NFKC", text).expandtabs(2)  # for pasted and retyped lines


def read_opencv_yaml(path: Path) -> Any:
    """OpenCV starts its files with a directive, and marks matrices with a tag, that YAML lacks."""
    return parse_yaml(re.sub(r"%YAML[: ].*|!!opencv-matrix", "", read_text(path)), path)


def parse_entries(schema: type[Schema], values: Any, source: object) -> Schema:
    """An error names the first entry at fault, and what its field's description expects."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise WdciError(f"{source} must hold `key: value` lines") from error
        key = str(fault["loc"][0])
        if fault["type"] == "missing" and len(fault["loc"]) == 1:
            raise WdciError(f"{source} has no {key}") from error
        field = schema.model_fields.get(key)
        expected = (field and field.description) or "a list of numbers"
        raise WdciError(f"{source}: {key} must be {expected}") from error


def reshape_matrix(values: list[float], shape: tuple[int, ...], name: str) -> Image:
    if len(values) != np.prod(shape):
        raise WdciError(f"{name} has {len(values)} numbers and needs {np.prod(shape)}")
    return np.reshape(values, shape).astype(float)


def create_raw_camera(
    size: tuple[int, int], matrix: Image, distortion: Any, model: str
) -> Calibration:
    """With a projection that only undistorts."""
    projection = to_floats(np.column_stack([matrix, np.zeros(3)]))
    return Calibration(
        *size, to_floats(matrix), projection, d=to_floats(distortion), distortion_model=model
    )


def rectify_pair(
    left: Calibration, right: Calibration, left_to_right: Image, source: object
) -> Rig:
    """For files that give the cameras' relative pose, and no rectification."""
    size, model = (left.width, left.height), left.distortion_model
    is_fisheye = model == "equidistant"
    if (size, is_fisheye) != ((right.width, right.height), right.distortion_model == "equidistant"):
        raise WdciError("the two calibrations differ in resolution or distortion_model")
    rotation, translation = left_to_right[:3, :3].copy(), left_to_right[:3, 3:].copy()
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01):
        raise WdciError(f"by {source} the pose between the cameras is no rotation")
    if np.linalg.norm(translation) < 1e-6:
        raise WdciError(f"by {source} the cameras have the same position: the baseline is zero")
    if translation[0, 0] >= abs(translation[1, 0]):
        raise WdciError(
            f"by {source} the second camera is left of the first; give left, then right"
        )
    library: Any = cv2  # its type stubs do not allow for unpacked arguments
    lenses = (part for camera in (left, right) for part in (camera.camera, np.array(camera.d)))
    arguments = (*lenses, size, rotation, translation)
    if is_fisheye:
        result = library.fisheye.stereoRectify(*arguments, flags=cv2.CALIB_ZERO_DISPARITY)
    else:
        result = library.stereoRectify(*arguments, alpha=0)
    first, second = (
        Calibration(
            *size,
            camera.k,
            to_floats(result[2 + side]),
            to_floats(result[side]),
            camera.d,
            camera.distortion_model,
        ).with_view()
        for side, camera in enumerate((left, right))
    )
    return first, second
