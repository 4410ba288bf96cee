"""Suppression across tiles, windows and frequencies: one sighting for each object in each pass."""

import cmath
import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ...schemas.evidence import Detection
from . import earth
from .labels import Labels
from .placing import Sighting

LARGE_M = 6.0  # an object this long may come in pieces
_SAME_VIEW_US = 40_000_000  # a vessel's reports of one object lie closer than this
_SEAM_M = 0.25  # by how much two windows may differ on a position
_PIECE_GAP_M = 3.0


def size_m(detection: Detection) -> float:
    return max(detection.along_m, detection.across_m)


def suppress(sightings: Iterable[Sighting], labels: Labels, overlap: float) -> list[Sighting]:
    """Merges a vessel's repeated reports of an object. The result is by vessel and time."""
    ordered = sorted(sightings, key=_when)
    found = [s.detection for s in ordered]
    points = earth.points_of(found)
    rivals = _rivals(found, points, labels, overlap)
    target = labels.target.name

    def strength(k: int) -> tuple:
        d = found[k]
        return d.weak, d.label != target, d.cut, -d.confidence, k

    taken: set[int] = set()
    kept = [s for k, s in enumerate(ordered) if k not in rivals]
    for best in sorted(rivals, key=strength):
        if best in taken:
            continue
        taken.add(best)
        group = [best]
        for k in group:
            if k == best or _extends(found[k], found[best]):
                fresh = [other for other in rivals[k] if other not in taken]
                taken.update(fresh)
                group += fresh
        kept.append(_merged([ordered[k] for k in group], points[group]))
    return sorted(kept, key=_when)


def _when(sighting: Sighting) -> tuple:
    return sighting.detection.vessel, sighting.detection.time_us, sighting.detection.id


def _extends(piece: Detection, best: Detection) -> bool:
    alike = piece.label == best.label and piece.weak == best.weak
    return alike and (piece.cut or size_m(piece) >= LARGE_M)


def _rivals(
    found: list[Detection], points: np.ndarray, labels: Labels, overlap: float
) -> dict[int, list[int]]:
    """For each detection that has any, the others that show the same object."""
    time_us = np.array([d.time_us for d in found])
    vessel = np.array([d.vessel for d in found])
    size, altitude = np.reshape([(size_m(d), d.altitude_m) for d in found], (-1, 2)).T
    reach_m = size + (_PIECE_GAP_M + altitude) * (size >= LARGE_M) + _SEAM_M
    rivals: dict[int, list[int]] = {}
    first = np.arange(len(found))
    for lag in range(1, len(found)):  # each with the next, then the next but one, while in time
        first = first[first + lag < len(found)]
        soon = time_us[first + lag] - time_us[first] <= _SAME_VIEW_US
        first = first[soon & (vessel[first + lag] == vessel[first])]
        if not len(first):
            break
        apart_m = earth.distances(points[first], points[first + lag])
        close = first[apart_m < reach_m[first] + reach_m[first + lag]]
        steps = earth.steps(points[close], points[close + lag]).tolist() if len(close) else []
        for i, step in zip(close.tolist(), steps, strict=True):
            a, b = found[i], found[i + lag]
            if labels.scales[a.label] == labels.scales[b.label] and _same(a, b, step, overlap):
                rivals.setdefault(i, []).append(i + lag)
                rivals.setdefault(i + lag, []).append(i)
    return rivals


def _same(a: Detection, b: Detection, step: complex, overlap: float) -> bool:
    if math.cos(math.radians(a.heading_deg - b.heading_deg)) < 0.7:
        return False  # the boat has come round for another look
    step *= cmath.rect(1, -math.radians(a.heading_deg))
    along = min((a.along_m + b.along_m) / 2 - abs(step.real), a.along_m, b.along_m)
    across = min((a.across_m + b.across_m) / 2 - abs(step.imag), a.across_m, b.across_m)
    if min(size_m(a), size_m(b)) >= LARGE_M:
        nadir_m = a.altitude_m * (a.side != b.side)
        return along > -_PIECE_GAP_M and across > -_PIECE_GAP_M - nadir_m
    if (a.cut or b.cut) and a.label == b.label:
        return along > -_SEAM_M and across > 0
    smaller = min((d.along_m + _SEAM_M) * (d.across_m + _SEAM_M) for d in (a, b))
    return max(along + _SEAM_M, 0) * max(across + _SEAM_M, 0) > overlap * smaller


def _merged(group: list[Sighting], points: np.ndarray) -> Sighting:
    """The first of the group, grown to hold the pieces that it lacks.

    It takes the earliest id, which therefore stays the same while later windows arrive.
    """
    best = group[0].detection
    alike = [k for k, s in enumerate(group) if s.detection.label == best.label]
    merged = replace(
        best,
        id=min((s for s in group if s.detection.weak == best.weak), key=_when).detection.id,
        confidence=max(group[k].detection.confidence for k in alike),
    )
    parts = [k for k in alike if k == 0 or _extends(group[k].detection, best)]
    if len(parts) > 1:
        ahead = earth.unit(best.heading_deg)
        middle = earth.steps(points[0], points[parts]) * ahead.conj()
        centre = np.stack([middle.real, middle.imag], axis=1)
        sizes = np.array([(group[k].detection.along_m, group[k].detection.across_m) for k in parts])
        low, high = (centre - sizes / 2).min(axis=0), (centre + sizes / 2).max(axis=0)
        along_m, across_m = (high - low).tolist()
        if best.cut or along_m * across_m > 1.6 * best.along_m * best.across_m:
            forward_m, right_m = ((low + high) / 2).tolist()
            point = earth.moved(points[0], np.array(complex(forward_m, right_m) * ahead))
            latitude, longitude = map(float, earth.to_degrees(point))
            growth = math.hypot(along_m, across_m) / math.hypot(best.along_m, best.across_m)
            range_m = abs(best.ground_range_m + right_m * (1 if best.side == "starboard" else -1))
            times = [group[k].detection.time_us for k in parts]
            merged = replace(
                merged,
                time_us=(min(times) + max(times)) // 2,
                latitude=latitude,
                longitude=longitude,
                ground_range_m=range_m,
                slant_range_m=math.hypot(range_m, best.altitude_m),
                along_m=along_m,
                across_m=across_m,
                length_m=max(best.length_m * growth, 0.9 * max(along_m, across_m)),
                width_m=max(group[k].detection.width_m for k in parts),
                cut=False,
            )
    return replace(group[0], detection=merged, own_m=max(group[0].own_m, 0.1 * size_m(merged)))
