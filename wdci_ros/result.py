"""What a stream gives for one instant."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wdci_ros.camera.calibration import Rig, compute_depth
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError


class _Pair(NamedTuple):
    left: Image
    right: Image


class Result(_Pair):
    """Unpacks as `left, right`. A stream made with `depth=True` fills the other parts.

    For one camera alone, `left` and `right` are the same image.
    """

    maps: Mapping[str, Image]  # with no mask
    rig: Rig | None  # of the maps, which are always rectified
    min_confidence: float

    @classmethod
    def create(
        cls, views: Sequence[Image], rig: Rig | None, min_confidence: float = 1.0, **maps: Image
    ) -> "Result":
        result = cls(views[0], views[-1])
        result.maps, result.rig, result.min_confidence = maps, rig, min_confidence
        return result

    @property
    def confidence(self) -> Image:
        """For each left pixel, the probability that its disparity is within 2 pixels."""
        if not self.maps:
            raise WdciError("this result has no depth; use enhancer.stream(depth=True) on a pair")
        return self.maps["confidence"]

    def estimate_valid_share(self) -> float:
        """The share of the pixels that have a disparity, from a sample of them."""
        return float(np.mean(self.confidence[::8, ::8] >= self.min_confidence))

    @property
    def disparity(self) -> Image:
        """Of the left view, in pixels, and NaN where the network is unsure."""
        is_confident = self.confidence >= self.min_confidence
        return np.where(is_confident, self.maps["disparity"], np.float32(np.nan))

    @property
    def depth(self) -> Image:
        """In metres along the left camera's axis. NaN is unsure, and +inf is too far to measure."""
        if self.rig is None:
            raise WdciError("depth in metres needs the cameras' calibrations, as `rig`")
        return compute_depth(self.disparity, self.rig)
