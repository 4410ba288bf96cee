"""A smooth track from repeated, rounded and sometimes wild fixes, and where it runs straight."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...schemas.settings import Settings
from .plane import Plane
from .runs import Pings
from .windows import AHEAD_US

STEP_S = 0.5  # between knots, on the clock, so that neighbouring windows share them
MAX_SPEED_MPS = 40.0  # anything faster is a fault of the navigation
_AHEAD_S = AHEAD_US / 1e6
_MAX_BEHIND_S = 20.0
_MAX_FIX_GAP_S = 15.0
_COURSE_ERROR = 0.045  # radians; smoothing reaches further back until noise is this small
_TURN_STEPS = 5  # each way; a turn must last, since yaw does not end a pass
_STUCK_COMPASS = np.radians(30)  # of course made good while the heading never stirs
_MAX_CRAB = np.radians(45)

# Why the ground abeam of a step was not looked at. Index 0 is a usable step.
REASONS = ("", "no position", "stopped", "turning", "drifting or reversing")


@dataclass(frozen=True)
class Course:
    """Knots of a smoothed track. `state` has an index into REASONS for each step between them."""

    plane: Plane
    time_s: np.ndarray
    point: np.ndarray
    heading: np.ndarray  # radians, unwrapped
    crab: np.ndarray  # heading less course, radians
    along_m: np.ndarray
    located: np.ndarray
    state: np.ndarray
    dropped_s: np.ndarray  # the times of fixes that were thrown out

    def along_at(self, time_s: np.ndarray | float) -> np.ndarray:
        return np.interp(time_s, self.time_s, self.along_m)

    def time_at(self, along_m: np.ndarray) -> np.ndarray:
        return np.interp(along_m, self.along_m, self.time_s)

    def pose_at(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions and headings."""
        return (
            np.interp(time_s, self.time_s, self.point),
            np.interp(time_s, self.time_s, self.heading),
        )

    def straight_spans(self) -> Iterator[tuple[float, float]]:
        edges = np.flatnonzero(np.diff(self.state == 0, prepend=False, append=False))
        return zip(*self.time_s[edges].reshape(-1, 2).T.tolist(), strict=True)


def smooth_course(pings: Pings, settings: Settings) -> Course | None:
    """The track of one run, or None if it has no position at all."""
    latitude, longitude, time = pings["latitude"], pings["longitude"], pings["time_s"]
    known = (np.abs(latitude) < 90) & (np.abs(longitude) <= 360)
    rows = np.flatnonzero(known & ((latitude != 0) | (longitude != 0)))
    if not len(rows):
        return None
    fresh = _fresh_fixes(rows, time, latitude, longitude)
    central = fresh[np.argsort(latitude[fresh])[len(fresh) // 2]]
    plane = Plane(float(latitude[central]), float(longitude[central]))
    fix_s, fixes = time[fresh], plane.points(latitude[fresh], longitude[fresh])
    keep, jumps_s, noise_m = _screen(fix_s, fixes)
    dropped_s = np.concatenate([fix_s[~keep], time[(latitude == 0) & (longitude == 0)]])

    knots = STEP_S * np.arange(time[0] // STEP_S, time[-1] // STEP_S + 2)
    point, velocity, located = _fit(knots, fix_s[keep], fixes[keep], jumps_s, noise_m)
    trailing = fix_s[np.flatnonzero(keep).max(initial=-1) + 1 :]  # wild fixes that end the log
    located &= _near_fixes(knots, fix_s[keep], time[rows[0]], trailing.min(initial=time[rows[-1]]))
    course = np.unwrap(np.angle(velocity))
    compass = _compass(knots, pings, course[located], settings)
    heading = course if compass is None else compass
    crab = np.angle(np.exp(1j * (heading - course)))

    # A position that has stopped changing is a boat at rest as far as anyone can tell.
    reported = np.bincount((time[rows] // STEP_S - knots[0] / STEP_S).astype(int), None, len(knots))
    silent = np.convolve(reported, np.ones(5))[2:-2] == 0
    turning = np.minimum(_turn_rate(course), _turn_rate(heading)) > settings.max_turn_dps
    faults = [
        (~located & silent) | (np.abs(velocity) > MAX_SPEED_MPS),
        ~located | (np.abs(velocity) < settings.min_speed_mps),
        turning,
        np.abs(crab) > _MAX_CRAB,
    ]
    state = np.zeros(len(knots) - 1, int)
    for reason, fault in reversed(list(enumerate(faults, 1))):
        state[fault[1:] | fault[:-1]] = reason
    state[np.diff(np.searchsorted(jumps_s, knots)) > 0] = 1
    along = np.concatenate([[0], np.cumsum(np.abs(np.diff(point)) * (state == 0) + 1e-9)])
    return Course(plane, knots, point, heading, crab, along, located, state, dropped_s)


def _fresh_fixes(
    rows: np.ndarray, time_s: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """The pings at which a position first appears, four a second at most."""
    moved = (np.diff(latitude[rows]) != 0) | (np.diff(longitude[rows]) != 0)
    new, held = np.append(True, moved), np.append(~moved, False)
    # Where positions begin or resume, one that is then repeated may have been old already.
    waited_s = np.diff(time_s[rows], prepend=-np.inf)
    timely = new & ~(held & (waited_s > max(0.25, 3 * median(waited_s))))
    fresh = rows[timely if timely.sum() >= 3 else new]
    return fresh[np.diff(time_s[fresh] // 0.25, prepend=-np.inf) > 0]


def _screen(time_s: np.ndarray, fixes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Which fixes to keep, when the position stepped for good, and the fixes' scatter in metres."""
    keep = np.ones(len(fixes), bool)
    if len(fixes) < 4:
        return keep, np.empty(0), 0.0
    steps_s = np.diff(time_s)
    velocity = np.diff(fixes) / steps_s
    kinks = np.abs(np.diff(velocity)) * np.minimum(steps_s[1:], steps_s[:-1])
    noise_m = median(kinks) / 2.9  # the median length of a 2-D second difference, in sigmas
    if kinks.max() < 2.0 + 6 * noise_m:
        return keep, np.empty(0), noise_m

    def jumps(rows: np.ndarray) -> np.ndarray:
        dt, step = np.diff(time_s[rows]), np.diff(fixes[rows])
        near = np.clip(np.arange(len(dt)) - 4, 0, max(len(dt) - 9, 0))[:, None]
        around = (step / dt)[near + np.arange(min(9, len(dt)))]
        expected = dt * (np.median(around.real, axis=1) + 1j * np.median(around.imag, axis=1))
        return np.abs(step - expected) > 2.0 + 6 * noise_m + 0.4 * np.abs(expected)

    group = np.concatenate([[0], np.cumsum(jumps(np.arange(len(fixes))))])
    first, last = np.searchsorted(group, group), np.searchsorted(group, group, "right") - 1
    keep = (time_s[last] - time_s[first] >= 2.5) | (group[-1] == 0)
    rows = np.flatnonzero(keep)
    if len(rows) < 2:
        return keep, np.empty(0), noise_m
    # Good fixes between two wild ones form a short group too. They lie where the kept ones point.
    nearest = np.rint(np.interp(time_s, time_s[rows], np.arange(len(rows)))).astype(int)
    drift = np.gradient(fixes[rows], time_s[rows])[nearest] * (time_s - time_s[rows[nearest]])
    keep |= np.abs(fixes - fixes[rows[nearest]] - drift) < 1.5 + 6 * noise_m
    rows = np.flatnonzero(keep)
    return keep, time_s[rows[1:][jumps(rows)]], noise_m


def _fit(
    knots: np.ndarray, time_s: np.ndarray, fixes: np.ndarray, jumps_s: np.ndarray, noise_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Local straight-line fits: position, velocity, and whether there were fixes to fit."""
    if len(fixes) < 2:
        return np.zeros(len(knots), complex), np.zeros(len(knots), complex), knots < -np.inf
    steps_s = np.diff(time_s)
    interval = median(steps_s)
    lag = min(len(fixes) - 1, max(1, round(5 / interval)))
    speed = median(np.abs(fixes[lag:] - fixes[:-lag]) / (time_s[lag:] - time_s[:-lag]))
    needed_s = (27 * noise_m**2 * interval / (_COURSE_ERROR * max(speed, 0.1)) ** 2) ** (1 / 3)
    behind_s = min(max(needed_s - _AHEAD_S, _AHEAD_S, 3 * interval), _MAX_BEHIND_S)
    ahead_s = max(_AHEAD_S, 1.5 * interval)

    offset = time_s - knots[:, None]
    scaled = offset / np.where(offset > 0, ahead_s, behind_s)
    # The faint tail keeps a fit defined across a missed fix or two.
    weight = np.maximum(1 - scaled * scaled, 1e-4 * (np.abs(scaled) < 2.5))
    if len(jumps_s):
        era = np.searchsorted(jumps_s, time_s, "right")
        weight *= era == np.searchsorted(jumps_s, knots)[:, None]
    moment = weight * offset
    s0, s1, s2 = weight.sum(1), moment.sum(1), (moment * offset).sum(1)
    determinant = s0 * s2 - s1 * s1
    fitted = determinant > 1e-7
    determinant[~fitted] = np.inf
    t0, t1 = (weight * fixes).sum(1), (moment * fixes).sum(1)
    point, velocity = (s2 * t0 - s1 * t1) / determinant, (s0 * t1 - s1 * t0) / determinant

    return point, velocity, fitted


def _near_fixes(knots: np.ndarray, fix_s: np.ndarray, first_s: float, last_s: float) -> np.ndarray:
    """The knots that lie between two close fixes, given when positions begin and end.

    The track runs on past the outermost fix only where the log ends before another was due.
    """
    interval = median(np.diff(fix_s)) if len(fix_s) > 1 else 0.0
    longest_s = min(max(4.5, 2.5 * interval), _MAX_FIX_GAP_S)
    due_s = min(max(1.5, 1.2 * interval), longest_s)
    before = first_s - STEP_S if len(fix_s) and fix_s[0] - first_s <= due_s else -np.inf
    beyond = last_s + STEP_S if len(fix_s) and last_s - fix_s[-1] <= due_s else np.inf
    ends = np.concatenate([[-np.inf, before], fix_s, [beyond, np.inf]])
    after = np.searchsorted(ends, knots + 1e-9 * (knots <= before))
    return ends[after] - ends[after - 1] <= longest_s


def _compass(
    knots: np.ndarray, pings: Pings, course: np.ndarray, settings: Settings
) -> np.ndarray | None:
    """The logged heading at the knots, smoothed over two seconds, if there is one to use."""
    logged = pings["heading_deg"]
    known = np.isfinite(logged)
    if settings.heading == "course" or known.mean() < 0.5 or not logged[known].any():
        return None
    if len(course) and np.ptp(course) > _STUCK_COMPASS and np.ptp(logged[known]) == 0:
        return None
    turn = np.radians(logged[known] + np.float32(settings.heading_offset_deg))
    nearest = np.rint((pings["time_s"][known] - knots[0]) / STEP_S).astype(int)
    sums = np.bincount(nearest, np.cos(turn), len(knots)) + 1j * np.bincount(
        nearest, np.sin(turn), len(knots)
    )
    sums = np.convolve(sums, [1, 2, 3, 2, 1])[2:-2]
    heard = sums != 0
    return np.interp(knots, knots[heard], np.unwrap(np.angle(sums[heard])))


def _turn_rate(bearing: np.ndarray) -> np.ndarray:
    """Degrees a second, over a few seconds about each knot."""
    index = np.arange(len(bearing))
    later = np.minimum(index + _TURN_STEPS, index[-1])
    earlier = np.maximum(later - 2 * _TURN_STEPS, 0)
    return np.degrees(np.abs(bearing[later] - bearing[earlier])) / ((later - earlier) * STEP_S)


def median(values: np.ndarray) -> float:
    """The upper median. On short arrays it is ten times as quick as `np.median`."""
    return float(np.sort(values, axis=None)[values.size // 2])
