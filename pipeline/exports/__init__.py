"""Exports: a survey in the files that chartplotters, GIS, spreadsheets and printers take."""

import os
import re
import tempfile
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...schemas.errors import UserError
from .wording import Units

if TYPE_CHECKING:
    from .survey import Survey

FEATURE_LAYERS = ("contacts", "cells", "detections", "tracks", "gaps", "lines")


class Format(NamedTuple):
    module: str  # has `write(survey, layer, path)`, and is imported only when it is used
    layers: tuple[str, ...]  # the first is the default


FORMATS = {
    ".gpx": Format("gpx", ("contacts", "lines", "tracks")),
    ".kml": Format("kml", ("all", "contacts", "tracks", "gaps", "lines")),
    ".csv": Format("csv", ("contacts", "cells", "detections")),
    ".geojson": Format("geojson", FEATURE_LAYERS),
    ".gpkg": Format("geopackage", ("all", *FEATURE_LAYERS)),
    ".parquet": Format("geoparquet", FEATURE_LAYERS),
    ".tif": Format("geotiff", ("mosaic", "heatmap", "pod")),
    ".html": Format("report", ("report",)),
    ".zip": Format("chips", ("chips",)),
    "": Format("chips", ("chips",)),
}
_SPELLINGS = {".tiff": ".tif", ".htm": ".html", ".json": ".geojson", ".geoparquet": ".parquet"}


def export(
    folder: Path | str,
    to: Path | str,
    layer: str | None = None,
    units: Units = "m",
    area: str | None = None,
) -> str:
    """Writes `to` whole or not at all, in the format of its extension. Returns the layer."""
    from .survey import given_area, open_survey, refuse_own_files

    folder, to = Path(folder), Path(to)
    layer = choose_layer(to, layer)
    with open_survey(folder, units, given_area(area)) as survey:
        refuse_own_files(survey, to, area)
        write(survey, layer, to)
    return layer


def format_of(to: Path) -> Format:
    suffix = to.suffix.lower()
    if found := FORMATS.get(_SPELLINGS.get(suffix, suffix)):
        return found
    raise _unknown(to)


def choose_layer(to: Path, layer: str | None = None) -> str:
    """The layer asked for, or else the one that the file's name ends in, or else the default."""
    layers = format_of(to).layers
    named = re.split(r"[\W_]", to.stem.lower())[-1]
    if not to.suffix and not (layer or named == "chips"):
        raise _unknown(to)
    layer = layer.lower() if layer else named if named in layers else layers[0]
    if layer not in layers:
        kind = f"a {to.suffix} file" if to.suffix else "a folder"
        raise UserError(f"{to}: {kind} cannot hold '{layer}'. Use --layer {' or '.join(layers)}.")
    return layer


def write(survey: "Survey", layer: str, to: Path) -> None:
    writer = import_module(f"{__name__}.{format_of(to).module}")
    try:
        if to.is_dir() and (to.suffix or any(to.iterdir())):
            raise UserError(f"{to} is a folder that exists, and is left as it is. Use a new name.")
        to.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, so that the last step is a rename; a folder, to catch GDAL's sidecars.
        with tempfile.TemporaryDirectory(prefix=".export-", dir=to.parent) as drafts:
            draft = Path(drafts, f"{layer}{to.suffix.lower()}")
            writer.write(survey, layer, draft)
            if draft.is_file():
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())  # exports go to cards that are pulled out at once
            elif to.is_dir():
                to.rmdir()
            draft.replace(to)
    except OSError as error:
        raise UserError(
            f"{to} could not be written: {error.strerror or error}. "
            "Close it if it is open, or use another --to."
        ) from error


def _unknown(to: Path) -> UserError:
    return UserError(
        f"{to}: the extension chooses the format. Use one of {', '.join(filter(None, FORMATS))}, "
        "or a folder named chips."
    )
