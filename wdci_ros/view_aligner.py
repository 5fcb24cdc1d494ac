"""Detects whether a stream's views are raw, and corrects the rows of the right one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import Calibration, Rig, to_rig
from wdci_ros.camera.geometry import Diagnostic
from wdci_ros.camera.images import Image
from wdci_ros.camera.misalignment import Correction
from wdci_ros.camera.online_rectification import MAX_CORRECTION_SHARE, OnlineRectifier
from wdci_ros.camera.rectification_monitor import RectificationMonitor, RectificationStatus
from wdci_ros.frames import StereoFrame, match_channels, to_rectified_calibrations
from wdci_ros.settings import PipelineSettings

RIG_HAS_MOVED = Diagnostic(
    "the rig has moved since its calibration. Its rows are corrected, but not its yaw, which "
    "biases depth, so calibrate it again",
    False,
)
ROWS_HAVE_SHIFTED = Diagnostic(
    "the views' rows have shifted, so depth is withheld until that is corrected"
)
_MOVED_TOO_FAR = Diagnostic(
    f"the views' rows are over {MAX_CORRECTION_SHARE:.0%} of the height apart, which is too far to "
    "correct, so they give no depth; calibrate the rig again"
)
_MOVED_PIXELS = 1.0  # a smaller error is usual in a rig that warms up
# Two rows of error cost at least 15% of the valid depth. A smaller drop is usual in motion.
_SUSPECT_VALID_RATIO, _MIN_VALID_DROP = 0.9, 0.02
_COLLAPSED_VALID_RATIO = 0.6  # only a drop below this is worth the slow check of the geometry


class _LatestPair(NamedTuple):
    """The two checks, bound to the latest pair."""

    measure_rows: Callable[[], bool]
    read_status: Callable[[], RectificationStatus]


class ViewAligner:
    def __init__(self, settings: PipelineSettings) -> None:
        self._is_rectifying = settings.rectify
        self.monitor = RectificationMonitor(
            "rectified" if settings.rectify else settings.input_geometry
        )
        self.rectifier, self._rectifier_key = OnlineRectifier(), object()
        self._correction: Correction | None = None
        self._latest_pair: _LatestPair | None = None
        self._peak_valid_share = 0.0  # since the last drop

    @property
    def has_rig_moved(self) -> bool:
        return self._correction is not None and self.rectifier.error_pixels > _MOVED_PIXELS

    def align(
        self, frame: StereoFrame, is_named_raw: bool, stamp: float | None
    ) -> tuple[StereoFrame, list[Diagnostic]]:
        """`stamp` is in seconds. Without it, the misalignment is not measured."""
        (left, right), calibrations = match_channels(frame.images), frame.calibrations
        rig = to_rig(
            to_rectified_calibrations(calibrations) if self._is_rectifying else calibrations
        )

        if (key := (left.shape, rig)) != self._rectifier_key:
            self.rectifier, self._rectifier_key, self._correction = OnlineRectifier(), key, None
        originals = to_rig(frame.originals)
        read_status = partial(
            self.monitor.read, (left, right), self._correction, rig, is_named_raw, originals
        )
        frame = frame._replace(status=read_status(), correction=self._correction)
        rectifier = self.rectifier
        measurement, self._latest_pair = self.monitor.measurement, None
        # If the lens distortion explains the row errors, the rig has not moved.
        if stamp is None or (measurement and measurement.is_raw and not frame.status.is_raw):
            return frame, []
        cameras = _choose_cameras(rig, frame.status.is_raw, left)
        rectifier.update(left, right, cameras, stamp)
        measure = partial(rectifier.measure, left, right, cameras, stamp)
        self._latest_pair = _LatestPair(measure, read_status)
        correction = rectifier.correction and Correction(cameras[1], rectifier.correction)
        if correction != self._correction:
            self._correction = correction
            # Measuring again is slow, so only a fault that the correction may cure is rechecked.
            if not frame.status.shares or any(d and d.is_fault for d in frame.status.diagnostics):
                self.monitor.reset()
        frame, diagnostics = frame._replace(correction=correction), []
        if rectifier.is_uncorrected and frame.status.shares:
            diagnostics.append(_MOVED_TOO_FAR if rectifier.is_too_large else ROWS_HAVE_SHIFTED)
            frame = frame._replace(is_depth_withheld=True)
        if self.has_rig_moved:
            diagnostics.append(RIG_HAS_MOVED)
        return (_publish_correction(frame) if self._is_rectifying else frame), diagnostics

    def detect_shift(self, valid_share: float) -> bool:
        """Whether the latest pair's rows have shifted. It measures if the valid depth drops."""
        peak = self._peak_valid_share = max(self._peak_valid_share, valid_share)
        threshold = min(_SUSPECT_VALID_RATIO * peak, peak - _MIN_VALID_DROP)
        if self._latest_pair is None or valid_share >= threshold:
            return False
        self._peak_valid_share = valid_share
        is_shifted = self._latest_pair.measure_rows()
        if self.rectifier.has_matches or valid_share > _COLLAPSED_VALID_RATIO * peak:
            return is_shifted
        self.monitor.request_check()  # the shift may be beyond the rectifier's search
        return not self._latest_pair.read_status().shares


def _publish_correction(frame: StereoFrame) -> StereoFrame:
    """Moves the correction into the output image and its calibration."""
    left_camera, right_camera = frame.calibrations
    if not (frame.correction and right_camera):
        return frame
    right_camera = replace(right_camera, r=frame.correction.misalignment.apply_to(right_camera).r)
    right = frame.correction.apply(frame.images[1])
    return frame._replace(
        images=(frame.images[0], right), calibrations=(left_camera, right_camera), correction=None
    )


def _choose_cameras(rig: Rig | None, is_raw: bool, image: Image) -> Rig:
    """What describes the images. Without a calibration, a typical lens will do."""
    if rig and all(camera.is_calibrated for camera in rig):
        convert = Calibration.as_delivered if is_raw else lenses.to_rectified
        return convert(rig[0]), convert(rig[1])
    height, width = image.shape[:2]
    projection = [[width, 0, width / 2 - 0.5, 0], [0, width, height / 2 - 0.5, 0], [0, 0, 1, 0]]
    camera = Calibration.rectified(width, height, projection)
    return camera, camera
