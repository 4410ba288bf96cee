"""The map's cells in memory: found by area, and rolled up to coarser H3 for a distant view.

H3 numbers a cell by appending a digit to its parent's, so in sorted order the descendants of any
cell lie together. Searching and rolling up are therefore slices and sums over sorted arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import h3
import numpy as np
import pyarrow as pa

from ...transforms.fusion import earth
from ...transforms.fusion.arrays import starts
from ...transforms.fusion.cells import CELL, cell_array, searched_m2

MIN_EDGE_PX = 3.5  # smaller hexes are rolled up
_BLOCK_LEVELS = 3  # an area is searched among ancestors this much coarser
_TILE_PX = 256
EQUATOR_M = 40_075_016.686
# Moving records as opaque bytes is several times faster than field by field.
_OPAQUE = np.dtype((np.void, CELL.itemsize))


@dataclass(frozen=True)
class View:
    """A rectangle of the Web Mercator plane, in pixels at a zoom level."""

    zoom: float
    left: float
    top: float
    width: float
    height: float

    @property
    def world_px(self) -> float:
        return _TILE_PX * 2**self.zoom

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self.left + self.width / 2, self.top + self.height / 2
        north = math.pi * min(max(1 - 2 * y / self.world_px, -1), 1)
        latitude = math.degrees(math.atan(math.sinh(north)))
        return latitude, x / self.world_px * 360 % 360 - 180

    @property
    def pixel_m(self) -> float:
        return EQUATOR_M * math.cos(math.radians(self.centre[0])) / self.world_px

    def project(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Rows of x and y from the top left corner, the short way round the antimeridian."""
        turns = (longitude - self.centre[1] + 180) % 360 / 360 - 0.5
        y = (1 - np.arcsinh(np.tan(np.radians(latitude))) / np.pi) / 2 * self.world_px
        return np.stack([turns * self.world_px + self.width / 2, y - self.top])

    def holds(self, xy: np.ndarray, margin_px: float) -> np.ndarray:
        half = np.array([[self.width / 2], [self.height / 2]])
        return np.all(np.abs(xy - half) <= half + margin_px, axis=0)


@dataclass(frozen=True)
class Hexes:
    """What a view shows, with an entry for each hex."""

    resolution: int
    corners: np.ndarray  # x and y of one hex's corners about its centre; all share the shape
    xy: np.ndarray
    confidence: np.ndarray  # the highest inside, so that a find never fades with distance
    pod: np.ndarray  # the mean over the part that was searched
    share: np.ndarray  # the size of that part, so that a gap never closes with distance

    def encode(self) -> bytes:
        """Little-endian float32: resolution, corner count, hex count, then each array in turn."""
        counts = [self.resolution, self.corners.shape[1], len(self.share)]
        parts = [counts, *self.corners, *self.xy, self.confidence, self.pod, self.share]
        return np.concatenate(parts, dtype="<f4").tobytes()


class CellIndex:
    """An unchanging set of cells of one resolution. Threads may share it."""

    def __init__(self, rows: np.ndarray | None = None) -> None:
        self.rows = np.empty(0, CELL) if rows is None else rows
        self.ids = np.ascontiguousarray(self.rows["h3"])
        self.resolution = earth.resolution_of(self.ids[0]) if len(self.ids) else 0

    def __len__(self) -> int:
        return len(self.ids)

    def updated(self, cells: pa.Table, removed: Sequence[int] = ()) -> Self:
        """A copy with some cells put in or replaced, and others taken out."""
        if not cells.num_rows and not len(removed):
            return self
        fresh = cell_array(cells)
        fresh = fresh.take(np.argsort(fresh["h3"], kind="stable"))
        if not len(self):
            return type(self)(fresh)
        stale = self._positions(np.concatenate([fresh["h3"], np.asarray(removed, np.uint64)]))
        at = np.searchsorted(np.delete(self.ids, stale), fresh["h3"])
        kept = np.delete(self.rows.view(_OPAQUE), stale)
        return type(self)(np.insert(kept, at, fresh.view(_OPAQUE)).view(CELL))

    def at(self, latitude: float, longitude: float) -> dict[str, float] | None:
        """The values of the cell under a point, or None where no pass has looked."""
        cell = h3.str_to_int(h3.latlng_to_cell(latitude, longitude, self.resolution))
        found = self.rows[self._positions(np.array([cell], np.uint64))]
        names = ("confidence", "pod", "searched", "passes_detected", "passes_looked")
        return {name: found[name].item() for name in names} if len(found) else None

    @cached_property
    def searched_m2(self) -> float:
        return searched_m2(self.rows)

    @cached_property
    def bounds(self) -> list[list[float]] | None:
        """South-west and north-east corners. East passes 180 where the survey does."""
        if not len(self):
            return None
        latitude, longitude = _centres(self.ids[:: len(self) // 5000 + 1])
        longitude = (longitude - longitude[0] + 180) % 360 - 180 + longitude[0]
        return [[float(end(latitude)), float(end(longitude))] for end in (np.min, np.max)]

    def hexes(self, view: View) -> Hexes:
        """The hexes in a view, at the finest resolution that can be told apart there."""
        resolution = self.resolution
        while resolution and _edge_m(resolution) < MIN_EDGE_PX * view.pixel_m:
            resolution -= 1
        margin_px = 2 * _edge_m(resolution) / view.pixel_m
        chosen = self._near(view, 2 * margin_px)
        parents = earth.parents(self.ids[chosen], resolution)
        first = starts(parents)
        xy = view.project(*_centres(parents[first]))
        seen = view.holds(xy, margin_px)
        if not seen.any():
            return Hexes(resolution, np.empty((2, 0)), xy[:, seen], *np.empty((3, 0)))
        model = h3.int_to_str(int(parents[first[seen][seen.sum() // 2]]))
        places = np.transpose([h3.cell_to_latlng(model), *h3.cell_to_boundary(model)])
        outline = view.project(*places)
        confidence, pod, searched = (
            how.reduceat(self.rows[name][chosen], first)[seen]
            for how, name in ((np.maximum, "confidence"), (np.add, "pod"), (np.add, "searched"))
        )
        return Hexes(
            resolution,
            outline[:, 1:] - outline[:, :1],
            xy[:, seen],
            confidence,
            pod / np.maximum(searched, 1e-6),
            searched / 7.0 ** (self.resolution - resolution),
        )

    @property
    def _block_resolution(self) -> int:
        return max(0, self.resolution - _BLOCK_LEVELS)

    @cached_property
    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each block's cells begin, and its latitude and longitude."""
        parents = earth.parents(self.ids, self._block_resolution)
        first = starts(parents)
        return first, np.stack(_centres(parents[first]))

    def _near(self, view: View, margin_px: float) -> np.ndarray:
        first, centres = self._blocks
        reach_px = 2 * _edge_m(self._block_resolution) / view.pixel_m
        near = view.holds(view.project(*centres), margin_px + reach_px)
        return np.flatnonzero(np.repeat(near, np.diff(first, append=len(self))))

    def _positions(self, cells: np.ndarray) -> np.ndarray:
        """The positions of those of these cells that are held."""
        at = np.searchsorted(self.ids, cells)
        inside = at < len(self)
        return at[inside][self.ids[at[inside]] == cells[inside]]


def _edge_m(resolution: int) -> float:
    return h3.average_hexagon_edge_length(resolution, "m")


def _centres(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return earth.to_degrees(earth.centres(cells))
