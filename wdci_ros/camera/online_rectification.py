"""Follows the right camera's misalignment through a stream, by gathering matches over frames."""

import math
from collections import deque

import numpy as np

from wdci_ros.camera.calibration import Calibration, Rig
from wdci_ros.camera.images import Image
from wdci_ros.camera.misalignment import Misalignment, MisalignmentFit, fit_misalignment
from wdci_ros.camera.rectifier import rectify
from wdci_ros.camera.row_matching import find_row_matches

MAX_CORRECTION_SHARE = 0.02  # of the image height
_MAX_ASPECT_RATIO = 2.7  # a wider image, such as a car's, counts as this high
_INTERVAL_SECONDS, _RETRY_SECONDS, _MAX_INTERVAL_FRAMES = 1.0, 0.3, 30
_ROUTINE_PATCH_COUNT, _BURST_PATCH_COUNT = 12, 48
_HISTORY_LENGTH = 40  # measurements
_MIN_MATCH_COUNT = 4
_MIN_SUSPECT_MATCH_COUNT, _MIN_STEP_MATCH_COUNT = 8, 16  # to withhold depth, and to correct
_MIN_INLIER_SHARE, _MIN_DISAGREEING_SHARE = 0.75, 0.4
# All in pixels, as RMS over the frame.
_STEP = 0.8  # a larger disagreement is a knock, and voids the history
_DEADBAND = 0.2  # a smaller error is not worth resampling the image
# Rows determine the focal length poorly, and a wrong one would shift the disparities as well.
_MIN_SCALE_ERROR = 0.25
_MAX_UNCERTAINTY = 0.2
_UPDATE_THRESHOLD = 0.06


class OnlineRectifier:
    def __init__(self) -> None:
        self.correction: Misalignment | None = None  # what to apply
        self._latest_fit = MisalignmentFit(Misalignment(), 1.0, np.zeros((3, 3)), 0.0)
        self.error_pixels = 0.0  # of `estimate`
        self.is_uncorrected = False  # a misalignment is seen, but is not yet known or is too large
        self.is_too_large = False
        self._rng = np.random.default_rng(0)
        self._history: deque[Image] = deque(maxlen=_HISTORY_LENGTH)  # rows of x, y and row error
        self._since_step: deque[Image] = deque(maxlen=_HISTORY_LENGTH)
        self.has_matches = False  # enough of them, in the latest measurement
        self._last_stamp, self._skipped_count, self._burst_count = math.nan, 0, 3

    @property
    def estimate(self) -> Misalignment:
        return self._latest_fit.misalignment

    def update(self, left: Image, right: Image, rig: Rig, stamp: float) -> None:
        """`rig` describes the images as they are. Most calls return at once."""
        interval = _INTERVAL_SECONDS if self.has_matches else _RETRY_SECONDS
        is_recent = 0 <= stamp - self._last_stamp < interval
        if is_recent and not self._burst_count and self._skipped_count < _MAX_INTERVAL_FRAMES:
            self._skipped_count += 1
        else:
            self.measure(left, right, rig, stamp)

    def measure(self, left: Image, right: Image, rig: Rig, stamp: float) -> bool:
        """Whether this pair disagrees with the estimate so far."""
        is_burst = self._burst_count > 0
        self._last_stamp, self._skipped_count = stamp, 0
        self._burst_count -= is_burst
        if not all(camera.is_rectified for camera in rig):
            (left, _), (right, camera) = rectify(left, rig[0]), rectify(right, rig[1])
        else:
            camera = rig[1]
        count = _BURST_PATCH_COUNT if is_burst else _ROUTINE_PATCH_COUNT
        matches = find_row_matches(left, right, count, self._rng)
        self.has_matches = len(matches.left) >= _MIN_MATCH_COUNT
        if not self.has_matches:
            return False
        rays = (matches.right - camera.projection[:2, 2]) / camera.p[0]
        row_errors = (matches.right - matches.left)[:, 1] / camera.p[0]
        rays[:, 1] -= row_errors
        residuals = (row_errors - self._latest_fit.predict_row_errors(rays)) * camera.p[0]
        is_step = bool(np.mean(np.abs(residuals) >= _STEP) > _MIN_DISAGREEING_SHARE)
        add_rows = self._add_disagreeing_rows if is_step else self._add_agreeing_rows
        add_rows(np.column_stack([rays, row_errors]), camera)
        return is_step

    def _add_agreeing_rows(self, rows: Image, camera: Calibration) -> None:
        if self._since_step:  # chance matches began the burst
            self._burst_count = 0
        self._since_step.clear()
        self._history.append(rows)
        self._fit(np.concatenate(self._history), camera)
        self.is_uncorrected = self.is_too_large

    def _add_disagreeing_rows(self, rows: Image, camera: Calibration) -> None:
        if not self._since_step:
            self._burst_count = 6
        self._since_step.append(rows)
        recent = np.concatenate(self._since_step)
        fit = fit_misalignment(recent[:, :2], recent[:, 2], camera.p[0])
        if fit.inlier_share < _MIN_INLIER_SHARE:  # chance matches, or a rig that is still moving
            self._since_step.popleft()
            return
        self.is_uncorrected |= len(recent) >= _MIN_SUSPECT_MATCH_COUNT
        if len(recent) >= _MIN_STEP_MATCH_COUNT and self._fit(recent, camera):
            self._history, self._since_step = self._since_step, deque(maxlen=_HISTORY_LENGTH)
            self.is_uncorrected, self._burst_count = self.is_too_large, 4

    def _fit(self, rows: Image, camera: Calibration) -> bool:
        """Adopts the fit of these matches, if they determine it all over the frame."""
        focal_length, size = camera.p[0], (camera.width, camera.height)
        shares = np.linspace(0.1, 0.9, 3)
        points = np.dstack(np.meshgrid(shares, shares)).reshape(-1, 2) * size
        rays = (points - camera.projection[:2, 2]) / focal_length
        fit = fit_misalignment(rows[:, :2], rows[:, 2], focal_length)
        scale_errors = fit.misalignment.scale * focal_length * rays[:, 1]
        if np.sqrt(np.mean(scale_errors**2)) < _MIN_SCALE_ERROR:
            fit = fit_misalignment(rows[:, :2], rows[:, 2], focal_length, fits_scale=False)
        uncertainty = fit.compute_uncertainty(rays) * focal_length
        if uncertainty > _MAX_UNCERTAINTY or fit.inlier_share < _MIN_INLIER_SHARE:
            return False

        def compute_distance(other: Misalignment) -> float:
            errors = fit.misalignment.compute_row_errors(rays) - other.compute_row_errors(rays)
            return float(np.sqrt(np.mean(errors**2))) * focal_length

        self._latest_fit, self.error_pixels = fit, compute_distance(Misalignment())
        limit = MAX_CORRECTION_SHARE * max(camera.height, camera.width / _MAX_ASPECT_RATIO)
        # With a margin, so that an error at the limit is still corrected.
        self.is_too_large = self.error_pixels > limit + _STEP
        threshold = _DEADBAND / 2 if self.correction else _DEADBAND + 3 * uncertainty
        if self.is_too_large or self.error_pixels < threshold:
            self.correction = None
        elif not self.correction or compute_distance(self.correction) > _UPDATE_THRESHOLD:
            self.correction = fit.misalignment
        return True
