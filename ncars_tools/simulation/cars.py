"""Cars of random shape and paint, with the parts by which a detector knows one. They face along z."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.simulation.camera import Mesh
from ncars_tools.simulation.shapes import disc, patch

Corners = NDArray[np.float64]

# Length, height of the waist and of the roof, length of the boot, and slant of the rear window.
_BODIES = (
    (4.5, 0.93, 1.43, 0.65, 0.75),  # saloon
    (4.0, 0.95, 1.48, 0.10, 0.50),  # hatchback
    (4.6, 0.95, 1.50, 0.08, 0.35),  # estate
    (4.5, 1.08, 1.70, 0.08, 0.35),  # off-roader
)
_TYRE, _SHADOW = 22, 14
_ROUNDED = ((0, 0.2), (0.06, 0), (0.94, 0), (1, 0.2), (1, 0.8), (0.94, 1), (0.06, 1), (0, 0.8))


def car(rng: np.random.Generator) -> Mesh:
    length, waist, roof, boot, slant = np.array(_BODIES[rng.integers(len(_BODIES))]) * rng.uniform(0.95, 1.05, 5)
    half, end, radius = rng.uniform(0.84, 0.93), length / 2, 0.33 * waist + 0.02
    paint = rng.uniform(*((45, 75), (110, 170), (190, 235))[rng.integers(3)])
    glass = rng.uniform(25, 55) if paint > 100 else rng.uniform(95, 130)
    axles = (-end + 0.8, end - 0.85)
    mesh = Mesh()

    for z in axles:
        for x in (-half + 0.02, -half + 0.12, -half + 0.22, half - 0.22, half - 0.12, half - 0.02):
            mesh.add(disc((x, radius, z), radius, radius, across="z"), _TYRE)
        for x in (-half + 0.02, half - 0.24):
            mesh.add([(x, 0, z), (x + 0.22, 0, z), (x + 0.22, 0.5, z), (x, 0.5, z)], _TYRE)

    # Each outline runs over the top from the back to the front, as (half width, y, z).
    body = [
        (half - 0.05, 0.24, -end + 0.1),
        (half, 0.55, -end),
        (half - 0.03, waist - 0.08, -end + 0.04),
        (half - 0.08, waist, -end + 0.16),
        (half - 0.06, waist, end - 1.15),
        (half - 0.1, waist - 0.17, end - 0.15),
        (half, 0.52, end),
        (half - 0.05, 0.22, end - 0.08),
    ]
    rear_bumper, tail, _, _, _, nose, front_bumper = _solid(mesh, body, paint)[0]
    lamp = rng.uniform(0.17, 0.27)
    _decals(mesh, rear_bumper, [(0.03, 0, 0.97, 0.35, 30), (0, 0.9, 1, 1, paint * 0.55)])
    tail_lamp = 70 if paint > 100 else 150
    _decals(mesh, tail, [(0.01, 0.4, lamp, 0.95, tail_lamp), (1 - lamp, 0.4, 0.99, 0.95, tail_lamp)])
    _decals(mesh, tail, [(0.33, 0.1, 0.67, 0.62, 35), (0.355, 0.17, 0.645, 0.55, 240), (0.39, 0.28, 0.61, 0.44, 110)])
    _decals(mesh, nose, [(0.29, 0.15, 0.71, 0.85, 25), (0.47, 0.35, 0.53, 0.65, 200)])
    for u in (0.02, 0.98 - lamp):
        _decals(mesh, nose, [(u, 0.05, u + lamp, 0.75, 50), (u + 0.02, 0.15, u + lamp - 0.02, 0.62, 250)])
    _decals(mesh, front_bumper, [(0.15, 0.35, 0.85, 0.85, 28), (0.36, 0.1, 0.64, 0.5, 235)])

    cabin = [
        (half - 0.08, waist, -end + 0.1 + boot),
        (half - 0.26, roof - 0.04, -end + 0.1 + boot + slant),
        (half - 0.32, roof, -0.3),
        (half - 0.26, roof - 0.04, end - 1.9),
        (half - 0.06, waist, end - 1.1),
    ]
    (rear_window, _, _, windscreen), sides = _solid(mesh, cabin, paint)
    _decals(mesh, rear_window, [(0.07, 0.14, 0.93, 0.92, glass), (0.1, 0.62, 0.9, 0.88, glass + 18)])
    _decals(mesh, windscreen, [(0.05, 0.06, 0.95, 0.94, glass), (0.08, 0.1, 0.92, 0.35, glass + 22)])

    hub = rng.uniform(120, 210)
    for sign, side in zip((-1, 1), sides, strict=True):
        x, normal = sign * half, (sign, 0, 0)
        for u0, u1 in ((0.07, 0.47), (0.51, 0.94)):
            mesh.add(patch(side[[0, 4, 3, 1]], [(u0, 0.06), (u1, 0.06), (u1, 0.92), (u0, 0.92)]), glass, normal)
        flank = np.array([(x, 0.24, axles[0]), (x, 0.24, axles[1]), (x, waist, axles[1]), (x, waist, axles[0])])
        lines = [(0, 0, 1, 0.14, paint * 0.45), (0.42, 0.1, 0.43, 1, paint * 0.5), (0.82, 0.1, 0.83, 1, paint * 0.5)]
        handles = [(u, 0.78, u + 0.07, 0.84, paint * 0.4) for u in (0.1, 0.46)]
        _decals(mesh, (flank, normal), [(-0.15, 0.58, 1.15, 0.7, paint * 1.05), *lines, *handles])
        for z in axles:
            for scale, shade in ((1.14, _SHADOW), (0.98, _TYRE + 14), (0.62, hub), (0.2, 50)):
                mesh.add(disc((x, radius, z), radius * scale, radius * min(scale, 1), across="z"), shade, normal)
        mesh.add(disc((x + sign * 0.05, waist + 0.08, end - 1.45), 0.11, 0.07), paint * 0.6)
    return mesh


def shadow() -> Mesh:
    mesh = Mesh()
    ground = np.array([(-0.98, 0, -2.25), (0.98, 0, -2.25), (0.98, 0, 2.25), (-0.98, 0, 2.25)])
    mesh.add(patch(ground, _ROUNDED), 38)
    return mesh


def _solid(mesh: Mesh, outline: list[tuple[Any, Any, Any]], paint: float) -> tuple[list[Any], list[Corners]]:
    """Add the two sides and the panels between them. Return each panel's corners and normal, and the sides."""
    right = np.array(outline)
    left = right * (-1, 1, 1)
    panels = []
    for i, j in pairwise(range(len(outline))):
        _, rise, run = right[j] - right[i]
        normal = np.array([0, run, -rise]) / np.hypot(rise, run)
        corners = np.array([left[i], right[i], right[j], left[j]])
        mesh.add(corners, paint * (0.88 + 0.22 * normal[1]) + 20 * max(normal[1], 0), normal)
        panels.append((corners, normal))
    for sign, side in ((-1, left), (1, right)):
        mesh.add(side, paint * 0.8, (sign, 0, 0))
    return panels, [left, right]


def _decals(mesh: Mesh, panel: tuple[Corners, Any], decals: list[tuple[float, ...]]) -> None:
    """Paint rounded rectangles (u0, v0, u1, v1, shade) on a panel, whose own corners are at 0 and 1."""
    corners, normal = panel
    for u0, v0, u1, v1, shade in decals:
        mesh.add(patch(corners, np.array(_ROUNDED) * (u1 - u0, v1 - v0) + (u0, v0)), shade, normal)
