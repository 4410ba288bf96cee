"""Where objects really are: points in a GeoJSON, GPX or CSV file."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from defusedxml import ElementTree

from ...schemas.errors import UserError
from ...schemas.tables import column_key, read_table
from ..learning.boxfiles import label_name, read_text

_COLUMNS = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "label": ("label", "class", "kind", "type"),
    "length": ("lengthm", "length", "lengthft"),
}


class TrueObject(NamedTuple):
    label: str  # empty where the file gives none
    latitude: float
    longitude: float
    length_m: float = 0.0


def read_truth(path: Path) -> list[TrueObject]:
    text = read_text(path).strip()
    try:
        read = {"{": _read_geojson, "<": _read_gpx}.get(text[:1])
        objects = read(text) if read else _read_csv(path, text)
    except (ValueError, KeyError, TypeError, AttributeError, ElementTree.ParseError) as error:
        raise UserError(f"{path} cannot be read as GeoJSON or GPX points: {error}.") from error
    for found in objects:
        if not (abs(found.latitude) <= 90 and abs(found.longitude) <= 180):
            raise UserError(
                f"{path}: {found.latitude:g}, {found.longitude:g} is not a latitude and a "
                "longitude. Give both for every object, in WGS 84."
            )
    if not objects:
        raise UserError(f"{path} holds no points. For seabed known to be empty, use --truth none.")
    return [found._replace(label=label_name(found.label)) for found in objects]


def _read_geojson(text: str) -> list[TrueObject]:
    content = json.loads(text)
    objects = []
    for feature in content.get("features", [content]):
        geometry = feature.get("geometry") or feature
        values = {
            column_key(key): value for key, value in (feature.get("properties") or {}).items()
        }
        # The simulator lists its clutter and its lines too.
        if geometry["type"] in ("Point", "MultiPoint") and values.get("target") is not False:
            label = next((values[key] for key in _COLUMNS["label"] if values.get(key)), "")
            for longitude, latitude, *_ in (
                np.atleast_2d(geometry["coordinates"]).astype(float).tolist()
            ):
                objects.append(
                    TrueObject(label, latitude, longitude, float(values.get("lengthm") or 0))
                )
    return objects


def _read_gpx(text: str) -> list[TrueObject]:
    points = ElementTree.fromstring(text).iterfind("{*}wpt")
    return [
        TrueObject(p.findtext("{*}type", ""), float(p.get("lat")), float(p.get("lon")))
        for p in points
    ]


def _read_csv(path: Path, text: str) -> list[TrueObject]:
    table = read_table(path, text, _COLUMNS, lambda names: {"latitude", "longitude"} <= {*names})
    if table is None:
        raise UserError(f"{path} needs columns named latitude and longitude, and may have label.")
    lengths_m = np.nan_to_num(table.metres("length")) if "length" in table else np.zeros(len(table))
    places = (table.degrees(name).tolist() for name in ("latitude", "longitude"))
    labels = table.cells.get("label", [""] * len(table))
    return list(map(TrueObject, labels, *places, lengths_m.tolist()))
