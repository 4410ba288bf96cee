"""Labels, positions and sizes as search teams say them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from ...schemas.maps import Contact

Units = Literal["m", "ft"]

_FOOT_M = 0.3048
_ACRE_M2 = 4046.8564224
_MINE_SHAPES = ("block", "cone", "sphere", "cylinder")
_WAYPOINT_CHARACTERS = 10  # chartplotters cut names here
# XML 1.0 has no way to write these, not even escaped.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def label_name(label: str) -> str:
    """Sonar shows what a thing looks like, never what it is."""
    if label in _MINE_SHAPES:
        return f"mine-like {label}"
    return "sonar anomaly" if label == "anomaly" else f"{label}-like object"


def with_article(label: str) -> str:
    name = label_name(label)
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"


def label_title(label: str) -> str:
    name = label_name(label)
    return name[0].upper() + name[1:]


def position(latitude: float, longitude: float) -> tuple[str, str]:
    """Degrees and decimal minutes, as in 53° 26.412' N and 014° 33.007' E."""
    return _angle(latitude, 2, "NS"), _angle((longitude + 180) % 360 - 180, 3, "EW")


def _angle(degrees: float, digits: int, letters: str) -> str:
    # Rounding comes first, so that 59.9996 minutes carries into the degrees.
    thousandths = round(degrees * 60_000)
    whole, rest = divmod(abs(thousandths), 60_000)
    return f"{whole:0{digits}d}° {rest / 1000:06.3f}' {letters[thousandths < 0]}"


def waypoint_name(contact: Contact) -> str:
    """The rank comes first, so names are distinct and a chartplotter lists the best on top."""
    plain_id = re.sub("[^A-Z0-9]", "", contact.id.upper())
    return f"{contact.rank:02d}-{plain_id}"[:_WAYPOINT_CHARACTERS]


def length(units: Units, *metres: float) -> str:
    values = (m / _FOOT_M if units == "ft" else m for m in metres)
    return " x ".join(f"{v:,.{int(v < 9.95)}f}" for v in values) + f" {units}"


def area(units: Units, m2: float) -> str:
    small, large, large_m2 = (
        (m2 / _FOOT_M**2, "acres", _ACRE_M2) if units == "ft" else (m2, "ha", 1e4)
    )
    return f"{small:,.0f} {units}²" if m2 < large_m2 else f"{m2 / large_m2:,.1f} {large}"


def percent(share: float) -> str:
    """Nothing here is certain, so nothing short of 1 rounds up to 100%."""
    return f"{min(round(100 * share), 99) if share < 1 else 100}%"


def moment(time_us: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_us)


def utc(time_us: int) -> str:
    return f"{moment(time_us):%Y-%m-%dT%H:%M:%SZ}"


def clock(time_us: int) -> str:
    return f"{moment(time_us):%Y-%m-%d %H:%M} UTC"


def bearing(degrees: float) -> str:
    return f"{round(degrees) % 360:03d}°"


def seen_in(contact: Contact) -> str:
    if contact.best is None:
        return "Marked by the operator"
    looked = contact.passes_looked
    return f"Seen in {contact.passes_detected} of {looked} pass{'' if looked == 1 else 'es'}"


def findings(contact: Contact, units: Units) -> str:
    parts = [seen_in(contact)]
    if contact.best:
        seen = contact.best.detection
        high = f", {length(units, seen.height_m)} high" if seen.height_m else ""
        parts.append(length(units, seen.length_m, seen.width_m) + high)
    return ". ".join([*parts, f"Probably within {length(units, contact.radius_m)}."])


def describe(contact: Contact, units: Units) -> str:
    """All that a diver needs of a contact but its position and remarks, on one line."""
    return f"{label_title(contact.label)}, {contact.status}. {findings(contact, units)}"


def writable(text: str) -> str:
    return _UNWRITABLE.sub("\ufffd", text)
