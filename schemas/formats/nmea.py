"""NMEA 0183: position, heading and depth from a feed or a log."""

import re
from collections import Counter
from datetime import date
from functools import reduce
from math import isfinite, isnan, nan
from operator import xor
from typing import NamedTuple

DAY_US = 86_400_000_000
MAX_LINE_BYTES = 1024

_SENTENCE = re.compile(
    rb"\$([A-Z0-9]{2}(GGA|GNS|RMC|GLL|ZDA|HDT|THS|HDG|HDM|DBT|DPT),[^$!*\r\n\0]{0,200})(?:\*(\w\w))?",
    re.IGNORECASE,
)
_EPOCH = date(1970, 1, 1).toordinal()
_HEADING_LIFE = 5  # fixes after which a compass that has gone quiet is forgotten


class Fix(NamedTuple):
    """NaN is unknown. Until `dated`, time counts from the midnight before the first fix."""

    time_us: int = -1
    dated: bool = False
    latitude: float = nan
    longitude: float = nan
    heading_deg: float = nan  # true; never the course
    depth_m: float = nan  # below the transducer


class NmeaParser:
    """Takes bytes in pieces of any size. `latest` is the best that is known so far."""

    def __init__(self) -> None:
        self.latest = Fix()
        self.skipped: Counter[str] = Counter()
        self.variation_deg = nan  # east of true north
        self._rest = b""
        self._heading_age = 0
        self._true_heading = False

    def feed(self, data: bytes) -> list[Fix]:
        """A fix for each position sentence in the whole lines so far; NaN where it is void."""
        data = self._rest + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._rest = data[end:][-MAX_LINE_BYTES:]
        return self.parse(data[:end])

    def parse(self, lines: bytes) -> list[Fix]:
        """As `feed`, for text that is known to end at the end of a sentence."""
        fixes = []
        for body, kind, checksum in _SENTENCE.findall(lines):
            try:
                if checksum and int(checksum, 16) != reduce(xor, body):
                    raise ValueError
                if self._apply(kind.upper(), [f.strip() for f in body.upper().split(b",")[1:]]):
                    fixes.append(self.latest)
            except (ValueError, IndexError, OverflowError):
                self.skipped["damaged NMEA sentences"] += 1
        return fixes

    def _apply(self, kind: bytes, f: list[bytes]) -> bool:
        """Whether the sentence was about position."""
        match kind:
            case b"GGA":
                self._place(f[0], f[1:5], valid=f[5] != b"0")
            case b"GNS":
                self._place(f[0], f[1:5], valid=bool(f[5].strip(b"N")))
            case b"GLL":
                self._place(b"".join(f[4:5]), f[0:4], valid=f[5:6] != [b"V"])
            case b"RMC":
                day = _day(int(f[8][4:]), int(f[8][2:4]), int(f[8][:2])) if f[8] else None
                self._place(f[0], f[2:6], valid=f[1] != b"V", day=day if f[1] != b"V" else None)
                if len(f) > 10 and f[9]:
                    self.variation_deg = _signed(f[9], f[10])
            case b"ZDA" if all(f[:4]) and not self.latest.dated:
                self._clock(f[0], _day(int(f[3]), int(f[2]), int(f[1])))
            case b"HDT" | b"THS" if f[0] and f[1:2] != [b"V"]:
                self._steer(_number(f[0]), true=True)
            case b"HDG" if f[0] and not self._true_heading:
                variation = _signed(f[3], f[4]) if f[3] else self.variation_deg
                self._steer(_number(f[0]) + (_signed(f[1], f[2]) if f[1] else 0) + variation)
            case b"HDM" if f[0] and not self._true_heading:
                self._steer(_number(f[0]) + self.variation_deg)
            case b"DPT" if f[0]:
                self.latest = self.latest._replace(depth_m=_number(f[0]))
            case b"DBT" if f[0] or f[2]:
                depth_m = _number(f[2]) if f[2] else _number(f[0]) * 0.3048
                self.latest = self.latest._replace(depth_m=depth_m)
        return kind in (b"GGA", b"GNS", b"GLL", b"RMC")

    def _place(self, clock: bytes, f: list[bytes], valid: bool, day: int | None = None) -> None:
        latitude = longitude = nan
        if valid and f[0] and f[2]:
            latitude, longitude = _degrees(f[0], f[1], 90), _degrees(f[2], f[3], 180)
        if clock:
            self._clock(clock, day)
        self.latest = self.latest._replace(latitude=latitude, longitude=longitude)

    def _clock(self, clock: bytes, day: int | None) -> None:
        hour, minute, second = int(clock[:2]), int(clock[2:4]), _number(clock[4:])
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 61):
            raise ValueError
        time_us, before = round(((hour * 60 + minute) * 60 + second) * 1e6), self.latest
        if day is not None:
            time_us += day * DAY_US
        elif before.time_us >= 0:  # on the day that puts it nearest, so that midnight passes
            time_us += round((before.time_us - time_us) / DAY_US) * DAY_US
        self._heading_age += time_us // 1_000_000 != before.time_us // 1_000_000
        if self._heading_age > _HEADING_LIFE:
            before, self._true_heading = before._replace(heading_deg=nan), False
        self.latest = before._replace(time_us=time_us, dated=before.dated or day is not None)

    def _steer(self, heading_deg: float, true: bool = False) -> None:
        if not isnan(heading_deg):
            self.latest = self.latest._replace(heading_deg=heading_deg % 360)
            self._heading_age, self._true_heading = 0, true


def _number(text: bytes) -> float:
    if not isfinite(value := float(text)):
        raise ValueError
    return value


def _signed(text: bytes, direction: bytes) -> float:
    return -_number(text) if direction == b"W" else _number(text)


def _degrees(text: bytes, hemisphere: bytes, limit: int) -> float:
    whole, minutes = divmod(_number(text), 100)
    degrees = whole + minutes / 60
    if minutes > 60 or not 0 <= degrees <= limit or hemisphere not in (b"N", b"S", b"E", b"W"):
        raise ValueError
    return -degrees if hemisphere in (b"S", b"W") else degrees


def _day(year: int, month: int, day: int) -> int:
    year += 0 if year >= 100 else 1900 if year >= 80 else 2000
    return date(year, month, day).toordinal() - _EPOCH


def sentences(time_us: int, latitude: float, longitude: float, heading_deg: float) -> bytes:
    """RMC, and HDT if there is a heading."""
    day, rest = divmod(time_us + 500, DAY_US)
    minutes, ms = divmod(rest // 1000, 60_000)
    clock = f"{minutes // 60:02}{minutes % 60:02}{ms / 1000:06.3f}"
    place = (
        "V,,,,"
        if isnan(latitude)
        else f"A,{_spelt(latitude, 2, 'NS')},{_spelt(longitude, 3, 'EW')}"
    )
    bodies = [] if isnan(heading_deg) else [f"HEHDT,{heading_deg:.2f},T"]
    bodies.append(f"GPRMC,{clock},{place},,,{date.fromordinal(_EPOCH + day):%d%m%y},,")
    return "".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies).encode()


def _spelt(degrees: float, width: int, letters: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60, 6), 60)
    return f"{whole:0{width}.0f}{minutes:09.6f},{letters[degrees < 0]}"
