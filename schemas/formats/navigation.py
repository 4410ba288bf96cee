"""A track from a navigation file, which gives a position for any moment that it covers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from ..errors import UserError
from .fixes import MAX_NAVIGATION_BYTES, Fixes, read_fixes
from .positions import rough_points
from .storage import Opener, file_size, read_at

_DAY_S = 86_400
_GAP_S = (10.0, 120.0)  # a gap is three usual intervals, within these bounds
_OVERHANG_S = 1.0  # the track may stop one fix short of the pings
_STOPPED_S = 3.0


def load_fixes(path: str, crs: str | None, opener: Opener) -> Fixes:
    size = min(file_size(path, opener), MAX_NAVIGATION_BYTES + 1)
    with np.errstate(all="ignore"):
        return read_fixes(path, read_at(path, opener, 0, size), crs)


@dataclass(frozen=True)
class Track:
    path: str
    clock: np.ndarray  # seconds, rising
    latitude: np.ndarray
    longitude: np.ndarray  # unwrapped
    compass: tuple[np.ndarray, np.ndarray]  # a clock of its own, and unwrapped degrees
    jumps: int  # fixes dropped
    daily: bool = False
    offset_s: float = 0.0

    def at(self, time_us: np.ndarray) -> dict[str, np.ndarray]:
        """Ping columns. Heading is among them only if the file has one."""
        time_s = time_us / 1e6 - self.offset_s
        if self.daily:
            middle = (self.clock[0] + self.clock[-1]) / 2
            time_s -= np.round((time_s - middle) / _DAY_S) * _DAY_S
        columns = {
            "latitude": self._between(time_s, self.clock, self.latitude),
            "longitude": (self._between(time_s, self.clock, self.longitude) + 180) % 360 - 180,
        }
        if len(self.compass[0]) > 1:
            columns["heading_deg"] = self._between(time_s, *self.compass) % 360
        return columns

    @cached_property
    def _gap_s(self) -> float:
        return float(np.clip(3 * np.median(np.diff(self.clock)), *_GAP_S))

    def _between(self, time_s: np.ndarray, clock: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Interpolates, but makes nothing up across a gap."""
        before = np.clip(np.searchsorted(clock, time_s) - 1, 0, len(clock) - 2)
        begin, end = clock[before], clock[before + 1]
        covered = (time_s >= begin - _OVERHANG_S) & (time_s <= end + _OVERHANG_S)
        share = np.where(covered & (end - begin <= self._gap_s), time_s - begin, np.nan)
        return values[before] + share / (end - begin) * (values[before + 1] - values[before])

    def why_apart(self, recording: str, first_us: int, last_us: int) -> str:
        first, last = self.clock[0] + self.offset_s, self.clock[-1] + self.offset_s
        shift = first_us / 1e6 - self.clock[0]
        shift = (shift + _DAY_S / 2) % _DAY_S - _DAY_S / 2 if self.daily else shift
        return (
            f"{self.path} ({_spelt(first, self.daily)} to {_spelt(last, self.daily)}) has no fixes "
            f"while {recording} was made ({_spelt(first_us / 1e6)} to {_spelt(last_us / 1e6)}). "
            f"If a clock is off, give --nav-offset SECONDS; {shift:.0f} lines up their starts."
        )


def timed_track(path: str, fixes: Fixes, offset_s: float) -> Track:
    time_s = fixes.columns.get("time_s")
    if time_s is None or not np.isfinite(time_s).any():
        raise UserError(f"{path} has no times, so it cannot be matched to pings. Add them.")
    return make_track(path, fixes, spread_times(path, time_s), fixes.daily, offset_s)


def spread_times(path: str, time_s: np.ndarray) -> np.ndarray:
    """Where fixes come faster than their clock ticks, shares each tick out among them."""
    rows = np.flatnonzero(np.abs(time_s) < 5e9)
    spread, known = np.full(len(time_s), np.nan), time_s[rows]
    starts = np.flatnonzero(np.diff(known, prepend=np.nan) != 0)
    sizes = np.diff(starts, append=len(known))
    spread[rows] = known
    if len(known) < 1.5 * len(starts) or not len(known):
        return spread
    if not (known % 60).any():
        raise UserError(
            f"{path} has times without seconds, as a spreadsheet saves them by default. "
            "Export it again with seconds."
        )
    tick = min(float(np.median(np.diff(known[starts]))), 1.0) if len(starts) > 1 else 1.0
    slots = np.maximum(sizes, np.median(sizes))  # the first and last ticks are partly filled
    ranks = np.arange(len(known)) - np.repeat(starts, sizes)
    ranks[: sizes[0]] += int(slots[0] - sizes[0])
    spread[rows] += ranks / np.repeat(slots, sizes) * tick
    return spread


def make_track(
    path: str, fixes: Fixes, clock: np.ndarray, daily: bool = False, offset_s: float = 0.0
) -> Track:
    latitude, longitude = fixes.columns["latitude"], fixes.columns["longitude"]
    rows = np.flatnonzero(np.isfinite(clock) & np.isfinite(latitude) & (np.abs(longitude) <= 360))
    rows = rows[np.unique(clock[rows], return_index=True)[1]]
    heading = fixes.columns.get("heading_deg", np.zeros(len(clock)))
    steered = rows[(np.abs(heading[rows]) <= 360) & np.nan_to_num(heading).any()]
    compass = clock[steered], np.unwrap(heading[steered], period=360)
    if len(rows) < 2:
        raise UserError(
            f"{path} has fewer than two fixes at different times. Give the whole track."
        )
    rows = rows[_fresh(clock[rows], latitude[rows] + 1j * longitude[rows])]
    jumps = _jumps(latitude[rows], longitude[rows])
    rows = rows[~jumps]
    place = latitude[rows], np.unwrap(longitude[rows], period=360)
    return Track(path, clock[rows], *place, compass, int(jumps.sum()), daily, offset_s)


def _fresh(clock: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A position repeated until the next fix says nothing new, unless the boat has stopped."""
    starts = np.diff(places, prepend=np.nan) != 0
    if starts.sum() < 3:
        return np.ones(len(clock), bool)
    begins = clock[starts]
    lasts_s = np.diff(begins, append=clock[-1])
    return starts | (lasts_s > _STOPPED_S)[np.cumsum(starts) - 1]


def _jumps(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Fixes that leap away and straight back. Left in, they would bend their neighbours' pings."""
    points = rough_points(latitude, longitude)
    steps, across = np.abs(np.diff(points)), np.abs(points[2:] - points[:-2])
    leap = np.minimum(steps[1:], steps[:-1]) > 5 + 2 * np.maximum(across, np.median(steps))
    return np.concatenate([[False], leap, [False]])


def _spelt(time_s: float, daily: bool = False) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time_s)
    return f"{moment:%H:%M:%S}" if daily else f"{moment:%Y-%m-%d %H:%M:%S}"
