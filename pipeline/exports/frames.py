"""A survey's layers as GeoDataFrames, for notebooks and for the GIS formats."""

from pathlib import Path

import geopandas
import msgspec
import pandas
import pyarrow as pa
import shapely

from ...schemas.errors import UserError
from ..survey.tables import cells_table, properties_table
from .layers import LAYERS, columns
from .survey import Survey, open_survey


def read_frame(folder: Path | str, layer: str = "contacts") -> geopandas.GeoDataFrame:
    """One of contacts, cells, detections, tracks, gaps and lines, in WGS 84."""
    if layer not in LAYERS:
        raise UserError(f"There is no layer {layer!r}. Use one of {', '.join(LAYERS)}.")
    with open_survey(Path(folder)) as survey:
        return to_frame(survey, layer)


def to_frame(survey: Survey, layer: str) -> geopandas.GeoDataFrame:
    if layer == "cells":
        table = cells_table(survey.cells)
        shapes = shapely.from_wkb(table["geometry"].to_numpy())
    else:
        features = list(LAYERS[layer].features(survey))
        table = properties_table(features, LAYERS[layer].properties)
        shapes = shapely.from_geojson([msgspec.json.encode(each.geometry) for each in features])
    # A whole number with gaps in its column, such as `ping`, would otherwise become a float.
    frame = table.select(columns(layer)).to_pandas(
        types_mapper={pa.int64(): pandas.Int64Dtype()}.get
    )
    return geopandas.GeoDataFrame(frame, geometry=geopandas.GeoSeries(shapes), crs="EPSG:4326")
