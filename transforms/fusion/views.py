"""Which passes had a view of a point, and how good it was."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...schemas.cards import Label
from ...schemas.maps import ContactLook
from . import earth
from .arrays import near_pairs, starts, unpack
from .passes import pass_name
from .placing import HIGHLIGHT, Piece
from .strips import STRIP, abeam_us, cover

_ECHO_M = 1.2
_SQUARE_M = 3.0  # the ground around a point that a pass should have seen


class Ground(NamedTuple):
    strips: np.ndarray
    highlights: np.ndarray
    vessels: Mapping[str, str]  # by pass id

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> "Ground":
        strips = unpack((piece.strips for piece in pieces), STRIP)
        highlights = unpack((piece.highlights for piece in pieces), HIGHLIGHT)
        return cls(strips, highlights, {piece.pass_id: piece.vessel for piece in pieces})


def echoes_at(points: np.ndarray, ground: Ground) -> list[set[str]]:
    """For each point, the passes that saw something stand there, whatever it looked like."""
    found: list[set[str]] = [set() for _ in points]
    lit = ground.highlights
    if len(points) and len(lit):
        point, rows = near_pairs(points, lit["point"], np.full(len(lit), _ECHO_M))
        for k, number in zip(point.tolist(), lit["pass"][rows].tolist(), strict=True):
            found[k].add(pass_name(number))
    return found


def looks_at(
    points: np.ndarray, labels: Sequence[Label], ground: Ground
) -> list[list[ContactLook]]:
    """For each point, in time order, a miss from each pass that saw most of the ground there."""
    strips, _, vessels = ground
    found: list[list[ContactLook]] = [[] for _ in points]
    if not len(points) or not len(strips):
        return found
    point, rows = near_pairs(points, strips["origin"], strips["radius_m"] + _SQUARE_M)
    if not len(point):
        return found
    keys = (strips["time_us"][rows, 0], strips["side"][rows], strips["khz"][rows])
    order = np.lexsort((*keys, strips["pass"][rows], point))
    point, rows = point[order], rows[order]
    limits = np.array([label.max_resolution_m for label in labels])
    view = cover(strips, rows, points[point], _SQUARE_M, limits[point])
    passes = strips["pass"][rows]
    channels = starts(point, passes, strips["khz"][rows])
    suited, pod = np.add.reduceat(view.suited, channels), np.add.reduceat(view.pod, channels)
    ends = np.append(channels[1:], len(rows))
    best: dict[tuple[int, int], tuple[float, int]] = {}
    for k in np.flatnonzero(suited >= 0.5).tolist():
        pair = int(channels[k] + view.suited[channels[k] : ends[k]].argmax())
        key = (int(point[pair]), int(passes[pair]))
        best[key] = max(best.get(key, (0.0, pair)), (float(pod[k] / max(suited[k], 1)), pair))
    chosen = np.array([pair for _, pair in best.values()], np.intp)
    side = strips["side"][rows[chosen]]
    columns = zip(
        best.items(),
        abeam_us(strips, rows[chosen], points[point[chosen]]).tolist(),
        side.tolist(),
        view.range_m[chosen].tolist(),
        earth.bearing(view.beam[chosen] * side * -1j).tolist(),
        strict=True,
    )
    for ((k, number), (chance, _)), time_us, sign, range_m, heading_deg in columns:
        look = ContactLook(
            pass_id=pass_name(number),
            vessel=vessels[pass_name(number)],
            time_us=time_us,
            side="starboard" if sign > 0 else "port",
            ground_range_m=round(max(range_m, 0.0), 2),
            heading_deg=round(heading_deg, 1),
            confidence=0.0,
            pod=round(chance, 3),
        )
        found[k].append(look)
    return [sorted(looks, key=lambda look: (look.time_us, look.pass_id)) for looks in found]
