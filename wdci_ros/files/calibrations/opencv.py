"""The files of OpenCV's stereo calibration sample, apart or as one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.geometry import is_centred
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


class _StereoFile(BaseModel):
    M1: Matrix = Field(validation_alias=AliasChoices("M1", "K1"))
    M2: Matrix = Field(validation_alias=AliasChoices("M2", "K2"))
    D1: Matrix
    D2: Matrix
    R: Matrix
    T: Matrix


def read_opencv(paths: Sequence[Path]) -> RigFile:
    source = " with ".join(map(str, paths))
    entries: dict[str, object] = {}
    for content in map(read_opencv_yaml, paths):
        entries |= content if isinstance(content, dict) else {}
    if len(paths) == 1 and ("R" in entries) != ("D1" in entries):
        raise WdciError(f"{source} is half a calibration; give intrinsics.yml and extrinsics.yml")
    return RigFile(partial(_create_rig, parse_entries(_StereoFile, entries, source), source))


def _create_rig(file: _StereoFile, source: str, images: ImageSource) -> Rig:
    cameras, (width, height) = [], images.size
    for index, (matrix, distortion) in enumerate(((file.M1, file.D1), (file.M2, file.D2)), 1):
        if len(distortion) not in (4, 5, 8, 12, 14):
            raise WdciError(f"{source}: D{index} has {len(distortion)} numbers, which no lens has")
        count = 14 if any(distortion[8:]) else 8 if any(distortion[5:]) else 5
        model = "plumb_bob" if count == 5 else "rational_polynomial"
        intrinsics = reshape_matrix(matrix, (3, 3), f"{source}: M{index}")
        cameras.append(
            create_raw_camera(images.size, intrinsics, [*distortion, *[0.0] * 10][:count], model)
        )
    if not is_centred(cameras[0], width, height, tolerance=0.15):
        centre = f"its principal point is at ({file.M1[2]:.0f}, {file.M1[5]:.0f})"
        raise WdciError(f"{source} is not for images of {width}x{height}: {centre}")
    rotation = reshape_matrix(file.R, (3, 3), f"{source}: R")
    pose = np.hstack([rotation, reshape_matrix(file.T, (3, 1), f"{source}: T")])
    return rectify_pair(cameras[0], cameras[1], pose, source)
