"""What lies on the bottom, in metres east and north of the survey's origin."""

from dataclasses import dataclass
from functools import cached_property
from math import hypot, inf

import numpy as np

from .bed import Bed
from .relief import Relief
from .shapes import relief_of

# Clutter comes in this many forms of each kind, turned and scaled, so that few are ever built.
CLUTTER_FORMS = 96
CLUTTER_MIX = {
    "rock": 0.62,
    "rubble": 0.08,
    "log": 0.08,
    "weed": 0.1,
    "tyre": 0.02,
    "rope": 0.03,
    "fish": 0.07,
}


@dataclass(frozen=True)
class Thing:
    kind: str  # a key of `shapes.SHAPES`
    east_m: float
    north_m: float
    heading_deg: float = 0.0
    seed: int = 0  # picks the size and pose
    scale: float = 1.0
    strength: float = 2.0  # echo power, against the same shape made of the bed
    present_s: tuple[float, float] = (-inf, inf)  # since the survey began
    looks_like: str | None = None  # another kind's shape, for a decoy

    @property
    def relief(self) -> Relief:
        return relief_of(self.looks_like or self.kind, self.seed)

    @cached_property
    def size_m(self) -> tuple[float, float, float]:
        """Length along its heading, width and height."""
        relief, scale = self.relief, self.scale
        return relief.length_m * scale, relief.width_m * scale, relief.height_m * scale

    @property
    def radius_m(self) -> float:
        return hypot(*self.size_m[:2]) / 2


@dataclass(frozen=True)
class Scene:
    things: tuple[Thing, ...] = ()
    bed: Bed = Bed()  # noqa: RUF009 (frozen)

    @cached_property
    def _circles(self) -> np.ndarray:
        return np.array([(t.east_m, t.north_m, t.radius_m) for t in self.things]).reshape(-1, 3)

    def near(self, east_m: float, north_m: float, reach_m: float) -> list[Thing]:
        east, north, radius = self._circles.T
        close = np.hypot(east - east_m, north - north_m) < reach_m + radius
        return [self.things[i] for i in np.flatnonzero(close)]


def random_clutter(
    rng: np.random.Generator, east_m: float, north_m: float, kind: str | None = None
) -> Thing:
    return Thing(
        kind or str(rng.choice(list(CLUTTER_MIX), p=list(CLUTTER_MIX.values()))),
        east_m,
        north_m,
        heading_deg=rng.uniform(0, 360),
        seed=int(rng.integers(CLUTTER_FORMS)),
        scale=rng.uniform(0.7, 1.25),
        strength=float(np.exp(rng.normal(0.3, 0.6))),
    )
