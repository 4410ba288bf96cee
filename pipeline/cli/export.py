"""`swathmap export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from .options import Area


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A survey folder.")],
    to: Annotated[
        list[Path],
        Option(
            metavar="FILE",
            help="Ends in .gpx, .kml, .csv, .geojson, .gpkg, .parquet, .tif or .html; or a folder "
            "named chips, for `learn`. May be given several times.",
        ),
    ],
    layer: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="contacts, cells, detections, tracks, gaps, lines, mosaic, heatmap, pod or chips. "
            "A file's name chooses too, as in heatmap.tif.",
        ),
    ] = None,
    units: Annotated[
        Literal["m", "ft"], Option(help="For the report and descriptions. Columns stay in metres.")
    ] = "m",
    area: Area = None,
) -> None:
    """Write a survey for a chartplotter, a GIS, a spreadsheet or a printer."""
    from .. import exports

    for target in to:  # a mistake in the last name should not cost the wait for the first file
        exports.choose_layer(target, layer)
    for target in to:
        written = exports.export(folder, target, layer, units, area)
        print(f"Wrote {target} ({written})", file=sys.stderr)
