"""Positions as earth-centred points, which know no antimeridian, zone edge or pole.

A point is `[x, y, z]` in metres on the WGS 84 ellipsoid. A step over the ground is complex,
`north + 1j * east` in metres, so that its angle is a compass bearing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from h3ronpy import grid_disk, vector
from numpy.typing import ArrayLike

from .arrays import distinct

_EQUATOR_M = 6_378_137.0
_SQUASH = 1 - 6.69437999014e-3  # one less the square of the eccentricity


def to_points(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    phi, lam = np.radians(latitude), np.radians(longitude)
    sin = np.sin(phi)
    normal = _EQUATOR_M / np.sqrt(1 - (1 - _SQUASH) * sin * sin)
    ring = normal * np.cos(phi)
    return _stacked(ring * np.cos(lam), ring * np.sin(lam), normal * _SQUASH * sin)


def points_of(places: Sequence[Any]) -> np.ndarray:
    """Of things that have a latitude and a longitude."""
    if not places:
        return np.zeros((0, 3))
    return to_points([p.latitude for p in places], [p.longitude for p in places])


def to_degrees(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    ring = np.sqrt(x * x + y * y)
    return np.degrees(np.arctan2(z, _SQUASH * ring)), np.degrees(np.arctan2(y, x))


def axes(points: np.ndarray) -> np.ndarray:
    """The unit vectors `north + 1j * east` at each point."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2] / _SQUASH
    ring = np.sqrt(x * x + y * y)
    length = np.sqrt(ring * ring + z * z)
    cos, sin, up = x / ring, y / ring, z / length
    return _stacked(-up * cos - 1j * sin, 1j * cos - up * sin, ring / length)


def steps(start: np.ndarray, end: np.ndarray, frame: np.ndarray | None = None) -> np.ndarray:
    """From each start to each end. `frame` is `axes(start)`, where the caller has it."""
    parts = (end - start) * (axes(start) if frame is None else frame)
    return parts[..., 0] + parts[..., 1] + parts[..., 2]


def moved(start: np.ndarray, step: ArrayLike, frame: np.ndarray | None = None) -> np.ndarray:
    frame = axes(start) if frame is None else frame
    return start + (frame * np.conj(step)[..., None]).real


def distances(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(end - start).sum(axis=-1))


def unit(bearing_deg: ArrayLike) -> np.ndarray:
    return np.exp(1j * np.radians(bearing_deg))


def bearing(step: np.ndarray) -> np.ndarray:
    return np.degrees(np.angle(step)) % 360


def cells_at(points: np.ndarray, resolution: int) -> np.ndarray:
    if not len(points):
        return np.zeros(0, np.uint64)
    return vector.coordinates_to_cells(*to_degrees(points), resolution).to_numpy().copy()


def centres(cells: np.ndarray) -> np.ndarray:
    if not len(cells):
        return np.zeros((0, 3))
    found = vector.cells_to_coordinates(np.ascontiguousarray(cells))
    return to_points(found.column(0).to_numpy(), found.column(1).to_numpy())


def parents(cells: np.ndarray, resolution: int) -> np.ndarray:
    """Coarser cells, by H3's documented bit layout. Sorted cells give sorted parents."""
    unused_digits = (1 << 3 * (15 - resolution)) - 1
    return cells & ~np.uint64(15 << 52) | np.uint64(resolution << 52 | unused_digits)


def around(cells: np.ndarray, rings: int) -> np.ndarray:
    """Cells and their neighbours, in order and each once."""
    if not len(cells):
        return cells
    return distinct(grid_disk(np.ascontiguousarray(cells), rings, flatten=True).to_numpy())


def resolution_of(cell: int) -> int:
    return int(cell) >> 52 & 15


def cell_side_m(resolution: int) -> float:
    """The side of a square as large as the average cell."""
    return 2.5036 * 7 ** ((14 - resolution) / 2)


def _stacked(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    points = np.empty((*np.shape(x), 3), x.dtype)
    points[..., 0], points[..., 1], points[..., 2] = x, y, z
    return points
