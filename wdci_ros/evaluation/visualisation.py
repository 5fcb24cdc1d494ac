"""Visualisations: disparity maps, error maps, and example frames for the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.images import Image, to_8_bits, to_rgb
from wdci_ros.evaluation import depth, obstacles
from wdci_ros.files.outputs import atomic_write

_MAX_EXAMPLE_COUNT = 6
_RIGHT, _WRONG, _MISSING, _UNKNOWN = (60, 130, 200), (235, 100, 30), (235, 235, 235), (30, 30, 30)


def draw_disparity(disparity: Image, disparity_count: int) -> Image:
    """Near is red, far is blue, and invalid is black."""
    levels = cv2.convertScaleAbs(np.nan_to_num(disparity), alpha=255 / disparity_count)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1]
    return np.where(np.isnan(disparity)[..., None], np.uint8(0), colours)


def draw_errors(disparity: Image, truth: Image, disparity_count: int) -> Image:
    unknown = np.isnan(truth) | (np.arange(truth.shape[1]) < disparity_count)
    kinds = np.select(
        [unknown, np.isnan(disparity), np.abs(disparity - truth) > depth.TOLERANCE], [0, 1, 2], 3
    )
    return np.asarray(np.array([_UNKNOWN, _MISSING, _WRONG, _RIGHT], np.uint8)[kinds])


def draw_comparison(
    dark: tuple[Image, ...],
    enhanced: tuple[Image, ...],
    disparity: Image | None = None,
    rig: Rig | None = None,
    scale: float = 1,
) -> Image:
    """One row for each pair: its left view, its disparity and, with a `rig`, its obstacle grid.

    The enhanced pair shows our own `disparity`, or without it SGBM's, as the dark pair does.
    """
    height, width = dark[0].shape[:2]
    disparity_count = depth.round_disparity_count(width / 10)
    dark, enhanced = (tuple(map(to_8_bits, views)) for views in (dark, enhanced))
    source = "SGBM on enhanced" if disparity is None else "own depth"
    if disparity is None:
        disparity = depth.run_sgbm(enhanced[0], enhanced[1], disparity_count)
    on_dark = depth.run_sgbm(dark[0], dark[1], disparity_count)
    rows = [
        {title: to_rgb(views[0]), depth_title: draw_disparity(values, disparity_count)}
        for title, views, depth_title, values in (
            ("dark", dark, "SGBM on dark", on_dark),
            ("enhanced", enhanced, source, disparity),
        )
    ]
    if rig:
        offset = rig[0].p[2] - rig[1].p[2]
        to_ground = obstacles.fit_ground(obstacles.compute_points(disparity - offset, rig[1]))
        for row, values in zip(rows, (on_dark, disparity), strict=True):
            cells = obstacles.mark_cells(values - offset, rig[1], to_ground)
            row["obstacles from above"] = obstacles.draw_grid(cells, (width, height))

    def draw_panel(title: str, image: Image) -> Image:
        panel = cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)
        _draw_label(panel, title)
        return panel

    return np.vstack([np.hstack([draw_panel(*panel) for panel in row.items()]) for row in rows])


def write_animation(path: Path, frames: Sequence[Image], rate: float) -> None:
    first, *others = map(PIL.Image.fromarray, frames)
    with atomic_write(path) as partial:
        first.save(
            partial, save_all=True, append_images=others, duration=round(1000 / rate), quality=60
        )


def is_comparison_image(path: Path) -> bool:
    """By the label in its corner, which survives any format."""
    with PIL.Image.open(path) as image_array:  # OpenCV 4 does not read animations
        corner = np.array(image_array.convert("RGB"))[:30, :60]
    expected = np.zeros_like(corner)
    _draw_label(expected, "dark")
    is_text = expected > 128
    return bool(
        is_text.any() and corner[is_text].mean() > 128 and corner[expected == 0].mean() < 12
    )


def _draw_label(image_array: Image, text: str) -> None:
    cv2.rectangle(image_array, (0, 0), (16 + 11 * len(text), 30), (0, 0, 0), cv2.FILLED)
    font, white = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)
    cv2.putText(image_array, text, (8, 21), font, 0.6, white, 1, cv2.LINE_AA)


class Example(NamedTuple):
    name: str
    images: dict[str, dict[str, Image]]  # by method, then by kind

    @classmethod
    def create(
        cls,
        name: str,
        results: Mapping[str, tuple[Image, Image | None]],
        truth: Image | None,
        disparity_count: int,
    ) -> "Example":
        images = {}
        for method, (view, disparity) in results.items():
            images[method] = kinds = {"left view": view}
            if disparity is not None:
                kinds["disparity"] = draw_disparity(disparity, disparity_count)
                if truth is not None:
                    kinds["depth error"] = draw_errors(disparity, truth, disparity_count)
        return cls(name, images)

    def add_own_depth(
        self,
        disparities: Mapping[str, Image],
        disparity_count: int,
        grid: obstacles.ObstacleGrid | None,
    ) -> None:
        for method, disparity in disparities.items():
            self.images[method]["own depth"] = draw_disparity(disparity, disparity_count)
            if grid:
                self.images[method]["obstacles"] = grid.draw(disparity)


class Gallery:
    """Keeps a few frames, evenly spread over a run of unknown length."""

    def __init__(self) -> None:
        self.examples: list[Example] = []
        self._stride = 1

    def should_keep(self, index: int) -> bool:
        return index % self._stride == 0

    def add(self, example: Example) -> None:
        self.examples.append(example)
        if len(self.examples) > _MAX_EXAMPLE_COUNT:
            self.examples, self._stride = self.examples[::2], 2 * self._stride
