"""The radiance from each surface point towards the camera."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.rendering.materials import SIDE, generate_clouds
from wdci_training.rendering.tracer import Hits, Tracer
from wdci_training.rendering.world import Lamp, World

_LEVELS = 8
_SHADOW_CASTERS = 2
_SHININESS = 40
_STAIN_METRES = 2.9
# So that the stain texture does not repeat along a row.
_SLANT = np.array([[0.87, 0.49], [-0.49, 0.87]], np.float32)
_ROW = 1024  # `cv2.remap` takes at most 32,767 positions per row


class Atlas:
    """Repeating textures with mipmaps, which prevent aliasing."""

    def __init__(self, textures: Sequence[Image]) -> None:
        self._sides = (SIDE >> np.arange(_LEVELS)).astype(np.float32)
        self._starts = np.cumsum(self._sides + 2) - self._sides - 2
        shape = (
            len(textures),
            SIDE + 2,
            int(self._sides.sum()) + 2 * _LEVELS,
            *textures[0].shape[2:],
        )
        sheets = np.zeros(shape, np.float32)
        for sheet, texture in zip(sheets, textures, strict=True):
            level: Image = np.ascontiguousarray(texture, np.float32)
            for side, start in zip(map(int, self._sides), map(int, self._starts), strict=True):
                level = cv2.resize(level, (side, side), interpolation=cv2.INTER_AREA)
                wrapped = cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_WRAP)
                sheet[: side + 2, start : start + side + 2] = wrapped
        self._image = sheets.reshape(-1, *shape[2:])

    def read(self, texture: Image | int, locations: Image, footprint: Image) -> Image:
        """`locations` and the pixels' `footprint` are in texture widths."""
        level = np.log2(footprint * SIDE).clip(0, _LEVELS - 1.001)
        mip_fraction, texel_fraction = (level % 1)[:, None], locations - np.floor(locations)
        result, count = [], len(locations)
        for index in (level.astype(int), level.astype(int) + 1):
            atlas_x = texel_fraction[:, 0] * self._sides[index] + self._starts[index] + 0.5
            down = texel_fraction[:, 1] * self._sides[index] + texture * (SIDE + 2) + 0.5
            x, y = (
                np.pad(axis.astype(np.float32), (0, -count % _ROW)).reshape(-1, _ROW)
                for axis in (atlas_x, down)
            )
            result.append(
                cv2.remap(self._image, x, y, cv2.INTER_LINEAR).reshape(x.size, -1)[:count]
            )
        return np.asarray(result[0] + mip_fraction * (result[1] - result[0]))


class Shader:
    def __init__(self, world: World, rng: Generator) -> None:
        self._world = world
        self._atlas = Atlas([material.texture for material in world.materials])
        self._stain_atlas = Atlas([generate_clouds(rng, 0.9)])
        self._properties = np.array([material[1:] for material in world.materials], np.float32).T

    def compute_radiance(
        self, tracer: Tracer, hits: Hits, directions: Image, focal: float, left_pose: Image
    ) -> Image:
        material, normal = tracer.material[hits.triangle], tracer.normal[hits.triangle]
        metres, stain_contrast, gloss, glow = self._properties[:, material]
        length = np.sqrt(_dot(directions, directions))
        facing = _dot(normal, directions) / length
        normal = normal * -np.sign(facing)[:, None]

        # A texture is projected along the axis that its surface faces most, and moves with it.
        object_points = hits.point - np.float32(tracer.time) * tracer.velocity[hits.triangle]
        axis = np.abs(tracer.normal).argmax(1)[hits.triangle]
        locations = np.column_stack(
            [
                np.where(axis == 0, object_points[:, 2], object_points[:, 0]),
                np.where(axis == 1, object_points[:, 2], object_points[:, 1]),
            ]
        )
        footprint = hits.distance / np.float32(focal) / (np.abs(facing) * length + 0.02) ** 0.6
        albedo = self._atlas.read(material, locations / metres[:, None], footprint / metres)
        stains = self._stain_atlas.read(
            0, locations @ _SLANT / _STAIN_METRES, footprint / _STAIN_METRES
        )
        albedo *= np.exp(stain_contrast[:, None] * stains)

        from_above = self._world.ambient * (0.75 - 0.25 * normal[:, 1] + 0.1 * normal[:, 0])
        mirrored = directions / length[:, None] + 2 * np.abs(facing)[:, None] * normal
        lamps = [self._get_lamp_pose(lamp, tracer.time, left_pose) for lamp in self._world.lamps]
        diffuse, specular = np.zeros((2, len(normal), len(lamps)), np.float32)
        for index, (location, cone, _) in enumerate(lamps):
            to_lamp: Image = location - hits.point
            squared = _dot(to_lamp, to_lamp) + 1e-6
            to_lamp /= np.sqrt(squared)[:, None]
            irradiance = np.maximum(_dot(normal, to_lamp), 0) / (squared + 0.5)
            if cone.any():
                irradiance *= (-(to_lamp @ cone) * 3 - 1.8).clip(0, 1) ** 2
            if index < _SHADOW_CASTERS:
                irradiance *= ~tracer.is_occluded(location, hits.point)
            diffuse[:, index] = irradiance
            specular[:, index] = (
                irradiance * gloss * np.exp(_SHININESS * (_dot(mirrored, to_lamp) - 1))
            )
        colours = np.array([colour for *_, colour in lamps], np.float32).reshape(-1, 3)
        light = albedo * (diffuse @ colours + (from_above + glow)[:, None]) + specular @ colours
        light[hits.triangle < 0] = self._world.sky
        return np.asarray(light, np.float32)

    def _get_lamp_pose(
        self, lamp: Lamp, time: float, left_pose: Image
    ) -> tuple[Image, Image, Image]:
        location, cone = (
            np.add(lamp.position, np.multiply(lamp.velocity, time)),
            np.array(lamp.axis, float),
        )
        if lamp.is_mounted:
            location, cone = (
                left_pose[:3, :3] @ location + left_pose[:3, 3],
                left_pose[:3, :3] @ cone,
            )
        ripple = lamp.has_mains_flicker * self._world.ripple
        flicker = 1 + ripple * np.sin(4 * np.pi * self._world.mains_hz * time + 0.5)
        return location.astype(np.float32), cone.astype(np.float32), flicker * np.array(lamp.colour)


def _dot(first: Image, second: Image) -> Image:
    return np.asarray(np.einsum("ij,ij->i", first, second))
