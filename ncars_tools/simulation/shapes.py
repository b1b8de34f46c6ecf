"""Corners of the few plane figures that a drawn street is made of."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


def disc(centre: ArrayLike, half_width: float, half_height: float, across: str = "x") -> NDArray[np.float64]:
    """An upright ellipse whose width lies along x or z."""
    corners = np.zeros((len(_ANGLES), 3)) + np.asarray(centre)
    corners[:, "xyz".index(across)] += half_width * _COS
    corners[:, 1] += half_height * _SIN
    return corners


def patch(quad: NDArray[np.float64], uv: ArrayLike) -> NDArray[np.float64]:
    """Points on a quadrilateral whose corners are (u, v) = (0, 0), (1, 0), (1, 1) and (0, 1)."""
    u, v = np.asarray(uv, float).T[:, :, None]
    return (1 - v) * ((1 - u) * quad[0] + u * quad[1]) + v * ((1 - u) * quad[3] + u * quad[2])


def facing(x0: float, y0: float, x1: float, y1: float, z: float = 0) -> list[tuple[float, float, float]]:
    """An upright rectangle across the street."""
    return [(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)]


def alongside(z0: float, y0: float, z1: float, y1: float, x: float = 0) -> list[tuple[float, float, float]]:
    """An upright rectangle along the street."""
    return [(x, y0, z0), (x, y0, z1), (x, y1, z1), (x, y1, z0)]


def flat(x0: float, z0: float, x1: float, z1: float) -> list[tuple[float, float, float]]:
    """A rectangle on the ground."""
    return [(x0, 0, z0), (x1, 0, z0), (x1, 0, z1), (x0, 0, z1)]
