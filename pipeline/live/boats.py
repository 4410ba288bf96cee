"""What each boat has been sending lately."""

import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...schemas.pings import column
from ...schemas.topics.status import BoatStatus

MAX_VESSELS = 500
_RATE_S = 5.0
_FORGET_S = 3600.0
_SAME_CLOCK_S = 1500.0  # further out than this, pings are a replay or in another time zone


@dataclass
class _Boat:
    pings: int = 0
    first_at: float = field(default_factory=time.monotonic)
    heard_at: float = 0.0
    lag_s: float = 0.0
    time_us: int = 0
    fix_us: int | None = None
    position: tuple[float, float] | None = None
    heading_deg: float | None = None
    recent: deque[tuple[float, int]] = field(default_factory=deque)  # moments, with `pings` then


class Boats:
    """One thread tells it of pings while another asks for the status."""

    TOO_MANY = f"pings of vessels past {MAX_VESSELS} in an hour"

    def __init__(self) -> None:
        self._boats: dict[str, _Boat] = {}

    def admits(self, vessel: str) -> bool:
        if vessel not in self._boats and len(self._boats) >= MAX_VESSELS:
            since = time.monotonic() - _FORGET_S
            self._boats = {name: b for name, b in self._boats.items() if b.heard_at > since}
        return vessel in self._boats or len(self._boats) < MAX_VESSELS

    def hear(self, vessel: str, batch: pa.RecordBatch, new_pings: int, queued_s: float) -> None:
        boat = self._boats.get(vessel) or _Boat()
        boat.pings += new_pings
        boat.heard_at, boat.time_us = time.monotonic(), int(column(batch, "time_us")[-1])
        age_s = time.time() - boat.time_us / 1e6
        boat.lag_s = max(age_s if abs(age_s) < _SAME_CLOCK_S else 0.0, queued_s, 0.0)
        latitude, longitude, heading = (
            float(column(batch, name)[-1]) for name in ("latitude", "longitude", "heading_deg")
        )
        position = latitude, longitude
        if (
            abs(latitude) <= 90
            and abs(longitude) <= 180
            and position not in (boat.position, (0, 0))
        ):
            boat.position, boat.fix_us = position, boat.time_us
        boat.heading_deg = heading if np.isfinite(heading) else None
        self._boats[vessel] = boat

    def status(self) -> list[BoatStatus]:
        now = time.monotonic()
        return [_status(name, boat, now) for name, boat in sorted(self._boats.copy().items())]


def _status(vessel: str, boat: _Boat, now: float) -> BoatStatus:
    while boat.recent and boat.recent[0][0] < now - _RATE_S and len(boat.recent) > 1:
        boat.recent.popleft()
    since, pings_then = boat.recent[0] if boat.recent else (boat.first_at, 0)
    boat.recent.append((now, boat.pings))
    latitude, longitude = boat.position or (None, None)
    return BoatStatus(
        vessel=vessel,
        pings=boat.pings,
        ping_rate_hz=round((boat.pings - pings_then) / max(now - since, 0.5), 1),
        lag_s=round(boat.lag_s, 2),
        silent_s=round(now - boat.heard_at, 1),
        fix_age_s=None if boat.fix_us is None else max(boat.time_us - boat.fix_us, 0) / 1e6,
        latitude=latitude,
        longitude=longitude,
        heading_deg=boat.heading_deg,
    )
