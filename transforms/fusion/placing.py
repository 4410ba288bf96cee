"""Moves a pass from where the GPS antenna was to where the transducer was."""

import math
from itertools import pairwise, zip_longest
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ...schemas.evidence import Detection, Swath, Track
from ...schemas.maps import Pass
from ...schemas.settings import Settings
from . import earth
from .passes import Run, pass_number
from .strips import STEPS, STRIP
from .towing import along, towed
from .tracks import join_tracks

MAX_AVERAGED = 6  # GPS errors drift slowly, so more passes than this do not shrink them further
_HEADING_ERROR = math.radians(1.5)

HIGHLIGHT = np.dtype(
    [
        ("pass", "<u8"),
        ("point", "<f8", 3),
        ("beam", "<c8"),  # unit steps
        ("course", "<c8"),
        ("range_m", "<f4"),
        ("strength", "<f4"),
    ]
)


class Shift(msgspec.Struct, frozen=True, array_like=True):
    """What alignment found for a pass."""

    layback_m: float = 0.0  # for stretches that have none set or recorded
    north_m: float = 0.0
    east_m: float = 0.0
    frame: str = ""  # passes that were brought into line with each other share a frame
    tied: int = 1  # how many do


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """A detection on the map. Errors are standard deviations along each axis."""

    pass_id: str
    detection: Detection
    own_m: float
    shared_m: float  # the error that it shares with everything in its frame
    frame: str


class Piece(msgspec.Struct, frozen=True, array_like=True):
    """One stretch of a pass, on the map."""

    pass_id: str
    vessel: str
    track: Track
    layback_m: float
    strips: bytes  # of STRIP
    sightings: list[Sighting]
    highlights: bytes  # of HIGHLIGHT


def beam_deg(heading_deg: float, side: str) -> float:
    return heading_deg + (90 if side == "starboard" else -90)


def bearing_variance(sine_of_crab: Any) -> Any:
    """Crab is either a current, which does no harm, or a compass error of that whole size."""
    return _HEADING_ERROR**2 + (sine_of_crab / 2) ** 2


def place(run: Run, shift: Shift, settings: Settings) -> list[Piece]:
    """A piece for each leg."""
    tracks = [leg.stretch.track for leg in run.legs]
    counts = [len(track.time_us) for track in tracks]
    bounds = np.cumsum([0, *counts]).tolist()
    known = (leg.stretch.layback_m for leg in run.legs)
    laybacks = [shift.layback_m if metres is None else metres for metres in known]
    time_us = np.array([t for track in tracks for t in track.time_us])
    latitude, longitude, heading = (
        np.array([value for track in tracks for value in getattr(track, name)])
        for name in ("latitude", "longitude", "heading_deg")
    )
    antenna = fish = earth.to_points(latitude, longitude)
    turn, steady = np.zeros(len(antenna)), np.ones(len(antenna), bool)
    if any(laybacks):
        layback = np.repeat(laybacks, counts)
        for seam in bounds[1:-1]:  # cable that pays out must not tear the swath
            layback[seam] = layback[seam - 1]
        fish, turn, steady = towed(antenna, time_us, heading, layback, run, settings)
        heading = (heading + turn) % 360
    if shift.north_m or shift.east_m:
        fish = earth.moved(fish, np.array(complex(shift.north_m, shift.east_m)))
    if fish is not antenna:
        latitude, longitude = earth.to_degrees(fish)

    strips = _strips(run, bounds, time_us, fish, heading, steady)
    lit = _highlights(run, bounds, fish, heading)
    detections = [detection for leg in run.legs for detection in leg.detections]
    lagging = [False] * len(detections)
    if detections and fish is not antenna:
        detections, lagging = _carried(detections, time_us, antenna, fish, turn, steady)
    seen = iter(zip(detections, lagging, strict=True))
    shared_m = settings.gps_error_m / math.sqrt(min(shift.tied, MAX_AVERAGED))
    columns = (latitude.tolist(), longitude.tolist(), heading.tolist())
    pieces = []
    for k, leg in enumerate(run.legs):
        track = Track(tracks[k].time_us, *(c[bounds[k] : bounds[k + 1]] for c in columns))
        sightings = [
            Sighting(
                run.id, found, _own_m(found, lags * laybacks[k]), shared_m, shift.frame or run.id
            )
            for _, (found, lags) in zip(leg.detections, seen, strict=False)
        ]
        pieces.append(Piece(run.id, run.vessel, track, laybacks[k], strips[k], sightings, lit[k]))
    return pieces


def whole_pass(
    pass_id: str, vessel: str, tracks: list[Track], layback_m: float, shift: Shift
) -> Pass:
    track = join_tracks(tracks)
    return Pass(
        id=pass_id,
        vessel=vessel,
        start_us=track.time_us[0],
        end_us=track.time_us[-1],
        track=track,
        layback_m=layback_m,
        east_m=shift.east_m,
        north_m=shift.north_m,
    )


def _carried(
    detections: list[Detection],
    time_us: np.ndarray,
    antenna: np.ndarray,
    fish: np.ndarray,
    turn_deg: np.ndarray,
    steady: np.ndarray,
) -> tuple[list[Detection], list[bool]]:
    """Detections moved with the transducer, and which of them it saw while turning."""
    knots = time_us - time_us[0]
    when = np.array([d.time_us for d in detections]) - time_us[0]
    found = earth.points_of(detections)
    turn = np.angle(np.interp(when, knots, earth.unit(turn_deg)), deg=True)
    reach = earth.steps(along(when, knots, antenna), found) * earth.unit(turn)
    latitude, longitude = earth.to_degrees(earth.moved(along(when, knots, fish), reach))
    moved = [
        replace(d, latitude=lat, longitude=lon, heading_deg=(d.heading_deg + by) % 360)
        for d, lat, lon, by in zip(
            detections, latitude.tolist(), longitude.tolist(), turn.tolist(), strict=True
        )
    ]
    return moved, (np.interp(when, knots, steady) < 1).tolist()


def _own_m(detection: Detection, swinging_m: float) -> float:
    askew = math.sqrt(bearing_variance(math.sin(math.radians(detection.crab_deg))))
    size_m = max(detection.along_m, detection.across_m)
    return math.hypot(0.3, 0.1 * size_m, detection.ground_range_m * askew, 0.15 * swinging_m)


def _highlights(
    run: Run, bounds: list[int], points: np.ndarray, heading_deg: np.ndarray
) -> list[bytes]:
    """Each leg's highlights."""
    rows, totals = [], [0]
    for leg, (first, end) in zip(run.legs, pairwise(bounds), strict=True):
        rows += [
            (first + min(down, 0.999) * (end - 1 - first), beam_deg(0, swath.side), *more)
            for swath in leg.stretch.swaths
            for down, *more in swath.highlights
        ]
        totals.append(len(rows))
    found = np.zeros(len(rows), HIGHLIGHT)
    if rows:
        knot, aside_deg, found["range_m"], found["strength"] = np.array(rows).T
        k = knot.astype(np.intp)
        found["pass"] = pass_number(run.id)
        found["beam"] = earth.unit(heading_deg[k] + aside_deg)
        found["course"] = earth.unit(earth.bearing(earth.steps(points[k], points[k + 1])))
        abeam = points[k] + (points[k + 1] - points[k]) * (knot - k)[:, None]
        found["point"] = earth.moved(abeam, found["range_m"] * found["beam"])
    return [found[a:b].tobytes() for a, b in pairwise(totals)]


def _bands(swath: Swath) -> list[tuple[list[float], list[float]]]:
    """Near and far ranges of the ground before the first shadow, then before the second, and on."""
    if not swath.hidden:
        return [(swath.near_m, swath.far_m)]
    spans = [[(near, far)] for near, far in zip(swath.near_m, swath.far_m, strict=True)]
    for interval, from_m, to_m in sorted(swath.hidden):
        near, far = spans[interval].pop()
        spans[interval] += [(near, min(from_m, far)), (max(to_m, near), far)]
    bands = zip_longest(*spans, fillvalue=(0.0, 0.0))
    return [([near for near, _ in band], [far for _, far in band]) for band in bands]


def _strips(
    run: Run,
    bounds: list[int],
    time_us: np.ndarray,
    points: np.ndarray,
    heading_deg: np.ndarray,
    steady: np.ndarray,
) -> list[bytes]:
    """Each leg's strips."""
    heads, totals = [], [0]
    near_m: list[float] = []
    far_m: list[float] = []
    reach_m: list[float] = []
    resolution_m: list[float] = []
    for leg, first, end in zip(run.legs, bounds, bounds[1:], strict=False):
        for swath in leg.stretch.swaths:
            side, khz = (1 if swath.side == "starboard" else -1), round(swath.frequency_khz) % 2**16
            for near, far in _bands(swath):
                at = len(near_m) - first
                heads += [(k, end - 1, at, side, khz) for k in range(first, end - 1, STEPS)]
                near_m += near
                far_m += far
                reach_m += swath.far_m
                resolution_m += swath.resolution_m
        totals.append(len(heads))
    strips = np.zeros(len(heads), STRIP)
    if heads:
        start, last, offset, strips["side"], strips["khz"] = np.array(heads).T
        knots = np.minimum(start[:, None] + np.arange(STEPS + 1), last[:, None])
        left = np.minimum(knots[:, :-1], last[:, None] - 1)
        columns = np.array([near_m, far_m, reach_m, resolution_m])
        inner, outer, reach, resolution = columns[:, left + offset[:, None]]
        seen = (outer > inner) & steady[left] & steady[left + 1]
        altitude = np.array([a for leg in run.legs for a in leg.stretch.altitude_m])
        strips["pass"] = pass_number(run.id)
        strips["origin"] = origin = points[(start + knots[:, -1]) // 2]
        strips["time_us"] = time_us[knots]
        strips["knot"] = earth.steps(origin[:, None], points[knots])
        strips["ahead"] = earth.unit(heading_deg)[knots]
        strips["altitude_m"] = np.nan_to_num(altitude[left])
        strips["near_m"], strips["far_m"] = np.where(seen, inner, 0), np.where(seen, outer, 0)
        strips["reach_m"] = np.where(seen, reach, 0).max(axis=1)
        strips["resolution_m"] = np.where(seen, resolution, 0)
        strips["radius_m"] = abs(strips["knot"]).max(axis=1) + strips["far_m"].max(axis=1)
    return [strips[a:b].tobytes() for a, b in pairwise(totals)]
