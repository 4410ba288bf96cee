"""An object as rasters of its top, underside and reflectivity, and the solids that build it."""

from collections.abc import Sequence

import cv2
import numpy as np

from .noise import blotches

Point = Sequence[float] | np.ndarray  # forward, leftward, up; metres


class Relief:
    """Columns run forward and rows leftward. Where `top` is zero there is nothing."""

    def __init__(self, length_m: float, width_m: float, step_m: float) -> None:
        self.step_m = step_m
        self.x, self.y = (
            np.arange(-(n := int(size / 2 / step_m) + 2), n + 1, dtype=np.float32) * step_m
            for size in (length_m, width_m)
        )
        self.y = self.y[:, None]
        self.top = np.zeros((len(self.y), len(self.x)), np.float32)
        self.bottom = np.zeros_like(self.top)
        self.reflectivity = np.ones_like(self.top)
        self.gloss = 0.0  # the mirror-like echo of a face that is square to the beam

    def add(
        self,
        top: np.ndarray,
        bottom: np.ndarray | float = 0.0,
        reflectivity: float = 1.0,
        window: tuple[slice, slice] = (slice(None), slice(None)),
    ) -> None:
        old, under = self.top[window], self.bottom[window]
        lowest = np.where(old > 0, np.minimum(under, bottom), bottom)
        np.copyto(under, np.maximum(lowest, 0), where=top > 0)
        self.reflectivity[window][top > old] = reflectivity
        np.maximum(old, top, out=old)

    def rod(
        self, a: Point, b: Point, radii: tuple[float, float], reflectivity: float = 1.0
    ) -> None:
        """A tapering rod with rounded ends."""
        rows, columns = (
            slice(
                max(int((min(a[i], b[i]) - max(radii) - first) / self.step_m), 0),
                max(int((max(a[i], b[i]) + max(radii) - first) / self.step_m) + 2, 0),
            )
            for i, first in ((1, self.y[0, 0]), (0, self.x[0]))
        )
        x, y = self.x[columns] - float(a[0]), self.y[rows] - float(a[1])
        dx, dy, dz = (float(b[i] - a[i]) for i in range(3))
        t = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)).clip(0, 1)
        radius = t * float(radii[1] - radii[0]) + float(radii[0])
        half = np.sqrt(np.maximum(radius**2 - (x - t * dx) ** 2 - (y - t * dy) ** 2, 0))
        middle = t * dz + float(a[2])
        self.add((middle + half) * (half > 0), middle - half, reflectivity, (rows, columns))

    def box(
        self, centre: Point, size: Point, angle: float = 0.0, reflectivity: float = 1.0
    ) -> None:
        """A box whose top is `size[2]` above `centre[2]`."""
        x, y = self.x - float(centre[0]), self.y - float(centre[1])
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        inside = (abs(x * cos + y * sin) <= size[0] / 2) & (abs(y * cos - x * sin) <= size[1] / 2)
        self.add(inside * np.float32(centre[2] + size[2]), float(centre[2]), reflectivity)

    def strew(self, rng: np.random.Generator, count: int, size_m: float) -> None:
        """Debris up to about `size_m` across, thickest near the middle."""
        for _ in range(count):
            at = rng.normal(0, 0.45, 3).clip(-0.95, 0.95) * (self.x[-1], self.y[-1, 0], 0)
            radius = max(size_m * rng.uniform(0.05, 0.35), self.step_m)
            end = at + rng.normal(0, size_m, 3) * (1, 1, 0.1)
            self.rod(at, end, (radius, radius), rng.uniform(1, 4))

    def roughen(self, rng: np.random.Generator, size_m: float, height_m: float, db: float) -> None:
        """Lumps and uneven hardness, about `size_m` across."""
        lumps, hardness = (blotches(rng, self.top.shape, size_m / self.step_m) for _ in range(2))
        self.top += (self.top > 0) * lumps * np.float32(height_m)
        self.reflectivity *= np.exp(hardness * np.float32(0.23 * db))

    def encrust(self, step_m: float, hardness: float) -> None:
        """Edges of `step_m` or more echo harder, whichever way they face: growth starts there."""
        drop = self.top - cv2.erode(self.top, None)
        self.reflectivity *= 1 + (drop / np.float32(step_m)).clip(0, 1) ** 2 * np.float32(hardness)

    def sink(self, depth_m: np.ndarray | float) -> None:
        self.top -= (self.top > 0) * np.float32(depth_m)
        self.bottom -= np.float32(depth_m)

    def finished(self) -> "Relief":
        """Trims the empty margin, which puts the origin at the middle of the footprint."""
        self.top = np.maximum(self.top, 0)
        self.bottom = np.clip(self.bottom, 0, self.top)
        rows, columns = (np.flatnonzero(self.top.any(axis)) for axis in (1, 0))
        window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        self.layers = np.dstack([a[window] for a in (self.top, self.bottom, self.reflectivity)])
        self.width_m, self.length_m = (n * self.step_m for n in self.layers.shape[:2])
        self.height_m = float(self.top.max())
        del self.top, self.bottom, self.reflectivity
        return self
