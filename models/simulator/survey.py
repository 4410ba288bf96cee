"""A survey to simulate: the scene, the sonar, how the boat moves and what its instruments log."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pyproj import Geod

from ...schemas.pings import DEFAULT_VESSEL
from .noise import wander
from .route import Line, Route
from .scene import Scene

_EARTH = Geod(ellps="WGS84")


@dataclass(frozen=True, kw_only=True)
class Sonar:
    range_m: float = 15.0
    samples: int = 2048  # a side
    ping_hz: float = 50.0
    frequencies_khz: tuple[float, ...] = (900.0,)  # lower ones have wider beams and reach farther
    bits: int = 8  # or 16
    log: bool = False  # samples are decibels, not amplitudes
    beam_deg: float = 0.4  # along the track, at the highest frequency
    pulse_m: float = 0.04  # the resolution in range
    reach_m: float | None = None  # where the bed's echo sinks into noise; 1.7 ranges by default


@dataclass(frozen=True, kw_only=True)
class Boat:
    speed_mps: float = 1.0
    surge: float = 0.08  # the speed's standard deviation, as a share of it
    altitude_m: float = 2.5
    altitude_sd_m: float = 0.15
    yaw_deg: float = 0.4
    crab_deg: float = 0.0  # heading less course, as in a cross current
    turn_radius_m: float = 6.0
    layback_m: float = 0.0  # the transducer follows the boat's path this far behind
    # (seconds, metres run) in place of a speed, for stops, drifting and going astern.
    progress: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Navigation:
    """Errors are standard deviations, for east and north each."""

    fix_hz: float | None = 1.0  # a fix is repeated until the next; None gives each ping its own
    drift_m: float = 0.4  # wanders over minutes
    jitter_m: float = 0.03  # new with each fix
    pass_offset_m: float = 0.5  # new with each line
    compass_deg: float | None = 0.5  # None logs no heading
    logs_altitude: bool = True
    logs_layback: bool = True


EXACT = Navigation(fix_hz=None, drift_m=0, jitter_m=0, pass_offset_m=0, compass_deg=0)


class Pose(NamedTuple):
    east_m: np.ndarray
    north_m: np.ndarray
    heading: np.ndarray  # radians
    altitude_m: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Survey:
    scene: Scene
    lines: tuple[Line, ...]
    sonar: Sonar = Sonar()
    boat: Boat = Boat()
    navigation: Navigation = Navigation()
    latitude: float = 53.47  # of the origin; Lake Dąbie
    longitude: float = 14.66
    start: datetime = datetime(2026, 6, 1, 9, tzinfo=UTC)
    duration_s: float | None = None  # by default, until the last line ends
    seed: int = 0
    vessel: str = DEFAULT_VESSEL

    @cached_property
    def route(self) -> Route:
        return Route(self.lines, self.boat.turn_radius_m)

    @property
    def start_us(self) -> int:
        return round(self.start.timestamp() * 1e6)

    @property
    def end_s(self) -> float:
        if self.duration_s is not None:
            return self.duration_s
        if self.boat.progress:
            return self.boat.progress[-1][0]
        return self.route.length_m / self.boat.speed_mps

    @property
    def pings(self) -> int:
        """The count at each frequency."""
        return round(self.end_s * self.sonar.ping_hz)

    @cached_property
    def line_times_s(self) -> np.ndarray:
        """When the transducer begins and ends each line."""
        times_s = np.arange(0, self.end_s + 1)
        return np.interp(self.route.spans_m, np.maximum.accumulate(self._run_m(times_s)), times_s)

    @cached_property
    def pass_offsets_m(self) -> np.ndarray:
        """The east and north error that every fix of a line shares."""
        rng = np.random.default_rng((self.seed, 0))
        return rng.normal(0, self.navigation.pass_offset_m, (len(self.lines), 2))

    def _wander(self, signal: int, times_s: np.ndarray, period_s: float) -> np.ndarray:
        return wander((self.seed, signal), times_s, period_s)

    def _run_m(self, times_s: np.ndarray) -> np.ndarray:
        boat = self.boat
        if boat.progress:
            return np.interp(times_s, *np.transpose(boat.progress))
        lead_s = self._wander(1, times_s, 40) - self._wander(1, np.zeros(1), 40)
        return boat.speed_mps * (times_s + lead_s * boat.surge * 5)

    def pose(self, times_s: np.ndarray) -> Pose:
        """Where the transducer truly is."""
        boat = self.boat
        east, north, course = self.route.at(self._run_m(times_s))
        heading = course + np.radians(boat.crab_deg + boat.yaw_deg * self._wander(2, times_s, 14))
        altitude = boat.altitude_m + boat.altitude_sd_m * self._wander(3, times_s, 70)
        return Pose(east, north, heading, np.maximum(altitude, 0.3 * boat.altitude_m))

    def logged(self, times_s: np.ndarray) -> dict[str, np.ndarray | float]:
        """The navigation columns of pings at these times."""
        navigation, pose = self.navigation, self.pose(times_s)
        rate = navigation.fix_hz
        fixed_s = np.floor(times_s * rate + 1e-6) / rate if rate else times_s
        run_m = self._run_m(fixed_s)
        position = list(self.route.at(run_m + self.boat.layback_m)[:2])
        for axis in (0, 1):
            offsets = self.pass_offsets_m[:, axis].repeat(2)
            position[axis] += np.interp(run_m, self.route.spans_m.ravel(), offsets)
            position[axis] += navigation.drift_m * self._wander(4 + axis, fixed_s, 400)
            position[axis] += navigation.jitter_m * self._wander(6 + axis, fixed_s, 0.37)
        latitude, longitude = self.to_geographic(*position)
        columns: dict = {"latitude": latitude, "longitude": longitude}
        if navigation.compass_deg is not None:
            error = navigation.compass_deg * self._wander(8, times_s, 120)
            columns["heading_deg"] = (np.degrees(pose.heading) + error) % 360
        if navigation.logs_altitude:
            columns["altitude_m"] = pose.altitude_m
        if navigation.logs_layback and self.boat.layback_m:
            columns["layback_m"] = self.boat.layback_m
        return columns

    def to_geographic(
        self, east_m: np.ndarray, north_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Latitudes and longitudes. The scene's plane is azimuthal equidistant at the origin."""
        x, y = self._origins(len(east_m))
        azimuth = np.degrees(np.arctan2(east_m, north_m))
        longitude, latitude, _ = _EARTH.fwd(x, y, azimuth, np.hypot(east_m, north_m))
        return latitude, longitude

    def to_local(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Metres east and north."""
        x, y = self._origins(len(latitude))
        azimuth, _, distance_m = _EARTH.inv(x, y, longitude, latitude)
        return distance_m * np.sin(np.radians(azimuth)), distance_m * np.cos(np.radians(azimuth))

    def _origins(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full(count, float(self.longitude)), np.full(count, float(self.latitude))
