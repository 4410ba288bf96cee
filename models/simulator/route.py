"""Survey lines, and the path that a boat steers along and between them."""

from collections.abc import Sequence
from itertools import product
from math import acos, atan2, cos, dist, pi, radians, sin

import numpy as np

Place = tuple[float, float]  # metres east and north
Line = tuple[Place, Place]


def ahead(place: Place, bearing: float, distance_m: float) -> Place:
    return place[0] + distance_m * sin(bearing), place[1] + distance_m * cos(bearing)


def bearing_of(line: Line) -> float:
    return atan2(line[1][0] - line[0][0], line[1][1] - line[0][1])


def lawnmower(
    count: int,
    length_m: float,
    spacing_m: float = 12.0,
    heading_deg: float = 0.0,
    centre: Place = (0.0, 0.0),
) -> tuple[Line, ...]:
    """Parallel lines run in turn each way. The first is on `heading_deg`, the next to its right."""
    bearing = radians(heading_deg)
    lines = []
    for i in range(count):
        middle = ahead(centre, bearing + pi / 2, (i - (count - 1) / 2) * spacing_m)
        half_m = (-1) ** i * length_m / 2
        lines.append((ahead(middle, bearing, -half_m), ahead(middle, bearing, half_m)))
    return tuple(lines)


def _turn(before: Line, after: Line, radius_m: float) -> list[tuple[float, float]]:
    """The shortest arc, straight and arc from one line to the next, as lengths and curvatures."""
    leave, join = bearing_of(before), bearing_of(after)
    ways = []
    for first, second in product((1, -1), repeat=2):  # 1 is to starboard
        centres = (
            ahead(before[1], leave + first * pi / 2, radius_m),
            ahead(after[0], join + second * pi / 2, radius_m),
        )
        apart_m = dist(*centres)
        if first == second:
            straight_m, bearing = apart_m, bearing_of(centres) if apart_m > 1e-6 else join
        elif apart_m > 2 * radius_m:
            straight_m = (apart_m**2 - 4 * radius_m**2) ** 0.5
            bearing = bearing_of(centres) + first * acos(straight_m / apart_m)
        else:
            continue
        arcs = (first * (bearing - leave), second * (join - bearing))
        out_m, in_m = ((arc + 1e-6) % (2 * pi) * radius_m for arc in arcs)
        ways.append([(out_m, first / radius_m), (straight_m, 0.0), (in_m, second / radius_m)])
    return min(ways, key=lambda way: sum(length_m for length_m, _ in way))


class Route:
    """Lines joined by turns. Before the first line and after the last it runs straight on."""

    def __init__(self, lines: Sequence[Line], turn_radius_m: float) -> None:
        pieces = []  # distance at its start, east, north, bearing, curvature
        spans = []
        run_m, bearing = 0.0, bearing_of(lines[0])
        for i, line in enumerate(lines):
            turn = _turn(line, lines[i + 1], turn_radius_m) if i + 1 < len(lines) else []
            spans.append((run_m, run_m + dist(*line)))
            place = line[0]
            for length_m, curvature in [(dist(*line), 0.0), *turn]:
                pieces.append((run_m, *place, bearing, curvature))
                swing = length_m * curvature
                place = ahead(place, bearing + swing / 2, length_m * np.sinc(swing / 2 / pi))
                run_m, bearing = run_m + length_m, bearing + swing
        self._pieces = np.array(pieces)
        self.spans_m = np.array(spans)  # where each line begins and ends
        self.length_m = run_m

    def at(self, run_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """East, north and course in radians, after these distances."""
        index = np.maximum(np.searchsorted(self._pieces[:, 0], run_m, "right") - 1, 0)
        start_m, east, north, bearing, curvature = self._pieces[index].T
        swing = (run_m - start_m) * curvature
        chord_m, toward = (run_m - start_m) * np.sinc(swing / 2 / pi), bearing + swing / 2
        return east + chord_m * np.sin(toward), north + chord_m * np.cos(toward), bearing + swing
