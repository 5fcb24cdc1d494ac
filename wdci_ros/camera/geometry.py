"""Validates a rig's calibration against its images, and corrects unambiguous errors."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wdci_ros.camera.alignment import Alignment
from wdci_ros.camera.calibration import Calibration, Rig, to_floats
from wdci_ros.errors import WdciError

_MAX_PRINCIPAL_OFFSET = (
    0.1  # of a side; how far a principal point usually is from the middle, at most
)
_MIN_BASELINE, _MAX_BASELINE = 0.01, 3.0  # metres
_MIN_FOCAL_BASELINE = 2.5  # pixels of disparity at 1 m; an endoscope has more
_VERTICAL = (
    "the cameras are one above the other, so the views cannot help each other; "
    "turn the images by a quarter, with the upper camera as the left one"
)
_SWAPPED = "the left and right cameras are swapped, so the views cannot help each other; swap them"


class Diagnostic(NamedTuple):
    text: str
    is_fault: bool = True  # False if it was corrected
    is_informational: bool = False  # if nothing was wrong at all

    def __str__(self) -> str:
        return self.text


@lru_cache(maxsize=8)
def fit_to_image(
    calibration: Calibration, width: int, height: int
) -> tuple[Calibration | None, Diagnostic | None]:
    """Returns the calibration for an image of this size, or None if that is ambiguous."""
    delivered = calibration.as_delivered()
    if not calibration.is_calibrated:
        return calibration, Diagnostic("the camera is not calibrated: K or P is empty")
    if (delivered.width, delivered.height) == (width, height):
        return calibration, None
    mismatch = (
        f"the calibration is for {delivered.width}x{delivered.height}, "
        f"but the image is {width}x{height}"
    )
    unbinned = replace(calibration, binning_x=0, binning_y=0, roi=(0, 0, 0, 0, False))
    fits_image, is_self_consistent = (
        is_centred(unbinned, width, height),
        is_centred(delivered, delivered.width, delivered.height),
    )
    if fits_image and (
        not is_self_consistent or (unbinned.width, unbinned.height) == (width, height)
    ):
        corrected = replace(unbinned, width=width, height=height)
        return corrected, Diagnostic(
            f"{mismatch}; its numbers fit the image, so they were kept", False
        )
    if is_self_consistent and abs(delivered.height * width / delivered.width - height) <= 1:
        corrected = delivered.resized((delivered.width, delivered.height), (width, height))
        return corrected, Diagnostic(
            f"{mismatch}; it was scaled, which is wrong if that is a crop", False
        )
    return None, Diagnostic(
        f"{mismatch}, which is no plain scaling of it; calibrate at the image's size"
    )


def fit_rig_to_image(rig: Rig, width: int, height: int) -> Rig:
    """`fit_to_image` for both cameras. Raises `WdciError` if either is ambiguous."""
    (left, left_diagnostic), (right, right_diagnostic) = (
        fit_to_image(camera, width, height) for camera in rig
    )
    if left is None or right is None:
        raise WdciError(f"rig: {left_diagnostic if left is None else right_diagnostic}")
    return left, right


@lru_cache(maxsize=8)
def with_projection(calibration: Calibration) -> Calibration:
    """Some drivers fill K and leave P empty, which can only mean K itself."""
    if any(calibration.p) or not calibration.k[0] > 0:
        return calibration
    return replace(calibration, p=to_floats(np.column_stack([calibration.camera, np.zeros(3)])))


@lru_cache(maxsize=8)
def with_common_projection(rig: Rig, will_rectify: bool) -> tuple[Rig, tuple[Diagnostic, ...]]:
    """Checks the unit of the baseline, and that both projections put a point on the same row."""
    (left, right), diagnostics = rig, []
    if left.p[3] == right.p[3] != 0:
        left = _with_translation(left, 0.0)
        diagnostics.append(
            Diagnostic("the calibration's baseline was in both P, which was corrected", False)
        )
    shift = right.p[3] - left.p[3]
    if 0 < abs(shift) < min(_MIN_FOCAL_BASELINE, _MIN_BASELINE * right.p[0]):
        left, right = (
            _with_translation(camera, camera.p[3] * camera.p[0]) for camera in (left, right)
        )
        text = f"the calibration's baseline of {abs(shift):g} m lacked the focal length in P"
        diagnostics.append(Diagnostic(f"{text}, which was corrected", False))
    elif (baseline := abs(shift) / right.p[0]) > _MAX_BASELINE:
        text = f"the calibration's baseline is {baseline:g} m, so it gives no depth"
        diagnostics.append(
            Diagnostic(f"{text}; if that is in millimetres or centimetres, give it in metres")
        )
    has_different_intrinsics = not np.allclose(
        left.p[:7:5] + left.p[6:7], right.p[:7:5] + right.p[6:7], atol=0.01
    )
    is_raw = will_rectify or not (left.is_rectified and right.is_rectified)
    if has_different_intrinsics and is_raw and abs(shift) > abs(right.p[7] - left.p[7]):
        right = _with_translation(replace(right, p=left.p), right.p[3] * left.p[0] / right.p[0])
        text = "the two P differed in focal length or cy, so both cameras got the left one's"
        diagnostics.append(Diagnostic(text, False))
    return (left, right), tuple(diagnostics)


def is_centred(
    calibration: Calibration, width: int, height: int, tolerance: float = _MAX_PRINCIPAL_OFFSET
) -> bool:
    centre = calibration.k[2], calibration.k[5]
    return all(
        abs(coordinate - side / 2) < tolerance * side
        for coordinate, side in zip(centre, (width, height), strict=True)
    )


@lru_cache(maxsize=8)
def with_baseline(rig: Rig, observed: Alignment | None) -> tuple[Rig, Diagnostic | None]:
    """As in ROS: the left P has no shift, and the right one's is minus focal length × baseline."""
    left, right = rig
    translation_x, translation_y = (right.p[index] - left.p[index] for index in (3, 7))
    order = observed.get_view_order(left.p[2] - right.p[2]) if observed else 0
    if abs(translation_y) > abs(translation_x):
        return rig, Diagnostic(_VERTICAL)
    if not translation_x:
        return rig, Diagnostic("the calibration has a baseline of zero, so it gives no depth")
    if order < 0:
        return rig, Diagnostic(_SWAPPED)
    if translation_x > 0 and not order:
        return rig, Diagnostic(
            "by the calibration the cameras are swapped, or else its baseline has the wrong sign"
        )
    if translation_x < 0 and not left.p[3]:
        return rig, None
    fault = "had the wrong sign" if translation_x > 0 else "was in the left P"
    corrected = _with_translation(left, 0.0), _with_translation(right, -abs(translation_x))
    return corrected, Diagnostic(f"the calibration's baseline {fault}, which was corrected", False)


def _with_translation(calibration: Calibration, shift: float) -> Calibration:
    projection = np.column_stack([calibration.projection[:, :3], [shift, 0, 0]])
    return replace(calibration, p=to_floats(projection))


def diagnose_misalignment(
    observed: Alignment | None, rig: Rig | None, was_applied: bool
) -> Diagnostic | None:
    """`was_applied` says whether the alignment was measured after rectifying with `rig`."""
    if observed is None or observed.is_rectified:
        return (
            Diagnostic(_SWAPPED)
            if observed and rig is None and observed.get_view_order() < 0
            else None
        )
    if observed.is_vertical:
        return Diagnostic(_VERTICAL)
    if rig is None:
        cause = "they are not rectified, and there is no calibration; give one"
    elif all(camera.is_rectified for camera in rig):
        cause = "these are raw images, but the calibration is of rectified ones; give the raw one"
    elif was_applied:
        cause = "either they were rectified already, or the calibration is not theirs"
    else:
        cause = "they are not rectified; set input_geometry to auto, or turn on rectify"
    consequence = "so they share nothing and give no depth"
    return Diagnostic(
        f"the views' rows are {observed.row_error:.1f} px apart, {consequence}: {cause}"
    )
