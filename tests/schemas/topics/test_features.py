import json

import h3
import jsonschema
import msgspec
import pyarrow as pa
import pytest
import shapely
from support.shared import ROOT
from swathmap.schemas.evidence import Detection
from swathmap.schemas.maps import CELL_SCHEMA, Contact, MapUpdate, PlacedDetection
from swathmap.schemas.topics.features import (
    cell_features,
    decode_cells,
    decode_contact,
    encode_update,
)
from swathmap.schemas.topics.json_schemas import schema_files

SEEN = PlacedDetection(
    "p1",
    Detection(
        id="d1", label="body", confidence=0.9, vessel="alpha", side="port", frequency_khz=900,
        time_us=1_700_000_000_250_000, ping=7, latitude=-33.5, longitude=151.25, heading_deg=10,
        ground_range_m=6, slant_range_m=6.5, altitude_m=2.5, along_m=1.8, across_m=0.6,
        length_m=1.8123, width_m=0.5,
    ),
)  # fmt: skip
CONTACT = Contact(
    id="C1", rank=1, label="body", latitude=-33.5, longitude=151.25, radius_m=2, confidence=0.5,
    score=3, passes_detected=1, passes_looked=2, best=SEEN, looks=[], remarks="<b>",
)  # fmt: skip


def cells_at(latitude, longitude):
    cell = h3.str_to_int(h3.latlng_to_cell(latitude, longitude, 14))
    row = {"h3": cell, "label": "body", "confidence": 0.1, "pod": 0.7, "searched": 1.0}
    return pa.Table.from_pylist([row | {"passes_detected": 1, "passes_looked": 2}], CELL_SCHEMA)


def test_an_update_is_features_that_fit_the_published_schemas_and_tombstones():
    cells = cells_at(-33.5, 151.25)
    update = MapUpdate(cells, [CONTACT], [SEEN], [0x8E7EB14AAA5CCE7], ["C0"], ["d0"])
    messages = list(encode_update(update))
    gone = {(kind, key) for kind, key, value in messages if value is None}
    assert gone == {("cells", b"8e7eb14aaa5cce7"), ("contacts", b"C0"), ("detections", b"d0")}
    values = {kind: value for kind, _, value in messages if value}
    for kind, value in values.items():
        schema = json.loads((ROOT / "docs" / "topics" / f"{kind}.schema.json").read_text())
        jsonschema.validate(json.loads(value), schema)
    contact = json.loads(values["contacts"])
    assert contact["geometry"] == {"type": "Point", "coordinates": [151.25, -33.5]}
    assert contact["properties"]["time"] == "2023-11-14T22:13:20.250000Z"
    assert contact["properties"]["length_m"] == 1.81
    assert decode_contact(values["contacts"]) == CONTACT
    assert decode_cells([values["cells"]]) == cells


@pytest.mark.parametrize("place", [(53.4, 14.6), (-33.5, -70.0), (1.0, 180.0)])
def test_a_cell_is_a_small_anticlockwise_ring_even_on_the_antimeridian(place):
    (feature,) = cell_features(cells_at(*place))
    outline = shapely.from_geojson(msgspec.json.encode(feature))
    assert outline.is_valid
    assert outline.exterior.is_ccw
    assert outline.length < 1e-3


def test_the_published_schemas_are_current():
    folder = ROOT / "docs" / "topics"
    published = {path.name: json.loads(path.read_bytes()) for path in folder.iterdir()}
    assert published == {name: json.loads(text) for name, text in schema_files().items()}
