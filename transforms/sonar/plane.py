"""A flat frame about one point. Over a window's few hundred metres it is exact to centimetres."""

import math
from dataclasses import dataclass

import numpy as np

_EQUATOR_M = 6_378_137.0
_ECCENTRICITY_2 = 6.69437999014e-3


@dataclass(frozen=True)
class Plane:
    """Points are complex, `north + 1j * east` in metres, so that an angle is a compass bearing."""

    latitude: float
    longitude: float

    @property
    def metres_a_degree(self) -> tuple[float, float]:
        """Northward and eastward, on WGS 84."""
        phi = math.radians(self.latitude)
        w = 1 - _ECCENTRICITY_2 * math.sin(phi) ** 2
        normal = math.radians(_EQUATOR_M / math.sqrt(w))
        return normal * (1 - _ECCENTRICITY_2) / w, normal * math.cos(phi)

    def points(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        north, east = self.metres_a_degree
        return (latitude - self.latitude) * north + 1j * wrap(longitude - self.longitude) * east

    def degrees(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        north, east = self.metres_a_degree
        return self.latitude + points.real / north, wrap(self.longitude + points.imag / east)


def wrap(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180
