"""A running station's state, for the terminal, the web map, metrics and the health check."""

import msgspec


class BoatStatus(msgspec.Struct, frozen=True, kw_only=True):
    vessel: str
    pings: int  # distinct ones, in this run
    ping_rate_hz: float
    lag_s: float  # how old its latest pings were when they were read
    silent_s: float
    fix_age_s: float | None = None  # since its position last changed, on its own clock
    latitude: float | None = None
    longitude: float | None = None
    heading_deg: float | None = None
    swept_m2: float = 0.0  # ground seen twice counts twice
    contacts: int = 0  # that it has detected


class StationStatus(msgspec.Struct, frozen=True, kw_only=True):
    time_us: int  # on the wall clock
    running: bool
    boats: list[BoatStatus]
    problems: list[str] = []  # what is wrong now; none when healthy
    passes: int = 0
    contacts: int = 0
    searched_m2: float = 0.0
    unread_messages: int = 0
    open_windows: int = 0
    windows: int = 0  # mapped in this run
    window_cpu_s: float = 0.0  # spent on them
    skipped: dict[str, int] = {}
