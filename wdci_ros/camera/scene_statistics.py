"""What a pair shows of the light and the lenses, for diagnostics."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.images import Image, get_max_value, to_grey

_BLOCK_SIZE = 16
_MIN_STRUCTURE = 1.5  # times what noise alone leaves in the means of blocks


class ViewStatistics(NamedTuple):
    """Levels are shares of white."""

    level: float
    noise: float  # its standard deviation
    is_blank: bool  # it shows nothing but noise


def measure_view(view: Image) -> ViewStatistics:
    height, width = (side // _BLOCK_SIZE for side in view.shape[:2])
    plane = to_grey(view).astype(np.float32) / get_max_value(view)
    if min(height, width) < 3:
        return ViewStatistics(float(plane.mean()), 0.0, False)
    plane = plane[: height * _BLOCK_SIZE, : width * _BLOCK_SIZE]
    # The mixed difference removes shading, and the noise of whole rows and columns.
    fine, medium, coarse = (
        np.diff(
            np.diff(
                cv2.resize(plane, None, fx=1 / n, fy=1 / n, interpolation=cv2.INTER_AREA), axis=0
            ),
            axis=1,
        )
        / 2
        for n in (1, _BLOCK_SIZE // 4, _BLOCK_SIZE)
    )
    noise = 1.4826 * float(np.median(np.abs(fine[::2, ::2])))
    # Noise falls to a quarter in blocks four times as wide, and a scene's structure does not.
    is_blank = bool(coarse.std() <= _MIN_STRUCTURE * medium.std() / 4)
    return ViewStatistics(float(plane.mean()), noise, is_blank)


def describe_blank_views(statistics: Sequence[ViewStatistics]) -> str:
    sides = [
        side for side, view in zip(("left", "right"), statistics, strict=False) if view.is_blank
    ]
    if not sides:
        return ""
    subject = "both views show" if len(sides) == 2 else f"the {sides[0]} view shows"
    return f"{subject} nothing but noise: a lens is covered, or faces a blank wall or no light"
