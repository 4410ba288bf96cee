"""Where nobody has looked, and lines that would put that right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from rasterio import Affine, features

from ...schemas.maps import Contact, Line, Pass
from . import earth
from .arrays import among
from .cells import roll_up_rows, searched_m2
from .placing import beam_deg

MAX_LINES = 200
_MAX_PIXELS = 2_000_000  # a larger area is judged by coarser cells, each searched only if whole
_MAX_FRAME_PIXELS = 30_000_000
_SITE_M = 20_000.0
_ENCLOSED_M = 50.0  # without an area, gaps of up to twice this between passes count
_EDGE_M = 2.0  # of a swath, lost to part-covered cells and steering
_WORTH_A_LINE_M2 = 25.0
_LEAST_LINE_M = 20.0
_CARRY_ON_M = 40.0  # over searched ground, rather than end a line and start another
_SECOND_LOOK_M = 50.0
_SECOND_LOOKS = 5


class Reach(NamedTuple):
    """The ground ranges that the sonar sees on each side."""

    near_m: float = 1.5
    far_m: float = 15.0


@dataclass(frozen=True)
class Plan:
    """Shapes are in WGS 84."""

    area: shapely.MultiPolygon
    given: bool  # otherwise the area is the ground that the passes enclose
    area_m2: float
    searched_m2: float  # within the area
    mean_pod: float  # over the whole area
    gaps: shapely.MultiPolygon
    lines: list[Line]  # that fill the gaps, in the order to run them


class _Frame:
    """Flat metres about a place, with x along a heading and y to starboard of it."""

    def __init__(self, longitude: float, latitude: float, heading_deg: float = 0.0) -> None:
        self.origin = earth.to_points(latitude, longitude)
        self.heading_deg = heading_deg
        self._longitude, self._ahead = longitude, earth.unit(heading_deg)

    def flat(self, points: np.ndarray) -> np.ndarray:
        step = earth.steps(self.origin, points) / self._ahead
        return np.stack([step.real, step.imag], axis=-1)

    def points(self, xy: np.ndarray) -> np.ndarray:
        step = (xy[..., 0] + 1j * xy[..., 1]) * self._ahead
        sag = np.square(abs(step))[..., None] / (2 * self.origin @ self.origin)
        return earth.moved(self.origin, step) - sag * self.origin

    def from_degrees(self, lonlat: np.ndarray) -> np.ndarray:
        return self.flat(earth.to_points(lonlat[:, 1], lonlat[:, 0]))

    def to_degrees(self, xy: np.ndarray) -> np.ndarray:
        """Longitudes run on past the antimeridian, so that shapes stay whole."""
        latitude, longitude = earth.to_degrees(self.points(xy))
        longitude -= 360 * np.round((longitude - self._longitude) / 360)
        return np.stack([longitude, latitude], axis=-1)

    def line(self, start: Sequence[float], end: Sequence[float], **more: float | str) -> Line:
        latitude, longitude = earth.to_degrees(self.points(np.array([start, end])))
        a, b = zip(longitude.round(7).tolist(), latitude.round(7).tolist(), strict=True)
        heading_deg = round((self.heading_deg + 180 * (end[0] < start[0])) % 360, 1)
        length_m = round(math.dist(start, end), 1)
        return Line(start=a, end=b, heading_deg=heading_deg, length_m=length_m, **more)  # type: ignore[arg-type]


def plan_search(
    area: shapely.MultiPolygon | None, cells: np.ndarray, passes: Sequence[Pass], reach: Reach
) -> Plan:
    """The gaps in an area, given sorted CELL rows, and lines that would fill them."""
    parts = list(area.geoms) if area else _enclosed(passes, reach)
    cells = cells[cells["searched"] > 0]
    centres = earth.centres(cells["h3"])
    area_m2 = done_m2 = found_m2 = 0.0
    gaps = []
    lines: list[Line] = []
    for part in parts:
        frame = _frame_for(part, passes)
        flat = shapely.transform(part, frame.from_degrees)
        near = np.flatnonzero(earth.distances(frame.origin, centres) < flat.exterior.length + 100)
        inside = cells[near[shapely.contains_xy(flat, frame.flat(centres[near]))]]
        area_m2 += flat.area
        done_m2 += min(searched_m2(inside), flat.area)
        inside["searched"] = inside["pod"]
        found_m2 += searched_m2(inside)
        water, missed, grid = _missed(flat, frame, cells[near], _MAX_PIXELS / len(parts))
        shapes = features.shapes(missed.view(np.uint8), missed, transform=grid)
        outlines = shapely.simplify([shapely.geometry.shape(s) for s, _ in shapes], 0.7 * grid.a)
        gaps += shapely.transform(outlines, frame.to_degrees).tolist()
        lines += _filling(water, missed, grid, frame, reach, MAX_LINES - len(lines))
    return Plan(
        shapely.MultiPolygon(parts),
        bool(area),
        round(area_m2, 1),
        round(done_m2, 1),
        round(found_m2 / area_m2, 3) if area_m2 else 0.0,
        shapely.MultiPolygon(gaps),
        lines,
    )


def second_look(contact: Contact) -> Line:
    """A line that would put a contact to starboard, seen from the least tried direction."""
    tried = earth.unit([beam_deg(look.heading_deg, look.side) for look in contact.looks])
    beams_deg = np.arange(0, 360, 5)
    # The opposite direction shows the same outline, so a look across is worth more.
    cosine = (earth.unit(beams_deg)[:, None] * tried.conj()).real
    fresh_deg = beams_deg[(cosine**2 + 0.5 * cosine).max(axis=1, initial=-1).round(3).argmin()]
    range_m = 8.0
    if contact.best:
        range_m = max(2.5 * contact.best.detection.altitude_m, 6.0)
        range_m = min(range_m, max(6.0, *(look.ground_range_m for look in contact.looks)))
        range_m += contact.best.detection.length_m / 2
    frame = _Frame(contact.longitude, contact.latitude, float(fresh_deg - 90))
    half_m = _SECOND_LOOK_M / 2 + range_m
    return frame.line((-half_m, -range_m), (half_m, -range_m), contact_id=contact.id)


def second_looks(contacts: Sequence[Contact]) -> list[Line]:
    """For the best contacts that one pass alone has seen, or that another has missed."""
    doubtful = [
        contact
        for contact in contacts
        if contact.status == "unreviewed"
        and contact.passes_detected < max(contact.passes_looked, 2)
    ]
    return [second_look(contact) for contact in doubtful[:_SECOND_LOOKS]]


def _enclosed(passes: Sequence[Pass], reach: Reach) -> list[shapely.Polygon]:
    """The swaths and the ground between them. Unlike a hull, it keeps off a river's banks."""
    sites: list[tuple[_Frame, list[shapely.Geometry]]] = []
    for found in passes:
        track = np.array([found.track.longitude, found.track.latitude]).T
        start = earth.to_points(track[0, 1], track[0, 0])
        site = next((s for s in sites if earth.distances(s[0].origin, start) < _SITE_M), None)
        if site is None:
            sites.append(site := (_Frame(*track[0]), []))
        line = shapely.LineString(site[0].from_degrees(track)).simplify(0.5)
        site[1].append(line.buffer(reach.far_m, cap_style="flat"))
    parts = []
    for frame, swaths in sites:
        closed = shapely.union_all(swaths).buffer(_ENCLOSED_M).buffer(-_ENCLOSED_M - _EDGE_M)
        parts += shapely.get_parts(
            shapely.transform(closed.simplify(0.5), frame.to_degrees)
        ).tolist()
    return [part for part in parts if part.area > 0]


def _frame_for(part: shapely.Polygon, passes: Sequence[Pass]) -> _Frame:
    """Along most of the passes there, since their gaps run that way; or else along the area."""
    middle = part.centroid
    frame = _Frame(middle.x, middle.y)
    flat = shapely.transform(part, frame.from_degrees)
    ends = [(p.track.longitude[k], p.track.latitude[k]) for p in passes for k in (0, -1)]
    chords = frame.from_degrees(np.reshape(ends, (-1, 2))).reshape(-1, 2, 2)
    chords = chords[shapely.dwithin(flat, shapely.linestrings(chords), _ENCLOSED_M)]
    if not len(chords):
        rim = shapely.get_coordinates(flat.minimum_rotated_rectangle)
        chords = np.stack([rim[:-1], rim[1:]], axis=1)
    step = np.diff(chords, axis=1)[:, 0] @ [1, 1j]
    doubled = step * step / np.maximum(abs(step), 1e-9)  # a line and its reverse count alike
    tried = earth.unit(np.arange(0, 360, 10))
    agrees = np.cos(np.angle(doubled[:, None] / tried)) > 0.85
    usual = doubled[agrees[:, (abs(doubled) @ agrees).argmax()]].sum()
    return _Frame(middle.x, middle.y, float(np.angle(usual, deg=True)) / 2)


def _missed(
    flat: shapely.Polygon, frame: _Frame, cells: np.ndarray, most_pixels: float
) -> tuple[np.ndarray, np.ndarray, Affine]:
    """Rasters of the area and of its unsearched part."""
    west, south, east, north = flat.bounds
    least_m2 = max(flat.area / most_pixels, (east - west) * (north - south) / _MAX_FRAME_PIXELS)
    resolution = earth.resolution_of(cells["h3"][0]) if len(cells) else 14
    pixel_m = earth.cell_side_m(14) / 2
    while pixel_m**2 < least_m2:
        pixel_m *= 2**0.5
    while earth.cell_side_m(resolution) < 1.4 * pixel_m:
        resolution -= 1
    grid = Affine(pixel_m, 0, west, 0, pixel_m, south)
    shape = (math.ceil((north - south) / pixel_m), math.ceil((east - west) / pixel_m))
    water = features.rasterize([flat], shape, transform=grid, dtype="uint8").view(bool)
    coarse = roll_up_rows(cells, resolution)
    whole = coarse["h3"][coarse["searched"] > 0.999]
    missed = water.copy()
    for top in range(0, shape[0], 64):
        row, column = np.nonzero(water[top : top + 64])
        xy = np.stack([column + 0.5, row + top + 0.5], axis=1) * pixel_m + [west, south]
        missed[row + top, column] = ~among(earth.cells_at(frame.points(xy), resolution), whole)
    return water, missed, grid


def _filling(
    water: np.ndarray, missed: np.ndarray, grid: Affine, frame: _Frame, reach: Reach, most: int
) -> list[Line]:
    """Takes the line that gains most, again and again. Lines keep within the area."""
    pixel_m, height = grid.a, len(water)
    near = math.ceil((reach.near_m + _EDGE_M / 2) / pixel_m)
    far = max(int((reach.far_m - _EDGE_M) / pixel_m), near)
    left = np.pad(missed, ((far + 1, far), (0, 0)))  # row r of the area is row r + far + 1 here

    def gains(first: int, last: int) -> np.ndarray:
        """Unsearched pixels abeam of each pixel of some rows."""
        sums = left[first : last + 2 * far + 1].cumsum(axis=0, dtype=np.int16)
        count = last - first
        bands = [sums[k : k + count] for k in (0, far - near + 1, far + near, 2 * far + 1)]
        return (bands[1] - bands[0] + bands[3] - bands[2]) * water[first:last]

    totals = np.concatenate(
        [gains(top, min(top + 256, height)).sum(axis=1) for top in range(0, height, 256)]
    )
    found: list[tuple[int, int, int, float]] = []
    while len(found) < most and totals.max() * pixel_m**2 >= _WORTH_A_LINE_M2:
        best = np.flatnonzero(totals == totals.max())
        best = best[best - best[0] == np.arange(len(best))]
        row = int(best[len(best) // 2 if len(best) <= far else 0])  # centred on a narrow gap
        gain, before = gains(row, row + 1)[0], len(found)
        columns = np.flatnonzero(gain)
        ashore = np.diff((~water[row]).cumsum()[columns]) > 0
        breaks = np.flatnonzero(ashore | (np.diff(columns) * pixel_m > _CARRY_ON_M)) + 1
        for run in np.split(columns, breaks):
            gain_m2 = float(gain[run].sum()) * pixel_m**2
            start, end = _lengthened(water[row], int(run[0]), int(run[-1]) + 1, pixel_m)
            if gain_m2 >= _WORTH_A_LINE_M2 / 2 and (end - start) * pixel_m >= _LEAST_LINE_M:
                found.append((row, start, end, gain_m2))
                left[row + 1 : row + far - near + 2, run] = False
                left[row + far + near + 1 : row + 2 * far + 2, run] = False
        if len(found) > before:
            first, last = max(row - 2 * far, 0), min(row + 2 * far + 1, height)
            totals[first:last] = np.minimum(totals[first:last], gains(first, last).sum(axis=1))
        totals[row] = 0
    lines = []
    for turn, (row, start, end, gain_m2) in enumerate(sorted(found[:most])):
        ends = [(grid.c + x * pixel_m, grid.f + (row + 0.5) * pixel_m) for x in (start, end)]
        lines.append(frame.line(*ends[:: -1 if turn % 2 else 1], gain_m2=round(gain_m2)))
    return lines


def _lengthened(water: np.ndarray, start: int, end: int, pixel_m: float) -> tuple[int, int]:
    """A span of a row, made long enough to steer as far as there is water."""
    while (end - start) * pixel_m < _LEAST_LINE_M:
        before, after = start > 0 and water[start - 1], end < len(water) and water[end]
        if not (before or after):
            break
        start, end = start - int(before), end + int(after)
    return start, end
