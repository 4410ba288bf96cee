"""The table that every binary format decodes to, a row for each side of each ping.

Limits, the pairing of sides and the meaning of zeros are settled here, once for all formats.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..pings import MAX_RANGE_M, MAX_SAMPLES, ping_batch
from ..validity import LATEST_US
from .samples import DECODED_BYTES, side_samples

PORT, STARBOARD = 0, 1
UNKNOWN = "records of other kinds"
OTHER_CHANNEL = "pings of channels that are not side-scan"
MALFORMED = "pings with an impossible layout"

_WAITING_SIDES = 6  # three frequencies may come between a side and its partner
_STRAY_US = 3_600_000_000  # a ping this far in time from both its neighbours has a damaged clock

_FIELDS: tuple[tuple[str, str, Any], ...] = (
    ("time_us", "i8", -1),
    ("number", "i8", 0),
    ("pulse", "i8", 0),  # equal for the two sides of one ping
    ("at", "i8", 0),  # where the samples begin in the stream's bytes
    ("count", "i8", 0),
    ("latitude", "f8", np.nan),
    ("longitude", "f8", np.nan),
    ("record", "i4", 0),
    ("frequency_khz", "f4", 0),
    ("heading_deg", "f4", np.nan),
    ("altitude_m", "f4", np.nan),
    ("layback_m", "f4", np.nan),
    ("start_m", "f4", 0),
    ("range_m", "f4", np.nan),
    ("gain", "f4", 1),
    ("scale", "f4", 0),  # for Coding.EXPONENT
    ("side", "u1", PORT),
    ("stream", "u1", 0),  # which of the recording's files
    ("coding", "u1", 0),
    ("backward", "?", False),  # stored far to near
    ("ground_range", "?", False),
)
ECHO = np.dtype([(name, kind) for name, kind, _ in _FIELDS], align=True)
_BLANK = np.array([tuple(default for _, _, default in _FIELDS)], ECHO)
_SHARED = ("time_us", "number", "frequency_khz", "layback_m", "start_m", "ground_range")


def echoes(rows: int, **columns: Any) -> np.ndarray:
    table = _BLANK.repeat(rows)
    for name, values in columns.items():
        table[name] = values
    return table


def in_order(tables: Sequence[np.ndarray], by: str = "record") -> np.ndarray:
    """Several tables as one."""
    raw = [table.view(f"V{ECHO.itemsize}") for table in (_BLANK[:0], *tables)]  # copies faster
    table = np.concatenate(raw).view(ECHO)
    return table.take(np.argsort(table[by], kind="stable"))


def tally(skipped: Counter[str], reason: str, count: Any) -> None:
    if count:
        skipped[reason] += int(count)


def within_limits(table: np.ndarray, skipped: Counter[str]) -> np.ndarray:
    """The echoes that can be used. The others are counted by reason."""
    time, reach, start = table["time_us"], table["range_m"], table["start_m"]
    faults = {
        "sides with no samples": table["count"] <= 0,
        f"sides with more than {MAX_SAMPLES:,} samples": table["count"] > MAX_SAMPLES,
        "sides with no range": ~((reach > start) & (start >= 0)),
        f"sides with a range over {MAX_RANGE_M:,.0f} m": reach > MAX_RANGE_M,
        "sides with an impossible gain": ~((table["gain"] > 0) & (table["gain"] < 1e20)),
        "sides with an impossible time": (time < 0) | (time > LATEST_US) | _stray(time),
    }
    bad = np.zeros(len(table), bool)
    for reason, fault in faults.items():
        if fault.any():
            tally(skipped, reason, (fault & ~bad).sum())
            bad |= fault
    return table.compress(~bad) if bad.any() else table


def _stray(time: np.ndarray) -> np.ndarray:
    if len(time) < 9 or np.ptp(time) < _STRAY_US:
        return np.zeros(len(time), bool)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(time, 4, "reflect"), 9)
    return np.abs(time - np.median(nearby, axis=1)) > _STRAY_US


@dataclass(frozen=True)
class Pings:
    """Echoes paired into pings, with their samples still where they were stored."""

    table: np.ndarray
    first: np.ndarray  # for each ping, the row of the side stored first
    second: np.ndarray  # and of the other side, or -1

    def __len__(self) -> int:
        return len(self.first)

    def column(self, name: str) -> np.ndarray:
        return self.table[name][self.first]

    def waiting_records(self) -> Iterator[int]:
        """Where to cut so that a side near the end can still meet a partner that is yet to come."""
        near_end = self.first >= len(self.table) - _WAITING_SIDES
        for cut in self.first[near_end & (self.second < 0)]:
            for _ in range(_WAITING_SIDES):
                cut = self.first[self.second >= cut].min(initial=cut)
            yield int(self.table["record"][cut])

    def navigation(self) -> dict[str, np.ndarray]:
        """Formats write zero for a position, a heading or an altitude that they do not know."""
        latitude, longitude = self.column("latitude"), self.column("longitude")
        heading, altitude = self.column("heading_deg"), self.column("altitude_m")
        fixed = (np.abs(latitude) < 90) & (np.abs(longitude) <= 360)
        fixed &= (np.abs(latitude) > 1e-6) | (np.abs(longitude) > 1e-6)
        longitude = np.where(np.abs(longitude) > 180, (longitude + 180) % 360 - 180, longitude)
        steered = (heading != 0) & (np.abs(heading) < 360.01)
        return {
            "latitude": np.where(fixed, latitude, np.nan),
            "longitude": np.where(fixed, longitude, np.nan),
            "heading_deg": np.where(steered, heading % 360, np.nan),
            "altitude_m": np.where((altitude > 0) & (altitude < MAX_RANGE_M), altitude, np.nan),
        }

    def batch(self, buffers: Sequence[bytes], navigation: dict[str, np.ndarray]) -> pa.RecordBatch:
        starboard_first = self.column("side") == STARBOARD
        port = self._side(np.where(starboard_first, self.second, self.first))
        starboard = self._side(np.where(starboard_first, self.first, self.second))
        widths = np.maximum(DECODED_BYTES[port["coding"]], DECODED_BYTES[starboard["coding"]])
        columns: dict[str, Any] = {name: self.column(name) for name in _SHARED} | navigation
        return ping_batch(
            port=side_samples(buffers, port, widths),
            starboard=side_samples(buffers, starboard, widths),
            port_range_m=port["range_m"],
            starboard_range_m=starboard["range_m"],
            port_gain=port["gain"],
            starboard_gain=starboard["gain"],
            sample_bytes=widths,
            **columns,
        )

    def _side(self, rows: np.ndarray) -> np.ndarray:
        side = self.table.take(rows)
        if (absent := rows < 0).any():
            side[absent] = _BLANK[0]
        return side


def pair_sides(table: np.ndarray) -> Pings:
    order = np.lexsort((table["pulse"], table["frequency_khz"]))
    side = table["side"][order]
    fits = side[1:] != side[:-1]
    for name in ("pulse", "frequency_khz", "start_m", "ground_range"):
        values = table[name][order]
        fits &= values[1:] == values[:-1]
    # Where three or more in a row fit their neighbours, they pair off from the first.
    places = np.arange(len(fits))
    run_start = np.maximum.accumulate(np.where(fits, 0, places + 1))
    pairs = places[fits & ((places - run_start) % 2 == 0)]
    partner = np.full(len(table), -1)
    partner[order[pairs]] = order[pairs + 1]
    leads = np.ones(len(table), bool)
    leads[order[pairs + 1]] = False
    first = np.flatnonzero(leads)
    return Pings(table, first, partner[first])


def held(at: np.ndarray, values: np.ndarray, wanted: np.ndarray, state: dict, key: str) -> Any:
    """The value last recorded before each wanted record. `state` carries it between segments."""
    known = np.concatenate([[state.get(key, np.nan)], values])
    state[key] = float(known[-1])
    return known[np.searchsorted(at, wanted, "right")]


def calendar_us(year: np.ndarray, month: np.ndarray, day: np.ndarray, ms: np.ndarray) -> np.ndarray:
    """Microseconds since 1970, or -1 where there is no such date."""
    months = (year.astype(np.int64) - 1970) * 12 + month - 1
    days = months.astype("M8[M]").astype("M8[D]").astype(np.int64) + day - 1
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (ms <= 86_402_000)
    return np.where(real, (days * 86_400_000 + ms) * 1000, -1)
