"""Decides which sightings from different passes show one object."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, product

from . import earth
from .labels import Labels
from .placing import MAX_AVERAGED, Sighting

# Squared distances, in standard deviations, within which a sighting may join a group.
_GATE = 13.0
_WEAK_GATE = 7.0
_MAX_APART_M = 30.0  # however doubtful the positions

Point = Sequence[float]


class Spot:
    """The mean of sightings that share one frame, and so one GPS error."""

    def __init__(self, point: Point, own_m: float, shared_m: float) -> None:
        self.point, self.own_m2, self.shared_m2 = point, own_m**2, shared_m**2

    def joined(self, other: "Spot") -> "Spot":
        pull = self.own_m2 / (self.own_m2 + other.own_m2)
        point = [a + pull * (b - a) for a, b in zip(self.point, other.point, strict=True)]
        return Spot(point, math.sqrt(pull * other.own_m2), math.sqrt(self.shared_m2))


class Group:
    """One object: at most one sighting from each pass."""

    def __init__(self, sighting: Sighting, point: Point) -> None:
        self.sightings = {sighting.pass_id: sighting}
        self.spots = {sighting.frame: Spot(point, sighting.own_m, sighting.shared_m)}
        self.point = point
        self.variance_m2 = sighting.own_m**2 + sighting.shared_m**2
        self.weak = sighting.detection.weak

    def absorb(self, other: "Group") -> None:
        self.sightings |= other.sightings
        self.weak &= other.weak
        for frame, spot in other.spots.items():
            self.spots[frame] = self.spots[frame].joined(spot) if frame in self.spots else spot
        spots = self.spots.values()
        weights = [1 / (spot.own_m2 + spot.shared_m2) for spot in spots]
        total = sum(weights)
        self.point = [
            sum(weight * spot.point[axis] for weight, spot in zip(weights, spots, strict=True))
            / total
            for axis in range(3)
        ]
        self.variance_m2 = 1 / total
        other.sightings = {}

    def misfit(self, other: "Group") -> float:
        """The squared distance in standard deviations. A shared frame's GPS error cancels."""
        for frame, theirs in other.spots.items():
            if ours := self.spots.get(frame):
                # An echo's centre wanders over its object, however often it has been seen.
                doubt_m2 = 2 * (ours.own_m2 + theirs.own_m2) + 0.2
                return math.dist(ours.point, theirs.point) ** 2 / doubt_m2
        return math.dist(self.point, other.point) ** 2 / (
            self.variance_m2 + other.variance_m2 + 0.4
        )

    def radius_m(self, gps_error_m: float) -> float:
        """Holds the object 95 times in 100. It widens where frames disagree unduly."""
        spots = self.spots.values()
        scatter = sum(math.dist(s.point, self.point) ** 2 / (s.own_m2 + s.shared_m2) for s in spots)
        excess = max(1.0, (scatter + 2) / (2 * len(spots)))
        return 2.45 * math.sqrt(max(self.variance_m2 * excess, gps_error_m**2 / MAX_AVERAGED, 0.1))


class Grid:
    """Finds the numbers filed within `reach_m` of a point, and some further off."""

    def __init__(self, reach_m: float) -> None:
        self._side_m = 2 * reach_m
        self._boxes: dict[tuple[int, ...], list[int]] = {}

    def add(self, point: Point, number: int) -> None:
        self._boxes.setdefault(tuple(int(x // self._side_m) for x in point), []).append(number)

    def near(self, point: Point) -> Iterator[int]:
        lows = [int(x / self._side_m // 0.5 - 1) // 2 for x in point]
        for box in product(*((low, low + 1) for low in lows)):
            yield from self._boxes.get(box, ())


def group_sightings(sightings: Sequence[Sighting], labels: Labels) -> list[Group]:
    """Pass after pass joins the groups so far, which keeps them steady as a survey grows."""
    by_scale: dict[int, list[Group]] = {}
    points = earth.points_of([s.detection for s in sightings]).tolist()
    order = sorted(range(len(sightings)), key=lambda k: _turn(sightings[k]))
    for k in order:
        scale = labels.scales[sightings[k].detection.label]
        by_scale.setdefault(scale, []).append(Group(sightings[k], points[k]))
    return [group for _, singles in sorted(by_scale.items()) for group in _joined(singles)]


def _turn(sighting: Sighting) -> tuple:
    found = sighting.detection
    return found.weak, found.vessel, found.time_us, found.id


def _joined(singles: list[Group]) -> list[Group]:
    """Detections first, so that a weak box cannot take a detection's place."""
    # A group drifts from where it was filed by less than its gate.
    gate_m = math.sqrt(_GATE * (4 * max(g.variance_m2 for g in singles) + 0.4))
    grid = Grid(2 * min(gate_m, _MAX_APART_M))
    groups: list[Group] = []

    def pairs(k: int, group: Group) -> Iterator[tuple[float, int, int]]:
        for number in grid.near(group.point):
            other = groups[number]
            misfit = other.misfit(group)
            fits = misfit < (_WEAK_GATE if group.weak or other.weak else _GATE)
            fits = fits and math.dist(other.point, group.point) < _MAX_APART_M
            if fits and other is not group and other.sightings:
                yield misfit, number, k

    def join(joiners: list[Group]) -> None:
        fits = [fit for place, group in enumerate(joiners) for fit in pairs(place, group)]
        for _, number, k in sorted(fits):
            host, guest = groups[number], joiners[k]
            if (
                host.sightings
                and guest.sightings
                and host.sightings.keys().isdisjoint(guest.sightings)
            ):
                host.absorb(guest)

    for weak, kind in groupby(singles, lambda g: g.weak):
        for _, one_pass in groupby(list(kind), lambda g: next(iter(g.sightings))):
            joiners = list(one_pass)
            join(joiners)
            for group in joiners:
                if group.sightings:
                    grid.add(group.point, len(groups))
                    groups.append(group)
        if not weak:
            join(groups)  # two halves that began far apart may have met since
    return [group for group in groups if group.sightings]
