"""Casting rays into a world at one instant, with Embree."""

from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from wdci_ros.camera.images import Image
from wdci_training.rendering.world import World

FAR = 1e4  # metres; the distance of a ray that hits nothing
_CLEARANCE = 2e-3  # of a ray's length, so that a surface does not hide itself


class Hits(NamedTuple):
    """Per ray. A ray that hits nothing has the triangle index -1."""

    triangle: Image
    distance: Image  # in lengths of the ray's direction
    point: Image


class Tracer:
    """Its tables have a row for each triangle, and a last one for the sky."""

    def __init__(self, world: World, time: float) -> None:
        self.time = time
        bodies = [body for body in world.bodies if body.start_time <= time]
        counts = [*(len(body.triangles) for body in bodies), 1]
        self.body = np.repeat(np.arange(len(counts)), counts)
        self.material = np.array([*(body.material for body in bodies), 0])[self.body]
        velocities = [*(body.velocity for body in bodies), (0, 0, 0)]
        self.velocity = np.array(velocities, np.float32)[self.body]
        triangles = np.concatenate([body.triangles for body in bodies])
        triangles = (triangles + time * self.velocity[:-1, None]).astype(np.float32)
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
        self.normal = np.vstack([normals, np.array([0, 0, -1], np.float32)])
        self._scene = EmbreeScene(robust=True)
        TriangleMesh(self._scene, triangles)

    def cast_rays(self, origin: Image, directions: Image) -> Hits:
        origins = np.tile(origin.astype(np.float32), (len(directions), 1))
        result = self._scene.run(origins, directions, output=True)
        distance = np.where(result["primID"] < 0, np.float32(FAR), result["tfar"])
        return Hits(result["primID"], distance, origins + distance[:, None] * directions)

    def is_occluded(self, origin: Image, points: Image) -> Image:
        """Whether anything lies between `origin` and each point."""
        origins = np.tile(origin.astype(np.float32), (len(points), 1))
        max_distance = np.full(len(points), 1 - _CLEARANCE, np.float32)
        return np.asarray(
            self._scene.run(origins, points - origins, max_distance, query="OCCLUDED") >= 0
        )
