"""KITTI's calib.txt and calib_cam_to_cam.txt."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from wdci_ros.camera.calibration import Calibration, Rig, to_floats
from wdci_ros.camera.geometry import is_centred
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations.common import (
    KNOWN_FORMATS,
    ImageSource,
    RigFile,
    create_raw_camera,
    read_text,
    rectify_pair,
    reshape_matrix,
)


def read_kitti(path: Path) -> RigFile:
    entries: dict[str, list[float]] = {}
    for number, line in enumerate(filter(str.strip, read_text(path).splitlines()), 1):
        label, _, values = (part.strip() for part in line.rpartition(":"))
        if line.lstrip().startswith("#") or not re.fullmatch(r"(P\d|[A-Z](_rect)?_0\d)?", label):
            continue
        key = re.sub(r"^P_rect_0", "P", label) or f"P{len(entries)}"
        try:
            entries[key] = [float(value) for value in values.split()]
        except ValueError:
            entries[key] = []
        if key.startswith("P") and len(entries[key]) != 12:
            raise WdciError(f"{path}: entry {number} is not a matrix of 12 numbers")
    return RigFile(partial(_create_rig, entries, path))


def _create_rig(entries: dict[str, list[float]], path: Path, source: ImageSource) -> Rig:
    size, first = source.size, 2 if source.is_colour and {"P2", "P3"} <= entries.keys() else 0
    if not {f"P{first}", f"P{first + 1}"} <= entries.keys():
        raise WdciError(f"{path} has no pair of KITTI projections; {KNOWN_FORMATS}")
    raw_size, rectified_size = (
        tuple(map(round, entries.get(f"{name}_0{first}", []))) for name in ("S", "S_rect")
    )
    if size == raw_size != rectified_size:
        return _create_raw_rig(entries, first, path, size)
    left, right = (np.reshape(entries[f"P{index}"], (3, 4)) for index in (first, first + 1))
    # KITTI measures every camera from its first grey one, and ROS from the pair's left one.
    right[:, 3] = right[0, 3] - left[0, 3], 0, 0
    left[:, 3] = 0
    rig = Calibration.rectified(*size, left), Calibration.rectified(*size, right)
    if len(rectified_size) == 2 and size != rectified_size and any(size):
        raise WdciError(
            f"{path} is for {rectified_size[0]}x{rectified_size[1]}, "
            f"not for images of {size[0]}x{size[1]}"
        )
    if not is_centred(rig[0], *size, tolerance=0.2):
        centre = f"its principal point is at ({left[0, 2]:.0f}, {left[1, 2]:.0f})"
        raise WdciError(f"{path} is not for images of {size[0]}x{size[1]}: {centre}")
    return rig


def _create_raw_rig(
    entries: dict[str, list[float]], first: int, path: Path, size: tuple[int, int]
) -> Rig:
    """KITTI's own rectification crops the image, which camera_info cannot describe."""
    cameras, poses = [], []
    for index in (first, first + 1):

        def get_matrix(name: str, *shape: int, index: int = index) -> Image:
            key = f"{name}_0{index}"
            return reshape_matrix(entries.get(key, []), shape, f"{path}: {key}")

        distortion = to_floats(get_matrix("D", 5))
        cameras.append(create_raw_camera(size, get_matrix("K", 3, 3), distortion, "plumb_bob"))
        poses.append(
            np.vstack([np.hstack([get_matrix("R", 3, 3), get_matrix("T", 3, 1)]), [0, 0, 0, 1]])
        )
    return rectify_pair(cameras[0], cameras[1], poses[1] @ np.linalg.pinv(poses[0]), path)
