"""CSV for spreadsheets."""

import csv
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from ...transforms.fusion import earth
from ...transforms.fusion.cells import cell_rows
from .layers import LAYERS, columns
from .survey import Survey
from .wording import position, writable

_FORMULA_STARTS = ("=", "+", "-", "@")
_CELLS_AT_A_TIME = 100_000


def write(survey: Survey, layer: str, path: Path) -> None:
    # The byte order mark is how Excel learns that the file is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Quoted text stays one cell even where the spreadsheet splits at semicolons too.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerows(_cell_rows(survey) if layer == "cells" else _point_rows(survey, layer))


def _point_rows(survey: Survey, layer: str) -> Iterator[list[Any]]:
    names = columns(layer)
    yield [*names[:3], "latitude", "longitude", "latitude_ddm", "longitude_ddm", *names[3:]]
    for feature in LAYERS[layer].features(survey):
        longitude, latitude = feature.geometry.coordinates
        values = [_inert(getattr(feature.properties, name)) for name in names]
        yield [*values[:3], latitude, longitude, *position(latitude, longitude), *values[3:]]


def _cell_rows(survey: Survey) -> Iterator[Any]:
    names = columns("cells")[2:]
    yield ["h3", "label", "latitude", "longitude", *names]
    for start in range(0, len(survey.cells), _CELLS_AT_A_TIME):
        rows, labels = cell_rows(survey.cells.slice(start, _CELLS_AT_A_TIME))
        labels = [_inert(label) for label in labels]
        place = np.round(earth.to_degrees(earth.centres(rows["h3"])), 8).tolist()
        values = (
            rows[name] if name.startswith("passes") else rows[name].astype(float).round(4)
            for name in names
        )
        ids = (f"{cell:x}" for cell in rows["h3"].tolist())
        named = (labels[number] for number in rows["label"].tolist())
        yield from zip(ids, named, *place, *(column.tolist() for column in values), strict=True)


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + writable(value)
