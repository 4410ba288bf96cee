"""Paints the stored swath images on a map grid, each where fusion placed its pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from pyproj import Transformer

from ...schemas.evidence import Stretch, Swath
from ...schemas.maps import Pass
from ...transforms.fusion import earth
from ...transforms.fusion.tracks import PassFinder, placed_knots
from .store import Store

_NODE_PX = 8  # the way back from map to swath is worked out this often, and interpolated between
_BEST_RANGE = 0.4  # of a swath's reach; where swaths overlap, the view nearest this is shown
_TONE_SAMPLES = 24


@dataclass(frozen=True)
class Grid:
    """North-up square pixels, in the units of the painter's projection."""

    west: float
    north: float
    pixel: float
    width: int
    height: int


class Painter:
    """`crs` must keep angles, as UTM and Web Mercator do. Points here are `x + 1j * y`."""

    def __init__(self, store: Store, passes: Iterable[Pass], crs: str) -> None:
        self.store, self.crs = store, crs
        finder = PassFinder(passes)
        self._keys: list[tuple[str, int, int]] = []
        knots, reach_m, self.area_m2 = [], [], 0.0
        for evidence in store.evidence():
            for stretch in evidence.stretches:
                if found := finder.find(evidence.vessel, stretch):
                    track = placed_knots(stretch, found)
                    self._keys.append((evidence.vessel, evidence.window, track.time_us[0]))
                    knots.append(np.array([track.latitude, track.longitude, track.heading_deg]))
                    reach_m.append(max(max(swath.far_m) for swath in stretch.swaths))
                    self.area_m2 += 2 * reach_m[-1] * (len(track.time_us) - 1)
        self._first = np.cumsum([0, *(k.shape[1] for k in knots)])
        self._point, self._ahead = _project(np.hstack([np.zeros((3, 0)), *knots]), crs)
        beam = 1j * self._ahead * np.repeat(reach_m, np.diff(self._first))
        low = [
            z.real - abs(b.real) for z, b in ((self._point, beam), (-1j * self._point, 1j * beam))
        ]
        high = [
            z.real + abs(b.real) for z, b in ((self._point, beam), (-1j * self._point, 1j * beam))
        ]
        ends = [(np.minimum, low), (np.maximum, high)]
        self.boxes = np.array(  # west, south, east and north of each stretch
            [how.reduceat(x, self._first[:-1]) if knots else [] for how, xs in ends for x in xs]
        ).T

    def touching(self, grid: Grid) -> np.ndarray:
        west, south, east, north = self.boxes.T
        return np.flatnonzero(
            (west < grid.west + grid.width * grid.pixel)
            & (east > grid.west)
            & (south < grid.north)
            & (north > grid.north - grid.height * grid.pixel)
        )

    def paint(self, grid: Grid) -> np.ndarray:
        """Grey levels from 1 to 255, and 0 where nothing was seen."""
        grey, merit = np.zeros((2, grid.height, grid.width), np.uint8)
        for index, stretch in self._stretches(self.touching(grid)):
            knots = slice(self._first[index], self._first[index + 1])
            # In pixels, with y down, which turns starboard into the positive imaginary side.
            point = np.conj(self._point[knots] - complex(grid.west, grid.north)) / grid.pixel
            for swath in stretch.swaths:
                _paint_swath(grey, merit, swath, point, np.conj(self._ahead[knots]) / grid.pixel)
        return cv2.copyTo(cv2.LUT(grey, self._tone), merit)

    @cached_property
    def _tone(self) -> np.ndarray:
        """One contrast stretch for the whole survey: some sonars log a narrow band of grey."""
        picks = np.unique(
            np.linspace(0, len(self._keys) - 1, min(_TONE_SAMPLES, len(self._keys))).astype(int)
        )
        counts = np.ones(256)
        for _, stretch in self._stretches(picks):
            for swath in stretch.swaths:
                image = _decode(swath)[::2, : int(np.median(swath.far_m) / swath.pixel_m) : 2]
                counts += np.bincount(image.ravel(), minlength=256)
        dark, middle, bright = np.searchsorted(
            np.cumsum(counts) / counts.sum(), [0.004, 0.5, 0.997]
        )
        greys = [min(0.8 * dark, middle - 10), middle, max(1.15 * bright, middle + 20)]
        return np.interp(np.arange(256), greys, [1, 105, 255]).astype(np.uint8)

    def _stretches(self, indices: np.ndarray) -> Iterator[tuple[int, Stretch]]:
        for index in indices.tolist():
            vessel, window, start_us = self._keys[index]
            knots = self._first[index + 1] - self._first[index]
            for evidence in self.store.evidence(vessel, range(window, window + 1), images=True):
                for stretch in evidence.stretches:
                    times = stretch.track.time_us
                    if times[0] == start_us and len(times) == knots:
                        yield index, stretch


def _project(knots: np.ndarray, crs: str) -> tuple[np.ndarray, np.ndarray]:
    """Each knot on the map, and the map's step for one metre along its heading."""
    latitude, longitude, heading = knots
    onward = earth.to_degrees(
        earth.moved(earth.to_points(latitude, longitude), earth.unit(heading))
    )
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True, force_over=True).transform
    x, y = project(longitude, latitude)
    x2, y2 = project(longitude + (onward[1] - longitude + 180) % 360 - 180, onward[0])
    return x + 1j * y, (x2 - x) + 1j * (y2 - y)


def _decode(swath: Swath) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(swath.image, np.uint8), cv2.IMREAD_GRAYSCALE)


def _paint_swath(
    grey: np.ndarray, merit: np.ndarray, swath: Swath, point: np.ndarray, ahead: np.ndarray
) -> None:
    """Draws over whatever was seen less well. `point` and `ahead` are in pixels."""
    reach_m, outward = max(swath.far_m), 1j if swath.side == "starboard" else -1j
    corners = np.concatenate([point, point + outward * ahead * reach_m])
    x0, y0 = max(int(corners.real.min()) - 1, 0), max(int(corners.imag.min()) - 1, 0)
    x1 = min(int(corners.real.max()) + 2, grey.shape[1])
    y1 = min(int(corners.imag.max()) + 2, grey.shape[0])
    if x1 <= x0 or y1 <= y0 or swath.far_m == swath.near_m:
        return
    image, pixel_m = _decode(swath), swath.pixel_m
    map_pixel_m = 1 / abs(ahead[0])
    while map_pixel_m > 1.9 * pixel_m and min(image.shape) >= 4:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[:, : 2 * columns], (columns, rows), interpolation=cv2.INTER_LINEAR)
        pixel_m *= 2

    def nodes(start: int, stop: int) -> np.ndarray:
        return start + (np.arange(-1, (stop - start) // _NODE_PX + 2) + 0.5) * _NODE_PX

    place = (nodes(x0, x1) + 1j * nodes(y0, y1)[:, None]).astype(np.complex64)
    along, across_m = _to_swath(place, point, ahead, outward)
    rows, columns = image.shape
    row, column = (
        cv2.resize(x, None, fx=_NODE_PX, fy=_NODE_PX)[_NODE_PX:, _NODE_PX:][: y1 - y0, : x1 - x0]
        for x in (along * rows + 0.5, across_m / np.float32(pixel_m) + 0.5)
    )
    # A border of one pixel closes the hairlines between neighbouring swaths.
    image = cv2.copyMakeBorder(image, 1, 1, 1, 0, cv2.BORDER_REPLICATE)
    range_m = (np.arange(columns + 1) - 0.5) * pixel_m
    far_m = np.where(np.greater(swath.far_m, swath.near_m), swath.far_m, -1)
    worth = np.maximum(250 - 300 * np.abs(range_m / reach_m - _BEST_RANGE), 2)
    worth[range_m < swath.near_m[0]] = 1
    interval = np.clip((np.arange(rows + 2) - 0.5) * len(far_m) // rows, 0, len(far_m) - 1)
    worths = (worth * (range_m < far_m[:, None])).astype(np.uint8)[interval.astype(int)]
    new_merit = cv2.remap(worths, column, row, cv2.INTER_NEAREST)
    old_merit = merit[y0:y1, x0:x1]
    better = cv2.compare(new_merit, old_merit, cv2.CMP_GT)
    shown = cv2.remap(image, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    cv2.copyTo(shown, better, grey[y0:y1, x0:x1])
    cv2.max(new_merit, old_merit, old_merit)


def _to_swath(
    place: np.ndarray, point: np.ndarray, ahead: np.ndarray, outward: complex
) -> tuple[np.ndarray, np.ndarray]:
    """For map places: the share of the way from first knot to last, and the ground range."""
    frame = (1 / ahead).astype(np.complex64)[:, None, None]
    local = (place - point.astype(np.complex64)[:, None, None]) * frame
    past = local.real  # metres ahead of each knot's beam
    share = past[:-1] / np.maximum(past[:-1] - past[1:], 1e-3)
    share[1:] = np.maximum(share[1:], 0)
    share[:-1] = np.minimum(share[:-1], 1)
    out = local.imag * np.float32(outward.imag)
    across = out[0] + (np.clip(share, 0, 1) * (out[1:] - out[:-1])).sum(axis=0)
    return np.clip(share.mean(axis=0), -1e3, 1e3), across
