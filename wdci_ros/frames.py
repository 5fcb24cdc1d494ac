"""One stereo frame: as messages, and as the arrays that the network gets."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wdci_ros.camera import codec, lenses
from wdci_ros.camera.calibration import Calibration, Rig, to_rig
from wdci_ros.camera.geometry import Diagnostic
from wdci_ros.camera.images import Image, to_grey, to_rgb
from wdci_ros.camera.misalignment import Correction, correct_views
from wdci_ros.camera.rectification_monitor import RectificationStatus
from wdci_ros.errors import WdciError
from wdci_ros.result import Result

Enhance = Callable[[Image, Image | None, float, Rig | None, bool, Correction | None], Result]
Calibrations = tuple[Calibration | None, ...]


class StereoMessages(NamedTuple):
    """What the cameras gave for one instant."""

    stamp: int  # nanoseconds
    # Two image messages, or one that has the views side by side. One camera's is there twice.
    images: tuple[Any, ...]
    calibrations: Calibrations = (None, None)
    is_named_raw: bool = False  # which counts where the images are too dark to tell
    topics: tuple[str, ...] = ()  # which choose among a calibration file's cameras


class StereoFrame(NamedTuple):
    images: tuple[Image, ...]
    calibrations: Calibrations
    encoding: str
    originals: Calibrations  # from before rectifying and scaling
    faults: tuple[Diagnostic, ...]  # of the geometry
    status: RectificationStatus
    correction: Correction | None = None  # which `images` lack
    is_depth_withheld: bool = False

    @property
    def rig(self) -> Rig | None:
        """The calibration of `images`, or None if the geometry has a fault."""
        if self.faults:
            return None
        return to_rig(
            self.calibrations
            if self.status.is_raw
            else to_rectified_calibrations(self.calibrations)
        )

    def align_views(self) -> Sequence[Image]:
        """As the network gets them: with equal channels, and with matching rows."""
        return correct_views(match_channels(self.images), self.correction)

    def enhance_views(self, enhance: Enhance, stamp: float) -> Result:
        left, right = match_channels(self.images)
        shares = self.status.shares and not (self.status.is_raw and self.faults)
        partner = None if left is right else right
        result = enhance(left, partner, stamp, self.rig, shares, self.correction)
        outputs = [
            to_grey(output) if image.ndim == 2 else output
            for output, image in zip(result, self.images, strict=True)
        ]
        maps = {} if self.is_depth_withheld else result.maps
        return Result.create(outputs, result.rig, result.min_confidence, **maps)


def decode_views(messages: tuple[Any, ...]) -> tuple[tuple[Image, Image], str]:
    if len(messages) == 2:
        left, encoding = codec.decode(messages[0])
        if messages[1] is messages[0]:
            return (left, left), encoding
        right, right_encoding = codec.decode(messages[1])
        return (left, right), right_encoding if right.ndim > left.ndim else encoding
    combined, encoding = codec.decode(messages[0], views=2)
    half, remainder = divmod(combined.shape[1], 2)
    if remainder:
        raise WdciError(f"a side-by-side image needs an even width, not {combined.shape[1]}")
    return (combined[:, :half], combined[:, half:]), encoding


def match_channels(pair: tuple[Image, ...]) -> tuple[Image, Image]:
    """RTAB-Map, for one, pairs a colour left view with a grey right one."""
    left, right = pair
    return (left, right) if left.ndim == right.ndim else (to_rgb(left), to_rgb(right))


def to_rectified_calibrations(calibrations: Calibrations) -> Calibrations:
    return tuple(calibration and lenses.to_rectified(calibration) for calibration in calibrations)
