"""Decides from images and calibration whether a stream is raw, rectified or unmatchable."""

from functools import lru_cache
from typing import NamedTuple

from wdci_ros.camera import alignment, geometry, lenses
from wdci_ros.camera.alignment import Alignment, AlignmentMeasurement
from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.geometry import Diagnostic
from wdci_ros.camera.images import Image
from wdci_ros.camera.misalignment import Correction, correct_views
from wdci_ros.errors import WdciError

_MAX_WAIT = 256  # pairs between two measurements
_NOT_MEASURED = (
    "the images are taken for raw ones, which without a stereo calibration share nothing and give "
    "no depth; give one, or set input_geometry to rectified"
)


class RectificationStatus(NamedTuple):
    is_raw: bool
    shares: bool  # whether the views can be matched, as they are or through their calibration
    alignment: Alignment | None  # under the hypothesis `is_raw`
    diagnostics: tuple[Diagnostic | None, ...]


class RectificationMonitor:
    """Measures pairs at growing intervals, until one confirms the geometry."""

    def __init__(self, setting: str = "auto") -> None:
        self._pinned = {"raw": True, "rectified": False}.get(setting)
        self.measurement: AlignmentMeasurement | None = None
        self._source: object = None
        self._pair_count = self._next_check_index = 0
        self._is_determined = False

    def reset(self) -> None:
        self._source = None

    def request_check(self) -> None:
        """Measures at the next `read`. The last measurement stands if that one finds nothing."""
        self._pair_count, self._next_check_index, self._is_determined = 0, 0, False

    def read(
        self,
        views: tuple[Image, Image],
        correction: Correction | None,
        rig: Rig | None,
        is_named_raw: bool,
        originals: Rig | None,
    ) -> RectificationStatus:
        """`rig` goes with the images, and `originals` is from before any rectifying."""
        raw_rig = rig and _with_lenses(rig)
        if (source := (views[0].shape, raw_rig, originals is None)) != self._source:
            self.measurement, self._source, self._is_determined = None, source, False
            self._pair_count = self._next_check_index = 0
        if self._pair_count >= self._next_check_index and not self._is_determined:
            left, right = correct_views(views, correction)
            self.measurement = alignment.measure_alignment(left, right, raw_rig) or self.measurement
            self._next_check_index = self._pair_count + min(max(self._pair_count, 1), _MAX_WAIT)
        self._pair_count += 1

        measured_raw = self.measurement.is_raw if self.measurement else None
        is_plain = bool(
            rig and all(rig_camera.is_calibrated and rig_camera.is_rectified for rig_camera in rig)
        )
        is_hinted_raw = is_named_raw and not is_plain
        candidates = (
            (self._pinned, "as set"),
            (measured_raw, "as they show"),
            (is_hinted_raw, "by their name"),
        )
        is_raw, reason = next(candidate for candidate in candidates if candidate[0] is not None)
        observed = self.measurement and self.measurement.without_lenses
        if is_raw and raw_rig and self.measurement:
            observed = self.measurement.with_lenses or observed
        self._is_determined = bool(observed and observed.get_view_order() > 0)

        was_applied = bool(raw_rig and (is_raw or self._pinned is None)) or (
            is_plain and rig != originals
        )
        fault = geometry.diagnose_misalignment(observed, originals, was_applied)
        shares = observed.is_rectified if observed else bool(raw_rig or not is_raw)
        if is_raw and not raw_rig and not fault and (self._pinned or not shares):
            fault, shares = Diagnostic(_NOT_MEASURED), False
        kind = "raw, and come out so" if is_raw else "rectified"
        decision = Diagnostic(f"the images are {kind}, {reason}", False, is_informational=True)
        return RectificationStatus(
            bool(is_raw and raw_rig), shares, observed, (raw_rig and decision, fault)
        )


@lru_cache(maxsize=4)
def _with_lenses(rig: Rig) -> Rig | None:
    """The rig, if it says how to get from raw images to rectified ones that lie side by side."""
    left, right = (camera.as_delivered() for camera in rig)
    translation_x, translation_y = (abs(right.p[index] - left.p[index]) for index in (3, 7))
    if (left.is_rectified and right.is_rectified) or translation_x <= translation_y:
        return None
    try:
        for camera in (left, right):
            lenses.get_distortion(camera)
    except WdciError:
        return None
    return left, right
