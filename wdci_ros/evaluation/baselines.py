"""Common low-light baselines. Each takes one 8-bit view."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from wdci_ros.camera.images import PLAIN_LEVEL, Image, apply_gain, compute_gain, to_8_bits

UNTOUCHED = "untouched"


def _apply_to_luma(change: Callable[[Image], Image], view: Image) -> Image:
    if view.ndim == 2:
        return change(view)
    luma, *chroma = cv2.split(cv2.cvtColor(view, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([change(luma), *chroma]), cv2.COLOR_YCrCb2RGB)


def apply_gain_and_blur(view: Image) -> Image:
    gain = 255 * PLAIN_LEVEL / max(float(view.mean()), 1)
    return cv2.GaussianBlur(cv2.convertScaleAbs(view, alpha=gain), (0, 0), 1)


BASELINES: dict[str, Callable[[Image], Image]] = {
    UNTOUCHED: lambda view: view,
    "equalizeHist": lambda view: _apply_to_luma(cv2.equalizeHist, view),
    "CLAHE": lambda view: _apply_to_luma(cv2.createCLAHE(3, (8, 8)).apply, view),
    "gain and blur": apply_gain_and_blur,
}


def apply_baseline(name: str, views: Sequence[Image]) -> tuple[Image, ...]:
    """16-bit views are scaled before they are cut to 8 bits, which would discard a dark signal."""
    gain = 1.0
    if views[0].dtype == np.dtype(np.uint16):
        used_bits = max(int(np.percentile(views[0][::4, ::4], 99.9)).bit_length(), 8)
        gain = 2.0 ** (16 - used_bits)
        if name != UNTOUCHED:  # the others all amplify
            gain = max(gain, min(compute_gain(views), 256))
    return tuple(BASELINES[name](to_8_bits(apply_gain(view, gain))) for view in views)
