"""The dark stereo stream that the demo and the benchmarks play."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from skimage.data import stereo_motorcycle

from wdci_ros.camera.calibration import Calibration, Rig
from wdci_ros.camera.codec import encode, get_default_encoding
from wdci_ros.camera.images import Image, to_grey
from wdci_ros.frames import StereoMessages

# From scikit-image's notes on the sample. The right principal point is further right.
_WIDTH, _FOCAL_LENGTH, _PRINCIPAL_OFFSET, _BASELINE = 741, 994.978, 31.086, 0.193
PAN_SIZE = (640, 480)
_STOPS, _GAMMA = 5, 2.2
_FULL_WELL, _READ_NOISE = 3000, 1.5  # electrons


def create_dark_pair(size: tuple[int, int], mono: bool = False) -> tuple[Image, Image]:
    """Middlebury's motorcycle, through a simulated camera five stops under-exposed."""
    views = (to_grey(view) if mono else view for view in stereo_motorcycle()[:2])
    return _simulate_camera(
        [cv2.resize(view, size, interpolation=cv2.INTER_AREA) for view in views], 0
    )


def create_dark_pan(count: int = 30) -> list[tuple[Image, Image]]:
    """A 640x480 crop, one stop darker, that moves through one period of an ellipse."""
    views, phases = stereo_motorcycle()[:2], np.linspace(0, 2 * np.pi, count, endpoint=False)
    corners = zip(np.rint(10 + 6 * np.sin(phases)), np.rint(50 + 20 * np.cos(phases)), strict=True)
    return [
        _simulate_camera(
            [view[int(top) :, int(start) :][: PAN_SIZE[1], : PAN_SIZE[0]] for view in views],
            seed,
            _STOPS + 1,
        )
        for seed, (top, start) in enumerate(corners)
    ]


def _simulate_camera(
    views: Sequence[Image], seed: int, stops: float = _STOPS
) -> tuple[Image, Image]:
    light = (np.stack(views) / 255) ** _GAMMA * _FULL_WELL / 2**stops
    rng = np.random.default_rng(seed)
    electrons = (rng.poisson(light) + rng.normal(0, _READ_NOISE, light.shape)).clip(min=0)
    left, right = np.rint(255 * (electrons / _FULL_WELL) ** (1 / _GAMMA)).astype(np.uint8)
    return left, right


def create_rig(size: tuple[int, int], is_pan: bool = False) -> Rig:
    """The pan is a crop of the sample, whereas other sizes are scaled."""
    (width, height), offset = size, _PRINCIPAL_OFFSET * is_pan
    focal = _FOCAL_LENGTH * (1 if is_pan else width / _WIDTH)
    left, right = (
        Calibration.rectified(
            *size, [[focal, 0, centre, -focal * shift], [0, focal, height / 2, 0], [0, 0, 1, 0]]
        )
        for centre, shift in ((width / 2, 0), (width / 2 + offset, _BASELINE))
    )
    return left, right


def repeat_pairs(
    pairs: Sequence[tuple[Image, Image]], count: int, rate: float, rig: Rig | None = None
) -> Iterator[StereoMessages]:
    images = [tuple(encode(view, get_default_encoding(view)) for view in views) for views in pairs]
    rig = rig or create_rig((pairs[0][0].shape[1], pairs[0][0].shape[0]))
    for index in range(count):
        yield StereoMessages(round(1e9 * (1 + index / rate)), images[index % len(images)], rig)
