"""The kinds of scene. The camera starts at x = z = 0, and looks along z."""

from collections.abc import Callable

import numpy as np

from wdci_training.rendering.props import SceneBuilder
from wdci_training.rendering.world import UP, create_box, create_cylinder, create_sphere
from wdci_training.synthesis.cameras import log_uniform


def _build_indoors(
    builder: SceneBuilder, size: tuple[float, float, float], wall: int, end: int | None
) -> None:
    rng, world, (width, height, length) = builder.rng, builder.world, size
    builder.add_hall(width, height, length, wall, end)
    world.camera_height = rng.uniform(0.3, 1.5)
    world.ambient = log_uniform(rng, 0.08, 1)
    for _ in range(rng.integers(1, 4)):
        position = builder.draw_position(0.4 * width, 0, 0.9 * length) + (height - 0.15) * UP
        builder.add_lamp(position, height**2 * rng.uniform(0.3, 1))
    if rng.random() < 0.25:
        builder.add_robot_lamp()
    if rng.random() < 0.25:
        builder.add_sign(
            builder.draw_position(0.3 * width, 0.6 * length, 0.95 * length) + 1.4 * UP, 0.8
        )


def build_room(builder: SceneBuilder) -> None:
    rng = builder.rng
    width, height, length = rng.uniform([3, 2.4, 3.5], [7, 3.2, 7])
    _build_indoors(
        builder, (width, height, length), builder.pick_material(), builder.pick_material()
    )
    builder.add_shelves(
        np.array([-0.4 * width, 0, length - 0.4]), rng.uniform(1.2, 3), 2, (1, 0, 0)
    )
    for _ in range(rng.integers(1, 4)):
        builder.add_table(builder.draw_position(0.4 * width, 2, length - 0.5))
    for _ in range(rng.integers(3, 10)):
        builder.add_clutter(builder.draw_position(0.45 * width, 1.8, length), rng.uniform(0.3, 1))
    if rng.random() < 0.5:
        builder.add_person(builder.draw_position(0.3 * width, 2, length - 0.5))
    ends = (
        builder.draw_position(width / 2, 1.8, length) + rng.uniform(0.5, height) * UP
        for _ in range(2)
    )
    builder.add_cable(next(ends), next(ends), 0.008)


def build_corridor(builder: SceneBuilder) -> None:
    rng = builder.rng
    width, height, length = rng.uniform([1.6, 2.3, 8], [3, 3, 25])
    wall = (
        builder.world.add_material(builder.palette.draw_plain())
        if rng.random() < 0.5
        else builder.pick_material()
    )
    _build_indoors(builder, (width, height, length), wall, builder.pick_material())
    for distance in np.arange(1.5, length, rng.uniform(1.5, 3)):
        base_point = np.array([rng.choice([-1, 1]) * width / 2, 0, distance])
        is_door = rng.random() < 0.6
        size = (0.08, 2.0, 0.9) if is_door else (0.05, 0.7, 0.6)
        builder.world.add(
            create_box(base_point + (not is_door) * UP, size), builder.pick_material()
        )
    for _ in range(rng.integers(1, 4)):
        builder.add_clutter(builder.draw_position(0.4 * width, 2, 8), 0.5)
    builder.add_person(builder.draw_position(0.3 * width, 2.2, 7))


def build_warehouse(builder: SceneBuilder) -> None:
    rng = builder.rng
    aisle, length = rng.uniform([1.2, 10], [2.2, 20])
    _build_indoors(
        builder,
        (12, 5, length),
        builder.pick_material(),
        builder.world.add_material(builder.palette.draw_slats()),
    )
    for side in (-1, 1):
        builder.add_shelves(np.array([side * aisle, 0, 1.0]), 8.4, rng.uniform(2, 4), (0, 0, 1))
    for _ in range(rng.integers(1, 5)):
        builder.add_clutter(builder.draw_position(aisle, 2.2, length), 0.8)
    if rng.random() < 0.6:
        builder.add_person(builder.draw_position(0.6 * aisle, 2.5, 8))


def build_tiles(builder: SceneBuilder) -> None:
    """Walls whose pattern repeats several times within the matcher's range."""
    rng, palette = builder.rng, builder.palette
    length = rng.uniform(1.6, 4)
    pattern = (palette.draw_tiles, palette.draw_tiles, palette.draw_bricks, palette.draw_slats)[
        rng.integers(4)
    ]
    wall = builder.world.add_material(pattern(length * log_uniform(rng, 0.018, 0.09)))
    _build_indoors(builder, (rng.uniform(3, 8), 3, length), wall, wall)
    for _ in range(rng.integers(3)):
        builder.add_clutter(builder.draw_position(1.5, 1.4, length), 0.4)


def build_plain(builder: SceneBuilder) -> None:
    """Obstacles with no texture, before a wall that has some or none."""
    rng, world = builder.rng, builder.world
    length = rng.uniform(4, 10)
    wall = world.add_material(
        builder.palette.draw_plain() if rng.random() < 0.3 else builder.palette.draw_rough()
    )
    _build_indoors(builder, (rng.uniform(4, 9), 3, length), wall, wall)
    for _ in range(rng.integers(1, 4)):
        base_point = builder.draw_position(1.1, 1.6, 3.2) + rng.choice([0, 0.4]) * UP
        size, rotation = rng.uniform([0.4, 0.6, 0.05], [1.3, 1.8, 0.5]), rng.normal(0, 0.3)
        world.add(
            create_box(base_point, size, rotation), world.add_material(builder.palette.draw_plain())
        )


def _build_outdoors(builder: SceneBuilder) -> None:
    rng, world = builder.rng, builder.world
    world.add(
        create_box((0, 0.1, 40), (120, 0.1, rng.uniform(130, 200))),
        world.add_material(builder.palette.draw_rough()),
    )
    world.camera_height, world.ambient = rng.uniform(0.6, 1.7), log_uniform(rng, 0.05, 0.6)
    world.sky = 0.0 if rng.random() < 0.7 else world.ambient * log_uniform(rng, 0.02, 2)
    for distance in np.arange(rng.uniform(3, 10), 40, 14):
        base_point = np.array([rng.choice([-1, 1]) * rng.uniform(3, 5), 0, distance])
        world.add(create_cylinder(base_point, base_point + 5 * UP, 0.07), builder.pick_material())
        builder.add_lamp(base_point * [0.8, 1, 1] + 5 * UP, rng.uniform(15, 40), 0.15)
    if rng.random() < 0.5:
        builder.add_robot_lamp()


def build_street(builder: SceneBuilder) -> None:
    rng, world = builder.rng, builder.world
    _build_outdoors(builder)
    world.is_road = True
    facades = [
        world.add_material(builder.palette.draw_bricks()),
        builder.pick_material(),
        builder.pick_material(),
    ]
    for side in (-1, 1):
        for distance in range(0, 70, 10):
            if rng.random() < 0.7:
                base_point, size = (
                    (side * rng.uniform(10, 13), 0, distance),
                    (8, rng.uniform(3, 12), 9),
                )
                world.add(create_box(base_point, size), int(rng.choice(facades)))
            else:
                trunk = np.array([side * rng.uniform(5, 8), 0, distance])
                tree = (
                    create_cylinder(trunk, trunk + 3 * UP, 0.15),
                    create_sphere(trunk + 4 * UP, rng.uniform(1, 2, 3)),
                )
                world.add(np.concatenate(tree), builder.pick_material())
    for distance in np.arange(rng.uniform(6, 12), 50, 12):
        builder.world.add(
            create_box((1.6, -0.002, distance), (0.12, 0.002, 3)), builder.pick_material()
        )
    builder.add_car(np.array([3.2, 0, rng.uniform(6, 18)]), 0)
    builder.add_car(np.array([-2.6, 0, rng.uniform(14, 35)]), -rng.uniform(4, 12))
    builder.add_person(builder.draw_position(4, 7, 16))
    builder.add_sign(np.array([rng.choice([-4, 4]), -2.2, rng.uniform(8, 20)]), 1.6)
    start, end = (np.array([x, -5.5, rng.uniform(8, 20)]) for x in (-8, 8))
    builder.add_cable(start, end, 0.025)


def build_sky(builder: SceneBuilder) -> None:
    """Open ground, with little but a low wall and poles against an empty black sky."""
    rng = builder.rng
    _build_outdoors(builder)
    builder.world.sky = 0.0
    height = builder.world.camera_height * rng.uniform(0.6, 1.2)
    wall = create_box(
        (0, 0, rng.uniform(2, 8)), (rng.uniform(2, 20), height, 0.3), rng.normal(0, 0.15)
    )
    builder.world.add(wall, builder.world.add_material(builder.palette.draw_photograph()))
    for _ in range(rng.integers(2, 6)):
        builder.add_clutter(builder.draw_position(5, 3, 15), 1)


def build_fence(builder: SceneBuilder) -> None:
    rng = builder.rng
    _build_outdoors(builder)
    near, slant = rng.uniform(2.2, 4.5), rng.uniform(-1.2, 1.2)
    builder.add_fence(
        np.array([-4, 0, near - slant]), np.array([4, 0, near + slant]), rng.uniform(1, 2.2)
    )
    builder.world.add(
        create_box((0, 0, rng.uniform(7, 14)), (30, rng.uniform(2, 6), 1)), builder.pick_material()
    )
    for _ in range(rng.integers(2, 7)):
        builder.add_clutter(builder.draw_position(4, near + 1, 7), 1)


def build_tunnel(builder: SceneBuilder) -> None:
    """A tunnel whose exit is far brighter than its interior."""
    rng, world = builder.rng, builder.world
    width, height, length = rng.uniform([4, 3, 6], [8, 5, 16])
    _build_indoors(builder, (width, height, length), builder.pick_material(), None)
    world.is_road, world.sky = True, log_uniform(rng, 20, 150)
    for base_point, size in (
        ((0, 0.1, length + 20), (60, 0.1, 40)),
        ((0, 0, length + 20), (40, 5, 1)),
    ):
        sunlit = builder.palette.draw_photograph()._replace(glow=1.5 * world.sky, metres=8)
        world.add(create_box(base_point, size), world.add_material(sunlit))
    builder.add_person(builder.draw_position(0.3 * width, 5, length))


SCENE_GENERATORS: dict[str, Callable[[SceneBuilder], None]] = {
    generator.__name__.removeprefix("build_"): generator
    for generator in (
        build_room,
        build_corridor,
        build_warehouse,
        build_street,
        build_tiles,
        build_plain,
        build_sky,
        build_fence,
        build_tunnel,
    )
}
