"""Evidence made straight from geometry, without pings, for testing what comes after the detector.

Places are complex, `north + 1j * east` in metres from an origin, and go to degrees through
PROJ's geodesics, which share nothing with the engine's arithmetic.
"""

from dataclasses import dataclass, field

import h3
import numpy as np
from msgspec.structs import replace
from pyproj import Geod
from swathmap.schemas.cards import Label, ModelCard, Scale
from swathmap.schemas.evidence import Detection, Evidence, Stretch, Swath, Track
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.fuse import fuse

GEOD = Geod(ellps="WGS84")
CARD = ModelCard(
    "test",
    "dense",
    (
        Scale(0.05, (Label("body", 0.5, 0.2), Label("cone", 0.5, 0.1)), 2.0),
        Scale(0.25, (Label("wreck", 0.5, 1.0),), 15.0),
    ),
    0.15,
)
START_S = 1_800_000_000 - 3  # where a window begins


@dataclass
class Thing:
    place: complex
    confidence: float = 0.9
    label: str | None = "body"  # None is a highlight that the detector ignores
    size_m: tuple[float, float] = (1.6, 0.6)  # along and across the track
    passes: tuple[int, ...] | None = None  # the lines that detect it; None for all in range


@dataclass
class Voyage:
    """A boat that runs lines at 1 m/s, and turns between them without a swath."""

    lines: list[tuple[complex, complex]]
    things: list[Thing] = field(default_factory=list)
    offsets: list[complex] | None = None  # each line's GPS error
    layback_m: float = 0.0
    recorded: bool = False
    vessel: str = "boat"
    origin: tuple[float, float] = (51.4, -2.6)
    start_s: int = START_S
    near_m: float = 1.0
    far_m: float = 15.0
    resolution_m: float = 0.05
    frequencies: tuple[float, ...] = (990.0,)
    jitter_m: float = 0.0
    range_bias_m: float = 0.0
    seed: int = 0

    def degrees(self, places):
        places = np.asarray(places, complex)
        origin = [np.full(places.shape, value) for value in self.origin[::-1]]
        longitude, latitude, _ = GEOD.fwd(*origin, np.angle(places, deg=True), abs(places))
        return np.asarray(latitude).tolist(), np.asarray(longitude).tolist()

    def place(self, found):
        """Of anything with a latitude and a longitude."""
        return self.place_at(found.latitude, found.longitude)

    def place_at(self, latitude, longitude):
        azimuth, _, metres = GEOD.inv(*self.origin[::-1], longitude, latitude)
        return metres * np.exp(1j * np.radians(azimuth))

    def cell_places(self, cells):
        """The centres of a table's cells."""
        centres = (h3.cell_to_latlng(h3.int_to_str(cell)) for cell in cells["h3"].to_pylist())
        return np.array([self.place_at(*centre) for centre in centres])

    def fused(self, reviews=(), **settings):
        return fuse(self.evidence(), Settings(**settings), CARD, reviews)

    def evidence(self):
        boat, line = self._seconds()
        seconds = np.arange(len(boat))
        ahead = np.gradient(boat)
        for k, (start, end) in enumerate(self.lines):
            ahead[line == k] = end - start
        ahead /= abs(ahead)
        arc = np.concatenate([[-1e4, 0], abs(np.diff(boat)).cumsum()])
        fish = np.interp(arc[1:] - self.layback_m, arc, [boat[0] - 1e4 * ahead[0], *boat])
        errors = np.array(self.offsets or [0j] * len(self.lines), complex)
        fixes = boat + np.interp(seconds, seconds[line >= 0], errors[line[line >= 0]])
        latitude, longitude = self.degrees(fixes)
        heading = (np.angle(ahead, deg=True) % 360).tolist()
        times = ((self.start_s + seconds) * 1_000_000).tolist()

        def track(a, b):
            return Track(times[a:b], latitude[a:b], longitude[a:b], heading[a:b])

        seen = self._detections(fish, fixes, ahead, line, times)
        found = []
        for first in range(0, len(boat) - 1, 6):
            stretches, boxes = [], seen.get(first // 6, [])
            for k in sorted(set(line[first : first + 7].tolist()) - {-1}):
                knots = first + np.flatnonzero(line[first : first + 7] == k)
                if len(knots) > 1:
                    stretches.append(self._stretch(track(knots[0], knots[-1] + 1), boxes))
            found.append(
                Evidence(
                    vessel=self.vessel,
                    window=(self.start_s + first + 3) // 6,
                    first_us=times[first],
                    last_us=times[first] + 5_980_000,
                    pings=300,
                    rejected={},
                    notes={},
                    path=track(first, first + 6),
                    stretches=stretches,
                    detections=[box for box in boxes if box.label],
                )
            )
        return found

    def _seconds(self):
        """The boat's place each second, and its line or else -1."""
        places, lines = [], []
        for k, (start, end) in enumerate(self.lines):
            ahead = (end - start) / abs(end - start)
            if places:
                was = places[-1] - places[-2]
                t = np.linspace(0, 1, 400)
                a, b, c, d = places[-1], places[-1] + 15 * was, start - 15 * ahead, start
                curve = (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
                arc = np.concatenate([[0], abs(np.diff(curve)).cumsum()])
                turn = np.interp(np.linspace(0, arc[-1], int(arc[-1]) + 1)[1:-1], arc, curve)
                places += turn.tolist()
                lines += [-1] * len(turn)
            count = int(abs(end - start)) + 1
            places += (start + ahead * np.arange(count)).tolist()
            lines += [k] * count
        return np.array(places, complex), np.array(lines)

    def _stretch(self, track, boxes):
        count = len(track.time_us) - 1
        ranges = ([self.near_m] * count, [self.far_m] * count, [self.resolution_m] * count)
        lit = {
            side: [
                (
                    (box.time_us - track.time_us[0]) / 1e6 / count,
                    box.ground_range_m,
                    4 + 5 * box.confidence,
                )
                for box in boxes
                if not box.label and box.side == side
            ]
            for side in ("port", "starboard")
        }
        swaths = [
            Swath(side, khz, *ranges, 0.1, b"", highlights=lit[side])
            for khz in self.frequencies
            for side in ("port", "starboard")
        ]
        return Stretch(
            track, [3.0] * (count + 1), self.layback_m if self.recorded else None, swaths
        )

    def _detections(self, fish, fixes, ahead, line, times):
        rng = np.random.default_rng(self.seed)
        found = {}
        places = np.array([thing.place for thing in self.things], complex)
        for k in range(len(self.lines)):
            seconds = np.flatnonzero(line == k)[:-1]
            seconds = seconds[abs(np.gradient(fish)[seconds] - ahead[seconds]) < 0.05]
            if not len(seconds):
                continue
            from_start = (places - fish[seconds[0]]) / ahead[seconds[0]]
            in_range = (abs(from_start.imag) > self.near_m) & (abs(from_start.imag) < self.far_m)
            for number in np.flatnonzero(in_range).tolist():
                thing = self.things[number]
                if thing.passes is not None and k not in thing.passes:
                    continue
                steps = (thing.place - fish[seconds]) / ahead[seconds]
                abeam = np.flatnonzero((steps.real >= 0) & (steps.real < 1))
                if not len(abeam):
                    continue
                second, step = seconds[abeam[0]], steps[abeam[0]]
                jitter = complex(*rng.normal(0, self.jitter_m, 2))
                jitter += self.range_bias_m * np.sign(step.imag) * 1j * ahead[second]
                latitude, longitude = self.degrees(fixes[second] + step * ahead[second] + jitter)
                found.setdefault(second // 6, []).extend(
                    Detection(
                        id=f"{self.vessel}-{self.start_s}-{k}-{number}-{khz:g}",
                        label=thing.label,
                        confidence=thing.confidence,
                        weak=thing.confidence < 0.5,
                        vessel=self.vessel,
                        side="starboard" if step.imag > 0 else "port",
                        frequency_khz=khz,
                        time_us=times[second] + int(step.real * 1e6),
                        ping=int(second) * 50,
                        latitude=latitude,
                        longitude=longitude,
                        heading_deg=float(np.angle(ahead[second], deg=True) % 360),
                        ground_range_m=float(abs(step.imag)),
                        slant_range_m=float(np.hypot(step.imag, 3)),
                        altitude_m=3.0,
                        along_m=thing.size_m[0],
                        across_m=thing.size_m[1],
                        length_m=max(thing.size_m),
                        width_m=min(thing.size_m),
                    )
                    for khz in self.frequencies
                )
        return found


def with_swaths(evidence, change):
    """The evidence with `change(swath, times_s)` for each swath. Times are of its intervals."""

    def changed(stretch):
        times_s = np.array(stretch.track.time_us[:-1]) // 1_000_000 - START_S
        return replace(stretch, swaths=[change(swath, times_s) for swath in stretch.swaths])

    return [replace(e, stretches=[changed(s) for s in e.stretches]) for e in evidence]


def crossed(length_m=60.0):
    """Out and back on either side of the origin, and the same again across."""
    half = length_m / 2
    lines = [(-half - 6j, half - 6j), (half + 6j, -half + 6j)]
    return lines + [(a * 1j, b * 1j) for a, b in lines]


def lawn(count, length_m=100.0, spacing_m=12.0):
    """Lines north and back south, stepping east."""
    ends = [(k * spacing_m * 1j, length_m + k * spacing_m * 1j) for k in range(count)]
    return [line[::-1] if k % 2 else line for k, line in enumerate(ends)]


def rocks(rng, count, north_m, east_m, confidence=(0.2, 0.8), label="body"):
    """Things scattered over the given spans."""
    return [
        Thing(
            complex(rng.uniform(*north_m), rng.uniform(*east_m)),
            float(rng.uniform(*confidence)),
            label,
        )
        for _ in range(count)
    ]
