"""Calibrations from the files of ROS, Kalibr, EuRoC, OpenCV and KITTI."""

import re
from collections.abc import Sequence
from pathlib import Path

from wdci_ros.camera.calibration import Rig
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations.common import KNOWN_FORMATS, ImageSource, RigFile, read_text
from wdci_ros.files.calibrations.kalibr import read_euroc, read_kalibr
from wdci_ros.files.calibrations.kitti import read_kitti
from wdci_ros.files.calibrations.opencv import read_opencv
from wdci_ros.files.calibrations.ros import read_ros

_FORMAT_PATTERNS = {
    "Kalibr": r"^\W*cam0\W*:",
    "EuRoC": r"^\W*T_BS\W*:",
    "ROS": r"^\W*(projection_matrix|rectification_matrix)\W*:",
    "OpenCV": r"^(?-i:[MK]1|[RT]): *(!!opencv-matrix|\[|$)",
    "KITTI": r"^\s*(P(_rect_0)?\d:)?(\s*[-+]?[\d.]+(e[-+]?\d+)?(?=\s|$)){12}\s*$|^P\d:",
}


def read_rig(paths: Sequence[Path], size: tuple[int, int] = (0, 0), colour: bool = False) -> Rig:
    """KITTI's and OpenCV's files need the images' `size`; `colour` selects KITTI's cameras."""
    rig = read_rig_file(paths).get_rig(ImageSource(size, colour))
    check_two_cameras(rig, paths[0])
    return rig


def check_two_cameras(rig: Rig, source: object) -> None:
    if rig[0] is rig[1]:
        raise WdciError(f"{source} describes one camera; give the other one's file too")


def read_rig_file(paths: Sequence[Path]) -> RigFile:
    """One file for all cameras, or one for each."""
    if len(paths) > 2:
        raise WdciError("give one calibration file, or one for each camera")
    texts = [read_text(path) for path in paths]
    first, *_, last = 2 * [
        _detect_format(text, path) for text, path in zip(texts, paths, strict=True)
    ]
    if first != last or (first in ("KITTI", "Kalibr") and texts[0] != texts[-1]):
        raise WdciError(f"{paths[0]} and {paths[1]} are not the two cameras of one calibration")
    if first in ("KITTI", "Kalibr"):
        return (read_kitti if first == "KITTI" else read_kalibr)(paths[0])
    return {"EuRoC": read_euroc, "ROS": read_ros, "OpenCV": read_opencv}[first](paths)


def _detect_format(text: str, path: Path) -> str:
    for name, pattern in _FORMAT_PATTERNS.items():
        if any(re.search(pattern, line, re.I) for line in text.splitlines()):
            return name
    raise WdciError(f"{path} is in no calibration format that we know; {KNOWN_FORMATS}")
