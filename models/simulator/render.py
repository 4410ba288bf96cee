"""Echo power from geometry, for pings and for tiles alike.

Power is relative to a flat, plain bed at the same range. The ray that grazes a point at height z
and ground range y lands on the bed at y * altitude / (altitude - z). A surface is lit where that
landing moves outward; it takes the sound that the bed would have had there, which leaves the
shadow, and sends it back from its own slant range, which makes the highlight.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from .bed import Bed
from .scene import Thing

_APART_M = 1e6  # keeps a running minimum from passing between separate parts
_BEAM_BANDS = 6  # of range, each with one beam width
_LEAST_CLEARANCE = 0.02  # of the altitude; anything taller casts a shadow without end


@dataclass(frozen=True)
class View:
    """One side's fans of sound: a row for each, and evenly spaced columns of range."""

    east_m: np.ndarray
    north_m: np.ndarray
    bearing: np.ndarray  # of the beam; radians clockwise from north
    altitude_m: np.ndarray
    time_s: np.ndarray
    start_m: float  # where the first column begins
    step_m: float
    columns: int
    slant: bool  # columns are slant range, as in pings; or else ground range, as in tiles

    @property
    def ranges_m(self) -> np.ndarray:
        return (self.start_m + (np.arange(self.columns) + 0.5) * self.step_m).astype(np.float32)

    def column_of(self, ground_m: np.ndarray, drop_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Where the echo falls of a point that is `drop_m` below the transducer."""
        squared = ground_m**2 + drop_m**2
        if not self.slant:
            squared = np.maximum(squared - self.altitude_m[rows] ** 2, 0)
        return (np.sqrt(squared) - self.start_m) / self.step_m


@dataclass(frozen=True)
class Imprint:
    """What one object does to a part of the picture: `power * shade + echo`."""

    window: tuple[slice, slice]
    shade: np.ndarray
    echo: np.ndarray
    box: tuple[float, float, float, float]  # round the echo; x0, y0, x1, y1 in the view


def bed_power(bed: Bed, view: View) -> np.ndarray:
    """The bed's echo, with the shadows of its own relief. The water column is zero."""
    altitude = view.altitude_m.astype(np.float32)[:, None]
    ranges = view.ranges_m
    if view.slant:
        ground = cv2.sqrt(np.maximum(ranges**2 - altitude**2, 0))
    else:
        ground = np.tile(np.maximum(ranges, 0), (len(altitude), 1))
    east, north = (
        ground * along.astype(np.float32)[:, None] + start.astype(np.float32)[:, None]
        for start, along in (
            (view.east_m, np.sin(view.bearing)),
            (view.north_m, np.cos(view.bearing)),
        )
    )
    height, power = bed.sample(east, north)
    landing = ground / np.maximum(1 - height / altitude, _LEAST_CLEARANCE)
    np.maximum.accumulate(landing, axis=1, out=landing)
    lit = landing[:, 1:] - landing[:, :-1]
    lit /= ground[:, 1:] - ground[:, :-1] + 1e-9
    power[:, 1:] *= lit * np.sqrt(np.minimum(lit, 4))
    power[:, 0] *= ground[:, 0] > 0
    return power


def imprint(thing: Thing, view: View) -> Imprint | None:
    """An object's highlight and shadow, or None if the view misses it."""
    sin, cos = np.sin(view.bearing), np.cos(view.bearing)
    east, north = thing.east_m - view.east_m, thing.north_m - view.north_m
    out, aside = east * sin + north * cos, east * cos - north * sin
    radius, (since, until) = thing.radius_m, thing.present_s
    end_m = view.start_m + view.columns * view.step_m
    crossing = (np.abs(aside) < radius) & (out > -radius) & (out < end_m + radius)
    rows = np.flatnonzero(crossing & (view.time_s >= since) & (view.time_s < until))
    if not len(rows):
        return None

    relief = thing.relief
    cell_m = relief.step_m * thing.scale
    step_m = max(cell_m, view.step_m / 3)
    offsets = np.arange(-radius - step_m, radius + step_m, step_m)
    turn = (view.bearing[rows] - np.radians(thing.heading_deg))[:, None]
    sin, cos, miss = np.sin(turn), np.cos(turn), aside[rows, None]
    height, width = relief.layers.shape[:2]
    x = ((offsets * cos + miss * sin) / cell_m + (width - 1) / 2).astype(np.float32)
    y = ((miss * cos - offsets * sin) / cell_m + (height - 1) / 2).astype(np.float32)
    cut = cv2.remap(relief.layers, x, y, cv2.INTER_LINEAR)
    # Interpolating to the empty surround would drape a skirt from a raised edge to the bed.
    solid = cv2.remap(relief.layers, x, y, cv2.INTER_NEAREST)
    cut = np.where((solid[..., 1:2] > 0) | (solid[..., :1] == 0), solid, cut)
    beside = cv2.remap(relief.layers, x + np.float32(sin), y + np.float32(cos), cv2.INTER_LINEAR)
    ground = out[rows, None] + offsets
    top, bottom = cut[..., 0] * thing.scale * (ground > 0), cut[..., 1] * thing.scale

    altitude = view.altitude_m[rows, None]
    far = ground / np.maximum(1 - top / altitude, _LEAST_CLEARANCE) * (top > 0)
    near = ground / np.maximum(1 - bottom / altitude, _LEAST_CLEARANCE) - step_m
    # The lowest ray that a round body stops touches its underside, some way behind its front.
    parts = np.cumsum(top <= 0, axis=1) * _APART_M
    near = np.minimum.accumulate((near + parts)[:, ::-1], axis=1)[:, ::-1] - parts
    near[:, 1:] = np.maximum(near[:, 1:], np.maximum.accumulate(far, axis=1)[:, :-1])
    lit = (top > 0) & (far > near)
    if not lit.any():
        return None

    rise = np.diff(top, axis=1, prepend=0)[lit] / step_m
    lean = (beside[..., 0] - cut[..., 0])[lit] / relief.step_m
    rows = rows[np.nonzero(lit)[0]]
    ground, far, near, altitude = ground[lit], far[lit], near[lit], view.altitude_m[rows]
    drop = altitude - top[lit]
    slant = np.hypot(ground, drop)
    facing = ((rise * ground + drop) / slant / np.sqrt(1 + rise**2 + lean**2)).clip(0.03, 1)
    # Lambert's law, softened: real beds hold up better at low grazing angles than it says.
    gain = np.sqrt(facing * slant / altitude) + relief.gloss * facing**16
    shadow = view.column_of(near, altitude, rows), view.column_of(far, altitude, rows)
    foot = np.clip(altitude * ground / np.maximum(near + step_m, 1e-3), drop, altitude)
    first, last = view.column_of(ground, drop, rows), view.column_of(ground, foot, rows)
    first, last = np.minimum(first, last) - 0.5, np.maximum(first, last) + 0.5
    caught = np.minimum(shadow[1] - shadow[0], 12 * (last - first))
    level = caught * gain * cut[..., 2][lit] * thing.strength / (last - first)

    left = max(int(min(first.min(), shadow[0].min())), 0)
    right = min(int(max(last.max(), shadow[1].max())) + 1, view.columns)
    if right <= left:
        return None
    shape = (rows[-1] + 1 - rows[0], right - left)
    blocked = _spread(rows - rows[0], shadow[0] - left, shadow[1] - left, 1.0, shape)
    echo = _spread(rows - rows[0], first - left, last - left, level, shape)
    window = np.s_[rows[0] : rows[-1] + 1, left:right]
    box = (float(first.min()), float(rows[0]), float(last.max()), float(rows[-1] + 1))
    return Imprint(window, np.maximum(1 - blocked, 0), echo, box)


def _spread(
    rows: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    level: np.ndarray | float,
    shape: tuple[int, int],
) -> np.ndarray:
    """The sum of level stretches with fractional ends, as a running sum of their edges."""
    width = shape[1] + 2
    edges = np.zeros(shape[0] * width)
    for places, sign in ((starts, level), (ends, -level)):
        part, whole = np.modf(places.clip(0, shape[1]))
        index = rows * width + whole.astype(np.intp)
        edges += np.bincount(index, sign * (1 - part), len(edges))
        edges += np.bincount(index + 1, sign * part, len(edges))
    return np.maximum(edges.reshape(-1, width).cumsum(1)[:, :-2], 0).astype(np.float32)


def stamp_all(power: np.ndarray, marks: list[Imprint]) -> None:
    """Draws the objects from far to near, so that the nearer ones shade the farther."""
    for mark in sorted(marks, key=lambda mark: -mark.box[0]):
        power[mark.window] *= mark.shade
        power[mark.window] += mark.echo


def spread_beam(power: np.ndarray, near_rows: float, far_rows: float) -> np.ndarray:
    """Blurs along the track by a beam whose half-power width grows from column 0 to the last."""
    bands = np.array_split(power, min(_BEAM_BANDS, power.shape[1]), axis=1)
    widths = near_rows + (far_rows - near_rows) * (np.arange(len(bands)) + 0.5) / len(bands)
    return np.hstack(
        [
            cv2.GaussianBlur(band, (1, 2 * int(width) + 3), 0, sigmaY=max(width / 2.355, 0.1))
            for band, width in zip(bands, widths, strict=True)
        ]
    )
