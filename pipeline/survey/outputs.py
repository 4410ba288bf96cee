"""The files beside a survey's store. Each is derived, and replaced whole or not at all."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from ...schemas.maps import Contact, SurveyMap
from ...schemas.topics.features import DetectionProperties, contact_feature, detection_feature
from ..files import replacing, write_collection
from .store import Store

OUTPUT_FILES = (
    "summary.json",
    "contacts.geojson",
    "cells.parquet",
    "detections.parquet",
    "map.png",
    "mosaic.tif",
)


def write_outputs(store: Store, found: SurveyMap) -> dict[str, Any]:
    """Writes them all, the summary last, and returns the summary."""
    from .picture import draw_map
    from .summary import summarise
    from .tables import write_cells, write_points

    folder = store.folder
    with ThreadPoolExecutor(1) as beside:
        mosaic = beside.submit(_write_mosaic, folder, found)
        write_contacts(folder, found.contacts)
        with replacing(folder / "cells.parquet") as draft:
            write_cells(found.cells, draft)
        with replacing(folder / "detections.parquet") as draft:
            features = [detection_feature(p) for p in found.detections if not p.detection.weak]
            write_points(features, DetectionProperties, draft)
        with replacing(folder / "map.png") as draft:
            draft.write_bytes(draw_map(found))
        summary = summarise(store, found)
        mosaic.result()
    with replacing(folder / "summary.json") as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    return summary


def write_contacts(folder: Path, contacts: Iterable[Contact]) -> None:
    with replacing(folder / "contacts.geojson") as draft:
        write_collection(map(contact_feature, contacts), draft)


def _write_mosaic(folder: Path, found: SurveyMap) -> None:
    from .mosaic import write_mosaic

    with Store(folder) as store, replacing(folder / "mosaic.tif") as draft:
        write_mosaic(store, found.passes, draft)
