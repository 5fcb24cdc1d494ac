"""Objects that several kinds of scene share."""

import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.rendering.materials import Palette, Photographs
from wdci_training.rendering.world import (
    UP,
    Lamp,
    Vector,
    World,
    create_box,
    create_cylinder,
    create_sphere,
)
from wdci_training.synthesis.cameras import log_uniform

_LIGHT_COLOURS = np.array(  # white, warm, cold and sodium
    [[1, 1, 1], [1, 0.85, 0.65], [0.88, 0.95, 1], [1, 0.6, 0.25]], np.float32
)


class SceneBuilder:
    """Adds random objects to a `World`."""

    def __init__(self, rng: Generator, photographs: Photographs, seconds: float) -> None:
        self.rng, self.palette, self.world = rng, Palette(rng, photographs), World()
        self.seconds = seconds  # how long the clip lasts
        self.light = _LIGHT_COLOURS[rng.choice(4, p=[0.55, 0.2, 0.2, 0.05])]
        self._materials = [self.world.add_material(self.palette.draw_any()) for _ in range(6)]
        self._bulb = self.world.add_material(
            self.palette.draw_emissive(self.light, log_uniform(rng, 5, 300))
        )

    def pick_material(self) -> int:
        """Reuses one of a few materials, since generating a texture is slow."""
        return int(self.rng.choice(self._materials))

    def draw_position(self, half_width: float, near: float, far: float) -> Image:
        """On the floor."""
        return np.array([self.rng.uniform(-half_width, half_width), 0, self.rng.uniform(near, far)])

    def add_hall(
        self, width: float, height: float, length: float, wall: int, end: int | None
    ) -> None:
        """Around the camera. With no `end`, the far side is open."""
        world, middle, disparity_count = self.world, (length - 4) / 2, length + 4
        world.add(
            create_box((0, 0.1, middle), (width, 0.1, disparity_count)),
            world.add_material(self.palette.draw_any()),
        )
        world.add(
            create_box((0, -height, middle), (width, 0.1, disparity_count)), self.pick_material()
        )
        for side in (-1, 1):
            world.add(
                create_box((side * (width + 0.1) / 2, 0, middle), (0.1, height, disparity_count)),
                wall,
            )
        world.add(create_box((0, 0, -4), (width, height, 0.1)), wall)
        if end is not None:
            world.add(create_box((0, 0, length + 0.05), (width, height, 0.1)), end)

    def add_lamp(self, location: Vector, strength: float, radius: float = 0.07) -> None:
        self.world.add(create_sphere(location, radius), self._bulb)
        self.world.lamps.append(Lamp(location - 2 * radius * UP, strength * self.light))

    def add_robot_lamp(self) -> None:
        location, strength = (0.05, self.rng.uniform(-0.15, 0.15), 0), log_uniform(self.rng, 3, 15)
        lamp = Lamp(location, (strength,) * 3, (0, 0, 1), is_mounted=True, has_mains_flicker=False)
        self.world.lamps.insert(0, lamp)

    def add_sign(self, base_point: Vector, size: float) -> None:
        face = self.palette.draw_lettering()._replace(
            metres=2 * size, glow=log_uniform(self.rng, 3, 40)
        )
        self.world.add(
            create_box(base_point, (size, size / 2, 0.05)), self.world.add_material(face)
        )

    def add_clutter(self, base_point: Image, size: float) -> None:
        rng, material = self.rng, self.pick_material()
        sides, kind = size * rng.uniform(0.4, 1.3, 3), rng.random()
        if kind < 0.55:
            self.world.add(create_box(base_point, sides, rng.uniform(0, np.pi)), material)
        elif kind < 0.8:
            self.world.add(
                create_cylinder(base_point, base_point + sides[1] * UP, sides[0] / 2), material
            )
        else:
            self.world.add(create_sphere(base_point + sides[1] / 2 * UP, sides / 2), material)

    def add_table(self, base_point: Image) -> None:
        width, height, depth = self.rng.uniform([0.5, 0.4, 0.4], [1.6, 0.9, 0.9])
        material = self.pick_material()
        self.world.add(create_box(base_point + height * UP, (width, 0.04, depth)), material)
        for lateral, direction in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            leg = base_point + 0.45 * np.array([lateral * width, 0, direction * depth])
            self.world.add(create_cylinder(leg, leg + height * UP, 0.02), material)
        for _ in range(self.rng.integers(4)):
            offset = self.rng.uniform(-0.4, 0.4, 3) * [width, 0, depth]
            self.add_clutter(base_point + offset + (height + 0.04) * UP, 0.25)

    def add_shelves(
        self, base_point: Image, length: float, height: float, direction: Vector
    ) -> None:
        """Adds a rack of goods from `base_point` along `direction`."""
        frame, step = self.pick_material(), np.array(direction, float)
        pitch, depth = self.rng.uniform(0.4, 0.9), 0.6 * np.abs(step[::-1])
        for metres in np.arange(0, length + 0.1, 1.2):
            self.world.add(
                create_box(base_point + metres * step, depth + np.array([0.05, height, 0.05])),
                frame,
            )
        for level in np.arange(0.1, height, pitch):
            board = depth + length * np.abs(step) + [0, 0.04, 0]
            self.world.add(create_box(base_point + length / 2 * step + level * UP, board), frame)
            for metres in np.arange(0.3, length, 0.55):
                if self.rng.random() < 0.75:
                    size = pitch * self.rng.uniform(0.45, 0.85, 3)
                    self.world.add(
                        create_box(base_point + metres * step + level * UP, size),
                        self.pick_material(),
                    )

    def add_fence(self, start: Image, end: Image, height: float) -> None:
        material, pitch = self.pick_material(), log_uniform(self.rng, 0.08, 0.3)
        radius = pitch * self.rng.uniform(0.08, 0.25)
        for base_point in np.linspace(start, end, int(np.linalg.norm(end - start) / pitch)):
            self.world.add(create_box(base_point, (2 * radius, height, 2 * radius)), material)
        for share in (0.15, 0.9):
            self.world.add(
                create_cylinder(start + share * height * UP, end + share * height * UP, 0.02),
                material,
            )

    def add_cable(self, start: Image, end: Image, radius: float) -> None:
        shares = np.linspace(0, 1, 7)[:, None]
        points = (
            start + shares * (end - start) - self.rng.uniform(0, 2) * shares * (1 - shares) * UP
        )
        segments = [create_cylinder(points[index], points[index + 1], radius) for index in range(6)]
        self.world.add(np.concatenate(segments), self.pick_material())

    def add_person(self, base_point: Image) -> None:
        """Adds a person, usually in dark clothes, who may walk or appear suddenly."""
        rng = self.rng
        clothes = (
            self.world.add_material(self.palette.draw_dark_cloth())
            if rng.random() < 0.6
            else self.pick_material()
        )
        velocity = rng.normal(0, [1, 0, 0.5]) * (rng.random() < 0.7)
        start_time = rng.uniform(0, self.seconds) if rng.random() < 0.25 else -np.inf
        parts = [
            create_sphere(base_point + 1.15 * UP, (0.24, 0.42, 0.15)),
            create_sphere(base_point + 1.65 * UP, 0.11),
        ]
        for side in (-1, 1):
            parts.append(
                create_cylinder(
                    base_point + np.array([0.14 * side, 0, 0]), base_point + 0.9 * UP, 0.075
                )
            )
            hand_position = base_point + np.array([0.33 * side, -0.8, 0])
            parts.append(
                create_cylinder(hand_position, base_point + np.array([0.2 * side, -1.42, 0]), 0.045)
            )
        self.world.add(np.concatenate(parts), clothes, velocity, start_time)

    def add_car(self, base_point: Image, speed: float) -> None:
        """It faces the camera, with its headlights on, if its speed is negative."""
        world, velocity = self.world, (0, 0, speed)
        paint = world.add_material(self.palette.draw_plain()._replace(gloss=0.3))
        shell = (
            create_box(base_point + 0.25 * UP, (1.75, 0.6, 4.2)),
            create_box(base_point + 0.85 * UP, (1.5, 0.55, 2.2)),
        )
        world.add(np.concatenate(shell), paint, velocity)
        colour, glow = (_LIGHT_COLOURS[0], 400) if speed < 0 else (np.array([1, 0.03, 0.02]), 8)
        bulb = world.add_material(self.palette.draw_emissive(colour, glow))
        for side in (-1, 1):
            world.add(
                create_sphere(base_point + np.array([0.62 * side, -0.65, -2.1]), 0.09),
                bulb,
                velocity,
            )
            wheel = base_point + np.array([0.8 * side, -0.3, -1.3])
            world.add(create_sphere(wheel, (0.12, 0.3, 0.3)), self.pick_material(), velocity)
        if speed < 0:
            location = base_point + np.array([0, -0.65, -2.4])
            world.lamps.append(
                Lamp(location, (40, 40, 40), (0, 0.1, -1), velocity, has_mains_flicker=False)
            )
