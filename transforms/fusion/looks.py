"""Bins what passes saw into H3 cells."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...schemas.settings import Settings
from . import earth
from .arrays import spread, starts, unpack
from .labels import Labels
from .passes import pass_number
from .placing import Piece, Sighting
from .strips import STEPS, STRIP, cover, sample

WHOLE = 4096  # shares are whole numbers, so that their sums do not depend on the order
_BATCH_M2 = 20_000  # ground binned at once: small enough for the processor's cache
_SPREAD = 2.0  # standard deviations over which a detection's confidence is spread

# A part of one pass's look at one cell: either ground that was seen, or a detection.
LOOK = np.dtype(
    [
        ("h3", "<u8"),
        ("pass", "<u8"),
        ("khz", "<u2"),
        ("seen", "<u2"),
        ("suited", "<u2"),
        ("pod", "<u2"),
        ("beam_deg", "<u2"),
        ("label", "<u2"),
        ("confidence", "<u2"),  # zero in a part that tells of ground
        ("under", "<u2"),  # 1 where the cell lies under the detected object itself
    ]
)


def binning_resolution(settings: Settings) -> int:
    """Coarse cells would hide gaps, so they are rolled up from cells of this size."""
    return max(settings.h3_resolution, 14)


def bin_looks(pieces: Sequence[Piece], settings: Settings, labels: Labels) -> list[bytes]:
    """Each piece's looks, as LOOK rows. They can be grouped by any H3 parent and fused apart."""
    resolution = binning_resolution(settings)
    strips = unpack((piece.strips for piece in pieces), STRIP)
    owners = np.repeat(np.arange(len(pieces)), [len(p.strips) // STRIP.itemsize for p in pieces])
    found = [b""] * len(pieces)

    def hand_out(owner: np.ndarray, looks: np.ndarray) -> None:
        first = starts(owner).tolist()
        for a, b in zip(first, [*first[1:], len(looks)], strict=False):
            found[owner[a]] += looks[a:b].tobytes()

    for batch in _batches(strips):
        rows, looks = _ground(strips[batch], resolution, labels.target.max_resolution_m)
        hand_out(owners[batch][rows], looks)
    hits = [(k, s) for k, p in enumerate(pieces) for s in p.sightings if not s.detection.weak]
    for at in range(0, len(hits), 200):
        owner, sightings = zip(*hits[at : at + 200], strict=True)
        rows, looks = _heat(sightings, resolution, labels)
        hand_out(np.array(owner)[rows], looks)
    return found


def _batches(strips: np.ndarray) -> Iterator[slice]:
    area_m2 = np.cumsum(strips["radius_m"] * STEPS)
    first = starts(area_m2 // _BATCH_M2).tolist()
    return (slice(a, b) for a, b in zip(first, [*first[1:], len(strips)], strict=False))


def _spacing_m(resolution: int) -> float:
    """A square grid this fine has a point in even the smallest hexagon."""
    return 0.57 * earth.cell_side_m(resolution)


def _cells_under(
    rows: np.ndarray, points: np.ndarray, resolution: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distinct cells, by row."""
    cells = earth.cells_at(points, resolution)
    order = np.argsort(cells, kind="stable")
    order = order[starts(cells[order], rows[order])]
    order.sort()
    return rows[order], cells[order]


def _ground(
    strips: np.ndarray, resolution: int, max_resolution_m: float
) -> tuple[np.ndarray, np.ndarray]:
    side_m = earth.cell_side_m(resolution)
    rows, cells = _cells_under(*sample(strips, _spacing_m(resolution), side_m / 2), resolution)
    view = cover(strips, rows, earth.centres(cells), side_m, max_resolution_m)
    looks = np.zeros(len(rows), LOOK)
    looks["h3"], looks["pass"], looks["khz"] = cells, strips["pass"][rows], strips["khz"][rows]
    for name in ("seen", "suited"):
        looks[name] = np.rint(np.minimum(getattr(view, name), 1) * WHOLE)
    # Where a yawing boat sweeps ground twice, it is still one look.
    looks["pod"] = np.rint(view.pod / np.maximum(view.suited, 1) * WHOLE)
    looks["beam_deg"] = np.rint(earth.bearing(view.beam))
    touched = np.flatnonzero(looks["seen"])
    return rows[touched], looks[touched]


def _heat(
    sightings: Sequence[Sighting], resolution: int, labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Full confidence under each box, fading around it as far as its position is in doubt."""
    found = [s.detection for s in sightings]
    origin = earth.points_of(found)
    ahead = earth.unit([d.heading_deg for d in found])
    along, across, confidence = np.array([(d.along_m, d.across_m, d.confidence) for d in found]).T
    sigma_m = np.array([min(math.hypot(s.own_m, s.shared_m), 5.0) for s in sightings])
    side_m, spacing_m = earth.cell_side_m(resolution), _spacing_m(resolution)
    slack_m = 0.3 * side_m
    rim_m = _SPREAD * sigma_m + side_m
    lines, forward_m = spread(-along / 2 - rim_m, along / 2 + rim_m, spacing_m)
    width_m = (across / 2 + rim_m)[lines]
    line, outward_m = spread(-width_m, width_m, spacing_m)
    rows = lines[line]
    points = earth.moved(origin[rows], (forward_m[line] + 1j * outward_m) * ahead[rows])
    rows, cells = _cells_under(rows, points, resolution)

    place = earth.steps(origin[rows], earth.centres(cells)) * ahead[rows].conj()
    outside_m = np.hypot(
        np.maximum(abs(place.real) - along[rows] / 2, 0),
        np.maximum(abs(place.imag) - across[rows] / 2, 0),
    )
    under = (outside_m == 0) | (cells == earth.cells_at(origin, resolution)[rows])
    off = np.where(under, 0, np.maximum(outside_m - slack_m, 0.1) / sigma_m[rows])
    looks = np.zeros(len(rows), LOOK)
    looks["h3"], looks["under"] = cells, under
    looks["pass"] = np.array([pass_number(s.pass_id) for s in sightings], np.uint64)[rows]
    looks["label"] = np.array([labels.numbers[d.label] for d in found])[rows]
    looks["confidence"] = np.ceil(confidence[rows] * np.exp(-off * off / 2) * WHOLE)
    near = np.flatnonzero((off <= _SPREAD) & (looks["confidence"] > 0))
    return rows[near], looks[near]
