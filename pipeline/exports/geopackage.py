"""GeoPackage: any layer, or all of them in one file."""

from pathlib import Path

import pyarrow as pa
from pyogrio import write_arrow
from pyogrio.errors import DataLayerError, DataSourceError

from ..survey.tables import cells_table
from .frames import to_frame
from .layers import LAYERS
from .survey import Survey

_CELLS_AT_A_TIME = 50_000


def write(survey: Survey, layer: str, path: Path) -> None:
    for name in LAYERS if layer == "all" else (layer,):
        # The geometry's type is named because an empty layer has none to infer it from.
        options = {"driver": "GPKG", "layer": name, "geometry_type": LAYERS[name].geometry}
        try:
            if name == "cells":
                pieces = _in_pieces(survey.cells)
                write_arrow(pieces, path, geometry_name="geometry", crs="EPSG:4326", **options)
            else:
                to_frame(survey, name).to_file(path, index=False, use_arrow=True, **options)
        except (DataSourceError, DataLayerError) as error:  # how GDAL tells of a full disk
            raise OSError(str(error)) from error


def _in_pieces(cells: pa.Table) -> pa.RecordBatchReader:
    """A million outlines at once would take a gigabyte."""
    starts = range(0, len(cells), _CELLS_AT_A_TIME)
    tables = (cells_table(cells.slice(start, _CELLS_AT_A_TIME)) for start in starts)
    batches = (batch for table in tables for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(cells_table(cells.slice(0, 0)).schema, batches)
