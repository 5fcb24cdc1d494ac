"""True poses, in KITTI's, TUM's or EuRoC's form."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files.times import NUMBER, read_rows, to_nanoseconds

_FORMS = "KITTI's (12 numbers a line), TUM's (time, x y z, qx qy qz qw) or EuRoC's CSV"
_STAMP_TOLERANCE = 10**6  # nanoseconds


class Poses(NamedTuple):
    matrices: Image  # (count, 4, 4), to the world
    stamps: Image | None = None  # KITTI's have none, and go by position
    is_body_frame: bool = False  # EuRoC's are the IMU's, and the others the left camera's

    def interpolate_pose(self, stamp: int) -> Image | None:
        """Between the two nearest. None outside the file's times, or where it has a gap."""
        assert self.stamps is not None
        nearest = int(np.abs(self.stamps - stamp).argmin())
        if abs(self.stamps[nearest] - stamp) <= _STAMP_TOLERANCE:
            return np.asarray(self.matrices[nearest])
        next_index = int(np.searchsorted(self.stamps, stamp))
        if not 0 < next_index < len(self.stamps):
            return None
        (start, end), bracket = (
            self.stamps[next_index - 1 : next_index + 1],
            self.matrices[next_index - 1 : next_index + 1],
        )
        if end - start > 2.5 * np.median(np.diff(self.stamps)):
            return None
        share = (stamp - start) / (end - start)
        pose = bracket[0] + share * (bracket[1] - bracket[0])
        pose[:3, :3] = Slerp([0, 1], Rotation.from_matrix(bracket[:, :3, :3]))(share).as_matrix()
        return np.asarray(pose)


def read_poses(path: Path) -> Poses:
    heading, rows = read_rows(path)
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or not all(map(NUMBER.fullmatch, row)):
            raise WdciError(
                f"{path}: pose {number} is not {len(rows[0])} plain numbers: {' '.join(row)}"
            )
    numbers = np.array(rows, float)
    count, columns = numbers.shape
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if columns == 12:
        matrices[:, :3] = numbers.reshape(-1, 3, 4)
        rotations = matrices[:, :3, :3]
        if not np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=0.02):
            raise WdciError(f"{path} has 12 numbers a line, but they are not KITTI's poses")
        return Poses(matrices)
    quaternion_axes = [
        name[-1] for name in heading if re.fullmatch(r"q(_?[A-Z]*_)?[wxyz]", name, re.I)
    ]
    is_w_first = quaternion_axes[0].lower() == "w" if quaternion_axes else columns == 17
    if columns < 8 or (columns not in (8, 17) and not quaternion_axes):
        raise WdciError(f"{path} has {columns} numbers on each line; we read {_FORMS}")
    if columns == 8 and not quaternion_axes and "," in path.read_text("utf-8-sig").split()[-1]:
        raise WdciError(
            f"{path} does not say if qw comes first or last; add a heading: t,x,y,z,qx,qy,qz,qw"
        )
    quaternions = np.roll(numbers[:, 4:8], -int(is_w_first), axis=1)
    if not (np.allclose(np.linalg.norm(quaternions, axis=1), 1, atol=0.02)):
        raise WdciError(f"{path} has no unit quaternions in columns 5 to 8; we read {_FORMS}")
    matrices[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix()
    matrices[:, :3, 3] = numbers[:, 1:4]
    stamps = np.array(to_nanoseconds([row[0] for row in rows], path))
    return Poses(
        matrices, stamps, is_body_frame=columns == 17 or any("RS" in name for name in heading)
    )
