"""Stereo depth from OpenCV's matchers, and its errors. Unknown disparities are NaN."""

import math
from typing import Any

import cv2
import numpy as np

from wdci_ros.camera.alignment import normalise_brightness
from wdci_ros.camera.images import Image, to_grey

TOLERANCE = 2.0  # pixels
THIN = 13  # pixels across


def round_disparity_count(largest: float) -> int:
    return max(16 * math.ceil(largest / 16), 16)


def run_sgbm(
    left: Image, right: Image, disparity_count: int, mode: int = cv2.STEREO_SGBM_MODE_SGBM
) -> Image:
    # SGBM gives no disparity within `disparity_count` of the left edge.
    if left.shape[1] <= disparity_count + 2:
        return np.full(left.shape[:2], np.nan, np.float32)
    matcher = cv2.StereoSGBM.create(
        minDisparity=0,
        numDisparities=disparity_count,
        blockSize=5,
        P1=200,
        P2=800,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=mode,
    )
    sixteenths = matcher.compute(to_grey(left), to_grey(right))
    return np.where(sixteenths < 0, np.nan, sixteenths / 16).astype(np.float32)


def run_stereo_bm(left: Image, right: Image, disparity_count: int, matcher: Any = None) -> Image:
    """StereoBM, by default as stereo_image_proc sets it."""
    if matcher is None:
        matcher = cv2.StereoBM.create(disparity_count, 15)
        matcher.setSpeckleWindowSize(100)
        matcher.setSpeckleRange(4)
    if min(left.shape[1] - disparity_count, left.shape[0]) <= matcher.getBlockSize():
        return np.full(left.shape[:2], np.nan, np.float32)
    sixteenths = matcher.compute(to_grey(left), to_grey(right))
    return np.where(sixteenths < 0, np.nan, sixteenths / 16).astype(np.float32)


def compute_pseudo_truth(left: Image, right: Image, disparity_count: int) -> Image:
    """Disparities from large-window block matching on the unenhanced images.

    No enhancer contributes to them, so none can improve its score by agreeing with itself.
    """
    matcher = cv2.StereoBM.create(disparity_count, 25)
    matcher.setPreFilterType(cv2.STEREO_BM_PREFILTER_NORMALIZED_RESPONSE)
    matcher.setPreFilterSize(21)
    matcher.setPreFilterCap(63)
    matcher.setTextureThreshold(0)
    matcher.setUniquenessRatio(5)
    matcher.setSpeckleWindowSize(1000)
    matcher.setSpeckleRange(16)
    views = normalise_brightness(left), normalise_brightness(right)
    view_disparity = run_stereo_bm(*views, disparity_count, matcher)
    mirrored = [np.pad(view[:, ::-1], ((0, 0), (disparity_count, 0))) for view in views]
    other = run_stereo_bm(mirrored[1], mirrored[0], disparity_count, matcher)[:, disparity_count:][
        :, ::-1
    ]
    return np.where(
        np.abs(sample_at_match(other, -view_disparity) - view_disparity) <= 1,
        view_disparity,
        np.float32(np.nan),
    )


def run_sgbm_on_right(
    left: Image, right: Image, disparity_count: int, mode: int = cv2.STEREO_SGBM_MODE_SGBM
) -> Image:
    return cv2.flip(run_sgbm(cv2.flip(right, 1), cv2.flip(left, 1), disparity_count, mode), 1)


def sample_at_match(other: Image, shift: Image) -> Image:
    """The other view's map at each pixel's match, `shift` along the row; NaN outside the image."""
    columns = np.rint(np.arange(shift.shape[1], dtype=np.float32) + shift)
    is_inside = (columns >= 0) & (columns < shift.shape[1])
    result = np.take_along_axis(other, np.where(is_inside, columns, 0).astype(np.intp), axis=1)
    return np.where(is_inside, result, np.float32(np.nan))


def compute_errors(result: Image, truth: Image, disparity_count: int) -> dict[str, float]:
    """Error rates in percent and errors in pixels, right of column `disparity_count`."""
    is_scored = ~np.isnan(truth)
    is_scored[:, :disparity_count] = False
    error: Image = result - truth
    is_correct = is_scored & (np.abs(error) <= TOLERANCE)
    is_valid = is_scored & ~np.isnan(result)
    edge, thin = _find_edges_and_thin_objects(truth)
    return {
        "bad": compute_percentage(~is_correct, is_scored),
        "wrong": compute_percentage(~is_correct, is_valid),
        "too_far": compute_percentage(error < -TOLERANCE, is_scored),
        "too_near": compute_percentage(error > TOLERANCE, is_scored),
        "bias": float(error[is_correct].mean()) if is_correct.any() else math.nan,
        "subpixel": float(np.abs(error[is_correct]).mean()) if is_correct.any() else math.nan,
        "bad_edges": compute_percentage(~is_correct, is_scored & edge),
        "bad_thin": compute_percentage(~is_correct, is_scored & thin),
    }


def compute_regression_rate(
    result: Image, baseline: Image, truth: Image, disparity_count: int
) -> float:
    """The share of true disparities that were right before enhancing, and are wrong after it."""
    is_regression = (np.abs(baseline - truth) <= TOLERANCE) & (np.abs(result - truth) > TOLERANCE)
    return compute_percentage(
        is_regression[:, disparity_count:], ~np.isnan(truth[:, disparity_count:])
    )


def compute_percentage(numerator_mask: Image, denominator_mask: Image) -> float:
    return (
        100 * float(numerator_mask[denominator_mask].mean()) if denominator_mask.any() else math.nan
    )


def _find_edges_and_thin_objects(truth: Image) -> tuple[Image, Image]:
    """Within 4 px of a jump in disparity; and under THIN wide, in front of both its sides."""
    high = np.nan_to_num(truth, nan=-np.inf, neginf=-np.inf)
    low = np.where(np.isnan(truth), np.float32(np.inf), truth)
    square, line = np.ones((9, 9), np.uint8), np.ones((1, THIN), np.uint8)
    edge = cv2.dilate(high, square) > cv2.erode(low, square) + 3 * TOLERANCE
    thin = truth > cv2.morphologyEx(low, cv2.MORPH_OPEN, line) + 2 * TOLERANCE
    return edge, thin
