"""What a scene is made of. x points right, y down and z ahead, and the floor is at y = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wdci_ros.camera.images import Image

Vector = Sequence[float] | Image
UP = np.array([0.0, -1.0, 0.0])


class Material(NamedTuple):
    texture: Image  # square, in linear light
    metres: float  # that the texture spans before it repeats
    stain_contrast: float = 0.0  # the contrast of a faint pattern that does not repeat with it
    gloss: float = 0.0
    glow: float = 0.0  # its own light, as a factor on the texture


class Body(NamedTuple):
    triangles: Image  # (count, corner, axis)
    material: int
    velocity: Vector = (0.0, 0.0, 0.0)
    start_time: float = -np.inf  # seconds; the body is invisible before that


class Lamp(NamedTuple):
    position: Vector
    colour: Vector  # times its strength at one metre
    axis: Vector = (0.0, 0.0, 0.0)  # of its cone; zero for light on all sides
    velocity: Vector = (0.0, 0.0, 0.0)
    is_mounted: bool = False  # if so, `position` and `axis` are in the left camera's frame
    has_mains_flicker: bool = True


@dataclass
class World:
    materials: list[Material] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)
    lamps: list[Lamp] = field(default_factory=list)  # the first ones cast shadows
    ambient: float = 0.1
    sky: float = 0.0
    ripple: float = 0.0  # the modulation depth of mains lamps, in 0..1
    mains_hz: float = 50.0
    camera_height: float = 0.8
    is_road: bool = False

    def add_material(self, material: Material) -> int:
        self.materials.append(material)
        return len(self.materials) - 1

    def add(
        self,
        triangles: Image,
        material: int,
        velocity: Vector = (0, 0, 0),
        start_time: float = -np.inf,
    ) -> None:
        self.bodies.append(Body(triangles, material, velocity, start_time))


def create_box(base_point: Vector, size: Vector, rotation: float = 0.0) -> Image:
    """`base_point` is the centre of the bottom face, and `rotation` is about the vertical."""
    corners = (
        np.array(np.meshgrid([-0.5, 0.5], [-1, 0], [-0.5, 0.5], indexing="ij")).reshape(3, 8).T
    )
    faces = [(0, 1, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (2, 3, 7, 6), (0, 2, 6, 4), (1, 3, 7, 5)]
    cos, sin = np.cos(rotation), np.sin(rotation)
    transformed = (corners * size) @ np.array(
        [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]
    ) + base_point
    return _to_triangles(transformed[np.array(faces)])


def create_cylinder(start: Vector, end: Vector, radius: float) -> Image:
    axis = np.subtract(end, start)
    normals = np.linalg.svd(axis[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 11)
    ring = radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ normals
    return _triangulate_grid(np.stack([0 * ring + start, ring + start, ring + end, 0 * ring + end]))


def create_sphere(centre: Vector, radii: Vector | float) -> Image:
    latitude, longitude = np.meshgrid(np.linspace(0, np.pi, 11), np.linspace(0, 2 * np.pi, 19))
    unit = np.dstack(
        [
            np.sin(latitude) * np.cos(longitude),
            np.cos(latitude),
            np.sin(latitude) * np.sin(longitude),
        ]
    )
    return _triangulate_grid(unit * radii + centre)


def _triangulate_grid(grid: Image) -> Image:
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2)
    return _to_triangles(quads.reshape(-1, 4, 3))


def _to_triangles(quads: Image) -> Image:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
