"""The YAML of ROS's camera_calibration, with one camera in each file."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt
from ruamel.yaml import YAML

from wdci_ros.camera.calibration import Calibration, to_floats
from wdci_ros.files.calibrations.common import (
    Matrix,
    RigFile,
    parse_entries,
    read_opencv_yaml,
    reshape_matrix,
)
from wdci_ros.files.outputs import atomic_write


class _CameraFile(BaseModel):
    image_width: PositiveInt = Field(description="a number of pixels")
    image_height: PositiveInt = Field(description="a number of pixels")
    camera_matrix: Matrix
    distortion_model: str = Field(description="a name such as plumb_bob")
    distortion_coefficients: Matrix
    rectification_matrix: Matrix
    projection_matrix: Matrix


def read_ros(paths: Sequence[Path]) -> RigFile:
    cameras = [_read_camera(path) for path in paths]
    return RigFile.from_rig((cameras[0], cameras[-1]))


def _read_camera(path: Path) -> Calibration:
    file = parse_entries(_CameraFile, read_opencv_yaml(path), path)
    k, p, r = (
        to_floats(reshape_matrix(getattr(file, name), (count,), f"{path}: {name}"))
        for name, count in (
            ("camera_matrix", 9),
            ("projection_matrix", 12),
            ("rectification_matrix", 9),
        )
    )
    distortion = tuple(file.distortion_coefficients)
    return Calibration(
        file.image_width, file.image_height, k, p, r, distortion, file.distortion_model
    )


def write_ros(path: Path, camera: Calibration) -> None:
    def format_matrix(values: Sequence[float], row_count: int) -> dict[str, object]:
        return {"rows": row_count, "cols": len(values) // row_count, "data": list(values)}

    entries = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": path.stem,
        "camera_matrix": format_matrix(camera.k, 3),
        "distortion_model": camera.distortion_model,
        "distortion_coefficients": format_matrix(camera.d, 1),
        "rectification_matrix": format_matrix(camera.r, 3),
        "projection_matrix": format_matrix(camera.p, 3),
    }
    with atomic_write(path) as partial:
        YAML(typ="safe").dump(entries, partial)
