"""Navigation files (CSV, GPX or NMEA) as columns."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress

import numpy as np

from ..errors import UserError
from ..tables import Table, decode_text, read_table
from ..times import read_times
from .nmea import DAY_US, NmeaParser
from .positions import beyond_degrees, to_degrees

MAX_NAVIGATION_BYTES = 128 << 20


def _titles(stems: str, endings: str = "", beginnings: str = "") -> list[str]:
    return [
        before + stem + after
        for before in ["", *beginnings.split()]
        for stem in stems.split()
        for after in ["", *endings.split()]
    ]


_CLOCKS = "datetime timestamp time utc unixtime unix epoch dateandtime t"
_WHOSE = "sensor fish gps ship boat"
_COLUMNS = {
    "time": _titles(_CLOCKS, "utc s ms us ns", "gps utc ping"),
    "date": _titles("date day", "utc", "gps utc"),
    "latitude": _titles("latitude lat", "deg dd wgs84 degrees", _WHOSE),
    "longitude": _titles("longitude lon long lng", "deg dd wgs84 degrees", _WHOSE),
    "x": _titles("easting east x e", "m coordinate", f"utm {_WHOSE}"),
    "y": _titles("northing north y n", "m coordinate", f"utm {_WHOSE}"),
    "heading_deg": _titles("heading hdg hdt", "deg true degrees", f"true instr {_WHOSE}"),
    "altitude_m": _titles("altitude alt", "m ft feet", "sensor fish"),
    "range_m": _titles("range", "m ft feet", "slant max"),
    "row": _titles("row", "index number", "image"),
    "ping": _titles("ping", "index number no num"),
    "image": _titles("image file filename"),
    "side": ["side"],
}


@dataclass
class Fixes:
    """A row for each line of the file, in its order. NaN is unknown."""

    columns: dict[str, np.ndarray]  # latitude, longitude, and whichever others it has; time_s
    daily: bool = False  # the times have no date
    texts: dict[str, list[str]] = field(default_factory=dict)

    def only(self, rows: np.ndarray) -> "Fixes":
        texts = {name: list(compress(cells, rows)) for name, cells in self.texts.items()}
        return Fixes({name: v[rows] for name, v in self.columns.items()}, self.daily, texts)


@lru_cache(maxsize=1)  # one file usually serves a whole folder of recordings
def read_fixes(path: str, data: bytes, crs: str | None) -> Fixes:
    if len(data) > MAX_NAVIGATION_BYTES:
        raise UserError(
            f"{path} is over the limit of {MAX_NAVIGATION_BYTES >> 20} MB for navigation. "
            "Cut it to the day of the recording."
        )
    if re.search(rb"<(\w+:)?gpx\b", data[:4096], re.IGNORECASE):
        fixes = _from_table(_gpx_table(path, data), crs)
    elif re.search(rb"\$\w\w(GGA|RMC|GLL|GNS),", data[: 1 << 20], re.IGNORECASE):
        fixes = _from_nmea(data)
    elif (table := read_table(path, decode_text(path, data), _COLUMNS, _has_positions)) is not None:
        fixes = _from_table(table, crs)
    else:
        raise UserError(
            f"{path} is not GPX or NMEA, and has no row of titles that names latitude and "
            "longitude. Begin it with a line such as: time,latitude,longitude,heading"
        )
    latitude, longitude = fixes.columns["latitude"], fixes.columns["longitude"]
    void = ~(np.abs(latitude) < 90) | np.isnan(longitude) | ((latitude == 0) & (longitude == 0))
    latitude[void] = longitude[void] = np.nan
    if void.all():
        raise UserError(f"{path} holds no position. Check that the GPS had a fix.")
    return fixes


def _has_positions(names: Collection[str]) -> bool:
    return ("latitude" in names and "longitude" in names) or ("x" in names and "y" in names)


def _from_table(table: Table, crs: str | None) -> Fixes:
    if "latitude" in table and "longitude" in table:
        y, x = table.degrees("latitude"), table.degrees("longitude")
        for name, values, limit in (("latitude", y, 90), ("longitude", x, 360)):
            if 2 * (beyond := np.abs(values) > limit).sum() > len(table):
                problem = "is not in degrees. Title projected positions easting and northing."
                raise table.mistake(name, int(beyond.argmax()), problem)
    else:
        y, x = table.numbers("y"), table.numbers("x")
        steps = np.hypot(np.diff(x), np.diff(y))
        if beyond_degrees(x, y) or 2 * (steps > 0.002).sum() > (steps > 0).sum():
            x[(x == 0) & (y == 0)] = np.nan
            y, x = to_degrees(x, y, crs, table.path)
    fixes = Fixes({"latitude": y, "longitude": x})
    if clock := next((name for name in ("time", "date") if name in table), None):
        dates = "date" if clock == "time" and "date" in table else None
        fixes.columns["time_s"], fixes.daily = read_times(table, clock, dates)
    for name in ("heading_deg", "altitude_m", "range_m", "row", "ping"):
        if name in table:
            fixes.columns[name] = table.metres(name) if name.endswith("_m") else table.numbers(name)
    if "heading_deg" in table and re.search("rad", table.titles["heading_deg"], re.IGNORECASE):
        fixes.columns["heading_deg"] = np.degrees(fixes.columns["heading_deg"])
    fixes.texts = {name: table.cells[name] for name in ("image", "side") if name in table}
    return fixes


def _gpx_table(path: str, data: bytes) -> Table:
    """The track's points; or else a route's, or the waypoints."""
    from defusedxml import ElementTree

    points: dict[str, list[tuple[str, str, str]]] = {"trkpt": [], "rtept": [], "wpt": []}
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(data.lstrip())):
            if (kind := element.tag.rpartition("}")[2]) in points:
                time = element.findtext("{*}time", "")
                points[kind].append((element.get("lat", ""), element.get("lon", ""), time))
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not well-formed GPX: {error}. Export it again.") from error
    rows = next((rows for rows in points.values() if rows), [])
    names = ("latitude", "longitude", "time")
    cells = {name: [row[k].strip() for row in rows] for k, name in enumerate(names)}
    return Table(path, ",", {n: n for n in names}, cells, list(range(1, len(rows) + 1)), "point")


def _from_nmea(data: bytes) -> Fixes:
    # Several sentences tell of each fix. The last knows the date.
    fixes = list({fix.time_us: fix for fix in NmeaParser().parse(data)}.values())
    time_us, dated, latitude, longitude, heading, _ = np.array(fixes, float).reshape(-1, 6).T.copy()
    time_us[time_us < 0] = np.nan
    if (first := int(dated.argmax()) if dated.any() else 0) > 0:
        time_us[:first] += np.round((time_us[first] - time_us[first - 1]) / DAY_US) * DAY_US
    columns = {"latitude": latitude, "longitude": longitude, "heading_deg": heading}
    return Fixes(columns | {"time_s": time_us / 1e6}, daily=not dated.any())
