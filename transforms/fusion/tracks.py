"""Where a stored stretch lies on the map, for those who paint its pictures."""

from bisect import bisect_left
from collections.abc import Iterable

from ...schemas.evidence import Stretch, Track
from ...schemas.maps import Pass


class PassFinder:
    def __init__(self, passes: Iterable[Pass]) -> None:
        self._by_minute: dict[tuple[str, int], list[Pass]] = {}
        for found in passes:
            for minute in range(_minute(found.start_us), _minute(found.end_us) + 1):
                self._by_minute.setdefault((found.vessel, minute), []).append(found)

    def find(self, vessel: str, stretch: Stretch) -> Pass | None:
        """The pass that holds a stretch, or None if it is not on the map yet."""
        own = stretch.track
        if len(own.time_us) < 2:
            return None
        fits = []
        for found in self._by_minute.get((vessel, _minute(own.time_us[0])), ()):
            track = found.track
            first = bisect_left(track.time_us, own.time_us[0])
            if track.time_us[first : first + len(own.time_us)] == own.time_us:
                # Two runs share their knots' times only after a clock jump.
                north = track.latitude[first] - own.latitude[0]
                fits.append((abs(north) + abs(track.longitude[first] - own.longitude[0]), found))
        return min(fits, key=lambda fit: fit[0])[1] if fits else None


def placed_knots(stretch: Stretch, found: Pass) -> Track:
    """A stretch's knots with its pass's layback and GPS offset applied."""
    track, time_us = found.track, stretch.track.time_us
    last = len(track.time_us) - 1
    knots = [min(bisect_left(track.time_us, time), last) for time in time_us]
    columns = (track.latitude, track.longitude, track.heading_deg)
    return Track(time_us, *([column[k] for k in knots] for column in columns))


def join_tracks(parts: Iterable[Track]) -> Track:
    """Tracks end to end, with each shared knot once."""
    whole = Track([], [], [], [])
    for part in parts:
        skip = int(whole.time_us[-1:] == part.time_us[:1])
        whole.time_us.extend(part.time_us[skip:])
        whole.latitude.extend(part.latitude[skip:])
        whole.longitude.extend(part.longitude[skip:])
        whole.heading_deg.extend(part.heading_deg[skip:])
    return whole


def _minute(time_us: int) -> int:
    return time_us // 60_000_000
