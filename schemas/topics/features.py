"""Detections, cells and contacts as GeoJSON features, in WGS 84, with flat properties.

`msgspec.json.encode` gives a feature's bytes, and `msgspec.to_builtins` its dictionary.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import h3
import msgspec
import pyarrow as pa

from ..evidence import Detection
from ..maps import CELL_SCHEMA, Contact, ContactLook, MapUpdate, PlacedDetection, Status
from ..pings import Side

Kind = Literal["detections", "cells", "contacts"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DEGREE_DIGITS = 8  # about a millimetre


class Point(msgspec.Struct, frozen=True, tag=True):
    coordinates: tuple[float, float]


class Polygon(msgspec.Struct, frozen=True, tag=True):
    coordinates: list[list[tuple[float, float]]]


class View(msgspec.Struct, frozen=True, kw_only=True):
    """How an object appeared in one pass. All null for a contact that an operator marked."""

    time: datetime | None = None
    vessel: str | None = None
    pass_id: str | None = None
    side: Side | None = None
    ping: int | None = None
    frequency_khz: float | None = None
    heading_deg: float | None = None
    slant_range_m: float | None = None
    ground_range_m: float | None = None
    altitude_m: float | None = None
    length_m: float | None = None
    width_m: float | None = None
    shadow_m: float | None = None
    height_m: float | None = None


class DetectionProperties(View, frozen=True, kw_only=True):
    """One object in one pass."""

    id: str
    label: str
    confidence: float
    weak: bool


class CellProperties(msgspec.Struct, frozen=True, kw_only=True):
    """An H3 cell that has been looked at."""

    h3: str
    label: str
    confidence: float
    passes_detected: int
    passes_looked: int
    pod: float
    searched: float


class ContactProperties(View, frozen=True, kw_only=True):
    """One object on the bottom, with the measurements of its clearest view."""

    id: str
    rank: int
    label: str
    confidence: float
    score: float
    passes_detected: int
    passes_looked: int
    radius_m: float
    status: Status
    remarks: str


class _Feature(msgspec.Struct, frozen=True, kw_only=True, tag="Feature"):
    format_version: Literal[1] = 1
    id: str


class DetectionFeature(_Feature, frozen=True, kw_only=True):
    geometry: Point
    properties: DetectionProperties


class CellFeature(_Feature, frozen=True, kw_only=True):
    geometry: Polygon
    properties: CellProperties


class ContactFeature(_Feature, frozen=True, kw_only=True):
    """`looks` has an entry for each pass that could see the place, hit or miss.

    `best` is the whole record of the clearest view.
    """

    geometry: Point
    properties: ContactProperties
    looks: list[ContactLook] = []
    best: PlacedDetection | None = None


FEATURE_TYPES: dict[Kind, type[_Feature]] = {
    "detections": DetectionFeature,
    "cells": CellFeature,
    "contacts": ContactFeature,
}


def detection_feature(placed: PlacedDetection) -> DetectionFeature:
    found = placed.detection
    properties = DetectionProperties(
        id=found.id,
        label=found.label,
        confidence=round(found.confidence, 6),
        weak=found.weak,
        **_view(placed),
    )
    return DetectionFeature(id=found.id, geometry=_point(found), properties=properties)


def contact_feature(contact: Contact) -> ContactFeature:
    properties = ContactProperties(
        id=contact.id,
        rank=contact.rank,
        label=contact.label,
        confidence=round(contact.confidence, 6),
        score=round(contact.score, 6),
        passes_detected=contact.passes_detected,
        passes_looked=contact.passes_looked,
        radius_m=round(contact.radius_m, 2),
        status=contact.status,
        remarks=contact.remarks,
        **(_view(contact.best) if contact.best else {}),
    )
    return ContactFeature(
        id=contact.id,
        geometry=_point(contact),
        properties=properties,
        looks=contact.looks,
        best=contact.best,
    )


def cell_features(cells: pa.Table) -> Iterator[CellFeature]:
    """A feature for each row of a table in `CELL_SCHEMA`."""
    for batch in cells.select(CellProperties.__struct_fields__).to_batches(4096):
        for row in batch.to_pylist():
            name = row["h3"] = h3.int_to_str(row["h3"])
            yield CellFeature(id=name, geometry=_outline(name), properties=CellProperties(**row))


def encode_update(update: MapUpdate) -> Iterator[tuple[Kind, bytes, bytes | None]]:
    """The topic, key and value of each message that tells of a change. None is a tombstone."""
    changes: tuple[tuple[Kind, Any, Any], ...] = (
        ("contacts", update.removed_contacts, map(contact_feature, update.contacts)),
        ("detections", update.removed_detections, map(detection_feature, update.detections)),
        ("cells", map(h3.int_to_str, update.removed_cells), cell_features(update.cells)),
    )
    for kind, removed, features in changes:
        yield from ((kind, key.encode(), None) for key in removed)
        yield from ((kind, found.id.encode(), msgspec.json.encode(found)) for found in features)


def decode_contact(value: bytes) -> Contact:
    """The reverse of `contact_feature`, but for rounding. Raises msgspec.DecodeError."""
    feature = msgspec.json.decode(value, type=ContactFeature)
    longitude, latitude = feature.geometry.coordinates
    shared = set(Contact.__struct_fields__) & set(ContactProperties.__struct_fields__)
    return Contact(
        latitude=latitude,
        longitude=longitude,
        best=feature.best,
        looks=feature.looks,
        **{name: getattr(feature.properties, name) for name in shared},
    )


class _CellValue(msgspec.Struct):
    format_version: Literal[1]
    properties: CellProperties


def decode_cells(values: Iterable[bytes]) -> pa.Table:
    """The reverse of `cell_features`. Raises ValueError or msgspec.DecodeError."""
    rows = [cell.properties for cell in map(msgspec.json.Decoder(_CellValue).decode, values)]
    columns = {name: [getattr(row, name) for row in rows] for name in CELL_SCHEMA.names}
    return pa.table(columns | {"h3": [int(name, 16) for name in columns["h3"]]}, CELL_SCHEMA)


def _point(place: Contact | Detection) -> Point:
    return Point((round(place.longitude, _DEGREE_DIGITS), round(place.latitude, _DEGREE_DIGITS)))


def _outline(cell: str) -> Polygon:
    corners = h3.cell_to_boundary(cell)
    first = corners[0][1]  # a cell on the antimeridian stays whole, a metre past 180 degrees
    ring = [
        (round(lon + 360 * round((first - lon) / 360), _DEGREE_DIGITS), round(lat, _DEGREE_DIGITS))
        for lat, lon in corners
    ]
    return Polygon([[*ring, ring[0]]])


def _view(placed: PlacedDetection) -> dict[str, Any]:
    found = placed.detection
    shared = (name for name in View.__struct_fields__ if name in Detection.__struct_fields__)
    values = {name: getattr(found, name) for name in shared}
    return {
        **{name: round(v, 2) if isinstance(v, float) else v for name, v in values.items()},
        "time": _EPOCH + timedelta(microseconds=found.time_us),
        "pass_id": placed.pass_id,
    }
