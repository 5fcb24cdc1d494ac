"""Stretching 10-, 12- and 14-bit values over their 16-bit words."""

from collections.abc import Sequence

import numpy as np

from wdci_ros.camera.images import Image, apply_gain
from wdci_ros.errors import WdciError

_SENSOR_BITS = (10, 12, 14)
_MIN_SHARE = 0.001  # of the pixels; fewer, such as hot ones, decide nothing
_MIN_COUNT = 8
_CLIP_LEVEL = 0.995  # of the full scale; some sensors saturate a few steps below it


class BitDepthNormaliser:
    """With `bits` of 0, it infers the depth from where the sensor saturates.

    Until something saturates, such values are just a dark 16-bit image, which the network handles.
    An inferred depth holds until many pixels exceed it.
    """

    def __init__(self, bits: int = 0) -> None:
        self._stated_bits, self._inferred_bits = bits, 16

    def __call__(self, views: Sequence[Image]) -> list[Image]:
        if views[0].dtype != np.dtype(np.uint16):
            return list(views)
        bits = self._stated_bits or self._infer_bits(views)
        if bits == 16:
            return list(views)
        if self._stated_bits and (highest := max(int(view.max()) for view in views)) >> bits:
            raise WdciError(f"a pixel has the value {highest}, but bit_depth is {bits}")
        return [apply_gain(view, 65535 / (2**bits - 1)) for view in views]

    def _infer_bits(self, views: Sequence[Image]) -> int:
        values = np.concatenate([view[::3, ::3].ravel() for view in views])
        min_count = max(_MIN_SHARE * len(values), _MIN_COUNT)
        if np.count_nonzero(values > 2**self._inferred_bits - 1) >= min_count:
            self._inferred_bits = 16
        for bits in _SENSOR_BITS:
            limit = 2**bits - 1
            if np.count_nonzero(values > limit) < min_count:
                near_limit = np.count_nonzero(values >= _CLIP_LEVEL * limit)
                # Saturation piles values up, unlike the tail of a dark image's histogram.
                is_plateau = near_limit > np.count_nonzero(values >= 0.95 * limit) / 2
                if near_limit >= min_count and is_plateau:
                    self._inferred_bits = bits
                break
        return self._inferred_bits
