"""Noise statistics from frames of any scene. Images are floats, (H, W, 1 or 3)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn
from scipy.stats import median_abs_deviation

from wdci_ros.camera.images import Image, to_grey
from wdci_ros.nets.live.corrections import FREQUENCIES

TILE = 16  # pixels a side
_LEVELS = 8
_FLAT_TILE_SHARE = 0.3  # the share of the tiles that is used at each level
_FLOW_SCALE = 4  # at this fraction of the size, the flow does not follow the noise
_LOW_PERCENTILE = 5
_ORDERS = np.arange(1, TILE) / (2 * TILE)  # order 0 holds the stripes, which are measured apart
_RINGS = np.array(
    [
        np.interp(np.hypot(_ORDERS[:, None], _ORDERS), FREQUENCIES, one)
        for one in np.eye(len(FREQUENCIES))
    ]
)


class Tiles(NamedTuple):
    """Corresponding tiles of two frames. Each array has one row per tile."""

    level: Image
    low: Image  # a low percentile of its values, which shows where black cuts the noise off
    texture: Image  # in the frames' sum, which is independent of their difference
    variance: Image
    spectrum: Image  # (luma and chroma, FREQUENCIES)

    def compute_mean(self, groups: Sequence[Image]) -> "Tiles":
        return Tiles(*(np.array([part[group].mean(0) for group in groups]) for part in self))

    @property
    def compute_spectrum_shape(self) -> Image:
        return np.asarray((self.spectrum / self.variance[:, None, None]).mean(0))


class Stripes(NamedTuple):
    """Variances."""

    rows: float
    columns: float  # that change from frame to frame
    all_columns: float


def measure_tiles(first: Image, second: Image) -> Tiles:
    rows, columns = (side // TILE for side in first.shape[:2])

    def split_tiles(plane: Image) -> Image:
        grid = plane[: rows * TILE, : columns * TILE].reshape(rows, TILE, columns, TILE)
        return grid.swapaxes(1, 2).reshape(-1, TILE, TILE)

    def compute_power(plane: Image) -> Image:
        return np.asarray(dctn(split_tiles(plane), axes=(1, 2), norm="ortho")[:, 1:, 1:] ** 2 / 2)

    grey, frame_sum, frame_difference = (
        split_tiles(_to_luma(first)),
        _to_luma(first + second),
        np.subtract(first, second),
    )
    powers = np.stack(
        [
            compute_power(_to_luma(frame_difference)),
            compute_power(frame_difference[..., 0] - frame_difference[..., -1]),
        ],
        axis=1,
    )
    return Tiles(
        split_tiles(frame_sum).mean((1, 2)) / 2,
        np.percentile(grey, _LOW_PERCENTILE, axis=(1, 2)),
        compute_power(frame_sum).mean((1, 2)),
        powers[:, 0].mean((1, 2)) + 1e-14,
        np.tensordot(powers, _RINGS / _RINGS.sum((1, 2), keepdims=True), ((2, 3), (1, 2))),
    )


def group_by_level(steps: Sequence[tuple[Image, Image]]) -> Tiles:
    """Mean statistics of the flattest tiles in each level bin, from dark to bright."""
    result = [measure_tiles(first, _align_frame(second, first)) for first, second in steps]
    tiles = Tiles(*map(np.concatenate, zip(*result, strict=True)))
    usable = np.flatnonzero((tiles.level < 0.8) & (tiles.variance > 1e-13))  # nor white, nor a copy
    if len(usable) < 4 * _LEVELS:
        return tiles.compute_mean([])
    levels = np.array_split(usable[np.argsort(tiles.level[usable], kind="stable")], _LEVELS)
    ranked = (level[np.argsort(tiles.texture[level], kind="stable")] for level in levels)
    return tiles.compute_mean([level[: int(_FLAT_TILE_SHARE * len(level))] for level in ranked])


def measure_stripes(steps: Sequence[tuple[Image, Image]]) -> Stripes:
    result = []
    for first, second in steps:
        change = _to_luma(first - second) / 2**0.5
        result.append(
            [_measure_axis_stripes(plane) for plane in (change.T, change, _to_luma(first))]
        )
    return Stripes(*np.median(result, axis=0).clip(min=0).tolist())


def _measure_axis_stripes(plane: Image) -> float:
    """The robust covariance between the column means of the upper and the lower half."""
    detail = plane - cv2.GaussianBlur(plane, (13, 1), 3)
    limit = 3 * np.abs(detail).mean()
    upper, lower = (half.mean(0) for half in np.array_split(detail.clip(-limit, limit), 2))
    sum_deviation, difference_deviation = median_abs_deviation(
        [upper + lower, upper - lower], axis=1, scale="normal"
    )
    return float(sum_deviation**2 - difference_deviation**2) / 4


def _align_frame(next_frame: Image, previous_frame: Image) -> Image:
    """Each tile by whole pixels, since interpolation would smooth the noise."""
    height, width = next_frame.shape[:2]
    scale = 110 / max(float(previous_frame.mean()), 1e-9)
    small = (
        cv2.resize(
            _to_luma(frame),
            (width // _FLOW_SCALE, height // _FLOW_SCALE),
            interpolation=cv2.INTER_AREA,
        )
        for frame in (previous_frame, next_frame)
    )
    before, after = (cv2.convertScaleAbs(plane, alpha=scale) for plane in small)
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = finder.calc(before, after, None)
    grid = -(-width // TILE), -(-height // TILE)
    shifts = np.rint(_FLOW_SCALE * cv2.resize(flow, grid, interpolation=cv2.INTER_AREA))
    shifts = shifts.repeat(TILE, 0).repeat(TILE, 1)[:height, :width]
    locations = shifts + np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    warped = cv2.remap(
        next_frame, locations.astype(np.float32), None, cv2.INTER_NEAREST, None, cv2.BORDER_REFLECT
    )
    return warped.reshape(next_frame.shape)


def _to_luma(image: Image) -> Image:
    return image[..., 0] if image.shape[2] == 1 else to_grey(image)
