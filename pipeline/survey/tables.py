"""Cells and point features as GeoParquet, straight from Arrow: pandas takes longer to load."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from h3ronpy import cells_to_string
from h3ronpy.vector import cells_to_wkb_polygons
from msgspec import inspect

from ...schemas.pings import binary_array
from ...transforms.fusion import earth

_ROWS_AT_A_TIME = 100_000
_ARROW_TYPES: dict[type, pa.DataType] = {
    inspect.FloatType: pa.float64(),
    inspect.IntType: pa.int64(),
    inspect.BoolType: pa.bool_(),
    inspect.DateTimeType: pa.timestamp("us", "UTC"),
}


def write_cells(cells: pa.Table, to: Any) -> None:
    """`to` is a path or a binary file."""
    with pq.ParquetWriter(
        to, cells_table(cells.slice(0, 0)).schema, compression="zstd", use_dictionary=["label"]
    ) as writer:
        for start in range(0, len(cells), _ROWS_AT_A_TIME):
            writer.write_table(cells_table(cells.slice(start, _ROWS_AT_A_TIME)))


def write_points(features: Sequence[Any], properties: type[msgspec.Struct], to: Any) -> None:
    pq.write_table(points_table(features, properties), to, compression="zstd")


def cells_table(cells: pa.Table) -> pa.Table:
    names, outlines = pa.nulls(0, pa.string()), pa.nulls(0, pa.binary())
    if len(cells):
        ids = np.from_dlpack(cells["h3"].combine_chunks())
        names = _imported(cells_to_string(ids)).cast(pa.string())
        outlines = cell_outlines(ids)
    return _with_geometry(cells.set_column(0, "h3", names), outlines, "Polygon")


def cell_outlines(ids: np.ndarray) -> pa.Array:
    """WKB polygons. A cell on the antimeridian stays whole, a little past 180 degrees."""
    outlines = _imported(cells_to_wkb_polygons(np.ascontiguousarray(ids))).cast(pa.binary())
    if np.abs(earth.to_degrees(earth.centres(ids))[1]).max() < 179.9:
        return outlines
    import shapely

    rings = (np.array(shapely.from_wkb(wkb).exterior.coords) for wkb in outlines.to_pylist())
    return binary_array(
        [shapely.Polygon(np.unwrap(ring, axis=0, period=360)).wkb for ring in rings]
    )


def points_table(features: Sequence[Any], properties: type[msgspec.Struct]) -> pa.Table:
    points = [struct.pack("<BIdd", 1, 1, *feature.geometry.coordinates) for feature in features]
    return _with_geometry(properties_table(features, properties), binary_array(points), "Point")


def properties_table(features: Sequence[Any], properties: type[msgspec.Struct]) -> pa.Table:
    """A row for each GeoJSON feature, with a column for each of its properties."""
    fields = inspect.type_info(properties).fields  # type: ignore[attr-defined]
    schema = pa.schema([(field.name, _arrow_type(field.type)) for field in fields])
    if not features:
        return pa.Table.from_batches([], schema)
    lines = msgspec.json.Encoder().encode_lines([feature.properties for feature in features])
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
    return pyarrow.json.read_json(pa.BufferReader(lines), parse_options=parsing)


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    options = kind.types if isinstance(kind, inspect.UnionType) else [kind]
    return next((_ARROW_TYPES[type(t)] for t in options if type(t) in _ARROW_TYPES), pa.string())


def _imported(array: Any) -> pa.Array:
    return pa.chunked_array(array).combine_chunks()


def _with_geometry(table: pa.Table, wkb: pa.Array, kind: str) -> pa.Table:
    """With no `crs`, GeoParquet means WGS 84 longitude and latitude."""
    column = {"encoding": "WKB", "geometry_types": [kind]}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return table.append_column("geometry", wkb).replace_schema_metadata(
        {"geo": msgspec.json.encode(geo)}
    )
