"""A straight street, made one block at a time: a crossroads, then buildings with all that stands before them."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ncars_tools.simulation.camera import Mesh, Thing
from ncars_tools.simulation.cars import car, shadow
from ncars_tools.simulation.shapes import alongside, disc, facing, flat

BLOCK_M = 56.0
SPEED_M_S = 8.0
ROAD_SHADE = 105

_CROSSROADS_M = 10.0  # at the far end of each block
_BUILT_M = BLOCK_M - _CROSSROADS_M
_CENTRE_X = -1.5  # the camera drives at x = 0
_PARKED_X, _KERB_X, _WALL_X = 4.4, 5.6, 9.0  # from the centre line


def block(seed: int, index: int) -> list[Thing]:
    """The things of one block. They depend only on the seed and the index, so a longer drive begins the same."""
    rng = np.random.default_rng([seed, index])
    z = index * BLOCK_M
    things = [_ground(rng).placed((_CENTRE_X, z), layer=0), *_traffic(rng, z)]
    for side in (-1, 1):
        things += [*_buildings(rng, side, z), *_parked(rng, side, z), *_pavement_life(rng, side, z)]
    return things


def _ground(rng: Generator) -> Mesh:
    mesh = Mesh()
    for _ in range(8):
        x, z = rng.uniform(-5, 4), rng.uniform(0, BLOCK_M - 4)
        mesh.add(flat(x, z, x + rng.uniform(0.5, 1.5), z + rng.uniform(0.5, 4)), ROAD_SHADE + rng.uniform(-14, 14))
    for side in (-1, 1):
        mesh.add(flat(side * _KERB_X, 0, side * 40, _BUILT_M), rng.uniform(135, 160))
        mesh.add(flat(side * _KERB_X, 0, side * (_KERB_X + 0.25), _BUILT_M), 180)
    for z in range(2, int(_BUILT_M) - 6, 6):
        mesh.add(flat(-0.07, z, 0.07, z + 2.5), 205)
    if rng.random() < 0.5:
        for x in np.arange(-5, 5, 1.0).tolist():
            mesh.add(flat(x, _BUILT_M - 3, x + 0.5, _BUILT_M - 0.5), 175)
    return mesh


def _buildings(rng: Generator, side: int, block_z: float) -> Iterator[Thing]:
    edges = np.linspace(0, _BUILT_M, 5) + np.r_[0, rng.uniform(-3, 3, 3), 0]
    for start, length in zip(edges[:-1], np.diff(edges), strict=True):
        floors, wall, pitch = int(rng.integers(2, 5)), rng.uniform(150, 240), rng.uniform(1.9, 2.8)
        height, window = 3.1 * floors + 0.6, wall * rng.uniform(0.1, 0.35)
        mesh = Mesh()
        mesh.add(facing(0, 0, side * 14, height), wall * 0.85, (0, 0, -1))
        mesh.add(alongside(0, 0, length, height), wall)
        mesh.add(alongside(0, height - 0.4, length, height), wall * 0.75)
        for y in np.arange(floors) * 3.1 + 1:
            for along in np.arange(0.9, length - 1.6, pitch):
                is_door = y == 1 and rng.random() < 0.3
                mesh.add(alongside(along, 0 if is_door else y, along + 1.2, y + 1.5), window + rng.uniform(-10, 10))
            for along in np.arange(1, 12 if start == 0 else 0, pitch):
                mesh.add(facing(side * along, y, side * (along + 1.2), y + 1.5), window * 0.85, (0, 0, -1))
        yield mesh.placed((_CENTRE_X + side * (_WALL_X + rng.uniform(0, 1.2)), block_z + start), layer=1)


def _car(rng: Generator, x: float, z: float, heading: float, speed: float = 0, seconds: float = 0) -> list[Thing]:
    """A car and its shadow, which pass (x, z) at the time `seconds`."""
    velocity = speed * np.array([np.sin(heading), np.cos(heading)])
    start = (x, z) - velocity * seconds
    return [shadow().placed(start, heading, velocity, layer=0), car(rng).placed(start, heading, velocity, "car")]


def _parked(rng: Generator, side: int, block_z: float) -> Iterator[Thing]:
    z = rng.uniform(3, 14)
    while z < _BUILT_M - 6:
        heading = np.pi * ((side < 0) != (rng.random() < 0.2)) + rng.normal(0, 0.04)
        yield from _car(rng, _CENTRE_X + side * (_PARKED_X + rng.uniform(-0.2, 0.2)), block_z + z, heading)
        z += rng.uniform(7, 16) if side > 0 else rng.uniform(12, 30)


def _traffic(rng: Generator, block_z: float) -> Iterator[Thing]:
    # Oncoming cars meet the camera early in the block, which leaves the crossroads clear for the one that crosses.
    for z in block_z + np.array([rng.uniform(10, 16), rng.uniform(24, 30)]):
        if rng.random() < 0.7:
            yield from _car(rng, 2 * _CENTRE_X, z, np.pi, 5, z / SPEED_M_S)
    side = rng.choice((-1, 1))
    z = block_z + _BUILT_M + _CROSSROADS_M / 2 - 2 * side
    yield from _car(rng, 0, z, side * np.pi / 2, rng.uniform(4.5, 6.5), (z - rng.uniform(13, 17)) / SPEED_M_S)


def _pavement_life(rng: Generator, side: int, block_z: float) -> Iterator[Thing]:
    for z in block_z + np.arange(2, _BUILT_M - 2, 5.5) + rng.uniform(-1.5, 1.5):
        make = (_tree, _tree, _sign, _lamp, _person, _person, _bush)[rng.integers(7)]
        x = _CENTRE_X + side * (_KERB_X + rng.uniform(0.5, 2.2 if make in (_person, _bush) else 1))
        if make is _person:
            speed = rng.uniform(-1.2, 1.2)
            yield make(rng).placed((x, z - speed * z / SPEED_M_S), velocity_xz=(0, speed), name="person")
        else:
            yield make(rng).placed((x, z))


def _foliage(mesh: Mesh, rng: Generator, y: float, radius: float, clumps: int) -> Mesh:
    shade = rng.uniform(45, 85)
    mesh.add(disc((0, y, 0), radius, radius * 0.9), shade)
    for angle, reach, size, light in rng.random((clumps, 4)):
        x, rise = np.sqrt(reach) * radius * np.array([np.cos(2 * np.pi * angle), 0.9 * np.sin(2 * np.pi * angle)])
        size = radius * (0.14 + 0.2 * size)
        mesh.add(disc((x, y + rise, 0), size, size * 0.8), shade * (0.4 + 1.9 * light**2 + 0.15 * rise / radius))
    return mesh


def _tree(rng: Generator) -> Mesh:
    mesh, height = Mesh(), rng.uniform(3.6, 5)
    mesh.add([(-0.17, 0, 0), (0.17, 0, 0), (0.1, height, 0), (-0.1, height, 0)], rng.uniform(50, 80))
    return _foliage(mesh, rng, height, rng.uniform(1.2, 1.8), 24)


def _bush(rng: Generator) -> Mesh:
    radius = rng.uniform(0.6, 0.9)
    return _foliage(Mesh(), rng, 0.8 * radius, radius, 14)


def _sign(rng: Generator) -> Mesh:
    mesh = Mesh()
    mesh.add(facing(-0.04, 0, 0.04, 2.4), 75)
    if rng.random() < 0.6:
        mesh.add(disc((0, 2.4, 0), 0.4, 0.4), 80)
        mesh.add(disc((0, 2.4, 0), 0.28, 0.28) if rng.random() < 0.5 else facing(-0.28, 2.33, 0.28, 2.47), 235)
    else:
        mesh.add(facing(-0.5, 1.7, 0.5, 2.8), 70)
        for y in (1.9, 2.2, 2.5):
            mesh.add(facing(-0.38, y, rng.uniform(0, 0.38), y + 0.12), 220)
    return mesh


def _lamp(rng: Generator) -> Mesh:
    mesh, height = Mesh(), rng.uniform(4, 5.5)
    mesh.add(facing(-0.06, 0, 0.06, height), 70)
    mesh.add(disc((0, height, 0), 0.3, 0.18), 225)
    return mesh


def _person(rng: Generator) -> Mesh:
    mesh, scale, stride = Mesh(), rng.uniform(0.92, 1.08), rng.uniform(0.06, 0.2)
    coat, trousers = rng.choice((50, 80, 215)), rng.uniform(35, 75)

    def limb(top_x: float, top_y: float, x: float, y: float, half: float, shade: float) -> None:
        corners = [(top_x - half, top_y, 0), (top_x + half, top_y, 0), (x + half * 0.7, y, 0), (x - half * 0.7, y, 0)]
        mesh.add(scale * np.array(corners), shade)

    for side in (-1, 1):
        limb(side * 0.08, 0.92, side * stride, 0, 0.09, trousers)
        limb(side * 0.21, 1.44, side * (0.2 + stride / 2), 0.8, 0.06, coat * 0.85)
    limb(0, 1.48, 0, 0.86, 0.22, coat)
    mesh.add(scale * disc((0, 1.64, 0), 0.105, 0.125), 45)
    mesh.add(scale * disc((0, 1.59, 0), 0.085, 0.11), rng.uniform(110, 200))
    return mesh
