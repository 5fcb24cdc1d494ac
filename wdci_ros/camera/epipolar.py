"""A remapping of two raw views that puts their epipolar lines on the same rows.

Rectification does that too, but crops the corners of a wide lens and a fisheye's whole rim. This
remapping keeps the image size, and interpolates between a pinhole projection and an equirectangular
one, to cover the shared field of view with the fewest unused pixels.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import cv2
import numpy as np

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.images import Image, apply_gain, compute_mean_level

_FLATNESSES = np.linspace(0.05, 1, 20)  # 1 is a pinhole
_MAX_TILT = np.radians(110)
_STEP = 8  # pixels between the rays that determine the projection


@lru_cache(maxsize=2)
def create_epipolar_remap(rig: Rig, width: int, height: int) -> "EpipolarRemap":
    lenses.check_image_size(rig, width, height)
    return EpipolarRemap(rig)


class EpipolarRemap:
    def __init__(self, rig: Rig) -> None:
        self._cameras = [camera.as_delivered().with_view() for camera in rig]
        self._size = np.array([self._cameras[0].width, self._cameras[0].height])
        left, right = (lenses.to_rectified(camera) for camera in self._cameras)
        self.rectified: Rig = left, right

        pixels = lenses.build_pixel_grid(*self._size)
        angles = [
            lenses.compute_ray_angles(lenses.unproject_pixels(camera, pixels))
            for camera in self._cameras
        ]
        sample = np.concatenate(
            [
                part.reshape(-1, 2)
                for view_angles in angles
                for part in (
                    view_angles[::_STEP, ::_STEP],
                    view_angles[[0, -1]],
                    view_angles[:, [0, -1]],
                )
            ]
        )
        sample = sample[np.abs(sample[:, 1]) < _MAX_TILT]  # which a pixel with no ray is not
        usable_flatnesses = _FLATNESSES[_FLATNESSES * np.abs(sample).max() < 1.4]
        self._flatness = float(
            min(usable_flatnesses, key=lambda item: np.ptp(_flatten_points(sample, item), 0).prod())
        )
        locations = _flatten_points(sample, self._flatness)
        self._corner, self._scale = locations.min(0), (self._size - 1) / np.ptp(locations, 0)

        rays = _compute_rays(self._compute_angles(pixels))
        self._forward_maps = [
            _to_remap_tables(lenses.project_rays(camera, rays)) for camera in self._cameras
        ]
        inverse_maps = [self._project_angles(view_angles) for view_angles in angles]
        self._uncovered = [
            np.nonzero(~self._contains(view_map, margin=2)) for view_map in inverse_maps
        ]
        self._inverse_maps = [_to_remap_tables(view_map) for view_map in inverse_maps]

    def warp(self, views: Sequence[Image]) -> list[Image]:
        """Pads by reflection, so that the exposure estimator sees only real noise."""
        return [
            cv2.remap(view, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            for view, maps in zip(views, self._forward_maps, strict=True)
        ]

    def unwarp(self, canvases: Sequence[Image], originals: Sequence[Image]) -> list[Image]:
        """The inverse of `warp`. Pixels outside the lens's image circle get a plain gain."""
        views = []
        for remap, maps, uncovered, original in zip(
            canvases, self._inverse_maps, self._uncovered, originals, strict=True
        ):
            views.append(cv2.remap(remap, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
            if len(uncovered[0]):
                gain = compute_mean_level(remap) / max(compute_mean_level(original), 1e-3)
                views[-1][uncovered] = apply_gain(original[uncovered][None], gain)[0]
        return views

    def rectify_maps(self, disparity: Image, confidence: Image) -> dict[str, Image]:
        """Resamples the left view's maps from this projection to the rectified one."""
        maps, is_visible, x_offset, curvature, depth_share = self._to_rectified
        shift, confidence = (
            cv2.remap(plane, *maps, cv2.INTER_NEAREST) for plane in (disparity, confidence)
        )
        left, right = self.rectified
        rotation = (
            np.arctan((x_offset - shift / np.float32(self._scale[0])) * curvature) / self._flatness
        )
        column = right.p[0] * np.tan(rotation) / depth_share + right.p[2]
        result = np.arange(left.width, dtype=np.float32) - column
        # A match in the right view's reflected padding is invalid.
        is_real = is_visible & (column >= 0) & (np.abs(rotation) < 1.5)
        return {"disparity": np.where(is_real, result, 0), "confidence": confidence * is_real}

    @cached_property
    def _to_rectified(self) -> tuple[tuple[Image, Image], Image, Image, Image, Image]:
        rays = lenses.unproject_pixels(self.rectified[0], lenses.build_pixel_grid(*self._size))
        angles, flatness = lenses.compute_ray_angles(rays), self._flatness
        is_visible = self._contains(lenses.project_rays(self._cameras[0], rays), margin=0.5)
        tilt, x_offset = angles[..., 1], _flatten_points(angles, flatness)[..., 0]
        planes = x_offset, flatness * np.cos(flatness * tilt), np.cos(tilt)
        first, second, third = (plane.astype(np.float32) for plane in planes)
        return _to_remap_tables(self._project_angles(angles)), is_visible, first, second, third

    def _project_angles(self, angles: Image) -> Image:
        return (_flatten_points(angles, self._flatness) - self._corner) * self._scale

    def _compute_angles(self, locations: Image) -> Image:
        x_offset, down = np.moveaxis(
            self._flatness * (locations / self._scale + self._corner), -1, 0
        )
        tilt = np.arctan(down)
        return np.stack([np.arctan(x_offset * np.cos(tilt)), tilt], -1) / self._flatness

    def _contains(self, locations: Image, margin: float) -> Image:
        return np.asarray(((locations >= -margin) & (locations <= self._size - 1 + margin)).all(-1))


def _compute_rays(angles: Image) -> Image:
    rotation, tilt = np.moveaxis(angles, -1, 0)
    return np.stack(
        [np.sin(rotation), np.cos(rotation) * np.sin(tilt), np.cos(rotation) * np.cos(tilt)], -1
    )


def _flatten_points(angles: Image, flatness: float) -> Image:
    rotation, tilt = np.moveaxis(flatness * angles, -1, 0)
    return np.stack([np.tan(rotation) / np.cos(tilt), np.tan(tilt)], -1) / flatness


def _to_remap_tables(locations: Image) -> tuple[Image, Image]:
    columns, rows = np.moveaxis(np.nan_to_num(locations).clip(-1e4, 1e4).astype(np.float32), -1, 0)
    return np.ascontiguousarray(columns), np.ascontiguousarray(rows)
