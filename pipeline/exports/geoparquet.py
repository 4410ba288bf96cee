"""GeoParquet."""

from pathlib import Path

from ..survey.tables import write_cells
from .survey import Survey


def write(survey: Survey, layer: str, path: Path) -> None:
    if layer == "cells":  # there may be millions, so they go in pieces
        write_cells(survey.cells, path)
        return
    from .frames import to_frame

    to_frame(survey, layer).to_parquet(path, index=False, compression="zstd")
