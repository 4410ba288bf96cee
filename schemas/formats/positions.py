"""Projected positions as WGS 84."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import UserError

METRES_PER_DEGREE = 111_200  # of latitude, within 1%


def to_degrees(
    x: np.ndarray, y: np.ndarray, crs: str | None, path: str
) -> tuple[np.ndarray, np.ndarray]:
    """Latitudes and longitudes."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if not len(known):
        return y, x
    sample = f"x {x[known[0]]:,.0f}, y {y[known[0]]:,.0f}"
    if crs is None:
        raise UserError(
            f"{path} has projected positions ({sample}) and does not say in which system. "
            "Name it with --crs, such as --crs EPSG:32619 for UTM zone 19 north."
        )
    transformer, projected = _transformer(crs)
    if not projected:
        raise UserError(
            f"{path} has projected positions ({sample}), but {crs} is not a projected system. "
            "Give --crs the grid that the survey used, such as EPSG:32619."
        )
    longitude, latitude = transformer.transform(x, y)
    return np.asarray(latitude), np.asarray(longitude)


def beyond_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether most known positions are too large to be degrees."""
    return bool(2 * ((np.abs(x) > 360) | (np.abs(y) > 90)).sum() > np.isfinite(x).sum())


def rough_points(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """A track as complex metres, good enough to compare its steps."""
    east = np.unwrap(longitude, period=360) * np.cos(np.radians(latitude[0]))
    return (latitude + 1j * east) * METRES_PER_DEGREE


def utm_crs(zone: int, north: bool) -> str:
    return f"EPSG:{(32600 if north else 32700) + zone}"


@lru_cache(maxsize=16)
def _transformer(crs: str) -> tuple[Any, bool]:
    import pyproj

    try:
        source = pyproj.CRS.from_user_input(crs)
        return pyproj.Transformer.from_crs(source, 4326, always_xy=True), source.is_projected
    except pyproj.exceptions.ProjError as error:
        raise UserError(f"--crs {crs} is not a known system. Give one like EPSG:32619.") from error
