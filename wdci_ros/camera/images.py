"""Images as arrays: uint8 or uint16, H×W or H×W×3 RGB."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wdci_ros.errors import WdciError
from wdci_ros.limits import MAX_PIXELS, MAX_SIDE

Image = NDArray[Any]
PLAIN_LEVEL = 115 / 255  # the mean that a plain gain aims for


def check_size(width: int, height: int, max_pixels: int = MAX_PIXELS) -> None:
    if width < 1 or height < 1:
        raise WdciError(f"the image is empty ({width}x{height})")
    if width * height > max_pixels or max(width, height) > MAX_SIDE:
        limit = f"{max_pixels / 1e6:.1f} megapixels and {MAX_SIDE} a side"
        raise WdciError(f"{width}x{height} is over the limit of {limit}")


def describe_image(image: Image) -> str:
    return describe_form(
        image.shape[1], image.shape[0], 1 if image.ndim == 2 else 3, 8 * image.itemsize
    )


def describe_form(width: int, height: int, channels: int, bits: int) -> str:
    return f"{width}x{height} {bits}-bit {'grey' if channels == 1 else 'colour'}"


def check_pair(left: Image, right: Image) -> None:
    if (left.shape, left.dtype) != (right.shape, right.dtype):
        raise WdciError(
            f"the views differ: left is {describe_image(left)}, right is {describe_image(right)}"
        )


def compute_mean_level(*views: Image) -> float:
    """The views' mean in 0..1, from a sample of their rows."""
    means = [cv2.mean(rows.reshape(len(rows), -1))[0] for rows in (view[::16] for view in views)]
    return fmean(means) / get_max_value(views[0])


def compute_gain(views: Sequence[Image], level: float = PLAIN_LEVEL) -> float:
    return level / max(compute_mean_level(*views), 1 / get_max_value(views[0]))


def apply_gain(image: Image, gain: float) -> Image:
    """Rounded, and clipped at white."""
    return cv2.addWeighted(image, gain, image, 0, 0)


def is_amplified(image: Image, original: Image, gain: float) -> bool:
    """Whether the output equals the input times the gain, on a sample of the rows."""
    change = cv2.absdiff(apply_gain(original[::32], gain), image[::32])
    return bool(change.max() <= get_max_value(image) / 255)


def get_max_value(image: Image) -> int:
    return int(np.iinfo(image.dtype).max)


def convert_colour(image: Image, code: int) -> Image:
    """`cv2.cvtColor`, which in Humble's OpenCV 4.5 fails on an image of one pixel."""
    if image.shape[:2] == (1, 1):
        return cv2.cvtColor(image.repeat(2, axis=1), code)[:, :1]
    return cv2.cvtColor(image, code)


def to_grey(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def to_rgb(image: Image) -> Image:
    return convert_colour(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def to_8_bits(image: Image) -> Image:
    return image if image.dtype == np.dtype(np.uint8) else cv2.convertScaleAbs(image, alpha=1 / 257)
